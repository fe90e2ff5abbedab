"""Puts a cache of ours in each place where Numba looks for its own."""

import functools
import inspect
import itertools
import os
from collections.abc import Callable
from typing import Any, Protocol

from numba.core import base, bytecode, caching, codegen, cpu, dispatcher, registry
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc import ufuncbuilder
from numba.np.ufunc.wrappers import _GufuncWrapper, _wrapper_info
from numba.stencils.stencil import StencilFunc

from numbaconf.cache.frames import FRAMES, Frame, Refusal, entered, with_room_for_calls
from numbaconf.cache.hooks import recording
from numbaconf.cache.introspection import KernelsReach
from numbaconf.cache.keys.compilers import Compiler
from numbaconf.cache.policy import RECOMPILING
from numbaconf.cache.serialize import constants
from numbaconf.patching.provenance import is_numbas

# For each kind of dispatcher: where it keeps its cache, and the method that consults it.
_SLOTS = {
    registry.CPUDispatcher: ("_cache", dispatcher.Dispatcher, "compile"),
    ufuncbuilder.UFuncDispatcher: ("cache", ufuncbuilder.UFuncDispatcher, "_compile_core"),
    CFunc: ("_cache", CFunc, "compile"),
}
_INSPECTORS = (
    *("inspect_types", "inspect_disasm_cfg", "get_annotation_info"),
    *("get_metadata", "parallel_diagnostics"),
)

Saver = Callable[[Any], None]  # Takes what was compiled after a miss.
Answer = tuple[Any, Saver | None]  # What was loaded, if anything.


class Handler(Protocol):
    """The cache that Numba is given."""

    def is_in_charge(self) -> bool:
        """While it is not, Numba's own cache works as usual."""

    def folder(self) -> str: ...

    def look_up(self, slot: "Slot", signature: Any, frame: Frame) -> Any:
        """The compiled function, or `None` after making the frame ready for a compile."""

    def look_up_wrapper(self, kernel: Any, layout: object) -> Answer: ...

    def helper_compiled(self, frame: Frame, library: Any) -> None:
        """A lowering has had a Python function compiled, which no dispatcher holds."""

    def loaded_as(self, library: Any) -> tuple[Any, ...]:
        """The argument types and declared return type; empty unless it came from the cache."""


class _Requested:
    """Stands for Numba's cache until that is needed, since making one can fail."""

    _enabled = True


class Slot:
    """What Numba finds when it asks a dispatcher for its cache."""

    def __init__(self, handler: Handler, owner: Any, name: str) -> None:
        self._handler, self._owner, self._name = handler, owner, name

    @property
    def compiler(self) -> Compiler:
        return Compiler(self._owner)

    @property
    def function(self) -> Any:
        return self._owner.__wrapped__ if isinstance(self._owner, CFunc) else self._owner.py_func

    @property
    def is_requested(self) -> bool:
        """Whether the function has `cache=True`."""
        held = vars(self._owner)[self._name]
        return not isinstance(held, caching.NullCache) and getattr(held, "_enabled", True)

    @property
    def is_recompiling(self) -> bool:
        return RECOMPILING in vars(self._owner)

    @property
    def stock_cache(self) -> Any:
        """The cache that Numba would have used."""
        held = vars(self._owner)
        if isinstance(held[self._name], _Requested):
            try:
                held[self._name] = caching.FunctionCache(self.function)
            except (RuntimeError, OSError):
                return caching.NullCache()
        return held[self._name]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stock_cache, name)

    @property
    def cache_path(self) -> str | None:
        return (
            self._handler.folder() if self._handler.is_in_charge() else self.stock_cache.cache_path
        )

    def load_overload(self, signature: Any, _context: Any) -> Any:
        frame = self._frame()
        return self._handler.look_up(self, signature, frame) if frame else None

    def save_overload(self, _signature: Any, result: Any) -> None:
        if (frame := self._frame()) and frame.on_compiled:
            frame.on_compiled(result)

    def _frame(self) -> Frame | None:
        """The frame of this dispatcher's compile. A subclass with its own `compile` has none."""
        stack = FRAMES.stack
        return stack[-1] if stack and stack[-1].owner is self._owner else None

    def flush(self) -> None:
        if self._handler.is_in_charge():
            vars(self._owner)[RECOMPILING] = True
        else:
            self.stock_cache.flush()


class _WrapperSlot:
    """The cache for the loop that NumPy calls around a gufunc's kernel."""

    def __init__(self, handler: Handler, kernel: Any, layout: object) -> None:
        self._look_up = functools.partial(handler.look_up_wrapper, kernel, layout)
        self._saver: Saver | None = None

    def load_overload(self, _signature: Any, _context: Any) -> Any:
        loaded, self._saver = self._look_up()
        return loaded

    def save_overload(self, _signature: Any, library: Any) -> None:
        if self._saver:
            self._saver(library)


