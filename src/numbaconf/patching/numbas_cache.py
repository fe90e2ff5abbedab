"""Tells listeners what Numba's own cache, or a CUDA package's copy of it, does."""

import os
from collections.abc import Callable
from typing import Any

from numbaconf.patching.table import STOCK_CACHES
from numbaconf.startup import HOOK

Listener = Callable[[Any, str, str | None], None]  # Takes a function, an outcome and a reason.

_listeners: list[Listener] = []


def follow_numbas_cache(listener: Listener) -> None:
    """Call a listener with each "hit" and "miss", and with "off" if the code is then not stored."""
    _listeners.append(listener)
    if len(_listeners) == 1:
        hooks: dict[str, Any] = {"load": _load, "save": _save}
        for module in STOCK_CACHES:
            HOOK.after_import(module, lambda it: STOCK_CACHES[it.__name__].install(hooks))


def _load(original: Any, cache: Any, *arguments: Any) -> Any:
    loaded = original(cache, *arguments)
    _tell(cache, *(("hit", None) if loaded is not None else ("miss", _why_missed(cache))))
    return loaded


def _save(original: Any, cache: Any, signature: Any, result: Any) -> None:
    original(cache, signature, result)
    library = getattr(result, "library", None)
    has_loops = not all(each.can_cache for each in getattr(result, "lifted", None) or ())
    if has_loops or getattr(library, "has_dynamic_globals", None):
        reason = "it cannot be cached because it uses pointers, large arrays or lifted code"
        _tell(cache, "off", reason)


def _tell(cache: Any, outcome: str, reason: str | None) -> None:
    for listener in _listeners:
        listener(cache._py_func, outcome, reason)


def _why_missed(cache: Any) -> str:
    index = cache._cache_file
    if not os.path.exists(index._index_path):
        return "first time"
    if index._load_index():
        return "first time with this signature, CPU, closure or combination of settings"
    return "its source file or the release of Numba changed"
