"""Shares the lines of a list among worker processes, and outlives any that crashes or hangs.

A worker is also replaced if an earlier line has left it in a state that would change the next
line's code.
"""

import json
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from typing import Any

import psutil

from numbaconf.warming.messages import Function, Orders, Result
from numbaconf.warming.syntax import Line

# -P keeps the working directory's modules out of it, unless the list asks for them.
_COMMAND = [sys.executable, "-P", "-c", "from numbaconf.warming.worker import main; main()"]
_NUMBA = "numba"  # Each worker starts by importing it.
_GONE = None  # The message of a worker that has ended.

_Inbox = queue.SimpleQueue[tuple["_Worker", Any]]


class _Worker:
    """One process, and the line that it is working on."""

    line: Line
    deadline: float

    def __init__(self, orders: Orders, environ: Mapping[str, str], inbox: _Inbox) -> None:
        self.importing = _NUMBA
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            _COMMAND,
            env=environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
        )
        threading.Thread(target=self._listen, args=[inbox], daemon=True).start()
        self._send(orders)

    def begin(self, line: Line, seconds: float) -> None:
        self.line, self.deadline = line, time.monotonic() + seconds
        self._send(str(line))

    def cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        if (status := self._process.returncode or 0) < 0:
            return f"its process died ({signal.strsignal(-status)})"
        self._output.seek(max(0, self._output.seek(0, 2) - 300))
        last_words = self._output.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"its process ended with status {status}" + (f": {last_words}" if last_words else "")

    def end(self) -> None:
        """End the process, and any that an import started."""
        with suppress(psutil.Error):
            is_running = self._process.poll() is None
            for child in psutil.Process(self._process.pid).children(True) if is_running else ():
                with suppress(psutil.Error):
                    child.kill()
        self._process.kill()
        self._process.wait()
        self._output.close()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(OSError):  # It has died, as the listener will say.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def _listen(self, inbox: _Inbox) -> None:
        assert self._process.stdout
        with self._process.stdout as answers:
            for answer in answers:
                with suppress(ValueError):  # Something printed it as Python started.
                    inbox.put((self, json.loads(answer)))
        inbox.put((self, _GONE))


def compile_all(
    lines: Iterable[Line], orders: Orders, environ: Mapping[str, str], jobs: int, seconds: float
) -> Generator[tuple[Line, Result], None, None]:
    """Yield each line's result as it comes. A line that needs a fresh process has two."""
    waiting, inbox = deque(lines), _Inbox()
    busy: set[_Worker] = set()
    fatal: dict[str, str] = {}  # The imports that have cost a worker, which no other need try.

    def start(line: Line, worker: _Worker | None = None) -> None:
        busy.add(worker := worker or _Worker(orders, environ, inbox))
        worker.begin(line, seconds)

    idle: list[_Worker] = []
    try:
        while waiting or busy:
            if waiting and len(busy) < jobs:
                line = waiting.popleft()
                modules = [_NUMBA, *(str(each) for step in line.steps for each in step.modules())]
                if error := next(filter(None, map(fatal.get, modules)), None):
                    yield line, Result(error=error)
                else:
                    start(line, idle.pop() if idle else None)
                continue
            worker, message = _next_message(inbox, busy)
            if worker not in busy:
                continue
            if isinstance(message, str):
                worker.importing = message
                continue
            if isinstance(message, list):
                result = Result([Function(*each) for each in message[0]], *message[1:])
            else:
                is_late = message is not _GONE
                error = f"it took over {seconds:g} s" if is_late else worker.cause_of_death()
                if worker.importing:
                    error = fatal[worker.importing] = f"{error}, importing {worker.importing}"
                result = Result(error=error)
            if isinstance(message, list) and not result.needs_fresh_process:
                idle.append(worker)
            else:
                worker.end()
            busy.remove(worker)
            if result.needs_fresh_process:
                start(worker.line)
            yield worker.line, result
    finally:
        for worker in (*busy, *idle):
            worker.end()


def _next_message(inbox: _Inbox, busy: set[_Worker]) -> tuple[_Worker, Any]:
    """Wait for a message. If a worker's time runs out first, its message is `TimeoutError`."""
    while True:
        first = min(busy, key=lambda each: each.deadline)
        # A long wait cannot be interrupted on Windows.
        with suppress(queue.Empty):
            return inbox.get(timeout=min(1, max(0, first.deadline - time.monotonic())))
        if time.monotonic() >= first.deadline:
            return first, TimeoutError
