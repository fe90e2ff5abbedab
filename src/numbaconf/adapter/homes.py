"""Tells code that a release number identifies from code that only its content does."""

import os
import sys
from types import FunctionType, ModuleType
from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def home_of(thing: Any) -> str:
    """The name of the module that a function or class was written in, or ""."""
    if not isinstance(thing, FunctionType):
        return str(getattr(thing, "__module__", None) or "")
    name = str(thing.__globals__.get("__name__") or "")  # functools.wraps rewrites __module__.
    # A plug-in loaded from a file such as signal.py only shares its name with Python's module.
    is_imported = getattr(sys.modules.get(name), "__dict__", None) is thing.__globals__
    return name if is_imported or name not in sys.stdlib_module_names else ""


def is_numbas(module: str) -> bool:
    """Numba's tests are programs that use it, like any other."""
    return (module == "numba" or module.startswith("numba.")) and ".tests" not in module


def is_released(module: str) -> bool:
    """Whether a module comes with Python, Numba, llvmlite or NumPy."""
    top = module.partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in ("numpy", "llvmlite") or top.startswith("namedtuple_") or is_numbas(module)
    path = getattr(sys.modules.get(top), "__file__", None) or ""
    return path.startswith(_STANDARD_LIBRARY) or not path.endswith(".py")  # Users have signal.py.


def is_importable(thing: Any) -> bool:
    """Whether a function or class is what its own dotted name leads to."""
    found: Any = sys.modules.get(getattr(thing, "__module__", None) or "")
    for name in getattr(thing, "__qualname__", "").split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is thing


def missing_name(error: Exception) -> str | None:
    """The name of Numba's for lack of which an error was raised, if that is why."""
    if isinstance(error, ImportError) and is_numbas(error.name or ""):
        return f"{error.name}.{getattr(error, 'name_from', None) or '...'}"
    if isinstance(error, AttributeError) and error.name:
        is_module = isinstance(error.obj, ModuleType)
        owner = error.obj if isinstance(error.obj, type) else type(error.obj)
        home = vars(error.obj)["__name__"] if is_module else home_of(owner)
        if is_numbas(home):
            return f"{home if is_module else owner.__name__}.{error.name}"
    return None
