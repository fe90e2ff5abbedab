"""Finds the compiles in which Numba has taken one type for another that only looks like it.

Numba keeps one instance of each type, and tells some types apart by their names alone. So if two
namedtuples are both called `Point`, a list of the second gets the iterator that was made for the
first, and reads its fields. It also takes default arguments that are equal, such as 0.0 and -0.0,
for one. Such code depends on what the process compiled earlier, and must not outlive it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from numba.core.types.containers import UnionType
from numba.core.types.misc import Omitted

from numbaconf.adapter.anatomy import fields_of, is_type, type_name
from numbaconf.adapter.frames import Confusion


def on_types_inferred(frame: Any, original: Any, inferer: Any, *args: Any, **kws: Any) -> Any:
    """The variables of a function get their types. It is called as the other hooks are."""
    typemap, *_ = inferred = original(inferer, *args, **kws)
    for kind in _namesakes(set(typemap.values())):
        frame.steps.append(Confusion(f"Numba may confuse the two types named {type_name(kind)}"))
    for name, parameter in inferer.func_id.pysig.parameters.items():
        if _is_a_lookalike_of(parameter.default, given := typemap.get(f"arg.{name}")):
            reason = f"Numba took the default {parameter.default!r} for {given.value!r}"
            frame.steps.append(Confusion(reason))
    return inferred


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


def _is_a_lookalike_of(default: object, kind: Any) -> bool:
    """Whether a type stands for this default argument, but holds another function's."""
    is_omitted = isinstance(kind, Omitted) and kind == Omitted(default)
    return is_omitted and repr(kind.value) != repr(default)
