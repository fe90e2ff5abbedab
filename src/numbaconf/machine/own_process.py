"""What a process can find out by looking at itself, where its launcher sets no variable."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType


def count_on_stack(module: str, path: str) -> int | None:
    """A number that a running function of a module has in a variable, such as `self.workers`.

    A server calls the application from its own code, so its settings are on the stack, however
    they were given. Reading them there needs no patch to the server and no hook in its
    configuration. If a release renames them, the answer is `None`.
    """
    if module not in sys.modules:
        return None
    variable, *attributes = path.split(".")
    for frame in _frames():
        if frame.f_globals.get("__name__") == module:
            value = frame.f_locals.get(variable)
            for attribute in attributes:
                value = getattr(value, attribute, None)
            if isinstance(value, int) and value > 0:
                return value
    return None


def _frames() -> Iterator[FrameType]:
    """Those of every thread, since a request may be served in another than the server's own."""
    innermost: list[FrameType | None] = [*sys._current_frames().values()]
    if greenlets := sys.modules.get("greenlet"):  # Under gevent, each request has its own stack.
        greenlet = greenlets.getcurrent()
        while (greenlet := greenlet.parent) is not None:
            innermost.append(greenlet.gr_frame)
    for frame in innermost:
        while frame:
            yield frame
            frame = frame.f_back


def siblings() -> int:
    """How many of the parent's children were started as this one was, itself included."""
    import psutil

    count, me = 0, psutil.Process()
    with suppress(psutil.Error):
        for sibling in psutil.Process(me.ppid()).children():
            # On macOS, psutil's refusal can be any of these, depending on its release.
            with suppress(psutil.Error, OSError, SystemError):
                count += sibling.cmdline()[-1:] == me.cmdline()[-1:]
    return count or 1
