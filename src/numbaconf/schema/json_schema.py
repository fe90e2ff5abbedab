"""A JSON Schema for configuration files, so that editors complete and describe keys.

It takes what `config validate` takes. tests/schema/test_json_schema.py lists the few faults that a
schema cannot see.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numbaconf.schema.conditions import BOUND, HOST, PLATFORMS, VARIABLE_NAME
from numbaconf.schema.kinds import URL, Kind, any_case, text_like
from numbaconf.schema.modules import OPTIONS
from numbaconf.schema.registry import BY_KEY, SECTIONS, SETTINGS
from numbaconf.schema.setting import REJECTED, Setting
from numbaconf.schema.target import NEWEST

Schema = dict[str, Any]

_BLANK = text_like("", "null")  # It means unset.
_OFF = {"anyOf": [{"enum": [False, 0]}, text_like(any_case("false", "no", "n", "off", "0"))]}
_WHOLE_REFERENCES = r"^(\$\$\{|\$\{[A-Za-z_]\w*(:-[^{}]*)?\}|(?!\$\$?\{)[\s\S])*$"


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


def json_schema() -> Schema:
    def settings_in(section: str) -> dict[str, Schema]:
        return {it.key: _setting(it) for it in SETTINGS.values() if it.section == section}

    sections = {
        name: {"description": family.description} | _mapping(settings_in(name), name)
        for name, family in SECTIONS.items()
    }
    options = {name: {"description": it[1], **_value(it[0])} for name, it in OPTIONS.items()}
    profiles = {
        "description": "Named sets of settings, chosen by name or by their own `when`.",
        "type": ["object", "null"],
        "additionalProperties": _definition("profile"),
    }
    no_url = {"type": ["string", "number"], "pattern": r"^(?!.*://).*\S"}
    path = {"allOf": [no_url, {"pattern": _WHOLE_REFERENCES}]}
    extends = {
        "description": EXTENDS.description,
        "anyOf": [{"type": "null"}, *_one_or_more(path, 0)],
    }
    keys = settings_in("") | {name: _definition(name) for name in SECTIONS}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": ".numba_config.yaml",
        **_mapping(keys | {"profiles": profiles, "extends": extends}),
        "if": _activated(),
        "else": _for_stock_numba(),
        "definitions": {
            **sections,
            "profile": _mapping(keys | {"when": _definition("when")}, "profile"),
            "options": _mapping(options, "options", takes_x=False),
            "when": _when(),
        },
    }


def _setting(setting: Setting) -> Schema:
    return {"description": f"{setting.description} ({setting.variable})", **_value(setting.kind)}


def _value(kind: Kind) -> Schema:
    """What may be written where numbaconf is the reader."""
    schema = kind.json_schema(False)
    if kind.holds_paths:
        path = {"pattern": _WHOLE_REFERENCES} | (
            {} if kind.takes_urls else {"not": _text_with(URL)}
        )
        schema = {"allOf": [schema, path, {"items": path}]}
    return {"anyOf": [schema, {"type": "null"} if schema.get("type") == "object" else _BLANK]}


def _for_stock_numba() -> Schema:
    """What more is asked of the top level of a file that Numba reads for itself."""

    def as_numba_reads_it(setting: Setting) -> Schema | bool:
        if setting.attribute is None:
            return False
        schema = setting.kind.json_schema(True)
        if setting.kind.holds_paths:
            schema = {"allOf": [schema, {"not": _text_with(r"^~|\$\{")}]}
        if setting.understood(1, NEWEST) is REJECTED:
            schema = {"allOf": [schema, {"not": {"type": "number"}}]}
        if setting.kind.takes_empty or setting.is_left_unset_by("", NEWEST):
            return {"anyOf": [schema, _BLANK]}
        return {"anyOf": [schema, {"type": "null"}], "minLength": 1}

    numbas = (it for it in SETTINGS.values() if not it.section and it.reader != "numbaconf")
    return {"patternProperties": {f"^{any_case(it.key)}$": as_numba_reads_it(it) for it in numbas}}


def _activated() -> Schema:
    """Matches a file that asks to be applied, by the rules of `loaders.config_file`."""
    given, filled = {"not": _BLANK}, {"type": "object", "minProperties": 1}
    with_reference = {"anyOf": _one_or_more(_text_with(r"\$\{"), 1, "contains")}
    asks: Schema = {
        **{
            key: with_reference
            for key, it in BY_KEY.items()
            if it.kind.holds_paths and not it.section
        },
        **{key: given for key, it in BY_KEY.items() if it.activates and not it.section},
        **dict.fromkeys(SECTIONS, filled),
        "modules": _with_any({".*": filled}),
    }
    in_profiles = _with_any({".*": _with_any(asks | {"when": given})})
    extends: Schema = {"not": {"enum": [None, []]}}
    return {
        **_with_any(asks | {"activate": given, "extends": extends, "profiles": in_profiles}),
        "patternProperties": {f"^{any_case('activate')}$": {"not": _OFF}},
    }


def _when() -> Schema:
    def values(schema: Schema) -> Schema:
        return {"anyOf": _one_or_more(schema)}

    name = {"type": "string", "pattern": f"^{VARIABLE_NAME}$"}
    allowed = values({"type": ["string", "number", "boolean"]})
    by_name = {"type": "object", "propertyNames": name, "additionalProperties": allowed}
    platform = text_like(any_case(*PLATFORMS, *PLATFORMS.values()))
    conditions = {
        "env": {"anyOf": [values(name), by_name | {"minProperties": 1}]},
        "host": values({"type": ["string", "number"], "pattern": f"^{HOST}$"}),
        "platform": values({"anyOf": [{"enum": list(PLATFORMS)}, platform]}),
        "numba": text_like(f"{BOUND}(,{BOUND})*", "number"),
    }
    mapping = _mapping(conditions, "when", takes_x=False)
    return {"description": WHEN.description, "minProperties": 1, **mapping}


def _mapping(properties: Schema, definition: str = "", takes_x: bool = True) -> Schema:
    """A mapping with just these keys, in any case. `definition` is where it will stand."""
    pointer = _definition(definition)["$ref"] if definition else "#"
    # Other cases are accepted through patterns, which editors do not offer as completions.
    patterns: Schema = {
        f"^(?!{key}$){any_case(key)}$": {"$ref": f"{pointer}/properties/{key}"}
        for key in properties
    }
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": patterns | ({"^[xX]-": {}} if takes_x else {}),
        "additionalProperties": False,
    }


def _with_any(pairs: Mapping[str, Schema]) -> Schema:
    """Matches a mapping in which one of these keys, in any case, has a value that matches."""
    none = {f"^{any_case(key)}$": {"not": schema} for key, schema in pairs.items()}
    return {"not": {"patternProperties": none}}


def _one_or_more(schema: Schema, least: int = 1, keyword: str = "items") -> list[Schema]:
    return [schema, {"type": "array", keyword: schema, "minItems": least}]


def _text_with(pattern: str) -> Schema:
    return {"type": "string", "pattern": pattern}


def _definition(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
