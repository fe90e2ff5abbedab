"""What a call can see of the compile that makes it, and how to show it the same again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numba.core.targetconfig import ConfigStack
from numba.parfors import parfor


class Inheritance(NamedTuple):
    """The state of the compiler at a call, from which the callee takes some of its options."""

    flags: Any  # The caller's, if any. A callee takes some of them, such as fastmath.
    is_in_a_parallel_loop: bool  # Numba then compiles a parallel callee as a serial one.

    def __hash__(self) -> int:
        return self.is_in_a_parallel_loop  # Flags are slow to hash, and seldom differ.

    @classmethod
    def now(cls) -> "Inheritance":
        return cls(ConfigStack.top_or_none(), bool(parfor.sequential_parfor_lowering))

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """A context in which Numba types calls as it did when this was taken."""
        stack = ConfigStack()._stk._stack  # Numba has no way to hide the flags that are on it.
        before = stack.copy(), parfor.sequential_parfor_lowering
        try:
            stack[:] = [self.flags] if self.flags else []
            parfor.sequential_parfor_lowering = self.is_in_a_parallel_loop
            yield
        finally:
            stack[:], parfor.sequential_parfor_lowering = before
