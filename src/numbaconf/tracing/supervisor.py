"""A process that runs one command, and then ends every process that the command started.

`trace` and `tune` cannot do this themselves, since they may be killed outright. The supervisor
outlives them, sees that they have gone, and cleans up.

The two sides talk through files in a folder, which works the same on every system:

- `order` says what to run, and is written before the supervisor starts;
- `cancel` holds the number of a signal that calls the run off, if it has not yet begun;
- `signal` holds the number of a signal to pass on to the command;
- `result` says how the command ended, and is written once nothing is left running.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")  # Each system has some of them.
ENDING_SIGNALS = [each for each in signal.Signals if each.name in _ENDING]

_POLL_SECONDS = 0.05
_SECONDS_TO_OBEY = 5  # For the command, after a signal has been passed on.
_SECONDS_TO_LEAVE = 0.5  # Helpers, such as multiprocessing's, tidy up and then leave unasked.
_SECONDS_TO_DIE = 2  # After SIGTERM, and again after SIGKILL.
_PR_SET_CHILD_SUBREAPER = 36


def supervise(folder: Path) -> None:
    """Run the command that the folder's `order` names, end what it leaves, and write `result`.

    The *owner* is the `trace` or `tune` that started us. If it dies, the command is stopped and the
    folder is removed.
    """
    order = json.loads((folder / "order").read_text())
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda *_: None)  # Not SIG_IGN: the command would inherit that.
    adopts = _adopt_orphans()

    def descendants() -> list[psutil.Process]:
        return psutil.Process().children(recursive=True) if adopts else marked_processes(folder)

    def is_owner_alive() -> bool:
        return _is_alive(order["owner"], order["owner_started"])

    result: dict[str, Any]
    try:
        if (folder / "cancel").exists():  # A Ctrl-C that came too early to reach the command.
            raise InterruptedError
        command = _Command(order, _mark(folder), adopts)
    except InterruptedError:
        result = {"returncode": -int((folder / "cancel").read_text()), "seconds": 0.0}
    except OSError as error:
        result = {"errno": error.errno, "strerror": error.strerror}
    else:
        has_ended = command.wait(order["limit"], folder / "signal", is_owner_alive)
        if has_ended:
            _wait_until(lambda: not descendants(), _SECONDS_TO_LEAVE)
        left = end_all(lambda: list({*descendants(), *command.family()}))
        command.ended.wait(_SECONDS_TO_DIE)
        result = {
            "returncode": command.process.returncode,
            "seconds": command.seconds,
            "was_stopped": not has_ended,
            "left_running": left if has_ended else 0,
        }
    if is_owner_alive():
        (folder / "result").write_text(json.dumps(result))
    else:  # The command may have written more while the folder was being removed.
        shutil.rmtree(folder, ignore_errors=True)


class _Command:
    """The running command. A thread waits for it, since polling would make its time inexact."""

    def __init__(self, order: dict[str, Any], mark: str, adopts: bool) -> None:
        environ = {**os.environ, **order["variables"], mark: "1"}
        self.ended = threading.Event()
        self.seconds = 0.0
        self._start = time.perf_counter()
        self.process = subprocess.Popen(
            order["command"],
            env={name: text for name, text in environ.items() if text is not None},
            close_fds=False,
            process_group=order["group"],
        )
        threading.Thread(target=self._reap, args=[adopts], daemon=True).start()

    def wait(self, limit: float | None, request: Path, is_owner_alive: Callable[[], bool]) -> bool:
        """Wait for the command, and pass on any signal that the `request` file asks for.

        Return true once it has ended. Return false if it must be stopped, because it has passed its
        limit, ignored the signal or outlived its owner.
        """
        deadline = self._start + (limit or float("inf"))
        has_signalled = False
        while not self.ended.wait(_POLL_SECONDS):
            if not has_signalled and request.exists():
                has_signalled = True
                deadline = min(deadline, time.perf_counter() + _SECONDS_TO_OBEY)
                with suppress(OSError):
                    os.kill(self.process.pid, int(request.read_text()))
            if time.perf_counter() > deadline or not is_owner_alive():
                return False
        return True

    def family(self) -> list[psutil.Process]:
        """List the command and its descendants, or nothing once it has ended."""
        with suppress(psutil.Error):
            if not self.ended.is_set():
                process = psutil.Process(self.process.pid)
                return [process, *process.children(recursive=True)]
        return []

    def _reap(self, adopts: bool) -> None:
        """Wait for the command to end, and note its status and time."""
        if not adopts:
            self._note_end(self.process.wait())
            return
        with suppress(ChildProcessError):  # Adopted processes too, or they would stay as zombies.
            while True:
                pid, status = os.wait()
                if pid == self.process.pid:
                    self._note_end(os.waitstatus_to_exitcode(status))

    def _note_end(self, returncode: int) -> None:
        self.process.returncode, self.seconds = returncode, time.perf_counter() - self._start
        self.ended.set()


def end_all(find: Callable[[], list[psutil.Process]]) -> int:
    """Ask the processes that `find` lists to end, then kill them. Return how many there were."""

    def send(how: Callable[[psutil.Process], None]) -> int:
        processes = find()
        for each in processes:
            with suppress(psutil.Error):
                how(each)
        return len(processes)

    count = send(psutil.Process.terminate)
    if count and not _wait_until(lambda: not find(), _SECONDS_TO_DIE):
        # Again and again, since one may start another just before it dies.
        _wait_until(lambda: not send(psutil.Process.kill), _SECONDS_TO_DIE)
    return count


def marked_processes(folder: Path) -> list[psutil.Process]:
    """Find a command's processes by a variable that they all inherit.

    This finds orphans that the supervisor could not adopt, or has lost by being killed.
    """
    mark, found = _mark(folder), set()
    for each in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):  # psutil 7.2.2's refusal, on macOS.
            if mark in each.environ():
                found |= {each, *each.children(recursive=True)}
    return list(found)


def _mark(folder: Path) -> str:
    """The name of a variable that only this command's processes have."""
    return "_" + folder.name.upper().replace("-", "_")


def _adopt_orphans() -> bool:
    """Become the parent of any descendant whose own parent ends. Only Linux offers this."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0) == 0)


def _is_alive(pid: int, started: float) -> bool:
    """Whether our parent, which had this ID and start time, is still running."""
    if sys.platform != "win32":
        return os.getppid() == pid
    try:  # Windows never changes a parent's id, and soon gives it to another process.
        return psutil.Process(pid).create_time() == started
    except psutil.NoSuchProcess:
        return False


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


if __name__ == "__main__":
    with suppress(FileNotFoundError):  # The owner has been killed, and its folder has gone.
        supervise(Path(sys.argv[1]))
