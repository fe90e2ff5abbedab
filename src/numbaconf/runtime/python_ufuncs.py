"""Makes `disable_jit` cover `vectorize` and `guvectorize`, without changing what they return.

Numba compiles them as ever, with the `njit` functions that they call. Each loop that it gives to
NumPy is then wrapped in one of `python_bodies`, which shows the Python function to a tracer.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from numbaconf.findings import ConfigWarning
from numbaconf.patching.exceptions import raise_if_the_programs
from numbaconf.patching.feature import Hook
from numbaconf.patching.table import PYTHON_UFUNCS
from numbaconf.startup import HOOK

_COVERED: WeakSet[Any] = WeakSet()  # The dispatchers of ufuncs decorated while the JIT was off.
_BODIES: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # Their functions, by compiled library.
_DECORATIONS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # What `jit` was asked, in vain.
_JITTED: dict[Any, Any] = {}  # What it would have returned. Numba's types hold that only weakly.


class _Uncompiled(NamedTuple):
    """Stands for the result of a compile, where only Python can run a ufunc's function."""

    signature: Any
    library: Any
    objectmode: bool = True

    @property
    def fndesc(self) -> Any:
        """Numba asks for this to call the code from other code, which then cannot be compiled."""
        raise import_module("numba").TypingError("it calls a ufunc that runs as Python")


@cache
def cover_ufuncs(has_the_option: Callable[[Any], bool]) -> None:
    """From now on, tracers see the lines of a ufunc that is decorated while `disable_jit` is on.

    They also see those of one whose dispatcher has that option under `modules:` as it compiles.
    """
    hooks: dict[str, Hook] = {
        "jit": _note_decoration,
        "decorate": _note_if_jit_is_off,
        "compile": partial(_compile, has_the_option),
        "build_loop": _build_loop,
        "build_builders_loop": _build_builders_loop,
    }
    HOOK.after_import("numba.np.ufunc", lambda _: PYTHON_UFUNCS.install(hooks))


def _note_decoration(original: Any, sigs: Any, **options: Any) -> Callable[[Any], Any]:
    """Remember the signatures and options that `jit` drops, since they decide numbers too."""

    def decorate(function: Any) -> Any:
        if (result := original(sigs, **options)(function)) is function:
            _DECORATIONS[function] = original(None, **options | {"cache": False}), sigs
        return result

    return decorate


def _note_if_jit_is_off(original: Any, dispatcher: Any, *arguments: Any, **options: Any) -> None:
    original(dispatcher, *arguments, **options)
    if import_module("numba.core.config").DISABLE_JIT:
        _COVERED.add(dispatcher)


def _compile(
    has_the_option: Callable[[Any], bool],
    original: Any,
    dispatcher: Any,
    options: Any,
    signature: Any,
) -> Any:
    """Compile a ufunc's signature. Returns the result, the argument types and the return type."""
    if dispatcher in _COVERED:  # A cache may not see an edit to a callee, which is plain Python.
        dispatcher.cache = import_module("numba.core.caching").NullCache()
    elif not has_the_option(dispatcher):
        return original(dispatcher, options, signature)
    try:
        if options.get("forceobj"):  # Object mode is Python, and must not run twice.
            result = _leave_to_python(dispatcher, signature)
        else:
            with import_module("numba.core.compiler_lock").global_compiler_lock, _jit_enabled():
                result = original(dispatcher, {**options, "nopython": True}, signature)
    except Exception as error:  # As with a breakpoint() in it, which is what disable_jit is for.
        raise_if_the_programs(error)
        result, code = _leave_to_python(dispatcher, signature), dispatcher.py_func.__code__
        message = (
            f"Numba cannot compile {code.co_name} ({type(error).__name__}), so under disable_jit "
            f"Python runs it, and its numbers may differ"
        )
        if (returned := str(result[2])) != "none":
            message += f"; it returns {returned}"
        warnings.warn_explicit(message, ConfigWarning, code.co_filename, code.co_firstlineno)
    _BODIES[result[0].library] = dispatcher.py_func
    return result


def _leave_to_python(dispatcher: Any, signature: Any) -> Any:
    """Do as `_compile` does, with no code. A ufunc that declares no return type gets a float."""
    import numpy
    from numba.core import registry, sigutils, types
    from numba.np.numpy_support import as_dtype, from_dtype

    arguments, returned = sigutils.normalize_signature(signature)
    if any(isinstance(each, types.Array) for each in arguments):
        returned = types.void
    returned = returned or from_dtype(numpy.result_type(float, *map(as_dtype, arguments)))
    library = registry.cpu_target.target_context.codegen().create_library("empty")
    result = _Uncompiled(returned(*arguments), library)
    return dispatcher.overloads.setdefault(result.signature, result), arguments, returned


def _jitted(function: FunctionType) -> Any:
    """Return what `jit` would have made of a function. One that we did not see counts as `njit`."""
    if function not in _JITTED:
        decorator, signatures = _DECORATIONS.get(function, (import_module("numba").njit, None))
        _JITTED[function] = dispatcher = decorator(function)  # First, since it may call itself.
        try:
            for signature in signatures or ():
                dispatcher.compile(signature)
        except BaseException:
            del _JITTED[function]
            raise
        dispatcher.disable_compile(bool(signatures))
    return _JITTED[function]


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Turn the JIT on for a while, and have Numba take a plain function for its jitted self.

    The caller must hold the compiler's lock.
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
        except (ValueError, numba.TypingError) as error:
            raise_if_the_programs(error)
            if not isinstance(value, FunctionType):
                raise
            return resolve(_jitted(value))

    context.resolve_value_type, numba.config.DISABLE_JIT = resolve_or_jit, 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = was_disabled
        del context.resolve_value_type


def _build_builders_loop(original: Any, builder: Any, compiled: Any, *signature: Any) -> Any:
    cores = [*builder.sin, *builder.sout] if hasattr(builder, "sin") else None
    if cores and compiled.library in _BODIES:
        builder.cache = False  # A gufunc's cached loop would hold its old body.
    return _build_loop(partial(original, builder), compiled, *signature, cores=cores)


def _build_loop(original: Any, compiled: Any, *signature: Any, cores: Any = None) -> Any:
    """Build a loop for NumPy. Returns its type numbers, its address, and what it needs alive."""
    if compiled.library not in _BODIES:
        return original(compiled, *signature)
    from numbaconf.runtime.python_bodies import Loop

    native = None if isinstance(compiled, _Uncompiled) else original(compiled, *signature)
    loop = Loop(_BODIES[compiled.library], compiled, cores, native and native[1])
    return [each.num for each in loop.dtypes], loop.address, (loop, native)
