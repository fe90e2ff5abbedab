"""The guards on third-party code generators and data models, which run them again.

A generator may bake in anything that Python can reach, so nothing short of running it shows what
it emits. A guard has it emit into a scratch function, in the setting that the compile gave it.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import environment, types

from numbaconf.cache import backends
from numbaconf.cache.frames import FRAMES
from numbaconf.cache.guards.emission import CleanUp, Emission
from numbaconf.cache.guards.host import StandIn
from numbaconf.cache.guards.kinds import Guard, ValueArgument
from numbaconf.cache.guards.listing import Mark
from numbaconf.cache.introspection import Unrunnable, behaviour_of, name_of, without_addresses
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.inheritance import Inheritance
from numbaconf.patching.provenance import is_released

Emit = Callable[[], Any]
# The attributes in which one compile's context differs from another's.
_OPTIONS = ("_boundscheck", "auto_parallel", "enable_debuginfo", "enable_nrt", "fastmath")
_SCRATCH_NUMBERS = itertools.count()  # A generator may tell modules apart by their names.
_CONVERSIONS = (  # A model's methods for the forms that a value takes.
    ("get_argument_type", "as_argument", "from_argument"),
    ("get_data_type", "as_data", "from_data"),
    ("get_return_type", "as_return", "from_return"),
)


# The ways to a generator. Each takes a context and a builder, and returns the call to capture.


def call(context: Any, builder: Any, key: Any, signature: Any, *values: Any) -> Emit:
    return partial(context.get_function(key, signature), builder, list(values))


def read(context: Any, builder: Any, name: str, kind: Any, value: Any) -> Emit:
    return partial(context.get_getattr(kind, name), context, builder, kind, value, name)


def assign(context: Any, builder: Any, name: str, signature: Any, *values: Any) -> Emit:
    return partial(context.get_setattr(name, signature), builder, values)


def cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Emit:
    return partial(context.cast, builder, value, source, target)


def constant(context: Any, builder: Any, kind: Any, value: Any) -> Emit:
    return partial(context.get_constant_generic, builder, kind, value)


def unbox(context: Any, builder: Any, kind: Any, value: Any) -> Emit:
    return partial(context.get_python_api(builder).to_native_value, kind, value)


def clean_up(context: Any, builder: Any, kind: Any, value: Any) -> Emit:
    mark = Mark(builder)
    return CleanUp(unbox(context, builder, kind, value)().cleanup, mark.values_since())


def box(context: Any, builder: Any, kind: Any, value: Any, method: str, has_objects: bool) -> Emit:
    """Boxing or reflection, which Numba gives the function's environment if there is one."""
    python, objects = context.get_python_api(builder), None
    if has_objects:
        pointer = builder.load(builder.alloca(python.pyobj))
        body = context.get_env_body(builder, pointer)
        objects = python.get_env_manager(context.environment, body, pointer)
    return partial(getattr(python, method), kind, value, objects)


class _Operand(NamedTuple):
    """An LLVM value that is known only as the code runs. One value may be passed twice."""

    number: int
    kind: Any
    real_class: type = ir.Value


@dataclass(unsafe_hash=True, repr=False)
class _Site:
    """What a generator can see of the function that it emits into."""

    options: tuple[tuple[str, Any], ...] = field(hash=False)
    error_model: type | None
    has_builder: bool
    is_in_try: bool
    is_in_entry_block: bool
    inheritance: Inheritance
    names: tuple[str, str] = field(compare=False)  # The function's, and its environment's.

    @classmethod
    def of(cls, context: Any, builder: Any) -> "_Site":
        options = tuple((name, vars(context)[name]) for name in _OPTIONS if name in vars(context))
        function, is_in_try = context.fndesc, bool(getattr(builder, "_in_try_block", None))
        names = (function.qualname, function.env_name) if function else ("", "")
        model, has_builder = context.error_model and type(context.error_model), builder is not None
        is_in_entry = hasattr(builder, "block") and builder.block is builder.function.blocks[0]
        return cls(options, model, has_builder, is_in_try, is_in_entry, Inheritance.now(), names)

    def rebuild(
        self, operands: Iterable[_Operand], slots: Sequence[int]
    ) -> tuple[Any, Any, list[Any]]:
        """A context and a builder like the compile's, and a value for each of these operands."""
        backend = backends.current()
        context = backend.descriptor.target_context.subtarget()
        context.fndesc = function = backend.declare(context, "scratch", types.none())
        function.qualname, function.env_name = self.names
        convention = getattr(function, "call_conv", None) or context.call_conv
        vars(context).update(self.options)
        context.error_model = self.error_model and self.error_model(convention)
        context.environment = environment.Environment({})
        context.environment.consts[:] = [None] * (max(slots, default=-1) + 1)
        kind = convention.get_function_type(types.none, ())
        module = context.create_module(f"scratch{next(_SCRATCH_NUMBERS)}")
        scratch = ir.Function(module, kind, "scratch")
        builder = ir.IRBuilder(scratch.append_basic_block())
        convention.init_call_helper(builder)
        if not self.is_in_entry_block:
            builder.branch(body := scratch.append_basic_block())
            builder.position_at_end(body)
        builder.alloca(ir.IntType(8))  # So that it shows if code is put ahead of earlier code.
        if self.is_in_try:
            builder._in_try_block = {"target": scratch.append_basic_block()}
        values = [StandIn(builder.block, each.kind, each.real_class) for each in operands]
        return context, builder if self.has_builder else None, values


