"""A record of each function that this process has compiled or loaded with our cache in charge."""

import html
import logging
import os
from collections import deque
from typing import NamedTuple

from numbaconf.findings import printable
from numbaconf.patching.events import Compile, format_call

logger = logging.getLogger("numbaconf.cache")

_MOST_KEPT = 10_000
_VERBS = {"hit": "loaded", "miss": "compiled", "off": "compiled"}


class Compilation(NamedTuple):
    """One signature of a function. The fields are those of `functions` in a trace."""

    name: str
    path: str
    line: int
    signature: str
    seconds: float  # Without the time of the other functions in the record.
    cache: str  # "hit", "miss" or "off".
    reason: str | None  # None for a hit.
    options: tuple[str, ...] = ()  # Those from `modules:`, each with the place that gives it.

    def __str__(self) -> str:
        call = format_call(self.name, self.signature)
        what = f"{_VERBS[self.cache]} {call} in {self.seconds:.3f} s"
        why = f": {self.reason}" if self.reason else ""
        options = "".join(f"; {each}" for each in self.options)
        return printable(f"{what} ({self.path}:{self.line}){why}{options}")


class Compilations(list[Compilation]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[object, ...]) -> str:
            return "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells)

        rows = [
            row("th", ("Function", "Signature", "Cache", "Seconds", "Reason", "Place", "Options"))
        ]
        for each in self:
            facts = each.name, each.signature, each.cache, f"{each.seconds:.3f}", each.reason or ""
            rows.append(row("td", (*facts, f"{each.path}:{each.line}", "; ".join(each.options))))
        return f"<table>{''.join(f'<tr>{each}</tr>' for each in rows)}</table>"


_kept: deque[Compilation] = deque(maxlen=_MOST_KEPT)


def compilations() -> Compilations:
    """What this process has compiled or loaded, in the order that each ended.

    Only the last 10,000 are kept, and none while Numba's own cache is in charge. The time of
    Numba's own library counts towards its callers.
    """
    return Compilations(_kept.copy())


def keep(done: Compile, options: tuple[str, ...], is_logged: bool) -> None:
    code = done.function.__code__
    place = done.function.__qualname__, code.co_filename, code.co_firstlineno
    compilation = Compilation(
        *place, done.signature, done.seconds, done.cache, done.reason, options
    )
    _kept.append(compilation)
    if is_logged:
        logger.info("%s", compilation)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kept.clear)
