"""Warns when Numba's own cache may serve code that was compiled under other settings."""

from collections.abc import Callable, Iterable

from numbaconf.checks.running import stale_cache
from numbaconf.config.config import Config
from numbaconf.config.diff import Change
from numbaconf.config.isolation import CODE_CHANGING, mode_in
from numbaconf.config.warn import mention
from numbaconf.findings import Finding
from numbaconf.patching.numbas_cache import follow_numbas_cache
from numbaconf.runtime.process import Numba

_BOUNDSCHECK = "NUMBA_BOUNDSCHECK"


class CacheGuard:
    """Gives one warning for each setting, and none while our cache has taken Numba's place."""

    def __init__(
        self, numba: Numba, in_force: Callable[[], Config | None], is_isolated: Callable[[], bool]
    ) -> None:
        self._numba, self._in_force, self._is_isolated = numba, in_force, is_isolated
        self._warned: set[str] = set()
        follow_numbas_cache(self._looked_up)

    def follow(self, new: Config, changed: Iterable[Change]) -> list[Finding]:
        """The warnings that a change of configuration deserves."""
        risky = [change.variable for change in changed if change.variable in CODE_CHANGING]
        risk = "changed, but cache=True functions may load code compiled under its old value"
        return self._warnings(new, risky if self._numba.is_imported else [], risk)

    def _looked_up(self, _function: object, outcome: str, _reason: str | None) -> None:
        """Warn of a hit under bounds checks, which may have been turned on between two runs."""
        if outcome == "hit" and (config := self._in_force()) and config.values[_BOUNDSCHECK]:
            risk = "is on, but a function came from the cache, where it may be unchecked"
            mention(self._warnings(config, [_BOUNDSCHECK], risk))

    def _warnings(self, config: Config, variables: list[str], risk: str) -> list[Finding]:
        if mode_in(config.values) or self._is_isolated():
            return []
        fresh = [name for name in variables if name not in self._warned]
        self._warned.update(fresh)
        return [stale_cache(name, config.origin(name), risk) for name in fresh]
