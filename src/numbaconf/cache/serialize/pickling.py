"""Pickles Numba's types and the like, so that another process gets its own objects back.

An object that the entry's key or one of its guards led to is *known*, and is stored as its
position among those. Any other function or class is stored by its importable name, or cannot be
stored: it is never copied. Loading imports no package that the program has not imported itself.
"""

import copy
import io
import marshal
import pickle
import sys
from _ctypes import CFuncPtr
from collections.abc import Iterable
from importlib import import_module
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from numba.core import bytecode, dispatcher, environment, funcdesc, registry, serialize, types
from numba.core.types import common, containers, misc
from numba.np.ufunc import parallel

from numbaconf.cache.backends import typing_context
from numbaconf.cache.errors import Uncacheable, Unusable
from numbaconf.cache.introspection import is_one_of_a_kind, is_type, without_addresses
from numbaconf.patching.exceptions import raise_if_the_programs
from numbaconf.patching.provenance import found_at, import_path, released_name


class Known:
    """The objects that an entry has met so far, in order. Both processes list them alike."""

    def __init__(self, objects: Iterable[Any] = ()) -> None:
        self.objects: list[Any] = []
        self._positions: dict[int, int] = {}
        self.add(objects)

    def __contains__(self, thing: object) -> bool:
        return id(thing) in self._positions

    def add(self, objects: Iterable[Any]) -> list[int]:
        """Take in any that are new, and return the position of each."""
        positions = []
        for each in objects:
            positions.append(self._positions.setdefault(id(each), len(self.objects)))
            if positions[-1] == len(self.objects):
                self.objects.append(each)
        return positions

    def functions(self) -> list[FunctionType]:
        return [each for each in self.objects if isinstance(each, FunctionType)]

    def dumps(self, value: object) -> bytes:
        """Raises `Uncacheable` if the value holds something that another process cannot find."""
        buffer = io.BytesIO()
        pickler = _Pickler(buffer, protocol=5)
        pickler.positions = self._positions
        try:
            pickler.dump(value)
        except (pickle.PicklingError, AttributeError, TypeError, ValueError) as error:
            raise_if_the_programs(error)
            problem = without_addresses(error)
            raise Uncacheable(f"its types or constants cannot be stored: {problem}") from None
        return buffer.getvalue()

    def loads(self, data: bytes) -> Any:
        """Raises `Unusable` if something that was stored by name is no longer there."""
        unpickler = _Unpickler(io.BytesIO(data))
        unpickler.objects = self.objects
        try:
            return unpickler.load()
        except (pickle.UnpicklingError, AttributeError, ImportError) as error:
            raise_if_the_programs(error)
            raise Unusable(f"something that it used has gone: {error}") from None


class _Unpickler(pickle.Unpickler):
    objects: list[Any]

    def persistent_load(self, position: int) -> Any:
        return self.objects[position]

    def find_class(self, module: str, name: str) -> Any:
        _module(module)
        return super().find_class(module, name)


class _Pickler(pickle.Pickler):
    positions: dict[int, int]

    def persistent_id(self, thing: object) -> int | None:
        return self.positions.get(id(thing))

    def reducer_override(self, thing: Any) -> Any:
        if is_type(thing):
            return _reduce_type(thing)
        if isinstance(thing, ModuleType) and sys.modules.get(thing.__name__) is thing:
            return _module, (thing.__name__,)
        if isinstance(thing, CodeType):
            return marshal.loads, (marshal.dumps(thing),)
        if isinstance(thing, MappingProxyType):
            return dict, (dict(thing),)
        if isinstance(thing, environment.Environment):
            for each in thing.consts:
                if isinstance(each, list | dict | set) and id(each) not in self.positions:
                    raise pickle.PicklingError(
                        f"a copy would not be the same {type(each).__name__}"
                    )
            return _environment, (thing.globals.get("__name__"), thing.consts, thing.env_name)
        if isinstance(thing, funcdesc.FunctionDescriptor):
            bare = copy.copy(thing)
            bare.typemap = bare.calltypes = bare.global_dict = None
            return bare.__reduce_ex__(5)
        if isinstance(thing, dispatcher.LiftedCode):  # An objmode block.
            return _lifted, (type(thing), thing.func_ir, thing.flags, thing._reduce_extras())
        if isinstance(thing, bytecode.FunctionIdentity) and id(thing.func) in self.positions:
            return bytecode.FunctionIdentity.from_function, (thing.func,)  # Numba would copy it.
        if isinstance(thing, serialize.ReduceMixin) and callable(thing):
            # Numba would store a copy.
            if path := import_path(thing):
                return _imported, path
            raise pickle.PicklingError(f"{thing} was made while compiling")
        if not isinstance(thing, type) and (name := _random_method(thing)):
            return _imported, name
        if label := _name_in_the_threading_layer(thing):
            return _from_the_threading_layer, (label,)
        return NotImplemented


