"""Runs what may hang, crash or print garbage in a process of its own."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

TIMEOUT_SECONDS = 20.0
_SCRIPTS = Path(__file__).with_name("scripts")


class ProbeError(RuntimeError):
    """A part of the machine could not be examined."""


class Output(NamedTuple):
    stdout: str
    stderr: str


def run(command: Sequence[str], **variables: str | None) -> Output:
    """Run a command with these variables changed; `None` unsets one."""
    import signal  # Every start-up imports this module, and few run anything.
    import subprocess

    # The configuration under examination must not break the examination.
    environ = {name: text for name, text in os.environ.items() if not name.startswith("NUMBA_")}
    changed = environ | variables | {"NUMBACONF_ACTIVATE": "0"}
    try:
        process = subprocess.Popen(
            command,
            env={name: text for name, text in changed.items() if text is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )
    except OSError as error:
        raise ProbeError(str(error)) from error
    try:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # One stuck in a GPU driver cannot be reaped.
            process.communicate(timeout=1)
        raise ProbeError(f"no answer within {TIMEOUT_SECONDS:g} s") from None
    last_words = (stderr.strip() or stdout.strip()).rpartition("\n")[2][:200]
    if process.returncode < 0:
        cause = signal.strsignal(-process.returncode)
        raise ProbeError(f"{cause}: {last_words}" if last_words else cause)
    if process.returncode:
        raise ProbeError(last_words or f"exit status {process.returncode}")
    return Output(stdout, stderr)


def is_frozen() -> bool:
    """Whether `sys.executable` is the application itself, which a probe would start again."""
    return bool(getattr(sys, "frozen", False))


def run_script(name: str, *arguments: str, **variables: str | None) -> Output:
    """Run one of `scripts/`; -P keeps the working directory's modules out of it."""
    if is_frozen():
        raise ProbeError("a frozen application has no Python to ask")
    return run([sys.executable, "-P", str(_SCRIPTS / f"{name}.py"), *arguments], **variables)


def ask_script(name: str, *arguments: str, **variables: str | None) -> Any:
    """Return the JSON on a script's last line; libraries may print before it."""
    answer = run_script(name, *arguments, **variables).stdout.strip().rpartition("\n")[2]
    try:
        return json.loads(answer)
    except ValueError:
        raise ProbeError(f"unreadable answer {answer[:80]!r}") from None
