"""What a file holds that is in the wrong place, or is no concern of ours."""

import pytest
from support import config, findings, python, rules_in, write

import numbaconf
from numbaconf.runtime.first_look import may_be_asked


@pytest.mark.parametrize(
    "text",
    [
        "cache_dir: s3://lab/numba",
        "chrome_trace: file:///tmp/a.json",
    ],
)
def test_a_url_is_no_path(text):
    [finding] = findings(write(text))
    assert (finding["rule"], "not a URL" in finding["help"]) == ("invalid-value", True)


def test_a_drive_is_no_url():
    assert findings(write("cache_dir: C://data")) == []


def test_every_key_that_starts_with_x_is_ignored():
    write("activate: true\nx-myapp: {debug: 1}\nX-Other: 2\nprofiles: {p: {x-note: hello}}")
    assert rules_in() == []
    assert not numbaconf.load().settings.debug


@pytest.mark.parametrize("line", ["opt: 2", "NUMBA_DEBUG: 1"])
def test_what_is_said_of_an_activated_file_is_true(line):
    [finding] = findings(write(f"activate: true\n{line}"))
    assert finding["message"].startswith("numbaconf applies this as meant, but without it Numba")
    assert (finding["severity"], finding["fixable"]) == ("warning", True)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("[tool.numbaconf]\nignore = [\n  'odd',\n]\nboundscheck = true\n", 5),
        ("[tool.numbaconf]\r\ncache.mode = 'all'\r\n", 2),
        ("[project]\nname = 'a'\n[tool.numbaconf.cache]\nmode = 'all'\n", 3),
    ],
)
def test_a_setting_in_pyproject_is_sent_where_it_belongs(text, line):
    write(text, "pyproject.toml")
    told = r"does nothing under \[tool.numbaconf\]; move it to .numba_config.yaml"
    with pytest.warns(numbaconf.ConfigWarning, match=told) as caught:
        numbaconf.load()
    assert caught[0].lineno == line
    assert may_be_asked()
    assert "move it to .numba_config.yaml" in config("show").stderr
    assert "move it to .numba_config.yaml" in config("validate").stderr


def test_the_tables_own_keys_ask_for_nothing():
    write("[tool.numbaconf]\nnumba = ['0.60']\n[tool.other]\ndebug = 1\n", "pyproject.toml")
    assert not may_be_asked()
    assert numbaconf.load().findings == ()


def test_numbas_import_says_so_too():
    write("[tool.numbaconf]\nboundscheck = true\n", "pyproject.toml")
    assert python("import numba").stderr.count("misplaced-setting") == 1
