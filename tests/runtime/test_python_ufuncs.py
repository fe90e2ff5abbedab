"""Under `disable_jit`, ufuncs run as Python and give what the compiled ones give."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import IS_THOROUGH, PYTHONS, ROOT, python, run, thorough, write

DISABLED = "activate: true\ndisable_jit: true"


@thorough
@pytest.mark.parametrize("release", PYTHONS if IS_THOROUGH else ["newest"])
def test_the_results_are_those_of_compiled_code(release):
    shutil.copy(ROOT / "tests/data/ufuncs.py", ".")
    compiled = run(PYTHONS[release], "ufuncs.py").stdout
    stored = {each: each.read_bytes() for each in Path().rglob("*.nb?")}
    write(DISABLED)
    done = run(PYTHONS[release], "ufuncs.py")
    assert (done.stdout, "ConfigWarning" in done.stderr) == (compiled, False)
    assert {each: each.read_bytes() for each in Path().rglob("*.nb?")} == stored != {}


@thorough
def test_coverage_counts_the_lines_that_ran_and_no_others():
    shutil.copy(ROOT / "tests/data/ufuncs.py", ".")
    write(DISABLED + "\ncache: {mode: all}")
    done = run(sys.executable, "-m", "coverage", "run", "--include", "ufuncs.py", "ufuncs.py")
    assert done.stderr == ""
    report = json.loads(run(sys.executable, "-m", "coverage", "json", "-qo", "-").stdout)
    lines = Path("ufuncs.py").read_text().splitlines()
    missed = [lines[each - 1].strip() for each in report["files"]["ufuncs.py"]["missing_lines"]]
    assert missed == ["return ramp(x)"]


@thorough
def test_a_traceback_can_be_inspected_after_the_ufuncs_buffers_have_gone():
    write(DISABLED)
    code = """
        import numba, numpy, traceback

        @numba.guvectorize("int64[:], int64[:]", "(n)->()")
        def refuse(values, out): raise ValueError

        try:
            refuse(numpy.full(10**7, 7, numpy.int32))  # NumPy casts it into a buffer of its own.
        except ValueError as error:
            stack = traceback.TracebackException.from_exception(error, capture_locals=True).stack
        print(stack[-1].locals["values"])
    """
    assert python(code).stdout.startswith("array([7, 7, 7,")


@thorough
def test_what_numba_cannot_compile_still_runs_and_its_type_is_a_stated_guess():
    write(DISABLED)
    code = "import numba\nprint(numba.vectorize(lambda x: eval('6') + x)(1))"
    done = python(code)
    assert (done.stdout, "give it a signature" in done.stderr) == ("7.0\n", True)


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


def test_a_kernels_exception_reaches_the_caller_as_it_is():
    write(DISABLED)
    code = """
        import itertools, numba, numpy, warnings
        calls = itertools.count(1)

        @numba.guvectorize("float64[:], float64[:]", "(n)->()")
        def check(values, out):
            float(values[0]) * 10  # This sets the processor's flag for an overflow.
            if len(values) > 1: raise ValueError(next(calls))

        warnings.simplefilter("error")
        check([1e308])  # Python did not warn, so the ufunc must not either.
        grid = numpy.full((3, 4, 2), 1e308)
        for values in (grid[0, 0], grid[:, :3]):  # NumPy enters the loop once, then three times.
            try:
                check(values)
            except ValueError as error:
                print(error)
    """
    assert python(code).stdout == "1\n4\n"  # The last one wins, as in compiled code.


@thorough
def test_stock_numba_is_left_alone():
    write("disable_jit: true")
    code = """
        import numba
        f = numba.vectorize("int64(int64)")(lambda x: x)
        print([each.objectmode for each in f._dispatcher.overloads.values()])
    """
    assert python(code).stdout == "[False]\n"
