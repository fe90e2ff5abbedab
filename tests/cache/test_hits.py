"""A hit behaves as a fresh compile would."""

import os
import subprocess
import sys

import pytest
from support import STOCK, needs_fork, thorough, write

SQUARE = "@njit\ndef f(x): return x * x\nprint(f(3))"


def test_a_miss_says_what_changed(start):
    write("RATE = 2", "rates.py")
    code = "import rates\n@njit\ndef g(x): return x * rates.RATE\n@njit\ndef f(x): return g(x)\n"
    assert start(code + "print(f(3))").reason("f") == "it is compiled for the first time"
    assert start().lookups == [["g", "hit", None], ["f", "hit", None]]
    write("RATE = 3", "rates.py")
    run = start()
    assert (run.out, run.reason("f")) == ("9", "the global rates.RATE of __main__.g changed")
    assert start(NUMBA_BOUNDSCHECK="1").reason("f") == "the setting boundscheck changed"
    pretend = "numba.__version__ += '.1'\n" + code + "f(3)"
    assert start(pretend).reason("f") == "the release of Numba changed"


def test_a_comment_changes_nothing(start):
    start(SQUARE)
    assert start("# A comment.\n" + SQUARE).outcomes == {"hit"}


def test_options_and_closures_are_kept_apart(twice):
    warm = twice("""
        def divide(x): return 1 / x
        print(njit(divide, error_model="numpy")(0.0))
        try:
            njit(divide)(0.0)
        except ZeroDivisionError:
            print("raised")
    """)
    assert warm.outcomes == {"hit"}


def test_closures_from_two_processes_can_be_called_together(start):
    make = "def make(k):\n    return njit(lambda x: np.arange(x).sum() * k)\n"
    start(make + "make(2)(3)")
    start(make + "make(5)(3)")
    both = "a, b = make(2), make(5)\nprint(a(3), b(3), njit(lambda x: (a(x), b(x)))(3))"
    run = start(make + both)
    assert run.out == "6 15 (6, 15)"
    assert [outcome for _, outcome, _ in run.lookups] == ["hit", "hit", "miss"]


@thorough
def test_what_numba_numbers_in_each_process_can_be_called_together(start):
    """Parallel loops, stencils and record types each have a counter, which goes into symbols."""
    make = """
        def make(k):
            row = np.dtype([("pad", "i1", k + 1), ("x", "f8")])
            add = numba.stencil(lambda a: a[0] + k)
            first = njit(lambda: np.zeros(1, row)[0].x)
            f = lambda: (add(np.zeros(2)) * k).sum() + first()
            return njit(f, parallel=True)
    """
    start(make + "    make(2)()"), start(make + "    make(5)()")
    run = start(make + "    a, b = make(2), make(5); print(*njit(lambda: (a(), b()))())")
    assert run.out == "8.0 50.0"
    assert [outcome for _, outcome, _ in run.lookups] == ["miss", *["hit"] * 4]


@needs_fork
def test_forks_do_not_share_symbols(start):
    code = """
        make = lambda k: njit(lambda: k)
        for k in (2, 5):
            if not os.fork():
                make(k)()
                os._exit(0)
            os.wait()
        a, b = make(2), make(5)
        print(a(), b(), njit(lambda: (a(), b()))())
    """
    assert start(code).out == "2 5 (2, 5)"


def test_an_extension_that_no_global_names(start):
    code = """
        SCALE = int(os.environ["SCALE"])
        @numba.extending.overload_method(numba.types.Integer, "scaled")
        def scaled(x): return lambda x: x * SCALE
        @njit
        def f(x): return x.scaled()
        print(f(1))
    """
    assert start(code, SCALE="2").out == "2"
    assert start(SCALE="3").out == "3"
    assert start(SCALE="2")[::2] == ("2", [["<lambda>", "hit", None], ["f", "hit", None]])


def test_an_extension_for_another_function_changes_nothing(start):
    start(SQUARE)
    assert start("numba.extending.register_jitable(lambda: 1)\n" + SQUARE).outcomes == {"hit"}


@pytest.mark.parametrize("callee", ["njit", "numba.extending.register_jitable"])
def test_a_callee_compiled_before_its_global_changed(start, callee):
    code = f"""
        G = int(os.environ["FIRST"])
        g = {callee}(lambda x: x + G)
        njit(lambda x: -g(x))(0)
        G = 2
        @njit
        def f(x): return g(x)
        print(f(0))
    """
    assert start(code, FIRST="2").out == "2"
    run = start(FIRST="1")
    assert run.out == "1"
    assert "the global G of __main__.<lambda> changed" in run.reason("f")
    assert start(FIRST="2").out == "2"


