"""Whether the cache is in charge, under which options, and who is told of what it does."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from numbaconf.cache.errors import StoreError, UnknownRelease
from numbaconf.cache.options import Mode, Options, Outcome, Report
from numbaconf.patching.exceptions import call_program, raise_if_the_programs, tolerating
from numbaconf.patching.feature import numbas_release
from numbaconf.patching.table import NEWEST_NUMBA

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
        self._failed_stores: set[str] = set()  # Those that this process has warned of.

    @property
    def options(self) -> Options:
        return self._options()

    @property
    def mode(self) -> Mode | None:
        """`None` while Numba's own cache is in charge."""
        mode = None if self.has_given_up else self.options.mode
        return mode if mode and self.fits_numba() else None

    def fits_numba(self) -> bool:
        """Whether we know how this release compiles. If not, stand aside for good, and say so."""
        is_newer = "numba" in sys.modules and numbas_release() > NEWEST_NUMBA
        if is_newer and not self.options.tries_any_release and not self.has_given_up:
            self.has_given_up = True
            self.fault(UnknownRelease(sys.modules["numba"].__version__))
        return not self.has_given_up

    def tell(self, function: Any, signature: Any, outcome: Outcome, reason: str | None) -> None:
        call_program(self._on_report, Report(function, signature, outcome, reason))

    def announce(self, function: Any, signature: Any, outcome: Outcome, reason: str) -> None:
        """Tell that a function is about to be compiled, which the program may forbid."""
        call_program(self._on_report, Report(function, signature, outcome, reason, True))

    def fetch(self, components: Mapping[str, str]) -> list[str]:
        """Fetch what the remote stores have for a key's platform, and say which had nothing."""
        options, remarks = self.options, []
        for place in dict.fromkeys(options.read_from):
            from numbaconf.cache.storage import archive, remote  # Only a miss needs them.

            name = archive.name_for(components)
            note, is_news = remote.fetch(place, name, options.store, options.max_size)
            if note and note.state != remote.FETCHED:
                remarks.append(f"{note.place} is skipped, since {note.detail}")
                if is_news and note.state == remote.FAILED:
                    self._warn_of_store(note.place, remarks[-1])
        return remarks

    def _warn_of_store(self, place: str, message: str) -> None:
        if place not in self._failed_stores:
            self._failed_stores.add(place)
            call_program(self._on_fault, StoreError(message))

    def warn_of_refusal(self, function: FunctionType, reason: object) -> None:
        """Warn that a `cache=True` function is not stored, in Numba's words, for its filters."""
        errors = sys.modules.get("numba.core.errors")
        category = errors.NumbaWarning if errors else UserWarning
        text = f'Cannot cache compiled function "{function.__name__}" as {reason}'
        code = function.__code__
        with tolerating(category):  # As an error, it would stop a program that works.
            warnings.warn_explicit(text, category, code.co_filename, code.co_firstlineno)

    def fault(self, error: Exception) -> None:
        """Tell of the first fault of the cache's. The program's own exception is raised again."""
        raise_if_the_programs(error)
        logger.debug("the cache met a fault", exc_info=error)
        if not self._has_warned:
            self._has_warned = True
            call_program(self._on_fault, error)

    @contextmanager
    def containing_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fault(error)
