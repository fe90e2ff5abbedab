"""The way in: puts the cache in the place of Numba's, and of numba-cuda's, as each is imported."""

from functools import partial
from types import ModuleType

from numbaconf.cache.cuda import slots
from numbaconf.cache.cuda.kernel_cache import KernelCache
from numbaconf.cache.policy import Policy
from numbaconf.patching.table import CACHE, SPEEDUPS
from numbaconf.startup import HOOK, without_collections


def install(policy: Policy) -> None:
    """Serve Numba's requests for compiled code from now on, whenever the policy has a mode."""
    kernels = KernelCache(policy)
    slots.install(kernels)

    def take_over(_module: ModuleType) -> None:
        if policy.fits_numba() and CACHE.is_supported and SPEEDUPS.is_supported:
            with policy.containing_faults():
                from numbaconf.cache.function_cache import FunctionCache
                from numbaconf.cache.hooks.installation import install  # These import Numba.

                install(functions := FunctionCache(policy))
                HOOK.after_import("numba.cuda", lambda _: kernels.use(functions))
                return
        policy.has_given_up = True

    # Among the last to be imported. We may be called in the middle of `import numba` itself.
    HOOK.after_import("numba.experimental", partial(without_collections, take_over))
