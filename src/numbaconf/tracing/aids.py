"""Runs inside a traced process, and follows which debugging aids are on."""

import sys
from collections.abc import Callable
from traceback import walk_tb
from typing import TYPE_CHECKING

from numbaconf.runtime.process import Numba
from numbaconf.schema.own_fields import CACHE_MODE

if TYPE_CHECKING:
    from numbaconf.config.config import Config


class Aids:
    """Writes a `debugging` event whenever the aids change, so that no advice repeats one.

    A block that an error escapes from has ended by the time that error ends the program. So the
    aids are also kept for each error that was under way when they changed.
    """

    def __init__(self, numba: Numba, write: Callable[..., None]) -> None:
        self._numba, self._write = numba, write
        self._keys: list[str] = []
        self._by_error: dict[object, list[str]] = {}

    def look(self, config: "Config | None") -> None:
        """Note the aids that are on now."""
        attributes = self._numba.attributes if self._numba.look() else {}
        aids = {
            "disable_jit": attributes.get("DISABLE_JIT"),
            "boundscheck": attributes.get("BOUNDSCHECK"),
            "debuginfo": attributes.get("DEBUGINFO_DEFAULT"),
            "opt": attributes.get("OPT") == 0,
            "cache": config and config.values[CACHE_MODE] == "off",
        }
        keys = [key for key, is_on in aids.items() if is_on]
        if keys != self._keys:
            if (error := sys.exception()) is not None:
                self._by_error.setdefault(_identity(error), self._keys)
            self._keys = keys
            self._write("debugging", keys=keys)

    def forget(self) -> None:
        """Start afresh in a forked child, which has written nothing yet."""
        self._keys = []

    def when_raised(self, error: BaseException) -> list[str]:
        """List the aids that were on when an error was raised."""
        return self._by_error.get(_identity(error), self._keys)


def _identity(error: BaseException) -> object:
    """Tell one error from another, without keeping it and all its frames alive."""
    places = [(frame.f_code, line) for frame, line in walk_tb(error.__traceback__)]
    return id(error), type(error), *places[-1:]
