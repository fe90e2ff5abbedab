"""Whether the cache is in charge, under which options, and who is told of what it does."""

import logging
from collections.abc import Callable
from typing import Any

from numbaconf.cache.errors import call_program, raise_if_the_programs
from numbaconf.cache.options import Mode, Options, Outcome, Report
from numbaconf.patching.provenance import missing_name

logger = logging.getLogger("numbaconf.cache")

RECOMPILING = "_numbaconf_recompiling"  # A dispatcher has this once recompile() has been called.


class Policy:
    """Asks for the options afresh at each look-up, so that a change takes effect at once."""

    def __init__(
        self,
        options: Callable[[], Options],
        on_report: Callable[[Report], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self._options, self._on_report, self._on_fault = options, on_report, on_fault
        self._has_warned = self.has_given_up = False

    @property
    def options(self) -> Options:
        return self._options()

    @property
    def mode(self) -> Mode | None:
        """`None` while Numba's own cache is in charge."""
        return None if self.has_given_up else self.options.mode

    def tell(self, function: Any, signature: Any, outcome: Outcome, reason: str | None) -> None:
        call_program(self._on_report, Report(function, signature, outcome, reason))

    def announce(self, function: Any, signature: Any, outcome: Outcome, reason: str) -> None:
        """Tell that a function is about to be compiled, which the program may forbid."""
        call_program(self._on_report, Report(function, signature, outcome, reason, True))

    def fault(self, error: Exception) -> None:
        """Tell of the first fault, and give way to Numba's cache if we no longer fit this Numba."""
        raise_if_the_programs(error)
        logger.debug("the cache met a fault", exc_info=error)
        self.has_given_up |= bool(missing_name(error))
        if not self._has_warned:
            self._has_warned = True
            call_program(self._on_fault, error)

    def give_up(self, error: Exception) -> None:
        self.has_given_up = True
        self.fault(error)
