"""Gives Numba the entry point of a function whose machine code does not exist yet.

An entry point must be a built-in function. Ours starts as `PyObject_Call` on a Python object, which
emits the code, and then makes the same built-in function go straight to it.
"""

import ctypes
import weakref
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from numbaconf.cache.speedups.lazy_code import code_of

_TAKES_KEYWORDS = 3  # METH_VARARGS | METH_KEYWORDS
_CALL_SELF = ctypes.cast(ctypes.pythonapi.PyObject_Call, ctypes.c_void_p).value
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class _Definition(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("method", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definitions: list[_Definition] = []  # CPython reads one even while it frees its function.


class _FirstCall:
    """The `__self__` of an entry point. It keeps the code's library and environment alive."""

    entry_point: Any  # A weak reference.

    def __init__(self, context: Any, library: Any, descriptor: Any, environment: Any) -> None:
        self._context, self._library, self._environment = context, library, environment
        self._symbol, name = descriptor.llvm_cpython_wrapper_name, descriptor.qualname
        texts = name.rpartition(".")[2], f"compiled wrapper for {name!r}"
        name, doc = (each.encode(errors="replace") for each in texts)
        self.definition = _Definition(name, _CALL_SELF, _TAKES_KEYWORDS, doc)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.resolve()
        return self.entry_point()(*arguments, **keywords)

    def resolve(self) -> None:
        with global_compiler_lock._lock:
            address = self._library.get_pointer_to_function(self._symbol)
            # Numba files the function's code under the entry point, whose hash is about to change.
            entry_point, definitions = self.entry_point(), self._context._defns
            filed = definitions.get(entry_point)
            try:
                definitions.pop(entry_point, None)
                self.definition.method = address
            finally:
                if filed is not None:
                    definitions[entry_point] = filed


def make_entry_point(
    original: Any, context: Any, library: Any, descriptor: Any, environment: Any
) -> Any:
    """Stands in for `get_executable`."""
    library._ensure_finalized()
    code_of(library).module = module = descriptor.lookup_module()
    if code_of(library).put is None:
        return original(context, library, descriptor, environment)
    library.codegen.set_env(context.get_env_name(descriptor), environment)
    first_call = _FirstCall(context, library, descriptor, environment)
    _definitions.append(first_call.definition)
    definition = ctypes.addressof(first_call.definition)
    entry_point = _new_function(definition, first_call, module.__name__)
    first_call.entry_point = weakref.ref(entry_point)
    return entry_point


def make_ready(entry_point: Any) -> None:
    """Emit the code behind an entry point now, so that its first call has nothing to wait for."""
    if isinstance(first_call := getattr(entry_point, "__self__", None), _FirstCall):
        first_call.resolve()
