"""`trace` and `tune` leave no process behind, however they are ended."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import eventually, run, thorough, write

from numbaconf.tracing import supervisor
from numbaconf.tracing.supervised import run_folder, run_supervised

if sys.platform == "win32":  # tests/cli/test_systems.py has what applies there.
    pytest.skip("Windows has no POSIX signals, sessions or shell", allow_module_level=True)

CONFIG = [sys.executable, "-m", "numbaconf"]
# A daemon has a session of its own and no parent. Only Linux can find one without our variables.
SLEEPER = [sys.executable, "-S", "-c", "import os, time; os.setsid(); time.sleep(100)"]
MARKED_DAEMON = f"({shlex.join(SLEEPER)} & echo $! >> pids)"
DAEMON = "(env -i setsid sleep 100 & echo $! >> pids)" if sys.platform == "linux" else MARKED_DAEMON
JOB = f"{DAEMON}; echo $$ >> pids; touch ready; exec sleep 100"


def survivors():
    processes = psutil.process_iter(["status"])
    pids = Path("pids").read_text().split()
    return [p for p in processes if str(p.pid) in pids and p.info["status"] != "zombie"]


def hear_signals():
    """Undo what `nohup` or `&` did to the suite, since a child inherits an ignored signal."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def start(project, monkeypatch):
    """Starts a command of ours, and waits until its program is ready."""
    monkeypatch.setenv("TMPDIR", str(project))

    def start(*command, **options):
        process = subprocess.Popen(
            command, start_new_session=True, preexec_fn=hear_signals, **options
        )
        eventually(Path("ready").exists)
        return process

    yield start
    for each in survivors():
        each.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_command_hears_a_signal_that_the_suite_ignores(start, request, number):
    before = signal.signal(number, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(number, before))
    process = start("sh", "-c", "echo $$ > pids; touch ready; exec sleep 100")
    process.send_signal(number)
    assert process.wait(30) == -number


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_program_and_leaves_a_report(start, number):
    process = start(*CONFIG, "trace", "--format", "json", "--output", "report", "sh", "-c", JOB)
    process.send_signal(number)
    assert (process.wait(30), survivors()) == (128 + number, [])
    report = json.loads(Path("report").read_text())
    assert (report["signal"], report["findings"]) == (number.name, [])


@thorough
def test_a_signal_ends_a_tuning_run(start):
    process = start(*CONFIG, "tune", "sh", "-c", JOB)
    process.send_signal(signal.SIGHUP)
    assert (process.wait(30), survivors()) == (128 + signal.SIGHUP, [])


@pytest.mark.parametrize(("command", "kill"), [("tune", os.kill), ("trace", os.killpg)])
def test_being_killed_outright_leaves_nothing(start, project, command, kill):
    process = start(*CONFIG, command, "sh", "-c", JOB)
    kill(process.pid, signal.SIGKILL)
    eventually(lambda: not survivors() and not list(project.glob("numbaconf-*")))
    process.wait()


def trace_that_waits(moment):
    """A trace whose supervisor stops before or after starting the program, until `go` exists."""
    code = f"""
        import sys, time
        from pathlib import Path
        from numbaconf.tracing import supervisor
        def wait(moment):
            if moment == {moment!r}:
                Path("waits").touch()
                while not Path("go").exists():
                    time.sleep(0.01)
        def start(*arguments, start=supervisor._Command):
            return (start(*arguments), wait("after"))[0]
        supervisor._Command = start
        wait("before")
        supervisor.supervise(Path(sys.argv[1]))
    """
    write("", "pids")
    main = (
        f"from numbaconf.tracing import supervisor as s; s.__file__ = {str(write(code, 's.py'))!r}"
    )
    return sys.executable, "-c", f"{main}\nfrom numbaconf.cli import main; main()", "trace"


@pytest.mark.parametrize("moment", ["before", "after"])
def test_being_killed_just_as_the_program_starts_leaves_nothing(start, project, moment):
    if moment == "before":
        write("", "ready")
    process = start(*trace_that_waits(moment), "sh", "-c", JOB)
    eventually(Path("waits").exists)
    os.killpg(process.pid, signal.SIGKILL)
    write("", "go")
    eventually(lambda: not list(project.glob("numbaconf-*")) and not survivors(), 15)
    process.wait()


def test_the_folder_goes_when_we_are_killed_with_no_supervisor_running(start, project):
    code = "from numbaconf.tracing.supervised import *\nwith run_folder():\n"
    code += "    open('pids', 'w'), open('ready', 'w'), time.sleep(100)"
    process = start(sys.executable, "-c", code)
    assert list(project.glob("numbaconf-*"))
    os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not list(project.glob("numbaconf-*")), 15)
    process.wait()


def test_an_interrupt_before_the_program_starts_calls_it_off(start, project):
    write("", "ready")
    process = start(*trace_that_waits("before"), "sh", "-c", JOB)
    eventually(Path("waits").exists)
    os.killpg(process.pid, signal.SIGINT)
    eventually(lambda: list(project.glob("numbaconf-*/cancel")))
    write("", "go")
    assert (process.wait(30), Path("pids").read_text()) == (128 + signal.SIGINT, "")


@thorough
def test_a_program_that_ignores_the_signal_is_killed(start):
    process = start(*CONFIG, "trace", "sh", "-c", f"trap '' TERM; {JOB}")
    process.terminate()
    assert (process.wait(60), survivors()) == (128 + signal.SIGKILL, [])


def test_what_the_program_leaves_running_is_ended_and_told():
    assert "left 1 process running" in run(*CONFIG, "trace", "sh", "-c", DAEMON).stderr
    assert survivors() == []


def test_nohup_still_protects_the_program(start):
    script = "echo $$ > pids; touch ready; read line"
    process = start("nohup", *CONFIG, "trace", "sh", "-c", script, stdin=subprocess.PIPE)
    os.killpg(process.pid, signal.SIGHUP)
    process.communicate(b"go on\n", 30)
    assert process.returncode == 0


def test_in_a_terminal_the_program_reads_keys_and_gets_one_interrupt(start):
    script = "trap 'echo once >> heard' INT; echo $$ > pids; touch ready; read a; sleep 1.5; read b"
    ours, theirs = os.openpty()
    login = "import os, sys; os.close(os.open(os.ttyname(0), os.O_RDWR))\n"
    login += "os.execv(sys.argv[1], sys.argv[1:])"
    process = start(sys.executable, "-c", login, *CONFIG, "trace", "sh", "-c", script, stdin=theirs)
    os.write(ours, b"\x03")
    eventually(Path("heard").exists)
    os.write(ours, b"a\nb\n")
    assert (process.wait(30), Path("heard").read_text()) == (0, "once\n")
    os.close(ours), os.close(theirs)


def test_where_orphans_cannot_be_adopted_their_variable_gives_them_away(monkeypatch):
    code = "from numbaconf.tracing import supervisor\nsupervisor._adopt_orphans = lambda: False\n"
    code += "supervisor.supervise(supervisor.Path(supervisor.sys.argv[1]))"
    monkeypatch.setattr(supervisor, "__file__", str(write(code, "elsewhere.py")))
    with run_folder() as folder:
        ending = run_supervised(["sh", "-c", MARKED_DAEMON], {}, folder)
    assert (ending.status, ending.left_running, survivors()) == (0, 1, [])


def test_if_the_supervisor_is_killed_we_clean_up():
    with run_folder() as folder:
        ending = run_supervised(
            ["sh", "-c", "echo $$ > pids; kill -9 $PPID; exec sleep 100"], {}, folder
        )
    assert (ending.status, survivors()) == (137, [])
