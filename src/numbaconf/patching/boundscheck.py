"""Lets one compile check bounds or not, whatever the global setting says.

In Numba, the global setting beats a function's own option.
"""

import threading
from typing import Any

from numba.core import config


class _Forced(threading.local):
    value: bool | None = None


FORCED = _Forced()


def in_force() -> Any:
    """The setting that a compile in this thread obeys. If it is `None`, the decorator decides."""
    return config.BOUNDSCHECK if FORCED.value is None else FORCED.value


ENABLE_BOUNDSCHECK = property(
    lambda context: context._boundscheck if in_force() is None else in_force(),
    lambda context, value: setattr(context, "_boundscheck", value),
)
