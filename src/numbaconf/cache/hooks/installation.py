"""Installs the cache's hooks in Numba."""

import itertools
import os

from numba.core import bytecode
from numba.core.compiler_lock import global_compiler_lock

from numbaconf.cache.hooks import inspection, slots, ufunc_loops
from numbaconf.cache.hooks.recording import hooks_for
from numbaconf.cache.hooks.slots import Handler, slot_property
from numbaconf.cache.serialize import constants
from numbaconf.cache.storage.disk import system
from numbaconf.patching.table import CACHE


def install(handler: Handler) -> None:
    """Give Numba our cache. The caller has made sure that `CACHE` is supported."""
    hooks = hooks_for(CACHE, handler, inspection, slots, ufunc_loops)
    hooks["slot"] = slot_property(handler, "_cache")
    hooks["ufunc_slot"] = slot_property(handler, "cache")
    hooks["unpickle"] = constants.unpickle
    with global_compiler_lock:
        _scatter_symbols()
        CACHE.install(hooks)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_scatter_symbols)


def random_start() -> int:
    """A start for a counter that tells symbols apart, which no other process will repeat."""
    return int.from_bytes(system.urandom(8))


def _scatter_symbols() -> None:
    bytecode.FunctionIdentity._unique_ids = itertools.count(random_start())
