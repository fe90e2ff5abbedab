"""All that is known about one setting, and the way a field declares it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, dataclass_transform

from numbaconf.machine.capabilities import Version
from numbaconf.schema import mlir
from numbaconf.schema.kinds import Flag, Kind
from numbaconf.schema.target import Target

Reader = Literal["Numba", "numba-cuda", "numba-cuda-mlir", "CUDA", "OpenMP", "numbaconf"]


class Stage(Enum):
    """When a setting is read."""

    USE = "whenever it is needed"
    COMPILE = "at each compile"
    DECORATION = "as each function is decorated"
    # Those below happen once in a process, and freeze the setting.
    IMPORT = "when Numba is imported"
    FIRST_DECORATION = "when the first function is decorated"
    FIRST_COMPILE = "at the first compile"
    THREAD_LAUNCH = "when the thread pool starts"
    TYPED_IMPORT = "when a container from numba.typed is imported"
    CUDA_IMPORT = "when numba.cuda is imported"
    MLIR_IMPORT = "when numba-cuda-mlir is imported"
    CUDA_START = "when the CUDA driver starts"


class Derived(NamedTuple):
    """A default that depends on the release, the host or settings declared earlier."""

    description: str
    compute: Callable[[Mapping[str, Any], Version, Mapping[str, str]], Any]


class Facts(TypedDict, total=False):
    """What a declaration may add; see `Setting`."""

    stage: Stage
    live_from: tuple[int, int]
    changes_code: bool
    activates: bool
    follows: tuple[str, ...]
    derived: Derived
    since: tuple[int, int]
    until: tuple[int, int]
    unused_by_numba_cuda: tuple[int, int]
    attribute: str | None
    reader: Reader
    variable: str  # Where that is not the family's prefix and the key.


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Fields:
    """The base of a plain class that lists settings. Type checkers take it for a frozen model."""


MYPY = False  # Only mypy takes this to be true.
if MYPY:
    # It would refuse each subclass of a frozen `Settings`, since `BaseSettings` is not frozen.
    @dataclass_transform(kw_only_default=True)
    class TopLevelFields: ...

else:

    class TopLevelFields(Fields):
        """The base of the class whose fields `Settings` inherits."""


class Family(NamedTuple):
    """Variables that share a prefix, a section of the file, and defaults for their facts."""

    fields: type
    description: str
    prefix: str
    reader: Reader
    stage: Stage


@dataclass(frozen=True, eq=False)
class Setting:
    """One variable and its key: the values that it takes, and who reads it when."""

    section: str  # Empty for the top level of the file.
    key: str
    variable: str
    kind: Kind
    default: Any
    description: str
    reader: Reader
    attribute: str | None  # In its reader's config module. Without one, only a variable sets it.
    stage: Stage
    live_from: tuple[int, int] | None = None  # From this release, read at each compile instead.
    changes_code: bool = False  # In a way that Numba's cache key does not cover.
    activates: bool = False  # A file that sets it asks to be applied at Numba's import.
    follows: tuple[str, ...] = ()  # By default it is on when one of these is.
    derived: Derived | None = None
    since: tuple[int, int] | None = None
    until: tuple[int, int] | None = None
    unused_by_numba_cuda: tuple[int, int] | None = None  # From this release of numba-cuda.

    @property
    def dotted_key(self) -> str:
        return f"{self.section}.{self.key}" if self.section else self.key

    @property
    def is_a_librarys(self) -> bool:
        """Whether a native library reads the variable. It takes any text, and never fails on it."""
        return self.reader in ("CUDA", "OpenMP")

    def is_read_by(self, target: Target) -> bool:
        release = target.release
        return (self.since or release) <= release <= (self.until or release)

    @property
    def is_ignored_by_mlir(self) -> bool:
        """Whether it is a setting of Numba or numba-cuda that does nothing in numba-cuda-mlir."""
        return self.reader in ("Numba", "numba-cuda") and self.key not in mlir.USED

    @property
    def freezes_at_mlir_import(self) -> bool:
        """Whether numba-cuda-mlir reads it just once, as it is imported."""
        is_read_at_import = self.stage in (Stage.IMPORT, Stage.CUDA_IMPORT, Stage.MLIR_IMPORT)
        return is_read_at_import and not self.is_ignored_by_mlir

    def is_attribute_in(self, target: Target) -> bool:
        """Whether the target's config module, which is Numba's if it has Numba, holds it."""
        if self.reader == "numba-cuda-mlir":
            return not target.has_numba
        return target.has_numba or self.key not in mlir.UNPARSED

    def stage_in(self, release: Version) -> Stage:
        return Stage.COMPILE if self.live_from and release >= self.live_from else self.stage

    def understood(self, raw: object, release: Version) -> Any:
        """What stock Numba takes a raw value to mean; `REJECTED` if it warns and drops it."""
        try:
            return self.kind.understood(raw, release)
        except (ValueError, TypeError, AttributeError, OverflowError):
            return REJECTED

    def is_left_unset_by(self, blank: object, release: Version) -> bool:
        """Whether stock Numba ends up taking an empty value for none."""
        understood = self.understood(blank, release)
        if understood is REJECTED:
            return self.attribute is not None  # It falls back to its default.
        return bool(understood == self.default or (understood == () and not self.derived))


REJECTED = object()


class Declaration(NamedTuple):
    """A setting as its field states it, before it has a name."""

    kind: Kind
    default: Any
    description: str
    facts: Facts


def setting(kind: Kind, default: Any, description: str, **facts: Unpack[Facts]) -> Any:
    """Declare a field. Validation, reloading, `explain` and the docs all derive from this."""
    return Declaration(kind, default, description, facts)


def flag(description: str, default: bool | None = False, **facts: Unpack[Facts]) -> Any:
    return setting(Flag(), default, description, **facts)


def section(fields: type, description: str, prefix: str, reader: Reader, stage: Stage) -> Any:
    """Declare a field that holds a whole family of variables."""
    return Family(fields, description, prefix, reader, stage)
