"""Runs a jitted function as Python when Python calls it, for `disable_jit` under `modules:`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from numba.core.dispatcher import OmittedArg

from numbaconf.runtime.variants.switch import CPU


def runs_as_python(dispatcher: Any) -> bool:
    variant = CPU.for_caller()
    return bool(variant.modules and variant.options_for(dispatcher).get("disable_jit"))


def python_for(dispatcher: Any, values: tuple[Any, ...]) -> Callable[..., Any] | None:
    """What is to take a call in the place of compiled code, if anything."""
    if not CPU.for_caller().modules:
        return None
    target = _member_behind(dispatcher, values) or dispatcher
    if not runs_as_python(target):
        return None
    return partial(_call, target.py_func, dispatcher._compiler.pysig)


def python_or(original: Any, dispatcher: Any, *values: Any) -> Any:
    """Stands in for `_compile_for_args`, which returns what a call is to run."""
    return python_for(dispatcher, values) or original(dispatcher, *values)


def _member_behind(dispatcher: Any, values: tuple[Any, ...]) -> Any:
    """The method or property of a jitclass, if Numba wrote this function for Python to reach it."""
    code = dispatcher.py_func.__code__
    if code.co_varnames[:1] != ("__numba_self_",):
        return None
    kind, name = values[0]._numba_type_, code.co_names[0]
    accessors = kind.jit_props.get(name, {})
    return kind.jit_methods.get(name) or accessors.get(
        "set" if code.co_name == "mutator" else "get"
    )


def _call(function: Callable[..., Any], signature: inspect.Signature, *values: Any) -> Any:
    """Call a function with arguments that Numba has folded into one for each parameter."""
    filled = (each.value if type(each) is OmittedArg else each for each in values)
    given: Any = dict(zip(signature.parameters, filled, strict=True))
    bound = inspect.BoundArguments(signature, given)
    return function(*bound.args, **bound.kwargs)
