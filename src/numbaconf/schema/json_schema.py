"""A JSON Schema for configuration files, so that editors complete and describe keys."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from numbaconf.schema.registry import ACTIVATING_KEYS, SECTIONS, SETTINGS
from numbaconf.schema.setting import Setting


class Key(NamedTuple):
    """A key of the file that is no setting."""

    description: str
    example: str


EXTENDS = Key(
    "A file to build on, or a list of them, weakest first. Paths start at this file's folder.",
    "extends: ../lab.yaml",
)
WHEN = Key(
    "Turns a profile on by itself where all of its conditions hold: env, host, platform and numba. "
    "NUMBACONF_WHEN=0 or --no-when turns that off.",
    "profiles: {ci: {when: {env: CI}, boundscheck: true}}",
)


def json_schema() -> dict[str, Any]:
    def settings_in(section: str) -> list[Setting]:
        return [each for each in SETTINGS.values() if each.section == section]

    top_level = [each for each in settings_in("") if each.attribute or each.reader == "numbaconf"]
    headings = {name: {"$ref": f"#/definitions/{name}"} for name in SECTIONS}
    sections = {
        name: {"description": family.description}
        | _section(settings_in(name), f"#/definitions/{name}", {})
        for name, family in SECTIONS.items()
    }
    profiles = {
        "description": "Named sets of settings, chosen with --profile or NUMBACONF_PROFILE.",
        "type": ["object", "null"],
        "additionalProperties": {"$ref": "#/definitions/profile"},
    }
    profile = _section(settings_in(""), "#/definitions/profile", headings)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": ".numba_config.yaml",
        **_section(top_level, "#", headings | {"profiles": profiles}, stock=True),
        # Only numbaconf can read auto, and it reads the top level only in a file that asks it to.
        "if": {"anyOf": [{"required": [key]} for key in ("activate", *ACTIVATING_KEYS)]},
        "else": {"properties": {"num_threads": {"pattern": r"^\d+$"}}},
        "definitions": sections | {"profile": profile},
    }


def _section(
    settings: Iterable[Setting], pointer: str, more: dict[str, Any], stock: bool = False
) -> dict[str, Any]:
    properties = {setting.key: _property(setting, stock) for setting in settings} | more
    # Other cases are accepted through patterns, which editors do not offer as completions.
    patterns = {_any_case(key): {"$ref": f"{pointer}/properties/{key}"} for key in properties}
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": patterns | {"^x-": {}},
        "additionalProperties": False,
    }


def _property(setting: Setting, stock: bool) -> dict[str, Any]:
    schema = setting.kind.json_schema(stock)
    if "enum" in schema:
        schema["enum"].append(None)
    else:
        types = schema["type"]
        schema["type"] = [*([types] if isinstance(types, str) else types), "null"]
    return {"description": f"{setting.description} ({setting.variable})", **schema}


def _any_case(key: str) -> str:
    letters = (f"[{char}{char.upper()}]" if char.isalpha() else char for char in key)
    return f"^(?!{key}$){''.join(letters)}$"
