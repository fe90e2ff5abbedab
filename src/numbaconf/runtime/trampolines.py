"""Loops that NumPy can call, which jump to compiled code or else ask Python what to do.

A callback from ctypes would swallow Python's exceptions, so these are machine code of our own.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

# Takes whether an exception is pending, and NumPy's four pointers. Returns where to jump, or 0.
Callback = Callable[..., int]

_C = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
_BATCH = 32  # LLVM takes about as long over this many as over one.
_WORD = cgutils.intp_t
_LOOP = ir.FunctionType(ir.VoidType(), [_WORD] * 4)


class Trampoline(ctypes.Structure):
    """The loop at `address` jumps to `target`, or calls `callback` if that is 0."""

    _fields_ = (("target", ctypes.c_size_t), ("callback", ctypes.py_object))
    address: int


_all: list[Trampoline] = []  # Their code is never freed, so neither are they.
_spare: list[Trampoline] = []


def trampoline_to(callback: Callback) -> Trampoline:
    with global_compiler_lock._lock:
        if not _spare:
            _spare.extend(_compile_batch())
        trampoline = _spare.pop()
    trampoline.callback = callback
    return trampoline


@contextmanager
def keeping_float_flags() -> Iterator[None]:
    """Put the processor's floating-point flags back afterwards, since a ufunc warns by them."""
    _C.fegetenv(flags := ctypes.create_string_buffer(256))
    try:
        yield
    finally:
        _C.fesetenv(flags)


def _compile_batch() -> list[Trampoline]:
    batch = [Trampoline() for _ in range(_BATCH)]
    _all.extend(batch)
    names = [f"numbaconf_loop_{ctypes.addressof(each)}" for each in batch]
    library = cpu_target.target_context.codegen().create_library(names[0])
    module = library.create_ir_module(names[0])
    shared = _define_shared_part(module)
    for trampoline, name in zip(batch, names, strict=True):
        function = ir.Function(module, _LOOP, name)
        builder = ir.IRBuilder(function.append_basic_block())
        builder.call(shared, [*function.args, _WORD(ctypes.addressof(trampoline))])
        builder.ret_void()
    library.add_ir_module(module)
    for trampoline, name in zip(batch, names, strict=True):
        trampoline.address = int(library.get_pointer_to_function(name))
    return batch


def _define_shared_part(module: ir.Module) -> ir.Function:
    """Define a function that takes NumPy's four pointers, and the address of a `Trampoline`."""
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD] * 5), "shared")
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    python = cpu_target.target_context.get_python_api(builder)
    *pointers, address = function.args
    fields = builder.inttoptr(address, _WORD.as_pointer())
    target = cgutils.alloca_once_value(builder, builder.load(fields))
    with builder.if_then(cgutils.is_null(builder, builder.load(target))):
        gil = python.gil_ensure()
        callback = builder.inttoptr(builder.load(builder.gep(fields, [_WORD(1)])), python.pyobj)
        words = builder.ptrtoint(python.err_occurred(), _WORD), *pointers
        with python.err_push(keep_new=True):
            arguments = [python.long_from_ssize_t(each) for each in words]
            result = python.call_function_objargs(callback, arguments)
            with builder.if_then(cgutils.is_not_null(builder, result)):
                builder.store(builder.ptrtoint(python.long_as_voidptr(result), _WORD), target)
            for each in (result, *arguments):
                python.decref(each)
        python.gil_release(gil)
    with builder.if_then(cgutils.is_not_null(builder, builder.load(target))):
        builder.call(builder.inttoptr(builder.load(target), _LOOP.as_pointer()), pointers)
    builder.ret_void()
    return function
