"""Installs the hooks that keep variants, and takes in the code that was compiled before them."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from numba.core import config
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from numbaconf.patching import parallel_errors
from numbaconf.patching.feature import Hook
from numbaconf.patching.table import INLINED_GLOBALS, KERNEL_VARIANTS, VARIANTS
from numbaconf.runtime.fixed_code import FIXED, FixedCode
from numbaconf.runtime.variants import earlier, module_options, origins
from numbaconf.runtime.variants.dispatchers import PROPERTIES, Dispatchers
from numbaconf.runtime.variants.overloads import Overloads
from numbaconf.runtime.variants.switch import CPU, Switch
from numbaconf.runtime.variants.ufuncs import Ufuncs
from numbaconf.startup import HOOK

AddSwitch = Callable[[Switch], None]


def install(add_switch: AddSwitch) -> None:
    """Keep variants from now on. `add_switch` must see that each switch follows the settings."""
    parallel_errors.install()
    if VARIANTS.is_supported:
        with global_compiler_lock._lock:
            _install_for_the_cpu(add_switch)
            for module in INLINED_GLOBALS:
                HOOK.after_import(module, _follow_interpreter)


def _install_for_the_cpu(add_switch: AddSwitch) -> None:
    dispatchers, ufuncs = Dispatchers(CPU), Ufuncs(CPU)

    def compile(original: Any, dispatcher: Any, sig: Any) -> Any:
        if isinstance(dispatcher, CPUDispatcher):
            return dispatchers.compile(dispatcher, sig, partial(original, dispatcher))
        FIXED.setdefault(dispatcher, FixedCode(dispatcher.py_func.__qualname__))
        return original(dispatcher, sig)

    def compile_cfunc(original: Any, cfunc: Any) -> Any:
        FIXED[cfunc] = FixedCode(cfunc.__qualname__)
        with global_compiler_lock._lock:
            config.reload_config()  # This puts the caller's blocks in force.
            compile = partial(module_options.with_own_options, CPU.in_force, cfunc, original, cfunc)
            return module_options.without_callers_options(cfunc, compile)

    hooks: dict[str, Hook] = {
        "compile": compile,
        "compile_cfunc": compile_cfunc,
        "find_compiled": _find_compiled,
    }
    VARIANTS.install({**hooks, **PROPERTIES, **ufuncs.hooks()})
    if "_toplevel_target_context" in vars(cpu_target):  # Something has been decorated.
        objects = earlier.live_objects()
        for each in _instances(objects, CPUDispatcher):
            earlier.recover_origins(each)
            CPU.until_next_change(each, dispatchers.withdraw)
        for each in _instances(objects, DUFunc):
            earlier.recover_origins(each._dispatcher)
            ufuncs.follow_dufunc(each, [*each._dispatcher.overloads.values()])
        for each in _instances(objects, GUFunc):
            earlier.recover_origins(each.gufunc_builder.nb_func)
            ufuncs.follow_built(each.gufunc_builder, each.ufunc)
        for each in _instances(objects, CFunc):
            FIXED[each] = FixedCode(each.__qualname__)
        for each in earlier.ufunc_bodies(objects):
            if not origins.has_origin(each):  # Numba lets go of a parallel ufunc's function.
                FIXED[each] = FixedCode(each.name)
    add_switch(CPU)


def _find_compiled(_original: Any, dispatcher: Any, sig: Any) -> Any:
    """Stands in for `compile`, and returns at once if the signature is compiled already.

    Some calls make Numba ask for their signature every time.
    """
    overloads = dispatcher.overloads
    if type(sig) is tuple and not (isinstance(overloads, Overloads) or origins.is_compiling()):
        result = dispatcher._can_compile and overloads.get(sig)
        engine = result and result.library.codegen._engine
        if engine and engine.is_symbol_defined(result.fndesc.llvm_cpython_wrapper_name):
            return result.entry_point
    return super(CPUDispatcher, dispatcher).compile(sig)  # With any hook that came after this one.


def install_for_kernels(add_switch: AddSwitch, may_exist: bool) -> None:
    """Do the same for `numba.cuda`, once it is imported. `may_exist` says if it has kernels."""
    is_simulated = "simulator" in sys.modules["numba.cuda"].jit.__module__
    if is_simulated or not (VARIANTS.is_supported and KERNEL_VARIANTS.is_supported):
        return
    from numba.cuda.descriptor import cuda_target
    from numba.cuda.dispatcher import CUDADispatcher

    from numbaconf.runtime.variants.kernels import Kernels, note_defaults

    with global_compiler_lock._lock:
        kernels = Kernels(Switch(lambda: cuda_target._targetctx, is_for_kernels=True))
        KERNEL_VARIANTS.install(kernels.hooks())
        for each in _instances(earlier.live_objects() if may_exist else [], CUDADispatcher):
            note_defaults(each)
            earlier.recover_origins(each)
            kernels.switch.until_next_change(each, kernels.withdraw)
        add_switch(kernels.switch)


def _follow_interpreter(module: ModuleType) -> None:
    INLINED_GLOBALS[module.__name__].install({"interpret": origins.note_globals})


def _instances(objects: list[Any], kind: type) -> Iterator[Any]:
    """Yield the finished objects of a class. Unlike `isinstance`, this never runs a proxy's code.

    We may be called from a constructor. An object that has no name yet has no code either.
    """
    return (each for each in objects if issubclass(type(each), kind) and "__name__" in vars(each))
