"""Describes a function, and all that it reaches, by content alone."""

import dis
import enum
import hashlib
import inspect
import logging
import random
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
    NoneType,
)
from typing import Any, NamedTuple

import numpy as np

from numbaconf.adapter.anatomy import Uncacheable, is_bookkeeping, parts_of, without_addresses
from numbaconf.adapter.compilers import Compiler, is_compiler
from numbaconf.adapter.extensions import Extensions
from numbaconf.adapter.homes import home_of, is_importable, is_released, missing_name

UNDEFINED: Any = object()

_MOST_VALUES = 200_000
_MOST_VALUES_AFTER_REFUSAL = 5_000
_LARGEST_ARRAY = 10**6  # In bytes. Numba compiles in the address of a larger one.
_BY_NAME = (np, np.random, random)  # Their functions do not all say where they come from.
_HEAP_TYPE = 1 << 9  # The flag of a class that was not built in.

# An extension is ordinary Python, and could read what no key holds: the environment, a file, an
# address. So of the standard library, it may use only these modules, and not those functions.
_CLOSED_MODULES = {
    *("abc", "array", "ast", "bisect", "builtins", "cmath", "collections", "contextlib", "copy"),
    *("copyreg", "dataclasses", "decimal", "enum", "fractions", "functools", "heapq", "inspect"),
    *("itertools", "logging", "math", "numbers", "operator", "random", "re", "reprlib", "string"),
    *("struct", "sys", "textwrap", "types", "typing", "warnings", "weakref"),
}
_CHANGING_MODULES = {"sys", "numba.config", "numba.core.config"}  # No release fixes their values.
_OUTSIDE_FUNCTIONS = {
    *("builtins.eval", "builtins.exec", "builtins.globals", "builtins.id", "builtins.__import__"),
    *("sys._getframe", "numba.core.extending.get_cython_function_address"),
    *("llvmlite.binding.dylib.address_of_symbol", "builtins.input", "numpy.load", "numpy.loadtxt"),
    *("numpy.fromfile", "numpy.fromregex", "numpy.genfromtxt", "numpy.memmap"),
}
_IDLE_ATTRIBUTES = {
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__dict__", "__doc__"),
    *("__dataclass_fields__", "__dataclass_params__", "__firstlineno__", "__orig_bases__"),
    *("__parameters__", "__slotnames__", "__slots__", "__static_attributes__", "__weakref__"),
    *("_abc_impl", "_value2member_map_", "__module__"),
}


class Fact(NamedTuple):
    """One thing that a compile depends on."""

    label: str  # As a user would say it.
    digest: str | None  # None for a name that is not defined.
    owner: Any = None  # The function, class or dispatcher that it is about.
    links: tuple[Any, ...] = ()  # The objects in it whose identity matters.


