"""What programs and libraries have registered with Numba: overloads, lowerings, models and more.

A registration belongs to its *owner*, the third-party function or class that it is for, if it has
one. It then matters only to code that meets that owner. One for something released, such as
`np.sum` or the attribute `.shape`, belongs to that *topic*, and matters to any compile that touches
the topic.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from numba.core import pythonapi, types
from numba.core.types import abstract, misc

from numbaconf.cache.backends import Backend, in_use
from numbaconf.cache.introspection import Unrunnable, methods_of, without_addresses
from numbaconf.patching.provenance import (
    cells_of,
    has_third_party_code,
    is_numbas,
    is_released,
    released_name,
    written_function,
)

EVERYTHING = "any function"  # The topic of what no single call leads to, such as a rewrite.
_ANY_ATTRIBUTE = "."

Registration = tuple[Any, ...]  # An implementation, followed by what it is for.


class _Index:
    """Lists of registrations, each of which is sifted only when it is first asked for.

    Numba and its libraries make many thousands, and a program touches a few dozen lists.
    """

    def __init__(self, is_wanted: Callable[[Any], object]) -> None:
        self.unsifted: dict[str | int, list[Any]] = defaultdict(list)
        self._wanted: dict[str | int, list[Any]] = {}
        self._is_wanted = is_wanted

    def __contains__(self, key: str | int) -> bool:
        return key in self.unsifted or key in self._wanted

    def __getitem__(self, key: str | int) -> list[Any]:
        if key in self.unsifted:
            self._wanted.setdefault(key, []).extend(filter(self._is_wanted, self.unsifted.pop(key)))
        return self._wanted.get(key, [])


class Extensions:
    """Finds the third-party registrations for a topic or an owner, as of the last `refresh`."""

    def __init__(self) -> None:
        self._typers = _Index(
            lambda template: topic_of(template.key) and has_third_party_code(template)
        )
        self._by_topic = _Index(_belongs_to_its_topic)
        self._by_owner = _Index(lambda registration: not _is_derived(*registration))
        self._counts: dict[int, int] = defaultdict(int)
        self._lists: list[list[Any]] = []  # Those of Numba's that `_counts` are for.
        self._states: dict[int, tuple[Any, int]] = {}
        self._copies: dict[int, dict[Any, Any]] = {}
        self._cost_models: list[Any] = []

    def typers_for(self, topic: str) -> list[type]:
        """The third-party typing templates that may type a call or an attribute."""
        general = self._typers[_ANY_ATTRIBUTE] if topic.startswith(".") else []
        return self._typers[topic] + [each for each in general if _may_resolve(each, topic[1:])]

    def low_level_for(self, subject: object) -> list[Registration]:
        """The lowerings, models, boxing and such that belong to a topic or an owner."""
        if not isinstance(subject, str):
            is_an_owner = id(subject) in self._by_owner and _is_third_party(subject)
            return self._by_owner[id(subject)] if is_an_owner else []
        general = self._by_topic[_ANY_ATTRIBUTE] if subject.startswith(".") else []
        return self._by_topic[subject] + general

    def unrunnable_code(self) -> list[Any]:
        """The third-party rewrites, models, cost models and types that any compile may run."""
        classes = [each for each, *_ in self._by_topic[EVERYTHING] if isinstance(each, type)]
        kinds = {k for k in _subclasses_of(types.Type) if not is_released(k) and methods_of(k)}
        alive = [each() for each in list(vars(abstract)["_typecache"])] if kinds else []
        code = (Unrunnable([each]) for each in (*classes, *kinds, *self._cost_models))
        return [*code, *(each for each in alive if type(each) in kinds)]

    def refresh(self) -> None:
        """Take in whatever has been registered since the last time."""
        for backend in in_use():
            if (state := self._state_of(backend)) != self._states.get(id(backend)):
                self._take_in(backend)
                self._states[id(backend)] = state[0], self._state_of(backend)[1]

    def _state_of(self, backend: Backend) -> tuple[Any, int]:
        """A quick summary of a backend's tables, which any new registration changes."""
        contexts = backend.descriptor.typing_context, backend.descriptor.target_context
        tables = [[*each.values()] for each in _tables_of(backend)]
        sizes = [len(each._registries) for each in contexts], len(backend.rewrites.rewrites)
        return (tables, sizes), sum(map(len, self._lists))

    def _take_in(self, backend: Backend) -> None:
        typers = self._typers.unsifted
        for each in list(backend.descriptor.typing_context._registries):
            given = (getattr(kind, "templates", ()) for _, kind in self._new(each.globals))
            templates = (*self._new(each.functions), *(one for many in given for one in many))
            for template in dict.fromkeys(templates):
                typers[_label(template.key)].append(template)
                if callable(inline := getattr(getattr(template, "_inline", None), "value", None)):
                    self._cost_models.append(inline)
            for template in self._new(each.attributes):
                typers[f".{getattr(template, '_attr', '')}"].append(template)
        for topic, registration in self._new_low_level(backend):
            self._by_topic.unsifted[topic].append(registration)
            for owner in {id(_underlying(subject)) for subject in registration[1:]}:
                self._by_owner.unsifted[owner].append(registration)

    def _new_low_level(self, backend: Backend) -> Iterator[tuple[str, Registration]]:
        """Each registration, after the topic that it would belong to if it had no owner."""
        for each in list(backend.descriptor.target_context._registries):
            for code, function, kinds in self._new(each.functions):
                yield _label(function), (code, function, *kinds)
            for code, name, kinds in self._new(each.getattrs) + self._new(each.setattrs):
                yield f".{name or ''}", (code, name, *kinds)
            for code, kinds in self._new(each.casts) + self._new(each.constants):
                yield EVERYTHING, (code, *kinds)
        typeofs, *tables = _tables_of(backend)
        for table in tables:
            yield from ((EVERYTHING, (table[kind], kind)) for kind in self._changed(table))
        for kind in self._changed(typeofs):
            yield _label(kind), (typeofs[kind], kind)
        for stage, classes in backend.rewrites.rewrites.items():
            for rewrite in self._new(classes):
                yield EVERYTHING, (rewrite, stage, classes.index(rewrite))

    def _new(self, items: list[Any]) -> list[Any]:
        """The end of a list that has not been seen yet. Numba only ever appends."""
        if id(items) not in self._counts:
            self._lists.append(items)
        start, self._counts[id(items)] = self._counts[id(items)], len(items)
        return items[start:]

    def _changed(self, table: Any) -> list[Any]:
        """The keys that a table has gained since the last time, or has another value for."""
        if table == (before := self._copies.get(id(table), {})):
            return []
        self._copies[id(table)] = dict(table)
        return [key for key, value in table.items() if before.get(key) is not value]


