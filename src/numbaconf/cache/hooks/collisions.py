"""Finds the compiles in which Numba has taken one type for another that only looks like it.

Numba keeps one instance of each type, and tells some types apart by their names alone. So if two
namedtuples are both called `Point`, a list of the second gets the iterator that was made for the
first, and reads its fields. Two more of its types leave something out of their keys: a default
argument counts only by equality, so 0.0 is -0.0, and a dict of mixed values forgets which of a
repeated key's values it has. Such code depends on what the process compiled earlier, and must not
outlive it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from numba.core.typeinfer import BuildMapConstraint
from numba.core.types.containers import UnionType
from numba.core.types.misc import Omitted

from numbaconf.cache.frames import Refusal
from numbaconf.cache.introspection import fields_of, is_type, type_name


def on_types_inferred(frame: Any, original: Any, inferer: Any, *args: Any, **kws: Any) -> Any:
    """The variables of a function get their types. It is called as the other hooks are."""
    typemap, *_ = inferred = original(inferer, *args, **kws)
    frame.steps += (Refusal(each, is_for_numbas_too=True) for each in _collisions(inferer, typemap))
    return inferred


def _collisions(inferer: Any, typemap: Mapping[str, Any]) -> Iterator[str]:
    """A reason for each variable whose type may have been made for some other code."""
    for kind in _namesakes(set(typemap.values())):
        yield f"Numba may confuse the two types named {type_name(kind)}"
    for name, parameter in inferer.func_id.pysig.parameters.items():
        default, given = parameter.default, typemap.get(f"arg.{name}")
        if isinstance(given, Omitted) and _is_taken_for(default, given.value):
            yield f"Numba took the default {default!r} for {given.value!r}"
    for literal in inferer.constraints.constraints:
        if isinstance(literal, BuildMapConstraint):
            places = getattr(typemap.get(literal.target), "value_index", None)
            if places not in (None, literal.value_indexes):
                yield "Numba took a dict for another, one of which repeats a key"


def _is_taken_for(default: object, other: object) -> bool:
    """Whether two default arguments differ, and yet share one of Numba's types."""
    return Omitted(default) == Omitted(other) and repr(default) != repr(other)


def _namesakes(kinds: Iterable[Any]) -> Iterator[Any]:
    """Each type that shares its name with another here, and is a part of one that goes by name."""
    everything, by_name = _with_their_parts(kinds), defaultdict(set)
    for kind in everything:
        by_name[kind.name].add(kind)
    known_by_name = (each for each in everything if each.key is each.name)
    return (each for each in _with_their_parts(known_by_name) if len(by_name[each.name]) > 1)


def _with_their_parts(kinds: Iterable[Any]) -> set[Any]:
    """These types, and all that they hold, however deep."""
    found, waiting = set(), list(kinds)
    while waiting:
        each = waiting.pop()
        # Each tuple holds a union of its items' types, which no code is made from.
        if is_type(each) and each not in found and type(each) is not UnionType:
            found.add(each)
            waiting += fields_of(each).values()
        elif type(each) in (tuple, list):
            waiting += each
    return found
