"""What a call can see of the compile that makes it, and how a guard is shown the same."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from numba.core.bytecode import FunctionIdentity
from numba.core.targetconfig import ConfigStack
from numba.parfors import parfor

from numbaconf.cache import backends
from numbaconf.cache.guards.frames import Circular, Frame
from numbaconf.cache.serialize.machine_code import Unusable


class Inheritance(NamedTuple):
    """The state of the compiler at a call. A guard about that call is asked in the same."""

    flags: Any  # The caller's, if any. A callee takes some of them, such as fastmath.
    is_in_a_parallel_loop: bool  # Numba then compiles a parallel callee as a serial one.

    @classmethod
    def now(cls) -> "Inheritance":
        return cls(ConfigStack.top_or_none(), bool(parfor.sequential_parfor_lowering))

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """A context in which Numba types calls as it did when this was taken."""
        before = parfor.sequential_parfor_lowering
        parfor.sequential_parfor_lowering = self.is_in_a_parallel_loop
        try:
            with ConfigStack().enter(self.flags) if self.flags else nullcontext():
                yield
        finally:
            parfor.sequential_parfor_lowering = before


@contextmanager
def as_the_caller(function: Any, frame: Frame) -> Iterator[None]:
    """Put a function on Numba's stack of those being typed, while its guards are asked."""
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
