"""Says what a traced program died of, and what to try next."""

import re
import signal
from collections.abc import Iterator

from numbaconf.checks.traced import FATAL_SIGNAL, NUMBA_ERROR, REFUSED_THREAD_COUNT
from numbaconf.findings import Finding
from numbaconf.tracing.log import Event, Line
from numbaconf.tracing.run import Run, place_at

_FIND_THE_LINE = "if that was in compiled code{unchecked}, run it again with {aids}"
_AIDS = {
    "boundscheck": "boundscheck: true",
    "debuginfo": "debuginfo: true",
    "opt": "opt: '0'",
    "cache": "cache: {mode: off}",
}
_SIGNAL_WITHOUT_JIT = "the JIT is off, so look for a C library or a C callback that the code calls"
_ERROR_WITHOUT_JIT = (
    "the JIT is off, and some of Numba's functions, such as to_fixed_tuple, work only in compiled "
    "code; run this part with disable_jit: false"
)
# What to try next, for each signal.
_AFTER_SIGNAL = {
    "SIGSEGV": _FIND_THE_LINE,
    "SIGBUS": _FIND_THE_LINE,
    "SIGABRT": _FIND_THE_LINE,  # The allocator aborts when it finds its memory overwritten.
    "SIGTRAP": _FIND_THE_LINE,  # On Arm, a failed check in compiled code or a library ends so.
    "SIGFPE": "look for an integer division that overflows; disable_jit: true runs it as Python",
    "SIGILL": "the code may be for another CPU; config doctor checks cpu_name and cpu_features",
    "SIGKILL": "the system does this when memory runs out, and a scheduler when a limit is passed",
}
_SENT_FROM_OUTSIDE = "find out what sent it, such as a scheduler whose time limit was reached"
_AFTER_WORKQUEUE = (
    "if two threads made parallel calls at once, or one was nested in another, set "
    "threading_layer: threadsafe; otherwise, "
)
_FAULTHANDLERS_NAMES = {
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Aborted": "SIGABRT",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "access violation": "SIGSEGV",  # The rest are Windows'.
    "stack overflow": "SIGSEGV",
    "int divide by zero": "SIGFPE",
    "integer overflow": "SIGFPE",
    "code 0xc000001d": "SIGILL",
}
# Windows reports a crash as an exit status. These are named for the signal that means the same.
_WINDOWS_STATUSES = {
    0xC0000005: "SIGSEGV",  # An access violation.
    0xC00000FD: "SIGSEGV",  # A stack overflow.
    0xC000001D: "SIGILL",
    0xC0000094: "SIGFPE",
    0xC0000095: "SIGFPE",
    0xC0000374: "SIGABRT",  # A corrupt heap.
    0xC0000409: "SIGABRT",
}

_BAD_COUNT = "The number of threads must be between"
_KEEP_IN_POOL = "pass max(1, min(n, numba.config.NUMBA_NUM_THREADS))"
# The first pattern that matches an error's type or text gives the next step.
_AFTER_ERROR = {
    "No threading layer could be loaded": "config doctor says which load, and how to get more",
    "Cannot set NUMBA_NUM_THREADS": "leave that variable alone, and call set_num_threads instead",
    "no locator available": "set cache.mode to requested, or cache_dir to a writable folder",
    "Numba (needs|requires)": "install releases of Numba, NumPy and llvmlite that suit each other",
    "^(Cuda|CUDA|Nvvm|Nvrtc|Linker)": "config doctor checks the driver, the toolkit and the GPUs",
    "No matching definition": "pass the types that the function declares, or add a signature",
    "index is out of bounds": "run it again with disable_jit: true, and Python names the line",
    "^(Typing|Unsupported|Lowering|Numba)": (
        "Numba cannot compile this for these types; its message above says why, and "
        "disable_jit: true shows whether the code works as Python"
    ),
    "": "config doctor checks the installation, and disable_jit: true runs the code as Python",
}


