"""Finds the code that was compiled before numbaconf was first called, and works out its origins."""

import gc
from types import FunctionType
from typing import Any
from weakref import ref

from numba.core import callconv, codegen, compiler, cpu, types
from numba.core.registry import cpu_target
from numba.core.types.iterators import Generator

from numbaconf.patching.inheritance import Inheritance
from numbaconf.patching.provenance import is_numbas
from numbaconf.patching.snapshots import UNDEFINED, Snapshot, is_a_dispatcher
from numbaconf.runtime.variants.origins import Origin, keep_origin, parallel_options

_RECOVERED: dict[int, Origin] = {}  # We cannot tell who called whom, so any may be a callee.


def live_objects() -> list[Any]:
    """List every object that may have compiled code.

    `gc.freeze()` hides objects from the collector, so those are taken from the typing context.
    """
    registered = list(cpu_target.typing_context._globals) if gc.get_freeze_count() else []
    return [*gc.get_objects(), *(each() for each in registered if type(each) is ref)]


def ufunc_bodies(objects: list[Any]) -> list[Any]:
    """Find the libraries of the loops of gufuncs and parallel ufuncs.

    Numba keeps each alive as the first item of a pair.
    """
    pairs = (each for each in objects if type(each) is tuple and len(each) == 2)
    return [first for first, _ in pairs if type(first) is codegen.JITCodeLibrary]


def recover_origins(dispatcher: Any) -> None:
    """Give each result of a dispatcher the origin that its IR and its context tell of."""
    for result in dispatcher.overloads.values():
        inheritance = Inheritance(_inherited_flags(result), False)
        origin = Origin(_declared(result.signature), inheritance, callees=_RECOVERED)
        origin.parallel = parallel_options(dispatcher).copy() or _parallel_options_of(result)
        if not is_numbas(dispatcher.py_func):
            _recover_globals(origin.snapshot, dispatcher.py_func, _reads_of(result))
            _RECOVERED.setdefault(id(dispatcher.py_func.__code__), origin)
        keep_origin(result, origin, dispatcher)


def _declared(signature: Any) -> Any:
    """The signature with its return type, unless that is one which each compile makes anew."""
    is_made = isinstance(signature.return_type, Generator | types.Dispatcher)
    return signature.args if is_made else signature


def _inherited_flags(result: Any) -> Any:
    """Rebuild the flags that a compiled function inherited from its first caller."""
    context = getattr(result, "target_context", None)
    if not isinstance(context, cpu.CPUContext) or isinstance(result.type_annotation, str):
        return None
    flags = compiler.Flags()
    flags.nrt, flags.fastmath = context.enable_nrt, context.fastmath or False
    is_numpys = isinstance(context.error_model, callconv.NumpyErrorModel)
    flags.error_model = "numpy" if is_numpys else "python"
    return flags


def _parallel_options_of(result: Any) -> dict[str, Any]:
    options = getattr(getattr(result, "target_context", None), "auto_parallel", None)
    names = set(getattr(options, "__slots__", ())) - {"enabled"}
    return {name: getattr(options, name) for name in names}


def _reads_of(result: Any) -> dict[tuple[str, str], Any]:
    """The value that a compile read for each global and outer variable, by file and name."""
    blocks = getattr(result.type_annotation, "blocks", {})  # A cache keeps only text.
    statements = [each for block in blocks.values() for each in block.body]
    if diagnostics := (getattr(result, "metadata", None) or {}).get("parfor_diagnostics"):
        statements += [each for loop in diagnostics.hoist_info.values() for each in loop["hoisted"]]
    reads = {}
    for fields in map(vars, statements):  # Some raise KeyError for an attribute that they lack.
        if "loop_body" in fields:  # A parallel loop.
            for block in (fields["init_block"], *fields["loop_body"].values()):
                statements += block.body
        elif type(fields.get("value")).__name__ in ("Global", "FreeVar"):  # numba-cuda has its own.
            read = fields["value"]
            is_undefined = type(read.value).__name__ == "UndefinedType"
            reads[read.loc.filename, read.name] = UNDEFINED if is_undefined else read.value
    return reads


def _recover_globals(
    snapshot: Snapshot, function: FunctionType, reads: dict[tuple[str, str], Any]
) -> None:
    """Add what a function read to a snapshot, and what those read that were inlined into it."""
    waiting, seen = [function], {function}
    for each in waiting:
        file = each.__code__.co_filename
        values = {name: value for (where, name), value in reads.items() if where == file}
        for value in snapshot.add(each, values):
            options = value.targetoptions if is_a_dispatcher(value) else {}
            is_inlined = options.get("inline", "never") != "never"
            if is_inlined and value.py_func not in seen:
                seen.add(value.py_func)
                waiting.append(value.py_func)
