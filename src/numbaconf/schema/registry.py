"""Every setting by its variable's name, and the values that follow from those given."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from numbaconf.schema.modules import option_setting
from numbaconf.schema.numba_fields import NumbaFields
from numbaconf.schema.setting import Declaration, Family, Setting, Stage
from numbaconf.schema.target import Target

TOP_LEVEL = Family(NumbaFields, "NUMBA_* variables.", "NUMBA_", "Numba", Stage.COMPILE)
SECTIONS = {name: each for name, each in vars(NumbaFields).items() if isinstance(each, Family)}
OWN_SECTIONS = [name for name, family in SECTIONS.items() if family.reader == "numbaconf"]
FAMILIES = {"": TOP_LEVEL, **SECTIONS}
PREFIXES = (
    "NUMBAPRO_",
    "NUMBACONF_",
    "OMP_WAIT_",
    *(family.prefix for family in FAMILIES.values()),
)


def _declared(section: str, family: Family) -> Iterator[Setting]:
    for key, field in vars(family.fields).items():
        if isinstance(field, Declaration):
            facts: dict[str, Any] = {"reader": family.reader, "stage": family.stage, **field.facts}
            facts.setdefault("attribute", key.upper() if facts["reader"] == "Numba" else None)
            is_our_addition = facts["reader"] == "numbaconf" and family is TOP_LEVEL
            facts.setdefault("activates", bool(section))
            prefix = "NUMBACONF_" if is_our_addition else family.prefix
            variable = facts.pop("variable", prefix + key.upper())
            yield Setting(
                section, key, variable, field.kind, field.default, field.description, **facts
            )


SETTINGS = {each.variable: each for name in FAMILIES for each in _declared(name, FAMILIES[name])}
BY_KEY = {setting.dotted_key: setting for setting in SETTINGS.values()}
BY_ATTRIBUTE = {setting.attribute: setting for setting in SETTINGS.values() if setting.attribute}
# The keys at the top of a file that can make it apply as Numba is imported.
ACTIVATING_KEYS = sorted({each.section or each.key for each in SETTINGS.values() if each.activates})
_COMPUTED = [setting for setting in SETTINGS.values() if setting.follows or setting.derived]


def find_setting(name: str) -> Setting | None:
    """Look up a key, a variable or an attribute of `numba.config`, in any case."""
    upper = name.strip().upper().replace("-", "_")
    return (
        BY_KEY.get(upper.lower())
        or SETTINGS.get(upper)
        or BY_ATTRIBUTE.get(upper)
        or BY_ATTRIBUTE.get(upper.removeprefix("NUMBA_"))
        or option_setting(name.strip())
    )


def key_of(variable: str) -> str:
    """Return the key that sets a variable, or the variable itself if it is no setting."""
    return SETTINGS[variable].dotted_key if variable in SETTINGS else variable


def with_defaults(
    given: Mapping[str, Any], target: Target, environ: Mapping[str, str]
) -> dict[str, Any]:
    """The value of every setting that the target reads, by variable."""
    values = {**_plain_defaults(target), **given}
    for setting in _COMPUTED:
        if setting.variable in values and setting.variable not in given:
            values[setting.variable] = _default_of(setting, values, target, environ)
    return values


def _default_of(
    setting: Setting, values: Mapping[str, Any], target: Target, environ: Mapping[str, str]
) -> Any:
    if setting.derived:
        return setting.derived.compute(values, target.release, environ)
    for leader in setting.follows:
        if values[BY_KEY[leader].variable]:
            return True
    return setting.default


@cache
def _plain_defaults(target: Target) -> dict[str, Any]:
    return {name: each.default for name, each in SETTINGS.items() if each.is_read_by(target)}