def test_a_function_that_cannot_be_cached_still_fixes_the_globals_of_its_callees(start):
    code = """
        G, HUGE = int(os.environ["FIRST"]), np.zeros(200_000)
        g = numba.extending.register_jitable(lambda: G)
        njit(lambda: HUGE[0] + g())()
        G = 2
        print(njit(lambda: g())())
    """
    assert [start(code, FIRST=first).out for first in "121"] == ["1", "2", "1"]


def test_a_hit_fixes_the_globals_of_callees_as_a_compile_does(twice):
    warm = twice("""
        G = 1
        g = njit(lambda x: x + G)
        u = numba.vectorize(lambda x: x)
        njit(lambda x: g(x) + u(1.0 * x))(0)
        G = 2
        print(g(0), g.signatures, u(np.arange(2)))
    """)
    assert warm.outcomes == {"hit"}


def test_a_hit_fixes_them_even_if_the_callee_came_first_when_it_was_stored(start):
    code = """
        G = 1
        g = njit(lambda x: x + G)
        if os.environ.get("FIRST"):
            g(0)
        njit(lambda x: g(x))(0)
        G = 2
        print(g(0))
    """
    start(code, FIRST="1")
    run = start()
    assert (run.out, run.outcomes) == ("1", {"hit"})


def test_a_callee_compiled_before_an_extension_was_registered(start):
    code = """
        g = njit(lambda x: abs(x))
        if os.environ.get("FIRST"):
            g(1.0)
        @numba.extending.lower_builtin(abs, numba.float64)
        def seven(context, *_): return context.get_constant(numba.float64, 7.0)
        print(njit(lambda x: g(x))(1.0))
    """
    assert [start(code, FIRST="1").out, start().out] == ["1.0", "7.0"]


def test_numbas_helper_compiled_before_an_extension_was_registered(start):
    code = """
        import math
        if os.environ.get("FIRST"):
            njit(lambda z: abs(z))(1j)
        @numba.extending.lower_builtin(math.hypot, numba.float64, numba.float64)
        def seven(context, *_): return context.get_constant(numba.float64, 7.0)
        print(njit(lambda x: abs(x))(1j))
    """
    assert [start(code, FIRST="1").out, start().out] == ["1.0", "7.0"]


def test_a_miss_compiles_no_callee_for_the_type_that_a_call_used_to_give(start):
    code = """
        double = njit(lambda x: x * 2)
        if os.environ.get("LATER"):
            register = numba.extending.overload(np.trace, target="cpu")
            register(lambda a, offset=0: lambda a, offset=0: a.size)
        njit(lambda a: double(np.trace(a)))(np.eye(2))
        print(*double.signatures)
    """
    assert [start(code).out, start(LATER="1").out] == ["(float64,)", "(int64,)"]


def test_an_overload_that_is_registered_while_another_runs(start):
    code = """
        from numba.extending import overload, overload_attribute
        def g(): ...
        @overload(g)
        def _():
            if os.environ.get("LATER"):
                register = overload_attribute(numba.types.Complex, "real", target="cpu")
                register(lambda z: lambda z: 7.0)
            return lambda: 0
        @njit
        def f(z): return z.real + g()
        print(f(1j))
    """
    start(code)
    assert start(LATER="1").out == start(mode=STOCK, LATER="1").out == "7.0"


def test_a_set_of_numbers_keeps_the_order_that_it_was_written_in(start):
    codes = [f"print(njit(lambda: {{{items}}}.pop())())" for items in ("0, 64, 128", "128, 64, 0")]
    uncached = [start(code, STOCK).out for code in codes]
    assert [start(code).out for code in codes] == uncached != uncached[::-1]


@thorough
def test_a_set_of_strings_keeps_the_order_that_a_fixed_seed_gives_it():
    elements = "{'H', 'He', 'Li', 'Be', 'B', 'C', 'N', 'O', 'F', 'Ne', 'Na', 'Mg', 'Al', 'Si', 'P'}"
    write(f"import numba\nprint(numba.njit(lambda: [x for x in {elements}])())", "main.py")

    def run(seed, mode):
        environ = {**os.environ, "PYTHONHASHSEED": seed, "NUMBACONF_CACHE_MODE": mode}
        environ["NUMBACONF_ACTIVATE"] = "1"
        return subprocess.check_output([sys.executable, "main.py"], env=environ)

    run("1", "all")
    assert run("2", "all") == run("2", "off")


