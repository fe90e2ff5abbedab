"""Keeps what a compile was given besides the settings, so that only they differ next time."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

from numba.core import config

from numbaconf.patching.inheritance import Inheritance
from numbaconf.patching.provenance import is_numbas
from numbaconf.patching.snapshots import Snapshot, run_with, snapshot_of


@dataclass(eq=False, repr=False)
class Origin:
    """How one signature of a function was first compiled."""

    signature: Any  # As it was asked for, perhaps with a return type.
    inheritance: Inheritance
    snapshot: Snapshot = field(default_factory=Snapshot)
    # By the id of their code. Under other settings, Numba makes an overload's dispatcher anew.
    callees: dict[int, "Origin"] = field(default_factory=dict)
    parallel: dict[str, Any] = field(
        default_factory=dict
    )  # Numba empties such an option as it reads.
    is_repeated: bool = False


class _UnderWay(threading.local):
    def __init__(self) -> None:
        self.origins: list[Origin] = []


_UNDER_WAY = _UnderWay()


def is_compiling() -> bool:
    return bool(_UNDER_WAY.origins)


def has_origin(library: Any) -> bool:
    return "numbaconf_origin" in vars(library)


def origin_of(result: Any) -> Origin:
    """The origin of a compile's result. One that we did not see has only its signature."""
    known = vars(result.library).get("numbaconf_origin")
    return known or Origin(result.signature, Inheritance(None, False))


def keep_origin(result: Any, origin: Origin, dispatcher: Any) -> None:
    """Complete the origin of a result that has just been compiled or loaded, and keep it there."""
    if not is_numbas(dispatcher.py_func):
        if loaded_with := snapshot_of(result.library):
            origin.snapshot = loaded_with
        elif isinstance(getattr(result, "type_annotation", ""), str):  # No callee was compiled.
            origin.snapshot.add_with_callees(dispatcher.py_func)
        else:
            origin.snapshot.add(dispatcher.py_func)
        origin.snapshot.name_itself(dispatcher.py_func, dispatcher)
    vars(result.library).setdefault("numbaconf_origin", origin)


def note_callee(function: FunctionType, origin: Origin) -> None:
    if _UNDER_WAY.origins:
        _UNDER_WAY.origins[-1].callees.setdefault(id(function.__code__), origin)


def note_globals(original: Any, interpreter: Any, bytecode: Any) -> Any:
    """Stands in for `Interpreter.interpret`, which also reads each function that is inlined."""
    if _UNDER_WAY.origins and not is_numbas(bytecode.func_id.func):
        _UNDER_WAY.origins[-1].snapshot.add(bytecode.func_id.func)
    return original(interpreter, bytecode)


def new_origin(dispatcher: Any, signature: Any) -> Origin:
    """The origin for a signature that a dispatcher is about to compile for the first time."""
    origin = Origin(signature, Inheritance.now(), parallel=parallel_options(dispatcher).copy())
    caller = _UNDER_WAY.origins[-1] if _UNDER_WAY.origins else None
    earlier = caller and caller.is_repeated and caller.callees.get(id(dispatcher.py_func.__code__))
    if isinstance(earlier, Origin):
        return replace(origin, snapshot=earlier.snapshot, callees=earlier.callees, is_repeated=True)
    return origin


def parallel_options(dispatcher: Any) -> dict[str, Any]:
    """Return the dict that was given as `parallel={...}`, and not a copy; or else an empty one."""
    options = dispatcher.targetoptions.get("parallel")
    return options if isinstance(options, dict) else {}


def compile_from(origin: Origin, compile: Callable[[Any], Any]) -> Any:
    """Call `compile(signature)`, and note in the origin what that reads."""
    origins = _UNDER_WAY.origins
    depth = len(origins)
    try:
        origins.append(origin)
        if origin.is_repeated:
            return run_with(origin.snapshot, compile, origin.signature)
        return compile(origin.signature)
    finally:
        del origins[depth:]


def compile_again(origin: Origin, dispatcher: Any, compile: Callable[[Any], Any]) -> Any:
    """Call `compile(signature)` with the globals and the caller's options of the first time."""
    parallel_options(dispatcher).update(origin.parallel)
    was_disabled = config.DISABLE_JIT  # A library may have assigned it since.
    try:
        config.DISABLE_JIT = 0
        with origin.inheritance.in_force():
            return compile_from(replace(origin, is_repeated=True), compile)
    finally:
        config.DISABLE_JIT = was_disabled
