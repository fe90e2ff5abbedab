"""The JSON Schema takes a file if and only if `config validate` finds no error in it."""

import json
import random
from pathlib import Path

import jsonschema
import pytest
import yaml
from support import FILE, IS_THOROUGH, ROOT, config

from numbaconf.checks.files import CheckedFile
from numbaconf.loaders.text import TextFile
from numbaconf.schema.json_schema import json_schema
from numbaconf.schema.kinds import Choice, Integer, Items, Number
from numbaconf.schema.modules import OPTIONS
from numbaconf.schema.numba_kinds import Capability, CpuFeatures, CpuName
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.target import NEWEST, Target

SCHEMA = jsonschema.Draft7Validator(json_schema())
VALUES = [
    *(None, True, False, -1, 0, 1, 2, 4, 86, 0.5, 8.6, {"a": 1}, [[1]], [0, 1]),
    *("", "0", "1", "2", "-1", "0.5", "8.6", "sm_86", "-O2", "max", "MAX", "auto", "Auto"),
    *("true", "False", "y", "all", "none", "host", "generic", "two words", "a.b", "a-b", "0,1"),
    *("/a/b", "~/c", "a:b", "s3://lab/x", "${A}/b", "${A:-/b}", "${A", "$${A}", ["/a", "${B:-c}"]),
    *(
        "2 GiB",
        "0 MB",
        "0=1G",
        "+avx2,-sse4a",
        ["+avx2"],
        "GPU-ab12",
        "0-3",
        ["a", "b.c"],
        ["s3://a"],
    ),
    *("tbb omp workqueue", "omp,tbb,workqueue", ["omp", "tbb", "workqueue"], "nnan,nsz", ["nsz"]),
]
CONDITIONS = [
    *(None, "CI", {}, {"os": "linux"}, {"env": "CI", "Platform": "linux"}),
    *({"env": it} for it in ("CI", "$CI", None, [], ["A", "B"], {}, {"A": 1}, {"A": None})),
    *({"env": {"A": it}} for it in ("", True, ["a", "b"], [], {"b": 1})),
    *({"host": it} for it in ("gpu-*", "a b", ["a", "n[0-9]"], None, {"a": 1})),
    *({"platform": it} for it in ("Linux", "darwin", "osx", ["macos", "windows"], 1)),
    *(
        {"numba": it}
        for it in (">=0.60, <0.63", 0.61, "0.61.*", ">=0.60.0", ">0.61.2", "~=0.6", "")
    ),
]


def has_no_error(data):
    file = TextFile(Path(FILE), json.dumps(data))
    found = CheckedFile.check(file, Target(NEWEST)).findings
    return not any(each.severity == "error" for each in found)


def disagreements(files):
    return [(it, has_no_error(it)) for it in files if SCHEMA.is_valid(it) != has_no_error(it)]


def is_beyond_a_schema(setting, value, is_sound):
    """Whether the schema may disagree with a verdict of `validate` on this value."""
    kind = setting.kind
    is_a_number = not isinstance(value, bool | None) and str(value).strip("-.0123456789") == ""
    if is_sound:  # It refuses a number as a name, and a bad value where validate ignores the key.
        return setting.key == "trust" or (is_a_number and isinstance(kind, Items | CpuFeatures))
    return (
        isinstance(kind, CpuName | CpuFeatures)  # Only LLVM has the lists.
        or (
            isinstance(kind, Integer | Number) and is_a_number and isinstance(value, str)
        )  # Bounds.
        or (isinstance(kind, Capability) and is_a_number)
        or (isinstance(kind, Choice) and value is False)  # To YAML 1.1, so is a bare `off`.
    )


def values_for(kind):
    words = getattr(getattr(kind, "each", kind), "values", ())[:3]
    spellings = [spelt for word in words for spelt in (word, word.upper(), word.lower(), [word])]
    return [*VALUES, *spellings]


def test_settings_anywhere():
    chance = random.Random(28)
    settings = [it for it in SETTINGS.values() if it.is_read_by(Target(NEWEST))]
    by_kind = {(type(it.kind), it.kind.expected, it.attribute is None): it for it in settings}
    wrong = []
    for setting in settings if IS_THOROUGH else by_kind.values():
        for value in values_for(setting.kind):
            pair = {chance.choice([setting.key, setting.key.upper()]): value}
            pair = {setting.section: pair} if setting.section else pair
            places = [pair, {"profiles": {"p": pair}}, {"extends": "a"} | pair]
            found = disagreements(places if IS_THOROUGH else [chance.choice(places)])
            wrong += (it for it in found if not is_beyond_a_schema(setting, value, it[1]))
    assert wrong == []


def test_options_by_module():
    pairs = [{name: value} for name, (kind, _) in OPTIONS.items() for value in values_for(kind)]
    files = [{"modules": {"a.b": pair}} for pair in random.Random(28).sample(pairs, 150)]
    names = ("a", "__main__", "a.b.C", "a.*", "*", "a b", "1a", "a-b", "a..b", "é")
    files += [{"modules": {name: {"nogil": True}}} for name in names]
    others = (None, 1, {}, {"NoGIL": 1}, {"cache": True}, {"fastmath": ["nsz", "nans"]})
    files += [{"profiles": {"p": {"modules": {"a": options}}}} for options in others]
    assert disagreements(files) == []


def test_when_and_extends():
    files = [{"profiles": {"p": {"when": condition}}} for condition in CONDITIONS]
    bases = (None, [], "a.yaml", ["a", "${B:-b}"], "", [None], {"a": 1}, "https://a/b.yaml")
    files += [{"extends": each} for each in bases]
    files += [{"when": {"env": "CI"}}, {"profiles": {"p": {"extends": "a"}}}, {"x-app": {"a": 1}}]
    assert disagreements(files) == []


@pytest.mark.parametrize(
    ("asks", "is_activated"),
    [
        ({}, False),
        ({"profiles": {"p": {"debug": 1}}}, False),
        ({"activate": False, "extends": "a"}, False),
        ({"Activate": True}, True),
        ({"extends": "a"}, True),
        ({"cache_dir": "${A}"}, True),
        ({"modules": {"a": {"nogil": True}}}, True),
        ({"profiles": {"p": {"when": {"env": "CI"}}}}, True),
        ({"profiles": {"p": {"cache": {"mode": "all"}}}}, True),
    ],
)
def test_what_only_numbaconf_reads_needs_an_activated_file(asks, is_activated):
    for data in (asks | {"num_threads": "auto"}, asks | {"opt": 2}):
        assert (SCHEMA.is_valid(data), has_no_error(data)) == (is_activated, is_activated)


def test_the_command_prints_a_sound_schema_that_takes_the_example():
    schema = json.loads(config("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    jsonschema.validate(yaml.safe_load((ROOT / "examples/sound" / FILE).read_text()), schema)
    assert not SCHEMA.is_valid({"num_thread": 1})
