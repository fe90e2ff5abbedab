"""Answers a CUDA package when it asks for a kernel's compiled code.

numba-cuda's kernels and device functions go to the same look-up as any other function. The compiles
of other packages are not recorded, so nothing could show that a hit is right, and they never hit.
"""

import sys
from typing import TYPE_CHECKING, Any

from numbaconf.cache.cuda.slots import KernelSlot
from numbaconf.cache.policy import Policy, logger

if TYPE_CHECKING:
    from numbaconf.cache.cuda.hooks import CudaCache
    from numbaconf.cache.lookup import FunctionCache

_NOT_RECORDED = "only the kernels of numba-cuda 0.30, with Numba installed, can be checked"
_RECORDED_RELEASE = "0.30."  # Its insides have been rearranged in nearly every release.


class KernelCache:
    """The cache as `cache.cuda.slots` sees it."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._cuda: CudaCache | None = None

    def use(self, cache: "FunctionCache") -> None:
        """Cache numba-cuda's kernels, if that is the `numba.cuda` that has just been imported."""
        from numbaconf.cache.keys import compilers  # It imports Numba.

        release = str(compilers.releases()["the release of numba-cuda"])
        is_numba_cuda = getattr(sys.modules["numba.cuda"], "implementation", None) == "NVIDIA"
        is_simulated = compilers.settings()["ENABLE_CUDASIM"]
        if is_numba_cuda and release.startswith(_RECORDED_RELEASE) and not is_simulated:
            try:
                from numbaconf.cache.cuda.hooks import CudaCache

                self._cuda = CudaCache(cache, self)
            except (ImportError, AttributeError):  # Each kernel then says that it is not cached.
                logger.debug("numba-cuda lacks a name that the cache needs", exc_info=True)

    def is_in_charge(self) -> bool:
        return self._policy.mode is not None

    def folder(self) -> str:
        return str(self._policy.options.store.folder)

    def look_up(self, slot: KernelSlot, signature: Any) -> Any:
        if self._cuda and self._cuda.serves(slot):
            return self._cuda.load_kernel(slot, signature)
        is_off = self._policy.mode == "off"
        reason = "cache.mode is off" if is_off else f"it cannot be cached because {_NOT_RECORDED}"
        self._policy.announce(slot.owner.py_func, signature, "off", reason)
        return None

    def save(self, slot: KernelSlot, kernel: Any) -> None:
        if self._cuda and self._cuda.serves(slot):
            self._cuda.save(kernel)
