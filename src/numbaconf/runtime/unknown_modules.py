"""Finds the keys under `modules:` that lead nowhere, such as `src.mysim` for `mysim`."""

import sys
from importlib.util import find_spec
from types import ModuleType

from numbaconf.config.config import Config
from numbaconf.findings import printable
from numbaconf.runtime.module_keys import names_of
from numbaconf.schema.modules import is_option, split


def unknown_modules(config: Config) -> list[str]:
    """A sentence for each such key. A module that merely has not been imported is not one."""
    places = {split(name)[0]: config.origin(name) for name in config.bindings if is_option(name)}
    return [
        printable(f"the key {key} under modules: has no effect, since {reason} ({place})")
        for key, place in places.items()
        if (reason := _why_unknown(key))
    ]


def _why_unknown(key: str) -> str | None:
    name, *rest = key.split(".")
    if name == "__main__":  # It is meant for another program.
        return None
    if name not in sys.modules:
        spec = find_spec(name)  # Any folder, such as `src`, has one, but with no origin.
        return None if spec and spec.origin else f"nothing called {name} was imported"
    while rest and f"{name}.{rest[0]}" in sys.modules:
        name += f".{rest.pop(0)}"
    if not rest or type(module := sys.modules[name]) is not ModuleType:
        return None
    if function := getattr(vars(module).get(rest[0]), "py_func", None):
        names = [*names_of(function)]
        return None if f"{name}.{rest[0]}" in names else f"that function's name is {names[-1]}"
    if rest[0] in vars(module) or ("__path__" in vars(module) and find_spec(f"{name}.{rest[0]}")):
        return None
    return f"{name} has no {rest[0]}"
