"""What decides the code of a numba-cuda function, besides what decides any function's."""

import hashlib
from functools import cache
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvjitlink
from numba.core import config
from numba.cuda import compiler, dispatcher, extending
from numba.cuda.core import base, options
from numba.cuda.cudadrv import driver, nvvm, runtime
from numba.cuda.cudadrv.linkable_code import LinkableCode
from numba.cuda.descriptor import cuda_target
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.flags import CUDAFlags
from numba.cuda.typing import context, templates

from numbaconf.cache import introspection
from numbaconf.cache.cuda.code import DeviceFunction, Kernel, in_order
from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.introspection import Unrunnable
from numbaconf.cache.keys.compilers import Compiler, compiler_for, releases
from numbaconf.cache.serialize.pickling import Known
from numbaconf.cache.storage.disk import system
from numbaconf.patching.exceptions import raise_if_the_programs, tolerating


class CudaCompiler(Compiler):
    """A `cuda.jit` function, which may be compiled as a kernel or as a device function."""

    def __init__(self, owner: Any, is_a_kernel: bool = False) -> None:
        super().__init__(owner)
        self._is_a_kernel = is_a_kernel
        self.filed_under = " as a kernel" if is_a_kernel else " as a device function"

    def decorator(self) -> tuple[Any, ...]:
        return self._is_a_kernel, Unrunnable((type(self.owner), _options_of(self.owner)))

    def flags(self) -> Any:
        """Those that `compile_cuda` makes. Unlike a CPU function, it inherits none."""
        given, flags = self.owner.targetoptions, CUDAFlags()
        debug, lineinfo, fastmath = (given.get(name) for name in ("debug", "lineinfo", "fastmath"))
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model = "python" if debug else "numpy"
        flags.debuginfo, flags.fastmath = bool(debug or lineinfo), bool(fastmath)
        flags.dbg_directives_only, flags.dbg_extend_lifetimes = bool(lineinfo), bool(debug)
        flags.forceinline = bool(given.get("forceinline"))
        flags.nvvm_options = {"fastmath": bool(fastmath), "opt": 3 if given.get("opt") else 0}
        flags.nvvm_options |= {"g": None} if debug else {}
        flags.compute_capability = _capability()
        if self._is_a_kernel:
            flags.max_registers, flags.lto = given.get("max_registers"), bool(given.get("lto"))
        return flags

    def read_options(self) -> None:
        pass

    def prepare(self) -> None:
        config.reload_config()
        cuda_target.typing_context.refresh()
        cuda_target.target_context.refresh()

    def platform(self) -> dict[str, object]:
        return {**releases(), "the CUDA toolkit": _toolkit(), "the GPU": _capability()}

    def static_variables(self, result: Any) -> list[str]:
        names = () if self._is_a_kernel else result.library._module.globals
        return [each for each in names if each.startswith("_cudapy_smem")]

    def pack(self, result: Any, known: Known) -> Any:
        if self._is_a_kernel:
            return Kernel.of(result, self.owner, known)
        return DeviceFunction.of(result, known)


compiler_for.register(CUDADispatcher, CudaCompiler)


def _capability() -> tuple[int, ...]:
    with tolerating(Exception):
        return tuple(dispatcher.get_current_device().compute_capability)
    raise Uncacheable("there is no usable GPU")  # The compile will say why.


@cache
def _toolkit() -> tuple[object, ...]:
    """The compiler, its mathematical library and the linker that this process has loaded.

    libnvvm reports the same version for years, but names its build in the PTX that it writes.
    """
    try:
        empty = cuda_target.target_context.create_module("empty")
        parts = nvvm.compile_ir(str(empty)) + nvvm.LibDevice().get()
        if driver._have_nvjitlink():  # Its version leaves out the patch, which its size shows.
            path = pathfinder.load_nvidia_dynamic_lib("nvJitLink").abs_path
            linker = nvjitlink.version(), path and system.stat(path).st_size
        else:
            linker = "the driver", driver.driver.get_version()
        return hashlib.sha256(parts).hexdigest(), runtime.runtime.get_version(), linker
    except Exception as error:
        raise_if_the_programs(error)
        raise Uncacheable(f"the CUDA toolkit cannot be identified: {error}") from None


def _options_of(function: Any) -> list[Any]:
    """A decorator's options, but for `extensions`, which only prepare a launch's arguments."""
    given = {**function.targetoptions}
    given["debug"] = bool(given.get("debug"))  # A compile may turn False into the setting's 0.
    return sorted(each for each in given.items() if each[0] != "extensions")


# Below, the parts of numba-cuda's objects. `cache.introspection` has those of Numba's.


@introspection.parts_of_callable.register(CUDADispatcher)
def _parts_of_device_function(value: Any) -> tuple[Any, ...]:
    return "cuda.jit", value.py_func, introspection.inlining(value.targetoptions.get("inline"))


@introspection.definitions_of.register(CUDADispatcher)
def _definitions_of_device_function(value: Any) -> tuple[Any, ...]:
    return tuple(_options_of(value))


@introspection.parts_of_callable.register(extending._Intrinsic)
def _parts_of_intrinsic(value: Any) -> tuple[Any, ...]:
    return "intrinsic", value._defn


@introspection.parts_of_callable.register(compiler.ExternFunction)
def _parts_of_declared_function(value: Any) -> tuple[Any, ...]:
    """One from `declare_device`, which keeps all but its name and signature in its lowering."""
    ((_, lowering),) = cuda_target.target_context._defns[value].versions
    (library,) = lowering.libs
    convention = type(lowering.__defaults__[0].call_conv).__name__
    files = in_order(library._linking_files)
    return "declared", value.name, value.sig, convention, library.use_cooperative, files


@introspection.parts_of_callable.register(LinkableCode)
def _parts_of_linked_code(value: Any) -> tuple[Any, ...]:
    """Its content is left out, since a hit links it again."""
    callbacks = bool(value.setup_callback), bool(value.teardown_callback)
    return "linked", type(value).__name__, value.nrt, callbacks


@introspection.parts_of_value.register(templates.Signature)
def _parts_of_signature(value: Any) -> tuple[Any, ...] | None:
    same = templates.signature(value.return_type, *value.args, recvr=value.recvr)
    return introspection.parts_of_value(same.replace(pysig=value.pysig))


@introspection.parts_of_value.register(options.InlineOptions)
def _parts_of_inlining(value: Any) -> tuple[Any, ...]:
    return "inline", introspection.inlining(value.value)


@introspection.parts_of_value.register(base.BaseContext)
@introspection.parts_of_value.register(context.BaseContext)
def _parts_of_context(value: Any) -> tuple[Any, ...]:
    return (type(value).__name__,)