class Fingerprint:
    """A walk through values. It is no key if it has a `refusal`, but its facts still hold.

    Functions, classes and dispatchers are nodes: a value only names them, and each gets facts of
    its own, once. That ends every circle, and lets a miss say what changed.
    """

    def __init__(self, extensions: Extensions) -> None:
        self.facts: list[Fact] = []
        self.refusal: str | None = None  # About the first value that could not be described.
        self.objects: list[Any] = []  # The nodes and Numba's objects, in the order they were met.
        self._extensions = extensions
        self._positions: dict[int, int] = {}
        self._waiting: list[Any] = []
        self._links: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._budget = _MOST_VALUES

    def add(self, label: str, value: object) -> None:
        """Describe a value, and every node that it leads to."""
        self._state(label, value, None)
        while self._waiting and self._budget > 0:
            node = self._waiting.pop(0)
            name = name_of(node)
            with self._looking_at(name):
                for aspect, part in self._aspects(node):
                    self._state(f"{aspect} of {name}", part, node)

    def digest(self) -> str:
        positions = self._positions
        rows = [(f.label, f.digest, [positions[id(each)] for each in f.links]) for f in self.facts]
        return digest_of(ascii(rows))

    def _state(self, label: str, value: object, owner: object) -> None:
        self._links, self._seen = [], {}
        with self._looking_at(label):
            digest = None if value is UNDEFINED else digest_of(self._describe(value))
            self.facts.append(Fact(label, digest, owner, tuple(self._links)))

    @contextmanager
    def _looking_at(self, label: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Looking at somebody's object can run any code.
            if missing_name(error):
                raise
            problem = error if isinstance(error, Uncacheable) else f"raised {error!r} when read"
            self.refusal = self.refusal or f"{label} {problem}"
            self._budget = min(self._budget, _MOST_VALUES_AFTER_REFUSAL)

    def _aspects(self, node: Any) -> Iterator[tuple[str, object]]:
        if isinstance(node, FunctionType):
            yield from _aspects_of_function(node)
        elif isinstance(node, type):
            yield from _aspects_of_class(node)
        else:
            yield from ((f"the {name}", part) for name, part in Compiler(node).parts().items())
        yield "the extensions", self._extensions.registered_for(node)

    def _describe(self, value: Any) -> str:
        self._budget -= 1
        if self._budget <= 0:
            raise Uncacheable("leads to too many values")
        kind = type(value)
        if kind in (NoneType, bool, str, bytes):
            return ascii(value)
        if kind is int:
            return hex(value)
        if kind in (float, complex):  # A NaN has a sign and a payload, which repr() drops.
            return f"{kind.__name__}:{np.array(value).tobytes().hex()}"
        if kind in (tuple, list):
            return self._all(kind.__name__, value)
        if kind in (set, frozenset):
            return self._all(kind.__name__, sorted(value, key=repr))
        if kind in (dict, MappingProxyType):
            return self._all("dict", value.items())
        if kind is CodeType:
            return self._all("code", _parts_of_code(value))
        if isinstance(value, enum.Enum) and not is_released(home_of(kind)):
            return self._all("member", (kind, value._name_, value._value_))
        if name := _released_name(value):
            return name
        if id(value) in self._seen:
            return f"again:{self._seen[id(value)][0]}"
        if not is_compiler(value) and (parts := parts_of(value)) is not None:
            self._link(value)
        elif is_node(value):
            if self._link(value):
                self._waiting.append(value)
            return f"node:{name_of(value)}"
        else:
            parts = _parts_of_object(value)
        self._seen[id(value)] = len(self._seen), value
        return self._all("object", parts)

    def _all(self, kind: str, values: Iterable[Any]) -> str:
        return f"{kind}({','.join(map(self._describe, values))})"

    def _link(self, value: object) -> bool:
        """Note an object's identity. Returns whether it is new."""
        self._links.append(value)
        if is_new := id(value) not in self._positions:
            self._positions[id(value)] = len(self.objects)
            self.objects.append(value)
        return is_new


def digest_of(data: str | bytes) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:40]


def is_node(value: object) -> bool:
    return isinstance(value, FunctionType | type) or is_compiler(value)


def name_of(node: Any) -> str:
    if not isinstance(node, FunctionType | type):
        node = Compiler(node).function
    return without_addresses(f"{node.__module__}.{node.__qualname__}".removeprefix("None."))


def _released_name(value: Any) -> str | None:
    """The name of a function or class that comes with Python, Numba, llvmlite or NumPy."""
    if isinstance(value, ModuleType):  # It is passed around, so any of its attributes may be read.
        home, name = value.__name__, ""
        if not is_released(home) or home in _CHANGING_MODULES:
            return None
    elif not callable(value) or not isinstance(name := getattr(value, "__name__", ""), str):
        return None
    elif not is_node(value) and (found := [m for m in _BY_NAME if vars(m).get(name) is value]):
        home = found[0].__name__
    elif isinstance(value, np.ufunc):  # Numba knows it only through an extension.
        home = "ufunc"
    else:
        home = home_of(getattr(value, "py_func", value))
        is_built_in = isinstance(value, type) and not value.__flags__ & _HEAP_TYPE
        if not is_released(home) or not (is_built_in or is_importable(value)):
            return None
        if name == "set_num_threads":
            return None
        name = value.__qualname__
    if _looks_outside(home) or f"{home}.{name}" in _OUTSIDE_FUNCTIONS:
        raise Uncacheable(f"uses {home}.{name}".rstrip(".") + ", whose results no key can hold")
    return f"{home}.{name}"


def _looks_outside(module: str) -> bool:
    top = module.partition(".")[0]
    return top in sys.stdlib_module_names and top.lstrip("_") not in _CLOSED_MODULES


