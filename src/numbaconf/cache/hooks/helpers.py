"""The hooks for code that is linked into its callers: the helpers that lowerings compile."""

from typing import Any

from numbaconf.cache.frames import FRAMES, Frame, Refusal, run_in
from numbaconf.cache.hooks.slots import Handler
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
        return result

    return run_in(frame, compile_and_record)


def find_helper(handler: Handler, original: Any, context: Any, *args: Any, **kws: Any) -> Any:
    """Keep a helper, such as complex division, apart for each set of flags that it inherits.

    Numba would reuse it with those of its first caller. One program's fastmath would then reach
    another through an entry. A helper that counts references, unlike its caller, or the reverse,
    is still shared, since the caller may not compile without it. That caller is not stored.
    """
    flags = frozenset(getattr(context.fastmath, "flags", ())), context.enable_boundscheck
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
