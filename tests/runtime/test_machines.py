"""`when:`, `extends:` and `${NAME}` in a running program, its children and pytest."""

import os
import sys
from unittest import mock

import pytest
from support import eventually, in_new_process, python, run, write

import numbaconf

LAB = """
    profiles:
      cluster: {when: {env: MY_JOB}, opt: 1, cache_dir: "${MY_SCRATCH}/numba"}
      loop: {when: {env: NUMBA_OPT}, debug_cache: 1}
"""
STATE = "import numba; print(+numba.config.OPT, numba.config.CACHE_DIR, sep=';', end='')"


def state():
    settings = numbaconf.current().settings
    assert not settings.debug_cache  # Our own export of NUMBA_OPT must choose nothing.
    return settings.opt, settings.cache_dir and settings.cache_dir.parent.name


@in_new_process
def test_reloads_overrides_and_the_watcher_follow_them():
    write(LAB, "lab.yaml"), write("extends: lab.yaml")
    numbaconf.reload_config()
    assert state() == (3, None)

    os.environ["MY_JOB"] = "7"
    with pytest.raises(numbaconf.ConfigError, match="needs MY_SCRATCH"):
        numbaconf.reload_config()
    with numbaconf.override(opt=2):  # It reads neither the files nor their variables again.
        assert state() == (2, None)
    for scratch in ("a", "b"):
        os.environ["MY_SCRATCH"] = scratch
        assert numbaconf.reload_config()
        assert not numbaconf.reload_config()
        assert state() == (1, scratch)
    with numbaconf.override(cache_dir="mine/numba"):
        assert state() == (1, "mine")
    assert state() == (1, "b")

    # A variable that changes in the middle of a reload is not lost on the next.
    from numbaconf.runtime import runtime

    def meanwhile(findings):
        os.environ["MY_SCRATCH"] = "d"

    os.environ["MY_SCRATCH"] = "c"
    with mock.patch.object(runtime, "warn_of", side_effect=meanwhile):
        numbaconf.reload_config()
    numbaconf.reload_config()
    assert state() == (1, "d")

    write(LAB.replace("opt: 1", "opt: 0"), "lab.yaml")
    assert numbaconf.reload_config()
    with numbaconf.watch(0.01):
        write(LAB.replace("opt: 1", "opt: 2"), "lab.yaml")
        eventually(lambda: state() == (2, "d"))
        del os.environ["MY_JOB"]
        eventually(lambda: state() == (3, None))


def test_a_child_works_them_out_for_itself(project):
    write(LAB, "lab.yaml"), write("extends: lab.yaml")
    command = [sys.executable, "-m", "numbaconf", "run", sys.executable, "-c"]
    job = f"import os, subprocess, sys; subprocess.run([sys.executable, '-c', {STATE!r}], env="
    job += "os.environ | {'MY_SCRATCH': 'node'})"
    done = run(*command, job, env=os.environ | {"MY_JOB": "7", "MY_SCRATCH": "login"})
    assert (done.stdout, done.stderr) == (f"1;{project / 'node/numba'}", "")


def test_pytests_header_says_why(monkeypatch):
    write("profiles: {ci: {when: {env: MY_CI}, opt: 1}}")
    write("import numba\ndef test(): assert numba.config.OPT == 1", "test_it.py")
    monkeypatch.setenv("MY_CI", "1")
    assert "numbaconf: profile ci, since MY_CI is set" in run(sys.executable, "-m", "pytest").stdout


def test_a_plain_file_loads_none_of_it():
    write("activate: true\ncache_dir: jit\nprofiles: {ci: {opt: 1}}")
    loaded = python("import sys, numbaconf; numbaconf.reload_config(); print(*sys.modules)").stdout
    assert "numbaconf.config.stack" in loaded
    assert not [it for it in (".conditions", ".references", ".extends") if it in loaded]
