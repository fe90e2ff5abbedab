"""`config trace` on real programs."""

import json
import os
import sys
import textwrap
from pathlib import Path

import pytest
from support import PYTHONS, run, write

TRACE = [sys.executable, "-m", "numbaconf", "trace"]
HEAD = "import multiprocessing, os, sys, time\nimport numba, numpy\n"
PARALLEL = HEAD + "def work(_=None):\n    numba.get_num_threads()\n    time.sleep(0.7)\n"
FUNCTIONS = """
    from numba.extending import overload

    def pause(): ...

    @overload(pause)
    def _():
        time.sleep(1)
        return lambda: 0

    @numba.njit(cache=True)
    def inner(x): return x + pause()

    @numba.njit
    def outer(x): return inner(x)

    @numba.vectorize
    def double(x): return 2 * x

    @numba.cfunc("int64()")
    def callback(): return 1

    outer(1), double(1.0)
"""


def trace(code, python=sys.executable, status=0, **environ):
    if code is not None:
        write(code, "job.py")
    command = [*TRACE, "--format", "json", "--output", "report.json", "--", python, "job.py"]
    done = run(*command, check=False, env=os.environ | environ)
    assert done.returncode == status, done.stderr
    return json.loads(Path("report.json").read_text())


def found(report):
    lines = Path("job.py").read_text().splitlines()
    return {
        (each["rule"], lines[each["line"] - 1].strip() if each["path"] == "job.py" else None)
        for each in report["findings"]
        if each["rule"] != "uncached-code"
    }


@pytest.mark.parametrize("release", PYTHONS)
def test_each_function_has_its_own_time_and_what_numbas_cache_said(release):
    def by_name(report):
        return {each["name"]: each for each in report["functions"]}

    first = trace(HEAD + textwrap.dedent(FUNCTIONS), PYTHONS[release])
    rows = by_name(first)
    assert {"inner", "outer", "double", "callback"} <= rows.keys()
    assert rows["inner"]["seconds"] > 1
    assert (rows["inner"]["cache"], rows["inner"]["reason"]) == ("miss", "first time")
    assert (rows["outer"]["cache"], rows["outer"]["signature"]) == ("off", "(int64)")
    assert (
        Path(rows["outer"]["path"]).read_text().splitlines()[rows["outer"]["line"]][:9]
        == "def outer"
    )
    if release == "newest":
        assert [each["rule"] for each in first["findings"]] == ["uncached-code"]
        assert by_name(trace(None))["inner"]["cache"] == "hit"
        assert "source file" in by_name(trace(Path("job.py").read_text() + "#"))["inner"]["reason"]


def test_our_cache_says_why_it_missed():
    def answers(code):
        report = trace(code)
        assert "uncached-code" not in [each["rule"] for each in report["findings"]]
        return {each["name"]: (each["cache"], each["reason"]) for each in report["functions"]}

    write("cache: {mode: all}")
    program = HEAD + "STEP = 1\n@numba.njit\ndef step(x): return x + STEP\nstep(1)"
    assert answers(program) == {"step": ("miss", "it is compiled for the first time")}
    assert answers(program) == {"step": ("hit", None)}
    outcome, reason = answers(program.replace("STEP = 1", "STEP = 2"))["step"]
    assert (outcome, "STEP" in reason) == ("miss", True)


def test_nested_compiles_are_not_counted_twice():
    timed = "start = time.perf_counter()\n" + textwrap.dedent(FUNCTIONS)
    report = trace(HEAD + timed + "open('elapsed', 'w').write(str(time.perf_counter() - start))")
    times = [each["seconds"] for each in report["functions"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) < float(Path("elapsed").read_text())


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        (['os.environ["NUMBA_NUM_THREADS"] = "1"'], "late-assignment"),
        (['os.environ["NUMBA_DISABLE_JIT"] = "1"', "numba.njit(lambda: 1)()"], "late-assignment"),
        (['os.environ["OMP_NUM_THREADS"] = "9"'], "late-assignment"),
        (["numba.config.NUMBA_NUM_THREADS = 9"], "late-assignment"),
        (
            [
                "numba.config.BOUNDSCHECK = 1",
                'os.environ["NUMBA_SHOW_HELP"] = "1"',
                "numba.njit(lambda: 1)()",
            ],
            "undone-setting",
        ),
        (['os.environ["NUMBA_OPT"] = "2"'], "undone-setting"),
        (["os.fork() or os._exit(0)"], None),
        (['os.environ["NUMBA_BOUNDSCHECK"] = "1"', "numba.njit(lambda: 1)()"], None),
        (
            [
                'os.environ["NUMBA_NUM_THREADS"] = "1"',
                "os.system(sys.executable + \" -c 'import numba'\")",
            ],
            None,
        ),
    ],
)
def test_a_setting_that_comes_too_late_or_is_undone_is_shown_at_its_line(lines, rule):
    write("opt: '1'\nnum_threads: 3")
    expected = {(rule, lines[0])} if rule else set()
    assert found(trace(HEAD + "\n".join(lines))) == expected


def test_a_configuration_that_is_not_in_force():
    write("cuda: {visible_devices: 0}")
    assert found(trace("import numba")) == {("inactive-configuration", None)}
    report = trace(None, NUMBACONF_ACTIVATE="1")
    assert (found(report), report["processes"][0]["configured"]) == (set(), True)


def test_a_fork_after_openmp_started():
    fork = "os.fork() or os._exit(0)"
    report = trace(f"{HEAD}numba.get_num_threads()\n{fork}", NUMBA_THREADING_LAYER="omp")
    assert found(report) == {("fork-after-openmp", fork)}


def test_more_threads_than_cores_and_its_cure():
    cores = len(os.sched_getaffinity(0))
    write(f"activate: true\nnum_threads: {cores + 1}")
    pool = "with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(work, [0, 1], 1)"
    report = trace(PARALLEL + pool)
    assert found(report) == {("too-many-threads", "numba.get_num_threads()")}
    assert "threads: {workers: 2}" in report["findings"][0]["help"]

    write("threads: {total: 2, workers: 2}\nthreading_layer: workqueue")
    report = trace(None)
    assert found(report) == set()
    described = [(each["layer"], each["threads"]["numba"]) for each in report["processes"]]
    assert sorted(described, key=str) == [("workqueue", 1), ("workqueue", 1), (None, 2)]


def test_the_text_report_survives_a_crash_and_leaves_the_output_alone():
    write(
        HEAD + "@numba.njit\ndef f(): return 7\nprint(f(), flush=True)\nos.kill(os.getpid(), 9)",
        "job.py",
    )
    done = run(*TRACE, sys.executable, "job.py", check=False)
    assert (done.returncode, done.stdout) == (137, "7\n")
    assert "############  f  job.py:3  off: caching was never asked for" in done.stderr
    assert "1 process: stock Numba; no parallel call; threads: numba" in done.stderr


def test_without_numba_it_says_so():
    done = run(*TRACE, sys.executable, "-c", "exit(3)", check=False)
    assert (done.returncode, "No process was seen to import Numba" in done.stderr) == (3, True)
    assert run(*TRACE, "no-such-command", check=False).returncode == 127
