"""Takes Numba's own kinds of object apart, into what decides the code that is made from them."""

import re
from functools import cached_property
from typing import Any

import llvmlite.ir
import numba
from numba.core import base, datamodel, ir, serialize, types, withcontexts
from numba.core.ccallback import CFunc
from numba.core.extending import _Intrinsic
from numba.core.typing import context, templates
from numba.experimental.jitclass.base import JitClassType
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc

# What Numba writes on a type or a template as it goes.
_NOTES_ON_TYPES = {"_code", "_depth", "_impl_keys", "_literal_type_cache", "_value_key", "name"}
_NOTES_ON_TEMPLATES = {"_compiled_overloads", "_impl_cache", "_inline_overloads", "_overload_cache"}
# What these hold is keyed as extensions.
_MACHINERY = (base.BaseContext, context.BaseContext, datamodel.DataModelManager)
_ADDRESS = re.compile(r"(0x|#)[0-9a-f]+")


class Uncacheable(Exception):
    """Something cannot be put in a key or an entry. The message completes "because ..."."""


def without_addresses(thing: object) -> str:
    return _ADDRESS.sub("", str(thing))


def parts_of(value: Any) -> tuple[Any, ...] | None:
    """What stands for one of Numba's objects in a key; `None` for any other object."""
    if isinstance(value, types.Type):
        fields = {
            name: field
            for name, field in sorted(vars(value).items())
            if name not in _NOTES_ON_TYPES
            and not isinstance(getattr(type(value), name, None), cached_property)
        }
        return type(value), without_addresses(value.name), fields
    if isinstance(value, llvmlite.ir.Type | llvmlite.ir.Constant):  # They note their text in use.
        return "LLVM", str(value), getattr(value, "elements", None)
    if isinstance(value, JitClassType):
        return "jitclass", value.class_type
    if isinstance(value, templates.Signature):
        return "signature", value.return_type, value.args, value.recvr
    if isinstance(value, _Intrinsic):
        return "intrinsic", value._defn, value._ctor_kwargs, getattr(value, "_prefer_literal", 0)
    if isinstance(value, DUFunc):
        return "ufunc", value._dispatcher, value.identity, value._frozen
    if isinstance(value, GUFunc) and value._frozen:
        builder = value.gufunc_builder
        return "gufunc", builder.nb_func, builder.signature, builder.targetoptions
    if isinstance(value, StencilFunc):
        return "stencil", value.kernel_ir.func_id.func, value.mode, value.options, _captured(value)
    if isinstance(value, _MACHINERY):
        return (type(value),)
    if value is numba.set_num_threads:  # The limit is compiled into the call.
        return "set_num_threads", numba.config.NUMBA_NUM_THREADS
    if isinstance(value, withcontexts._ObjModeContextType):
        raise Uncacheable("is an objmode block, which runs in Python")
    if isinstance(value, CFunc):
        raise Uncacheable("is a cfunc, whose address differs in each process")
    if isinstance(value, serialize.ReduceMixin):
        raise Uncacheable(f"is a {type(value).__name__}, which numbaconf cannot look into")
    return None


def is_bookkeeping(owner: type, name: str) -> bool:
    """Whether Numba changes this attribute of a class as it compiles."""
    if issubclass(owner, templates.FunctionTemplate | templates.AttributeTemplate):
        return name in _NOTES_ON_TEMPLATES
    return name == "_StructRefProxy__numba_ctor"


def _captured(stencil: Any) -> list[Any]:
    """A stencil reads its globals when it is decorated. Modules are followed through its code."""
    values = (
        statement.value.value
        for block in stencil.kernel_ir.blocks.values()
        for statement in block.find_insts(ir.Assign)
        if isinstance(statement.value, ir.Global | ir.FreeVar)
    )
    return [value.__name__ if isinstance(value, type(numba)) else value for value in values]
