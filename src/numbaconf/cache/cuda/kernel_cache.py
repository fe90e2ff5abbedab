"""Answers a CUDA package when it asks for a kernel's compiled code.

numba-cuda's kernels and device functions go to the same look-up as any other function. The compiles
of other packages are not recorded, so nothing could show that a hit is right, and they never hit.
Under `requested`, such a package therefore keeps its own cache.
"""

import sys
from typing import Any

from numbaconf.cache.cuda.slots import is_requested
from numbaconf.cache.policy import Policy
from numbaconf.patching.table import CACHED_NUMBA_CUDA, KERNEL_CACHE

_NOT_RECORDED = "only the kernels of numba-cuda 0.30, with Numba installed, can be checked"


class KernelCache:
    """The cache as `cache.cuda.slots` sees it."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._functions: Any = None  # The cache of functions, once it serves numba-cuda too.
        self._hooks: Any = None

    def use(self, functions: Any) -> None:
        """Cache numba-cuda's kernels, if that is the `numba.cuda` that has just been imported."""
        from numbaconf.cache.keys import compilers  # It imports Numba.

        release = str(compilers.releases()["the release of numba-cuda"])
        is_numba_cuda = getattr(sys.modules["numba.cuda"], "implementation", None) == "NVIDIA"
        is_known = is_numba_cuda and release.startswith(CACHED_NUMBA_CUDA)
        if is_known and not compilers.settings()["ENABLE_CUDASIM"] and KERNEL_CACHE.is_supported:
            with self._policy.containing_faults():
                from numbaconf.cache.cuda import hooks

                hooks.install(functions)
                self._functions, self._hooks = functions, hooks

    def is_in_charge(self, owner: Any) -> bool:
        if (mode := self._policy.mode) == "requested":
            return bool(self._hooks and self._hooks.is_recorded(owner))
        return mode is not None

    def folder(self) -> str:
        return str(self._policy.options.store.folder)

    def look_up(self, owner: Any, signature: Any) -> Any:
        if self._hooks and self._hooks.is_compiling(owner):
            return self._hooks.load_kernel(self._functions, owner, signature)
        is_off = self._policy.mode == "off"
        reason = "cache.mode is off" if is_off else f"it cannot be cached because {_NOT_RECORDED}"
        self._policy.announce(owner.py_func, signature, "off", reason)
        if is_requested(owner) and not is_off:
            self._policy.warn_of_refusal(owner.py_func, _NOT_RECORDED)
        return None

    def save(self, owner: Any, kernel: Any) -> None:
        if self._hooks and self._hooks.is_compiling(owner):
            self._hooks.save(kernel)
