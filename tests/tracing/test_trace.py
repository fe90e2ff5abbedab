"""`config trace` on real programs."""

import json
import os
import sys
import textwrap
from pathlib import Path

import pytest
from support import IS_WINDOWS, OPENMP, PYTHONS, needs_fork, run, thorough, write

import numbaconf
from numbaconf.machine.cores import default_threads
from numbaconf.tracing.findings import findings_in
from numbaconf.tracing.log import read_events
from numbaconf.tracing.run import Run
from numbaconf.tracing.supervised import Ending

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


SLOWLY = "[1, 2].index(2) + np.arange(2).sum()"
CIRCLE = f"""
@numba.njit
def even(n):
    if n == 0: return {SLOWLY}
    return odd(n - 1)
@numba.njit
def odd(n):
    if n == 0: return 0
    return even(n - 1)
even(4)
"""
ONE_FUNCTION = f"""
@numba.njit
def parity(n, is_even):
    if n == 0: return {SLOWLY} if is_even else 0
    return parity(n - 1, not is_even)
parity(4, True)
"""
ODD_ARRAY = f"""
A = np.ones(1).view(type("Odd", (np.ndarray,), {{}}))
inner = numba.njit(lambda: A[0])
numba.njit(lambda: inner() + {SLOWLY})()
"""
LIFTED = f"""
@numba.jit(forceobj=True)
def loop():
    for _ in range(2): np.arange(2).sum()
    return {", ".join(["object()"] * 60)}
loop()
"""


