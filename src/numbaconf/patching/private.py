"""Looks up Numba's private names, any of which a later release may drop."""

import sys
import warnings
from contextlib import suppress
from functools import cache, reduce
from typing import Any

from numbaconf.findings import ConfigWarning

MISSING: Any = object()


def private(module: str, name: str) -> Any:
    """Look up a dotted name in an imported module, or warn once and return `MISSING`."""
    try:
        return reduce(getattr, name.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        _warn_of_missing(f"{module}.{name}")
        return MISSING


@cache
def _warn_of_missing(name: str) -> None:
    message = (
        f"this Numba has no {name}, so numbaconf falls back to what is public: more changes may "
        "stay pending, and a broken file may break a compile; upgrade numbaconf"
    )
    with suppress(ConfigWarning):  # As an error, it would leave a change half made.
        warnings.warn(message, ConfigWarning, stacklevel=1)
