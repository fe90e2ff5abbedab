"""Children, `config run` and `config export`."""

import io
import json
import os
import shutil
import sys

import pytest
from dotenv import dotenv_values
from hypothesis import example, given
from hypothesis import strategies as st
from support import IS_WINDOWS, config, findings, needs_fork, needs_sh, not_on_windows, run, write

COMMAND = [sys.executable, "-m", "numbaconf"]
HOSTILE = "a b'c\"d $(touch ran) `touch ran` \\ \u2019;\n\x1b[1m!e"
PRINT = "import os; print(ascii(os.environ.get('NUMBA_CACHE_DIR')), os.environ.get('NUMBA_OPT'))"


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_child_gets_the_configuration_and_sees_later_edits(method):
    write("profiles: {p: {opt: 1, show_help: 1}}")
    program = """
        import multiprocessing, os, pathlib, sys
        import numbaconf

        def child(file):
            from numba import config
            print(int(config.OPT), config.SHOW_HELP, config.BOUNDSCHECK)
            file.write_text("profiles: {p: {cuda_log_size: 5}}")
            numbaconf.reload_config()
            print(int(config.OPT), config.SHOW_HELP, config.BOUNDSCHECK, config.CUDA_LOG_SIZE)

        if __name__ == "__main__":
            os.environ["NUMBACONF_PROFILE"] = "p"
            file = pathlib.Path(".numba_config.yaml").resolve()
            with numbaconf.override(boundscheck=True):
                os.chdir("..")
                context = multiprocessing.get_context(sys.argv[1])
                process = context.Process(target=child, args=[file])
                process.start()
                process.join()
    """
    assert (
        run(sys.executable, write(program, "parent.py").resolve(), method).stdout
        == "1 1 1\n3 0 1 5\n"
    )


def test_run_becomes_the_command():
    write("opt: 2\ncuda: {visible_devices: [1]}\nprofiles: {ci: {boundscheck: on}}")
    code = """if True:
        import os
        from numba import config
        print(+config.OPT, config.BOUNDSCHECK, os.environ["CUDA_VISIBLE_DEVICES"], os.getppid())
        exit(7)
    """
    done = run(*COMMAND, "run", "--profile", "ci", "--", sys.executable, "-c", code, check=False)
    values, _, parent = done.stdout.rpartition(" ")
    assert (done.returncode, values) == (7, "2 1 1")
    assert int(parent) == os.getpid() or IS_WINDOWS  # It has no exec.
    assert "misread-value" in done.stderr
    assert "RuntimeWarning" not in done.stderr


def test_run_starts_nothing_on_an_error():
    assert run(*COMMAND, "run", "no-such-command", check=False).returncode == 127
    for text in ("num_threads: 0", "dump_html: missing/a.html"):
        write(text)
        assert run(*COMMAND, "run", "touch", "ran", check=False).returncode == 1
    assert not os.path.exists("ran")


def test_run_says_when_stock_numba_will_read_another_file_too():
    write("debug: 1\nopt: '1'")
    done = run(*COMMAND, "run", "--config", write("opt: '2'", "other.yaml"), sys.executable, "-V")
    assert "takes NUMBA_DEBUG from it" in done.stderr
    assert "NUMBA_OPT" not in done.stderr


@needs_sh
@pytest.mark.parametrize(
    ("shell", "format", "script"),
    [
        *((shell, "sh", ". ./exported; {}") for shell in ("sh", "bash", "zsh")),
        ("fish", "fish", "source exported; {}"),
        ("pwsh", "powershell", "Get-Content -Raw exported | Invoke-Expression; & {}"),
    ],
)
def test_exported_text_stays_text_in_a_real_shell(shell, format, script):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    write(json.dumps({"cache_dir": HOSTILE, "opt": "3"}))
    write(config("export", "--format", format).stdout_bytes, "exported")
    done = run(shell, "-c", script.format(f"{sys.executable} {write(PRINT, 'show.py')}"))
    assert done.stdout == f"{HOSTILE!a} 3\n"
    assert not os.path.exists("ran")


@needs_sh
def test_exporting_again_follows_a_removal():
    write("opt: '1'\ncache_dir: c")
    export = f'eval "$({" ".join(COMMAND)} export)"'
    script = (
        f"{export}; echo 'cache_dir: d' > .numba_config.yaml; {export}; {sys.executable} show.py"
    )
    write(PRINT, "show.py")
    assert run("sh", "-c", script).stdout == "'d' None\n"


def test_json_and_dockers_format_hold_just_the_variables():
    write(json.dumps({"cache_dir": HOSTILE, "cuda": {"visible_devices": []}}))
    expected = {"NUMBA_CACHE_DIR": HOSTILE, "CUDA_VISIBLE_DEVICES": "-1" if IS_WINDOWS else ""}
    assert json.loads(config("export", "--format", "json").stdout) == expected
    assert config("export", "--format", "docker").exit_code == 1
    write("threading_layer_priority: omp tbb workqueue")
    line = "NUMBA_THREADING_LAYER_PRIORITY=omp tbb workqueue\n"
    assert config("export", "--format", "docker").stdout == line


@needs_sh
@given(st.lists(st.sampled_from([*"'\"\\$`;#\n {}~!", "touch ran", "é"]), max_size=6).map("".join))
@example("it's; touch ran")
def test_a_dotenv_value_stays_text_for_a_reader_and_for_a_shell_or_is_refused(text):
    write(json.dumps({"cache_dir": f"a{text}"}))
    result = config("export", "--format", "dotenv")
    if result.exit_code:
        assert "$" in text or "`" in text
        return
    assert dotenv_values(stream=io.StringIO(result.stdout)) == {"NUMBA_CACHE_DIR": f"a{text}"}
    write(result.stdout_bytes, "exported")
    assert run("sh", "-c", '. ./exported; printf %s "$NUMBA_CACHE_DIR"').stdout == f"a{text}"


@pytest.mark.parametrize(
    ("name", "text", "in_validate"),
    [
        ("CUDA_VISIBLE_DEVICES", "10000", None),
        ("CUDA_VISIBLE_DEVICES", "all", "error"),
        ("CUDA_DEVICE_MAX_CONNECTIONS", "128", "warning"),
        ("CUDA_DEVICE_MAX_CONNECTIONS", "many", "error"),
        ("CUDA_LAUNCH_BLOCKING", "true", "error"),
        ("CUDA_HOME", ":/opt/cuda", "error"),
        pytest.param("CUDA_HOME", "", None, marks=not_on_windows("empty value in os.putenv")),
    ],
)
def test_an_inherited_cuda_value_never_stops_a_job_or_changes(name, text, in_validate, monkeypatch):
    write("cuda: {visible_devices: 0}")
    monkeypatch.setenv(name, text)
    code = "import numbaconf, os; numbaconf.current().settings, numbaconf.Settings()\n"
    done = run(*COMMAND, "run", sys.executable, "-c", f"{code}print(os.environ[{name!r}])")
    assert (done.stdout, "error[" in done.stderr) == (f"{text}\n", False)
    assert [each["severity"] for each in findings()] == [in_validate] * bool(in_validate)
