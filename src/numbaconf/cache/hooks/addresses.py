"""The hooks that find the owner of each address that Numba puts into code.

They are called as those of `cache.hooks.calls` are. `cache.serialize.relocations` has the rest.
"""

import sys
from collections.abc import Iterator
from traceback import walk_stack
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import types
from numba.core.ccallback import CFunc
from numba.core.types import misc

from numbaconf.cache.guards.kinds import Observed, ProxyClass, proxy_class_of
from numbaconf.cache.hooks.slots import Handler
from numbaconf.cache.introspection import name_of
from numbaconf.cache.serialize import relocations
from numbaconf.cache.serialize.relocations import Finder
from numbaconf.patching.inheritance import Inheritance


def on_address(
    frame: Any, original: Any, context: Any, builder: Any, address: int, info: str
) -> Any:
    """An address is put into the code. If it has an owner, it is read from a variable outside."""
    if not isinstance(address, int):  # Numba rejects it, as it does a null ctypes function.
        return original(context, builder, address, info)
    # An extension may have any reason for an address, and its guard compares what it emits.
    for find, owner in () if frame.emission else _candidates(*frame.lowering):
        if find(owner) == address:
            break
    else:
        relocations.note_unowned(address, f"add_dynamic_addr({info!r}){_place()}")
        return original(context, builder, address, info)
    if find is _proxy_class:
        frame.steps.append(Observed(ProxyClass(owner, Inheritance.now()), True))
    construct = f"{name_of(owner if callable(owner) else type(owner))}{_place()}"
    symbol = relocations.symbol_for(context.active_code_library, find, owner, address, construct)
    module, kind = builder.module, context.get_value_type(types.voidptr)
    return builder.load(module.globals.get(symbol) or ir.GlobalVariable(module, kind, symbol))


def _candidates(kind: Any, value: Any) -> Iterator[tuple[Finder, Any]]:
    """Each address that Numba may take as it makes a constant, or boxes a value, of a type."""
    if isinstance(kind, misc.ClassInstanceType):
        yield _proxy_class, kind
    if value is None:
        return
    yield id, value
    if isinstance(kind, types.Array):
        yield _data, value
    elif isinstance(kind, types.ExternalFunctionPointer):
        yield kind.get_pointer, value
    elif isinstance(value, CFunc | types.WrapperAddressProtocol):
        yield _entry_point, value


def _proxy_class(kind: Any) -> int:
    return id(proxy_class_of(kind))


def _data(array: Any) -> int:
    return int(array.ctypes.data)


def _entry_point(function: Any) -> Any:
    return function.address if isinstance(function, CFunc) else function.__wrapper_address__()


def _place() -> str:
    """The line that Numba is lowering, as in " at model.py:12", if it is at one."""
    for caller, _ in walk_stack(sys._getframe()):
        if caller.f_code.co_name == "lower_inst":
            place = caller.f_locals["inst"].loc
            return f" at {place.filename}:{place.line}"
    return ""


def finish_ahead_of_time(_handler: Handler, original: Any, library: Any) -> None:
    """Define the variables in a module of `numba.pycc`, whose linker cannot find ours."""
    if text := relocations.definitions_for(library):
        module = llvm.parse_assembly(text)
        module.data_layout = library._final_module.data_layout
        library._final_module.link_in(module)
    original(library)
