"""Takes functions and Numba's own objects apart, into what decides the code made from them."""

import inspect
import re
import weakref
from collections.abc import Sequence
from functools import cache, cached_property, singledispatch
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import llvmlite.ir
from numba.core import base, cpu_options, datamodel, ir, registry, types, withcontexts
from numba.core.compiler_machinery import _pass_registry
from numba.core.extending import _Intrinsic
from numba.core.typeconv.rules import default_type_manager
from numba.core.types import misc
from numba.core.typing import context, templates
from numba.experimental.jitclass.base import JitClassType
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc

from numbaconf.cache.backends import typing_context
from numbaconf.patching.bytecode import names_read_by
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.provenance import is_numbas, is_released, written_function
from numbaconf.patching.snapshots import UNDEFINED, content_of, global_of

# What Numba notes on a type as it goes, and the name, which `type_name` gives.
_TYPES_NOTES = {"_code", "_literal_type_cache", "name"}
_OWN_TYPES_NOTES = {*_TYPES_NOTES, "_depth", "_impl_keys", "_value_key", "_overloads"}
_TEMPLATES_NOTES = {"_compiled_overloads", "_impl_cache", "_inline_overloads", "_overload_cache"}
_MACHINERY = (
    *(base.BaseContext, context.BaseContext, datamodel.DataModelManager),
    withcontexts.WithContext,
)
_NAMED_TYPES = (types.Integer, types.Float, types.Complex, types.Opaque)  # Anyone may make one.
# The special methods that make or copy a type. What they do shows in its fields.
_MAKERS = {"__new__", "__init__", "__init_subclass__", "__reduce__", "__getstate__", "__setstate__"}
_ADDRESS = re.compile(r"(\b0x|#)[0-9a-fA-F]{7,}")
NAMED_MODULES = "a module that it names"


class Unrunnable(NamedTuple):
    """Marks Python that only a whole compile can run. It is known by all that it reaches."""

    roots: Sequence[Any]


class Contents(NamedTuple):
    """Marks a value whose lists, sets and dicts count by what they hold."""

    value: Any


class Constants(NamedTuple):
    """Marks values that get into code without being typed, so that each must be a constant."""

    values: tuple[Any, ...]


class ByReference(NamedTuple):
    """Marks objects that an entry must find again, and whose content is fingerprinted elsewhere.

    They are the outer variables, which object mode uses themselves, and the modules that a value
    was taken from. Each must really be covered: it replaces its like all through the entry, and
    may be an object as common as `1`.
    """

    values: tuple[Any, ...]


class KernelsReach(list[Any]):
    """A stencil's neighborhood that Numba has worked out from its kernel, and no user gave.

    It appears in the middle of a compile, so it is a guard's value, and is in no key.
    """


def without_addresses(thing: object) -> str:
    return _ADDRESS.sub("", str(thing))


def name_of(thing: Any) -> str:
    """What to call a function, a class or a topic in a message."""
    thing = written_function(getattr(thing, "__wrapped__", thing))
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None) or str(thing)
    module = getattr(thing, "__module__", None) if not isinstance(thing, str) else None
    return without_addresses(f"{module}.{name}" if module else name)


def source_of(function: FunctionType, with_place: bool = False) -> dict[str, Any]:
    """All that Numba reads as it turns a function's bytecode into its IR, by label.

    The file and the lines are left out unless `with_place`, which debug info calls for.
    """
    code = function.__code__
    return {
        "the code": (code, function.__qualname__),
        "the default arguments": (
            function.__defaults__,
            tuple((function.__kwdefaults__ or {}).items()),
        ),
        "the parameters": _declares_parameters(function) and parameters_of(function),
        "the outer variables": ByReference(_variables_read_by(function)),
        "the place in the file": with_place and (code.co_filename, tuple(lines_of(code))),
        **values_read_by(function),
    }