def is_found_by_name(thing: Any) -> bool:
    """Whether an object is one of Numba's own functions, which each process has under one name."""
    return bool(released_name(thing) or _name_in_the_threading_layer(thing))


def _name_in_the_threading_layer(thing: Any) -> str | None:
    """The name of one of the ctypes functions behind `get_num_threads` and its like."""
    held = vars(parallel).items() if isinstance(thing, CFuncPtr) else ()
    return next((name for name, each in held if each is thing), None)


def _from_the_threading_layer(name: str) -> Any:
    parallel._launch_threads()
    return getattr(parallel, name)


def _reduce_type(kind: Any) -> Any:
    if isinstance(kind, types.BoundFunction) and hasattr(kind.template, "_overload_func"):
        return _method_type, (kind.this, kind.template.key[1])
    if is_one_of_a_kind(kind):
        raise pickle.PicklingError(f"{kind} was made while compiling")
    if type(kind) is types.Function:
        return _function_type, (kind.typing_key,)
    if type(kind).__name__ in ("Dispatcher", "CUDADispatcher"):
        return type(kind), (kind.dispatcher,)
    if type(kind).__base__ is common.SimpleIterableType and hasattr(kind, "parent"):
        return type(kind), (kind.parent,)  # It and its iterator hold each other.
    if type(kind) is containers.Tuple:  # Its dtype is shared by name, even across a reload.
        return containers.Tuple, (kind.types,)
    if type(kind) is misc.Omitted:  # It holds its value's address.
        return misc.Omitted, (kind.value,)
    if type(kind) is types.ExternalFunction:
        return types.ExternalFunction, (kind.symbol, kind.sig)
    return NotImplemented


def _random_method(thing: Any) -> tuple[str, ...] | None:
    """The module and name of a function such as np.random.rand, which is a bound method."""
    is_bound = not isinstance(getattr(thing, "__self__", None), ModuleType | None)
    name = released_name(thing) if callable(thing) and is_bound else None
    return tuple(name.rsplit(".", 1)) if name else None


def _module(name: str) -> ModuleType:
    """Import a module, unless its package is one that only the storing process had a use for."""
    package = name.partition(".")[0]
    if package not in sys.modules and package not in sys.stdlib_module_names:
        raise ImportError(f"{package} is not imported")
    return import_module(name)


def _imported(module: str, name: str) -> Any:
    _module(module)
    if (found := found_at(module, name)) is None:
        raise pickle.UnpicklingError(f"{module} has no {name}")
    return found


def _function_type(key: Any) -> Any:
    return typing_context()._lookup_global(key)


def _method_type(owner: Any, name: str) -> Any:
    return typing_context().resolve_getattr(owner, name)


def _lifted(kind: type, func_ir: Any, flags: Any, extras: dict[str, Any]) -> Any:
    target = registry.cpu_target
    return kind(func_ir, target.typing_context, target.target_context, flags, {}, **extras)


def _environment(module: str, constants: list[Any], name: str) -> Any:
    """The environment of this name, made if need be. Unlike Numba's own, this imports nothing."""
    if (found := environment.lookup_environment(name)) is None:
        found = environment.Environment(getattr(sys.modules.get(module), "__dict__", {}))
        found.consts[:], found.env_name = constants, name
        environment.Environment._memo[name] = found
    return found
