"""The checked-in file applies however Python is started, and only if something asks for it."""

import multiprocessing
import os
import sys
from pathlib import Path

import pytest
from support import FILE, PYTHONS, config, findings, in_new_process, python, run, write

import numbaconf
from numbaconf.config.sources import user_file_path

# Stock Numba gets none of this.
QUIET = "profiles: {ci: {opt: 1}, more: {opt: 2, debug_cache: 1}}\n"
SETTINGS = "cuda: {visible_devices: 7}\n" + QUIET
ACTIVE = "activate: true\n" + SETTINGS
STATE = """
def state(_=None):
    import os, numba
    return f"{os.environ.get('CUDA_VISIBLE_DEVICES')} {+numba.config.OPT}"
"""


def state(check=True, python=sys.executable, options=(), **environ):
    code = STATE + "print(state())"
    return run(python, *options, "-c", code, env=os.environ | environ, check=check)


@pytest.mark.parametrize(
    ("text", "environ", "expected"),
    [
        (ACTIVE, {}, "7 3"),
        (SETTINGS, {}, "7 3"),
        (QUIET + "cache: {mode: off}", {}, "7 3"),
        (QUIET + "  \nthreads: {blas: 1}", {}, "7 3"),
        (QUIET, {"NUMBACONF_ACTIVATE": "1"}, "7 3"),
        (QUIET, {"NUMBACONF_PROFILE": "more,ci"}, "7 1"),
        (QUIET, {"NUMBACONF_FILE": FILE}, "7 3"),
        (QUIET, {"NUMBACONF_THREADS_BLAS": "1"}, "7 3"),
        (QUIET, {"CUDA_LAUNCH_BLOCKING": "1", "NUMBACONF_TRUST": "x"}, "None 3"),
        (SETTINGS + "activate: no\ncache: {mode: all}", {}, "None 3"),
        (ACTIVE, {"NUMBACONF_ACTIVATE": "0", "NUMBACONF_PROFILE": "ci"}, "None 3"),
        # Faulty, and with headings that only look like ours: stock Numba ignores them all.
        ("opt: '1'\nopd: 2\nthreads: many\ncache: {enabled: true}", {}, "None 1"),
    ],
)
def test_what_asks_for_it(text, environ, expected):
    write(text)
    write("cuda_visible_devices: 7", user_file_path())  # It does not ask either.
    done = state(**environ)
    assert (done.stdout.strip(), done.stderr) == (expected, "")


@pytest.mark.parametrize("release", PYTHONS)
def test_a_module_run_from_a_subfolder(release):
    write("activate: true", user_file_path())
    write(SETTINGS + "opt: '1'")
    write(STATE + "print(state())", "sub/job.py")
    os.mkdir(".git")
    assert run(PYTHONS[release], "-m", "job", cwd="sub").stdout == "7 1\n"


@pytest.mark.parametrize("fault", ["opd: 1", "opt: [", "cache: {mdoe: all}"])
def test_a_file_that_insists_and_cannot_be_used_fails_the_import_readably(fault):
    write(f"{fault}\n" + ("activate: true" if "cache" not in fault else ""))
    # Without the lines of carets, whose number varies with Python.
    lines = state(check=False, PYTHONNODEBUGRANGES="1").stderr.splitlines()
    assert len(lines) < 20
    assert any(f"ConfigError: {FILE}:" in line for line in lines)
    assert "NUMBACONF_ACTIVATE=0" in lines[-1]


def test_the_import_can_be_tried_again_once_the_file_is_mended():
    write("activate: true\nopt: 9")
    code = f"""
        import numbaconf, pytest
        with pytest.raises(numbaconf.ConfigError):
            import numba
        open({FILE!r}, "w").write("activate: true\\nopt: '1'")
        import numba
        print(numba.njit(lambda: 5)(), +numba.config.OPT)
    """
    assert python(code).stdout == "5 1\n"


@pytest.mark.parametrize(("text", "expected"), [("opt: '1'", "None 1\n"), ("opt: [", "None 3\n")])
def test_a_variable_that_selects_something_unusable_only_warns(text, expected):
    write(text)
    done = state(options=["-W", "error"], NUMBACONF_PROFILE="cj")
    assert done.stdout == expected
    assert "keeps the settings that it inherited" in done.stderr


CHILDREN = f"""{STATE}
if __name__ == "__main__":
    import multiprocessing, os, sys
    import joblib, numbaconf

    numbaconf.reload_config(profile="ci")
    open({FILE!r}, "w").write(sys.argv[1])
    os.chdir("..")
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(state))
    print(*joblib.Parallel(2)([joblib.delayed(state)()]))
"""