def _parts_of_object(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if value.nbytes > _LARGEST_ARRAY:
            raise Uncacheable("is an array of over a megabyte, which Numba uses by its address")
        return kind, value.dtype, value.shape, value.strides, digest_of(value.tobytes())
    if isinstance(value, ModuleType):
        if "__getattr__" in vars(value) or kind is not ModuleType:
            raise Uncacheable(f"is the module {value.__name__}, which makes up its attributes")
        return value.__name__, {k: v for k, v in vars(value).items() if not k.startswith("__")}
    if isinstance(value, weakref.ref):
        return "reference", value()
    if isinstance(value, property):
        return "property", value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return kind, value.__func__
    if isinstance(value, GetSetDescriptorType | MemberDescriptorType):
        return kind, value.__name__
    if kind.__name__ == "_lru_cache_wrapper":
        return kind, value.__wrapped__
    if isinstance(value, logging.Logger) or kind is object:
        return (kind,)
    # Pickle's protocol takes apart any object that has no hidden state, and raises for the rest.
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        reduced = None
    is_plain = not callable(value) or isinstance(value, BuiltinFunctionType)
    if isinstance(reduced, str) and is_plain and is_released(home_of(value) or home_of(kind)):
        return kind, home_of(value), reduced
    if not isinstance(reduced, tuple):
        raise Uncacheable(f"holds a {kind.__name__}, which cannot be put in a key")
    items = [list(each) if isinstance(each, Iterator) else each for each in reduced]
    return kind, items, None if is_released(home_of(kind)) else getattr(value, "__dict__", None)


def _parts_of_code(code: CodeType) -> tuple[Any, ...]:
    """All but its file and its lines."""
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return digest_of(ascii((code.co_code, code.co_exceptiontable, counts, names))), code.co_consts


def _annotations(node: Any) -> str:
    """An extension may read them, as it does through `dataclasses.fields`."""
    try:
        return without_addresses(inspect.get_annotations(node))
    except NameError:  # From Python 3.14, they are evaluated only now.
        return ""


def _aspects_of_class(kind: type) -> Iterator[tuple[str, object]]:
    yield "the definition", (type(kind), kind.__bases__, is_importable(kind), _annotations(kind))
    for name, value in sorted(vars(kind).items()):
        if name not in _IDLE_ATTRIBUTES and not is_bookkeeping(kind, name):
            yield f"the attribute {name}", value


def _aspects_of_function(function: FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    cells = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            cells[name] = cell.cell_contents
        except ValueError:
            cells[name] = UNDEFINED
    yield "the default arguments", (function.__defaults__, function.__kwdefaults__)
    if is_released(home_of(function)):  # A wrapper, such as Numba puts around an extension.
        yield "the code", code.co_qualname
        yield from ((f"the variable {name}", value) for name, value in cells.items())
        return
    yield "the code", (code, function.__name__, vars(function), _annotations(function))
    for scope, name, *attributes in _reads(code):
        if scope == "import":
            _check_import(name, code)
            continue
        if scope == "global":
            builtins: Mapping[str, Any] = function.__builtins__
            value = function.__globals__.get(name, builtins.get(name, UNDEFINED))
        elif name in cells:
            value = cells[name]
        else:
            continue
        while attributes and isinstance(value, ModuleType):
            name += f".{attributes[0]}"
            value = getattr(value, attributes.pop(0), UNDEFINED)
        yield f"the {scope} {name}", value


def _check_import(module: str, code: CodeType) -> None:
    """What an extension imports as it runs is not followed, so a release must vouch for it."""
    if not is_released(module) or _looks_outside(module):
        raise Uncacheable(f"imports {module} as it runs")
    for name in (module, *(f"{module}.{each}" for each in code.co_names)):
        if name in _CHANGING_MODULES or name in _OUTSIDE_FUNCTIONS:
            raise Uncacheable(f"imports {name} as it runs")


@lru_cache(maxsize=4096)
def _reads(code: CodeType) -> list[tuple[str, ...]]:
    """The outer names that code reads, as in ("global", "np", "linalg", "norm")."""
    reads: list[tuple[str, ...]] = []
    is_reading = False
    for each in dis.get_instructions(code):
        if each.opname == "EXTENDED_ARG":
            continue
        was_reading, is_reading = is_reading, True
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            reads.append(("global", each.argval))
        elif each.opname in ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"):
            reads.append(("variable", each.argval))
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD") and was_reading:
            reads[-1] += (each.argval,)
        else:
            is_reading = False
            if each.opname == "IMPORT_NAME":
                reads.append(("import", each.argval))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            reads += _reads(constant)
    return list(dict.fromkeys(reads))
