"""The hooks that note the values, attributes, types and code that a compile reads or makes.

They are called as those of `cache.hooks.calls` are.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from itertools import zip_longest
from traceback import walk_stack
from types import FrameType, ModuleType
from typing import Any

from numba.core import errors, types
from numba.core.dispatcher import Dispatcher
from numba.core.targetconfig import ConfigStack
from numba.core.types import containers
from numba.np.ufunc import parallel

from numbaconf.cache import backends
from numbaconf.cache.frames import FRAMES, Made, Pickled, Typed
from numbaconf.cache.guards.extensions import topic_of
from numbaconf.cache.guards.kinds import (
    Attribute,
    HasSciPy,
    InnerFunction,
    ModuleValue,
    Observed,
    Resumption,
    Source,
    ThreadLimit,
    TypeFor,
    TypeNamed,
    TypeOf,
)
from numbaconf.cache.guards.resolution import Resolution, class_of, overloads_of, template_name
from numbaconf.cache.guards.warnings import Warned
from numbaconf.cache.introspection import inner_code_of, parameters_of
from numbaconf.cache.keys.parts import is_read_live
from numbaconf.cache.serialize import constants
from numbaconf.patching.inheritance import Inheritance
from numbaconf.patching.provenance import (
    cells_of,
    has_third_party_code,
    is_numbas,
    is_released,
    released_name,
)

_SCALARS = (type(None), bool, int, float, complex, str, bytes, ModuleType)


def on_attribute(frame: Any, original: Any, context: Any, kind: Any, name: str) -> Any:
    """An attribute is typed. It needs a guard of its own only if third-party code has a say."""
    start = len(frame.steps)
    found: Any = None
    try:
        found = original(context, kind, name)
        return found
    finally:
        winner = found and found["template"]
        templates = [winner, *overloads_of(context, kind, name)] if winner else []
        if topic_of(kind) is None or any(
            has_third_party_code(class_of(each)) for each in templates
        ):
            value = winner and (found["return_type"], *map(_parts_of_template, templates))
            guard = Attribute(kind, name, Inheritance.now())
            frame.steps.insert(start, Observed(guard, value))
        elif name != "__call__" or winner:  # Numba looks for that in vain before every call.
            resolution = Resolution(
                f".{name}", "attribute", (kind,), (), winner and template_name(winner)
            )
            frame.steps.append(resolution)


def _parts_of_template(template: Any) -> tuple[Any, ...]:
    held = vars(type(template))
    function = getattr(held.get("_overload_func"), "__func__", None)
    # Numba binds a method's keywords by the parameters of its typing function.
    parameters = has_third_party_code(function) and parameters_of(function)
    return template_name(template), function, parameters, held.get("prefer_literal")


def on_assigned_attribute(
    frame: Any, original: Any, context: Any, kind: Any, name: str, value: Any
) -> Any:
    """An attribute is assigned. The same templates type a read, so note which would resolve one."""
    with suppress(errors.NumbaError):
        context.find_matching_getattr_template(kind, name)
    return original(context, kind, name, value)


def on_module_value(frame: Any, original: Any, context: Any, kind: Any, name: str) -> Any:
    """An attribute is taken from a module. The releases fix those that Numba's own code names."""
    if not (frame.is_numbas and is_released(kind.pymod) and kind not in frame.arguments):
        guard = ModuleValue(kind.pymod, name)
        frame.steps.append(Observed(guard, guard.evaluate()))
    return original(context, kind, name)


def on_value(frame: Any, original: Any, context: Any, val: Any) -> Any:
    """A global, a constant or a default argument is given a type."""
    kind = original(context, val)
    if isinstance(kind, types.Dispatcher):
        if guard := frame.made.pop(getattr(val, "py_func", None), None):
            frame.steps.append(Observed(guard, val))
        elif kind.dispatcher is not val:
            frame.steps.append(Observed(TypeOf.of(val), kind))
    elif type(val) not in _SCALARS and getattr(kind, "typing_key", None) is not val:
        parts = list(_parts_of(val, kind))
        frame.steps += (Typed(each) for each, its in parts if not _is_used_by_address(each, its))
        if any(_is_native(*each) for each in parts) or _may_be_registered(frame, val):
            frame.steps.append(Observed(TypeOf.of(val), kind))
    classes, typeof = set(_classes_in(val)), backends.current().typeof
    frame.steps += filter(None, map(topic_of, classes))
    if any(has_third_party_code(typeof.dispatch(each), depth=0) for each in classes):
        frame.steps.append(Observed(TypeOf.of(val), kind))
    return kind


def _parts_of(value: Any, kind: Any) -> Iterator[tuple[Any, Any]]:
    """A value and, if it is a tuple, all that it holds, each with its type if that is known."""
    yield value, kind
    if isinstance(value, tuple):
        kinds = kind if isinstance(kind, containers.BaseTuple) else ()
        for item, its_kind in zip_longest(value, kinds):
            yield from _parts_of(item, its_kind)


