"""Hooks into Numba's compiler, which write down each step that an entry will depend on.

This lists where each hook goes; `cache.hooks.calls` and `cache.hooks.values` hold them. Each
calls the original and appends to the steps of the frame on top. None changes the code that is made,
but for `on_implementation`. While no frame is recording, the original is called directly.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba.core import (
    base,
    codegen,
    consts,
    dispatcher,
    interpreter,
    serialize,
    sigutils,
    typeinfer,
    types,
    untyped_passes,
)
from numba.core.typing import context, templates
from numba.core.typing.asnumbatype import AsNumbaTypeRegistry
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc
from numba.stencils.stencilparfor import StencilPass

from numbaconf.cache.frames import FRAMES
from numbaconf.cache.hooks import calls, collisions, failures, values

Patch = tuple[Any, str, Any]  # An owner, the name of an attribute, and its new value.


def patches() -> list[Patch]:
    """Every hook, not yet installed. Raises `AttributeError` if Numba lacks one of the names."""
    ufuncs = [each for each in (DUFunc, GUFunc) if hasattr(each, "find_ewise_function")]
    hooks: list[Patch] = [
        (types.BaseFunction, "get_call_type", calls.on_function_call),
        (types.BaseFunction, "get_impl_key", calls.on_implementation),
        (types.BoundFunction, "get_call_type", calls.on_method_call),
        (types.Dispatcher, "get_call_type", calls.on_jitted_call),
        (dispatcher.Dispatcher, "get_compile_result", calls.on_jitted_value),
        (dispatcher.Dispatcher, "get_function_type", calls.on_choice),
        (types.UndefinedFunctionType, "get_call_type", calls.on_call_of_a_choice),
        (types.UndefinedFunctionType, "get_precise", calls.on_type_of_a_choice),
        *((each, "find_ewise_function", calls.on_ufunc_loop) for each in ufuncs),
        (serialize, "dumps", values.on_pickle),
        (AsNumbaTypeRegistry, "try_infer", values.on_python_type),
        (base.BaseContext, "get_generator_impl", values.on_generator),
        (sigutils, "_parse_signature_string", values.on_type_name),
        (untyped_passes, "convert_code_obj_to_function", values.on_inner_function),
        (StencilFunc, "__init__", values.on_inner_stencil),
        (StencilFunc, "_stencil_wrapper", values.on_serial_stencil),
        (StencilPass, "_replace_stencil_accesses", values.on_parallel_stencil),
        (typeinfer.TypeInferer, "unify", collisions.on_types_inferred),
    ]
    own = patches_for(templates, context, interpreter, consts, base, codegen.CPUCodeLibrary)
    return [*own, *map(as_patch, hooks)]


def patches_for(
    templates: Any, context: Any, interpreter: Any, consts: Any, base: Any, library: type
) -> list[Patch]:
    """The hooks in those of Numba's modules that numba-cuda has its own copies of."""
    overloads = templates._OverloadFunctionTemplate
    hooks: list[Patch] = [
        (context.BaseContext, "_resolve_builtin_function_type", calls.on_builtin_call),
        (templates.FunctionTemplate, "get_impl_key", calls.on_template_won),
        (templates._IntrinsicTemplate, "get_impl_key", calls.on_template_won),
        (overloads, "get_impl_key", calls.on_template_won),
        (overloads, "_get_impl", calls.on_overload_body),
        (templates._IntrinsicTemplate, "generic", calls.on_intrinsic_typer),
        (context.CallFrame, "add_return_type", calls.on_recursive_call),
        (context.BaseContext, "find_matching_getattr_template", values.on_attribute),
        (context.BaseContext, "resolve_setattr", values.on_assigned_attribute),
        (context.BaseContext, "resolve_module_constants", values.on_module_value),
        (context.BaseContext, "resolve_value_type", values.on_value),
        (interpreter.Interpreter, "interpret", values.on_bytecode),
        (consts.ConstantInference, "_infer_getattr", values.on_inferred_attribute),
        (base.BaseContext, "get_function", values.on_lowering),
        (base.BaseContext, "get_getattr", values.on_attribute_lowering),
        (base.BaseContext, "get_setattr", values.on_assignment_lowering),
        (library, "__init__", values.on_library),
    ]
    if hasattr(context.CallStack, "lookup_resolve_cache"):  # Older releases have no such memory.
        hooks.append((context.BaseContext, "resolve_function_type", failures.on_any_call))
    return list(map(as_patch, hooks))


def as_patch(hook: Patch) -> Patch:
    """The patch that makes a method call a hook while a frame is recording."""
    owner, name, function = hook
    return owner, name, _hooked(getattr(owner, name), function)


def _hooked(original: Any, hook: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        stack = FRAMES.stack
        if stack and stack[-1].steps is not None:
            if kwargs:  # So that a hook need not give its parameters the names that Numba does.
                given = inspect.signature(original).bind(*args, **kwargs)
                args, kwargs = given.args, given.kwargs
            return hook(stack[-1], original, *args, **kwargs)
        return original(*args, **kwargs)

    return hooked
