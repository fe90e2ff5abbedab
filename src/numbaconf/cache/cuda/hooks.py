"""Has numba-cuda's compiles looked up and recorded, as `cache.hooks` has those for the CPU."""

import os
import sys
from functools import cache
from typing import Any, NamedTuple

from numba.core import target_extension
from numba.cuda import cudaimpl, models
from numba.cuda.core import bytecode, callconv, funcdesc, rewrites, sigutils
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.descriptor import cuda_target
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.typing import templates
from numba.cuda.typing.typeof import typeof_impl

from numbaconf.cache.backends import BACKENDS, Backend
from numbaconf.cache.cuda import speedups
from numbaconf.cache.cuda.compilers import CudaCompiler
from numbaconf.cache.cuda.slots import is_requested
from numbaconf.cache.frames import FRAMES, Frame, run_in
from numbaconf.cache.hooks.installation import hooks_for
from numbaconf.cache.hooks.slots import Handler
from numbaconf.cache.policy import RECOMPILING
from numbaconf.cache.speedups.waste import with_few_collections
from numbaconf.patching.symbols import random_start, scatter_symbols
from numbaconf.patching.table import KERNEL_CACHE

_CUDA = "cuda"
_SPECIALIZING: list[Any] = []  # Each kernel that is being copied for a launch, as by `forall`.


class _Request(NamedTuple):
    """What a look-up needs of a `cache.hooks.slots.Slot`."""

    compiler: CudaCompiler
    is_requested: bool
    is_recompiling: bool


class _DeviceFrame(Frame):
    """The compile of a device function. One dispatcher can also make kernels."""


def install(handler: Handler) -> None:
    """Give numba-cuda our hooks. The caller has made sure that `KERNEL_CACHE` is supported."""
    tables = models.cuda_data_manager, typeof_impl, rewrites.rewrite_registry
    with global_compiler_lock:
        BACKENDS[_CUDA] = Backend(cuda_target, *tables, _declare)
        speedups.install()
        KERNEL_CACHE.install(hooks_for(KERNEL_CACHE, handler, sys.modules[__name__]))


def is_recorded(kernel: Any) -> bool:
    """Whether this is numba-cuda's kernel, and not that of another package beside it."""
    return isinstance(kernel, CUDADispatcher)


def is_compiling(kernel: Any) -> bool:
    """Whether this is numba-cuda's kernel, in a compile that our hooks have seen begin."""
    return bool(FRAMES.stack) and FRAMES.stack[-1].owner is kernel


def load_kernel(handler: Handler, owner: Any, signature: Any) -> Any:
    arguments = tuple(sigutils.normalize_signature(signature)[0])
    if kernel := _look_up(handler, CudaCompiler(owner, is_a_kernel=True), arguments):
        kernel.bind()  # As after a compile. It links any files, so an error in one is the same.
    return kernel


def save(result: Any) -> None:
    if on_compiled := FRAMES.stack[-1].on_compiled:
        with target_extension.target_override(_CUDA):
            on_compiled(result)


def compile_kernel(_handler: Handler, original: Any, owner: Any, *args: Any, **kws: Any) -> Any:
    with global_compiler_lock:
        return with_few_collections(run_in, Frame(owner), original, owner, *args, **kws)


def compile_device_function(_: Handler, original: Any, owner: Any, *args: Any, **kws: Any) -> Any:
    with global_compiler_lock:
        return run_in(_DeviceFrame(owner), original, owner, *args, **kws)


def specialize(_handler: Handler, original: Any, owner: Any, *args: Any) -> Any:
    """Let the copy that `forall` compiles have its kernel's `cache=True`."""
    _SPECIALIZING.append(owner)
    try:
        return original(owner, *args)
    finally:
        _SPECIALIZING.remove(owner)


def load_or_compile(
    handler: Handler, original: Any, function: Any, returned: Any, arguments: Any, **options: Any
) -> Any:
    """Load or store a device function, for which numba-cuda never asks a cache."""
    frame = FRAMES.stack[-1] if FRAMES.stack else None
    if not (isinstance(frame, _DeviceFrame) and handler.is_in_charge()):
        return original(function, returned, arguments, **options)
    signature = templates.signature(returned, *arguments) if returned else tuple(arguments)
    if (result := _look_up(handler, CudaCompiler(frame.owner), signature)) is None:
        save(result := original(function, returned, arguments, **options))
    return result


def _declare(context: Any, symbol: str, signature: Any) -> Any:
    kinds = signature.return_type, signature.args
    return funcdesc.ExternalFunctionDescriptor(symbol, *kinds, callconv.CUDACallConv(context))


def _look_up(handler: Handler, compiler: CudaCompiler, signature: Any) -> Any:
    owner, frame = compiler.owner, FRAMES.stack[-1]
    sources = (each for each in _SPECIALIZING if each.py_func is owner.py_func)
    is_asked = any(map(is_requested, (owner, *sources)))
    request: Any = _Request(compiler, is_asked, RECOMPILING in vars(owner))
    with target_extension.target_override(_CUDA):
        result = handler.look_up(request, signature, frame)
    if frame.steps is not None:  # Until then, symbols stay as the driver's own cache knows them.
        _scatter_symbols(os.getpid())
    return result


@cache
def _scatter_symbols(_process: int) -> None:
    """Two device functions or shared arrays with one symbol would be linked as one."""
    scatter_symbols(bytecode)
    cudaimpl._unique_smem_id = random_start()
