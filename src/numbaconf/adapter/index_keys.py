"""A say in the keys of Numba's own caches."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from numbaconf.adapter.private import MISSING, private
from numbaconf.startup import HOOK


def follow_caches(extra_key: Callable[[str], tuple[str, ...]], on_hit: Callable[[], None]) -> None:
    """Add `extra_key(folder)` to the keys in Numba's caches, and hear of each load from them."""

    def wrap(module: ModuleType) -> None:
        index_key = private(module.__name__, "Cache._index_key")
        load = private(module.__name__, "Cache.load_overload")

        def extended_key(cache: Any, *args: Any) -> Any:
            return index_key(cache, *args) + extra_key(cache.cache_path)

        def noted_load(cache: Any, *args: Any) -> Any:
            if (loaded := load(cache, *args)) is not None:
                on_hit()
            return loaded

        if MISSING not in (index_key, load):
            module.Cache._index_key, module.Cache.load_overload = extended_key, noted_load

    for name in ("numba.core.caching", "numba.cuda.core.caching"):
        HOOK.after_import(name, wrap)
