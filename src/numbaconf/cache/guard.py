"""Keeps Numba's cache from silently serving code that was compiled under other settings."""

from collections.abc import Callable, Iterable

from numbaconf.adapter.index_keys import follow_caches
from numbaconf.adapter.process import Numba
from numbaconf.adapter.reading import strays_from
from numbaconf.checks.running import stale_cache
from numbaconf.config.config import Config
from numbaconf.config.diff import Change
from numbaconf.config.isolation import CACHE_MODE, CODE_CHANGING, ISOLATE, fingerprint
from numbaconf.config.warn import mention
from numbaconf.findings import Finding
from numbaconf.schema.setting import Stage

_BOUNDSCHECK = "NUMBA_BOUNDSCHECK"


class CacheGuard:
    """A folder for each combination is not enough once settings change in a running process.

    A function keeps the folder that it was decorated under, and links in callees that were compiled
    earlier. So where the folder does not tell the whole story, the cache key does.
    """

    def __init__(self, numba: Numba, in_force: Callable[[], Config | None]) -> None:
        self._numba, self._in_force = numba, in_force
        self._compiled_under: set[str] = set()
        self._is_isolating = False  # It stays on: functions keep writing to isolated folders.
        self._warned: set[str] = set()
        follow_caches(self._extra_key, self._on_hit)

    def follow(self, old: Config, new: Config, changed: Iterable[Change]) -> list[Finding]:
        """Take note of a change, and return the warnings that it deserves."""
        risky = [change.variable for change in changed if change.variable in CODE_CHANGING]
        if risky and self._numba.has_passed(Stage.FIRST_COMPILE):
            self._compiled_under.add(fingerprint(old.values))
        self._is_isolating |= new.values[ISOLATE]
        risk = "changed, but cache=True functions may load code compiled under its old value"
        return self._warnings(new, risky if self._numba.is_imported else [], risk)

    def _extra_key(self, folder: str) -> tuple[str, ...]:
        if not self._is_isolating or not (config := self._in_force()):
            return ()
        combinations = sorted({*self._compiled_under, fingerprint(config.values)})
        is_pure = len(combinations) == 1 and combinations[0] in folder
        # The program may also have gone behind our back, through numba.config or os.environ.
        strays = strays_from(config, self._numba).items()
        return (
            *(() if is_pure else combinations),
            *(repr(s) for s in strays if s[0] in CODE_CHANGING),
        )

    def _on_hit(self) -> None:
        """The file may have been edited between two runs, so that no reload saw a change."""
        if (config := self._in_force()) and config.values[_BOUNDSCHECK]:
            risk = "is on, but a function came from the cache, where it may be unchecked"
            mention(self._warnings(config, [_BOUNDSCHECK], risk))

    def _warnings(self, config: Config, variables: list[str], risk: str) -> list[Finding]:
        if config.values[CACHE_MODE]:  # Numba's cache is not in use.
            return []
        fresh = [name for name in variables if name not in self._warned and not self._is_isolating]
        self._warned.update(fresh)
        return [stale_cache(name, config.origin(name), risk) for name in fresh]
