"""How each library of machine code came to be in this process, which its callers depend on."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.storage.store import Address

# Numba puts a number into the symbols of each function that it compiles, ahead of the signature.
SERIAL_NUMBER = re.compile(r"(B\d+v\d+).*")


@dataclass(eq=False, repr=False)
class Build:
    """How one library of machine code came to be in this process.

    A third-party function has an `identity`, a digest of its key and its guards' values, and so
    stands for itself when it is called. Numba's own functions and helpers have a `record` instead,
    which their callers take over, so that a hit need not load them.
    """

    identity: str | None = None
    record: Any = None  # A `Record`.
    refusal: Exception | None = None  # Why it has neither.
    origin: tuple[Any, ...] = ()  # With a record: its function, its signature and any options.
    flags: str | None = None  # With those that it took from its first caller.
    address: Address | None = None  # Once it is in the cache.
    header: Mapping[str, Any] = field(default_factory=dict)  # For the entries that go with it.
    loaded_as: tuple[Any, ...] = ()  # Its signature, if it came from the cache.
    change: str | None = None  # What made it miss, which explains its callers' misses too.
    # Stores a function that did not ask for it, once a caller needs that. Returns its callees.
    store_for_caller: Callable[[], Iterable[Any]] | None = None

    def refusal_of_callers(self, name: str) -> Uncacheable:
        """Why code that uses this cannot be cached. It names the first cause, however far down."""
        if isinstance(self.refusal, _Inherited):
            return _Inherited(self.refusal)
        because = f" because {self.refusal}" if self.refusal else ""
        return _Inherited(f"it uses {name}, which cannot be cached{because}")


class _Inherited(Uncacheable):
    """A callee cannot be cached."""


BUILDS: WeakKeyDictionary[Any, Build] = WeakKeyDictionary()  # By library.
_LIBRARIES: WeakValueDictionary[str, Any] = WeakValueDictionary()  # By serial number.


def note_symbols(result: Any) -> None:
    """Let `library_of` find a function that has been compiled or loaded. A kernel has no caller."""
    if hasattr(result, "fndesc") and (serial := SERIAL_NUMBER.search(result.fndesc.mangled_name)):
        _LIBRARIES[serial[1]] = result.library


def library_of(symbol: str) -> Any:
    """The library of the function that a symbol belongs to, if the cache has seen it made."""
    serial = SERIAL_NUMBER.search(symbol)
    return serial and _LIBRARIES.get(serial[1])


def build_of(library: Any) -> Build:
    if (build := BUILDS.get(library)) is None:
        raise Uncacheable(f"it uses {library.name}, which was compiled outside the cache")
    return build


def store_callees(libraries: Iterable[Any]) -> None:
    """Store each of these functions, and of those below, that was waiting for a caller."""
    waiting = list(libraries)
    while waiting:
        build = BUILDS[waiting.pop()]
        if store := build.store_for_caller:
            build.store_for_caller = None
            waiting += store()
