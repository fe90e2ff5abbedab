"""Accepted assignments, and the moments at which checks get to see them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numbaconf.checks.registry import Checks
from numbaconf.findings import Finding, Origin, Place, Rule, place_of
from numbaconf.schema.setting import Setting
from numbaconf.schema.target import Target


class Entry(NamedTuple):
    """An accepted assignment."""

    value: Any
    text: str  # What to put in the environment.
    origin: Origin
    native: bool = False  # Whether stock Numba or CUDA gets it right without us.
    level: int = 0  # The rank of its source; those of one source share it.
    is_pin: bool = False  # No one wrote it: it only holds a frozen default in place.

    @property
    def place(self) -> Place:
        return place_of(self.origin)


Entries = Mapping[str, Entry]  # By variable.


def texts_of(entries: Entries) -> dict[str, str]:
    return {variable: entry.text for variable, entry in entries.items()}


def value_of(entries: Entries, variable: str, otherwise: Any = None) -> Any:
    return entries[variable].value if variable in entries else otherwise


def is_on(entries: Entries, *variables: str) -> bool:
    return any(value_of(entries, name) for name in variables)


def found_at(entries: Entries, variable: str, rule: Rule, message: str, help: str) -> Finding:
    """A finding about a variable, at the place that sets it, if any does."""
    place = entries[variable].place if variable in entries else Place()
    return rule.found(message, help, variable, place)


class Given(NamedTuple):
    """One value that has parsed."""

    setting: Setting
    value: Any
    text: str
    target: Target
    place: Place

    def breaks(self, rule: Rule, message: str, help: str) -> Finding:
        return rule.found(message, help, self.setting.variable, self.place)


each_value: Checks[Given] = Checks()  # Wherever it stands, in force or not.
when_merged: Checks[Entries] = Checks()  # Whatever the machine.
before_running: Checks[Entries] = Checks()  # On this machine; an error stops the job.