def values_read_by(function: FunctionType, may_load: bool = False) -> dict[str, Any]:
    """The globals and outer variables that a function names, as in "the global rates.RATE".

    A module that makes up its attributes is left shut unless `may_load`, since looking could import
    what a dead branch never would. What a compile does take from it is a guard.
    """
    cells, values, modules = _outer_variables(function), {}, []
    for scope, name, *attributes in names_read_by(function.__code__):
        if scope == "global":
            value = global_of(function, name)
        elif scope == "variable" and name in cells:
            value = cells[name]
        else:
            continue
        while attributes and isinstance(value, ModuleType) and (may_load or _is_plain(value)):
            modules.append(value)
            name += f".{attributes[0]}"
            value = module_value(value, attributes.pop(0))
        values[f"the {scope} {name}"] = value
    names = tuple(each.__name__ for each in modules)  # `parallel=True` goes by them.
    return {**values, NAMED_MODULES: (names, ByReference(tuple(modules)))}


def _variables_read_by(function: FunctionType) -> tuple[Any, ...]:
    """The outer variables, but for those that only an annotation or dropped code mentions."""
    read = {name for scope, name, *_ in names_read_by(function.__code__) if scope == "variable"}
    held = _outer_variables(function).items()
    return tuple(value for name, value in held if name in read and value is not UNDEFINED)


def _outer_variables(function: FunctionType) -> dict[str, Any]:
    contents = map(content_of, function.__closure__ or ())
    return dict(zip(function.__code__.co_freevars, contents, strict=True))


def parameters_of(function: Any) -> tuple[Any, ...]:
    """The parameters by which Numba binds the arguments of a function or a namedtuple's class."""
    parameters = inspect.signature(function).parameters.values()
    return tuple((each.name, int(each.kind), each.default) for each in parameters)


def _declares_parameters(function: FunctionType) -> bool:
    """Whether a function claims other parameters than its code has, as after `functools.wraps`."""
    return not vars(function).keys().isdisjoint(("__wrapped__", "__signature__"))


def module_value(module: object, name: str) -> Any:
    with tolerating(Exception):  # A lazy module may raise anything.
        return getattr(module, name)
    return UNDEFINED


def _is_plain(module: ModuleType) -> bool:
    return type(module) is ModuleType and "__getattr__" not in vars(module)


def inner_code_of(code: CodeType) -> list[CodeType]:
    """The code of every function that is defined inside another, however deep."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*inner, *(deeper for each in inner for deeper in inner_code_of(each))]


def lines_of(code: CodeType) -> list[int]:
    """The line of each instruction. Equal code gives as many, wherever it stands in its file."""
    codes = (code, *inner_code_of(code))
    return [position[0] or 0 for each in codes for position in each.co_positions()]


def is_type(value: object) -> bool:
    return is_type_class(type(value))


def is_type_class(value: type) -> bool:
    return types.Type in value.__mro__  # issubclass() would ask each of Numba's abstract classes.


def is_one_of_a_kind(kind: Any) -> bool:
    """Whether one of Numba's types would not equal a copy of itself, as a jitclass's would not."""
    if type(kind) is types.Function:  # Another process can look up only that of a global.
        return kind.templates[0] not in templates_for(kind.typing_key)
    return isinstance(kind, misc.ClassType | types.deferred_type | types.BoundFunction)


def type_name(kind: Any) -> str:
    """A type's name, without what differs between processes: addresses, and a module's file."""
    return "" if isinstance(kind, misc.Module) else without_addresses(kind.name)


def fields_of(thing: Any) -> dict[str, Any]:
    """The attributes of one of Numba's types, but for what Numba notes on it as it compiles."""
    if type(thing) is types.Function:  # Each call has a guard on which template wins.
        return {"typing_key": thing.typing_key}
    if isinstance(thing, types.BoundFunction):
        return {"typing_key": thing.typing_key, "this": thing.this}
    is_own = is_numbas(type(thing))
    notes, slots = (_OWN_TYPES_NOTES, {}) if is_own else (_TYPES_NOTES, slots_of(thing))
    return {
        name: field
        for name, field in sorted((vars(thing) | slots).items())
        if name not in notes
        and not (name == "templates" and isinstance(thing, types.BaseFunction))
        and not isinstance(getattr(type(thing), name, None), cached_property)
    }


