"""Keeps the Python objects that are pickled into machine code true in the process that loads it.

Compiled code holds each exception that it may raise, with a file and a line, as a pickle. It holds
an objmode block, and a script's own classes, as pickled copies. None of these is right in another
process. So an entry stores them again, by reference, and when the code unpickles the old bytes it
is given the bytes that a compile in this process would have made.

A module's class is pickled by name, but Numba remembers what the name first led to. So once the
module has been reloaded, code that holds the same bytes for the new class is not loaded.
"""

import io
import pickle
from collections.abc import Callable, Iterable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

from numba.core import dispatcher, serialize

from numbaconf.cache.errors import Unusable
from numbaconf.cache.introspection import lines_of
from numbaconf.patching.provenance import is_released

_COPIES = (b"cloudpickle", serialize.custom_rebuild.__name__.encode())
_dumps = serialize.dumps


class _Meaning(NamedTuple):
    """What some bytes in machine code stand for in this process."""

    data: bytes  # What is unpickled in their place.
    named: tuple[Any, ...] = ()  # The third-party classes and functions that it names.
    block_of: Any = None  # The function, if the data is one of its objmode blocks.


_MEANINGS: dict[bytes, _Meaning] = {}  # By the bytes that some code in this process holds.
_BLOCKS: list[Any] = []  # Unpickling finds a block itself only while it is alive, and else a copy.


class Frozen:
    """An object as it was when a code generator had it pickled, however it has changed since.

    A guard's run of the generator makes this process's own, which an entry then finds by reference.
    """

    def __init__(self, meaning: _Meaning) -> None:
        self.meaning = meaning

    def __reduce__(self) -> tuple[Any, ...]:
        if is_a_copy(self.meaning.data):
            raise pickle.PicklingError("an extension pickles a class or function in its own way")
        return Frozen, (self.meaning,)


_frozen = cache(Frozen)  # Equal guards are stored once, so their pickles must be one object.


def freeze(value: Any) -> Frozen:
    """Pickle a value now."""
    return _frozen(_meaning(_dumps(value), value))


def as_claimed(data: bytes) -> Frozen:
    """What some bytes stood for when they were claimed."""
    return _frozen(_MEANINGS[data]._replace(data=data.rstrip(b" ")))


class _Place(NamedTuple):
    """Where an exception is raised, in terms that survive a move of its function or its file."""

    name: str
    function: FunctionType
    instructions: list[int]  # Those of its line.

    def __reduce__(self) -> tuple[Any, ...]:
        return _place_now, tuple(self)


def _place_now(name: str, function: FunctionType, instructions: list[int]) -> tuple[str, str, int]:
    lines = lines_of(function.__code__)
    line, *others = {lines[each] for each in instructions}
    if others:
        raise Unusable("a line that may raise has been split")
    return name, function.__code__.co_filename, line


def unpickle(loads: Callable[[bytes], Any], data: bytes) -> Any:
    """Unpickle what some bytes in machine code stand for in this process."""
    return loads(_MEANINGS.get(data, _Meaning(data)).data)


def claim(data: bytes, value: Any) -> bytes:
    """Reserve the bytes of a pickle that is being compiled in, so that they are never translated.

    If other code already holds the same bytes with another meaning, they are made to differ.
    """
    while _MEANINGS.setdefault(data, meaning := _meaning(data, value)) != meaning:
        data += b" "  # Unpickling stops before it.
    return data


def portable(data: bytes, value: Any, functions: Iterable[FunctionType]) -> Any:
    """A value to store for these bytes, or `None` if they can only ever mean one thing.

    The `functions` are those whose code an exception may be in.
    """
    match value:
        case tuple([type() | None as kind, arguments, tuple([str(name), str(path), int(line)])]):
            for function in functions:
                lines = lines_of(function.__code__) if function.__code__.co_filename == path else []
                if instructions := [at for at, each in enumerate(lines) if each == line]:
                    return kind, arguments, _Place(name, function, instructions)
    return value if is_a_copy(data) or _MEANINGS[data].named else None


def is_a_copy(data: bytes) -> bool:
    """Whether a pickle holds a class or a function itself, and not just the name of one."""
    return any(marker in data for marker in _COPIES)


def translate(stored: bytes, value: Any) -> bool:
    """Make stored bytes mean this value. Returns `False` if they already mean something else."""
    new = value.meaning if isinstance(value, Frozen) else _meaning(_dumps(value), value)
    old = _MEANINGS.setdefault(stored, new)
    return old == new or (old.block_of is not None and old.block_of is new.block_of)


def _meaning(data: bytes, value: Any) -> _Meaning:
    match value:
        case tuple([dispatcher.LiftedCode() as block, _]):
            _BLOCKS.append(block)
            return _Meaning(data, block_of=block.py_func)
    return _Meaning(data, () if is_a_copy(data) else tuple(_Finder(value).named))


class _Finder(serialize.NumbaPickler):  # type: ignore[misc]
    """Pickles a value only to list the third-party classes and functions in it."""

    def __init__(self, value: Any) -> None:
        super().__init__(io.BytesIO(), protocol=4)
        self.named: list[Any] = []
        self.dump(value)

    def persistent_id(self, thing: Any) -> None:
        if isinstance(thing, type | FunctionType) and not is_released(thing):
            self.named.append(thing)
