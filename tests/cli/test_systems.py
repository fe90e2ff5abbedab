"""What differs from one system to the next. Most of these can fail only on Windows."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support import IS_WINDOWS, IS_WINE, config, eventually, only_on, python, run, write

from numbaconf.machine import launchers
from numbaconf.machine.numba_choices import can_write
from numbaconf.machine.own_process import siblings
from numbaconf.tracing.supervisor import marked_processes

CONFIG = [sys.executable, "-m", "numbaconf"]
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
SHOW = "import os, sys; print(ascii(os.environ.get(sys.argv[1])))"
batch_files = only_on("win32", "batch files")


@pytest.mark.parametrize("command", [["run"], ["trace"], ["tune", "--budget", "30"]], ids=str)
def test_a_bare_name_is_found_on_the_path(command, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    code = "import sys; open('prefix', 'w').write(sys.prefix); sys.exit(3)"
    run(*CONFIG, *command, "--", "python", "-c", code, check=False)
    assert Path("prefix").read_text() == sys.prefix


def test_arguments_are_passed_as_typed():
    write("", "a.txt")
    typed = ["*.txt", "~", "%PATH%", "$PATH", "a b", 'a"b', ""]
    assert json.loads(run(*CONFIG, "run", sys.executable, "-c", ECHO, *typed).stdout) == typed


@only_on("win32", "shells that leave wildcards to the program")
def test_validate_still_expands_wildcards():
    write("export NUMBA_OPT=9x", "a.sh")
    assert "NUMBA_OPT" in run(*CONFIG, "validate", "*.sh", check=False).stdout


@batch_files
@pytest.mark.parametrize(
    ("command", "file", "name"),
    [
        ("run", "my tools/job.cmd", "job"),
        ("run", "job.bat", "job"),
        ("run", "else where/job.bat", "else where/job"),
        ("trace", "my tools/job.cmd", "job.cmd"),
    ],
)
def test_a_batch_file_is_found_and_its_arguments_stay_text(command, file, name, monkeypatch):
    monkeypatch.setenv("PATH", os.path.abspath("my tools"), prepend=os.pathsep)
    write(ECHO + "; sys.exit(7)", "echo.py")
    write(f'@"{sys.executable}" echo.py %*\r\n', file)
    write("A shell script of the same name, as npm installs.", "my tools/job")
    typed = ["plain", "a b", "a&echo.>ran", "a|b", "(^)", "", "a b\\", '"&echo.>ran&"', "!PATH!"]
    done = run(*CONFIG, command, name, *typed, check=False)
    assert (json.loads(done.stdout), done.returncode) == (typed, 7)
    assert not os.path.exists("ran")


@batch_files
@pytest.mark.skipif(IS_WINE, reason="Wine's cmd.exe expands variables twice, as Windows' does not")
def test_a_batch_file_gets_percent_signs():
    write("@echo %1\r\n", "job.bat")
    assert run(*CONFIG, "run", "job", "%OS%").stdout == '"%OS%"\n'


@batch_files
def test_a_batch_file_is_not_given_a_line_break():
    write("@echo %1\r\n", "job.bat")
    done = run(*CONFIG, "run", "job", "a\nb", check=False)
    assert (done.returncode, "line break" in done.stderr) == (126, True)


@only_on("win32", "exit statuses of 32 bits")
@pytest.mark.parametrize("command", ["run", "trace"])
def test_the_status_of_a_crash_is_handed_on(command):
    code = "import os; os._exit(0xC0000005 - 2**32)"
    assert run(*CONFIG, command, sys.executable, "-c", code, check=False).returncode == 0xC0000005


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("cuda: {visible_devices: []}", "CUDA_VISIBLE_DEVICES", "-1" if IS_WINDOWS else ""),
        ("cpu_features: ''", "NUMBA_CPU_FEATURES", ""),
    ],
)
def test_an_empty_value_reaches_a_child_until_it_is_removed(text, name, value):
    file, show = write(text), [sys.executable, "-S", "-c", SHOW, name]
    assert run(*CONFIG, "run", *show).stdout == f"{value!r}\n"
    code = """
        import numbaconf, os, subprocess, sys
        numbaconf.reload_config(), subprocess.run(sys.argv[2:]), os.remove(sys.argv[1])
        numbaconf.reload_config(), subprocess.run(sys.argv[2:])
    """
    assert python(code, file, *show).stdout == f"{value!r}\nNone\n"


def test_powershell_gets_no_empty_list_of_gpus_and_only_ascii():
    write(
        json.dumps(
            {"cuda": {"visible_devices": []}, "dump_html": "é'\U0001f600"}, ensure_ascii=False
        )
    )
    lines = config("export", "--format", "powershell").stdout.splitlines()
    assert "$env:CUDA_VISIBLE_DEVICES = '-1'" in lines
    assert all(map(str.isascii, lines))


@pytest.mark.parametrize("arguments", [[], ["--format", "github"]], ids=str)
def test_a_report_goes_into_a_pipe_that_cannot_hold_its_characters(arguments, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # As on Windows, unasked.
    write("threading_layer: 数")
    done = run(*CONFIG, "validate", *arguments, check=False)
    assert (done.returncode, done.stderr, r"\u6570" in done.stdout) == (1, "", True)


def test_a_folder_that_refuses_a_file_is_tried_once(project, monkeypatch):
    """Windows' access lists refuse it while `os.access` says yes, so `tempfile` tries on and on."""
    tries = []

    def refuse(path, *arguments, **options):
        tries.append(path)
        raise PermissionError

    assert (can_write(project), os.listdir(project)) == (True, [])
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        patch.setattr(tempfile, "TMP_MAX", 100)
        is_writable = can_write(project)
    assert (is_writable, len(tries)) == (False, 1)


