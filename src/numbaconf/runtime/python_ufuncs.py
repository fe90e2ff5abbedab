"""Makes `disable_jit` cover `vectorize` and `guvectorize`, which stock Numba compiles regardless.

They stay real ufuncs, so broadcasting, casting and `reduce` are still NumPy's. But what Numba
compiles for each signature is only a trampoline, in object mode, which calls the Python function.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from numbaconf.findings import ConfigWarning
from numbaconf.patching.feature import Hook
from numbaconf.patching.table import PYTHON_UFUNCS
from numbaconf.startup import HOOK

# The keys are the dispatchers of the ufuncs that were decorated while the JIT was off. A compiled
# caller still needs real code, so each value holds what was compiled for those, by signature.
_IN_PYTHON: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()
_TRAMPOLINE = "numbaconf_trampoline"


@cache
def cover_ufuncs() -> None:
    """From now on, a ufunc that is decorated while `disable_jit` is on runs as Python."""
    hooks: dict[str, Hook] = {
        "decorate": _note_if_jit_is_off,
        "compile_body": _compile_trampoline,
        "build_gufunc_loop": _build_gufunc_loop,
        "build_parallel_loop": _build_parallel_loop,
        "find_loop": _find_for_compiled_caller,
    }
    HOOK.after_import("numba.np.ufunc", lambda _: PYTHON_UFUNCS.install(hooks))


def _note_if_jit_is_off(original: Any, dispatcher: Any, *arguments: Any, **options: Any) -> None:
    """Mark a new ufunc to run as Python, if `disable_jit` is on.

    `jit` also decides at decoration, so a ufunc agrees with the functions that it calls.
    """
    original(dispatcher, *arguments, **options)
    if import_module("numba.core.config").DISABLE_JIT:
        _IN_PYTHON[dispatcher] = {}


def _compile_trampoline(original: Any, dispatcher: Any, options: Any, signature: Any) -> Any:
    """Compile a trampoline for one signature, in place of a ufunc that runs as Python.

    Like Numba's original, it returns the compile's result, the argument types and the return type.
    """
    if dispatcher not in _IN_PYTHON:
        return original(dispatcher, options, signature)
    from numba.core import sigutils, types

    from numbaconf.runtime.python_bodies import gufunc_call, passable, ufunc_call

    arguments, returned = sigutils.normalize_signature(signature)
    function = dispatcher.py_func
    with import_module("numba.core.compiler_lock").global_compiler_lock:
        if returned == types.void or any(isinstance(each, types.Array) for each in arguments):
            returned, call = types.void, gufunc_call(function, arguments)
        else:
            returned = returned or _infer_return_type(function, arguments)
            call = ufunc_call(function, arguments, returned)
        trampoline = _trampoline(call, len(arguments))
        compiled = _compile_alone(trampoline, list(map(passable, arguments)), force_pyobject=True)
        dispatcher.overloads.setdefault(returned(*arguments), compiled)
    return compiled, arguments, returned


def _trampoline(call: Callable[..., Any], count: int) -> Any:
    """Make a function that passes on this many arguments. Numba's loops cannot call `*args`."""
    names = ", ".join(f"a{number}" for number in range(count))
    # A closure, since object mode looks for globals in the module that a function names.
    function = eval(f"lambda call: lambda {names}: call({names})")(call)
    function.__qualname__ = _TRAMPOLINE
    return function


def _compile_alone(function: Any, arguments: Sequence[Any], **chosen: bool) -> Any:
    """Compile with no dispatcher, so that no cache can store the result or answer for it."""
    from numba.core import compiler, registry, targetconfig

    flags = compiler.Flags()
    fixed = {"nrt": True, "no_cpython_wrapper": True, "error_model": "numpy"}
    for name, value in {**fixed, **chosen}.items():
        setattr(flags, name, value)
    contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
    with targetconfig.ConfigStack().enter(flags.copy()):
        return compiler.compile_extra(*contexts, function, tuple(arguments), None, flags, {})


