"""Takes Python's and NumPy's own objects apart, for `cache.keys.fingerprint` to write out."""

import collections
import enum
import os
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from types import CodeType, FunctionType, MappingProxyType, MethodType
from typing import Any

import numpy as np

from numbaconf.cache import introspection
from numbaconf.cache.introspection import without_addresses
from numbaconf.patching.provenance import has_third_party_code, module_of

_IS_HASHING_SEEDED = os.environ.get("PYTHONHASHSEED", "").isdigit()
# What Python and its standard library note on a class.
_NOTES = {
    *("__module__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__annotations__", "__annotations_cache__", "__annotate_func__"),
    *("__dataclass_fields__", "__dataclass_params__"),
    *("__orig_bases__", "__parameters__", "__type_params__"),
}


def of_code(code: CodeType) -> tuple[Any, ...]:
    """All of a code object but its file and its lines."""
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return ascii((code.co_code, code.co_exceptiontable, counts, names)), code.co_consts


def of_container(container: Any) -> Iterable[Any] | None:
    """The items of a list, a set or a mapping; `None` for any other object."""
    kind = type(container)
    if kind is collections.defaultdict:
        return container.default_factory, *container.items()
    if kind in (dict, collections.OrderedDict, MappingProxyType):
        return container.items()  # type: ignore[no-any-return]
    if kind in (set, frozenset):
        # Compiled code keeps a set's order, which counts if each process would come to the same.
        is_ordered = all(map(_has_a_fixed_hash, container))
        return list(container) if is_ordered else sorted(container, key=without_addresses)
    return container if kind is list else None


def _has_a_fixed_hash(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_has_a_fixed_hash, value))
    if isinstance(value, str | bytes):
        return _IS_HASHING_SEEDED
    return isinstance(value, int | float | complex)


def of_wrapper(value: Any) -> tuple[Any, ...]:
    """The functions inside one of Python's wrappers, with their arguments."""
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if hasattr(type(value), "cache_info"):  # One from `functools.cache`.
        return (value.__wrapped__,)
    if isinstance(value, cached_property):
        return (value.func,)
    return (value.func, value.args, value.keywords) if isinstance(value, partial) else ()


def bytes_of(array: Any) -> Iterator[bytes]:
    """An array's items, without the padding between fields, which holds anything."""
    for name in array.dtype.names or ():
        yield from bytes_of(np.asarray(array)[name])
    if not array.dtype.names:
        yield array.tobytes()


def names_of(function: FunctionType) -> tuple[Any, ...]:
    """What a function calls itself, by which `parallel=True` knows NumPy's functions.

    Its module counts only if that is borrowed, so that a script's function may be imported later.
    """
    borrowed = function.__module__ != module_of(function) and function.__module__
    return function.__name__, function.__qualname__, borrowed


def body_of(kind: type) -> dict[str, Any]:
    """The attributes that a class's author gave it, without those that Python made for it."""
    attributes = introspection.attributes_of(kind).items()
    body = {name: each for name, each in attributes if not _is_generated(kind, name, each)}
    return body | dict(kind.__members__) if issubclass(kind, enum.Enum) else body


def _is_generated(kind: type, name: str, value: Any) -> bool:
    """Whether Python put an attribute on a class for its own use."""
    if name in _NOTES:
        return True
    if name == "__new__" and "_fields" in vars(kind):  # Its parameters say all that it does.
        return "_tuple_new" in getattr(kind.__new__, "__globals__", {})
    if any(map(has_third_party_code, (value, *of_wrapper(value)))):
        return False
    is_a_method, is_special = hasattr(type(value), "__get__"), name.startswith("__")
    if issubclass(kind, enum.Enum) and not is_special:
        return _is_reserved(name) or name in kind.__members__
    return is_a_method and (is_special or issubclass(kind, tuple))


def _is_reserved(name: str) -> bool:
    """Whether a name is of a form that Python or `enum` keeps for itself, as `_value_` is."""
    return name.startswith("_") and name.endswith("_")
