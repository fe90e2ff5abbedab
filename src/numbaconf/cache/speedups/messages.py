"""Has Python format the error messages of Numba's library, when the error is raised.

A message such as f"axis {axis} is out of bounds" makes Numba compile its string functions. That
takes longer than most programs' own code, and every `a[:] = b` has such a message. Here the code
raises the same exception with the bare numbers, which become the same text on the way to Python.
"""

import operator
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, ir, ir_utils, types
from numba.core.cpu import CPUContext

from numbaconf.patching.provenance import is_numbas

_SHAPE_ERROR = "ol_raise_with_shape_context_cpu."  # It builds its message in several statements.


class _Template(str):
    """As the first argument of a raise, a format string for the others."""


class _Message(types.Type):
    """The type of a structure of values that Python gets as one string."""

    def __init__(self, template: str, fields: tuple[Any, ...]) -> None:
        super().__init__(f"Message({template!a}, {fields})")
        self.template, self.fields = template, fields


def rewrite_raises(is_on: Callable[[], bool], original: Any, step: Any, state: Any) -> bool:
    """Take the formatting out of a library function, once Numba has found its dynamic raises."""
    has_any: bool = original(step, state)
    function = state.func_ir.func_id.func
    if has_any and is_on() and is_numbas(function) and isinstance(state.targetctx, CPUContext):
        blocks = state.func_ir.blocks
        if function.__qualname__.startswith(_SHAPE_ERROR):
            _keep_only_the_raise(blocks, function, state.args)
        else:
            for block in blocks.values():
                _drop_f_string(block)
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
    return has_any


def _keep_only_the_raise(blocks: dict[int, Any], function: Any, shapes: Any) -> None:
    """Rewrite a function of shapes that always raises. Given fields, it raises its own template."""
    fields = [
        [f"{{{argument}[{axis}]}}" for axis in range(len(shape))]
        for argument, shape in enumerate(shapes)
    ]
    try:
        function(*fields)
    except ValueError as error:
        first, entry = min(blocks.items())
        [old] = [raises for each in blocks.values() for raises in each.find_insts(ir.DynamicRaise)]
        entry.body = [each for each in entry.find_insts(ir.Assign) if type(each.value) is ir.Arg]
        arguments = _Template(error), *(each.target for each in entry.body)
        entry.append(ir.DynamicRaise(old.exc_class, arguments, old.loc))
        blocks.clear()
        blocks[first] = entry


def _drop_f_string(block: Any) -> None:
    """If a block ends by raising an f-string, have it raise the template and the values."""
    raises = block.terminator
    if not isinstance(raises, ir.DynamicRaise) or [*map(type, raises.exc_args)] != [ir.Var]:
        return
    assignments: Any = {each.target.name: each for each in block.find_insts(ir.Assign)}
    template, values, rewrites = "", [], []
    pending = list(raises.exc_args)  # The parts of the message, with the first on top.
    while pending:
        assignment = assignments.get(pending.pop().name)
        match value := assignment and assignment.value:
            case ir.Const(value=str(text)):
                template += text.replace("{", "{{").replace("}", "}}")
            case ir.Var():
                pending.append(value)
            case ir.Expr(op="binop") if value.fn is operator.add:
                pending += value.rhs, value.lhs
                rewrites.append((assignment, ir.Const("", value.loc)))
            case ir.Expr(op="call") if _is_str(assignments.get(value.func.name)):
                template += "{}"
                values.append(assignment.target)
                rewrites.append((assignment, *value.args))
            case _:  # This part is made in some other way, or in another block.
                return
    for assignment, value in rewrites:
        assignment.value = value
    raises.exc_args = _Template(template), *values


def _is_str(assignment: Any) -> bool:
    value = assignment and assignment.value
    return isinstance(value, ir.Global) and value.value is str


def set_exception(
    original: Any, convention: Any, builder: Any, kind: Any, values: Any, kinds: Any, **place: Any
) -> None:
    """Raise a template and its values as one argument, of a type that `box` knows."""
    if values and isinstance(values[0], _Template):
        kinds = (_Message(values[0], kinds[1:]),)
        values = (cgutils.make_anonymous_struct(builder, values[1:]),)
    original(convention, builder, kind, values, kinds, **place)


def box(original: Any, python: Any, kind: Any, value: Any, env_manager: Any = None) -> Any:
    """Write the code that turns a message into a string of Python's."""
    if not isinstance(kind, _Message):
        return original(python, kind, value, env_manager)
    characters = python.context.insert_const_string(python.module, kind.template)
    template = python.string_from_string(characters)
    fields = [
        original(python, field, python.builder.extract_value(value, index), env_manager)
        for index, field in enumerate(kind.fields)
    ]
    format = python.object_getattr_string(template, "format")
    text = python.call_function_objargs(format, fields)
    for each in (template, format, *fields):
        python.decref(each)
    return text
