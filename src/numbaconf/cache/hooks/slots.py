"""Puts a cache of ours in each place where Numba looks for its own."""

from collections.abc import Callable
from typing import Any, Protocol

from numba.core import caching, registry, typeinfer
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from numbaconf.cache.frames import FRAMES, Frame, run_in
from numbaconf.cache.keys.compilers import Compiler
from numbaconf.cache.policy import RECOMPILING
from numbaconf.cache.speedups.entry_points import make_ready
from numbaconf.cache.speedups.waste import with_few_collections
from numbaconf.patching.exceptions import tolerating

Saver = Callable[[Any], None]  # Takes what was compiled after a miss.
Loaded = tuple[Any, Saver | None]  # What was loaded, if anything.


class Handler(Protocol):
    """The cache that Numba is given."""

    def is_in_charge(self) -> bool:
        """While it is not, Numba's own cache works as usual."""

    def folder(self) -> str: ...

    def fault(self, error: Exception) -> None:
        """Tell of a fault of the cache's, or raise it again if it is the program's own."""

    def look_up(self, slot: "Slot", signature: Any, frame: Frame) -> Any:
        """The compiled function, or `None` after making the frame ready for a compile."""

    def look_up_wrapper(self, kernel: Any, layout: object) -> Loaded: ...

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
            with tolerating(RuntimeError, OSError):
                held[self._name] = caching.FunctionCache(self.function)
        return caching.NullCache() if isinstance(held[self._name], _Requested) else held[self._name]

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
        if _is_for_python(self._owner):  # Before it is stored, so that its entry has the code.
            make_ready(result.entry_point)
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


def load_with_numba(slot: Slot, signature: Any) -> Any:
    return slot.stock_cache.load_overload(signature, registry.cpu_target.target_context)


def slot_property(handler: Handler, name: str) -> property:
    """A property that gives a `Slot`. On the class, it also reaches functions made before it."""

    def put(owner: Any, cache: Any) -> None:
        vars(owner)[name] = cache.stock_cache if isinstance(cache, Slot) else cache

    return property(lambda owner: Slot(handler, owner, name), put)


def enable_caching(handler: Handler, original: Any, owner: Any) -> None:
    """Note a function's `cache=True`, without making Numba's cache."""
    if handler.is_in_charge():
        setattr(owner, "cache" if isinstance(owner, UFuncDispatcher) else "_cache", _Requested())
    else:
        original(owner)


def compile_in_frame(_handler: Handler, original: Any, owner: Any, *args: Any, **kws: Any) -> Any:
    """Give a dispatcher's compile a frame, in which its slot then looks it up."""
    with global_compiler_lock._lock:  # An interrupt could leak Numba's wrapper of the lock.
        if FRAMES.stack:
            return run_in(Frame(owner), original, owner, *args, **kws)
        returned = with_few_collections(run_in, Frame(owner), original, owner, *args, **kws)
        if _is_for_python(owner):
            make_ready(returned)
        return returned


def _is_for_python(owner: Any) -> bool:
    """Whether a compile was asked for by a call or by the program, and not by a caller or `jit`."""
    is_decorating = owner in typeinfer._temporary_dispatcher_map.values()
    return isinstance(owner, Dispatcher) and len(FRAMES.stack) <= 1 and not is_decorating
