"""The hooks that note each call that Numba types, and which template resolved it.

`cache.hooks` installs them. Each is given the frame on top, the method that it stands in
for, and that method's own arguments. Its docstring says what Numba is doing when it runs.
"""

from typing import Any

from numba.core import (
    cpu_options,
    dispatcher,
    types,
)
from numba.stencils.stencil import StencilFunc

from numbaconf.cache.frames import Refusal, Used
from numbaconf.cache.guards.extensions import topic_of
from numbaconf.cache.guards.kinds import (
    Call,
    CompiledFor,
    FirstSignature,
    Loop,
    Observed,
    OnlySignature,
    Route,
)
from numbaconf.cache.guards.resolution import Resolution, template_name, with_only
from numbaconf.cache.hooks.failures import remembering_failures
from numbaconf.cache.introspection import Constants, name_of
from numbaconf.cache.keys.compilers import compiler_for, format_flags
from numbaconf.patching.inheritance import Inheritance
from numbaconf.patching.provenance import has_third_party_code, is_numbas

_TYPERS_STEPS: dict[type, dict[Any, list[Any]]] = {}  # By template, and then by arguments.
_NEVER_INLINE = cpu_options.InlineOptions("never")


@remembering_failures
def on_function_call(
    frame: Any, original: Any, callee: Any, context: Any, args: Any, kws: Any
) -> Any:
    """A call of anything that has templates: np.sum, an operator, an overload or an intrinsic."""
    start, signature = len(frame.steps), None
    try:
        frame.winner = None
        if signature := original(callee, context, args, kws):
            frame.chosen[callee, signature.args] = callee._impl_keys[signature.args]
        return signature
    finally:
        winner = frame.winner if signature else None
        _note_call(frame, start, callee, "function", args, kws, winner, signature)


def on_implementation(frame: Any, original: Any, callee: Any, signature: Any) -> Any:
    """The code for such a call is looked up. It gets what this compile chose when it typed it.

    Numba would give it what any compile chose last. That may be a callee with another `fastmath`,
    so the code would depend on whether the callee was compiled just now.
    """
    return frame.chosen.get((callee, signature.args), original(callee, signature))


def on_builtin_call(frame: Any, original: Any, context: Any, key: Any, args: Any, kws: Any) -> Any:
    """A call of one of Numba's internal operations, such as "getiter" or "static_getitem"."""
    start, signature, winner = len(frame.steps), None, None
    try:
        for template in context._functions.get(key, ()):
            if (signature := original(with_only(template, key), key, args, kws)) is not None:
                winner = template
                break
        return signature
    finally:
        if not isinstance(key, types.Type) or key in context._functions:
            _note_call(frame, start, key, "builtin", args, kws, winner, signature)


def _note_call(
    frame: Any, start: int, callee: Any, route: Route, args: Any, kws: Any, winner: Any, result: Any
) -> None:
    """Note a guard if third-party code resolved a call, and otherwise a resolution guard.

    A guard goes ahead of the steps that were taken to resolve it, which may need its value.
    """
    call = Call.of(callee, args, kws, route)
    key = callee.typing_key if route == "function" else callee
    if isinstance(key, StencilFunc) and key in frame.made:
        return  # Its kernel is a part of this function, and so are the steps that typed it.
    topic = topic_of(key)
    body = frame.body if hasattr(winner, "_build_impl") else None
    is_third_party = winner and (
        has_third_party_code(type(winner)) or (body and not is_numbas(body.py_func))
    )
    if topic and not is_third_party and (winner or not result):
        name = winner and template_name(winner)
        frame.steps.append(Resolution(topic, route, call.arguments, call.keywords, name))
        return
    if body:
        code = body.py_func, type(winner)._inline, tuple(body.overloads.values())
        value: Any = template_name(winner), *code, result.return_type
    elif hasattr(winner, "_definition_func"):  # An intrinsic.
        generator = winner.get_impl_key(result)  # A third-party one has a guard of its own.
        value = _with_defaults(result), is_numbas(generator) and generator
    else:
        value = _with_defaults(result) if is_third_party else result
    if is_third_party and not body:
        frame.forget_guards_since(start)
    frame.steps.insert(start, Observed(call, value))


def _with_defaults(signature: Any) -> tuple[Any, ...]:
    """A signature, and its default arguments. Numba makes constants of them without typing them."""
    parameters = signature.pysig.parameters.values() if signature and signature.pysig else ()
    defaults = tuple(each.default for each in parameters if each.default is not each.empty)
    return signature, Constants(defaults)


def on_template_won(frame: Any, original: Any, template: Any, signature: Any) -> Any:
    """A template has resolved a call. Numba asks only that one for its implementation's key."""
    frame.winner, frame.body = template, vars(template).get("_numbaconf_body")
    return original(template, signature)


