"""Follows Python that runs inside the compiler, and that no guard can run by itself.

A rewrite, a compiler pipeline or a method of a type needs a whole compile around it. So it is known
by all the third-party code that it reaches, in any package, and by the values which that code
names. If it may read what no value shows, such as a file or the clock, nothing is stored.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any
from zlib import crc32

from numbaconf.cache import introspection
from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.keys import parts
from numbaconf.cache.storage import disk
from numbaconf.patching.bytecode import names_read_by
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.provenance import cells_of, found_at, import_path, is_released

# The parts of Python and NumPy through which code sees the world, or the rest of its process.
_OUTSIDE = (
    *("os.", "posix.", "nt.", "io.", "_io.", "pathlib.", "socket.", "subprocess.", "platform."),
    *("time.", "datetime.", "random.", "secrets.", "uuid.", "gc.", "ctypes.", "importlib."),
    *("genericpath.", "glob.", "shutil.", "configparser.", "tokenize.", "linecache.", "sqlite3."),
    *("builtins.eval.", "builtins.exec.", "builtins.globals.", "builtins.__import__."),
    *("numpy.random.", "numpy.load", "numpy.fromfile.", "numpy.genfromtxt.", "numpy.memmap."),
    *("numpy.get", "numba.np.ufunc.parallel.get_"),
)


class Reach:
    """Says what lies beyond the objects that a fingerprint has met, one round after another."""

    def __init__(self) -> None:
        self._followed: set[int] = set()
        self._names: set[str] = set()  # All that the code so far may use as an attribute.
        self._unread: list[dict[str, Any]] = []  # The attributes of each class and module.

    def beyond(self, links: Iterable[Any], released: Iterable[str]) -> list[Any]:
        """The values to take in next, given the third-party objects and released names just met."""
        for name in released:
            if f"{name}.".startswith(_OUTSIDE):
                raise Uncacheable(f"may call {name} while Numba compiles")
        values: list[Any] = []
        for link in links:
            if id(link) not in self._followed:
                self._followed.add(id(link))
                values += self._inside(link)
        for attributes in self._unread:
            values += [(name, attributes.pop(name)) for name in sorted(self._names & {*attributes})]
        return values

    def _inside(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, FunctionType):
            yield from self._inside_function(thing)
        elif isinstance(thing, type):
            yield from self._inside_class(thing)
        elif isinstance(thing, ModuleType):
            self._unread.append(dict(vars(thing)))
        elif introspection.is_type(thing) or introspection.parts_of_callable(thing):
            pass  # Its fingerprint has its fields and its class.
        elif isinstance(thing, BuiltinFunctionType) and import_path(thing):
            yield _checksum(found_at(thing.__module__).__file__)
        else:
            yield type(thing), parts.of_wrapper(thing) or _state_of(thing)

    def _inside_function(self, function: FunctionType) -> Iterator[Any]:
        if is_released(function):  # A wrapper, such as that of `contextmanager`.
            yield cells_of(function)
            return
        for code in (function.__code__, *introspection.inner_code_of(function.__code__)):
            self._names.update(code.co_names, (c for c in code.co_consts if type(c) is str))
        yield function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        values = introspection.values_read_by(function, may_load=True)
        del values[introspection.NAMED_MODULES]  # Each was only a step on the way to a value.
        yield values
        yield list(_imports_of(function))

    def _inside_class(self, kind: type) -> Iterator[Any]:
        """Python may call a special method, and Numba one that it declares. Others need a name.

        So do all those of a type, since Numba's use of a type has a guard of its own.
        """
        attributes = parts.body_of(kind)
        declared = {name for base in kind.__mro__[1:] if is_released(base) for name in vars(base)}
        is_a_template = is_released(kind)  # Numba has made it, around third-party functions.
        for name in () if introspection.is_type_class(kind) else list(attributes):
            if is_a_template or name in declared or name.startswith("__"):
                yield name, attributes.pop(name)
        self._unread.append(attributes)
        yield type(kind)


def _imports_of(function: FunctionType) -> Iterator[Any]:
    """What a function imports as it runs. `None` stands for what it has not needed so far."""
    package = function.__globals__.get("__package__")
    for scope, module, *names in names_read_by(function.__code__):
        if scope == "import":
            yield found_at(resolve_name(module, package) if package else module, *names)


def _state_of(thing: Any) -> Any:
    """What any other object holds, as pickling would find it."""
    with tolerating(Exception):
        reduced = thing.__reduce_ex__(4)
        items = [list(each) for each in reduced[3:5] if each] if type(reduced) is tuple else []
        return reduced[:3] if type(reduced) is tuple else reduced, items
    raise Uncacheable(f"may read a {type(thing).__name__} while Numba compiles")


@cache
def _checksum(extension_module: str) -> int:
    return crc32(disk.read_file(Path(extension_module)))