@pytest.mark.parametrize("saved", [ACTIVE, "activate: true\nprofiles: {ci: [", "activate: true"])
def test_children_get_the_parents_configuration_even_from_a_half_saved_file(saved):
    write(SETTINGS)
    done = run(sys.executable, write(CHILDREN, "parent.py").resolve(), saved)
    assert done.stdout == "7 1\n" * (len(multiprocessing.get_all_start_methods()) + 1)
    assert ("keeps the settings that it inherited" in done.stderr) == (saved != ACTIVE)


def test_dask_workers_without_a_nanny():
    write(ACTIVE)
    code = f"""{STATE}
import subprocess, sys
from distributed import Client, LocalCluster

options = dict(host="127.0.0.1", protocol="tcp", dashboard_address=None, processes=False)
with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
    command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--no-nanny"]
    with subprocess.Popen([*command, "--no-dashboard", "--host", "127.0.0.1"]) as worker:
        print(client.submit(state).result())
        worker.kill()
"""
    assert python(code).stdout == "7 3\n"


def test_a_jupyter_kernel_applies_it_and_shows_tables(monkeypatch, tmp_path):
    from jupyter_client.manager import start_new_kernel

    for name in ("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    write(ACTIVE + "cache_dir: <b>")
    manager, client = start_new_kernel(kernel_name="python3")
    try:
        shown = {"state": "state()", "config": "numbaconf.current()", "diff": "diff"}
        code = STATE + "state(); import numbaconf; diff = numbaconf.reload_config('ci')"
        reply = client.execute(code, user_expressions=shown, reply=True, timeout=100)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    data = {name: each["data"] for name, each in reply["content"]["user_expressions"].items()}
    assert data["state"]["text/plain"] == "'7 1'"
    assert "&lt;b&gt;</td>" in data["config"]["text/html"]
    assert data["diff"]["text/plain"].startswith("NUMBA_OPT: 3 -> 1")
    assert "profile ci" in data["diff"]["text/html"]


def test_a_python_that_never_imports_numba_reads_nothing():
    write("activate: true\nopt: [")
    code = """
        import importlib.util, sys
        spec = importlib.util.find_spec("numba")
        print(spec.loader.get_filename("numba") == spec.origin)
        print(*sorted(name for name in sys.modules if "numba" in name))
    """
    assert python(code).stdout == "True\nnumbaconf numbaconf.startup\n"


@pytest.mark.parametrize("position", [0, 1])
def test_another_import_hook_still_sees_numba(position):
    write(ACTIVE)
    code = f"""{STATE}
import importlib.util, sys

class Hook:
    seen = []
    def find_spec(self, name, path=None, target=None):
        if name == "numba" and not self.seen:
            self.seen.append(name)
            return importlib.util.find_spec(name)

sys.meta_path.insert({position}, Hook())
print(state(), *Hook.seen, type(sys.modules["numba"].__spec__.loader).__name__)
"""
    assert python(code).stdout == "7 3 numba SourceFileLoader\n"


def test_a_broken_installation_does_not_break_numba():
    write(ACTIVE)
    write("raise ImportError('no yaml')", "yaml.py")
    done = state()
    assert done.stdout == "None 3\n"
    assert "Numba runs without it" in done.stderr


@in_new_process
def test_a_profile_chosen_in_code_is_kept_until_another_is():
    write(SETTINGS)
    os.environ["NUMBACONF_PROFILE"] = "more"
    numbaconf.reload_config(profile=["more", "ci"])
    with pytest.raises(numbaconf.ConfigError, match="unknown-profile"):
        numbaconf.reload_config(profile="cj")
    with numbaconf.override(show_help=True):
        write(SETTINGS + "# edited")
        numbaconf.reload_config()
    settings = numbaconf.current().settings
    assert (settings.opt, settings.debug_cache) == (1, True)
    numbaconf.reload_config(profile="")
    assert numbaconf.current().settings.opt == 3


def test_a_projects_own_variables_do_not_warn():
    write(ACTIVE)
    assert "unknown-variable" in state(NUMBA_MYLIB_FAST="1").stderr
    write("[tool.numbaconf]\nown-variables = ['NUMBA_MYLIB_*']", "pyproject.toml")
    assert state(NUMBA_MYLIB_FAST="1").stderr == ""


def test_an_activated_file_may_hold_what_only_we_can_read():
    write("")
    assert config("set", "num_threads", "auto").exit_code == 1
    for arguments in (["activate", "true"], ["num_threads", "auto"], ["cache_dir", "~/c"]):
        assert config("set", *arguments).exit_code == 0
    assert findings() == []
    code = "import numba; print(numba.config.CACHE_DIR)"
    assert python(code).stdout.strip() == str(Path.home() / "c")


@pytest.mark.parametrize(
    "arguments", [["cuda.visible_devices", "1"], ["opt", "1", "--profile", "ci"], ["opt", "1"]]
)
def test_a_file_that_set_creates_applies(arguments):
    assert config("set", *arguments).exit_code == 0
    assert "A plain `python` here gets" in config("show").stdout