def test_each_of_numpys_scalars_is_a_constant_that_hits_until_it_changes(start):
    code = """
        K = int(os.environ["K"])
        values = [np.dtype(code).type(K) for code in "?bHlfdD"] + [np.str_(K)]
        values += [np.datetime64(K, "D"), np.timedelta64(1, "Ds"[K])]
        for value in values:
            print(njit((lambda value: lambda: value)(value))())
    """
    first, second, again = (start(code, K=knob) for knob in "010")
    assert first.outcomes == second.outcomes == {"miss"}
    assert (again.out, again.outcomes) == (first.out, {"hit"})


@pytest.mark.parametrize("mention", ["y: unread = 0", "if False: y = unread"])
def test_an_outer_variable_that_is_never_read_changes_nothing(start, mention):
    code = f"""
        def make(unread):
            def f(a):
                {mention}
                return a / 3
            return njit(f)
        f = make(eval(os.environ["K"]))
        print(f(1), njit(lambda: f(1) + 1)())
    """
    first, second = (start(code, K=each) for each in ("numba.float64", "numba.float32"))
    assert (second.out, second.outcomes) == (first.out, {"hit"})


def test_a_generator_that_is_passed_on_hits_at_once(twice):
    code = """
        @njit
        def count(): yield 1
        passes_on = njit(lambda: count())
        print(njit(lambda: next(passes_on()))())
    """
    twice(code)


def test_one_programs_fastmath_does_not_reach_another(start):
    code = """
        def invert(z): return 1 / z
        if os.environ.get("FIRST"):
            njit(invert, fastmath=True)(1j)
        print(njit(invert)(0.3 + 0.7j), njit(invert)(complex("nan+1j")))
    """
    start(code, FIRST="1")
    run = start()
    assert (run.out, run.outcomes) == (start(mode=STOCK).out, {"hit"})


@pytest.mark.parametrize("is_the_caller_fast", [False, pytest.param(True, marks=thorough)])
def test_a_callees_fastmath_does_not_reach_its_parallel_caller(start, is_the_caller_fast):
    """The callee is compiled again, for an unsigned index, while its caller's code is made."""
    code = f"""
        is_nan = numba.extending.register_jitable(lambda x: x != x)
        row = njit(fastmath={not is_the_caller_fast})(lambda a, i: is_nan(a[i]))
        EDIT = os.environ["EDIT"]
        @njit(parallel=True, fastmath={is_the_caller_fast})
        def report(a):
            total = len(EDIT)
            for i in numba.prange(len(a)):
                total += row(a, i)
            return total > 0 and is_nan(a[0])
        print(report(np.array([np.nan])))
    """
    outs = {start(code, EDIT=edit).out for edit in "aba"}
    assert outs == {str(not is_the_caller_fast)}


@thorough
def test_a_function_that_compiles_only_with_anothers_helper_is_not_stored(start):
    code = """
        if os.environ["EARLIER"]:
            njit(lambda a: a.ravel()[0])(np.ones(1))
        print(njit(lambda a: a.ravel()[0], _nrt=False)(np.ones(1)))
    """
    assert start(code, EARLIER="yes").out == "1.0"
    assert "Error" in start(EARLIER="", status=1).err


@thorough
def test_the_indexing_that_numba_generates_for_each_rank_hits(twice):
    code = """
        take = njit(lambda a: np.take(a, np.array([1, 0]), axis=a.ndim - 1))
        print(take(np.arange(4).reshape(2, 2)), take(np.arange(8).reshape(2, 2, 2)))
    """
    twice(code)


def test_an_extension_that_reads_annotations(start):
    code = """
        class Row:
            value: numba.int8 if os.environ.get("SMALL") else numba.int16
        def g(): ...
        @numba.extending.overload(g)
        def _():
            bits = Row.__annotations__["value"].bitwidth
            return lambda: bits
        print(njit(lambda: g())())
    """
    assert [start(code, SMALL="1").out, start().out] == ["8", "16"]


def test_an_intrinsic_that_names_llvms_types_is_cached(twice):
    warm = twice("""
        from llvmlite import ir
        WORD = ir.PointerType(ir.IntType(24))
        @numba.extending.intrinsic
        def g(context, x):
            def emit(context, builder, signature, arguments):
                return builder.ptrtoint(builder.inttoptr(arguments[0], WORD), arguments[0].type)
            return x(x), emit
        print(njit(lambda x: g(x))(5))
    """)
    assert warm.outcomes == {"hit"}


