"""Calls a ufunc's Python function with numbers that behave as they do in compiled code.

Python's own numbers raise on a division by zero, where a ufunc gives infinity, so the function gets
NumPy's. Those differ too: `0 + uint8` stays a byte and `0.0 + float32` stays single, where Numba
goes to 64 bits. A running total would come out wrong, so narrow numbers are given Numba's rule.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype


class _CompiledFloat32(np.float32):
    """A float32 that becomes a float64 when it meets one of Python's numbers."""

    __hash__ = np.float32.__hash__


def _promoting(name: str) -> Callable[[Any, Any], Any]:
    """Make the operator method of this name for `_CompiledFloat32`."""

    def operate(single: Any, other: Any) -> Any:
        plain = np.float64 if isinstance(other, int | float) else np.float32
        other = np.float32(other) if isinstance(other, _CompiledFloat32) else other
        return _as_compiled(getattr(plain(single), name)(other))

    return operate


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    setattr(_CompiledFloat32, f"__{_name}__", _promoting(f"__{_name}__"))
    setattr(_CompiledFloat32, f"__r{_name}__", _promoting(f"__r{_name}__"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_CompiledFloat32, f"__{_name}__", _promoting(f"__{_name}__"))


class _CompiledArray(np.ndarray[Any, Any]):
    """An array whose numbers follow Numba's rules as they are taken out and put in."""

    def __getitem__(self, index: Any) -> Any:
        return _as_compiled(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        with np.errstate(invalid="ignore"):  # NumPy would refuse a NaN, or too large an integer.
            super().__setitem__(index, np.asarray(value).astype(self.dtype))

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __array_wrap__(self, result: Any, *context: Any) -> Any:
        """Have a reduction give a number, as it does for a plain array."""
        return result.view(_CompiledArray) if result.ndim else _as_compiled(result[()])


def _as_compiled(value: Any) -> Any:
    """Give Numba's arithmetic to one of NumPy's numbers or arrays, where the two differ."""
    if isinstance(value, np.ndarray):
        differs = value.dtype.kind in "iu" or value.dtype == np.float32
        return value.view(_CompiledArray if differs else np.ndarray)
    if isinstance(value, np.integer) and value.itemsize < 8:
        return np.int64(value)
    return _CompiledFloat32(value) if isinstance(value, np.float32) else value


def _run(function: Any, values: Iterable[Any]) -> Any:
    """Call the function, and leave the processor's floating-point flags clear.

    The function's own operations have warned already. The ufunc would warn of them again, and
    doing that while an exception is pending turns the exception into a `SystemError`.
    """
    try:
        with np.errstate(over="ignore"):  # Compiled integers wrap around in silence.
            return function(*values)
    finally:
        np.add(0.0, 0.0)  # Each ufunc clears the flags as it starts.


def _number(value: Any, numba_type: Any) -> Any:
    """Convert an argument from the Python number that a trampoline was passed."""
    if isinstance(numba_type, types.Number | types.Boolean):
        return _as_compiled(as_dtype(numba_type).type(value))
    return value


def ufunc_call(function: Any, arguments: Sequence[Any], returned: Any) -> Callable[..., Any]:
    """Wrap an elementwise function that has these Numba types."""
    dtype = as_dtype(returned)

    def call(*values: Any) -> Any:
        result = _run(function, map(_number, values, arguments))
        if result is None:  # NumPy would make it a NaN.
            raise TypeError(f"{function.__name__} returned None, and not {returned}")
        return np.asarray(result).astype(dtype)[()]

    return call


def gufunc_call(function: Any, arguments: Sequence[Any]) -> Callable[..., None]:
    """Wrap a gufunc's kernel that has these Numba types, so that it works on copies of its arrays.

    The arrays that Numba passes do not own their memory. A traceback or a debugger that kept one
    would read freed memory later, so what the kernel writes is copied back instead.
    """
    arrays = [n for n, each in enumerate(arguments) if isinstance(each, types.Array)]

    def call(*values: Any) -> None:
        borrowed = {n: _typed(values[n], arguments[n]) for n in arrays}
        values = tuple(
            _as_compiled(borrowed[n].copy()) if n in borrowed else _number(each, arguments[n])
            for n, each in enumerate(values)
        )
        before = {n: values[n].tobytes() for n in arrays}
        try:
            _run(function, values)
        finally:
            for n in arrays:
                if values[n].tobytes() != before[n]:  # An input may be in read-only memory.
                    borrowed[n][...] = values[n]
            borrowed.clear()

    return call


def passable(numba_type: Any) -> Any:
    """Return the type under which an argument is passed to a trampoline.

    Only an array of records changes. Object mode makes an array's dtype from the name of its
    element type, which fails for a record. So the array is passed as the first byte of each record,
    and `_typed` views it as records again.
    """
    if not isinstance(getattr(numba_type, "dtype", None), types.Record):
        return numba_type
    record = copy(numba_type.dtype)
    record.name = "uint8"
    return numba_type.copy(dtype=record)


def _typed(array: Any, numba_type: Any) -> Any:
    """Undo `passable`: view an array that a trampoline was passed as the kernel declares it."""
    if not hasattr(numba_type.dtype, "fields"):
        return array
    dtype = np.dtype((np.record, as_dtype(numba_type.dtype)))  # Fields are attributes too.
    shape, strides = (*array.shape, dtype.itemsize), (*array.strides, 1)
    return np.lib.stride_tricks.as_strided(array, shape, strides).view(dtype)[..., 0]
