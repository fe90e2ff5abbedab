"""Keeps the symbols of code from different processes apart, so that one process can load it all.

Numba numbers the functions that it compiles from 1. A function that two processes have cached under
different settings would then have one symbol for both, and a call could reach either.
"""

import itertools
import os
import sys
from functools import cache
from types import ModuleType


def random_start() -> int:
    """A start for a counter that tells symbols apart, which no other process will repeat."""
    return int.from_bytes(sys.modules[os.name].urandom(8))  # A test may mock the one in `os`.


@cache
def scatter_symbols(bytecode: ModuleType) -> None:
    """Have a compiler's `bytecode` module number its functions so, here and in forked children."""

    def scatter() -> None:
        bytecode.FunctionIdentity._unique_ids = itertools.count(random_start())

    scatter()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=scatter)
