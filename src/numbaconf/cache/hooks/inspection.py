"""Lets a loaded function be inspected as a compiled one is."""

from functools import partial
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from numbaconf.cache.frames import Frame, run_in
from numbaconf.cache.hooks.slots import Handler
from numbaconf.patching.snapshots import run_with, snapshot_of


def show(handler: Handler, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    """Compile a loaded function for the occasion, under the globals that it was loaded with.

    An entry lacks what `inspect_types()` and its like show.
    """
    with global_compiler_lock._lock:
        results = function.overloads
        loaded = {key: each for key, each in results.items() if handler.loaded_as(each.library)}
        try:
            for key, each in loaded.items():
                compile = partial(function._compiler.compile, *handler.loaded_as(each.library))
                results[key] = run_in(Frame(None), run_with, snapshot_of(each.library), compile)
            return original(function, *args, **kwargs)
        finally:
            results.update(loaded)