def test_a_callee_keeps_the_flags_of_its_first_caller(start):
    code = """
        g = njit(lambda x: 1 / x)
        if os.environ.get("FIRST"):
            njit(lambda x: -g(x), error_model="numpy")(1.0)
        for function in (njit(lambda x: g(x)), g):
            try:
                print(function(0.0))
            except ZeroDivisionError:
                print("raised")
    """
    for _ in range(2):
        assert start(code).out.split() == ["raised", "raised"]
        assert start(FIRST="1").out.split() == ["inf", "inf"]


def test_code_compiled_under_other_settings_is_not_passed_off(start):
    code = """
        g = njit(lambda a: a[2])
        values = np.arange(3)[:2]
        if os.environ.get("FIRST"):
            g(values)
        os.environ["NUMBA_BOUNDSCHECK"] = "1"  # With no reload, so that `g` keeps its code.
        try:
            print(njit(lambda a: g(a))(values))
        except IndexError:
            print("checked")
    """
    assert start(code, FIRST="1").out == "2"
    assert start().out == "checked"
    assert start()[::2] == ("checked", [["<lambda>", "hit", None]] * 2)
    assert start(FIRST="1").out == "2"


def test_a_setting_changed_behind_our_back_counts(start):
    start(SQUARE)
    run = start("os.environ['NUMBA_BOUNDSCHECK'] = '1'\n" + SQUARE)
    assert run.reason("f") == "the setting boundscheck changed"


def test_a_module_named_like_one_of_pythons_is_followed(start):
    for number in (1, 2):
        write(f"import numba\nf = numba.njit(lambda: {number})", "colorsys.py")
        code = "import sys; sys.modules.pop('colorsys', 0); import colorsys\n"
        assert start(code + "print(njit(lambda: colorsys.f())())").out == str(number)
        plug_in = "import runpy; print(runpy.run_path('colorsys.py', run_name='signal')['f']())"
        assert start(plug_in).out == str(number)


INTRINSIC = """
@numba.extending.intrinsic
def g(context):
    def emit(context, *_):
        {}
        return context.get_constant(numba.float64, 1.0)
    return numba.float64(), emit
"""


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        (
            "class Odd(np.ndarray): ...\nA = np.ones(9).view(Odd)[::2]\ng = njit(lambda: A[0])",
            "Odd",
        ),
        ("class Odd(float): _numba_type_ = numba.float64\nK = Odd(1)\ng = njit(lambda: K)", "Odd"),
        ("class Odd(np.float64): ...\nK = Odd(1)\ng = njit(lambda: K)", "holds a Odd"),
        (
            "class Metres(float): ...\nclass E(enum.Enum): A = Metres(1)\n"
            "g = njit(lambda: E.A.value)",
            "holds a Metres",
        ),
        (
            "class Metres(float): ...\ns = numba.stencil(cval=Metres(1))(lambda a: a[1])\n"
            "g = njit(lambda: s(np.ones(2))[1])",
            "holds a Metres",
        ),
    ],
)
def test_what_no_entry_can_stand_for_is_compiled_with_a_reason(start, setup, reason):
    write("", "main_data.py")
    run = start(setup + "\n@njit\ndef f(): return g()\nprint(f())")
    assert (run.out, run.err, run.outcome("f")) == ("1.0", "", "off")
    assert reason in run.reason("f")


@pytest.mark.parametrize(
    "setup",
    [
        "@njit(debug=True)\ndef g():\n    return 1.0",
        "class Own(numba.core.compiler.Compiler): ...\ng = njit(lambda: 1.0, pipeline_class=Own)",
        "LOG = []\n@njit\ndef g():\n    with numba.objmode(): LOG.append(1)\n    return 1.0",
        "import logging\nLOG, ON = logging.getLogger(), False\n"
        "@njit\ndef g():\n    if ON: LOG.info('on')\n    return 1.0",
        "import ctypes, llvmlite.binding as llvm\n"
        "one = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: 1.0)\n"
        "llvm.add_symbol('one', ctypes.cast(one, ctypes.c_void_p).value)\n"
        "g = numba.types.ExternalFunction('one', numba.float64())",
        INTRINSIC.format("import time; time.time(), os.getpid(), open('main.py').close()"),
    ],
)
def test_what_numbas_own_cache_stores_is_stored(twice, setup):
    twice(setup + "\n@njit\ndef f(): return g()\nprint(f())")
