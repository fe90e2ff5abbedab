"""Interrupts Python code that runs for too long, on any thread, and without the tracing hooks."""

import _thread
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import process_time


class Overdue(BaseException):
    """Catch it around the whole `with` statement, since it may arrive as the block ends."""


@contextmanager
def watchdog(seconds: float) -> Iterator[Callable[[], None]]:
    """Raise `Overdue` in a block that uses this much processor time. Gives a way to restart that.

    A stop in a debugger uses none.
    """
    thread, started = ctypes.c_ulong(threading.get_ident()), process_time()
    ended, deciding, tracer = threading.Event(), threading.Lock(), sys.gettrace()

    def restart() -> None:
        nonlocal started
        started = process_time()

    def watch() -> None:
        while not ended.wait(0.1):
            with deciding:
                if process_time() - started > seconds and not ended.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Overdue))
                    return

    try:
        _thread.start_new_thread(watch, ())  # Coverage would keep a tracer for each Thread.
        yield restart
    except Overdue:
        if sys.gettrace() is None:  # Python drops a tracer that an exception arrives in.
            sys.settrace(tracer)
        raise
    finally:
        with deciding:
            ended.set()