def install(handler: Handler) -> None:
    """Give Numba our cache and our hooks.

    Raises `AttributeError`, with nothing changed, if Numba lacks one of the names.
    """
    patches = [*recording.patches(), *constants.patches()]

    def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            return wrapper(handler, original, *args, **kwargs)

        patches.append((owner, name, method))

    for owner, (name, compiler, method) in _SLOTS.items():
        wrap(compiler, method, _compile)
        patches.append((owner, name, _slot_property(handler, name)))
        wrap(owner, "enable_caching", functools.partial(_enable_caching, name))
    for name in _INSPECTORS:
        wrap(registry.CPUDispatcher, name, _inspect)
    wrap(_GufuncWrapper, "__init__", _make_gufunc_wrapper)
    wrap(ufuncbuilder, "build_ufunc_wrapper", _build_ufunc_wrapper)
    wrap(codegen.CPUCodeLibrary, "_get_module_for_linking", _module_for_linking)
    wrap(cpu.CPUContext, "compile_subroutine", find_helper)
    wrap(base.BaseContext, "_compile_subroutine_no_cache", compile_helper)
    wrap(StencilFunc, "add_indices_to_kernel", _index_stencil)
    next(bytecode.FunctionIdentity._unique_ids)

    with global_compiler_lock:
        _scatter_symbols()
        for patch in patches:
            setattr(*patch)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_scatter_symbols)


def load_with_numba(slot: Slot, signature: Any) -> Any:
    return slot.stock_cache.load_overload(signature, registry.cpu_target.target_context)


def _scatter_symbols() -> None:
    """Start the counter that tells symbols apart at random, so that no other process repeats it."""
    bytecode.FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(8)))


def _slot_property(handler: Handler, name: str) -> property:
    """A property that gives a `Slot`. On the class, it also reaches functions made before it."""

    def put(owner: Any, cache: Any) -> None:
        vars(owner)[name] = cache.stock_cache if isinstance(cache, Slot) else cache

    return property(lambda owner: Slot(handler, owner, name), put)


def _enable_caching(name: str, handler: Handler, original: Any, owner: Any) -> None:
    if handler.is_in_charge():
        vars(owner)[name] = _Requested()
    else:
        original(owner)


def _compile(_handler: Handler, original: Any, owner: Any, *args: Any, **kwargs: Any) -> Any:
    with global_compiler_lock, entered(Frame(owner)):
        if len(FRAMES.stack) == 1:
            return with_room_for_calls(original, owner, *args, **kwargs)
        return original(owner, *args, **kwargs)


def compile_helper(
    handler: Handler, original: Any, context: Any, builder: Any, impl: Any, *args: Any, **kws: Any
) -> Any:
    if not handler.is_in_charge():
        return original(context, builder, impl, *args, **kws)
    with entered(Frame(None, [], is_numbas(impl))) as frame:
        result = original(context, builder, impl, *args, **kws)
        handler.helper_compiled(frame, result.library)
        return result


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
    steps = FRAMES.stack[-1].steps if FRAMES.stack else None
    if steps is not None and helper.target_context.enable_nrt != context.enable_nrt:
        steps.append(Refusal("it shares a helper with a function that has another _nrt option"))
    return helper


def _module_for_linking(handler: Handler, original: Any, library: Any) -> Any:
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


def _make_gufunc_wrapper(
    handler: Handler,
    original: Any,
    wrapper: Any,
    py_func: Any,
    cres: Any,
    sin: Any,
    sout: Any,
    cache: bool,
    is_parfors: bool,
) -> None:
    is_ours = handler.is_in_charge()
    original(wrapper, py_func, cres, sin, sout, cache and not is_ours, is_parfors)
    if is_ours:
        wrapper.cache = _WrapperSlot(handler, cres.library, (cres.fndesc.mangled_name, sin, sout))


def _build_ufunc_wrapper(handler: Handler, original: Any, *args: Any, **kwargs: Any) -> Any:
    """Load or store the loop around a ufunc's kernel, which Numba compiles on every start."""
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    name = f"__ufunc__.{given['fname']}"
    loaded, save = handler.look_up_wrapper(given["library"], (name, str(given["signature"])))
    if loaded is not None:
        return _wrapper_info(library=loaded, env=given["cres"].environment, name=name)
    built = original(*args, **kwargs)
    if save and built.name == name:
        built.library.enable_object_caching()
        save(built.library)
    return built


def _index_stencil(_handler: Handler, original: Any, stencil: Any, *args: Any) -> Any:
    """Mark the neighborhood that Numba is about to note on a stencil which was given none."""
    reach, indexed = original(stencil, *args)
    return (KernelsReach(reach) if stencil.neighborhood is None else reach), indexed


def _inspect(handler: Handler, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    """Compile a loaded function for the occasion, since an entry lacks what these methods show."""
    with global_compiler_lock, entered(Frame(None)):
        results = function.overloads
        loaded = {key: each for key, each in results.items() if handler.loaded_as(each.library)}
        try:
            for key, each in loaded.items():
                results[key] = function._compiler.compile(*handler.loaded_as(each.library))
            return original(function, *args, **kwargs)
        finally:
            results.update(loaded)
