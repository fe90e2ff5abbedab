"""Why the cache may not serve or store a function, and which exceptions are none of its own."""

from collections.abc import Callable
from traceback import walk_tb
from typing import Any


class Uncacheable(Exception):
    """Something cannot be put in an entry. The message completes "it cannot be cached because"."""


class Unusable(Exception):
    """An entry is sound, but not for this process. The message says why."""


class Damaged(Exception):
    """An entry is not what was written."""


def call_program(callback: Callable[..., object], *arguments: Any) -> None:
    """Call a function of the program's. Whatever it raises gets past the cache."""
    callback(*arguments)


def raise_if_the_programs(error: BaseException) -> None:
    """Raise an exception again if the program raised it. Each handler in the cache starts so."""
    if any(frame.f_code is call_program.__code__ for frame, _ in walk_tb(error.__traceback__)):
        raise error
