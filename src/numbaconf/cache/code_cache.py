"""`CodeCache`: the cache that `cache.mode` turns on. Nothing here imports Numba."""

from collections.abc import Callable
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

from numbaconf.adapter.homes import missing_name
from numbaconf.cache.store import Store, cache_dir_of
from numbaconf.checks.running import cache_fault
from numbaconf.config.config import Config
from numbaconf.config.isolation import CACHE_MODE
from numbaconf.config.warn import logger, mention
from numbaconf.startup import HOOK

Outcome = Literal["hit", "miss", "off"]


class Lookup(NamedTuple):
    """What became of Numba's request for one signature of a function."""

    function: FunctionType
    signature: Any  # As Numba was given it: a tuple of types, a Signature or a string.
    outcome: Outcome
    reason: str | None  # None for a hit.


class CodeCache:
    """Takes the place of Numba's cache for as long as the configuration in force has a mode.

    A listener hears of each look-up before any compile that it leads to. If the code turns out to
    be unfit for the cache once it is compiled, the "miss" is followed by an "off" that says why.
    """

    def __init__(
        self, in_force: Callable[[], Config | None], listeners: list[Callable[[Lookup], None]]
    ) -> None:
        self.listeners = listeners
        self._in_force = in_force
        self._store_under = lru_cache(Store)
        self._has_warned = self._has_given_up = False
        # Among the last to be imported. We may be made in the middle of `import numba` itself.
        HOOK.after_import("numba.experimental", self._take_over)

    @property
    def mode(self) -> str | None:
        """`None` while Numba's own cache is in charge."""
        return None if self._has_given_up else self._value(CACHE_MODE)

    @property
    def store(self) -> Store:
        config = self._in_force()
        return self._store_under(cache_dir_of(config) if config else None)

    @property
    def max_size(self) -> int | None:
        return self._value("NUMBACONF_CACHE_MAX_SIZE")  # type: ignore[no-any-return]

    def skips(self, module: str) -> bool:
        names = self._value("NUMBACONF_CACHE_SKIP") or ()
        return any(f"{module}.".startswith(f"{name}.") for name in names)

    def tell(self, function: Any, signature: Any, outcome: Outcome, reason: str | None) -> None:
        for listener in self.listeners:
            try:
                listener(Lookup(function, signature, outcome, reason))
            except Exception:
                logger.exception("a listener to the cache failed")

    def fault(self, error: Exception) -> None:
        """Warn of the first fault, and give way to Numba's cache if we no longer fit this Numba."""
        logger.debug("the cache met a fault", exc_info=error)
        missing = missing_name(error)
        self._has_given_up |= bool(missing)
        config = self._in_force()
        if config and not self._has_warned:
            self._has_warned = True
            mention([cache_fault(config.origin(CACHE_MODE), self.store.folder, error, missing)])

    def _value(self, variable: str) -> Any:
        config = self._in_force()
        return config.values.get(variable) if config else None

    def _take_over(self, _module: ModuleType) -> None:
        try:
            from numbaconf.adapter.cache_slots import install
            from numbaconf.cache.lookups import Lookups

            install(Lookups(self))
        except (ImportError, AttributeError) as error:
            self._has_given_up = True
            self.fault(error)
