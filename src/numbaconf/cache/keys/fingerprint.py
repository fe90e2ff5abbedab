"""Fingerprints a value by its content, so that two processes can tell whether they have the same.

A *constant* is a value that Numba freezes into code, and that a fingerprint covers whole: a number,
a string, a tuple, a small array, an enum's member, a dtype or a type. A function, class or module
is covered only by its name and noted as a *link*, since all that a compile does with it has a guard
of its own. Anything else is *opaque*. It may be named, or used by its address as a large array is,
but a compile that freezes it is not cached.
"""

import enum
import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

from numbaconf.cache import introspection
from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.frames import FRAMES
from numbaconf.cache.introspection import (
    ByReference,
    Constants,
    Contents,
    Unrunnable,
)
from numbaconf.cache.keys import parts
from numbaconf.cache.keys.reach import Reach
from numbaconf.patching.provenance import (
    cells_of,
    import_path,
    is_numbas,
    is_released,
    module_of,
    released_name,
    written_function,
)

_MOST_VALUES = 200_000


class Fingerprint(NamedTuple):
    digest: str
    links: tuple[Any, ...]  # The third-party objects in it whose identity matters, in order.
    opaque: tuple[Any, ...]  # Those among them whose content the digest does not cover.
    names: frozenset[str]  # The attributes that the unrunnable code in it may read.


def fingerprint(value: object) -> Fingerprint:
    """Give the digest of a value, and the objects that it leads to. Raises `Uncacheable`."""
    walk = _Walk()
    digest = digest_of(walk.text(value, opens=False))
    return Fingerprint(digest, tuple(walk.links), tuple(walk.opaque), walk.names)


