"""Installs the cache's hooks, each where `patching.table` names it.

A hook whose name starts with `on_` only records: it appends to the steps of the frame on top,
which it is given first. None changes the code that is made, but for `on_implementation` and
`on_address`. While no frame is recording, it is not called at all. Any other hook is given the
cache first.
"""

from functools import partial
from types import ModuleType

from numba.core import bytecode
from numba.core.compiler_lock import global_compiler_lock

from numbaconf.cache.hooks import (
    addresses,
    calls,
    collisions,
    failures,
    generators,
    helpers,
    inspection,
    slots,
    stencils,
    ufunc_loops,
    values,
)
from numbaconf.cache.hooks.containment import contain, fault_listeners, record
from numbaconf.cache.hooks.slots import Handler, slot_property
from numbaconf.cache.serialize import constants
from numbaconf.cache.speedups import installation as speedups
from numbaconf.patching.feature import Feature, Hook
from numbaconf.patching.symbols import scatter_symbols
from numbaconf.patching.table import CACHE, USES_OF_SCIPY
from numbaconf.startup import HOOK

_SHARED = (calls, collisions, failures, generators, helpers, stencils, values)


def install(handler: Handler) -> None:
    """Give Numba our cache. The caller has made sure that `CACHE` is supported."""
    fault_listeners.append(handler.fault)
    hooks = hooks_for(CACHE, handler, addresses, inspection, slots, ufunc_loops)
    hooks["slot"] = slot_property(handler, "_cache")
    hooks["ufunc_slot"] = slot_property(handler, "cache")
    hooks["unpickle"] = constants.unpickle
    with global_compiler_lock:
        scatter_symbols(bytecode)
        speedups.install(handler.is_in_charge)
        CACHE.install(hooks)
    of_scipy = hooks_for(USES_OF_SCIPY, handler)  # That module imports SciPy, so we must not.
    HOOK.after_import("numba.np.arraymath", lambda _: USES_OF_SCIPY.install(of_scipy))


def hooks_for(feature: Feature, handler: Handler, *modules: ModuleType) -> dict[str, Hook]:
    """The hooks that a feature's patches name, from these modules and from those that all share."""
    found = {name: each for module in (*_SHARED, *modules) for name, each in vars(module).items()}
    return {
        name: partial(record, found[name])
        if name.startswith("on_")
        else partial(contain, partial(found[name], handler))
        for name in {patch.hook for patch in feature.patches} & found.keys()
    }
