"""Writes Numba's types as a list's terms, and makes them again from those.

Only the constructors in this file are ever called, so a list cannot name code to run. Their
spelling is ours and not Numba's, and so stays the same in each release.
"""

import enum
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from numba import typeof
from numba.core.dispatcher import Dispatcher
from numba.experimental.jitclass.base import JitClassType

from numbaconf.warming.names import Nameless, Names, Stale
from numbaconf.warming.syntax import Name, Term, Word

types: Any = import_module("numba.core.types")  # Its stubs lack most of its names.

_PLAIN = """
    boolean int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64
    complex128 none unicode_type slice2_type slice3_type ellipsis voidptr pyobject npy_rng
    npy_bitgen
"""
_CONSTANTS = {name: getattr(types, name) for name in _PLAIN.split() if hasattr(types, name)}
_CONSTANTS |= {"true": True, "false": False}


class _Global(NamedTuple):
    """A part of a type that is written as its importable name."""

    matches: Callable[[Any], bool]
    written: Any  # The function or class that says where to look first.


class _Field(NamedTuple):
    name: str
    type: Any
    offset: int = 0


def _itself(value: Any, written: Any = None) -> _Global:
    return _Global(lambda each: each is value, written or value)


def jitclass_behind(instance: Any) -> _Global:
    """The class whose instances have this type."""

    def matches(each: Any) -> bool:
        return type(each) is JitClassType and each.class_type is instance.class_type

    constructor = instance.jit_methods["__init__"].py_func
    stand_in = type(instance.class_type.class_name, (), {"__module__": constructor.__module__})
    stand_in.__qualname__ = constructor.__qualname__.removesuffix(".__init__")
    return _Global(matches, stand_in)


def _checked(value: Any, kind: Any, base: type = object) -> Any:
    """Make sure of what a name has led to, before anything is done with it."""
    if not isinstance(value, kind) or (kind is type and not issubclass(value, base)):
        raise TypeError(f"expected a {(base if kind is type else kind).__name__}")
    return value


def _buffer(kind: Any) -> "_Kind":
    def parts(array: Any) -> list[Any]:
        flags = {"readonly": not array.mutable, "unaligned": not array.aligned}
        return [array.dtype, array.ndim, array.layout, *(name for name in flags if flags[name])]

    def make(dtype: Any, ndim: int, layout: str, *flags: str) -> Any:
        unaligned = {"aligned": False} if "unaligned" in flags else {}
        if not {*flags} <= {"readonly", "unaligned"}:
            raise ValueError('the flags are "readonly" and "unaligned"')
        return kind(dtype, ndim, layout, readonly="readonly" in flags, **unaligned)

    return _Kind((kind,), parts, make)


def _make_record(size: int, is_aligned: bool, *fields: _Field) -> Any:
    described = [(each.name, {"type": each.type, "offset": each.offset}) for each in fields]
    return types.Record(described, size, is_aligned)


class _Kind(NamedTuple):
    classes: tuple[type, ...]
    parts: Callable[[Any], Any]  # Of an instance of one of those classes.
    make: Callable[..., Any]  # From those parts.


def _simple(name: str, attributes: str) -> dict[str, _Kind]:
    """A type whose class takes just these attributes of it. Older releases may lack the class."""
    if (kind := getattr(types, name, None)) is None:
        return {}
    return {name: _Kind((kind,), lambda t: [getattr(t, a) for a in attributes.split()], kind)}


