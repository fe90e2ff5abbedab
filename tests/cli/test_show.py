"""`show`, `profiles`, `explain` and `diff`."""

import json

import pytest
from support import config, write

FILE = "opt: '1'\nprofiles: {ci: {opt: 2, debug: 1}, fast: {opt: 3}}"


def words(*arguments, **environ):
    return [" ".join(line.split()) for line in config(*arguments, **environ).stdout.splitlines()]


def test_show_takes_keys_variables_and_sections():
    write(FILE)
    assert words("show", "opt") == ["opt 1 project file, .numba_config.yaml:1:6"]
    assert words("show", "NUMBA_DEBUG", "launch_blocking") == [
        "debug false default",
        "cuda.launch_blocking false default",
    ]
    assert [line.split()[0] for line in words("show", "cache")] == [
        "cache.mode",
        "cache.skip",
        "cache.max_size",
        "cache.read_from",
        "cache.on_miss",
    ]
    wrong = config("show", "opd")
    assert wrong.exit_code == 2
    assert "not a setting" in wrong.stderr


@pytest.mark.parametrize(
    ("arguments", "environ", "expected"),
    [
        (["--profile", "ci", "--profile", "fast"], {}, [3, True]),
        (["--profile", "fast,ci"], {}, [2, True]),
        ([], {"NUMBACONF_PROFILE": "ci, fast"}, [3, True]),
        (["--profile", "fast"], {"NUMBACONF_PROFILE": "ci"}, [3, False]),
    ],
)
def test_profiles_stack_and_the_later_wins(arguments, environ, expected):
    write(FILE)
    shown = config("show", "opt", "debug", "--format", "json", *arguments, **environ).stdout
    assert [each["value"] for each in json.loads(shown)["settings"]] == expected


def test_the_profiles_are_listed():
    write(FILE)
    listed = ["ci opt: 2, debug: 1", "fast * opt: 3", "on, since it is chosen by name"]
    assert words("profiles", "--profile", "fast") == listed
    assert "Profiles: ci, fast." in words("show")
    assert "'cj'" in config("show", "--profile", "ci,cj").stderr


@pytest.mark.parametrize(
    ("text", "arguments", "environ", "is_active", "told"),
    [
        ("", [], {}, False, "config set activate true"),
        ("activate: true", [], {}, True, ".numba_config.yaml asks for it"),
        ("activate: true", [], {"NUMBACONF_ACTIVATE": "0"}, False, "NUMBACONF_ACTIVATE is off"),
        ("activate: false\ncache: {mode: all}", [], {}, False, "has activate: false"),
        ("activate: true\nprofiles: {a: }", ["--profile", "a"], {}, False, "--profile"),
        ("profiles: {a: }", [], {"NUMBACONF_PROFILE": "a"}, True, "NUMBACONF_PROFILE is set"),
    ],
)
def test_show_says_whether_a_plain_python_gets_it(text, arguments, environ, is_active, told):
    write(text)
    shown = json.loads(config("show", "--format", "json", *arguments, **environ).stdout)
    assert shown["activation"]["active"] == is_active
    assert told in shown["activation"]["reason"]
    assert told in config("show", *arguments, **environ).stdout


def test_explain_gives_the_value_here_or_an_index():
    write(FILE)
    assert "Value here 2 (profile ci, .numba_config.yaml:2:22)" in words(
        "explain", "opt", "--profile", "ci"
    )
    index = config("explain").stdout
    assert all(name in index for name in ("boundscheck", "cuda.home", "misread-value"))
    write("opt: [")
    assert "has errors" in config("explain", "opt").stdout


def test_a_diff_of_releases_has_the_settings_that_came_or_went():
    lines = words("diff", "@0.58", "@0.68")
    assert "use_rvsdg_frontend: false -> unset (not read by Numba 0.68)" in lines
    assert "use_llvmlite_memory_manager: unset -> unset (not read by Numba 0.58)" in lines