@remembering_failures
def on_overload_body(frame: Any, original: Any, template: Any, args: Any, kws: Any) -> Any:
    """An overload is run, and the function that it returns is compiled or loaded."""
    start, body = len(frame.steps), None
    if frame.is_evaluating:  # What the inlined body needs is among the guards that follow.
        template._inline = _NEVER_INLINE
    try:
        body, arguments = original(template, args, kws)
    finally:
        is_third_party = has_third_party_code(type(template)) or (
            body and not is_numbas(body.py_func)
        )
        if is_third_party:
            frame.forget_guards_since(start)
    if not is_third_party:
        _repeat_typers_steps(frame, start, template, args, kws)
    template._numbaconf_body = body
    frame.bodies.add(body)
    return body, arguments


def on_intrinsic_typer(frame: Any, original: Any, template: Any, args: Any, kws: Any) -> Any:
    """An intrinsic's typing function is run, or its earlier result is looked up."""
    start = len(frame.steps)
    signature = original(template, args, kws)
    if not has_third_party_code(type(template)):
        _repeat_typers_steps(frame, start, template, args, kws)
    return signature


def _repeat_typers_steps(frame: Any, start: int, template: Any, args: Any, kws: Any) -> None:
    """Give this frame the steps that one of Numba's typing functions took when it really ran.

    Numba runs such a function once for each set of arguments, and then remembers the result. Every
    later caller depends on what it found out too, as on whether a type has an attribute.
    """
    kind, key = type(template), (tuple(args), tuple(dict(kws or ()).items()))
    if steps := [step for step in frame.steps[start:] if type(step) is not Used]:
        _TYPERS_STEPS.setdefault(kind, {})[key] = steps
    elif kind in _TYPERS_STEPS:
        frame.steps += _TYPERS_STEPS[kind].get(key, ())


@remembering_failures
def on_jitted_call(
    frame: Any, original: Any, callee: Any, context: Any, args: Any, kws: Any
) -> Any:
    """A call of a jitted function, which is compiled or loaded for these types."""
    function, result, signature = callee.dispatcher, None, None
    is_a_body = function in frame.bodies  # The overload's own guard covers it.
    try:
        if (signature := original(callee, context, args, kws)) is not None:
            result = function.overloads.get(signature.args)
        return signature
    finally:
        if isinstance(function, dispatcher.LiftedCode):
            pass  # An objmode block, which the key of its function covers.
        elif is_numbas(function.py_func):
            flags = None if is_a_body else format_flags(compiler_for(function).flags())
            frame.steps += [Used(result.library, flags)] if result else []
        elif not is_a_body:
            frame.steps.append(Observed(Call.of(callee, args, kws), (signature, result)))


def on_method_call(
    frame: Any, original: Any, callee: Any, context: Any, args: Any, kws: Any
) -> Any:
    """A call of a method. One from `overload_method` goes on as a call of a function."""
    start, signature = len(frame.steps), None
    try:
        signature = original(callee, context, args, kws)
        return signature
    finally:
        if not hasattr(callee.template, "_overload_func") and has_third_party_code(callee.template):
            frame.steps.insert(
                start, Observed(Call.of(callee, args, kws), _with_defaults(signature))
            )


def on_jitted_value(frame: Any, original: Any, function: Any, signature: Any) -> Any:
    """A jitted function is compiled or loaded for a signature, as when it is passed as a value."""
    result = None
    try:
        result = original(function, signature)
        return result
    finally:
        frame.steps.append(Observed(CompiledFor(function, signature, Inheritance.now()), result))


def on_choice(frame: Any, original: Any, function: Any) -> Any:
    """A jitted function shares a variable or a tuple with others, as in `f if fast else g`."""
    kind = original(function)
    frame.steps.append(Observed(OnlySignature(function), kind))
    return kind


def on_call_of_a_choice(
    frame: Any, original: Any, choice: Any, inference: Any, args: Any, kws: Any
) -> Any:
    """Such a variable is called before it has a signature, so one of its functions is compiled."""
    signature = original(choice, inference, args, kws)
    if function := next(iter(choice.dispatchers), None):  # Make it a call that a hook sees.
        types.Dispatcher(function).get_call_type(inference.context, args, kws)
    return signature


def on_type_of_a_choice(frame: Any, original: Any, choice: Any) -> Any:
    """Such a variable takes its signature from the first of its functions that has one."""
    for guard in map(FirstSignature, choice.dispatchers):
        frame.steps.append(Observed(guard, signature := guard.evaluate()))
        if signature is not None:
            break
    return original(choice)


def on_ufunc_loop(frame: Any, original: Any, ufunc: Any, arguments: Any) -> Any:
    """A ufunc's loop is chosen for some element types."""
    signature, result = original(ufunc, arguments)
    if result is not None:  # Otherwise Numba compiles the loop, and looks again.
        frame.steps.append(Observed(Loop(ufunc, tuple(arguments)), result))
    return signature, result


def on_recursive_call(frame: Any, original: Any, called: Any, return_type: Any) -> Any:
    """A call of a function whose own typing has not finished."""
    if called.func_id.func is not getattr(frame.owner, "py_func", None) or (
        tuple(called.args) != frame.arguments
    ):
        name = name_of(called.func_id.func)
        frame.steps.append(Refusal(f"it is part of a recursion that begins in {name}"))
    return original(called, return_type)
