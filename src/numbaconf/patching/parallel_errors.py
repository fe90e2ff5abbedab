"""Lets a failed bounds check out of a parallel loop.

Numba raises the error on the thread that met it, where nobody sees it. That thread skips the rest
of its work, and the call returns a wrong answer. So a checked loop gives its threads a *slot* for
the first error, in the `data` argument that Numba leaves null, and raises it once they have ended.
Code without bounds checks is left as Numba generates it.
"""

from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils
from numba.core.compiler_lock import global_compiler_lock

from numbaconf.patching.table import PARALLEL_ERRORS

_SLOT = ir.LiteralStructType([callconv.errcode_t, callconv.excinfo_ptr_t])
_KERNEL = ".kernel."  # Starts the name of the function that hands the work to the threads.

_has_slot = False  # Whether the loop that is being built gets one. The compiler's lock guards it.


def install() -> None:
    if PARALLEL_ERRORS.is_supported:
        with global_compiler_lock._lock:  # So that no compile meets one hook without the other.
            PARALLEL_ERRORS.install({"run_loop": _run_loop, "call_body": _call_body})


def _run_loop(original: Any, lowerer: Any, *arguments: Any) -> None:
    global _has_slot
    if not lowerer.context.enable_boundscheck:
        original(lowerer, *arguments)
        return
    builder, convention = lowerer.builder, lowerer.context.call_conv
    slot = cgutils.alloca_once_value(builder, _SLOT(None))
    data = builder.bitcast(slot, cgutils.voidptr_t)
    try:
        _has_slot = True
        original(lowerer, *arguments)
    finally:
        _has_slot = False
    calls = (each for each in builder.block.instructions[::-1] if isinstance(each, ir.CallInstr))
    launch = next(each for each in calls if each.callee.name.startswith(_KERNEL))
    launch.replace_usage(launch.args[-1], data)
    status = convention._get_return_status(builder, *map(builder.load, _fields(builder, slot)))
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)


def _call_body(
    original: Any, wrapper: Any, builder: Any, python: Any, body: Any, arguments: Any
) -> Any:
    if not _has_slot:
        return original(wrapper, builder, python, body, arguments)
    convention, signature = wrapper.call_conv, wrapper.signature
    status, _ = convention.call_function(
        builder, body, signature.return_type, signature.args, arguments
    )
    with builder.if_then(status.is_user_exc, likely=False):
        code, error = _fields(
            builder, builder.bitcast(builder.function.args[-1], _SLOT.as_pointer())
        )
        claim = builder.cmpxchg(code, callconv.RETCODE_OK, status.code, "monotonic")
        with builder.if_then(builder.extract_value(claim, 1)):
            builder.store(status.excinfoptr, error)
    return status.code, status.is_error


def _fields(builder: Any, slot: Any) -> list[Any]:
    return [cgutils.gep_inbounds(builder, slot, 0, index) for index in range(2)]
