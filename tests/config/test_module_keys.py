"""The options under `modules:` are ordinary settings."""

import json

import pytest
from support import config, findings, rules_in, write

import numbaconf
from numbaconf.checks.bindings import texts_of

FILE = """
    modules:
      sim: {error_model: numpy, Fastmath: [nnan, arcp]}
      sim.Grid.step: {parallel: false}
    profiles:
      ci:
        modules: {sim: {error_model: python}}
"""


def test_each_option_merges_by_itself_and_keeps_its_origin():
    write(FILE)
    loaded = numbaconf.load(profile="ci", environ={"NUMBACONF_MODULES": '{"lib": {"debug": 1}}'})
    assert loaded.settings.modules == {
        "lib": {"debug": True},
        "sim": {"error_model": "python", "fastmath": ("arcp", "nnan")},
        "sim.Grid.step": {"parallel": False},
    }
    origin = loaded.origin("modules.sim.error_model")
    assert (origin.source, origin.line, origin.overrode.line) == ("profile ci", 7, 3)


def test_the_variable_carries_the_whole_section():
    write(FILE)
    loaded = numbaconf.load()
    write("")
    assert numbaconf.load(environ=texts_of(loaded.bindings)).values == loaded.values


@pytest.mark.parametrize(
    ("text", "rule", "help"),
    [
        ("sim: {fastmat: true}", "unknown-key", "did you mean fastmath?"),
        ("sim: {grid: {debug: true}}", "unknown-key", "as sim.grid"),
        ("sim*: {debug: true}", "unknown-key", "no wildcard"),
        ("sim: {fastmath: [fats]}", "invalid-value", "did you mean fast?"),
        ("sim: {error_model: c}", "invalid-value", "python, numpy"),
        ("sim: {debug: 1, DEBUG: 0}", "duplicate-key", "keep one"),
        ("fastmath: true", "invalid-syntax", "below it"),
    ],
)
def test_a_mistake_has_its_line_and_its_cure(text, rule, help):
    write(f"modules:\n  {text}")
    [found] = findings()
    assert (found["rule"], found["line"]) == (rule, 2)
    assert help in found["help"]


@pytest.mark.parametrize("text", ["sim", "[]", '{"sim": 1}', '{"sim": {"x": 1}}', "[" * 9999])
def test_a_wrong_variable_is_an_error(text):
    with pytest.raises(numbaconf.ConfigError):
        numbaconf.load(environ={"NUMBACONF_MODULES": text})


def test_more_options_than_a_variable_can_carry_are_refused():
    write("modules:\n" + "".join(f"  module_{n}: {{debug: 1}}\n" for n in range(700)))
    assert rules_in() == ["invalid-value"]


def test_set_show_diff_and_unset():
    write(FILE)
    assert config("set", "modules.sim.Grid.step.nogil", "true").exit_code == 0
    assert config("set", "modules.sim.grid.step.nogil", "false").exit_code == 0
    assert config("unset", "modules.sim.fastmath").exit_code == 0
    shown = json.loads(config("show", "modules.sim", "--format", "json").stdout)["settings"]
    assert {each["variable"]: each["value"] for each in shown} == {
        "modules.sim.error_model": "numpy",
        "modules.sim.Grid.step.parallel": False,
        "modules.sim.Grid.step.nogil": True,
        "modules.sim.grid.step.nogil": False,
    }
    assert "modules.sim.error_model: numpy -> python" in config("diff", ":", ":ci").stdout
