"""Reloads in the background when the files' bytes change."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from numbaconf.config.sources import Sources
from numbaconf.config.warn import logger
from numbaconf.findings import ConfigError
from numbaconf.runtime.runtime import RUNTIME

_SECONDS_TO_REFILL = 1.0  # A file that has just become empty may be in the middle of a save.


class Settling:
    """Polls the sources, and holds them back while a file may be in the middle of a save.

    Polling the bytes sees rename-over saves and symlink swaps, which file events miss.
    """

    def __init__(self, read: Callable[[], Sources]) -> None:
        self._read = read
        self._filled = {path for path, contents in read().files.items() if contents}
        self._previous: object = None
        self._since = 0.0

    def poll(self) -> Sources | None:
        """Return the sources if their files are as they were at the last poll, or else `None`."""
        sources = self._read()
        # Two half-written saves can have the same bytes, so their times are compared too.
        look = (sources.files, list(map(_modified, sources.files)))
        if look != self._previous:
            self._previous, self._since = look, time.monotonic()
            return None
        filled = {path for path, contents in sources.files.items() if contents}
        if self._filled - filled and time.monotonic() < self._since + _SECONDS_TO_REFILL:
            return None
        self._filled = filled
        return sources


class Watcher:
    """A background thread that reloads. Use it as a context manager, or call `stop()`."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._settling = Settling(RUNTIME.gather)
        self._start()
        RUNTIME.after_fork.add(self._start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Stop watching, and wait for a reload that is under way."""
        RUNTIME.after_fork.discard(self._start)
        self._stopped.set()
        if threading.current_thread() is not self._thread:  # A subscriber may stop its watcher.
            self._thread.join()

    def _start(self) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="numbaconf-watch", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        """Reload until stopped. A fault that lasts is logged only once."""
        logged = None
        while not self._stopped.wait(self._interval):
            try:
                if settled := self._settling.poll():
                    # Waiting for the lock takes time, in which the next save may have begun.
                    RUNTIME.reload(if_files_are=settled.files)
                    logged = None
            except Exception as error:
                if str(error) != logged:
                    trace = not isinstance(error, ConfigError)
                    logger.error("the configuration stays as it was:\n%s", error, exc_info=trace)
                logged = str(error)


def _modified(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return None
