"""Tells the program's own exceptions from ours, so that no handler of ours swallows one.

A signal handler may raise anything between any two of our lines: a `TimeoutError`, which is an
`OSError`, or a `ValueError`. The class of an exception therefore does not say whose it is, but its
traceback does.
"""

from collections.abc import Callable
from functools import partial
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import Any

from numbaconf.patching.provenance import is_released, release_in

_OURS = "numbaconf."


def call_program(callback: Callable[..., object], *arguments: Any) -> None:
    """Call a function of the program's. Whatever it raises counts as the program's own."""
    callback(*arguments)


def raise_if_the_programs(error: BaseException) -> None:
    """Raise an exception again if it is the program's own. Each `except` of ours starts so."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    if any(frame.f_code is call_program.__code__ for frame in frames):
        raise error
    theirs = [frame for frame in frames if _is_third_party(frame)]
    if any(map(_is_a_signal_handler, theirs)) or (not theirs and _came_from_nowhere(error)):
        raise error


class tolerating:
    """`contextlib.suppress`, except that the program's own exceptions get through."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _: TracebackType | None) -> bool:
        if isinstance(error, self._kinds):
            raise_if_the_programs(error)
            return True
        return False


def _is_third_party(frame: FrameType) -> bool:
    is_ours = str(frame.f_globals.get("__name__")).startswith(_OURS)
    return not (is_ours or release_in(frame.f_code.co_filename))


def _is_a_signal_handler(frame: FrameType) -> bool:
    """Whether a call was given the frame that it interrupted, or is of an installed handler.

    Neither is enough alone: a handler may delete its arguments, or uninstall itself.
    """
    values = list(frame.f_locals.values())
    values += [item for each in values if type(each) is tuple for item in each]  # As in *args.
    if frame.f_back and any(each is frame.f_back for each in values):
        return True
    import signal  # Few runs get here.

    handlers = map(signal.getsignal, signal.valid_signals())
    return any(_code_of(each) is frame.f_code for each in handlers if callable(each))


def _code_of(handler: Any) -> object:
    handler = handler.func if isinstance(handler, partial) else handler
    return getattr(handler, "__code__", None) or getattr(handler.__call__, "__code__", None)


def _came_from_nowhere(error: BaseException) -> bool:
    """Whether no code of ours or Numba's would raise this, so that another thread has sent it."""
    kind = type(error)
    if isinstance(error, TimeoutError) and error.errno is None:  # The system's own have a number.
        return True
    return not (is_released(kind) or kind.__module__.startswith(_OURS))
