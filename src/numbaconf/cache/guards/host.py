"""Notices a code generator that looks into, or changes, the function that it emits into.

A scratch function cannot stand in for the real one with such a generator, and what it changes is in
no listing. So while one runs, the objects that lead to earlier code report each use of themselves.

If one is used in a real compile, that compile is not stored. If one is used in a guard's run, the
guard misses.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from llvmlite import ir

from numbaconf.cache.frames import FRAMES
from numbaconf.patching.provenance import release_in

# These are alike in a scratch function, or only lead to another object that is watched.
_HARMLESS = {
    *("type", "name", "get_reference", "is_terminated", "append_basic_block", "entry_basic_block"),
    *("module", "function", "parent", "qualname", "env_name", "call_conv", "args"),
}


class StandIn(ir.NamedValue):  # type: ignore[misc]
    """An operand in a scratch function. To a generator, it has the class of the real one."""

    def __init__(self, block: Any, kind: Any, real_class: type) -> None:
        super().__init__(block, kind, "operand")
        self.real_class = real_class


@contextmanager
def watching(things: Iterable[Any]) -> Iterator[None]:
    """Refuse the emission that is under way if third-party code looks into one of these."""
    classes: list[Any] = [(each, type(each)) for each in things if each is not None]
    try:
        for thing, kind in classes:
            object.__setattr__(thing, "__class__", _watched(kind))
        yield
    finally:
        for thing, kind in classes:
            object.__setattr__(thing, "__class__", kind)


@cache
def _watched(kind: Any) -> type:
    """A subclass that behaves as a class does, but reports what is done with its attributes."""

    def get(thing: Any, name: str) -> Any:
        if name == "__class__":  # As `isinstance` asks. Numba would go on to use other attributes.
            return thing.real_class if kind is StandIn and _is_a_third_partys_use() else kind
        if name == "add_attribute" and isinstance(thing, ir.Argument):  # As PyTensor does.
            return partial(_add_attribute, thing)
        if name not in _HARMLESS and _is_a_third_partys_use():
            _refuse(kind, name)
        return kind.__getattribute__(thing, name)

    def put(thing: Any, name: str, value: Any) -> None:
        if name != "name" and _is_a_third_partys_use():
            _refuse(kind, name)
        kind.__setattr__(thing, name, value)

    body = {"__getattribute__": get, "__setattr__": put, "__module__": kind.__module__}
    return type(kind.__name__, (kind,), {**body, "__slots__": ()})


def _add_attribute(argument: Any, attribute: str) -> None:
    """Mark an argument of the function, as with `noalias`, and count that as something emitted."""
    if FRAMES.stack and (emission := FRAMES.stack[-1].emission):
        position = [each is argument for each in argument.parent.args].index(True)
        emission.marks.append((position, attribute))
    ir.Argument.add_attribute(argument, attribute)


def _is_a_third_partys_use() -> bool:
    path = sys._getframe(2).f_code.co_filename
    return path != __file__ and release_in(path) is None


def _refuse(kind: type, name: str) -> None:
    if FRAMES.stack and (emission := FRAMES.stack[-1].emission) and not emission.refusal:
        emission.refusal = f"an extension uses {kind.__name__}.{name} of the code around its own"
