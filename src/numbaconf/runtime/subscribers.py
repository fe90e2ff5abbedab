"""Tells callbacks about each diff, in the order of the reloads."""

import threading
from collections import deque
from collections.abc import Callable

from numbaconf.config.diff import Diff
from numbaconf.config.warn import logger


class Subscribers:
    """The callbacks, and the diffs that they have yet to hear."""

    def __init__(self, lock: threading.RLock) -> None:
        self.undelivered: deque[Diff] = deque()
        self._lock = lock
        self._callbacks: dict[object, Callable[[Diff], object]] = {}
        self._deliverer: object = None  # A token for the call to `deliver` that is under way.

    def add(self, callback: Callable[[Diff], object]) -> Callable[[], None]:
        """Add a callback, and return a function that removes it."""
        token = object()
        self._callbacks[token] = callback

        def unsubscribe() -> None:
            self._callbacks.pop(token, None)

        return unsubscribe

    def deliver(self) -> None:
        """Pass each waiting diff to the callbacks.

        If a delivery is under way, in another thread or further up this one's stack, that one takes
        the new diffs too. This keeps them in order.
        """
        turn = object()
        while self.undelivered and self._deliverer is None:
            try:
                with self._lock:
                    self._deliverer = self._deliverer or turn
                while self._deliverer is turn and self.undelivered:
                    self._call_all(self.undelivered.popleft())
            finally:
                if self._deliverer is turn:
                    self._deliverer = None

    def forget_deliverer(self) -> None:
        """Let a forked child deliver, though a thread of its parent was in the middle of that."""
        self._deliverer = None

    def _call_all(self, diff: Diff) -> None:
        for callback in list(self._callbacks.values()):
            try:
                callback(diff)
            except BaseException as error:
                is_main = threading.current_thread() is threading.main_thread()
                if is_main and not isinstance(error, Exception):
                    raise  # An exit or an interrupt ends the program only on the main thread.
                logger.exception("the subscriber %r failed", callback)
