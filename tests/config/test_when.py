"""`when:` turns a profile on by itself, and every front end says why."""

import json
import os
import socket
import sys

import pytest
from support import config, findings, rules_in, write

import numbaconf
from numbaconf.config.activation import activation
from numbaconf.config.sources import Sources, user_file_path

HERE = {"linux": "linux", "darwin": "macos", "win32": "windows"}[sys.platform]
ELSEWHERE = "windows" if HERE == "linux" else "linux"
CI = "opt: '3'\nprofiles: {ci: {when: {env: MY_CI}, opt: 1}, fast: {opt: 2}}"


def on(environ=(), **options):
    loaded = numbaconf.load(environ=dict(environ), **options)
    return [name for name, each in loaded.profiles.items() if each.is_on]


@pytest.mark.parametrize(
    ("condition", "environ", "holds"),
    [
        ("env: A", {"A": "1"}, True),
        ("env: A", {"A": "false"}, True),
        ("env: A", {"A": ""}, False),
        ("env: A", {}, False),
        ("env: [A, B]", {"A": "1"}, False),
        ("env: [A, B]", {"A": "1", "B": "1"}, True),
        ("env: {A: true}", {"A": "true"}, True),
        ("env: {A: true}", {"A": "True"}, False),
        ("env: {A: 010}", {"A": "010"}, True),
        ("env: {A: [x, y]}", {"A": "y"}, True),
        ("env: {A: ''}", {}, True),
        ("host: 'GPU-*'", {}, True),
        ("host: gpu-07", {}, True),
        ("host: '*.lab.example'", {}, True),
        ("host: [a, 'gpu-0[5-8]']", {}, True),
        ("host: gpu", {}, False),
        (f"platform: {HERE}", {}, True),
        (f"platform: {sys.platform}", {}, True),
        (f"platform: [{ELSEWHERE}]", {}, False),
        ("numba: '>=0.60, <0.63'", {}, True),
        ("numba: '>=0.60.0,<0.61.0'", {}, True),
        ("numba: 0.60", {}, True),
        ("numba: '>0.60'", {}, False),
        ("numba: '!=0.60.*'", {}, False),
        (f"env: A, platform: {ELSEWHERE}", {"A": "1"}, False),
        (f"env: A, platform: {HERE}, host: '*', numba: '<0.100'", {"A": "1"}, True),
    ],
)
def test_conditions(condition, environ, holds, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Gpu-07.lab.example")
    write(f"profiles: {{p: {{when: {{{condition}}}, debug: 1}}}}")
    assert numbaconf.load(environ=environ, numba="0.60").settings.debug == holds


@pytest.mark.parametrize(
    ("text", "column", "help"),
    [
        ("when: CI", 11, "write when: {env: CI}"),
        ("when: {}", 11, "write when: {env: CI}"),
        ("when: {hosts: a}", 12, "did you mean host?"),
        ("when: {env: A, ENV: B}", 20, "join the two"),
        ("when: {env: {A: 1, A: 2}}", 24, "list its values"),
        ("when: {env: $CI}", 17, "with no $"),
        ("when: {env: CI=true}", 17, "env: {NAME: value}"),
        ("when: {env: }", 16, "write one"),
        ("when: {host: 'a,b'}", 18, "a list"),
        ("when: {platform: osx}", 22, "did you mean macos?"),
        ("when: {numba: '>=0.61.2'}", 19, "two numbers"),
        ("when: {numba: '>=0.63,<0.60'}", 19, "write a range"),
        ("when: {numba: 0.6}", 19, "write a range"),
        ("when: {numba: >=0.60}", 19, "in quotes"),
        ("wehn: {env: CI}", 5, ""),
        ("extends: a.yaml", 5, "at the top level"),
    ],
)
def test_a_faulty_condition_is_an_error_with_its_place(text, column, help):
    [finding] = findings(write(f"profiles:\n  p:\n    {text}\n"))
    assert (finding["severity"], finding["line"], finding["column"]) == ("error", 3, column)
    assert help in finding["help"]


def test_when_belongs_in_a_profile():
    assert "under a profile's name" in findings(write("when: {env: CI}"))[0]["help"]


def test_they_stack_in_the_files_order_below_those_that_are_named():
    write("profiles: {z: {when: {env: A}, opt: 0}, a: {when: {env: A}, opt: 1}, n: {opt: 2}}")
    assert on({"A": "1"}) == ["z", "a"]
    for profile, level in ((None, 1), ("n", 2), ("z", 0), ("z,n", 2)):
        assert numbaconf.load(environ={"A": "1"}, profile=profile).settings.opt == level
    assert on(profile="z") == ["z"]


def test_the_strongest_files_condition_decides_for_a_name():
    write("profiles: {p: {when: {env: A}, debug: 1}, q: {when: {env: A}}}", user_file_path())
    write("profiles: {p: {when: {env: B}}, q: {opt: 1}}")
    assert on({"A": "1"}) == ["q"]
    assert numbaconf.load(environ={"A": "1"}).settings.opt == 1
    assert numbaconf.load(environ={"B": "1"}).settings.debug


def test_a_given_environment_is_the_only_one_that_counts(monkeypatch):
    write(CI)
    monkeypatch.setenv("MY_CI", "1")
    assert on() == []
    assert numbaconf.load().settings.opt == numbaconf.Settings().opt == 1


def test_the_choosing_can_be_turned_off():
    write(CI)
    assert on({"MY_CI": "1", "NUMBACONF_WHEN": "0"}) == []
    assert on({"MY_CI": "1", "NUMBACONF_WHEN": "off"}, profile="ci") == ["ci"]
    assert "off, since NUMBACONF_WHEN is off" in config("profiles", "--no-when", MY_CI="1").stdout
    assert "export NUMBACONF_WHEN=0" in config("export", "--no-when", MY_CI="1").stdout
    assert "it has no --no-when" in config("show", "--no-when", MY_CI="1").stdout
    assert rules_in(NUMBACONF_WHEN="sometimes") == ["invalid-value"]


def test_the_commands_say_why():
    write(CI)
    shown = config("show", "--profile", "fast", MY_CI="hunter2").stdout
    assert "The profile ci is on, since MY_CI is set.\nThe profile fast is on, since it" in shown
    assert "hunter2" not in shown
    report = json.loads(config("show", "--format", "json", MY_CI="1").stdout)
    assert report["active_profiles"] == [{"name": "ci", "reason": "MY_CI is set"}]
    assert "on, since MY_CI is set" in config("profiles", MY_CI="1").stdout
    assert "off, since MY_CI is not set" in config("profiles").stdout
    assert "--no-when" in config("explain", "when").stdout


def test_a_reason_never_has_a_variables_value():
    write("profiles: {p: {when: {env: {STAGE: prod}}}}")
    assert "off, since STAGE is not 'prod'\n" in config("profiles", STAGE="hunter2").stdout


def test_validate_checks_every_profile_on_any_machine():
    write(f"""
        cuda: {{force_ptx_jit: 1}}
        profiles:
          a: {{when: {{platform: {ELSEWHERE}}}, opt: 9}}
          b: {{when: {{env: NOWHERE}}, cuda: {{disable_ptx_jit: 1}}}}
    """)
    assert sorted(rules_in(".")) == sorted(rules_in()) == ["conflicting-settings", "invalid-value"]


def test_a_profile_for_other_releases_is_judged_by_one_of_them():
    write("profiles: {old: {when: {numba: '<0.61'}, captured_errors: new_style}}")
    assert rules_in(".", "--numba", "0.68") == rules_in("--numba", "0.68") == []
    assert rules_in("--numba", "0.68", "--profile", "old") == ["removed-setting"]
    write("profiles: {old: {when: {numba: '<0.61'}, captured_errors: newest}}")
    assert rules_in(".", "--numba", "0.68") == ["invalid-value"]


def test_diff_follows_the_release_and_not_this_machine():
    write(f"""
        profiles:
          here: {{when: {{platform: {HERE}}}, debug_cache: 1}}
          new: {{when: {{numba: ">=0.68"}}, boundscheck: 1}}
    """)
    assert "debug_cache" in config("diff", ":", ":here").stdout.lower()
    assert "boundscheck" in config("diff", "@0.67", "@0.68").stdout.lower()


def test_set_and_unset_leave_the_new_keys_alone():
    write("", "lab.yaml")
    path = write("extends: lab.yaml\nprofiles:\n  ci:\n    when: {env: MY_CI}\n")
    before = path.read_text()
    config("set", "opt", "1", "--profile", "ci")
    assert numbaconf.load(environ={"MY_CI": "1"}).settings.opt == 1
    config("unset", "opt", "--profile", "ci")
    assert path.read_text() == before
    assert "at the top level" in config("set", "extends", "a.yaml").stderr


@pytest.mark.parametrize(
    ("text", "is_on"),
    [
        (CI, True),
        ("profiles: {p: {when: oops}}", True),
        ("profiles:\n  p:\n    when: {env: [", True),
        ("extends: missing.yaml", True),
        ("cache_dir: ${A}/b", True),
        ("profiles: {p: {chrome_trace: '${A}'}}", True),
        (f"activate: false\n{CI}", False),
        ("profiles: {p: {debug: 1}}\nx-app: {when: '${A}'}", False),
    ],
)
def test_each_feature_activates_its_file(text, is_on):
    from numbaconf.runtime.first_look import may_be_asked

    write(text)
    assert activation(Sources.gather(os.environ), os.environ).is_on == is_on
    assert may_be_asked() or not is_on
