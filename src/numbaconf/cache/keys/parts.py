"""Takes Python's and NumPy's own objects apart, for `cache.keys.fingerprint` to write out."""

import collections
import gc
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from numbaconf.cache import backends, introspection
from numbaconf.cache.introspection import without_addresses
from numbaconf.patching.provenance import module_of
from numbaconf.patching.snapshots import LARGEST_ARRAY

_IS_HASHING_SEEDED = os.environ.get("PYTHONHASHSEED", "").isdigit()
# What Python and Numba note on a function or a class. It counts only for code that asks for it.
NOTES_OF_A_FUNCTION = ("__module__", "__doc__", "__annotations__")
NOTES = {
    *(*NOTES_OF_A_FUNCTION, "__annotations_cache__", "__annotate_func__", "__dataclass_fields__"),
    *("__dataclass_params__", "__orig_bases__", "__parameters__", "__type_params__"),
}
# What they keep on a class or a module for their own use.
_BOOKKEEPING = {
    *("__firstlineno__", "__slotnames__", "_abc_impl", "pass_id"),
    *("__builtins__", "__loader__", "__spec__", "__cached__", "__warningregistry__"),
}
# A lock only makes threads take turns, and `of_wrapper` has the items of a cache.
STATELESS = {"object", "NotImplementedType", "lock", "RLock", "_lru_list_elem"}
_NATIVE_METHODS = (MethodDescriptorType, WrapperDescriptorType)
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # CPython's flags of a class.


def of_code(code: CodeType) -> tuple[Any, ...]:
    """All of a code object but its file and its lines."""
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return ascii((code.co_code, code.co_exceptiontable, counts, names)), code.co_consts


def of_container(container: Any, base: type | None = None) -> Iterable[Any] | None:
    """The items of a list, a set or a mapping, or of a subclass of `base`; else `None`."""
    kind: Any = base or type(container)
    if kind is collections.defaultdict:
        return container.default_factory, *kind.items(container)
    if kind in (dict, collections.OrderedDict, MappingProxyType):
        return kind.items(container)  # type: ignore[no-any-return]
    if kind in (set, frozenset):
        # Compiled code keeps a set's order, which counts if each process would come to the same.
        is_ordered = all(map(_has_a_fixed_hash, container))
        return list(container) if is_ordered else sorted(container, key=without_addresses)
    return kind.__iter__(container) if kind in (list, tuple) else None


def _has_a_fixed_hash(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_has_a_fixed_hash, value))
    if isinstance(value, str | bytes):
        return _IS_HASHING_SEEDED
    return isinstance(value, int | float | complex)


def of_wrapper(value: Any) -> tuple[Any, ...]:
    """The functions inside one of Python's wrappers, with their arguments or their results."""
    if isinstance(value, property):
        return value.fget, value.fset, value.fdel
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, (*_NATIVE_METHODS, GetSetDescriptorType, MemberDescriptorType)):
        return value.__name__, value.__objclass__
    if isinstance(value, BuiltinMethodType) and not isinstance(value.__self__, ModuleType | None):
        return value.__name__, value.__self__
    if type(value).__name__ == "_lru_cache_wrapper":  # Nothing else shows what it remembers.
        return tuple(gc.get_referents(value))
    return (value.func, value.args, value.keywords) if isinstance(value, partial) else ()


def is_a_small_array(value: Any) -> bool:
    return _is_a_plain_array(value) and value.nbytes <= LARGEST_ARRAY


def is_read_live(value: Any) -> bool:
    """Whether compiled code reads this array where it is. A kernel always gets a copy."""
    if not _is_a_plain_array(value) or backends.current() is not backends.CPU:
        return False
    return value.nbytes > LARGEST_ARRAY or not value.flags.forc


def _is_a_plain_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.recarray, np.memmap) and not value.dtype.hasobject


def layout_of(array: Any) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.strides, (array.flags.aligned, array.flags.writeable)


def is_a_logger(value: Any) -> bool:
    logging = sys.modules.get("logging")
    return logging is not None and type(value) in (logging.Logger, logging.RootLogger)


def is_native(kind: type) -> bool:
    """Whether a class is written in C, so that its instances hold more than their attributes."""
    methods = (each for each in vars(kind).values() if isinstance(each, _NATIVE_METHODS))
    is_made_by_python = kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE
    return not is_made_by_python or any(each.__objclass__ is kind for each in methods)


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


def body_of(owner: type | ModuleType) -> dict[str, Any]:
    """The attributes of a class or a module, unless they are fixed in C."""
    if isinstance(owner, type):
        held = {} if is_native(owner) else introspection.attributes_of(owner)
    else:
        held = dict(vars(owner))
    return {name: each for name, each in held.items() if name not in _BOOKKEEPING}
