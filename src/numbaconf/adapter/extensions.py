"""What programs and libraries have registered with Numba: overloads, lowerings, models and more."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from numba.core import datamodel, pythonapi, registry, rewrites, types
from numba.core.extending import _Intrinsic
from numba.core.typing.typeof import typeof_impl

from numbaconf.adapter.homes import home_of, is_importable, is_released

Registration = tuple[Any, ...]  # An implementation, followed by what it is for.


class Extensions:
    """Sorts registrations by when they can matter.

    One for somebody's own function or class matters only to code that reaches its `owner`. One for
    arrays, operators or NumPy's functions is `ambient`: any code may use it without naming it.
    """

    def __init__(self) -> None:
        self.ambient: list[Registration] = []
        self._by_owner: dict[int, list[Registration]] = defaultdict(list)
        self._counts: dict[int, int] = defaultdict(int)

    def registered_for(self, owner: object) -> Sequence[Registration]:
        return self._by_owner.get(id(owner), ())

    def refresh(self) -> None:
        """Take in whatever has been registered since the last time."""
        for registration in self._news():
            implementation, *subjects = registration
            owner = next(filter(None, map(_owner, subjects)), None)
            if (owner or authors_code(implementation)) and not _is_derived(*registration[:2]):
                (self._by_owner[id(owner)] if owner else self.ambient).append(registration)

    def _news(self) -> Iterator[Registration]:
        for each in list(registry.cpu_target.typing_context._registries):
            for template in self._new(each.functions) + self._new(each.attributes):
                yield template, getattr(template, "key", None)
            for value, kind in self._new(each.globals):
                yield getattr(kind, "templates", [kind])[0], value
        for each in list(registry.cpu_target.target_context._registries):
            for items in (each.functions, each.getattrs, each.setattrs):
                yield from ((code, name, *kinds) for code, name, kinds in self._new(items))
            for items in (each.casts, each.constants):
                yield from ((code, *kinds) for code, kinds in self._new(items))
        for table in (
            datamodel.default_manager._handlers,
            pythonapi._boxers.functions,
            pythonapi._unboxers.functions,
            pythonapi._reflectors.functions,
            typeof_impl.registry,
        ):
            yield from ((table[kind], kind) for kind in self._new(table))
        for classes in rewrites.rewrite_registry.rewrites.values():
            yield from ((rewrite,) for rewrite in self._new(classes))

    def _new(self, items: Any) -> list[Any]:
        """Numba only ever appends to its registries."""
        start, self._counts[id(items)] = self._counts[id(items)], len(items)
        return list(items)[start:] if start < len(items) else []


def authors_code(thing: Any, depth: int = 3) -> Any:
    """The function or class that somebody wrote, under the wrappers that Numba put around it."""
    inner: Iterable[Any] = ()
    if isinstance(thing, FunctionType | type) and not is_released(home_of(thing)):
        return thing
    if isinstance(thing, FunctionType):
        inner = _closed_over(thing)
    elif isinstance(thing, type) and not is_importable(thing):
        inner = [thing.__base__, *(each for name, each in vars(thing).items() if name != "key")]
    elif isinstance(thing, staticmethod | partial):
        inner = [thing.func if isinstance(thing, partial) else thing.__func__]
    for each in inner if depth else ():
        if callable(each) and (found := authors_code(each, depth - 1)):
            return found
    return None


def _closed_over(function: Any) -> list[Any]:
    try:
        return [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    except ValueError:  # An empty cell.
        return []


def _owner(subject: Any) -> Any:
    if isinstance(subject, tuple) and subject:  # A method, as (class, name).
        return _owner(subject[0])
    if isinstance(subject, types.TypeRef):
        return _owner(subject.instance_type)
    if isinstance(subject, types.Type):
        return _owner(type(subject))
    if isinstance(subject, FunctionType | type):
        return None if is_released(home_of(subject)) else subject
    return subject if isinstance(subject, _Intrinsic) else None


def _is_derived(implementation: Any, subject: Any = None) -> bool:
    """Whether Numba made it, when it was first needed, from an intrinsic or an overload_method."""
    if implementation is subject:
        return True
    parts = (implementation, *_closed_over(implementation))
    return any("._init_once." in getattr(each, "__qualname__", "") for each in parts)
