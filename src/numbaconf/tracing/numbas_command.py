"""Notices the dumps that the command `numba job.py` turns off before it runs the script."""

import sys
from collections.abc import Callable
from traceback import walk_stack

from numbaconf.checks.traced import UNDONE_SETTING
from numbaconf.config.config import Config
from numbaconf.config.warn import mention
from numbaconf.findings import Finding, place_of
from numbaconf.schema.registry import key_of
from numbaconf.startup import NUMBAS_COMMAND
from numbaconf.tracing.probes import follow_variables

# The command sets each of these variables to 0, unless it is given the flag.
_FLAGS = {
    "NUMBA_DUMP_ANNOTATION": "--annotate",
    "NUMBA_DUMP_LLVM": "--dump-llvm",
    "NUMBA_DUMP_OPTIMIZED": "--dump-optimized",
    "NUMBA_DUMP_ASSEMBLY": "--dump-assembly",
}


def follow_resets(listener: Callable[[str], None]) -> None:
    """Call `listener(variable)` as the command turns off a dump."""

    def before_variable_is_set(name: str, text: str) -> None:
        callers = (frame.f_globals.get("__name__") for frame, _ in walk_stack(sys._getframe()))
        if name in _FLAGS and text == "0" and NUMBAS_COMMAND in callers:
            listener(name)

    follow_variables(before_variable_is_set)


def undone(variable: str, config: Config) -> list[Finding]:
    """Report that the command has turned off a dump, if the configuration has that one on."""
    if not config.values.get(variable):
        return []
    message = f"the numba command turns {key_of(variable)} off for the script that it runs"
    help = f"give that command {_FLAGS[variable]}, or run the script with python"
    return [UNDONE_SETTING.found(message, help, variable, place_of(config.origin(variable)))]


def warn_of_resets() -> None:
    """In a process that numbaconf has configured, warn as the command undoes each setting."""
    from numbaconf.runtime.runtime import RUNTIME

    follow_resets(lambda name: mention(undone(name, RUNTIME.config) if RUNTIME.config else ()))
