"""Keeps the globals that a compile read, so that compiling again can read the same.

Numba freezes a global into code when it compiles. The program may then rebind it, delete it, or
change the array that it names. While a snapshot is in force, a compile in that thread is given the
old values, and the program's own namespaces stay as they are.
"""

import builtins
import operator
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from types import CellType, FunctionType, ModuleType
from typing import Any

from numbaconf.patching.bytecode import names_read_by
from numbaconf.patching.provenance import is_released
from numbaconf.patching.table import SNAPSHOTS
from numbaconf.startup import HOOK

LARGEST_ARRAY = 10**6  # In bytes. Numba compiles in the address of a larger one.
UNDEFINED = "<not defined>", ...

_Place = tuple[int, str]  # The id of a function's globals and a name, or of a cell and "".


class _Held:
    """A value as it was, with the attributes that were read from it if it is a module."""

    def __init__(self, value: Any, owner: object) -> None:
        self.value, self._owner = value, owner  # So that its id is not used again.
        self._content = _with_arrays_copied(value)
        self._attributes: dict[str, _Held] = {}

    def follow(self, names: Sequence[str]) -> Any:
        """Keep the attributes of modules along a dotted name, and return the last value."""
        if not (names and isinstance(self.value, ModuleType) and names[0] in vars(self.value)):
            return self.value
        if names[0] not in self._attributes:
            self._attributes[names[0]] = _Held(vars(self.value)[names[0]], None)
        return self._attributes[names[0]].follow(names[1:])

    def restored(self) -> Any:
        """The value itself or, if it has changed inside, a stand-in for what it was."""
        if _has_changed(value := self.value, self._content):
            return self._content
        then = {name: each.restored() for name, each in self._attributes.items()}
        if all(vars(value).get(name, UNDEFINED) is each for name, each in then.items()):
            return value
        stand_in = ModuleType(value.__name__)
        vars(stand_in).update(vars(value), **then)
        return stand_in


class Snapshot:
    """The globals and outer variables of a function, and of those that were inlined into it."""

    def __init__(self, functions: Iterable[FunctionType] = ()) -> None:
        self._held: dict[_Place, _Held] = {}
        for function in functions:
            self.add(function)

    def add(self, function: FunctionType, earlier: Mapping[str, Any] = {}) -> list[Any]:
        """Take in what a function names, as a compile would read it now, and return those values.

        `earlier` has the values that some of the names had when it was compiled.
        """
        values = []
        for scope, name, *attributes in names_read_by(function.__code__):
            if scope == "global":
                owner, key, value = function.__globals__, name, global_of(function, name)
            elif scope == "variable" and (owner := _cell_of(function, name)):
                key, value = "", content_of(owner)
            else:
                continue
            if (id(owner), key) not in self._held:
                self._held[id(owner), key] = _Held(earlier.get(name, value), owner)
            values.append(self._held[id(owner), key].follow(attributes))
        return values

    def add_with_callees(self, function: FunctionType) -> None:
        """Take in what a function names, and what each function among that names in turn."""
        waiting = [function]
        seen = {function}
        for each in waiting:
            for value in self.add(each):
                callee = value.py_func if is_a_dispatcher(value) else value
                if type(callee) is FunctionType and callee not in seen and not is_released(callee):
                    seen.add(callee)
                    waiting.append(callee)

    def name_itself(self, function: FunctionType, dispatcher: object) -> None:
        """Have a function's own name mean its dispatcher, if it was compiled before it had one."""
        name = function.__name__
        for place in (id(function.__globals__), name), (id(_cell_of(function, name)), ""):
            if place in self._held and self._held[place].value is UNDEFINED:
                self._held[place] = _Held(dispatcher, function)

    def restored(self) -> dict[_Place, Any]:
        _install()
        values = {place: each.restored() for place, each in self._held.items()}
        return {place: each for place, each in values.items() if each is not UNDEFINED}


class _InForce(threading.local):
    values: dict[_Place, Any] = {}  # noqa: RUF012 (It is replaced, and never changed.)


_IN_FORCE = _InForce()


def is_a_dispatcher(value: object) -> bool:
    return getattr(type(value), "__numba__", None) == "py_func"


def keep_snapshot(library: Any, snapshot: Snapshot) -> None:
    """Keep a snapshot for as long as the machine code that was compiled under it."""
    vars(library).setdefault("numbaconf_snapshot", snapshot)


def snapshot_of(library: Any) -> Snapshot | None:
    return vars(library).get("numbaconf_snapshot")  # type: ignore[no-any-return]


def run_with(snapshot: Snapshot | None, function: Callable[..., Any], /, *args: Any) -> Any:
    """Call a function that compiles, under a snapshot or, with `None`, under the live values."""
    before = _IN_FORCE.values
    try:
        _IN_FORCE.values = snapshot.restored() if snapshot else {}
        return function(*args)
    finally:
        _IN_FORCE.values = before


def global_of(function: FunctionType, name: str) -> Any:
    """What a compile in this thread finds for one of a function's globals."""
    if (place := (id(function.__globals__), name)) in _IN_FORCE.values:
        return _IN_FORCE.values[place]
    try:
        return function.__globals__[name]  # Unlike `get`, this lets a dict's subclass make it up.
    except KeyError:
        return getattr(builtins, name, UNDEFINED)


def content_of(cell: CellType) -> Any:
    """What a compile in this thread finds in one of a function's outer variables."""
    try:
        return _IN_FORCE.values.get((id(cell), ""), cell.cell_contents)
    except ValueError:
        return _IN_FORCE.values.get((id(cell), ""), UNDEFINED)


@cache
def _install() -> None:
    def read_global(original: Any, reader: Any, name: str) -> Any:
        place = id(reader.func_id.func.__globals__), name
        return _IN_FORCE.values[place] if place in _IN_FORCE.values else original(reader, name)

    def read_variable(original: Any, reader: Any, index: int) -> Any:
        place = id(reader.func_id.func.__closure__[index]), ""
        return _IN_FORCE.values[place] if place in _IN_FORCE.values else original(reader, index)

    hooks: dict[str, Any] = {"read_global": read_global, "read_variable": read_variable}
    for module in SNAPSHOTS:
        HOOK.after_import(module, lambda it: SNAPSHOTS[it.__name__].install(hooks))


def _cell_of(function: FunctionType, name: str) -> Any:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return dict(cells).get(name)


def _with_arrays_copied(value: Any) -> Any:
    """A value, with a copy of each array or record in it that Numba freezes into code."""
    if issubclass(type(value), tuple):
        items = [*map(_with_arrays_copied, value)]
        is_same = all(map(operator.is_, items, value))
        return value if is_same else getattr(type(value), "_make", tuple)(items)
    numpy = sys.modules["numpy"]
    if not issubclass(type(value), (numpy.ndarray, numpy.void)) or value.dtype.hasobject:
        return value
    return value.copy(order="K") if value.nbytes <= LARGEST_ARRAY and value.flags.forc else value


def _has_changed(value: Any, copy: Any) -> bool:
    if value is copy:
        return False
    if isinstance(value, tuple):
        return any(map(_has_changed, value, copy))
    return bool((value.shape, value.tobytes()) != (copy.shape, copy.tobytes()))
