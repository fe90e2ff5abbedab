"""What `config trace` says of a program that dies."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import IS_WINDOWS, ROOT, needs_fork, needs_sh, needs_signals, run, thorough, write
from test_trace import TRACE, found, trace

from numbaconf.tracing.crashes import crashes_in
from numbaconf.tracing.log import read_events
from numbaconf.tracing.run import Run
from numbaconf.tracing.supervised import Ending

SEGFAULT = "import ctypes, os\nif {}:\n    ctypes.string_at(8)\nos.wait()"


def test_a_write_past_the_end_in_compiled_code():
    code = """
        import numba, numpy
        @numba.njit
        def poke(values): values[2**44] = 1
        poke(numpy.zeros(1))
    """
    report = trace(code, status=0xC0000005 if IS_WINDOWS else 139)
    assert (report["signal"], found(report)) == (
        "SIGSEGV",
        {("fatal-signal", "poke(numpy.zeros(1))")},
    )
    assert "boundscheck: true" in report["findings"][0]["help"]


@needs_fork
def test_a_workers_crash_is_seen_though_the_program_succeeds():
    report = trace(SEGFAULT.format("not os.fork()"))
    assert (report["signal"], found(report)) == (None, {("fatal-signal", "ctypes.string_at(8)")})


@needs_sh
@thorough
def test_a_crash_behind_a_shell_and_under_the_users_own_faulthandler():
    write(SEGFAULT.format(True), "job.py")
    script = '"$0" -X faulthandler job.py; exit $?'
    told = run(*TRACE, "sh", "-c", script, sys.executable, check=False).stderr
    assert "Fatal Python error" in told
    assert "the program died of SIGSEGV" in told


def test_a_crash_in_a_file_whose_name_is_not_ascii():
    job = write("import faulthandler\nfaulthandler._sigsegv()", "données-数.py")
    options = {"check": False, "encoding": "utf-8", "env": os.environ | {"PYTHONUTF8": "1"}}
    assert "données-数.py:2: " in run(*TRACE, sys.executable, job, **options).stderr


@pytest.mark.parametrize(
    ("returncode", "step"),
    [
        pytest.param(-9, "memory", marks=needs_signals),
        pytest.param(-5, "boundscheck", marks=needs_signals),
        (-4, "CPU"),
        (-15, "scheduler"),
        (0xC0000005, "boundscheck"),
        pytest.param(-13, None, marks=needs_signals),
        (1, None),
    ],
)
def test_each_signal_has_its_next_step(project, returncode, step):
    steps = [each.help for each in crashes_in(Run(Ending(returncode, 1), read_events(project)))]
    assert [step in each for each in steps] == ([True] if step else [])


def test_an_error_under_disable_jit_is_not_answered_with_disable_jit():
    code = """
        import os
        os.environ["NUMBA_DISABLE_JIT"] = "1"
        import numba, numpy
        from numba.np.unsafe.ndarray import to_fixed_tuple
        numba.njit(lambda values: to_fixed_tuple(values, 2))(numpy.zeros(2))
    """
    [finding] = trace(code, status=1)["findings"]
    assert finding["rule"] == "numba-error"
    assert "disable_jit: false" in finding["help"]
    assert "disable_jit: true" not in finding["help"]


@thorough
@pytest.mark.parametrize(
    ("ending", "step"),
    [
        ("    fail()", "disable_jit: false"),
        ("    pass\nnumba.njit(lambda: open)()", "disable_jit: true"),
    ],
)
def test_an_error_is_judged_by_the_block_that_it_was_raised_in(ending, step):
    code = "import numba, numbaconf\nfrom numba.np.unsafe.ndarray import to_fixed_tuple\n"
    code += "fail = lambda: to_fixed_tuple([1], 1)\nwith numbaconf.override(disable_jit=True):\n"
    [finding] = trace(code + ending, status=1)["findings"]
    assert step in finding["help"]


@thorough
def test_a_crash_just_inside_a_block_is_judged_by_that_block():
    code = "import ctypes, numba, numbaconf\nwith numbaconf.override(boundscheck=True):\n"
    report = trace(code + "    ctypes.string_at(8)", status=0xC0000005 if IS_WINDOWS else 139)
    assert "boundscheck" not in report["findings"][0]["help"]


@pytest.mark.parametrize(
    ("in_force", "step"),
    [
        ("", "debuginfo: true, opt: '0' and cache: {mode: off}, or with disable_jit: true"),
        ("boundscheck opt cache", "compiled code, run it again with debuginfo: true, or with"),
        ("boundscheck debuginfo opt cache", "run it again with disable_jit: true"),
        ("disable_jit", "the JIT is off"),
    ],
)
def test_the_step_after_a_crash_leaves_out_what_is_in_force(project, in_force, step):
    events = read_events(project)
    events["process"].append({"pid": 1, "numba": "0.68.0"})
    events["debugging"].append({"pid": 1, "keys": in_force.split()})
    [finding] = crashes_in(Run(Ending(0xC0000005, 1), events))
    assert step in finding.help
    assert not any(f"{key}:" in finding.help for key in in_force.split())


@thorough
def test_the_aids_in_force_are_read_from_the_process_that_crashes():
    write("boundscheck: true\ndebuginfo: true\nopt: '0'\ncache: {mode: off}")
    code = "import numba, ctypes\nctypes.string_at(8)"
    [finding] = trace(code, status=0xC0000005 if IS_WINDOWS else 139)["findings"]
    assert finding["help"].endswith("run it again with disable_jit: true")


@pytest.mark.parametrize(
    ("code", "rule", "line", "step"),
    [
        (
            "@numba.njit\ndef f():\n    return open\nf()",
            "numba-error",
            "return open",
            "disable_jit",
        ),
        (
            "numba.config.THREADING_LAYER = 'tbb'\nnumba.get_num_threads()",
            "numba-error",
            "numba.get_num_threads()",
            "config doctor says which",
        ),
        (
            "@numba.njit\ndef f(n): numba.set_num_threads(n)\nf(999)",
            "refused-thread-count",
            "f(999)",
            "min(",
        ),
        (
            "from numba import set_num_threads as use\ntry: use(999)\nexcept ValueError: 1 / 0",
            "refused-thread-count",
            "try: use(999)",
            "min(",
        ),
    ],
)
@thorough
def test_an_error_of_numbas_is_shown_at_its_line(code, rule, line, step):
    report = trace(f"import numba\n{code}", status=1)
    assert found(report) == {(rule, line)}
    assert step in report["findings"][0]["help"]


@thorough
def test_an_error_that_was_caught_did_not_end_the_program():
    code = """
        import code, numba
        code.InteractiveInterpreter(globals()).runsource("numba.typeof(code.InteractiveConsole)")
    """
    assert found(trace(code)) == set()


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
@thorough
def test_the_guide_to_crashes_reaches_the_line():
    blocks = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs/crashes.md").read_text(), re.S)
    for language, text in blocks:
        if language in ("python", "yaml"):
            write(text, text.split()[1])
    environ = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    traced, stack, checked, in_python, in_gdb = (
        run("sh", "-c", f"exec 2>&1; {text}", env=environ, check=False).stdout
        for language, text in blocks
        if language == "sh"
    )
    shown_trace, shown_gdb = (text for language, text in blocks if not language)
    assert shown_trace in traced
    assert 'job.py", line 13' in stack
    assert "IndexError: index is out of bounds" in checked
    assert 'job.py", line 9, in histogram' in in_python
    assert shown_gdb.partition(" at ")[2] in in_gdb
