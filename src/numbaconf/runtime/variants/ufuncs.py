"""Sends each call of a `vectorize` or `guvectorize` function to the caller's variant.

NumPy calls a ufunc's loops by their addresses. At the first change, each loop is replaced by a
trampoline, which jumps to the loop of the variant in force once a call has asked for that.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.np.numpy_support import as_dtype
from numba.np.ufunc import ufuncbuilder

from numbaconf.patching.feature import Hook
from numbaconf.runtime.trampolines import keeping_float_flags, trampoline_to
from numbaconf.runtime.variants import module_options
from numbaconf.runtime.variants.overloads import Overloads, compile_variant
from numbaconf.runtime.variants.switch import Switch

Build = Callable[[Any], tuple[Any, int, Any]]  # Gives type numbers, an address, and its needs.


class Ufuncs:
    """Follows the ufuncs of the targets `cpu` and `parallel`."""

    def __init__(self, switch: Switch) -> None:
        self._switch = switch
        self._loops: dict[tuple[int, ...], Loop] = {}  # NumPy's ufuncs have no weak references.

    def hooks(self) -> dict[str, Hook]:
        return {"compile_body": self._compile, "add_loop": self._add_loop, "build": self._build}

    def follow_dufunc(self, dufunc: Any, results: list[Any]) -> None:
        """Follow some loops of what `vectorize` returns for the CPU."""

        def build(result: Any) -> Any:
            return ufuncbuilder._build_element_wise_ufunc_wrapper(result, result.signature)

        self._follow(dufunc.ufunc, dufunc._dispatcher, dufunc.targetoptions, results, build)
        self._switch.until_next_change(dufunc, _link_callers_variant)

    def follow_built(self, builder: Any, ufunc: Any) -> None:
        """Follow the loops of a gufunc, or of a parallel ufunc."""

        def build(result: Any) -> Any:
            is_a_gufunc = isinstance(builder, ufuncbuilder.GUFuncBuilder)
            return builder.build(result) if is_a_gufunc else builder.build(result, result.signature)

        # Of two loops for the same types, NumPy uses the first.
        results = [builder._cres[each] for each in reversed(builder._sigs)]
        options = getattr(builder, "targetoptions", builder.nb_func.targetoptions)
        self._follow(ufunc, builder.nb_func, options, results, build)

    def _follow(
        self, ufunc: Any, dispatcher: Any, options: Any, results: list[Any], build: Build
    ) -> None:
        self._switch.until_next_change(dispatcher, partial(self._withdraw, options))
        for result in results:
            if not result.objectmode:  # That is Python, which calls other functions by their names.
                loop = Loop(self._switch, ufunc, dispatcher, result, build)
                self._loops[id(ufunc), *loop.type_numbers] = loop
                self._switch.until_next_change(loop, Loop.withdraw)
                if isinstance(dispatcher.overloads, Overloads):  # It may be another variant's.
                    loop.withdraw()

    def _withdraw(self, options: Any, dispatcher: Any) -> None:
        def compile(key: Any) -> None:
            ufuncbuilder._compile_element_wise_function(dispatcher, options, key)

        if not isinstance(dispatcher.overloads, Overloads):
            dispatcher.overloads = Overloads(dispatcher, self._switch, compile)

    def _compile(self, original: Any, dispatcher: Any, options: Any, signature: Any) -> Any:
        def compile(signature: Any) -> Any:
            return original(dispatcher, options | module_options.given_to(dispatcher), signature)

        withdraw = partial(self._withdraw, options)
        return compile_variant(self._switch, withdraw, dispatcher, signature, signature, compile)

    def _add_loop(self, original: Any, dufunc: Any, *arguments: Any, **options: Any) -> Any:
        with global_compiler_lock._lock:
            result = original(dufunc, *arguments, **options)
            self.follow_dufunc(dufunc, [result])
            return result

    def _build(self, original: Any, builder: Any) -> Any:
        with global_compiler_lock._lock:
            ufunc = original(builder)
            self.follow_built(builder, ufunc)
            return ufunc


class Loop:
    """One signature of a ufunc."""

    def __init__(
        self, switch: Switch, ufunc: Any, dispatcher: Any, first: Any, build: Build
    ) -> None:
        self._switch, self._ufunc, self._dispatcher = switch, ufunc, dispatcher
        self._first, self._build = first, build
        operands = (*first.signature.args, first.signature.return_type)[: ufunc.nargs]
        elements = (each.dtype if isinstance(each, types.Array) else each for each in operands)
        self.type_numbers: list[int] = [as_dtype(each).num for each in elements]
        self._built: dict[Any, tuple[Any, int, Any]] = {}  # By the library of its body.
        self._trampoline: Any = None

    def withdraw(self) -> None:
        """See that NumPy's next call of the loop comes to us."""
        if self._trampoline is None:
            trampoline = trampoline_to(self._address_for_caller)
            address = _replace_loop(self._ufunc, self.type_numbers, trampoline.address)
            self._built.setdefault(self._first.library, (None, address, None))
            self._trampoline = trampoline
        self._trampoline.target = 0

    def _address_for_caller(self, has_failed: int, *_pointers: int) -> int:
        if has_failed:  # NumPy goes on calling after an exception.
            return 0
        result = self._dispatcher.overloads.compiled.get(self._first.signature)
        if self._switch.is_divided and result and result.library in self._built:
            return self._built[result.library][1]
        with global_compiler_lock._lock, keeping_float_flags():
            variant = self._switch.for_caller()
            result = self._dispatcher.overloads[self._first.signature]
            if result.library not in self._built:
                self._built[result.library] = self._build(result)
            address = int(self._built[result.library][1])
            if not self._switch.is_divided:
                self._switch.until_next_change(self, Loop.withdraw)
                self._trampoline.target = address
                if self._switch.in_force is not variant:  # A signal handler has just reloaded.
                    self.withdraw()
            return address


class _Libraries:
    """Takes the place of the list of a ufunc's libraries, which a compiled caller links."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def __iter__(self) -> Iterator[Any]:
        return (each.library for each in self._dispatcher.overloads.values())

    def append(self, library: Any) -> None:
        """Do nothing, since the dispatcher has the library already."""


def _link_callers_variant(dufunc: Any) -> None:
    dufunc._lower_me.libs = _Libraries(dufunc._dispatcher)


def _replace_loop(ufunc: Any, type_numbers: list[int], address: int) -> int:
    """Give a ufunc another loop for some types, and return the address of the one that it had."""
    old, numbers = ctypes.c_size_t(), (ctypes.c_int * len(type_numbers))(*type_numbers)
    if _replace_loop_by_signature()(ufunc, address, numbers, ctypes.byref(old)):
        raise LookupError(f"{ufunc.__name__} has no loop for the types {type_numbers}")
    return old.value


@cache
def _replace_loop_by_signature() -> Any:
    """NumPy's `PyUFunc_ReplaceLoopBySignature`, which has a fixed place in its C API."""
    core = sys.modules.get("numpy._core._multiarray_umath")
    capsule = (core or sys.modules["numpy.core._multiarray_umath"])._UFUNC_API
    opening = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    functions = opening(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    kind = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, *[ctypes.c_void_p] * 3)
    return kind(functions[30])