def _tables_of(backend: Backend) -> list[Any]:
    """Those that have one implementation for each class: `typeof`, models, and boxing."""
    boxing = (pythonapi._boxers, pythonapi._unboxers, pythonapi._reflectors)
    return [backend.typeof.registry, backend.models._handlers, *(each.functions for each in boxing)]


def _subclasses_of(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for each in subclasses:
        yield each
        yield from _subclasses_of(each)


def summary_of(registration: Registration) -> Any:
    """What tells one registration from another. Third-party code is only named, since it is run."""
    implementation, *subjects = registration
    if not isinstance(implementation, FunctionType) or is_released(implementation):
        return registration
    names = (getattr(each, "__qualname__", each) for each in (implementation, *subjects))
    return without_addresses([*map(str, names)])


def topic_of(subject: Any) -> str | None:
    """The topic of what Numba calls a typing key, or of a type; `None` if it is third-party.

    Two subjects may share a topic, which costs a needless guard and no more.
    """
    return None if _is_third_party(subject) else _label(subject)


def _label(subject: Any) -> str:
    if type(subject) is tuple:  # A method, as (class, name).
        return f".{subject[-1]}"
    return subject if type(subject) is str else str(getattr(_underlying(subject), "__name__", "?"))


def _underlying(subject: Any) -> Any:
    """The function or class that a typing key, or a formal argument of a lowering, stands for."""
    kind = type(subject)
    if kind is tuple and subject:
        return _underlying(subject[0])
    if kind is types.TypeRef:
        return _underlying(subject.instance_type)
    if kind is misc.VarArg:
        return _underlying(subject.dtype)
    return kind if types.Type in kind.__mro__ else subject


def _is_third_party(subject: Any) -> bool:
    thing = _underlying(subject)
    if isinstance(thing, type):
        return not is_released(thing)
    written = written_function(thing)
    is_numbas_own = isinstance(written, FunctionType) and is_numbas(written)
    return callable(thing) and not is_numbas_own and not released_name(thing)


def _belongs_to_its_topic(registration: Registration) -> bool:
    """Whether a registration has no third-party owner, and yet Numba's release does not fix it."""
    implementation, *subjects = registration
    is_third_party = has_third_party_code(implementation) and not _is_derived(*registration)
    is_anyones = _is_made_in("make_attribute_wrapper", implementation)  # The code is Numba's.
    return (is_third_party or is_anyones) and not any(map(_is_third_party, subjects))


def _may_resolve(template: Any, name: str) -> bool:
    """Whether an attribute template that is not for one name may resolve this one."""
    has_methods = any(each.startswith("resolve_") for each in vars(template))
    is_particular = has_methods and template.generic_resolve is NotImplemented
    return not is_particular or hasattr(template, f"resolve_{name}")


def _is_derived(implementation: Any, subject: Any = None, *_: Any) -> bool:
    """Whether Numba registered it by itself, for an intrinsic or an overload_method."""
    return implementation is subject or _is_made_in("._init_once.", implementation)


def _is_made_in(place: str, implementation: Any) -> bool:
    """Whether an implementation, or a function that it wraps, is defined inside this function."""
    cells = cells_of(implementation).values() if isinstance(implementation, FunctionType) else ()
    functions = (each for each in (implementation, *cells) if isinstance(each, FunctionType))
    return any(place in each.__code__.co_qualname for each in functions)


EXTENSIONS = Extensions()
