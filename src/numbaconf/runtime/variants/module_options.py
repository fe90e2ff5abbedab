"""Compiles a function with its options from `modules:`, and keeps them from all other code.

Numba passes options on in two ways. A callee inherits `fastmath` and `error_model` from its first
caller, so we show it the caller as it would be without the section. And the code of overloads and
helpers is shared, so a function with options gets copies of its own. Those of Numba's library, such
as `np.sum`, count as a part of that function, as they do for an option in the decorator.
"""

import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from numba.core.targetconfig import ConfigStack

from numbaconf.patching import boundscheck
from numbaconf.patching.inheritance import Inheritance
from numbaconf.patching.provenance import is_numbas
from numbaconf.patching.table import MODULE_OPTIONS
from numbaconf.runtime.module_keys import function_of
from numbaconf.runtime.variants.switch import Variant

_INHERITED = {"fastmath": False, "error_model": "python"}  # With Numba's defaults.


class _Scope(NamedTuple):
    """The compile of a function that has options."""

    owner: Any
    options: Mapping[str, Any]  # As a decorator takes them.
    replaced: Mapping[str, Any]  # What a callee would inherit, were it not for those.
    memos: dict[Any, dict[Any, Any]]  # Its own overloads and helpers.


class _Current(threading.local):
    scope: _Scope | None = None


_CURRENT = _Current()


@cache
def install() -> bool:
    """Make ready for the first options. Returns whether this release of Numba allows them."""
    return MODULE_OPTIONS.install(
        {
            "enable_boundscheck": boundscheck.ENABLE_BOUNDSCHECK,
            "find_overload": _find_overload,
            "find_helper": _find_helper,
            "lift": _lift,
            "compile_lifted": _compile_lifted,
        }
    )


def given_to(owner: Any) -> Mapping[str, Any]:
    """The options of a compiler that is at work under `with_own_options`."""
    scope = _CURRENT.scope
    return scope.options if scope and scope.owner is owner else {}


def without_callers_options(owner: Any, compile: Callable[..., Any], *arguments: Any) -> Any:
    """Run a compile as it would be if the function that needs it had no options from us."""
    if (scope := _CURRENT.scope) is None:
        return compile(*arguments)
    own = _core_of(owner).targetoptions
    if is_numbas(function_of(owner)) and own.get("no_cpython_wrapper"):  # An overload's body.
        replaced = {name: own.get(name, value) for name, value in scope.replaced.items()}
        return _run_in(scope._replace(replaced=replaced), compile, *arguments)
    inheritance = Inheritance.now()
    flags = inheritance.flags and inheritance.flags.copy()
    for name, value in scope.replaced.items() if flags else ():
        setattr(flags, name, value)
    with inheritance._replace(flags=flags).in_force():
        return _run_in(None, compile, *arguments)


def with_own_options(
    variant: Variant, owner: Any, compile: Callable[..., Any], *arguments: Any
) -> Any:
    """Run a compile with the options that a variant has for the function."""
    options = {
        name: set(value) if isinstance(value, tuple) else value
        for name, value in variant.options_for(owner).items()
        if name != "disable_jit"
    }
    if not options:
        return compile(*arguments)
    core, callers = _core_of(owner), ConfigStack.top_or_none()
    replaced = {
        name: core.targetoptions.get(name, getattr(callers, name, default))
        for name, default in _INHERITED.items()
        if name in options
    }
    memos = variant.private_memos.setdefault(ascii((options, replaced)), {})
    before = {
        name: vars(core)[name] for name in vars(core).keys() & {"targetoptions", "_failed_cache"}
    }
    try:
        core.targetoptions, core._failed_cache = core.targetoptions | options, {}
        return _run_in(_Scope(owner, options, replaced, memos), compile, *arguments)
    finally:
        vars(core).update(before)


def _core_of(owner: Any) -> Any:
    return getattr(owner, "_compiler", owner)


def _run_in(scope: _Scope | None, function: Callable[..., Any], /, *args: Any, **kws: Any) -> Any:
    before = _CURRENT.scope, boundscheck.FORCED.value
    try:
        _CURRENT.scope = scope
        boundscheck.FORCED.value = scope.options.get("boundscheck") if scope else None
        return function(*args, **kws)
    finally:
        _CURRENT.scope, boundscheck.FORCED.value = before


def _lift(original: Any, loop: Any, *arguments: Any, **options: Any) -> None:
    """Remember the options for a loop that object mode sets aside, to compile at its first run."""
    original(loop, *arguments, **options)
    loop.numbaconf_scope = _CURRENT.scope


def _compile_lifted(original: Any, loop: Any, signature: Any) -> Any:
    return _run_in(vars(loop).get("numbaconf_scope"), original, loop, signature)


def _find_overload(original: Any, template: Any, *arguments: Any) -> Any:
    kind, scope, before = type(template), _CURRENT.scope, template._impl_cache
    try:
        template._impl_cache = scope.memos.setdefault(kind, {}) if scope else kind._impl_cache
        return original(template, *arguments)
    finally:
        template._impl_cache = before


def _find_helper(original: Any, context: Any, *args: Any, **kws: Any) -> Any:
    if (scope := _CURRENT.scope) is None:
        return original(context, *args, **kws)
    # By what the context passes on, since a library's function may have options of its own.
    inherited = ascii((context.fastmath, context.enable_boundscheck))
    context = context.subtarget(cached_internal_func=scope.memos.setdefault(inherited, {}))
    return _run_in(scope._replace(replaced={}), original, context, *args, **kws)
