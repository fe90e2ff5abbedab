"""Adds up what the workers of `warm` report."""

from numbaconf.warming.messages import Function, Result
from numbaconf.warming.syntax import Line

_WORST_LAST = ("hit", "miss", "off")


class Tally:
    """Counts each function once, though one worker may compile it and the others load it."""

    def __init__(self) -> None:
        self.finished = 0
        self.errors: dict[Line, str] = {}
        self.stale: set[Line] = set()  # Those among the errors that no longer fit the code.
        self.warnings: dict[str, None] = {}
        self.unasked: set[str] = set()  # The listed functions that have no `cache=True`.
        self._functions: dict[tuple[str, int, str], Function] = {}

    def add(self, line: Line, result: Result) -> None:
        self.finished += not result.needs_fresh_process
        self.warnings |= dict.fromkeys(result.warnings)
        self.unasked.update(result.unasked)
        if result.error:
            self.errors[line] = result.error
        if result.is_stale:
            self.stale.add(line)
        for each in result.functions:
            key = each.path, each.line, each.call
            both = self._functions.get(key, each), each
            self._functions[key] = max(both, key=lambda one: _WORST_LAST.index(one.cache))

    @property
    def loaded(self) -> list[Function]:
        return self._with("hit")

    @property
    def compiled(self) -> list[Function]:
        return self._with("miss")

    @property
    def uncached(self) -> list[Function]:
        return self._with("off")

    def _with(self, outcome: str) -> list[Function]:
        return [each for _, each in sorted(self._functions.items()) if each.cache == outcome]
