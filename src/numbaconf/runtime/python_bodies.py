"""Runs a ufunc's Python function where a coverage tool or debugger can see it.

The loop first *rehearses* that function, undoes what it wrote, and then runs the compiled code.
What the Python function wrote is kept only if there is no compiled code.
"""

import ctypes
import sys
import warnings
from bdb import BdbQuit
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import count
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype

from numbaconf.findings import ConfigWarning
from numbaconf.patching.exceptions import raise_if_the_programs
from numbaconf.runtime.random_state import shared_generators
from numbaconf.runtime.trampolines import keeping_float_flags, trampoline_to
from numbaconf.runtime.watchdog import Overdue, watchdog

PATIENCE = 10.0  # Seconds of processor time for one call of the function in a rehearsal.

_NATIVE = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 4)
_IGNORE_ALL = ("ignore", None, Warning, None, 0)


class Loop:
    """One signature's loop. `cores` has a gufunc's dimensions, and `native` is Numba's loop."""

    def __init__(
        self, function: Any, compiled: Any, cores: Sequence[Any] | None, native: int | None
    ) -> None:
        signature, self._is_elementwise = compiled.signature, cores is None
        self._types = [*signature.args, *([signature.return_type] if cores is None else [])]
        self._function, self._cores = function, cores or [()] * len(self._types)
        self._native, self._is_endless = native and _NATIVE(native), False
        self._draws = native and "random_state" in str(compiled.library._get_module_for_linking())
        self.dtypes = [as_dtype(getattr(each, "dtype", each)) for each in self._types]
        self.address = trampoline_to(self).address

    def __call__(self, has_failed: int, *pointers: int) -> int:
        """Take NumPy's call. It goes on calling after an exception, but Python then stays out."""
        with shared_generators() if self._draws else nullcontext(lambda: None) as lend:
            if not (has_failed or self._is_endless) and (_is_traced() or not self._native):
                operands = self._operands(*pointers[:3])
                try:
                    with keeping_float_flags():
                        (self._rehearse if self._native else self._perform)(operands)
                finally:
                    operands.clear()  # A traceback may outlive their memory.
            if self._native:
                lend()
                self._native(*pointers)
        return 0

    def _perform(self, operands: list[Any]) -> None:
        for row in range(len(operands[0])):
            for number, value in self._run(operands, row):
                operands[number][row] = value

    def _rehearse(self, operands: list[Any]) -> None:
        """Run the function for each row, and then put back what it wrote.

        It must write for now, since in `reduce` one row's result is the next row's argument.
        """
        originals: dict[int, Any] = {}
        (filters := cast(list[Any], warnings.filters)).insert(0, _IGNORE_ALL)
        try:
            with np.errstate(all="ignore"), watchdog(PATIENCE) as restart:
                for row in range(len(operands[0])):
                    restart()
                    try:
                        for number, value in self._run(operands, row):
                            if number not in originals:
                                originals[number] = operands[number].copy()
                            operands[number][row] = value
                    except BdbQuit:
                        raise
                    except Exception as error:
                        raise_if_the_programs(error)  # As from a signal handler.
        except Overdue:
            self._is_endless = True
        finally:
            filters.remove(_IGNORE_ALL)  # Among threads, catch_warnings could leave it in.
            for number, original in reversed(originals.items()):
                operands[number][...] = original
        if self._is_endless:
            code = self._function.__code__
            place = code.co_filename, code.co_firstlineno
            message = (
                f"{code.co_name} ran for {PATIENCE:g} s as Python, so coverage and debuggers no "
                "longer see it; give it less to do, or look for a loop that ends only when compiled"
            )
            with suppress(ConfigWarning):  # As an error, it would cost the program its result.
                warnings.warn_explicit(message, ConfigWarning, *place)

    def _run(self, operands: list[Any], row: int) -> list[tuple[int, Any]]:
        """Call the function on copies of a row. Returns what it wrote, by the operand's number."""
        values = [each[row].copy() for each in operands[: -1 if self._is_elementwise else None]]
        if not self._native:  # Object mode passes Python's own numbers.
            values = [v.item() if not v.ndim and v.dtype.kind in "biufc" else v for v in values]
        result = self._function(*values)
        if self._is_elementwise:
            if result is None:  # NumPy would make it a NaN.
                raise TypeError(f"{self._function.__name__} returned None")
            return [(-1, np.asarray(result).astype(self.dtypes[-1]))]
        arrays = ((n, each) for n, each in enumerate(values) if isinstance(each, np.ndarray))
        # Only what changed, since an input may be in read-only memory.
        return [(n, each) for n, each in arrays if each.tobytes() != operands[n][row].tobytes()]

    def _operands(self, *pointers: int) -> list[Any]:
        """View the operands of one call from NumPy as arrays, with a row for each use."""
        starts, sizes, steps = (ctypes.cast(p, ctypes.POINTER(ctypes.c_ssize_t)) for p in pointers)
        names = [*dict.fromkeys(name for core in self._cores for name in core)]
        core_steps, operands = (steps[each] for each in count(len(self._cores))), []
        for number, (core, dtype) in enumerate(zip(self._cores, self.dtypes, strict=True)):
            shape = sizes[0], *(sizes[1 + names.index(name)] for name in core)
            strides = steps[number], *(next(core_steps) for _ in core)
            memory = {"data": (starts[number], False), "typestr": f"V{dtype.itemsize}"}
            layout = {**memory, "shape": shape, "strides": strides, "version": 3}
            array = np.asarray(SimpleNamespace(__array_interface__=layout)).view(dtype)
            if isinstance(self._types[number], types.Array) and not core:
                array = array[:, None]  # A scalar that is declared as an array.
            operands.append(array.view(np.recarray) if dtype.names else array)
        return operands


def _is_traced() -> bool:
    if sys.version_info >= (3, 12):
        tools = {*range(6)} - {sys.monitoring.PROFILER_ID}
        if any(map(sys.monitoring.get_tool, tools)):
            return True
    return sys.gettrace() is not None
