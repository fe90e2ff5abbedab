"""Keeps each CUDA package's own cache out of the way while ours is in charge.

Those caches look only at a kernel's own file, so they serve old code once a device function or a
constant in another file has changed. Nothing here imports Numba, which two of the packages can do
without.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol

from numbaconf.cache.policy import RECOMPILING
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.table import KERNEL_SLOTS
from numbaconf.startup import HOOK

_CACHE = "_cache"
_DEFERRED = "_numbaconf_wants_cache"  # cache=True was given to our cache, and no cache was made.


class KernelHandler(Protocol):
    """The cache that kernels are given."""

    def is_in_charge(self, owner: Any) -> bool:
        """While it is not, the package's own cache works as usual."""

    def folder(self) -> str: ...

    def look_up(self, owner: Any, signature: Any) -> Any:
        """The kernel, or `None` if it is to be compiled."""

    def save(self, owner: Any, kernel: Any) -> None: ...


class KernelSlot:
    """What a kernel's dispatcher finds when it asks for its cache, while ours is in charge."""

    def __init__(self, handler: KernelHandler, owner: Any) -> None:
        self._handler, self.owner = handler, owner

    @property
    def cache_path(self) -> str:
        return self._handler.folder()

    def load_overload(self, signature: Any, _context: Any) -> Any:
        return self._handler.look_up(self.owner, signature)

    def save_overload(self, _signature: Any, kernel: Any) -> None:
        self._handler.save(self.owner, kernel)

    def flush(self) -> None:
        vars(self.owner)[RECOMPILING] = True

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self.owner)[_CACHE], name)


def is_requested(kernel: Any) -> bool:
    """Whether a kernel has `cache=True`."""
    held = vars(kernel)
    return _DEFERRED in held or getattr(held.get(_CACHE), "_enabled", False)


def install(handler: KernelHandler) -> None:
    """Put the handler in the place of each package's cache, as that package is imported."""
    for module in KERNEL_SLOTS:
        HOOK.after_import(module, functools.partial(_take_over, handler))


def _take_over(handler: KernelHandler, module: ModuleType) -> None:
    def enable_caching(original: Callable[[Any], None], owner: Any) -> None:
        if handler.is_in_charge(owner):  # Making one writes a folder, and needs a source file.
            vars(owner)[_DEFERRED] = True
        else:
            original(owner)

    def get(owner: Any) -> Any:
        if handler.is_in_charge(owner):
            return KernelSlot(handler, owner)
        if vars(owner).pop(_DEFERRED, False):
            with tolerating(RuntimeError, OSError):
                owner.enable_caching()
        return vars(owner)[_CACHE]

    def put(owner: Any, cache: Any) -> None:
        if not isinstance(cache, KernelSlot):
            vars(owner)[_CACHE] = cache

    if feature := KERNEL_SLOTS.get(module.__name__):  # The simulator's module has another name.
        # On the class, a property also reaches the kernels that were made before it.
        feature.install({"enable_caching": enable_caching, "slot": property(get, put)})
