"""The options under `modules:`, which reach the functions whose names start with a key.

Each option of each key is a setting of its own, such as `modules.mysim.kernels.fastmath`, and that
text is its variable too. So it has its own origin, and merges and diffs as any other. Only in the
environment are they packed together, as the JSON in NUMBACONF_MODULES.
"""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from numbaconf.schema.kinds import Choice, Flag, Invalid, Items, Kind, as_written, nearest
from numbaconf.schema.own_fields import Module
from numbaconf.schema.setting import Setting, Stage

MODULES = "NUMBACONF_MODULES"
PREFIX = "modules."

ModuleOptions = Mapping[str, Mapping[str, Any]]  # By dotted name, and then by option.


class Fastmath(Flag):
    """A switch, or some of LLVM's flags."""

    flags = Items(Choice("fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"))
    expected = f"true, false, or {flags.expected}"
    separator = ","
    takes_empty = True

    def parse(self, text: str) -> Any:
        try:
            return super().parse(text)
        except Invalid:
            return tuple(sorted(set(self.flags.parse(text)))) or False

    def format(self, value: Any) -> str:
        return self.flags.format(value) if isinstance(value, tuple) else super().format(value)

    def stored(self, value: Any) -> str | int:
        return self.format(value) if isinstance(value, tuple) else int(value)

    def understood(self, raw: Any, release: Any) -> Any:
        return self.parse(str(raw))

    def json_schema(self, stock: bool) -> dict[str, Any]:
        return {"anyOf": [super().json_schema(False), self.flags.json_schema(False)]}


OPTIONS: dict[str, tuple[Kind, str]] = {
    "boundscheck": (Flag(), "Raise IndexError for an index out of bounds."),
    "fastmath": (Fastmath(), "Let LLVM relax IEEE 754, wholly or by a list of its flags."),
    "parallel": (Flag(), "Run prange loops and array expressions on several threads."),
    "error_model": (Choice("python", "numpy"), "Whether a division by zero raises, or gives inf."),
    "nogil": (Flag(), "Release the GIL while the function runs."),
    "debug": (Flag(), "Emit debug info. This also checks bounds, unless boundscheck is false."),
    "disable_jit": (Flag(), "Run as Python when Python calls it. Compiled callers still work."),
}


class PackedOptions(Kind):
    """All of the section, as one variable or one field has it."""

    expected = 'dotted names with their options, such as {"mysim": {"fastmath": true}}'

    def parse(self, text: str) -> ModuleOptions:
        try:
            return self.parse_object(json.loads(text)) or {}
        except (json.JSONDecodeError, RecursionError):
            raise self.invalid() from None

    def parse_object(self, value: object) -> ModuleOptions | None:
        if value is None or isinstance(value, str):
            return self.parse(value) if value else {}
        values = {}
        for key, given in flattened(value):
            if (setting := option_setting(key)) is None:
                raise Invalid(why_no_option(key))
            if given is not None:
                values[setting.variable] = setting.kind.parse(setting.kind.join(as_written(given)))
        return nested(values)

    def format(self, value: ModuleOptions) -> str:
        return json.dumps(value, separators=(",", ":")) if value else ""

    def meaning(self, attribute: Any) -> None:
        """Stock Numba makes nothing of it."""

    def json_schema(self, stock: bool) -> dict[str, Any]:
        return {
            "type": "object",
            "propertyNames": Module().json_schema(False),
            "additionalProperties": {"$ref": "#/definitions/options"},
        }


def option_setting(key: str) -> Setting | None:
    """The setting that a key such as `modules.mysim.fastmath` stands for, if it stands for one."""
    name, option = split(key)
    if not key.lower().startswith(PREFIX) or option not in OPTIONS:
        return None
    try:
        return _setting(Module().parse(name), option)
    except Invalid:
        return None


@lru_cache(maxsize=16_384)  # Settings are compared by identity. No file has this many.
def _setting(name: str, option: str) -> Setting:
    own_key = f"{name}.{option}"
    kind, description = OPTIONS[option]
    facts: dict[str, Any] = {"reader": "numbaconf", "attribute": None, "stage": Stage.COMPILE}
    return Setting("modules", own_key, PREFIX + own_key, kind, None, description, **facts)


def is_option(variable: str) -> bool:
    return variable.startswith(PREFIX)


def split(key: str) -> tuple[str, str]:
    """The dotted name and the option of a key. Only the name's case matters."""
    name, _, option = key[len(PREFIX) :].rpartition(".")
    return name, option.lower().replace("-", "_")


def why_no_option(key: str) -> str:
    """Help for a key below `modules` that stands for no setting."""
    name, option = split(key)
    if option in OPTIONS:
        return f"put {option} under {Module.expected}, with no wildcard; a script is __main__"
    if meant := nearest(option, OPTIONS):
        return f"did you mean {meant}?"
    return f"the options are {', '.join(OPTIONS)}; write a longer name whole, as {name}.{option}"


def flattened(options: object) -> Iterator[tuple[str, Any]]:
    """Each key and value of the section. `None` for a name stands for that of all its options."""
    if not isinstance(options, Mapping):
        raise PackedOptions().invalid()
    for name, given in options.items():
        if not isinstance(given, Mapping | None):
            raise PackedOptions().invalid()
        for option, value in (dict.fromkeys(OPTIONS) if given is None else given).items():
            yield f"{PREFIX}{name}.{option}", value


def nested(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The section, from among the values of any settings, by variable."""
    options: dict[str, dict[str, Any]] = {}
    for variable in sorted(filter(is_option, values)):
        name, option = split(variable)
        options.setdefault(name, {})[option] = values[variable]
    return options
