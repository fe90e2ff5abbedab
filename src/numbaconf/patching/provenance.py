"""Says where a function or class comes from: Numba, another release that we name, or elsewhere.

Python, Numba, llvmlite and NumPy are *released*: the cache knows their code by their versions.
Everything else is *third-party*. The test is always a file or an identity, and never a name alone,
since `eval` and `functools.wraps` let any function claim any module.
"""

import os
import sys
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_WINDOWS_LIBRARY = os.path.join(sys.base_prefix, "DLLs")
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_TESTS = f"{os.sep}tests{os.sep}"
_NUMBA_CUDA = os.sep.join(("", "numba_cuda", "numba", "cuda", ""))  # It counts as a part of Numba.
# Many of their functions do not say where they come from.
_SEARCHED_BY_NAME = ("numpy", "numpy.random", "random")
_HAS_THIRD_PARTY_CODE: WeakKeyDictionary[type, bool] = WeakKeyDictionary()
_RELEASED_NAMES: dict[int, tuple[str, Any]] = {}


def module_of(thing: Any) -> str:
    """The name of the module that a function or class says it was written in, or ""."""
    if isinstance(thing, FunctionType):  # functools.wraps rewrites __module__.
        return str(thing.__globals__.get("__name__") or "")
    return str(getattr(thing, "__module__", None) or "")


def home_of(function: Any, signature: Any) -> str:
    """The module that a function counts as a part of, for `cache.skip`.

    The constructor and the accessors that Numba writes for a jitclass count as its `__init__` does.
    """
    owner = function.__globals__.get("__numba_cls_")
    if function.__code__.co_varnames[:1] == ("__numba_self_",):
        owner = next(iter(getattr(signature, "args", signature)), None)
    kind = getattr(owner, "class_type", None)
    return module_of(kind.jit_methods["__init__"].py_func if kind else function)


def is_numbas(thing: Any) -> bool:
    """Whether a module, function or class is a part of Numba. Numba's tests are not."""
    return _release_of(thing) == "numba"


def is_released(thing: Any) -> bool:
    """Whether a module, function or class comes with Python, Numba, llvmlite or NumPy."""
    return _release_of(thing) is not None


def released_name(value: Any) -> str | None:
    """The dotted name of a released function or class, if that name leads to this very object."""
    if (known := _RELEASED_NAMES.get(id(value))) is None and (name := _find_released_name(value)):
        known = _RELEASED_NAMES[id(value)] = name, value  # Held, so that its id stays its own.
    return known[0] if known else None


def _find_released_name(value: Any) -> str | None:
    # Looking at an instance of a third-party class could run its code.
    may_be_released = callable(value) and (isinstance(value, type) or is_released(type(value)))
    name = getattr(value, "__name__", None) if may_be_released else None
    if not isinstance(name, str):
        return None
    written = written_function(value)
    if isinstance(written, FunctionType) and not is_released(written):
        return None
    for module in _SEARCHED_BY_NAME:
        if module in sys.modules and vars(sys.modules[module]).get(name) is value:
            return f"{module}.{name}"
    path = import_path(value)
    return ".".join(path) if path and is_released(sys.modules[path[0]]) else None


def import_path(thing: Any) -> tuple[str, str] | None:
    """The module and the qualified name under which an object can be found, if it can."""
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    name = name or getattr(thing, "__name__", None)
    if isinstance(module, str) and isinstance(name, str) and found_at(module, name) is thing:
        return module, name
    return None


def found_at(module: str, qualified_name: str = "") -> Any:
    """What a name in an imported module stands for, or `None`. It runs none of their code."""
    found: Any = sys.modules.get(module)
    for name in filter(None, qualified_name.split(".")):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def written_function(value: Any) -> Any:
    """The Python function inside a jitted function or an intrinsic; any other value as it is."""
    if isinstance(value, FunctionType | type):
        return value
    held = getattr(value, "__dict__", {})
    return held.get("py_func") or held.get("_defn") or value


