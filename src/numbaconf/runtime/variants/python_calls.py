"""Runs a jitted function as Python when Python calls it, for `disable_jit` under `modules:`."""

from typing import Any

from numba.core.registry import CPUDispatcher

from numbaconf.runtime.variants.switch import CPU


def divert_calls(is_on: bool) -> None:
    """Have each call from Python ask us first, or stop that again, since it takes a microsecond.

    It must come before Numba's own dispatch, which refuses values such as an empty list.
    """
    if is_on:
        CPUDispatcher.__call__ = _call
    elif "__call__" in vars(CPUDispatcher):
        del CPUDispatcher.__call__


def runs_as_python(dispatcher: Any) -> bool:
    variant = CPU.for_caller()
    return bool(variant.modules and variant.options_for(dispatcher).get("disable_jit"))


def _call(dispatcher: Any, /, *arguments: Any, **keywords: Any) -> Any:
    target = _member_behind(dispatcher, arguments) or dispatcher
    if runs_as_python(target):
        return target.py_func(*arguments, **keywords)
    return super(CPUDispatcher, dispatcher).__call__(*arguments, **keywords)


def _member_behind(dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
    """The method or property of a jitclass, if Numba wrote this function for Python to reach it."""
    code = dispatcher.py_func.__code__
    if code.co_varnames[:1] != ("__numba_self_",):
        return None
    kind, name = arguments[0]._numba_type_, code.co_names[0]
    accessors = kind.jit_props.get(name, {})
    return kind.jit_methods.get(name) or accessors.get(
        "set" if code.co_name == "mutator" else "get"
    )
