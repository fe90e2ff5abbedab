"""What the cache is asked to do, and what it tells in return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, Literal, NamedTuple

from numbaconf.cache.storage.store import Store

Mode = Literal["off", "requested", "all"]
Outcome = Literal["hit", "miss", "off"]


@dataclass(eq=False, repr=False)
class Options:
    """All that steers the cache."""

    mode: Mode | None = None  # `None` leaves Numba's own cache in charge.
    cache_dir: Path | None = None  # `None` is a folder in the user's cache directory.
    read_from: tuple[Path | str, ...] = ()  # A string is the URL of a remote store.
    max_size: int | None = None
    skip: tuple[str, ...] = ()  # Modules and packages.
    tries_any_release: bool = False  # Of Numba, even one that the cache does not know.
    release: str = ""  # Entries that another release of the cache wrote are not loaded.
    # What to call an attribute of `numba.config` when explaining a miss.
    setting_names: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def store(self) -> Store:
        """Where new entries go."""
        return Store(self.cache_dir)

    @cached_property
    def layers(self) -> list[Store]:
        """The read-only stores, which are searched after `store`, in order."""
        paths = (each for each in dict.fromkeys(self.read_from) if isinstance(each, Path))
        stores = (Store(path, is_layer=True) for path in paths)
        return [each for each in stores if each.folder != self.store.folder]

    @property
    def stores(self) -> list[Store]:
        return [self.store, *self.layers]

    def skips(self, module: str) -> bool:
        return any(f"{module}.".startswith(f"{name}.") for name in self.skip)


class Report(NamedTuple):
    """What became of Numba's request for one signature of a function.

    If the code turns out to be unfit for the cache once it is compiled, the report of its "miss"
    is followed by one of "off" that says why.
    """

    function: FunctionType
    signature: Any  # As Numba was given it: a tuple of types, a Signature or a string.
    outcome: Outcome
    reason: str | None  # `None` for a hit.
    is_about_to_compile: bool = False  # If so, an exception from the callback stops the compile.