def _is_native(value: Any, kind: Any) -> bool:
    """Whether a value is a C function, or cffi's `FFI`. Its type is all that shapes the code."""
    is_a_function = isinstance(kind, types.ExternalFunctionPointer | types.FunctionType)
    return (is_a_function and not isinstance(value, Dispatcher)) or kind is types.ffi


def _is_used_by_address(value: Any, kind: Any) -> bool:
    return _is_native(value, kind) or (type(kind) is types.Array and is_read_live(value))


def _may_be_registered(frame: Any, value: Any) -> bool:
    """Whether an extension may have given a callable its type."""
    if not callable(value) or isinstance(value, types.Type):
        return False
    return topic_of(value) is None or bool(released_name(value) and not frame.is_numbas)


def _classes_in(value: Any) -> Iterator[type]:
    """Each class for which an extension's `typeof` would have a say in the type of a value."""
    yield from type(value).__mro__
    if isinstance(value, tuple | Enum):
        for item in value if isinstance(value, tuple) else [value.value]:
            yield from _classes_in(item)


def on_inferred_attribute(frame: Any, original: Any, inference: Any, owner: Any, read: Any) -> Any:
    """An attribute is taken for a constant before any typing, as in `raise Errors.Missing`."""
    if isinstance(owner, ModuleType | type) and not (frame.is_numbas and is_released(owner)):
        guard = ModuleValue(owner, read.attr)
        frame.steps.append(Observed(guard, guard.evaluate()))
    return original(inference, owner, read)


def on_device_copy(frame: Any, original: Any, context: Any, val: Any) -> Any:
    """numba-cuda takes a function that was jitted for the CPU for a device function of its own."""
    kind = original(context, val)
    if isinstance(kind, types.Dispatcher) and kind.dispatcher is not val:
        frame.steps.append(Observed(TypeOf.of(val), kind))
    return kind


def on_inner_function(frame: Any, original: Any, expression: Any, func_ir: Any) -> Any:
    """A lambda or an inner function is passed on, and so is made a jitted function of its own."""
    function, outer = original(expression, func_ir), func_ir.func_id.func
    for position, code in enumerate(inner_code_of(outer.__code__)):
        if code is function.__code__ and not is_numbas(outer):
            parts = function.__qualname__, function.__defaults__, tuple(cells_of(function).values())
            frame.made[function] = InnerFunction(outer, position, *parts, id(function))
    return function


def on_type_name(frame: Any, original: Any, text: str) -> Any:
    """A text is taken for a type, as in `objmode(y="float32")`."""
    kind = original(text)
    frame.steps.append(Observed(TypeNamed(text), kind))
    return kind


def on_python_type(frame: Any, original: Any, registry: Any, annotation: Any) -> Any:
    """One of Python's types is taken for one of Numba's, as in `isinstance`."""
    kind = original(registry, annotation)
    if kind is not annotation:
        frame.steps.append(Observed(TypeFor(annotation), kind))
    return kind


def on_bytecode(frame: Any, original: Any, reader: Any, bytecode: Any) -> Any:
    """A function's bytecode is read, to be compiled or to be inlined."""
    if not is_numbas(function := reader.func_id.func):
        guard = Source(function, bool(getattr(ConfigStack.top_or_none(), "debuginfo", False)))
        frame.steps.append(Observed(guard, guard.evaluate()))
    elif function.__code__ is parallel.snt_check.__code__:
        frame.steps.append(Observed(ThreadLimit(), tuple(cells_of(function).values())))
    return original(reader, bytecode)


def on_use_of_scipy(frame: Any, original: Any, *args: Any) -> Any:
    """Numba's library insists on SciPy, or chooses its code by whether that is there."""
    frame.steps.append(Observed(HasSciPy(), HasSciPy().evaluate()))
    return original(*args)


def on_generator(frame: Any, original: Any, context: Any, kind: Any) -> Any:
    """A generator is advanced, perhaps one that came as an argument."""
    if not is_numbas(kind.gen_func):
        guard = Resumption(kind)
        frame.steps.append(Observed(guard, guard.evaluate()))
    return original(context, kind)


def on_library(frame: Any, original: Any, library: Any, *args: Any, **kws: Any) -> None:
    """A library of machine code is begun, as a part of this compile."""
    original(library, *args, **kws)
    frame.steps.append(Made(library))


def on_pickle(frame: Any, original: Any, value: Any) -> bytes:
    """An object is pickled into the code, as an exception is."""
    data = constants.claim(original(value), value)
    frame.steps.append(Pickled(data, value))
    return data


def on_warning(frame: Any, original: Any, warning: Any, *args: Any) -> None:
    """A warning is made."""
    original(warning, *args)
    callers = (each for each, _ in walk_stack(sys._getframe()))
    caller = next(each for each in callers if not _is_on_the_way_here(each))
    if caller.f_globals.get("__name__", "").startswith("numba."):
        FRAMES.warnings[str(warning)] = warned = Warned.of(warning, caller)
        frame.steps.append(warned)


def _is_on_the_way_here(caller: FrameType) -> bool:
    is_ours = caller.f_globals.get("__name__", "").startswith(
        ("numbaconf.cache.hooks", "numbaconf.patching")
    )
    return is_ours or isinstance(caller.f_locals.get("self"), Warning)
