"""Adds settings to the keys of Numba's own cache, and of each CUDA package's copy of it.

Those caches ignore settings such as `boundscheck`, and so would serve unchecked code under it. The
cache of a gufunc's wrapper and those of kernels all inherit the method that is patched here.
"""

import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from numbaconf.patching.symbols import scatter_symbols
from numbaconf.patching.table import INDEX_KEYS
from numbaconf.startup import HOOK

Attributes = Mapping[str, str | None]  # By variable, the attribute of the config module, if any.


def add_to_index_keys(attributes: Attributes) -> None:
    """Have each of those caches, as it is imported, keep apart the values of these settings."""
    for module in INDEX_KEYS:
        HOOK.after_import(module, partial(_install, attributes))


def _install(attributes: Attributes, module: ModuleType) -> None:
    def index_key(original: Any, cache: Any, *arguments: Any, **options: Any) -> tuple[Any, str]:
        is_for_kernels = "cuda" in type(cache).__module__
        values = [
            getattr(module.config, attribute or name.removeprefix("NUMBA_"), os.environ.get(name))
            for name, attribute in attributes.items()
            if is_for_kernels or "CUDA" not in name  # Importing numba-cuda changes some.
        ]
        # As text, since stock Numba unpickles the same index.
        return original(cache, *arguments, **options), ascii(values)

    is_installed = INDEX_KEYS[module.__name__].install({"index_key": index_key})
    if is_installed and "cuda" not in module.__name__:  # Each kernel is a program of its own.
        scatter_symbols(import_module("numba.core.bytecode"))
