"""Tells a listener of each compile, and of each attribute assigned on `numba.config`.

It wraps Numba's compile methods, since the public `numba:compile` event misses ufuncs, C callbacks
and loads from the cache.
"""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from types import FunctionType, ModuleType
from typing import Any

from numbaconf.patching import table
from numbaconf.patching.numbas_cache import follow_numbas_cache
from numbaconf.patching.provenance import is_numbas
from numbaconf.startup import HOOK

NEVER_ASKED = "caching was never asked for"


@dataclass(eq=False, repr=False)
class Compile:
    """One signature of a function, compiled or loaded."""

    compiler: Any  # The dispatcher or the cfunc.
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
        # Numba's public compile event misses ufuncs, C callbacks and all that a cache serves.
        hooks, mlirs = {"compile": self._time}, {"compile": self._time_mlir}
        HOOK.after_import("numba.experimental", lambda _: table.COMPILES.install(hooks))
        HOOK.after_import("numba.cuda.dispatcher", self._follow_kernels)
        HOOK.after_import(
            "numba_cuda_mlir.descriptor", lambda _: table.MLIR_COMPILES.install(mlirs)
        )
        follow_numbas_cache(self.note)

    @property
    def _under_way(self) -> list[Compile]:
        return self._stack.compiles

    def note(self, function: object, outcome: str, reason: str | None) -> None:
        """Say what a cache answered for a function that is being compiled."""
        if self._under_way and self._under_way[-1].function is function:
            self._under_way[-1].cache, self._under_way[-1].reason = outcome, reason

    def _follow_kernels(self, module: ModuleType) -> None:
        if (
            "simulator" in module.__name__
        ):  # It takes the real module's place, and compiles nothing.
            return
        table.KERNEL_COMPILES.install({"compile": self._time})
        if "numba_cuda" in str(module.__file__):
            table.DEVICE_FUNCTION_COMPILES.install({"compile": self._time})

    def _time(self, original: Any, compiler: Any, *arguments: Any, **options: Any) -> Any:
        function = getattr(compiler, "py_func", None) or compiler.__wrapped__
        if is_numbas(function):
            return original(compiler, *arguments, **options)
        signature = arguments[0] if arguments else options.get("sig") or compiler._sig
        done = Compile(compiler, function, format_signature(signature))
        with sys.modules["numba.core.compiler_lock"].global_compiler_lock._lock:
            return self._run(done, partial(original, compiler, *arguments, **options))

    def _time_mlir(self, original: Any, kernel: Any, *arguments: Any, **options: Any) -> Any:
        """numba-cuda-mlir may be given values, so the signature is known only afterwards."""
        known, done = set(kernel.overloads), Compile(kernel, kernel.py_func, "")

        def compile_and_name() -> Any:
            try:
                return original(kernel, *arguments, **options)
            finally:
                done.signature = format_signature(next(iter(kernel.overloads.keys() - known), None))

        return self._run(done, compile_and_name)

    def _run(self, done: Compile, compile: Callable[[], Any]) -> Any:
        """Time a compile, and report it if the compiler gains a signature by it."""
        self._before()
        compiler = done.compiler
        under_way, known = self._under_way, _count_results(compiler)
        depth, start = len(under_way), perf_counter()
        try:
            under_way.append(done)
            return compile()
        finally:
            del under_way[depth:]
            elapsed = perf_counter() - start
            is_new = not hasattr(compiler, "overloads") or _count_results(compiler) > known
            done.seconds += elapsed
            if under_way:  # A failed attempt counts towards the caller that made it.
                under_way[-1].seconds -= elapsed if is_new else elapsed - done.seconds
            if is_new:
                self._after(done)


def _count_results(compiler: Any) -> int:
    """How many signatures a dispatcher has compiled, under the settings that are now in force."""
    overloads = getattr(compiler, "overloads", ())
    return len(getattr(overloads, "compiled", overloads))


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