class Watch:
    """Tells whether a compile changes the state that some unrunnable code reaches.

    What such code reaches afterwards would not be what it read, and a hit would not repeat the
    change.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        FRAMES.reached.clear()
        self._before: list[tuple[Any, str]] = []
        for value in values:
            with suppress(Uncacheable):  # Its guard refuses a compile that has a use for it.
                self._before.append((value, fingerprint(value).digest))

    def check(self) -> None:
        """Raise `Uncacheable` if the state has changed."""
        FRAMES.reached.clear()
        for value, digest in self._before:
            with suppress(Uncacheable):
                if fingerprint(value).digest == digest:
                    continue
            raise Uncacheable("its compile changed what a rewrite, a pass or the like may read")


def digest_of(data: str | bytes) -> str:
    encoded = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.sha256(encoded).hexdigest()[:40]


class _Walk:
    """Writes one value out as text, part by part, and collects the links that it meets.

    `opens` says whether lists, sets and dicts count by content. They do where Python reads them, as
    in a type or a closure of Numba's. As a function's global, one is opaque.
    """

    def __init__(self) -> None:
        self.links: list[Any] = []
        self.opaque: list[Any] = []
        self.names: frozenset[str] = frozenset()
        self._seen: dict[tuple[int, bool], tuple[int, Any]] = {}
        self._budget = _MOST_VALUES

    def text(self, value: Any, opens: bool) -> str:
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
            return self._all("tuple", value, opens)
        if kind is slice:
            return self._all("slice", (value.start, value.stop, value.step), opens)
        if kind is CodeType:
            return self._all("code", parts.of_code(value), True)
        if kind is Contents:
            return self.text(value.value, True)
        if kind is Constants:
            return self._constants("constants", value.values, False)
        if kind is Unrunnable:
            return self._reach(value.roots)
        if kind is ByReference:
            self.links += value.values
            return "references"
        if (id(value), opens) in self._seen:
            return f"again:{self._seen[id(value), opens][0]}"
        self._seen[id(value), opens] = len(self._seen), value
        return self._object(value, opens)

    def _all(self, kind: str, values: Iterable[Any], opens: bool) -> str:
        return f"{kind}({','.join([self.text(each, opens) for each in values])})"

    def _constants(self, kind: str, values: Iterable[Any], opens: bool) -> str:
        """Write values as `_all` does, but raise `Uncacheable` for one that is opaque.

        These get into code without being typed, so no hook would see that they were used.
        """
        before = len(self.opaque)
        text = self._all(kind, values, opens)
        if odd := self.opaque[before:]:
            raise Uncacheable(f"holds a {type(odd[0]).__name__}, which is not a constant")
        return text

    def _reach(self, roots: Sequence[Any]) -> str:
        """Write some code, and all that it reaches. The callees of one look-up share the work."""
        memory, key = FRAMES.reached if FRAMES.stack else {}, tuple(map(id, roots))
        if key not in memory:
            walk, reach, values, texts = _Walk(), Reach(), list(roots), []
            while values:
                known = len(walk._seen)
                texts.append(walk._all("reached", values, True))
                values = reach.beyond(each for _, each in list(walk._seen.values())[known:])
            memory[key] = digest_of("".join(texts)), walk.links, reach.names, roots
        digest, links, names, _ = memory[key]
        self.links += links
        self.names |= names
        return str(digest)

    def _object(self, value: Any, opens: bool) -> str:
        kind = type(value)
        if introspection.is_type(value):
            self.links.append(value)  # A copy might not equal it, as when it holds a NaN.
            fields, rules = introspection.fields_of(value), introspection.conversion_rules_of(value)
            return self._all("type", (kind, introspection.type_name(value), fields, *rules), True)
        if pieces := introspection.parts_of_value(value):
            return self._all("numba", pieces, True)
        if issubclass(kind, enum.Enum):
            return self._constants("member", (kind, value.name, value.value), opens)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            self.links.append(value)  # Making a copy would run its class's code.
            return self._all("namedtuple", (kind, *value), opens)
        if issubclass(kind, np.dtype):
            self.links.append(value)  # Object mode sees its metadata too.
            return self._all("dtype", (repr(value), value.char, value.isalignedstruct), opens)
        if parts.is_read_live(value) and not (opens and parts.is_a_small_array(value)):
            self.links.append(value)
            self.opaque.append(value)
            return self._all(f"live {kind.__name__}", parts.layout_of(value), opens)
        if (issubclass(kind, np.generic) and is_released(kind)) or parts.is_a_small_array(value):
            if not isinstance(value, np.ndarray | np.void):  # Its dtype may be new on each access.
                return f"{kind.__name__}:{value.dtype.str}:{value.tobytes().hex()}"
            self.links.append(value)  # Object mode uses the array or the record itself.
            content = digest_of(b"".join(parts.bytes_of(value)))
            return self._all(kind.__name__, (*parts.layout_of(value), content), opens)
        if opens and (items := parts.of_container(value)) is not None:
            return self._all(kind.__name__, items, opens)
        if issubclass(kind, ModuleType):
            self.links.append(value)
            return f"module:{value.__name__}"
        if name := released_name(value):
            return name
        self.links.append(value)
        if is_numbas(function := written_function(value)) and isinstance(function, FunctionType):
            return self._numbas_function(value, function)
        if issubclass(kind, type):
            return self._class(value)
        if kind is FunctionType:
            return f"function:{parts.names_of(value)}"
        if pieces := introspection.parts_of_callable(value):
            return self._constants("callable", pieces, True)
        self.opaque.append(value)
        return f"opaque:{kind.__qualname__}"

    def _numbas_function(self, value: Any, function: FunctionType) -> str:
        """A function that Numba made as it ran, from its code and whatever it closed over."""
        code, cells = function.__code__, tuple(cells_of(function).values())
        place = module_of(function), code.co_qualname, code.co_firstlineno
        pieces = place, function.__defaults__, cells, introspection.definitions_of(value)
        return self._all("numba's", pieces, True)

    def _class(self, kind: Any) -> str:
        # Numba pickles a class into code by name if that leads to it, and else as a copy.
        name = kind.__module__, kind.__qualname__, bool(import_path(kind))
        pieces: list[Any] = [name, introspection.parts_of_callable(kind)]
        if issubclass(kind, enum.Enum):
            pieces += [tuple((name, each.value) for name, each in kind.__members__.items())]
        elif issubclass(kind, tuple):
            pieces += [getattr(kind, "_fields", None), introspection.parameters_of(kind.__new__)]
        if issubclass(kind, enum.Enum | tuple) or introspection.is_type_class(kind):
            pieces.append(
                kind.__bases__
            )  # What Numba makes of any other class does not follow them.
        return self._constants("class", pieces, False)