@pytest.mark.parametrize(
    ("code", "construct", "cure", "cured"),
    [
        (ODD_ARRAY, "A holds a Odd", "plain", ODD_ARRAY.replace("\ninner", "; A = A.base\ninner")),
        pytest.param(CIRCLE, "a recursion", "one function", ONE_FUNCTION, marks=thorough),
        pytest.param(
            *(LIFTED, "in object mode", "looplift=False"),
            LIFTED.replace("True", "True, looplift=False"),
            marks=thorough,
        ),
    ],
    ids=["constant", "circle", "loops"],
)
def test_time_that_no_cache_can_save_is_a_finding_whose_cure_works(code, construct, cure, cured):
    write("cache: {mode: all}")
    head = "import numba, numpy as np\n"
    (finding,) = trace(head + code)["findings"]
    assert (finding["rule"], finding["path"]) == ("uncacheable-code", "job.py")
    assert (construct in finding["message"], cure in finding["help"]) == (True, True)
    assert trace(head + cured)["findings"] == []
    assert {each["cache"] for each in trace(None)["functions"]} == {"hit"}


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
        pytest.param(["os.fork() or os._exit(0)"], None, marks=needs_fork),
        (['os.environ["NUMBA_BOUNDSCHECK"] = "1"', "numba.njit(lambda: 1)()"], None),
        (
            [
                'os.environ["NUMBA_NUM_THREADS"] = "1"',
                "__import__('subprocess').run([sys.executable, '-c', 'import numba'])",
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
    write("activate: false\ncuda: {visible_devices: 0}")
    assert found(trace("import numba")) == {("inactive-configuration", None)}
    report = trace(None, NUMBACONF_ACTIVATE="1")
    assert (found(report), report["processes"][0]["configured"]) == (set(), True)


@needs_fork
def test_a_fork_after_openmp_started():
    fork = "os.fork() or os._exit(0)"
    report = trace(f"{HEAD}numba.get_num_threads()\n{fork}", NUMBA_THREADING_LAYER="omp")
    assert found(report) == {("fork-after-openmp", fork)}


@needs_fork
def test_more_threads_than_cores_and_its_cure():
    cores = default_threads()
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
    assert (done.returncode, done.stdout) == (9 if IS_WINDOWS else 137, "7\n")
    assert "############  f  job.py:3  off: caching was never asked for" in done.stderr
    assert "1 process: stock Numba; no parallel call; threads: numba" in done.stderr


def test_without_numba_it_says_so():
    done = run(*TRACE, sys.executable, "-c", "exit(3)", check=False)
    assert (done.returncode, "No process was seen to import Numba" in done.stderr) == (3, True)
    assert run(*TRACE, "no-such-command", check=False).returncode == 127


def test_pytests_import_hook_does_not_hide_the_configuration():
    write("cache: {mode: all}")
    write("import numba\ndef test(): assert numba.njit(lambda: 1)()", "test_it.py")
    # As pytest does by itself for a plugin that was installed from a wheel.
    write("import pytest\npytest.register_assert_rewrite('numbaconf.runtime')", "conftest.py")
    report = trace("import pytest\nraise SystemExit(pytest.main(['-q']))")
    assert report["processes"][0]["configured"]
    assert ([each["cache"] for each in report["functions"]], report["findings"]) == (["miss"], [])


def test_json_on_standard_output_has_it_to_itself():
    done = run(*TRACE, "--format", "json", "--", sys.executable, "-c", "print('hello')")
    assert (json.loads(done.stdout)["status"], done.stderr[:6]) == (0, "hello\n")


def test_an_old_report_is_kept_until_there_is_a_new_one():
    write("old", "report")
    assert run(*TRACE, "--output", "report", "no-such-command", check=False).returncode == 127
    show = [sys.executable, "-c", "print(open('report').read())"]
    assert run(*TRACE, "--output", "report", *show).stdout == "old\n"
    assert "The command took" in Path("report").read_text()
    done = run(*TRACE, "--output", "missing/report", "touch", "ran", check=False)
    assert (done.returncode, os.path.exists("ran")) == (2, False)


@pytest.mark.parametrize(
    ("ending", "status"), [("", 0), ("os.fork() or os._exit(0)", 1), ("os.fork(); exit(7)", 7)]
)
def test_strict_fails_a_good_run_that_has_findings(nvml, ending, status):
    code = f"import ctypes, os\nctypes.CDLL('libcuda.so.1').cuInit(0)\n{ending}"
    done = run(*TRACE, "--strict", sys.executable, "-c", code, check=False)
    assert (done.returncode, "fork-after-cuda" in done.stderr) == (status, bool(ending))


def test_only_a_fork_that_inherits_a_running_cuda_is_a_finding(nvml):
    code = """
        import ctypes, os, subprocess
        cuda = ctypes.CDLL("libcuda.so.1")
        os.fork() or os._exit(0)
        cuda.cuInit(0)
        subprocess.run("true", preexec_fn=int)
        os.fork() or os._exit(1)
    """
    assert found(trace(code)) == {("fork-after-cuda", "os.fork() or os._exit(1)")}


@needs_fork
@thorough
def test_a_cuda_that_failed_to_start_is_no_danger():
    code = "import os, numba.cuda\nnumba.cuda.is_available()\nos.fork() or os._exit(0)"
    assert found(trace(code, NUMBA_DISABLE_CUDA="1")) == set()


@thorough
def test_openmp_that_may_withhold_threads():
    write("threading_layer: omp\nnum_threads: 2")
    code = HEAD + "numba.get_num_threads()\n"
    dynamic = f"import ctypes\nctypes.CDLL({OPENMP!r}).omp_set_dynamic(1)"
    limited = ("limited-openmp", "numba.get_num_threads()")
    assert limited in found(trace(code + dynamic))
    assert limited in found(trace(code, OMP_THREAD_LIMIT="1"))
    assert limited not in found(trace(code + "numba.set_num_threads(1)\n" + dynamic))


def test_busy_blas_threads_are_seen_without_proc():
    cores = default_threads()
    code = f"""
        import os, types, numba, psutil, threadpoolctl
        threadpoolctl.threadpool_limits({cores + 1})
        busy = types.SimpleNamespace(user_time=1, system_time=0)
        psutil.Process.threads = lambda process: [busy] * {cores + 1}  # As on macOS or Windows.
    """
    assert found(trace(code)) == {("too-many-threads", None)}


@pytest.mark.parametrize(
    ("processes", "threads", "cure"),
    [
        (2, {"numba": 4}, "{workers: 2}"),
        (1, {"numba": 4, "openblas": 4}, "{blas: 1, openmp: 1}"),
        (1, {"numba": 8}, "{total: auto}"),
    ],
)
def test_a_budget_that_the_file_has_is_not_advised_again(project, processes, threads, cure):
    events = read_events(project)
    facts = {"numba": "0.68.0", "configured": True, "layer": "omp", "threads": threads}
    facts |= {"parent": None, "started": 0, "last_seen": 1, "busy_threads": 8, "launch_line": None}
    events["process"] += ({"pid": pid, **facts} for pid in range(processes))
    for text, is_advised in (("", True), (f"threads: {cure}", False)):
        write(text)
        [finding] = findings_in(Run(Ending(0, 1), events), numbaconf.load(), 4)
        assert (cure in finding.help) == is_advised
