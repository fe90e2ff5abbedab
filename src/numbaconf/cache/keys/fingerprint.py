"""Describes a value by its content, so that two processes can tell whether they have the same.

A *plain* value is one that Numba freezes into code, and that we can describe whole: a number, a
string, a tuple, a small array, an enum's member, a dtype or a type. A function, class or module is
described only by its name and noted as a *link*, since all that a compile does with it is a
guard of its own. Anything else is *opaque*. It may be named, but a compile that makes a
constant of it is not cached.

Python that runs inside the compiler, such as an intrinsic's code generator, cannot be asked again.
It comes marked as `LowLevel`, and is followed through all that it reads.
"""

import enum
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

from numbaconf.cache import introspection
from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.introspection import ByReference, LowLevel, without_addresses
from numbaconf.cache.keys import parts
from numbaconf.patching.provenance import (
    cells_of,
    import_path,
    installed_package,
    is_numbas,
    is_released,
    module_of,
    released_name,
    written_function,
)

LARGEST_ARRAY = 10**6  # In bytes. Numba compiles in the address of a larger one.
_MOST_VALUES = 200_000

# All that a low-level extension outside site-packages may use, besides constants, Numba's
# classes and NumPy's arithmetic. What these give depends on their arguments alone.
_COMPILER_NAMES = (
    *("numba.core.boxing.", "numba.core.cgutils.", "numba.core.datamodel.", "numba.core.errors."),
    *("numba.core.imputils.", "numba.core.ir.", "numba.core.ir_utils.", "numba.core.pythonapi."),
    *("numba.core.types.", "numba.core.typing.", "numba.core.utils."),
    *("numba.cpython.", "numba.np.arrayobj.", "numba.np.numpy_support.", "numba.typed."),
    *("numba.cuda.cgutils.", "numba.cuda.datamodel.", "numba.cuda.models.", "numba.cuda.types."),
    *("numba.cuda.typing.", "numba.cuda.nvvmutils.", "numba.cuda.cpython."),
    *("numba.cuda.core.errors.", "numba.cuda.core.imputils.", "numba.cuda.np.arrayobj."),
    *("llvmlite.ir.", "math.", "cmath.", "operator.", "_operator.", "itertools."),
    *("collections.", "contextlib.", "functools.", "_functools."),
)
_BUILTINS = {
    *(abs, all, any, callable, chr, divmod, format, getattr, hasattr, isinstance, issubclass),
    *(iter, len, max, min, next, ord, pow, print, round, setattr, sorted, sum),
}


class Fingerprint(NamedTuple):
    digest: str
    links: tuple[Any, ...]  # The third-party objects in it whose identity matters, in order.
    opaque: tuple[Any, ...]  # Those among them whose content the digest does not cover.


class _Reader(enum.Enum):
    """Who reads the value, which decides how much of it may matter."""

    COMPILER = enum.auto()  # The compiler, which freezes it into code.
    NUMBA = enum.auto()  # Numba's own Python, from a type or a closure. It also reads containers.
    PACKAGE = enum.auto()  # A low-level extension in site-packages, which its source vouches for.
    EXTENSION = enum.auto()  # Any other low-level extension. What we cannot describe is refused.


_LOW_LEVEL = (_Reader.PACKAGE, _Reader.EXTENSION)


def fingerprint(value: object) -> Fingerprint:
    """Give the digest of a value, and the objects that it leads to.

    Raises `Uncacheable` if a low-level extension in the value reads what it may not.
    """
    walk = _Walk()
    digest = digest_of(walk.text(value, _Reader.COMPILER))
    if walk.takes_addresses and any(isinstance(each, np.ndarray) for each in walk.links):
        raise Uncacheable("may use the address of an array while Numba compiles")
    return Fingerprint(digest, tuple(walk.links), tuple(walk.opaque))


def digest_of(data: str | bytes) -> str:
    encoded = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.sha256(encoded).hexdigest()[:40]


@cache
def source_digest(package: str) -> str:
    """A digest of the Python files in a folder, or of one file."""
    files = sorted(Path(package).rglob("*.py")) or [Path(package)]
    return digest_of("".join(digest_of(file.read_bytes()) for file in files))


