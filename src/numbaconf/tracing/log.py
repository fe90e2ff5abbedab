"""The events of a traced run: a file for each process, and a line of JSON for each event."""

import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

TRACE = "NUMBACONF_TRACE"  # The variable that names the folder of events.
CRASHES = "crashes"  # The file in that folder to which faulthandler writes, in every process.

Line = tuple[str, int] | None  # A file and a line number in it, if they are known.
Event = dict[str, Any]

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TRACER = ("numbaconf.tracing", "numbaconf.patching")


def write_event(folder: str, kind: str, **facts: object) -> None:
    """Add an event to this process's file. It is not buffered, so a crash loses nothing."""
    text = json.dumps([kind, {"pid": os.getpid(), **facts}], default=str)
    # A process may outlive the trace, and its folder.
    with suppress(OSError), open(os.path.join(folder, str(os.getpid())), "a") as file:
        file.write(f"{text}\n")


def read_events(folder: str) -> defaultdict[str, list[Event]]:
    """Read every event, and group them by kind. Those of one process stay in order."""
    events = defaultdict(list)
    for name in sorted(filter(str.isdecimal, os.listdir(folder)), key=int):
        with open(os.path.join(folder, name)) as file:
            for line in file:
                with suppress(ValueError):  # Its writer was killed halfway through.
                    kind, event = json.loads(line)
                    events[kind].append(event)
    with suppress(FileNotFoundError), open(os.path.join(folder, CRASHES), errors="replace") as file:
        events["crash"] = list(_crashes_in(file.read()))
    return events


def _crashes_in(text: str) -> Iterator[Event]:
    """Yield the cause of each crash in faulthandler's reports, and the program's line."""
    for report in re.split("Fatal Python error: |Windows fatal exception: ", text)[1:]:
        # A thread of Numba's pool has no Python stack. The main thread's is printed last.
        threads = re.split(r"^(?=Current thread|Thread|Stack)", report, flags=re.MULTILINE)
        stack = next((each for each in threads if each.startswith("Current thread")), threads[-1])
        frames = re.findall(r'^  File "(.*)", line (\d+)', stack, re.MULTILINE)
        lines = ((_unescaped(path), int(number)) for path, number in frames)
        line = next((each for each in lines if is_programs_file(each[0])), None)
        yield {"cause": report.partition("\n")[0], "line": line}


def _unescaped(path: str) -> str:
    """Undo faulthandler's escapes of the characters that are not ASCII."""
    if os.path.exists(path):  # On Windows, a backslash is usually just that.
        return path
    escape = r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})"
    return re.sub(escape, lambda match: chr(int(match[0][2:], 16)), path)


def is_programs_file(path: str) -> bool:
    """Whether a file of code is outside Numba, numbaconf and the standard library."""
    in_python = path.startswith((os.path.dirname(os.__file__) + os.sep, "<frozen"))
    in_numba = path.startswith(_OUR_FOLDER) or re.search(r"-packages[/\\]numba[/\\]", path)
    return not in_numba and (not in_python or "-packages" in path)


def programs_line(direct_only: bool = False) -> Line:
    """Find the innermost line on the stack that is not Numba's, ours or the standard library's.

    With `direct_only`, return `None` if Numba or numbaconf stands between that line and the tracer.
    Whatever was seen was then their doing, and not the program's.
    """
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_TRACER):
        frame = frame.f_back
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if direct_only and package in ("numba", "numbaconf"):
            return None
        if package not in ("numba", "numbaconf", *sys.stdlib_module_names):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None
