"""Under `disable_jit`, ufuncs give what the compiled ones give, and tracers see their lines."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import PYTHONS, ROOT, needs_signals, python, run, thorough, write

DISABLED = "activate: true\ndisable_jit: true"
TRACED = """
        import math, numba, numpy as np, sys, warnings
        lines = []
        def trace(frame, event, _):
            if frame.f_globals is globals():
                lines.extend([frame.f_code.co_name] * (event == "line"))
                return trace
"""


@thorough
@pytest.mark.parametrize("release", PYTHONS)
def test_the_results_are_those_of_compiled_code_with_a_tracer_and_without(release):
    shutil.copy(ROOT / "tests/data/ufuncs.py", ".")
    compiled = run(PYTHONS[release], "ufuncs.py").stdout
    stored = {each: each.read_bytes() for each in Path().rglob("*.nb?")}
    write(DISABLED)
    write("import sys\nsys.settrace(lambda *_: None)\nimport ufuncs", "traced.py")
    for script in ("ufuncs.py", "traced.py"):
        done = run(PYTHONS[release], script)
        assert (done.stdout, "ConfigWarning" in done.stderr) == (compiled, False)
    assert {each: each.read_bytes() for each in Path().rglob("*.nb?")} == stored != {}


@thorough
@pytest.mark.parametrize("core", ["ctrace", *["sysmon"] * (sys.version_info >= (3, 12))])
def test_coverage_counts_the_lines_that_ran_and_no_others(core, monkeypatch):
    monkeypatch.setenv("COVERAGE_CORE", core)
    shutil.copy(ROOT / "tests/data/ufuncs.py", ".")
    write(DISABLED + "\ncache: {mode: all}")
    printed = set()
    for _ in ("cold", "warm"):
        done = run(sys.executable, "-m", "coverage", "run", "--include", "ufuncs.py", "ufuncs.py")
        printed.add(done.stdout)
        report = json.loads(run(sys.executable, "-m", "coverage", "json", "-qo", "-").stdout)
        lines = Path("ufuncs.py").read_text().splitlines()
        missed = [lines[each - 1].strip() for each in report["files"]["ufuncs.py"]["missing_lines"]]
        assert (missed, done.stderr, len(printed)) == (["return ramp(x)"], "", 1)


def test_a_tracer_sees_the_lines_and_changes_nothing():
    write(DISABLED)
    code = """
        @numba.njit("uint8(uint8)")
        def flip(a): return ~a

        @numba.vectorize
        def mixed(a): return (a > 0) + (a > 1) + (flip(a + 256 * (a > 9)) >> 4) + 1 / (a - a + 1)

        @numba.guvectorize("uint8[:], float64[:]", "(n)->()", writable_args=(0,))
        def drain(values, out):
            while values[0] + values[1] < 300: values[0] += 1  # In Python, the sum wraps around.
            out[0] += 1

        @numba.vectorize("float64(float64)")
        def sigmoid(x): return 1 / (1 + math.exp(-x)) + np.sqrt(x * (x > 0))

        import numbaconf.runtime.python_bodies as bodies
        bodies.PATIENCE = 0.3
        warnings.simplefilter("error", RuntimeWarning)
        sys.settrace(trace)
        values = np.uint8([0, 200])
        print(mixed(np.uint8(2)), drain(values, np.ones(())), values, drain(values, np.ones(())))
        with np.errstate(over="ignore"): print(sigmoid(both := np.array([-1000.0, 0]), out=both))
        print(*sorted({*lines}))
    """
    done = python(TRACED + code)
    assert done.stdout.splitlines() == [
        "18.0 2.0 [100 200] 2.0",
        "[0.  0.5]",
        "drain flip mixed sigmoid",
    ]
    assert done.stderr.count("drain ran for 0.3 s as Python") == 1


def test_what_numba_cannot_compile_runs_once_as_python_and_says_so():
    write(DISABLED)
    code = """
        calls = []
        inner = numba.vectorize(lambda x: calls.append(x) or eval("6") + x)
        outer = numba.vectorize("int64(int64)")(lambda x: inner(x) * 2)

        @numba.guvectorize("float64[:], float64[:]", "(n)->()", target="parallel")
        def check(values, out):
            out[0] = float(values[0]) * 10  # This sets the processor's flag for an overflow.
            if len(values) > 1: raise ValueError(calls.append(0) or len(calls))

        warnings.simplefilter("error", RuntimeWarning)
        sys.settrace(trace)
        print(inner(1), outer([2, 3]), calls, check([1e308]))
        try:
            check(np.ones((3, 4, 2))[:, :3])  # NumPy enters the loop three times.
        except ValueError as error:
            print(error)
    """
    done = python(TRACED + code)
    assert done.stdout.splitlines() == ["7.0 [16 18] [1, 2, 3] inf", "4"]
    assert done.stderr.count("Python runs it") == 3


@thorough
def test_object_mode_runs_once_with_pythons_numbers_as_in_stock_numba():
    code = """
        calls = []
        f = numba.vectorize("int64(uint8)", forceobj=True)(lambda x: calls.append(x) or x + x)
        sys.settrace(trace)
        print(f(np.uint8([200])), calls)
    """
    compiled = python(TRACED + code).stdout
    write(DISABLED)
    done = python(TRACED + code)
    assert (done.stdout, done.stderr) == (compiled, "")


@thorough
def test_a_debugger_stops_in_a_ufunc_and_can_quit():
    write(DISABLED)
    code = """\
        import numba
        @numba.vectorize("int64(int64)", target="parallel")
        def double(x):
            return 2 * x
        breakpoint()
        print("result", double([20, 21]))
    """
    done = run(sys.executable, write(code, "main.py"), input="b 4\nc\np int(x)\nq\n", check=False)
    assert ("(Pdb) 20\n" in done.stdout, "result [" in done.stdout) == (True, False)


@thorough
@needs_signals
def test_a_signal_handlers_exception_reaches_the_program_but_no_warning_does():
    write(DISABLED)
    code = """
        import signal
        def ring(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        def act(x):
            warnings.warn("from Python")
            signal.raise_signal(signal.SIGALRM)
        numba.extending.overload(act)(lambda x: lambda x: x)
        f = numba.vectorize("int64(int64)")(lambda x: act(x))
        sys.settrace(trace)
        try: f(1)
        except TimeoutError: warnings.warn("rung")
    """
    said = python(TRACED + code).stderr
    assert ("rung" in said, "from Python" in said) == (True, False)


@thorough
def test_a_tracer_leaves_the_random_numbers_as_compiled_code_draws_them():
    code = """
        import random
        numba.guvectorize("int64, int64[:]", "()->()")(lambda n, _: random.seed(n))(1)
        seed = numba.njit(lambda: np.random.seed(2))
        draw = numba.njit(lambda: (random.random(), np.random.random()))
        f = numba.vectorize("float64(int64)")(lambda x: random.random() + np.random.random())
        sys.settrace(trace)
        seed()
        print(f([0, 0]), draw())
    """
    compiled = python(TRACED + code).stdout
    write(DISABLED)
    assert python(TRACED + code).stdout == compiled


@thorough
@pytest.mark.parametrize("cache", ["", "cache: {mode: all}"])
def test_no_cache_hides_an_edit_to_a_callees_callee(cache):
    write(f"{DISABLED}\n{cache}")
    code = """
        import numba, lib
        middle = numba.njit(lambda x: lib.inner(x), cache=True)
        @numba.guvectorize("int64, int64[:]", "()->()", cache=True)
        def outer(x, out): out[0] = middle(x)
        print(outer(300))
    """
    for decorator, step, result in (("", 1, 301), ("", 20, 320), ("'uint8(int64)'", 20, 64)):
        write(f"import numba\ninner = numba.njit({decorator})(lambda x: x + {step})", "lib.py")
        assert run(sys.executable, "-B", write(code, "main.py")).stdout == f"{result}\n"


@thorough
def test_a_traceback_can_be_inspected_after_the_ufuncs_buffers_have_gone():
    write(DISABLED)
    code = """
        import numba, numpy, traceback

        @numba.guvectorize("int64[:], int64[:]", "(n)->()")
        def refuse(values, out): raise ValueError(eval('1'))

        try:
            refuse(numpy.full(10**7, 7, numpy.int32))  # NumPy casts it into a buffer of its own.
        except ValueError as error:
            stack = traceback.TracebackException.from_exception(error, capture_locals=True).stack
        print(stack[-1].locals["values"])
    """
    assert python(code).stdout.startswith("array([7, 7, 7,")


@thorough
def test_code_that_is_still_compiled_can_call_a_gufunc():
    write(DISABLED)
    code = """
        import numba, numpy

        @numba.guvectorize("int64[:], int64[:]", "(n)->()")
        def first(values, out): out[0] = values[0]

        @numba.vectorize
        def pick(x):
            out = numpy.zeros(1, numpy.int64)
            first(numpy.full((1, 2), x), out)
            return out[0]

        print(pick(7))
    """
    assert python(code).stdout == "7\n"


@thorough
def test_stock_numba_is_left_alone():
    write("disable_jit: true")
    code = """
        f = numba.vectorize("int64(int64)")(lambda x: x)
        sys.settrace(trace)
        print(f(1), lines)
    """
    assert python(TRACED + code).stdout == "1 []\n"
