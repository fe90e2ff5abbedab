"""Accepted assignments, and the moments at which checks get to see them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numbaconf.checks.registry import Checks
from numbaconf.findings import Finding, Origin, Place, Rule, place_of
from numbaconf.schema.modules import MODULES, is_option, nested
from numbaconf.schema.own_fields import CACHE_MODE, DEFAULT_CACHE_MODE
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.setting import Setting
from numbaconf.schema.target import Target


class Binding(NamedTuple):
    """An accepted assignment."""

    value: Any
    text: str  # What to put in the environment.
    origin: Origin
    native: bool = False  # Whether stock Numba or CUDA gets it right without us.
    level: int = 0  # The rank of its source; those of one source share it.
    is_pin: bool = False  # No one wrote it: it only holds a frozen default in place.
    template: str | tuple[str, ...] = ""  # As the file has it, if that is with ${NAME}.

    @property
    def place(self) -> Place:
        return place_of(self.origin)


Bindings = Mapping[str, Binding]  # By variable.

# What a configuration comes to in a program that does not apply it.
LEFT_TO_NUMBA: Bindings = {CACHE_MODE: Binding("numba", "numba", Origin("stock Numba"), True)}


def texts_of(bindings: Bindings) -> dict[str, str]:
    """The bindings as environment variables."""
    texts = {name: each.text for name, each in bindings.items() if not is_option(name)}
    if len(texts) < len(bindings):
        options = nested({name: each.value for name, each in bindings.items()})
        texts[MODULES] = SETTINGS[MODULES].kind.format(options)
    return texts


def value_of(bindings: Bindings, variable: str, otherwise: Any = None) -> Any:
    return bindings[variable].value if variable in bindings else otherwise


def is_on(bindings: Bindings, *variables: str) -> bool:
    return any(value_of(bindings, name) for name in variables)


def asks_for_us(bindings: Bindings) -> bool:
    """Whether the settings show, by themselves, that numbaconf is meant to apply them."""
    ours = (name for name, each in bindings.items() if each.origin.path or not each.native)
    has_ours = any(SETTINGS[n].activates if n in SETTINGS else is_option(n) for n in ours)
    return bool(value_of(bindings, "NUMBACONF_ACTIVATE", has_ours))


def cache_mode(bindings: Bindings) -> str:
    return str(value_of(bindings, CACHE_MODE, DEFAULT_CACHE_MODE))


def found_at(bindings: Bindings, variable: str, rule: Rule, message: str, help: str) -> Finding:
    """A finding about a variable, at the place that sets it, if any does."""
    place = bindings[variable].place if variable in bindings else Place()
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
when_merged: Checks[Bindings] = Checks()  # Whatever the machine.
before_running: Checks[Bindings] = Checks()  # On this machine; an error stops the job.