def slots_of(thing: Any) -> dict[str, Any]:
    """The attributes that an object keeps in `__slots__`."""
    classes = (each for each in type(thing).__mro__ if "__slots__" in vars(each))
    slots = (s for each in classes for s in vars(each).values() if type(s) is MemberDescriptorType)
    return {each.__name__: module_value(thing, each.__name__) for each in slots}


def conversion_rules_of(kind: Any) -> list[Any]:
    """The conversions that are registered to and from a type, unless it is one of Numba's own."""
    is_named = type(kind) in _NAMED_TYPES and getattr(types, kind.name, None) is not kind
    if not is_named and is_numbas(type(kind)):
        return []
    others, rule = default_type_manager._types, default_type_manager.check_compatible
    if not any(each is kind for each in others):
        return []
    rules = ((each, rule(kind, each), rule(each, kind)) for each in sorted(others, key=type_name))
    return [(other, str(to), str(back)) for other, to, back in rules if to or back]


def behaviour_of(kind: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """The values and the methods by which a third-party type differs from Numba's own.

    Numba can use only the attributes that one of its own types has, and the special ones.
    """
    methods = methods_of(type(kind))
    names = sorted((members_of(type(kind)).keys() - methods.keys()) & _attributes_of_types())
    values = [(name, module_value(kind, name)) for name in names]
    # A property may give a function, and a field may take the place of a method.
    fields = [each for name, each in vars(kind).items() if callable(getattr(type(kind), name, 0))]
    given = [*(each for _, each in values), *fields]
    functions = [e for e in given if callable(e) and not is_type(e) and not isinstance(e, type)]
    return tuple(values), [*methods.values(), *functions]


def members_of(kind: type) -> dict[str, Any]:
    """The attributes that a class has from third-party code, its bases included."""
    classes = (each for each in reversed(kind.__mro__) if not is_released(each))
    return {name: each for base in classes for name, each in vars(base).items()}


def methods_of(kind: type) -> dict[str, Any]:
    """The third-party methods of a type's class that Numba may call, however they are decorated."""
    return {
        name: each
        for name, each in sorted(members_of(kind).items())
        if (name in _attributes_of_types() or (name.startswith("__") and name not in _MAKERS))
        and hasattr(type(each), "__get__")
        and not inspect.isdatadescriptor(each)
        and not isinstance(each, cached_property)
    }


def is_used(name: str) -> bool:
    """Whether Python or Numba may use this attribute of a type."""
    return name.startswith("__") or name == "key" or name in _attributes_of_types()


@cache
def names_used_by(kind: type) -> set[str]:
    """Every attribute that the methods of one of Numba's classes mention."""
    members = (each for base in kind.__mro__ if is_released(base) for each in vars(base).values())
    methods = (inspect.unwrap(each) for each in members if isinstance(each, FunctionType))
    return {name for each in methods for name in each.__code__.co_names}


def state_of_pass(kind: type) -> dict[str, Any]:
    """The fields of the one instance that Numba runs of a compiler pass, if a class is one."""
    held = vars(_pass_registry.get(kind).pass_inst) if _pass_registry.is_registered(kind) else {}
    return {name: each for name, each in held.items() if name != "_analysis"}


@cache
def _attributes_of_types() -> set[str]:
    """Those that may bear on code. The others give a type its identity, or its fields."""
    classes = [each for each in vars(types).values() if isinstance(each, type)]
    setters = (getattr(vars(each).get("__init__"), "__code__", None) for each in classes)
    names = {name for each in classes for name in vars(each)}
    names.update(*(each.co_names for each in setters if each))
    return {name for name in names if not name.startswith("_")} - {"key", "mangling_args"}


def inlining(option: Any) -> Any:
    """An `inline` option, which may be a function that weighs each call."""
    return Unrunnable([option]) if callable(option) else option


def attributes_of(kind: type) -> dict[str, Any]:
    """The attributes of a class, but for the results that Numba keeps on a typing template."""
    notes = _TEMPLATES_NOTES if any(map(is_numbas, kind.__mro__)) else ()
    return {name: each for name, each in sorted(vars(kind).items()) if name not in notes}


@singledispatch
def parts_of_value(value: Any) -> tuple[Any, ...] | None:
    """What stands for one of Numba's or llvmlite's values; `None` for any other object."""
    if isinstance(value, templates.Signature):
        parameters = value.pysig.parameters.values() if value.pysig else ()
        defaults = tuple((each.name, each.default) for each in parameters)
        return "signature", value.return_type, value.args, value.recvr, defaults
    if isinstance(value, llvmlite.ir.Type | llvmlite.ir.Constant):  # They note their text in use.
        return "LLVM", str(value), getattr(value, "elements", None)
    if isinstance(value, cpu_options.InlineOptions):
        return "inline", inlining(value.value)
    if isinstance(value, weakref.ref):
        return "reference", value()
    if isinstance(value, _MACHINERY):
        return type(value).__name__, getattr(value, "is_callable", None)
    return None


@singledispatch
def parts_of_callable(value: Any) -> tuple[Any, ...] | None:
    """What a caller's compile reads from one of Numba's callables, without calling it."""
    if isinstance(value, registry.CPUDispatcher):
        inline = inlining(value.targetoptions.get("inline"))
        return "jit", value.py_func, inline, declared_locals(value.locals)
    if isinstance(value, _Intrinsic):
        return "intrinsic", value._defn
    if isinstance(value, JitClassType):
        return "jitclass", value.class_type
    if isinstance(value, DUFunc):
        is_reorderable = vars(value).get("reorderable")
        return "ufunc", value._dispatcher.py_func, value.nin, value.identity, is_reorderable
    if isinstance(value, GUFunc):
        return "gufunc", value.gufunc_builder.py_func, value.gufunc_builder.signature
    if isinstance(value, StencilFunc):
        kernel = value.kernel_ir.func_id
        reach = None if isinstance(value.neighborhood, KernelsReach) else value.neighborhood
        options = value.mode, tuple(value.options.items()), reach
        return "stencil", kernel.code, options, _captured(value)
    return None


@singledispatch
def definitions_of(value: Any) -> tuple[Any, ...]:
    """What gives its meaning to a function that Numba made as it ran: options, or overloads."""
    if isinstance(value, registry.CPUDispatcher):
        return value.targetoptions, declared_locals(value.locals)
    overloads = (each for each in templates_for(value) if hasattr(each, "_overload_func"))
    return tuple((each._overload_func, each._jit_options, each._inline) for each in overloads)


def loops_of(ufunc: Any) -> list[Any]:
    return [each.library for each in ufunc._dispatcher.overloads.values()]


def declared_locals(given: dict[str, Any]) -> tuple[Any, ...]:
    """A decorator's `locals`, without the names such as "x.1" that a compile adds."""
    return tuple((name, kind) for name, kind in given.items() if "." not in name)


def templates_for(value: Any) -> tuple[Any, ...]:
    """The typing templates that are registered for a callable."""
    return getattr(typing_context()._lookup_global(value), "templates", ())


def _captured(stencil: Any) -> tuple[Any, ...]:
    """The globals of a stencil's kernel, which it read when it was decorated."""
    values = (
        statement.value
        for block in stencil.kernel_ir.blocks.values()
        for statement in block.find_insts(ir.Assign)
    )
    return tuple(each.value for each in values if isinstance(each, ir.Global | ir.FreeVar))
