"""Shows a guard the caller that the compile showed it, on Numba's stack of typings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.bytecode import FunctionIdentity

from numbaconf.cache import backends
from numbaconf.cache.errors import Unusable
from numbaconf.cache.frames import Circular, Frame


@contextmanager
def as_the_caller(function: Any, frame: Frame) -> Iterator[None]:
    """Put a function on Numba's stack of those being typed, while its guards are evaluated."""
    descriptor = backends.current().descriptor
    stack, target = descriptor.typing_context.callstack, descriptor.target_context.target
    if stack.match(function, frame.arguments):
        raise Unusable("it is already being compiled")  # The compile will raise Numba's error.
    identity = FunctionIdentity.from_function(function)
    with stack.register(target, _NoTyping(frame), identity, frame.arguments):
        yield


class _NoTyping:
    """Stands for the caller's type inference, which has not begun. A recursive call needs it."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __getattr__(self, name: str) -> Any:
        raise Circular(self._frame)
