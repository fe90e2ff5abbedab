"""A warm cache must never serve code that was compiled under other settings."""

import sys

import pytest
from support import PYTHONS, run, thorough, write

PROGRAM = """
import sys
import numpy as np
import numbaconf

steps = iter(sys.argv[1:])

def configure(text):
    open(".numba_config.yaml", "w").write(text.replace(",", "\\n").replace("=", ": "))
    numbaconf.reload_config()

configure(next(steps))
from numba import njit

@njit
def third(values):
    return values[2]

@njit(cache=True)
def cached(values):
    return third(values)

for step in steps:
    if step == "callee":
        third(np.arange(3))
    elif step == "assign":
        sys.modules["numba"].config.BOUNDSCHECK = 0
        sys.modules["numba"].config.CUDA_LOG_LEVEL = 10  # Of a type that Numba never gives it.
    else:
        configure(step)
try:
    cached(np.arange(3)[:2])
    print("unchecked", end=" ")
except IndexError:
    print("checked", end=" ")
print("hit" if cached.stats.cache_hits else "miss")
"""
OFF, ON = "isolate_cache=1", "isolate_cache=1,boundscheck=1"


@pytest.fixture(autouse=True)
def _program(project):
    write(PROGRAM, "program.py")


def start(*steps, python=sys.executable):
    return run(python, "program.py", *steps).stdout.strip()


def test_without_isolation_the_cache_is_stale_and_we_warn():
    assert start("") == "unchecked miss"
    done = run(sys.executable, "program.py", "", "boundscheck=1")
    assert (done.stdout, done.stderr.count("warning[stale-cache]")) == ("unchecked hit\n", 1)
    assert "came from the cache" in run(sys.executable, "program.py", "boundscheck=1").stderr


@thorough
def test_isolation_outlasts_its_setting_and_so_we_do_not_warn():
    """The pytest marker turns it on for one test, and off again."""
    assert start("") == "unchecked miss"
    done = run(sys.executable, "program.py", "", ON, "", "boundscheck=1")
    assert (done.stdout, done.stderr) == ("checked miss\n", "")


def test_each_combination_has_a_warm_cache_of_its_own():
    assert [start(OFF), start(ON), start(ON)] == ["unchecked miss", "checked miss", "checked hit"]


@thorough
@pytest.mark.parametrize("release", PYTHONS)
def test_a_function_decorated_before_the_change_loads_nothing_stale(release):
    assert start(OFF, python=PYTHONS[release]) == "unchecked miss"
    assert start(OFF, ON, python=PYTHONS[release]) == "checked miss"


@thorough
def test_a_process_that_changed_its_settings_poisons_no_folder():
    assert start(ON, "assign") == "unchecked miss"
    assert start(ON, "") == "unchecked miss"
    assert start(ON, OFF, "callee", ON) == "unchecked miss"  # The callee keeps its code.
    assert start(ON) == "checked miss"


def test_an_unwritable_folder_does_not_fall_back_to_stale_code():
    assert start("") == "unchecked miss"
    assert start(f"{ON},cache_dir=program.py/cache") == "checked miss"
