"""Keeps each CUDA package's own cache out of the way while a cache mode is set.

Those caches look only at a kernel's own file, so they serve old code once a device function or a
constant in another file has changed. Nothing here imports Numba, which two of the packages can do
without.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, Protocol

from numbaconf.cache.policy import RECOMPILING
from numbaconf.startup import HOOK

# The class of a kernel, by its module. The first is numba-cuda's, or else Numba's built-in one.
_DISPATCHERS = {
    "numba.cuda.dispatcher": "CUDADispatcher",
    "numba_cuda_mlir.descriptor": "MLIRDispatcher",
    "numba_cuda_mlir.numba_cuda.dispatcher": "CUDADispatcher",
}
_CACHE = "_cache"
_DEFERRED = "_numbaconf_wants_cache"  # cache=True was given under a mode, and no cache was made.


class KernelHandler(Protocol):
    """The cache that kernels are given."""

    def is_in_charge(self) -> bool:
        """While it is not, the package's own cache works as usual."""

    def folder(self) -> str: ...

    def look_up(self, slot: "KernelSlot", signature: Any) -> Any:
        """The kernel, or `None` if it is to be compiled."""

    def save(self, slot: "KernelSlot", kernel: Any) -> None: ...


class KernelSlot:
    """What a kernel's dispatcher finds, under a mode, when it asks for its cache."""

    def __init__(self, handler: KernelHandler, owner: Any) -> None:
        self._handler, self.owner = handler, owner

    @property
    def is_requested(self) -> bool:
        """Whether the kernel has `cache=True`."""
        held = vars(self.owner)
        return _DEFERRED in held or getattr(held[_CACHE], "_enabled", False)

    @property
    def is_recompiling(self) -> bool:
        return RECOMPILING in vars(self.owner)

    @property
    def cache_path(self) -> str:
        return self._handler.folder()

    def load_overload(self, signature: Any, _context: Any) -> Any:
        return self._handler.look_up(self, signature)

    def save_overload(self, _signature: Any, kernel: Any) -> None:
        self._handler.save(self, kernel)

    def flush(self) -> None:
        vars(self.owner)[RECOMPILING] = True

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self.owner)[_CACHE], name)


def install(handler: KernelHandler) -> None:
    """Put the handler in the place of each package's cache, as that package is imported."""
    for module in _DISPATCHERS:
        HOOK.after_import(module, functools.partial(_take_over, handler, _DISPATCHERS[module]))


def _take_over(handler: KernelHandler, name: str, module: ModuleType) -> None:
    kind = getattr(module, name, None)
    if kind is None or not hasattr(kind, "enable_caching"):  # The simulator compiles nothing.
        return
    make_cache: Callable[[Any], None] = kind.enable_caching

    @functools.wraps(make_cache)
    def enable_caching(owner: Any) -> None:
        if handler.is_in_charge():  # Making one writes a folder, and fails without a source file.
            vars(owner)[_DEFERRED] = True
        else:
            make_cache(owner)

    def get(owner: Any) -> Any:
        if handler.is_in_charge():
            return KernelSlot(handler, owner)
        if vars(owner).pop(_DEFERRED, False):
            with suppress(RuntimeError, OSError):
                make_cache(owner)
        return vars(owner)[_CACHE]

    def put(owner: Any, cache: Any) -> None:
        if not isinstance(cache, KernelSlot):
            vars(owner)[_CACHE] = cache

    # On the class, a property also reaches the kernels that were made before it.
    kind.enable_caching, kind._cache = enable_caching, property(get, put)
