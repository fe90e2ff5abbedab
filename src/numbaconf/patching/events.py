"""Tells a listener of each compile, and of each attribute assigned on `numba.config`."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from types import FunctionType, ModuleType
from typing import Any

from numbaconf.patching.numbas_cache import follow_numbas_cache
from numbaconf.patching.private import MISSING, private
from numbaconf.patching.provenance import is_numbas
from numbaconf.startup import HOOK

NEVER_ASKED = "caching was never asked for"

# Numba's public compile event misses ufuncs, C callbacks and everything that the cache serves.
_COMPILERS = {
    "numba.core.dispatcher": "Dispatcher.compile",
    "numba.core.ccallback": "CFunc.compile",
    "numba.np.ufunc.ufuncbuilder": "UFuncDispatcher._compile_core",
    "numba.cuda.dispatcher": "CUDADispatcher.compile",
}
_MLIR = "numba_cuda_mlir.descriptor"
_MLIR_COMPILERS = ("_compile_public", "_compile_impl")  # For a signature, and for a launch.


@dataclass
class Compile:
    """One signature of a function, compiled or loaded."""

    function: FunctionType
    signature: str
    seconds: float = 0.0  # Without the other functions that were reported meanwhile.
    cache: str = "off"
    reason: str | None = NEVER_ASKED

    @property
    def is_unasked(self) -> bool:
        """Whether it could have been cached, had anyone asked."""
        return self.reason is NEVER_ASKED


class _Stack(threading.local):
    def __init__(self) -> None:
        self.compiles: list[Compile] = []


class Compiles:
    """Reports each of the program's functions. Numba's own count towards those that use them."""

    def __init__(self, before: Callable[[], None], after: Callable[[Compile], None]) -> None:
        self._before, self._after = before, after
        self._stack = _Stack()
        HOOK.after_import(_MLIR, self._time_mlir)
        for module in _COMPILERS:
            HOOK.after_import(module, self._time_compiles)
        follow_numbas_cache(self.note)

    @property
    def _under_way(self) -> list[Compile]:
        return self._stack.compiles

    def note(self, function: object, outcome: str, reason: str | None) -> None:
        """Say what a cache answered for a function that is being compiled."""
        if self._under_way and self._under_way[-1].function is function:
            self._under_way[-1].cache, self._under_way[-1].reason = outcome, reason

    def _time_compiles(self, module: ModuleType) -> None:
        if module.__name__ not in _COMPILERS:  # The CUDA simulator's, under the real one's name.
            return
        self._time(module, *_COMPILERS[module.__name__].split("."))
        if "numba_cuda" in str(module.__file__):  # The cache also serves its device functions.
            self._time(module, "CUDADispatcher", "compile_device")

    def _time(self, module: ModuleType, owner: str, name: str) -> None:
        original = private(module.__name__, f"{owner}.{name}")

        @wraps(original)
        def timed(compiler: Any, *arguments: Any, **options: Any) -> Any:
            function = getattr(compiler, "py_func", None) or compiler.__wrapped__
            if is_numbas(function):
                return original(compiler, *arguments, **options)
            signature = arguments[0] if arguments else options.get("sig") or compiler._sig
            with private("numba.core.compiler_lock", "global_compiler_lock"):
                self._before()
                known = len(getattr(compiler, "overloads", ()))
                self._under_way.append(Compile(function, format_signature(signature)))
                start = time.perf_counter()
                try:
                    return original(compiler, *arguments, **options)
                finally:
                    is_new = not hasattr(compiler, "overloads") or len(compiler.overloads) > known
                    self._finish(time.perf_counter() - start, is_new)

        if original is not MISSING:
            setattr(getattr(module, owner), name, timed)

    def _time_mlir(self, module: ModuleType) -> None:
        """numba-cuda-mlir may be given values, so the signature is known only afterwards."""

        def timed(original: Any) -> Any:
            @wraps(original)
            def method(kernel: Any, *arguments: Any, **options: Any) -> Any:
                self._before()
                known, done = set(kernel.overloads), Compile(kernel.py_func, "")
                self._under_way.append(done)
                start = time.perf_counter()
                try:
                    return original(kernel, *arguments, **options)
                finally:
                    new = next(iter(kernel.overloads.keys() - known), None)
                    done.signature = format_signature(new)
                    self._finish(time.perf_counter() - start, new is not None)

            return method

        for name in _MLIR_COMPILERS:
            if (original := private(_MLIR, f"MLIRDispatcher.{name}")) is not MISSING:
                setattr(module.MLIRDispatcher, name, timed(original))

    def _finish(self, elapsed: float, is_new: bool) -> None:
        done = self._under_way.pop()
        done.seconds += elapsed
        if self._under_way:  # A failed attempt counts towards the caller that made it.
            self._under_way[-1].seconds -= elapsed if is_new else elapsed - done.seconds
        if is_new:
            self._after(done)


def follow_assignments(listener: Callable[[str, object], None]) -> None:
    """Call `listener(name, value)` just before each assignment on `numba.config`."""

    class Watched(ModuleType):
        def __setattr__(self, name: str, value: object) -> None:
            listener(name, value)
            super().__setattr__(name, value)

    HOOK.after_import("numba.core.config", lambda module: setattr(module, "__class__", Watched))


def format_call(name: str, signature: str) -> str:
    """A function's name with its signature, which may be one that was declared as text."""
    return f"{name}{signature}" if signature.startswith("(") else f"{name} as {signature}"


def format_signature(signature: Any) -> str:
    """The argument types of a signature that Numba was given in any of its forms, as text."""
    arguments = getattr(signature, "args", signature)
    return f"({', '.join(map(str, arguments))})" if isinstance(arguments, tuple) else str(arguments)