ORPHAN = """
    import subprocess, sys, time
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
    child = subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **quiet)
    with open("draft", "wb") as file:
        file.write(child.stdout.readline())
    __import__("os").rename("draft", "pid")
    time.sleep(int(sys.argv[1]))
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_trace_ends_an_orphan():
    told = run(*CONFIG, "trace", sys.executable, write(ORPHAN, "job.py"), "0").stderr
    assert "running, which the trace has ended" in told
    assert not is_running(int(Path("pid").read_text()))


@pytest.mark.parametrize("command", ["trace", "tune"])
def test_killing_us_ends_the_command_and_its_children(command):
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    job = [sys.executable, write(ORPHAN, "job.py"), "100"]
    with subprocess.Popen([*CONFIG, command, *job], **streams) as process:
        eventually(Path("pid").exists, 60)
        process.kill()
        eventually(lambda: not is_running(int(Path("pid").read_text())))


AS_ON_MACOS = """
    import os, psutil, sys
    from numbaconf.cli import main

    def refuse_linuxs_files(event, arguments):
        if event == "open" and str(arguments[0]).startswith(("/proc", "/sys")):
            raise FileNotFoundError(arguments[0])

    del os.sched_getaffinity, psutil.Process.cpu_affinity
    os.cpu_count, sys.platform = lambda: 12, "darwin"
    sys.addaudithook(refuse_linuxs_files)
    main()
"""


@only_on("linux", "the names that this stand-in takes away")
def test_cores_are_counted_without_affinity_or_proc(monkeypatch):
    write("num_threads: auto\nenable_avx: 1")  # The stand-in could not load LLVM to ask.
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "4")
    exported = json.loads(python(AS_ON_MACOS, "export", "--format", "json").stdout)
    assert exported["NUMBA_NUM_THREADS"] == "3"


def test_a_process_that_macos_will_not_show_is_passed_over(monkeypatch, project):
    def refuse(process):
        raise SystemError("proc_environ returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "environ", refuse)
    monkeypatch.setattr(psutil.Process, "cmdline", refuse)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert (marked_processes(project), siblings(), launchers._launchers_affinity()) == ([], 1, 0)


def test_a_hidden_environment_is_not_taken_for_an_empty_one(monkeypatch):
    monkeypatch.setattr(psutil.Process, "environ", lambda process: {})
    monkeypatch.setattr("numbaconf.cli.doctor.sys", SimpleNamespace(platform="darwin"))
    assert "macOS hides the environment" in config("doctor", "--pid", os.getpid()).stderr


@only_on("win32", "files that cannot be replaced while they are open")
def test_set_waits_briefly_for_a_reader():
    with open(write("opt: '1'")) as reader:
        assert "another program has it open" in config("set", "opt", "2").stderr
        threading.Timer(0.2, reader.close).start()
        assert config("set", "opt", "2").exit_code == 0