def crashes_in(run: Run) -> Iterator[Finding]:
    """Yield the fatal signals, the refused thread counts and Numba's uncaught errors."""
    yield from _signals(run)
    refused = run.events["bad thread count"]
    for event in refused:
        message = f"set_num_threads({event['count']}) raises: it takes 1 to {event['pool']} here"
        yield _refused_count(message, event["line"], is_too_high=event["count"] > 0)
    for event in run.events["error"]:
        if not event["text"].startswith(_BAD_COUNT):
            yield _numbas_error(event, event["debugging"])
        elif not refused:  # The call was made in compiled code, where we cannot see it.
            yield _refused_count(f"set_num_threads raised: {event['text']}", event["line"])


def fatal_signal(run: Run) -> str | None:
    """Name the signal that ended the command, if one did."""
    returncode = run.ending.returncode
    names = {each.value: each.name for each in signal.Signals}
    if returncode < 0:
        return names.get(-returncode, f"signal {-returncode}")
    # A shell between us and the program adds 128 to the number.
    if (name := names.get(returncode - 128)) in _AFTER_SIGNAL:
        return name
    return _WINDOWS_STATUSES.get(returncode)


def _signals(run: Run) -> Iterator[Finding]:
    """Report each process that crashed, and the signal that ended the command.

    A signal that we were sent ourselves, and passed on, is no fault of the program's.
    """
    ended_by = None if run.ending.our_signal else fatal_signal(run)
    crashes = [
        (_FAULTHANDLERS_NAMES[each["cause"]], each["line"])
        for each in run.events["crash"]
        if each["cause"] in _FAULTHANDLERS_NAMES
    ]
    # A closed pipe and a Ctrl-C are ordinary ways to end.
    if ended_by and ended_by not in ("SIGPIPE", "SIGINT", *(name for name, _ in crashes)):
        crashes.append((ended_by, None))
    for name, line in crashes:
        message = f"{'the program' if name == ended_by else 'a process'} died of {name}"
        help = _after_signal(name, _aids_in_force(run))
        if name == "SIGABRT" and any(each["layer"] == "workqueue" for each in run.processes):
            help = _AFTER_WORKQUEUE + help
        where = " while this line ran" if line else ""
        yield FATAL_SIGNAL.found(message + where, help, None, place_at(line))


def _aids_in_force(run: Run) -> set[str]:
    """Find the debugging aids that were last on in every process that imported Numba."""
    last = {each["pid"]: each["keys"] for each in run.events["debugging"]}
    aids = [set(last.get(each["pid"], ())) for each in run.processes if each["numba"]]
    return set.intersection(*aids) if aids else set()


def _after_signal(name: str, in_force: set[str]) -> str:
    """Give the next step after a signal, without the aids that are in force already."""
    step = _AFTER_SIGNAL.get(name, _SENT_FROM_OUTSIDE)
    if "disable_jit" in in_force and (step == _FIND_THE_LINE or "disable_jit" in step):
        return _SIGNAL_WITHOUT_JIT
    missing = [text for key, text in _AIDS.items() if key not in in_force]
    listed = " and ".join(filter(None, (", ".join(missing[:-1]), *missing[-1:])))
    return step.format(
        unchecked="" if "boundscheck" in in_force else ", which does not check its indices",
        aids=f"{listed}, or with disable_jit: true" if listed else "disable_jit: true",
    )


def _refused_count(message: str, line: Line, is_too_high: bool = False) -> Finding:
    help = _KEEP_IN_POOL + ", or raise num_threads" * is_too_high
    return REFUSED_THREAD_COUNT.found(message, help, "NUMBA_NUM_THREADS", place_at(line))


def _numbas_error(event: Event, in_force: list[str]) -> Finding:
    """Make a finding of an uncaught error, from its first telling line."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", event["text"]).splitlines()  # Numba colours its messages.
    gist = next((each for each in lines if each.strip() and not each.startswith("Failed in")), "")
    error = f"{event['type']}: {gist.strip()[:200]}"
    help = next(step for pattern, step in _AFTER_ERROR.items() if re.search(pattern, error))
    if "disable_jit" in in_force and "disable_jit" in help:
        help = _ERROR_WITHOUT_JIT
    return NUMBA_ERROR.found(f"Numba raised {error}", help, None, place_at(event["line"]))
