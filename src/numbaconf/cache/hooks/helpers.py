"""The hooks for code that is linked into its callers: the helpers that lowerings compile."""

from typing import Any

from numbaconf.cache.frames import FRAMES, Frame, Refusal, run_in
from numbaconf.cache.guards.builds import BUILDS, note_symbols
from numbaconf.cache.hooks.slots import Handler
from numbaconf.cache.introspection import declared_locals
from numbaconf.cache.keys.compilers import format_flags
from numbaconf.patching.provenance import is_numbas


def compile_helper(
    handler: Handler, original: Any, context: Any, builder: Any, impl: Any, *args: Any, **kws: Any
) -> Any:
    """Give a helper a frame of its own, and its callers its record."""
    if not handler.is_in_charge():
        return original(context, builder, impl, *args, **kws)
    frame = Frame(None, [], is_numbas(impl))

    def compile_and_record() -> Any:
        result = original(context, builder, impl, *args, **kws)
        handler.helper_compiled(frame, result.library)
        BUILDS[result.library].origin = origin_of(context, impl, *args, **kws)
        note_symbols(result)
        return result

    return run_in(frame, compile_and_record)


def origin_of(
    context: Any, impl: Any, sig: Any, locals: Any = None, flags: Any = None
) -> tuple[Any, ...]:
    """All that a helper is compiled from. The parameters have the names that Numba gives them."""
    options = declared_locals(locals or {}), flags and format_flags(flags)
    return impl, sig, _inherited_from(context), *options


def _inherited_from(context: Any) -> tuple[Any, ...]:
    return tuple(sorted(getattr(context.fastmath, "flags", ()))), bool(context.enable_boundscheck)


def find_helper(handler: Handler, original: Any, context: Any, *args: Any, **kws: Any) -> Any:
    """Keep a helper, such as complex division, apart for each set of flags that it inherits.

    Numba would reuse it with those of its first caller. One program's fastmath would then reach
    another through an entry. A helper that counts references, unlike its caller, or the reverse,
    is still shared, since the caller may not compile without it. That caller is not stored.
    """
    flags = _inherited_from(context)
    if any(flags) and handler.is_in_charge():
        helpers = context.cached_internal_func.setdefault(flags, {})
        helpers[flags] = helpers  # For the helpers of helpers.
        context = context.subtarget(cached_internal_func=helpers)
    helper = original(context, *args, **kws)
    if FRAMES.stack and helper.target_context.enable_nrt != context.enable_nrt:
        FRAMES.stack[-1].note(
            Refusal("it shares a helper with a function that has another _nrt option")
        )
    return helper


def module_for_linking(handler: Handler, original: Any, library: Any) -> Any:
    """Let a caller drop the environment of a callee unless the code that it inlines uses it.

    Numba keeps that of every function below, so a chain of calls would grow with its depth squared.
    """
    is_new = library._shared_module is None
    module = original(library)
    if is_new and handler.is_in_charge() and module is not library._final_module:
        for variable in module.global_variables:
            if variable.name.startswith("_ZN08NumbaEnv"):
                variable.linkage = "linkonce_odr"
    return module
