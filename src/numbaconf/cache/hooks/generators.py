"""The hooks that notice a third-party code generator, and capture what it emits.

They are called as those of `cache.hooks.calls` are. Only the outermost generator gets a guard,
since running that again also runs any that it calls.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from numba.core import pythonapi, types
from numba.core.types import misc

from numbaconf.cache.frames import Made, Pickled, Refusal
from numbaconf.cache.guards import generators
from numbaconf.cache.guards.emission import CleanUp, Emission
from numbaconf.cache.guards.extensions import topic_of
from numbaconf.cache.guards.generators import Generated, operands_among
from numbaconf.cache.guards.kinds import Observed
from numbaconf.cache.guards.listing import Mark
from numbaconf.cache.hooks.containment import record
from numbaconf.cache.hooks.helpers import origin_of
from numbaconf.cache.introspection import is_type
from numbaconf.cache.keys.parts import of_wrapper
from numbaconf.cache.serialize.constants import as_claimed
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.provenance import cells_of, is_released

_KEY = "_numbaconf_key"  # On what Numba has found for a call, if that is third-party code.


def on_lowering(frame: Any, original: Any, context: Any, fn: Any, sig: Any, *rest: Any) -> Any:
    """A call's generator is looked up, which an extension of its topic may supply."""
    frame.steps += filter(None, [topic_of(getattr(fn, "typing_key", fn))])
    found = original(context, fn, sig, *rest)
    if _is_third_party(found._callable.func):
        key = fn.get_impl_key(found._sig) if isinstance(fn, types.Callable) else fn
        # An intrinsic's key is its generator, which is made anew each time that it is typed.
        vars(found).setdefault(_KEY, fn if key is found._callable.func else key)
    return found


def on_call(frame: Any, original: Any, found: Any, builder: Any, values: Any, *loc: Any) -> Any:
    """That generator is run."""
    emit = partial(original, found, builder, values, *loc)
    if _KEY not in vars(found):
        return emit()
    arguments = vars(found)[_KEY], found._sig, *values
    return _capture(frame, emit, generators.call, found._context, builder, *arguments)


def on_attribute_lowering(frame: Any, original: Any, context: Any, kind: Any, name: str) -> Any:
    """An attribute's generator is looked up, which an extension may supply."""

    def on_read(frame: Any, original: Any, context: Any, builder: Any, *given: Any) -> Any:
        emit = partial(original, context, builder, *given)
        return _capture(frame, emit, generators.read, context, builder, name, *given[:2])

    frame.steps.append(f".{name}")
    found = original(context, kind, name)
    is_a_module = isinstance(kind, misc.Module)  # Its attribute is a constant.
    return found if is_a_module or not _is_third_party(found) else partial(record, on_read, found)


def on_assignment_lowering(frame: Any, original: Any, context: Any, name: str, sig: Any) -> Any:
    """The generator that assigns an attribute is looked up, which an extension may supply."""

    def on_assign(frame: Any, original: Any, builder: Any, values: Any) -> Any:
        emit = partial(original, builder, values)
        return _capture(frame, emit, generators.assign, context, builder, name, sig, *values)

    frame.steps.append(f".{name}")
    found = original(context, name, sig)
    return partial(record, on_assign, found) if _is_third_party(found) else found


def on_cast(frame: Any, original: Any, context: Any, builder: Any, value: Any, *kinds: Any) -> Any:
    """A value is converted from one type to another."""
    emit = partial(original, context, builder, value, *kinds)
    if kinds[0] == kinds[1] or not _is_third_party(_selected(context._casts, kinds)):
        return emit()
    return _capture(frame, emit, generators.cast, context, builder, *kinds, value)


def on_constant(
    frame: Any, original: Any, context: Any, builder: Any, kind: Any, value: Any
) -> Any:
    """A Python value is made a constant."""
    emit, frame.lowering = partial(original, context, builder, kind, value), (kind, value)
    if not _is_third_party(_selected(context._get_constants, (kind,))):
        return emit()
    return _capture(frame, emit, generators.constant, context, builder, kind, value)


def on_unboxing(frame: Any, original: Any, python: Any, kind: Any, value: Any) -> Any:
    """A Python object is converted, perhaps with some code to clean up after the call."""
    emit = partial(original, python, kind, value)
    if frame.emission or not _is_third_party(pythonapi._unboxers.lookup(type(kind))):
        return emit()

    def on_clean_up(earlier: list[Any], frame: Any, original: Any) -> Any:
        return _capture(frame, CleanUp(original, earlier), generators.clean_up, *arguments)

    arguments, mark = (python.context, python.builder, kind, value), Mark(python.builder)
    native = _capture(frame, emit, generators.unbox, *arguments)
    if native.cleanup:
        native.cleanup = partial(record, partial(on_clean_up, mark.values_since()), native.cleanup)
    return native


