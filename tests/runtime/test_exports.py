"""What we put in the environment is told from what the user, a launcher or a shell puts there."""

import os
import sys
from dataclasses import replace

import pytest
from support import FILE, config, in_new_process, needs_sh, run, write

import numbaconf
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources

VISIBLE = "CUDA_VISIBLE_DEVICES"
GPUS = """
    cuda: {visible_devices: [0, 1]}
    profiles:
      wide: {cuda: {visible_devices: [1, 2, 0]}}
      narrow: {cuda: {visible_devices: [1]}}
      other: {cuda: {visible_devices: [2]}}
"""


def in_child(overrides=(), **variables):
    """The GPUs and findings of a child whose launcher adds these variables to its own."""
    parent = resolve(replace(Sources.gather({}), overrides=dict(overrides), process=-1))
    environ = {name: text for name, text in (parent.exports.over({}) | variables).items() if text}
    child = resolve(Sources.gather(environ))
    return child.texts.get(VISIBLE), [each.rule for each in child.findings]


def test_a_child_may_narrow_its_gpus_and_never_widen_them():
    write(GPUS)
    told = ["conflicting-settings"]
    assert in_child() == ("0,1", [])
    assert in_child(NUMBACONF_PROFILE="narrow") == ("1", [])
    assert in_child(NUMBACONF_PROFILE="wide") == ("1,0", told)
    assert in_child(NUMBACONF_PROFILE="other") == ("0,1", told)
    assert in_child(NUMBACONF_FILE=str(write("", "empty.yaml"))) == ("0,1", told)
    assert in_child({VISIBLE: "0,1,2"}, CUDA_VISIBLE_DEVICES="2") == ("2", told)
    assert in_child(NUMBACONF_PROFILE="other", CUDA_VISIBLE_DEVICES="") == ("2", [])
    assert in_child(NUMBACONF_PROFILE="other", CUDA_VISIBLE_DEVICES="3") == ("3", [])


@needs_sh
def test_the_limit_lasts_in_a_real_child_and_does_not_bind_the_first_process():
    write(GPUS)
    child = f"""if True:
        import os, numbaconf
        for profile in ("wide", "narrow", "wide"):
            numbaconf.reload_config(profile)
            print(os.environ[{VISIBLE!r}], flush=True)
    """
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])\n{child}"
    done = run(sys.executable, "-m", "numbaconf", "run", sys.executable, "-c", parent)
    assert done.stdout.split() == ["1,0", "1", "1,0", "1,2,0", "1", "1,2,0"]


@in_new_process
def test_an_export_that_monkeypatch_puts_back_is_ours_again():
    import numba

    write("opt: '1'\nprofiles: {ci: {opt: 2}}")

    def overriding():
        with numbaconf.override(show_help=True):
            pass

    for take_up in (numbaconf.reload_config, overriding):
        numbaconf.reload_config(profile="")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NUMBA_OPT", "0")
            take_up()
            take_up()
            assert numba.config.OPT == 0
        numba.config.reload_config()  # As each compile does.
        assert numba.config.OPT == 1
        numbaconf.reload_config(profile="ci")
        assert numba.config.OPT == 2
    os.environ["NUMBA_OPT"] = "1"  # Now it is the user's own word.
    numbaconf.reload_config()
    assert numba.config.OPT == 1


@needs_sh
def test_after_an_export_show_and_python_agree_in_every_folder():
    write("opt: '1'\ndebug_cache: 1", f"first/{FILE}")
    write("opt: '2'", f"second/{FILE}")
    os.mkdir("scratch")
    python, command = sys.executable, f"{sys.executable} -m numbaconf"
    code = "from numba import config; print(+config.OPT, config.DEBUG_CACHE)"
    look = f"{python} -c '{code}'; {command} show"
    script = f'cd first; eval "$({command} export)"; cd ../second; {look}; cd ../scratch; {look}'
    output = " ".join(run("sh", "-ec", script).stdout.split())
    assert output.startswith("2 0 opt 2 project file")
    assert " 1 1 opt 1 project file" in output
    assert output.count("here gets this configuration") == 2


def test_show_says_when_a_parent_keeps_python_to_another_project(monkeypatch):
    write("activate: true")
    inherited = resolve(Sources.gather({})).exports.over({})
    monkeypatch.chdir(write("activate: true", f"second/{FILE}").parent)
    assert "does not get all of this: a parent process" in config("show", **inherited).stdout