class _Walk:
    """Writes one value out as text, part by part, and collects the links that it meets."""

    def __init__(self) -> None:
        self.links: list[Any] = []
        self.opaque: list[Any] = []
        self.takes_addresses = False  # An array's content does not cover its address.
        self._seen: dict[tuple[int, _Reader], tuple[int, Any]] = {}
        self._budget = _MOST_VALUES

    def text(self, value: Any, reader: _Reader) -> str:
        self._budget -= 1
        if self._budget < 0:
            raise Uncacheable("leads to too many values")
        kind = type(value)
        if kind in (NoneType, EllipsisType, bool, str, bytes, range):
            return ascii(value)
        if kind is int:
            return hex(value)
        if kind in (float, complex):  # A NaN has a sign and a payload, which repr() drops.
            return f"{kind.__name__}:{np.array(value).tobytes().hex()}"
        if kind is tuple:
            return self._all("tuple", value, reader)
        if kind is slice:
            return self._all("slice", (value.start, value.stop, value.step), reader)
        if kind is CodeType:
            return self._all("code", parts.of_code(value), _Reader.NUMBA)
        if kind is LowLevel:
            return self.text(value.value, _Reader.EXTENSION)
        if kind is ByReference:
            self.links += value.values
            return "references"
        if (id(value), reader) in self._seen:
            return f"again:{self._seen[id(value), reader][0]}"
        self._seen[id(value), reader] = len(self._seen), value
        return self._object(value, reader)

    def _all(self, kind: str, values: Iterable[Any], reader: _Reader) -> str:
        return f"{kind}({','.join([self.text(each, reader) for each in values])})"

    def _all_plain(self, kind: str, values: Iterable[Any], reader: _Reader) -> str:
        """Describe values as `_all` does, but raise `Uncacheable` for one that is opaque.

        These get into code without being typed, so no hook would see that they were used.
        """
        before = len(self.opaque)
        text = self._all(kind, values, reader)
        if reader is not _Reader.PACKAGE and (odd := self.opaque[before:]):
            raise Uncacheable(f"holds a {type(odd[0]).__name__}, which is not a plain value")
        return text

    def _object(self, value: Any, reader: _Reader) -> str:
        kind = type(value)
        if introspection.is_type(value):
            return self._type(value)
        if pieces := introspection.parts_of_value(value):
            return self._all("numba", pieces, _Reader.NUMBA)
        sees_all = reader is _Reader.EXTENSION
        if issubclass(kind, enum.Enum):
            extras = sees_all and parts.extras_of(value)
            return self._all_plain("member", (kind, value.name, value.value, extras), reader)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            self.links.append(value)  # Making a copy would run its class's code.
            extras = sees_all and parts.extras_of(value)
            return self._all("namedtuple", (kind, *value, extras), reader)
        if issubclass(kind, np.dtype):
            self.links.append(value)  # Object mode sees its metadata too.
            layout = repr(value), value.char, value.isalignedstruct
            return self._all("dtype", (*layout, sees_all and value.metadata), reader)
        if (issubclass(kind, np.generic) and is_released(kind)) or _is_plain_array(value):
            if not isinstance(value, np.ndarray | np.void):  # Its dtype may be new on each access.
                return f"{kind.__name__}:{value.dtype.str}:{value.tobytes().hex()}"
            self.links.append(value)  # Object mode uses the array or the record itself.
            flags = value.flags.aligned, value.flags.writeable
            shape = value.dtype, value.shape, value.strides, flags
            content = digest_of(b"".join(parts.bytes_of(value)))
            return self._all(kind.__name__, (*shape, content), reader)
        if reader is not _Reader.COMPILER and (items := parts.of_container(value)) is not None:
            return self._all(kind.__name__, items, reader)
        if issubclass(kind, ModuleType):
            return self._module(value, reader)
        if name := released_name(value):
            if reader is _Reader.EXTENSION and not _is_a_compiler_name(name, value):
                raise Uncacheable(f"uses {name} while Numba compiles")
            return name
        if is_numbas(function := written_function(value)) and isinstance(function, FunctionType):
            return self._numbas_function(value, function, reader)
        if issubclass(kind, type):
            return self._class(value, reader)
        if kind is FunctionType:
            return self._function(value, reader)
        if pieces := introspection.parts_of_callable(value):
            self.links.append(value)
            return self._all_plain(
                "callable", pieces, _Reader.NUMBA if reader is _Reader.COMPILER else reader
            )
        return self._opaque(value, reader)

    def _type(self, kind: Any) -> str:
        """One of Numba's types. The methods of a third-party one are a guard of their own."""
        reader = _Reader.NUMBA if is_released(type(kind)) else _reader_of(type(kind))
        self.links.append(kind)  # A copy might not equal it, as when it holds a NaN.
        fields = self.text(introspection.fields_of(kind), reader)
        name = introspection.type_name(kind)
        return f"type({self.text(type(kind), _Reader.COMPILER)},{name},{fields})"

    def _module(self, module: ModuleType, reader: _Reader) -> str:
        name = module.__name__
        if reader is _Reader.EXTENSION and not f"{name}.".startswith(_COMPILER_NAMES):
            raise Uncacheable(f"uses the module {name} while Numba compiles")
        self.links.append(module)
        return f"module:{name}"

    def _numbas_function(self, value: Any, function: FunctionType, reader: _Reader) -> str:
        """A function that Numba made as it ran, from its code and whatever it closed over."""
        self.links.append(value)
        is_low_level = reader in _LOW_LEVEL
        cells = [
            self.text(
                each, reader if is_low_level and type(each) is FunctionType else _Reader.NUMBA
            )
            for each in cells_of(function).values()
        ]
        code = function.__code__
        place = module_of(function), code.co_qualname, code.co_firstlineno
        pieces = place, function.__defaults__, tuple(cells), introspection.definitions_of(value)
        return self._all("numba's", pieces, _Reader.NUMBA)

    def _class(self, kind: Any, reader: _Reader) -> str:
        self.links.append(kind)
        # Numba pickles a class into code by name if that leads to it, and else as a copy.
        name = kind.__module__, kind.__qualname__, bool(import_path(kind))
        pieces: list[Any] = [name, introspection.parts_of_callable(kind)]
        if issubclass(kind, enum.Enum):
            pieces += [tuple((name, each.value) for name, each in kind.__members__.items())]
        elif issubclass(kind, tuple):
            pieces += [getattr(kind, "_fields", None), introspection.parameters_of(kind.__new__)]
        write_all = self._all if reader is _Reader.PACKAGE else self._all_plain
        text = write_all("class", (*pieces, kind.__bases__), _Reader.COMPILER)
        if reader in _LOW_LEVEL:
            text += self._class_body(kind)
        return text

    def _class_body(self, kind: type) -> str:
        """All that a low-level extension can get from a third-party class."""
        if (package := installed_package(kind)) and not is_released(kind):
            return self._all(source_digest(package), kind.__bases__, _Reader.PACKAGE)
        annotations = without_addresses(vars(kind).get("__annotations__"))
        bases = [each for each in (*kind.__bases__, type(kind)) if not released_name(each)]
        return self._all("body", (parts.body_of(kind), annotations, bases), _Reader.EXTENSION)

    def _function(self, function: FunctionType, reader: _Reader) -> str:
        self.links.append(function)
        if reader not in _LOW_LEVEL:
            return f"function:{parts.names_of(function)}"
        if is_released(function):  # A wrapper from the standard library.
            return self._all(function.__code__.co_qualname, [cells_of(function)], reader)
        values = introspection.values_read_by(function, may_load=True)
        defaults = function.__defaults__, function.__kwdefaults__
        own = (
            function.__code__,
            parts.names_of(function),
            function.__doc__,
            defaults,
            vars(function),
        )
        self.takes_addresses |= parts.takes_addresses(function)
        if package := installed_package(function):
            # Its source covers the functions that it calls, but not what was worked out as it ran.
            constants = self.text(tuple(values.values()), _Reader.COMPILER)
            pieces = (*own, cells_of(function), constants)
            return self._all(source_digest(package), pieces, _Reader.PACKAGE)
        try:
            return self._all(
                "function", (*own, values, parts.imports_of(function)), _Reader.EXTENSION
            )
        except Uncacheable as error:
            if not str(error).startswith("leads"):
                raise Uncacheable(f"leads to {function.__qualname__}, which {error}") from None
            raise

    def _opaque(self, value: Any, reader: _Reader) -> str:
        kind = type(value)
        if reader in _LOW_LEVEL and (wrapped := parts.of_wrapper(value)):
            return self._all(kind.__name__, wrapped, reader)
        if reader is _Reader.EXTENSION:
            raise Uncacheable(f"reads a {kind.__name__} while Numba compiles")
        self.links.append(value)
        self.opaque.append(value)
        state = vars(value) if reader is _Reader.PACKAGE and hasattr(value, "__dict__") else {}
        pieces = (kind.__qualname__, tuple(state.items()))
        return self._all("opaque", pieces, _Reader.COMPILER)


def _reader_of(kind: type) -> _Reader:
    return _Reader.PACKAGE if installed_package(kind) else _Reader.EXTENSION


def _is_plain_array(value: Any) -> bool:
    is_an_array = type(value) in (np.ndarray, np.recarray, np.memmap)
    return is_an_array and not value.dtype.hasobject and value.nbytes <= LARGEST_ARRAY


def _is_a_compiler_name(name: str, value: Any) -> bool:
    if isinstance(value, type):
        is_arithmetic = issubclass(value, np.generic | np.dtype | np.finfo | np.iinfo)
        is_numpys = is_arithmetic or value is np.ndarray
        return is_numpys or name.startswith(("builtins.", "numba.", *_COMPILER_NAMES))
    if name.rpartition(".")[0] in ("numpy", "numpy.linalg"):  # A compiled helper may call it.
        return isinstance(value, np.ufunc) or bool(introspection.templates_for(value))
    return name.startswith(_COMPILER_NAMES) or value in _BUILTINS
