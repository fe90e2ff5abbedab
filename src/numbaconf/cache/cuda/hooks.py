"""Has numba-cuda's compiles recorded and looked up, as `cache_slots` has those for the CPU."""

import functools
import itertools
import os
from typing import Any, NamedTuple

from numba.core import target_extension
from numba.cuda import codegen, cudaimpl, dispatcher, models, target
from numba.cuda.core import base, bytecode, consts, interpreter, rewrites, sigutils
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.descriptor import cuda_target
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.typing import context, templates
from numba.cuda.typing.typeof import typeof_impl

from numbaconf.cache.backends import BACKENDS, Backend
from numbaconf.cache.cuda.compilers import CudaCompiler
from numbaconf.cache.cuda.slots import KernelHandler, KernelSlot
from numbaconf.cache.frames import FRAMES, Frame, entered
from numbaconf.cache.hooks import recording, slots, values
from numbaconf.cache.hooks.slots import Handler

_CUDA = "cuda"


class _Request(NamedTuple):
    """What a look-up needs of a `slots.Slot`."""

    compiler: CudaCompiler
    is_requested: bool
    is_recompiling: bool


class _DeviceFrame(Frame):
    """The compile of a device function. One dispatcher can also make kernels."""


class CudaCache:
    """Installs the hooks. Raises `AttributeError`, with nothing changed, if a name is missing."""

    def __init__(self, handler: Handler, kernels: KernelHandler) -> None:
        self._handler, self._kernels = handler, kernels
        self._scattered_in: int | None = None  # The id of a process.
        patches = recording.patches_for(
            templates, context, interpreter, consts, base, codegen.CUDACodeLibrary
        )
        copies = target.CUDATypingContext, "resolve_value_type", values.on_device_copy
        patches.append(recording.as_patch(copies))
        wrappers: list[recording.Patch] = [
            (CUDADispatcher, "compile", self._compile_kernel),
            (CUDADispatcher, "compile_device", self._compile_device_function),
            (dispatcher, "compile_cuda", self._load_or_compile),
            (target.CUDATargetContext, "compile_subroutine", self._find_helper),
            (target.CUDATargetContext, "_compile_subroutine_no_cache", self._compile_helper),
        ]
        patches += [(owner, n, _wrapped(getattr(owner, n), each)) for owner, n, each in wrappers]
        tables = models.cuda_data_manager, typeof_impl, rewrites.rewrite_registry
        with global_compiler_lock:
            BACKENDS[_CUDA] = Backend(cuda_target, *tables)
            for patch in patches:
                setattr(*patch)

    def serves(self, slot: KernelSlot) -> bool:
        """Whether this is numba-cuda's kernel, in a compile that our hooks have seen begin."""
        return bool(FRAMES.stack) and FRAMES.stack[-1].owner is slot.owner

    def load_kernel(self, slot: KernelSlot, signature: Any) -> Any:
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        if kernel := self._look_up(slot, CudaCompiler(slot.owner, is_a_kernel=True), arguments):
            kernel.bind()  # As after a compile. It links any files, so an error in one is the same.
        return kernel

    def save(self, result: Any) -> None:
        if on_compiled := FRAMES.stack[-1].on_compiled:
            with target_extension.target_override(_CUDA):
                on_compiled(result)

    def _look_up(self, slot: KernelSlot, compiler: CudaCompiler, signature: Any) -> Any:
        request: Any = _Request(compiler, slot.is_requested, slot.is_recompiling)
        frame = FRAMES.stack[-1]
        with target_extension.target_override(_CUDA):
            result = self._handler.look_up(request, signature, frame)
        if frame.steps is not None and self._scattered_in != os.getpid():
            # Two device functions or shared arrays with one symbol would be linked as one, so no
            # process may repeat the numbers of another. Until now the names stay as the driver's
            # own cache knows them.
            self._scattered_in = os.getpid()
            bytecode.FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(8)))
            cudaimpl._unique_smem_id = int.from_bytes(os.urandom(8))
        return result

    def _compile_kernel(self, original: Any, owner: Any, *args: Any, **kwargs: Any) -> Any:
        with global_compiler_lock, entered(Frame(owner)):
            return original(owner, *args, **kwargs)

    def _compile_device_function(self, original: Any, owner: Any, *args: Any, **kws: Any) -> Any:
        with global_compiler_lock, entered(_DeviceFrame(owner)):
            return original(owner, *args, **kws)

    def _load_or_compile(
        self, original: Any, function: Any, returned: Any, arguments: Any, **options: Any
    ) -> Any:
        """Load or store a device function, for which numba-cuda never asks a cache."""
        frame = FRAMES.stack[-1] if FRAMES.stack else None
        if not (isinstance(frame, _DeviceFrame) and self._handler.is_in_charge()):
            return original(function, returned, arguments, **options)
        signature = templates.signature(returned, *arguments) if returned else tuple(arguments)
        slot = KernelSlot(self._kernels, frame.owner)
        if (result := self._look_up(slot, CudaCompiler(frame.owner), signature)) is None:
            self.save(result := original(function, returned, arguments, **options))
        return result

    def _find_helper(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return slots.find_helper(self._handler, original, *args, **kwargs)

    def _compile_helper(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return slots.compile_helper(self._handler, original, *args, **kwargs)


def _wrapped(original: Any, wrapper: Any) -> Any:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    return method