_KINDS = {
    **{
        name: _buffer(getattr(types, name))
        for name in ("Array", "Bytes", "ByteArray", "MemoryView")
    },
    **_simple("UniTuple", "dtype count"),
    **_simple("List", "dtype reflected"),
    **_simple("Set", "dtype reflected"),
    **_simple("ListType", "item_type"),
    **_simple("SetType", "key_type"),
    **_simple("DictType", "key_type value_type"),
    **_simple("Optional", "type"),
    **_simple("CPointer", "dtype"),
    **_simple("NestedArray", "dtype shape"),
    **_simple("CharSeq", "count"),
    **_simple("UnicodeCharSeq", "count"),
    **_simple("NPDatetime", "unit"),
    **_simple("NPTimedelta", "unit"),
    **_simple("DType", "dtype"),
    **_simple("NumberClass", "instance_type"),
    **_simple("TypeRef", "instance_type"),
    "shape": _Kind((tuple,), list, lambda *sizes: sizes),
    "field": _Kind((_Field,), lambda field: field if field.offset else field[:2], _Field),
    "Tuple": _Kind((types.Tuple,), list, lambda *items: types.Tuple(items)),
    "NamedTuple": _Kind(
        (types.NamedTuple, types.NamedUniTuple),
        lambda t: [_itself(t.instance_class), *t],
        lambda kind, *items: types.BaseTuple.from_types(items, _checked(kind, type, tuple)),
    ),
    "Record": _Kind(
        (types.Record,),
        lambda t: [t.size, t.aligned, *(_Field(n, f.type, f.offset) for n, f in t.fields.items())],
        _make_record,
    ),
    "Literal": _Kind(
        (types.IntegerLiteral, types.StringLiteral, types.BooleanLiteral),
        lambda t: [t.literal_value],
        types.literal,
    ),
    "Enum": _Kind(
        (types.EnumMember, types.IntEnumMember),
        lambda t: [_itself(t.instance_class)],
        lambda kind: typeof(_checked(kind, type, enum.Enum)).member_type,
    ),
    "Dispatcher": _Kind(
        (types.Dispatcher,),
        lambda t: [_itself(t.dispatcher, t.dispatcher.py_func)],
        lambda function: typeof(_checked(function, Dispatcher)),
    ),
    "FunctionType": _Kind(
        (types.FunctionType,),
        lambda t: [t.signature.return_type, *t.signature.args],
        lambda returned, *arguments: types.FunctionType(_checked(returned, types.Type)(*arguments)),
    ),
    "Instance": _Kind(
        (types.ClassInstanceType,),
        lambda t: [jitclass_behind(t)],
        lambda kind: _checked(kind, JitClassType).class_type.instance_type,
    ),
    "StructRef": _Kind(
        (types.StructRef,),
        lambda t: [_itself(type(t)), *(_Field(*each) for each in t.field_dict.items())],
        lambda kind, *fields: _checked(kind, type, types.StructRef)([each[:2] for each in fields]),
    ),
}
_BY_CLASS = {each: name for name, kind in _KINDS.items() for each in kind.classes}


def term_for(value: Any, names: Names) -> Term:
    """A type, or a part of one, as a term. Raises `Nameless`."""
    if type(value) in (int, str):
        return value  # type: ignore[no-any-return]
    if isinstance(value, _Global):
        return names.name_of(*value)
    for word, constant in _CONSTANTS.items():
        if type(value) is type(constant) and value == constant:
            return Word(word)
    kind = types.StructRef if isinstance(value, types.StructRef) else type(value)
    if name := _BY_CLASS.get(kind):
        return Word(name, tuple(term_for(each, names) for each in _KINDS[name].parts(value)))
    try:  # An extension often keeps its one type in a global.
        return names.name_of(lambda each: each is value, type(value))
    except Nameless:
        raise Nameless(f"a list has no way to write the type {value}") from None


def type_for(term: Term, names: Names) -> Any:
    """The type that a term stands for. Raises `Stale`, or whatever an import raises."""
    if not isinstance(made := _value_of(term, names), types.Type):
        raise Stale(f"{term} is not a type")
    return made


def _value_of(term: Term, names: Names) -> Any:
    if isinstance(term, Name):
        return names.find(term)
    if not isinstance(term, Word):
        return term
    if term.text not in (_CONSTANTS if term.arguments is None else _KINDS):
        raise Stale(f"{term} is not a type that is known here")
    if term.arguments is None:
        return _CONSTANTS[term.text]
    parts = [_value_of(each, names) for each in term.arguments]
    try:
        return _KINDS[term.text].make(*parts)
    except Exception as error:
        raise Stale(f"{term} is not a type: {error}") from None
