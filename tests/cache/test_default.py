"""Ours is the default cache, and no cache serves code from under other settings."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import PYTHONS, config, python, rules_in, run, thorough, write

import numbaconf
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources
from numbaconf.schema.target import Target

CI = "activate: true\nprofiles: {ci: {boundscheck: true}}\n"
PROGRAM = """
import numpy as np
from numba import guvectorize, njit

@njit(cache=True)
def get(values, index):
    return values[index]

try:
    get(np.arange(4)[:2], 3)
    print("unchecked", end=" ")
except IndexError:
    print("checked", end=" ")
print("hit" if get.stats.cache_hits else "miss")
"""
GUFUNC = """
@guvectorize("(int64[:], int64[:])", "(n)->()", cache=True)
def fourth(values, out):
    out[0] = values[3]

try:
    print(fourth(np.arange(4)[:2]))
except IndexError:
    print("checked")
"""
WITHOUT_US = "import os; os.environ['NUMBACONF_ACTIVATE'] = '0'\n"


@pytest.mark.parametrize("mode", [None, "numba"])
def test_each_run_obeys_its_settings(start, store, mode):
    write(CI)
    write(PROGRAM, "main.py")
    runs = [start(mode=mode, NUMBACONF_PROFILE=profile) for profile in ("", "ci", "", "ci")]
    assert [each.out for each in runs] == [
        *("unchecked miss", "checked miss", "unchecked hit", "checked hit")
    ]
    assert not any(each.err for each in runs)
    assert (store.exists(), Path("__pycache__").exists()) == (not mode, bool(mode))


def test_an_edited_callee_gives_the_new_answer(start):
    write(CI)
    code = "from parts import value\nprint(njit(cache=True)(lambda: value())())"
    for value in ("1", "2"):
        write(f"import numba\n@numba.njit\ndef value(): return {value}", "parts.py")
        assert start(code, mode=None).out == value
        code = None


@thorough
@pytest.mark.parametrize("release", PYTHONS)
def test_numbas_cache_keeps_gufuncs_apart_too(release):
    write(CI + "cache: {mode: numba}")
    write(PROGRAM + GUFUNC, "main.py")
    environs = (os.environ | {"NUMBACONF_PROFILE": profile} for profile in ("", "ci", ""))
    plain, checked, again = (run(PYTHONS[release], "main.py", env=each) for each in environs)
    assert (plain.stdout, again.stdout) == ("unchecked miss\n3\n", "unchecked hit\n3\n")
    assert checked.stdout.startswith("checked miss")
    assert not checked.stdout.endswith("3\n")


@thorough
def test_on_an_unknown_release_numbas_cache_is_kept_apart():
    write(CI)
    write("import numba; numba.__version__ = '0.99.0'" + PROGRAM, "main.py")
    assert "does not know Numba 0.99" in run(sys.executable, "main.py").stderr
    done = run(sys.executable, "main.py", env=os.environ | {"NUMBACONF_PROFILE": "ci"})
    assert done.stdout == "checked miss\n"


def test_nothing_of_the_cache_is_imported_before_the_first_decoration():
    write("activate: true")
    code = """
        import numba, numbaconf, sys
        assert not [name for name in sys.modules if name.startswith("numbaconf.cache")]
        import numba.typed  # It decorates the first function in the middle of its own import.
        numba.njit(cache=True)(lambda: 1)()
        print(numbaconf.compilations()[-1].cache)
    """
    done = python(code)
    assert (done.stdout, done.stderr) == ("miss\n", "")


def exported(*arguments):
    return json.loads(config("export", "--format", "json", *arguments).stdout)


@thorough
def test_a_python_without_numbaconf_obeys_its_settings_under_config_run():
    write(CI)
    write(WITHOUT_US + "del os.environ['NUMBACONF_EXPORTS']" + PROGRAM, "main.py")
    command = [sys.executable, "-m", "numbaconf", "run", "--profile"]
    outputs = [run(*command, it, sys.executable, "main.py").stdout for it in ("", "ci", "ci")]
    assert outputs == ["unchecked miss\n", "checked miss\n", "checked hit\n"]


@pytest.mark.parametrize("cache_dir", ["", "cache_dir: c"])
def test_a_child_that_has_numbaconf_does_not_see_the_isolated_folder(cache_dir):
    write(CI + cache_dir)
    assert "isolated" not in exported().get("NUMBA_CACHE_DIR", "")
    parent = numbaconf.load(profile="ci")
    with_a_record = {name: text for name, text in parent.variables_to_change({}).items() if text}
    for environ in (with_a_record, exported("--profile", "ci")):
        assert Path(environ["NUMBA_CACHE_DIR"]).name.startswith("isolated-")
        assert numbaconf.load(environ=environ).settings.cache_dir == parent.settings.cache_dir


@thorough
def test_a_trace_isolates_only_what_stock_numba_gets():
    command = [sys.executable, "-c", "import os; print(os.environ.get('NUMBA_CACHE_DIR'))"]
    trace = [sys.executable, "-m", "numbaconf", "trace"]
    write(CI)
    assert run(*trace, "--profile", "ci", *command).stdout == "None\n"
    write("boundscheck: 1")
    assert run(*trace, *command).stdout.strip() == exported()["NUMBA_CACHE_DIR"]


@pytest.mark.parametrize(
    ("more", "when_checked", "when_applied"),
    [
        ("", [], ["no-effect"]),
        ("activate: true", ["no-effect"], ["no-effect"]),
        ("cache: {mode: numba}", [], []),
    ],
)
def test_locators_count_only_for_numbas_cache(more, when_checked, when_applied):
    write(f"cache_locator_classes: InTreeCacheLocator\n{more}")
    assert rules_in("--numba", "0.68") == when_checked
    running = resolve(Sources.gather({}), Target.named("0.68")).runnable()
    assert [each.rule for each in running.findings] == when_applied


def test_the_default_activates_nothing():
    write("boundscheck: 1")
    assert "a plain Python uses Numba's own cache" in config("cache", "info").stdout
    write("activate: true")
    assert config("cache", "info").stdout.splitlines()[0].split() == ["Mode", "requested"]
