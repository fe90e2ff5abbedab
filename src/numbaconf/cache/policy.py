"""What the configuration in force asks of the cache, and who is told of what it does."""

from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import Any, Literal, NamedTuple

from numbaconf.cache.storage.store import Store, cache_dir_of, layers_of
from numbaconf.checks.running import cache_fault, unexpected_compile
from numbaconf.config.config import Config
from numbaconf.config.isolation import CACHE_MODE, ISOLATE, mode_in
from numbaconf.config.warn import logger, mention
from numbaconf.findings import CacheMissError
from numbaconf.patching.events import format_call, format_signature
from numbaconf.patching.provenance import missing_name, module_of

Outcome = Literal["hit", "miss", "off"]
ON_MISS = "NUMBACONF_CACHE_ON_MISS"


class Report(NamedTuple):
    """What became of Numba's request for one signature of a function."""

    function: FunctionType
    signature: Any  # As Numba was given it: a tuple of types, a Signature or a string.
    outcome: Outcome
    reason: str | None  # None for a hit.


class Policy:
    """Reads the cache's settings afresh at each look-up, so that an override takes effect at once.

    A listener hears of each look-up before any compile that it leads to. If the code turns out to
    be unfit for the cache once it is compiled, the "miss" is followed by an "off" that says why.
    """

    def __init__(
        self, in_force: Callable[[], Config | None], listeners: list[Callable[[Report], None]]
    ) -> None:
        self._in_force, self._listeners = in_force, listeners
        self._stores: tuple[Config | None, list[Store]] = None, [Store(None)]
        self._has_warned = self._has_given_up = self._has_isolated = False

    @property
    def mode(self) -> str | None:
        """`None` while Numba's own cache is in charge."""
        config = self._in_force()
        if self._has_given_up or not config:
            return None
        return mode_in({CACHE_MODE: config.values[CACHE_MODE], ISOLATE: self.stays_isolated()})

    def stays_isolated(self) -> bool:
        """Whether `isolate_cache` is on or has been, since it holds for the rest of the process.

        Code from under other settings lives on, and must never get into Numba's own cache.
        """
        self._has_isolated |= bool(self._value(ISOLATE))
        return self._has_isolated and not self._has_given_up

    @property
    def has_chosen_mode(self) -> bool:
        """Whether `cache.mode` itself is set, and not just `isolate_cache`."""
        return bool(self.mode and self._value(CACHE_MODE))

    @property
    def stores(self) -> list[Store]:
        """Where entries are looked for: the user's own folder, and then each layer."""
        if (config := self._in_force()) and config is not self._stores[0]:
            self._stores = config, [Store(cache_dir_of(config)), *layers_of(config)]
        return self._stores[1]

    @property
    def store(self) -> Store:
        """Where new entries go."""
        return self.stores[0]

    @property
    def max_size(self) -> int | None:
        return self._value("NUMBACONF_CACHE_MAX_SIZE")  # type: ignore[no-any-return]

    def skips(self, module: str) -> bool:
        names = self._value("NUMBACONF_CACHE_SKIP") or ()
        return any(f"{module}.".startswith(f"{name}.") for name in names)

    def tell(self, function: Any, signature: Any, outcome: Outcome, reason: str | None) -> None:
        for listener in self._listeners:
            try:
                listener(Report(function, signature, outcome, reason))
            except Exception:
                logger.exception("a listener to the cache failed")

    def announce(self, function: Any, signature: Any, outcome: Outcome, reason: str) -> None:
        """Tell that a function is about to be compiled, and do what `cache.on_miss` asks."""
        self.tell(function, signature, outcome, reason)
        action = self._value(ON_MISS)
        if action in ("warn", "error") and not self.skips(module_of(function)):
            call = format_call(function.__qualname__, format_signature(signature))
            finding = unexpected_compile(function.__code__, call, reason)
            if action == "error":
                raise CacheMissError(replace(finding, severity="error"))
            mention([finding])

    def fault(self, error: Exception) -> None:
        """Warn of the first fault, and give way to Numba's cache if we no longer fit this Numba."""
        logger.debug("the cache met a fault", exc_info=error)
        missing = missing_name(error)
        self._has_given_up |= bool(missing)
        config = self._in_force()
        if config and not self._has_warned:
            self._has_warned = True
            mention([cache_fault(config.origin(CACHE_MODE), self.store.folder, error, missing)])

    def give_up(self, error: Exception) -> None:
        self._has_given_up = True
        self.fault(error)

    def _value(self, variable: str) -> Any:
        config = self._in_force()
        return config.values.get(variable) if config else None
