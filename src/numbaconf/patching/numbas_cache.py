"""Tells listeners what Numba's own cache, or a CUDA package's copy of it, does."""

import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from numbaconf.patching.private import MISSING, private
from numbaconf.startup import HOOK

Listener = Callable[[Any, str, str | None], None]  # Takes a function, an outcome and a reason.

_listeners: list[Listener] = []


def follow_numbas_cache(listener: Listener) -> None:
    """Call a listener with each "hit" and "miss", and with "off" if the code is then not stored."""
    _listeners.append(listener)
    if len(_listeners) == 1:
        for package in ("numba", "numba.cuda", "numba_cuda_mlir.numba_cuda"):
            HOOK.after_import(f"{package}.core.caching", _wrap)


def _wrap(module: ModuleType) -> None:
    load = private(module.__name__, "Cache.load_overload")
    save = private(module.__name__, "Cache.save_overload")

    def noted_load(cache: Any, *arguments: Any) -> Any:
        loaded = load(cache, *arguments)
        _tell(cache, *(("hit", None) if loaded is not None else ("miss", _why_missed(cache))))
        return loaded

    def noted_save(cache: Any, signature: Any, result: Any) -> None:
        save(cache, signature, result)
        library = getattr(result, "library", None)
        has_loops = not all(each.can_cache for each in getattr(result, "lifted", None) or ())
        if has_loops or getattr(library, "has_dynamic_globals", None):
            reason = "it cannot be cached because it uses pointers, large arrays or lifted code"
            _tell(cache, "off", reason)

    if MISSING not in (load, save):
        module.Cache.load_overload, module.Cache.save_overload = noted_load, noted_save


def _tell(cache: Any, outcome: str, reason: str | None) -> None:
    for listener in _listeners:
        listener(cache._py_func, outcome, reason)


def _why_missed(cache: Any) -> str:
    index = cache._cache_file
    if not os.path.exists(index._index_path):
        return "first time"
    if index._load_index():
        return "first time with this signature, CPU or closure"
    return "its source file or the release of Numba changed"
