"""Runs a command through `supervisor.py`, so that none of its processes outlives us."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from numbaconf.machine.programs import as_a_shell_would
from numbaconf.tracing import supervisor

_SECONDS_BEFORE_INTERRUPTING = 1
_REMOVE_FOLDER = """
import os, sys
os.read(0, 1)
if os.path.exists(sys.argv[1]):
    import shutil
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


class Ending(NamedTuple):
    """How a command ended."""

    returncode: int  # Negative for a signal.
    seconds: float
    was_stopped: bool = False  # It ran past its limit, or ignored a signal.
    left_running: int = 0  # The processes that outlived it, and have now been ended.
    our_signal: int | None = None  # The first signal that `trace` or `tune` itself was sent.

    @property
    def status(self) -> int:
        """The exit status that a shell would give."""
        return self.returncode if self.returncode >= 0 else 128 - self.returncode


@contextmanager
def run_folder() -> Iterator[Path]:
    """Make a folder for the files of one run, which goes even if we are killed.

    A small process removes it when our pipe to that closes. It is started before the folder is
    made, and so also covers the moments at which there is no supervisor.
    """
    folder = Path(tempfile.gettempdir(), f"numbaconf-{os.urandom(8).hex()}")
    removing = [sys.executable, "-I", "-S", "-c", _REMOVE_FOLDER, str(folder)]
    silent: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(removing, stdin=subprocess.PIPE, start_new_session=True, **silent):
        folder.mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def run_supervised(
    command: Sequence[str],
    variables: Mapping[str, str | None],
    folder: Path,
    *,
    limit: float | None = None,
    in_background: bool = False,
    **streams: Any,
) -> Ending:
    """Run a command with these variables changed, and wait until all its processes have gone.

    It shares our terminal, unless it runs in the background. A signal that would end us is passed
    on to it instead. Raises `OSError` if the command cannot be started.
    """
    # The supervisor is never in our process group, so that it survives if the group is killed. The
    # command joins the group. In a container, one that was made outside has no number to join by.
    group = None if in_background or sys.platform == "win32" else os.getpgrp() or None
    order = {
        "command": as_a_shell_would(command),
        "variables": dict(variables),
        "limit": limit,
        "group": group,
        "owner": os.getpid(),
        "owner_started": psutil.Process().create_time(),
    }
    (folder / "order").write_text(json.dumps(order))
    received: list[int] = []

    def tell(number: int, file: str = "signal") -> None:
        with suppress(OSError):  # The run may be over by now.
            (folder / "draft").write_text(str(number))
            (folder / "draft").replace(folder / file)

    def on_signal(number: int, frame: object) -> None:
        received.append(number)
        tell(number, "cancel")
        if in_background:
            tell(signal.SIGTERM)
        elif number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)):
            tell(number)
        elif not _has_keyboard():  # A Ctrl-C at a terminal reaches the command by itself.
            # Wait a little first. If the signal went to our whole group, the command has it
            # already, and a second one would cut its clean-up short.
            timer = threading.Timer(_SECONDS_BEFORE_INTERRUPTING, tell, [number])
            timer.daemon = True
            timer.start()

    start = time.perf_counter()
    with _handling_signals(on_signal):
        supervising = [sys.executable, "-P", supervisor.__file__, str(folder)]
        returncode = subprocess.call(
            supervising,
            close_fds=False,
            start_new_session=in_background,
            process_group=0 if group else None,
            **streams,
        )
    try:
        result = json.loads((folder / "result").read_text())
    except FileNotFoundError:  # The supervisor itself was killed.
        supervisor.end_all(lambda: supervisor.marked_processes(folder))
        result = {"returncode": returncode, "seconds": time.perf_counter() - start}
    if "errno" in result:
        raise OSError(result["errno"], result["strerror"])
    if result["returncode"] is None:  # Even a kill did not end it, as inside a stuck driver.
        result["returncode"] = 1
    return Ending(**result, our_signal=received[0] if received else None)


@contextmanager
def _handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Handle the signals that would end us, except those that we were started to ignore."""
    numbers = [
        each for each in supervisor.ENDING_SIGNALS if signal.getsignal(each) != signal.SIG_IGN
    ]
    before = {each: signal.signal(each, handler) for each in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def _has_keyboard() -> bool:
    """Whether we are in a terminal's foreground job, where every process gets a Ctrl-C."""
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
