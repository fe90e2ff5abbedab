"""Passes variables to multiprocessing's workers on Windows, without a change to `os.environ`.

Elsewhere `os.putenv` does that. But in a virtual environment on Windows, multiprocessing gives each
worker a copy of `os.environ`, which `os.putenv` leaves as it was.
"""

from functools import cache
from typing import Any

from numbaconf.config.exports import write
from numbaconf.patching.table import WINDOWS_WORKERS

_ENVIRONMENT = 6  # Its place among the arguments of CreateProcess.


@cache
def workers_variables() -> dict[str, str | None]:
    """Return the changes, none at first, that are made to each copy. `None` removes a variable."""
    changes: dict[str, str | None] = {}

    def create(original: Any, *arguments: Any) -> Any:
        if (environ := arguments[_ENVIRONMENT]) is not None:
            write(changes.copy(), environ)
        return original(*arguments)

    WINDOWS_WORKERS.install({"create": create})
    return changes
