"""The difference between two configurations."""

from dataclasses import dataclass
from typing import Any

from numbaconf.findings import Origin, printable
from numbaconf.schema.registry import SETTINGS


@dataclass(frozen=True, slots=True)
class Change:
    """One setting's old and new value. `reason` says why a change was not applied."""

    variable: str
    old: Any
    new: Any
    origin: Origin
    applied: bool = True
    reason: str | None = None

    def __str__(self) -> str:
        old, new = (display(self.variable, value) for value in (self.old, self.new))
        waiting = "" if self.applied else f" [pending: {self.reason}]"
        return printable(f"{self.variable}: {old} -> {new} ({self.origin}){waiting}")


class Diff(tuple[Change, ...]):
    """An immutable sequence of changes, empty when nothing changed."""

    __slots__ = ()

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "no changes"


NO_CHANGES = Diff()


def display(variable: str, value: Any) -> str:
    """A setting's value, for people."""
    if value is None:
        return "unset"
    if isinstance(value, bool):
        return str(value).lower()
    return (SETTINGS[variable].kind.spell(value) if variable in SETTINGS else str(value)) or "none"
