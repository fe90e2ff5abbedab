"""Runs changes to the configuration one at a time, and announces each one afterwards.

A *step* is a function that changes the configuration. Any thread may ask for one, and so may a
signal handler or a compile that is under way.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import RLock
from types import FrameType
from typing import Any, TypeVar

from numbaconf.config.warn import logger, mention
from numbaconf.findings import Finding
from numbaconf.runtime.process import Numba
from numbaconf.runtime.subscribers import Subscribers

Result = TypeVar("Result")


class Steps:
    """Takes each step under the locks, and calls the user's code only once they are released."""

    def __init__(self, numba: Numba) -> None:
        self.lock = RLock()
        self.subscribers = Subscribers(self.lock)
        self.notices: deque[Finding] = deque()  # What to warn of when the step has ended.
        self._numba = numba
        self._deferred: deque[Callable[[], object]] = deque()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold_for_fork,
                after_in_parent=self._release_after_fork,
                after_in_child=self._reset_in_child,
            )

    def take(self, step: Callable[[], Result]) -> Result | None:
        """Run a step under the locks, and then call the subscribers and give the warnings.

        A signal handler that has interrupted another step cannot wait for it. Its own step is put
        off until that one ends, and it gets `None`.
        """
        if self.is_inside_one():
            self._deferred.append(step)
            return None
        try:
            return self._run_locked(step)
        finally:
            for deferred in _drained(self._deferred):
                try:
                    self._run_locked(deferred)
                except Exception as error:
                    logger.error("the configuration stays as it was:\n%s", error)
            self.subscribers.deliver()
            mention(_drained(self.notices))

    def is_inside_one(self) -> bool:
        """Whether the calling thread is in the middle of a step.

        We look at the stack, because an interrupt could leave a flag set for good.
        """
        locked = self._run_locked.__code__
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not locked:
            frame = frame.f_back
        return frame is not None

    def _run_locked(self, step: Callable[[], Result]) -> Result:
        """Run a step while no compile, other step or import of Numba is under way."""
        while True:
            compiler = self._numba.compiler_lock()
            # The compiler's lock comes first: a thread that is compiling may call into us.
            with compiler or self._numba.mlirs_compiler_lock(), self.lock:
                # If Numba was imported while we waited, go round again to take its lock.
                if self._numba.look() == (compiler is not None):
                    return step()

    def _hold_for_fork(self) -> None:
        """See that no child begins with half of a step, or half of a call to LLVM."""
        self.lock.acquire()
        self._llvms_lock = self._numba.llvms_lock()
        self._llvms_lock.acquire()

    def _release_after_fork(self) -> None:
        self._llvms_lock.release()
        self.lock.release()

    def _reset_in_child(self) -> None:
        """Free what the parent's threads held, since only one of them lives on after a fork."""
        self._release_after_fork()
        self._numba.free_compiler_locks()
        self.subscribers.forget_deliverer()


def _drained(queue: deque[Any]) -> Iterator[Any]:
    """Yield and remove a queue's items. Other threads may be taking them too."""
    with suppress(IndexError):
        while True:
            yield queue.popleft()
