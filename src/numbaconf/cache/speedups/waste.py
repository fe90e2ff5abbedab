"""Skips the parts of a compile whose results nothing uses."""

import gc
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from llvmlite.binding import ffi
from numba.core import decorators

SCHEDULER = "parallelgufuncwrapper"  # The library that hands a parallel loop to the threads.
_ALLOCATIONS = 200_000  # Between two collections of a compile's garbage. Python's default is 700.


def with_few_collections(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that makes many objects, most of which live on."""
    first, *others = gc.get_threshold()
    try:
        gc.set_threshold(first and max(first, _ALLOCATIONS), *others)
        return function(*args, **kwargs)
    finally:
        if gc.get_threshold()[0] == _ALLOCATIONS:  # Or the program has set it.
            gc.set_threshold(first, *others)


def as_one_use_of_llvm(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that makes many short calls to LLVM, and have Numba time them as one.

    Telling each compile under way of each call takes several times as long as most calls do.
    """
    lock = ffi.lib._lock
    with lock._lock:
        listeners = lock._cblist
        for begin, _ in listeners:
            begin()
        try:
            lock._cblist = []
            return function(*args, **kwargs)
        finally:
            lock._cblist = listeners
            for _, end in listeners:
                end()


def optimize_definitions(original: Any, library: Any, module: Any) -> None:
    """Run the function passes on the functions that have a body. Most are mere declarations."""
    module.data_layout = library.codegen._data_layout
    defined = [each for each in module.functions if not each.is_declaration]
    original(library, SimpleNamespace(functions=defined))


def optimize_module(original: Any, library: Any) -> None:
    """Skip the module passes for a scheduler, which only takes the address of finished code."""
    if library.name != SCHEDULER:
        original(library)


def jit_for_overloads(is_on: Callable[[], bool], original: Any, template: Any) -> Any:
    """Leave out the wrapper for C from an overload's body, whose address nothing can take."""
    jit = original(template)
    return partial(jit, no_cfunc_wrapper=True) if jit is decorators.jit and is_on() else jit


def create_wrapper(
    original: Any, context: Any, library: Any, descriptor: Any, *args: Any, **kwargs: Any
) -> None:
    """Leave out both wrappers from the body of a parallel loop, which only its scheduler calls."""
    if not descriptor.qualname.startswith("__numba_parfor_gufunc_"):
        original(context, library, descriptor, *args, **kwargs)