@dataclass(eq=False, repr=False)
class Generated(Guard):
    """What does a third-party generator emit for a call, an attribute, a cast or boxing?"""

    way: Callable[..., Emit]
    arguments: tuple[Any, ...]
    site: _Site
    slots: tuple[int, ...] = ()

    @classmethod
    def of(cls, way: Callable[..., Emit], context: Any, builder: Any, *given: Any) -> "Generated":
        """The guard on a generator that a compile is about to run."""
        numbers = {id(each): number for number, each in enumerate(operands_among(given))}
        arguments = tuple(
            _Operand(numbers[id(each)], each.type, type(each))
            if id(each) in numbers
            else _portable(each)
            for each in given
        )
        return cls(way, arguments, _Site.of(context, builder))

    @property
    def label(self) -> str:
        subject = ValueArgument.open(self.arguments[0])
        name = name_of(getattr(subject, "typing_key", subject))
        return f"the code that an extension generates for {name}"

    def evaluate(self) -> Any:
        frame, emission = FRAMES.stack[-1], Emission(self.slots)
        distinct = {each.number: each for each in self.arguments if type(each) is _Operand}
        context, builder, operands = self.site.rebuild(distinct.values(), self.slots)
        arguments = [
            operands[each.number] if type(each) is _Operand else ValueArgument.open(each)
            for each in self.arguments
        ]
        library = context.codegen().create_library("scratch")
        with (
            frame.evaluating(),
            self.site.inheritance.in_force(),
            context.push_code_library(library),
            tolerating(Exception),
        ):  # The compile that follows will meet it again.
            emission.run(context, builder, operands, self.way(context, builder, *arguments))
        return emission.value


@dataclass(eq=False, repr=False)
class TypeBehaviour(Guard):
    """What do a third-party type's properties and model give, and what are its methods?"""

    kind: Any

    @property
    def label(self) -> str:
        return f"the type {without_addresses(self.kind)}, or its model,"

    def evaluate(self) -> Any:
        values, methods = behaviour_of(self.kind)
        context, layout = backends.current().descriptor.target_context, None
        with tolerating(Exception):  # Some types never get as far as code.
            model = context.data_model_manager[self.kind]
            parts = getattr(model, "_fields", ()), tuple(model.traverse_types())
            layout = str(model.get_value_type()), parts
        conversions = layout and _has_own_methods(model) and _conversions_of(context, model)
        return values, bool(methods) and Unrunnable((self.kind, *methods)), layout, conversions


def operands_among(values: Sequence[Any]) -> list[Any]:
    """The distinct LLVM values, but for plain constants, which a generator may look into."""
    llvms = {id(each): each for each in values if isinstance(each, ir.Value)}
    return [each for each in llvms.values() if not _is_a_plain_constant(each)]


def _is_a_plain_constant(value: Any) -> bool:
    return type(value) is ir.Constant and "@" not in value.get_reference()


def _portable(value: Any) -> Any:
    """An argument in a form that can be compared, so that equal guards are evaluated once."""
    if isinstance(value, ir.Constant):
        return ValueArgument(str(value), value)
    is_comparable = isinstance(value, types.Type | str | bool) or hasattr(value, "return_type")
    return value if is_comparable else ValueArgument.by_identity(value)


def _has_own_methods(model: Any) -> bool:
    """Whether a model does more than list its fields for one of Numba's to work on."""
    bodies = (vars(each) for each in type(model).__mro__ if not is_released(each))
    own = (value for body in bodies for name, value in body.items() if name != "__init__")
    return any(callable(each) or isinstance(each, property) for each in own)


def _conversions_of(context: Any, model: Any) -> Any:
    """The code that a model's methods emit, or all that they reach if one cannot be run."""
    emission, site = Emission(slots=()), _Site.of(context, builder=True)
    with tolerating(Exception):
        context, builder, (value,) = site.rebuild([_Operand(0, model.get_value_type())], ())
        emission.run(context, builder, [value], partial(_exercise, model, builder, value))
        if not emission.refusal:
            return emission.value
    return Unrunnable([type(model)])


def _exercise(model: Any, builder: Any, value: Any) -> tuple[Any, ...]:
    """Put a value through each of a model's conversions, and through its fields."""
    results: list[Any] = [model.has_nrt_meminfo() and model.get_nrt_meminfo(builder, value)]
    for names in _CONVERSIONS:
        get_type, convert, convert_back = (getattr(model, name) for name in names)
        with tolerating(NotImplementedError):
            converted = convert(builder, value)
            results += [get_type(), converted, convert_back(builder, converted)]
    with tolerating(NotImplementedError):
        results.append(model.load_from_data_pointer(builder, builder.alloca(model.get_data_type())))
    results += [get(value) for _, get in model.traverse(builder)]
    for name in getattr(model, "_fields", ()):
        results.append(model.set(builder, value, model.get(builder, value, name), name))
    return tuple(results)
