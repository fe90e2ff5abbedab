"""The events of a traced run: a file for each process, and a line of JSON for each event."""

import json
import os
import sys
from collections import defaultdict
from contextlib import suppress
from types import FrameType
from typing import Any

TRACE = "NUMBACONF_TRACE"  # Names the folder.

Line = tuple[str, int] | None
Event = dict[str, Any]

_TRACER = ("numbaconf.tracing", "numbaconf.adapter.events")


def write_event(folder: str, kind: str, **facts: object) -> None:
    """Write it at once, so that a crash loses nothing."""
    text = json.dumps([kind, {"pid": os.getpid(), **facts}], default=str)
    # A process may outlive the trace, and its folder.
    with suppress(OSError), open(os.path.join(folder, str(os.getpid())), "a") as file:
        file.write(f"{text}\n")


def read_events(folder: str) -> defaultdict[str, list[Event]]:
    """By kind, and in order within each process."""
    events = defaultdict(list)
    for name in sorted(os.listdir(folder), key=int):
        with open(os.path.join(folder, name)) as file:
            for line in file:
                with suppress(ValueError):  # Its writer was killed halfway through.
                    kind, event = json.loads(line)
                    events[kind].append(event)
    return events


def programs_line(unless_ours: bool = False) -> Line:
    """The nearest line of the program, or of a library other than Numba, on the way here."""
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_TRACER):
        frame = frame.f_back
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if unless_ours and package in ("numba", "numbaconf"):
            return None
        if package not in ("numba", "numbaconf", *sys.stdlib_module_names):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None
