"""Runs inside a traced process, and records how it dies: of a signal, or of Numba's error."""

import faulthandler
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from numbaconf.tracing.log import CRASHES, Event, Line, is_programs_file

# What compiled code raises has no frame of Numba's, so it is known by its text.
_FROM_COMPILED_CODE = re.compile(
    "The number of threads must be between|index is out of bounds$"
    "|cannot convert native|can't unbox"
)


def record_crashes(folder: str) -> None:
    """Have Python write its stack into the folder on a fatal signal.

    This also catches the crash of a worker, which the command's exit status may hide. If the user
    has turned faulthandler on already, it is left as it is.
    """
    if not faulthandler.is_enabled():
        with suppress(OSError):  # A process may outlive the trace, and its folder.
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            faulthandler.enable(os.open(os.path.join(folder, CRASHES), flags, 0o600))


def fatal_error(aids_at: Callable[[BaseException], list[str]]) -> Event | None:
    """Describe the exception that is ending this process, if it came from Numba."""
    error: BaseException | None = getattr(sys, "last_value", None)
    stack = getattr(sys, "last_traceback", None)
    if not stack or stack.tb_frame.f_back:  # pytest and IPython also store errors they caught.
        return None
    causes: list[BaseException] = []
    while isinstance(error, Exception) and error not in causes:
        if _comes_from_numba(error):
            # A cause was caught inside the block, and it is the outer error that left it.
            aids = {key for each in (*causes, error) for key in aids_at(each)}
            facts = {"text": str(error), "line": _line_of(error), "debugging": sorted(aids)}
            return {"type": type(error).__name__, **facts}
        causes.append(error)
        error = error.__cause__
    return None


def _comes_from_numba(error: BaseException) -> bool:
    """Whether Numba defines this kind of error, or raised this one."""
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    is_in_numba = any(
        str(each).partition(".")[0] == "numba" for each in (type(error).__module__, *modules[-1:])
    )
    return is_in_numba or bool(_FROM_COMPILED_CODE.match(str(error)))


def _line_of(error: BaseException) -> Line:
    """Find the line that Numba could not compile, or else the program's line that called Numba."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [(frame.f_code.co_filename, number) for frame, number in frames]
    if (place := getattr(error, "loc", None)) and getattr(place, "line", None):
        lines.append((place.filename, place.line))
    return next((each for each in reversed(lines) if is_programs_file(each[0])), None)