def has_third_party_code(thing: Any, depth: int = 4) -> bool:
    """Whether a function or class is third-party, or is Numba's wrapper around one that is."""
    if isinstance(thing, type):
        if thing not in _HAS_THIRD_PARTY_CODE:  # A compile asks this of a template at each call.
            _HAS_THIRD_PARTY_CODE[thing] = _is_a_third_party_class(thing)
        return _HAS_THIRD_PARTY_CODE[thing]
    if isinstance(thing, staticmethod | MethodType | partial):
        return has_third_party_code(
            thing.func if isinstance(thing, partial) else thing.__func__, depth
        )
    if type(thing).__name__ == "_lru_cache_wrapper":
        return has_third_party_code(thing.__wrapped__, depth)
    if not isinstance(thing, FunctionType):
        return not is_released(type(thing))
    if thing.__code__.co_qualname == "singledispatch.<locals>.wrapper":
        return any(has_third_party_code(each, depth) for each in vars(thing)["registry"].values())
    inner = _without_classes(cells_of(thing).values()) if depth else []
    return not is_released(thing) or any(has_third_party_code(each, depth - 1) for each in inner)


def _is_a_third_party_class(kind: type) -> bool:
    """One that was made as the program ran is judged by its base and by what it holds."""
    if import_path(kind):
        return not is_released(kind)
    attributes = _without_classes(each for name, each in vars(kind).items() if name != "key")
    return any(map(has_third_party_code, [kind.__base__, *attributes]))


def cells_of(function: FunctionType) -> dict[str, Any]:
    """The variables that a function closes over, but for any that has no value yet."""
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            cells[name] = cell.cell_contents
        except ValueError:
            continue
    return cells


def _without_classes(values: Iterable[Any]) -> list[Any]:
    """The callables that a wrapper may pass its work on to. A class is only something it is for."""
    return [each for each in values if callable(each) and not isinstance(each, type)]


def _release_of(thing: Any) -> str | None:
    if isinstance(thing, FunctionType):
        if (file := thing.__code__.co_filename) == "<__array_function__ internals>":
            return "numpy"  # Before NumPy 1.25.
        if file == "<string>" and _is_in_numbas_arrays(thing):
            return "numba"
        # Code and globals must agree: either can be borrowed.
        release = release_in(file)
        return release if release == release_in(thing.__globals__.get("__file__") or "") else None
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(module_of(thing))
    return _release_of_module(module) if isinstance(module, ModuleType) else None


@lru_cache(maxsize=1024)
def _release_of_module(module: ModuleType) -> str | None:
    if getattr(getattr(module, "__spec__", None), "origin", None) in ("built-in", "frozen"):
        return "python"
    return release_in(_file_of(module))


def _is_in_numbas_arrays(function: FunctionType) -> bool:
    """Whether it is among the globals where Numba generates the indexing for `np.take`'s axis."""
    return function.__globals__ is getattr(sys.modules.get("numba.np.arrayobj"), "__dict__", None)


def _file_of(thing: Any) -> str:
    if isinstance(thing, FunctionType):
        return thing.__code__.co_filename
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(module_of(thing))
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


@cache
def release_in(path: str) -> str | None:
    """The released package that a file is a part of, if any."""
    for package in ("numba", "llvmlite", "numpy"):
        folder = os.path.dirname(_file_of(sys.modules.get(package))) + os.sep
        if package in sys.modules and path.startswith(folder):
            return None if _TESTS in path[len(folder) - 1 :] else package
    if _NUMBA_CUDA in path:
        return None if _TESTS in os.sep + path.rpartition(_NUMBA_CUDA)[2] else "numba"
    is_installed = any(marker in path for marker in _INSTALLED)
    is_pythons = path.startswith((_STANDARD_LIBRARY, "<frozen ", _WINDOWS_LIBRARY))
    return "python" if is_pythons and not is_installed else None
