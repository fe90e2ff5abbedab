"""Lets a loaded function be inspected as a compiled one is."""

from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from numbaconf.cache.frames import Frame, run_in
from numbaconf.cache.hooks.slots import Handler


def show(handler: Handler, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    """Compile a loaded function for the occasion, since an entry lacks what these methods show."""
    with global_compiler_lock._lock:
        results = function.overloads
        loaded = {key: each for key, each in results.items() if handler.loaded_as(each.library)}
        try:
            for key, each in loaded.items():
                signature = handler.loaded_as(each.library)
                results[key] = run_in(Frame(None), function._compiler.compile, *signature)
            return original(function, *args, **kwargs)
        finally:
            results.update(loaded)