def _infer_return_type(function: Any, arguments: Sequence[Any]) -> Any:
    """Find the type that the compiled function would return, for a ufunc that declares none.

    The values that it returns cannot tell us: `0 if x < 0 else x / 2` is a float for every `x`.
    """
    import numpy
    from numba.np.numpy_support import as_dtype, from_dtype

    try:
        with _jit_enabled():
            return _compile_alone(function, arguments, no_compile=True).signature.return_type
    except Exception as error:  # As with a breakpoint() in it, which is what disable_jit is for.
        guess = numpy.result_type(float, *map(as_dtype, arguments))
        message = (
            f"Numba cannot work out what {function.__name__} returns ({type(error).__name__}), so "
            f"under disable_jit it returns {guess}; give it a signature to choose another type"
        )
        code = function.__code__
        warnings.warn_explicit(message, ConfigWarning, code.co_filename, code.co_firstlineno)
        return from_dtype(guess)


@cache
def _jitted(function: FunctionType) -> Any:
    """Return a function's `njit` version, and keep it alive: Numba's types hold it only weakly."""
    return import_module("numba").njit(function)


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Turn the JIT on for a while, and compile any plain function that is called as if `njit`.

    Under `disable_jit`, `njit` returned those functions as they were. The caller must hold the
    compiler's lock.
    """
    import numba
    from numba.core.registry import cpu_target

    context = cpu_target.typing_context
    if "resolve_value_type" in vars(context):  # One ufunc calls another.
        yield
        return
    numba.config.reload_config()  # Parse now, since a parse in the compile would undo our change.
    resolve, was_disabled = context.resolve_value_type, numba.config.DISABLE_JIT

    def resolve_or_jit(value: Any) -> Any:
        try:
            return resolve(value)
        except (ValueError, numba.TypingError):
            if not isinstance(value, FunctionType):
                raise
            return resolve(_jitted(value))

    context.resolve_value_type, numba.config.DISABLE_JIT = resolve_or_jit, 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = was_disabled
        del context.resolve_value_type


def _find_for_compiled_caller(original: Any, ufunc: Any, argument_types: Any) -> Any:
    """Give real code to a caller that is still compiled, such as a `cfunc`."""
    signature, compiled = original(ufunc, argument_types)
    dispatcher = ufunc._dispatcher
    is_compiling = import_module("numba.core.targetconfig").ConfigStack.top_or_none()
    if signature is None or dispatcher not in _IN_PYTHON or not is_compiling:
        return signature, compiled
    native_code = _IN_PYTHON[dispatcher]
    if signature not in native_code:
        with _jit_enabled():
            twin = type(dispatcher)(dispatcher.py_func, targetoptions=dispatcher.targetoptions)
            native_code[signature] = twin.compile(signature)
        ufunc._lower_me.libs.append(native_code[signature].library)
    return signature, native_code[signature]


def _build_gufunc_loop(
    original: Any, function: Any, compiled: Any, *shapes: Any, **how: Any
) -> Any:
    """Build the loop that calls a gufunc's kernel, which for a trampoline differs in two ways.

    It stays out of every cache, as the loop of a `prange` does. And it sets a pending exception
    aside, since NumPy goes on calling after the kernel has raised, and Python cannot run like that.
    """
    if compiled.fndesc.qualname != _TRAMPOLINE:
        return original(function, compiled, *shapes, **how)
    wrapper = import_module("numba.np.ufunc.wrappers")._GufuncObjectWrapper
    loop = wrapper(function, compiled, *shapes, cache=False, is_parfors=True)
    emit_call = loop.gen_loop_body

    def emit_guarded_call(builder: Any, python_api: Any, *rest: Any) -> Any:
        with python_api.err_push(keep_new=True):
            return emit_call(builder, python_api, *rest)

    loop.gen_loop_body = emit_guarded_call
    return loop.build()


def _build_parallel_loop(original: Any, builder: Any, *arguments: Any) -> Any:
    """Run a parallel ufunc on the calling thread, where coverage tools and debuggers see it."""
    if builder.nb_func not in _IN_PYTHON:
        return original(builder, *arguments)
    return type(builder).__base__.build(builder, *arguments)  # type: ignore[union-attr]