def on_boxing(frame: Any, original: Any, python: Any, *given: Any) -> Any:
    """A value is made a Python object."""
    return _box(frame, original, python, pythonapi._boxers, "from_native_value", *given)


def on_reflection(frame: Any, original: Any, python: Any, *given: Any) -> Any:
    """The changes to a value are copied back to the Python object that it came from."""
    return _box(frame, original, python, pythonapi._reflectors, "reflect_native_value", *given)


def _box(
    frame: Any,
    original: Any,
    python: Any,
    table: Any,
    method: str,
    kind: Any,
    value: Any,
    objects: Any = None,
) -> Any:
    emit, frame.lowering = partial(original, python, kind, value, objects), (kind, None)
    if not _is_third_party(table.lookup(type(kind))):
        return emit()
    arguments = kind, value, method, objects is not None
    return _capture(frame, emit, generators.box, python.context, python.builder, *arguments)


# What a generator hands to Numba while it runs


def on_pickled_object(frame: Any, original: Any, python: Any, value: Any) -> Any:
    if frame.emission:
        return frame.emission.pickle(value, partial(original, python))
    return original(python, value)


def on_kept_object(frame: Any, original: Any, objects: Any, value: Any) -> Any:
    if frame.emission:
        return frame.emission.keep(value, partial(original, objects))
    return original(objects, value)


def on_helper_call(frame: Any, original: Any, *given: Any) -> Any:
    """Numba compiles a helper and emits a call of it, without handing out the compiled code."""
    if not (emission := frame.emission):
        return original(*given)
    emission.is_calling_a_helper = True
    try:
        return original(*given)
    finally:
        emission.is_calling_a_helper = False


def on_helper(frame: Any, original: Any, context: Any, builder: Any, *given: Any) -> Any:
    """A helper is compiled. A generator that asks for one may keep it, so it gets real code."""
    compile = partial(original, context, builder, *given)
    if not (frame.emission and frame.emission.is_calling_a_helper):
        return compile()
    return frame.emission.helper(context, origin_of(context, *given[:4]), compile)


def on_linked_library(frame: Any, original: Any, library: Any, other: Any) -> None:
    original(library, other)
    if frame.emission:
        frame.emission.link(other)


def on_linked_code(frame: Any, original: Any, library: Any, code: Any) -> None:
    """A module of IR is added to a library, or for a kernel, a file."""
    if frame.emission:
        frame.emission.note(str(code) if hasattr(code, "as_bitcode") else code)
    original(library, code)


def _capture(
    frame: Any, emit: Callable[[], Any], way: Any, context: Any, builder: Any, *given: Any
) -> Any:
    """Run a generator, and note the guard that will run it again."""
    if frame.emission or frame.is_evaluating:
        return emit()
    guard, emission, start = (
        Generated.of(way, context, builder, *given),
        Emission(),
        len(frame.steps),
    )
    try:
        return emission.run(context, builder, operands_among(given), emit)
    finally:
        frame.forget_guards_since(start)
        frame.steps[start:] = map(_with_frozen_value, frame.steps[start:])
        frame.steps.insert(
            start, Observed(replace(guard, slots=(*emission.slots,)), emission.value)
        )
        frame.steps += map(Made, emission.raw_libraries)
        frame.has_static_variables |= emission.has_static_variables
        if emission.refusal:
            frame.steps.append(Refusal(emission.refusal, is_for_numbas_too=True))


def _with_frozen_value(step: Any) -> Any:
    return step._replace(value=as_claimed(step.data)) if type(step) is Pickled else step


def _selected(selector: Any, kinds: tuple[Any, ...]) -> Any:
    with tolerating(Exception):  # Numba says what is missing, if it comes to that.
        return selector.find(kinds)
    return None


def _is_third_party(generator: Any, depth: int = 4) -> bool:
    """Whether a generator is third-party code, or is a released wrapper around some."""
    if not is_released(generator if isinstance(generator, FunctionType) else type(generator)):
        return True
    inner = (each for each in _held_by(generator) if callable(each)) if depth else ()
    wrapped = (each for each in inner if not isinstance(each, type) and not is_type(each))
    return any(_is_third_party(each, depth - 1) for each in wrapped)


def _held_by(wrapper: Any) -> Iterable[Any]:
    """What a closure, a method or one of the wrappers of `functools` may pass its work on to."""
    if isinstance(wrapper, FunctionType):  # One from `singledispatch` has a registry.
        return *cells_of(wrapper).values(), *vars(wrapper).get("registry", {}).values()
    if isinstance(wrapper, partial):
        return wrapper.func, *wrapper.args, *wrapper.keywords.values()
    return of_wrapper(wrapper)
