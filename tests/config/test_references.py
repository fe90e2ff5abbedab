"""`${NAME}` and `${NAME:-default}` in paths."""

import json
import os
from pathlib import Path

import pytest
from support import FILE, ROOT, config, findings, rules_in, write

import numbaconf

SECRET = "hunter2-hunter2"


def cache_dir(**environ):
    return numbaconf.load(environ=environ).settings.cache_dir


@pytest.mark.parametrize(
    ("text", "environ", "expected"),
    [
        ("${A}/numba", {"A": "x"}, "x/numba"),
        ("${A:-d}/${B}", {"B": "b"}, "d/b"),
        ("${A:-d}", {"A": ""}, "d"),
        ("${A:-d}", {"A": "a"}, "a"),
        ("${A:-~/c}", {}, "~/c"),
        ("a$${A}", {"A": "a"}, "a${A}"),
        ("${A}", {"A": "${B}", "B": "b"}, "${B}"),
        ("${A}", {"A": "{debug, 1} # [x]"}, "{debug, 1} # [x]"),
        ("${A}", {"A": "007"}, "007"),
    ],
)
def test_a_path_is_filled_in_once_and_stays_text(text, environ, expected):
    write(f"cache_dir: {text}")
    assert cache_dir(**environ) == Path(expected).expanduser()


def test_lists_sections_and_relative_paths(project):
    write(
        """
        cache: {read_from: ["${A:-/a}/x", "${B:-}", "${C}"]}
        cuda: {home: "${A:-/a}", coredump_file: "${C}/core.%p"}
        """,
        "sub/a.yaml",
    )
    settings = numbaconf.load("sub/a.yaml", environ={"C": "c"}).settings
    assert settings.cache.read_from == (Path("/a/x"), project / "sub/c")
    assert (settings.cuda.home, settings.cuda.coredump_file) == (Path("/a"), "c/core.%p")


def test_a_path_that_comes_to_nothing_hides_no_weaker_one():
    write("cache_dir: weak\nprofiles: {p: {cache_dir: '${A:-}'}}")
    assert cache_dir(NUMBACONF_PROFILE="p") == Path("weak")


def test_an_unset_name_is_an_error_only_where_the_value_is_used():
    write("debug: 0\ncache_dir: ${NO_A}/x\nprofiles: {p: {chrome_trace: '${NO_B}'}}")
    with pytest.raises(numbaconf.ConfigError, match=r":2:12: .*cache_dir needs NO_A, which is not"):
        cache_dir(NO_A="")
    assert cache_dir(NUMBA_CACHE_DIR="mine") == Path("mine")
    assert rules_in() == rules_in("--profile", "p", NO_A="a") == ["unset-variable"]
    assert rules_in(NO_A="a") == rules_in(".") == rules_in(FILE, "--profile", "p") == []
    assert rules_in(".", "--machine", ROOT / "tests/data/released/machine-v1.json") == []


@pytest.mark.parametrize(
    ("text", "help"),
    [
        ("cache_dir: ${A", "write ${NAME} or"),
        ("cache_dir: ${A-b}", "write ${NAME} or"),
        ("cache_dir: ${A:-${B}}", "write ${NAME} or"),
        ("cache_dir: ${A:-s3://lab}", "not a URL"),
        ("cache_dir: ['${A}']", "write a path"),
        ("num_threads: ${N}", "only in paths"),
        ("profiles: {p: {cache_dir: ${A}/b}}", "in quotes"),
        ("activate: false\ncache_dir: ${A}", "write out the path"),
    ],
)
def test_faults_that_show_on_any_machine(text, help):
    [finding] = findings(write(text))
    assert (finding["severity"], help in finding["help"]) == ("error", True)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("cache_dir: ${A}", f"https://me:{SECRET}@example.org"),
        ("cuda: {home: '${A}'}", f"a;{SECRET}"),
        ("cache: {read_from: '${A}'}", f"a{os.pathsep}{SECRET}"),
        ("dump_html: ${A}/a.html", f"/{SECRET}/"),
        ("extends: ${A}/a.yaml", SECRET),
    ],
)
def test_no_message_has_a_variables_value(text, value):
    write(text)
    with pytest.raises(numbaconf.ConfigError) as raised:
        numbaconf.load(environ={"A": value}).runnable()
    assert "${A}" in str(raised.value)
    assert SECRET not in str(raised.value) + config("validate", A=value).output


def test_nor_has_a_warning_about_another_setting():
    write("cuda: {home: '${A}', path: /elsewhere}")
    [finding] = findings(A=SECRET)
    assert "CUDA_HOME (${A})" in finding["message"]


def test_only_a_file_is_filled_in():
    with pytest.warns(numbaconf.ConfigWarning, match="nothing expands"):
        assert cache_dir(NUMBA_CACHE_DIR="${A}", A="a") == Path("${A}")


def test_set_writes_it_and_diff_compares_it_as_written():
    write("debug: 0")
    config("set", "cache_dir", "${NO_A:-a}/x")
    config("set", "cache_dir", "${NO_B}/x", "--profile", "p")
    assert cache_dir() == Path("a/x")
    [change] = json.loads(config("diff", ":", ":p", "--format", "json").stdout)["changes"]
    assert (change["old"], change["new"]) == ("${NO_A:-a}/x", "${NO_B}/x")
