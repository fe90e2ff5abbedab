"""A compile leaves out work, and the code that runs is the same."""

import os
import sys

import pytest
from support import STOCK, run, thorough, write

EMITTED = """
    def is_emitted(function):
        result = next(iter(function.overloads.values()))
        engine = result.library.codegen._engine
        return engine.is_symbol_defined(result.fndesc.llvm_cpython_wrapper_name)
"""


def test_a_callee_is_emitted_when_python_first_calls_it_and_never_again(start):
    code = """
    from numba.core import codegen
    @njit
    def callee(x): return np.full(1, x)
    @njit("f8(f8)")
    def declared(x): return -x
    @njit
    def caller(x): return callee(x)
    print(caller(1), is_emitted(caller), is_emitted(callee), is_emitted(declared))
    emissions, original = [], codegen.JITCodeLibrary._finalize_specific
    codegen.JITCodeLibrary._finalize_specific = lambda it: (emissions.append(it), original(it))
    if os.environ.get("CALL"):
        print(callee(2), callee(3), declared(1), len(emissions), njit(lambda x: callee(x))(4))
    """
    assert start(EMITTED + code).out == "[1] True False False"
    for emissions in (2, 0):
        again = start(CALL="1")
        assert again.out.splitlines() == ["[1] True False False", f"[2] [3] -1.0 {emissions} [4]"]
        assert again.outcome("callee") == again.outcome("declared") == "hit"


def test_a_later_call_runs_no_python_of_ours(start):
    code = """
        import sys
        f = njit("f8(f8)")(lambda x: x)
        f(1.0)
        files = set()
        sys.setprofile(lambda frame, *_: files.add(os.path.basename(frame.f_code.co_filename)))
        f(1.0)
        sys.setprofile(None)
        print(files)
    """
    assert start(code).out == "{'main.py'}"


def test_an_explicit_compile_leaves_nothing_for_the_first_call(start):
    code = """
    g = njit(lambda x: x)
    njit(lambda x: g(x))(1)
    g.compile((numba.intp,))
    print(is_emitted(g))
    """
    assert start(EMITTED + code).out == "True"


def test_fastmath_gives_the_bits_that_it_does_in_stock_numba(twice):
    warm = twice(
        EMITTED
        + """
    @njit(fastmath=True)
    def total(a, step):
        result = 0.0
        for i in range(len(a) // step):
            result += a[i * step] ** 2
        return result
    @njit(fastmath=True)
    def caller(a): return total(a, len(a) // len(a)) + np.sum(a) + np.std(a)
    @njit(fastmath=True, parallel=True)
    def spread(a): return (a * a).sum()
    a = np.random.default_rng(0).random(10_001)
    print(caller(a).hex(), spread(a).hex())
    assert is_emitted(total) or caller.stats.cache_hits
    """
    )
    assert warm.outcome("total") == "hit"


def test_a_symbol_is_bound_when_its_function_is_compiled(start):
    code = """
        import ctypes
        from llvmlite import binding
        callbacks = [ctypes.CFUNCTYPE(ctypes.c_int64)(lambda n=n: n) for n in (1, 2)]
        external, functions = numba.types.ExternalFunction("number", numba.i8()), []
        for each in callbacks:
            binding.add_symbol("number", ctypes.cast(each, ctypes.c_void_p).value)
            functions.append(njit("i8()")(lambda: external()))
        print([each() for each in functions])
    """
    assert start(code, STOCK).out == start().out == start().out == "[1, 2]"


@pytest.mark.parametrize("first", ["even(6)", "start(6)"])
def test_recursion_finds_code_that_was_put_off(start, first):
    code = f"""
        @njit
        def even(n): return n == 0 or odd(n - 1)
        @njit
        def odd(n): return n != 0 and even(n - 1)
        @njit
        def power(n): return 1 if n < 1 else 2 * power(n - 1)
        @njit
        def start(n): return even(n)
        print({first}, odd(3), njit(lambda: power(3))())
    """
    assert start(code).out == start().out == "True True 8"


def test_a_callee_finds_its_python_objects_through_a_caller(twice):
    twice("""
        @njit
        def callee(x):
            with numba.objmode(y="i8"):
                y = len(str(x))
            print(np.arange(y))
        njit(lambda x: callee(x))(100)
        callee(10)
    """)


def test_code_that_was_put_off_can_be_inspected_and_passed_on(twice):
    twice("""
        f = njit("f8(f8)")(lambda x: x + 1)
        [kinds] = f.signatures
        print("define" in f.inspect_llvm(kinds), "add" in f.inspect_asm(kinds))
        print(njit((numba.types.FunctionType(numba.f8(numba.f8)),))(lambda g: g(1))(f))
    """)


def test_numbas_own_cache_can_store_a_caller_of_code_that_was_put_off(start):
    code = """
        @njit
        def callee(x): return x + 1
        @njit(cache=True)
        def caller(x): return callee(x)
        njit(lambda x: callee(x))(1)
        with numbaconf.override(cache={"mode": "numba"}):
            print(caller(1), len(caller.stats.cache_hits))
    """
    assert [start(code).out, start().out] == ["2 0", "2 1"]


def test_the_programs_collector_is_left_as_it_was(start):
    code = """
        import gc
        for threshold in (0, 500):
            gc.set_threshold(threshold, 9, 8)
            njit(lambda: 1)()
            print(gc.get_threshold()[:2])
    """
    assert start(code).out.splitlines() == ["(0, 9)", "(500, 9)"]


def test_the_shortcuts_give_numbas_own_answers(start):
    code = """
        from numba.core import compiler, ir
        f = njit(lambda a: (a[1:] + {1: 2}[1]).sum(), fastmath=True)
        blocks = compiler.run_frontend(f.py_func).blocks.values()
        found = [[v.name for v in each.list_vars()] for block in blocks for each in block.body]
        flags = compiler.Flags()
        flags.fastmath = True
        print(found, flags.values(), f(np.ones(2)))
    """
    assert start(code).out == start(mode=STOCK).out


RAISING = """
    import traceback
    @njit
    def assign(a, b): a[...] = b
    @njit
    def unpack(a): a[:] = (1, 2, 3)
    @njit
    def total(a, axis): return a.sum(axis=axis)
    @njit
    def take(a, axis): return np.take(a, np.arange(1), axis=axis)
    @njit
    def caught(a, b):
        try: assign(a, b)
        except Exception: return "caught"
    row, square = np.zeros(2), np.zeros((3, 3))
    calls = [(assign, row, square[0]), (assign, square, row), (unpack, row), (caught, square, row)]
    for function, *arguments in [*calls, (total, square, -7), (take, square, 2**62)]:
        try:
            print(function(*arguments))
        except Exception as error:
            print(repr(error), traceback.format_tb(error.__traceback__)[1:])
"""


@thorough
def test_the_librarys_errors_are_those_of_stock_numba(start):
    cold = start(RAISING)
    assert cold.out == start().out == start(mode=STOCK).out
    assert "cannot assign slice" in cold.out


def test_the_librarys_messages_compile_no_string_function(start):
    code = """
        from numba.core import event
        def assign(a): a[:] = a[1:]
        with event.install_recorder("numba:compile") as compiles:
            for function in (assign, lambda a: a.sum(axis=len(a))):
                try:
                    njit(function)(np.zeros((3, 2)))
                except ValueError as error:
                    print(error)
        print({each.data["dispatcher"].py_func.__module__ for _, each in compiles.buffer})
    """
    shapes, axis, modules = start(code).out.splitlines()
    assert shapes == "cannot assign slice of shape (3, 2) from input of shape (2, 2)"
    assert axis == "axis 3 is out of bounds for array of dimension 2"
    assert "numba.np.arrayobj" in modules
    assert "unicode" not in modules


def test_a_lowering_that_joins_one_of_numbas_registries_later_is_found(twice):
    twice("""
        import math
        from numba.cpython import mathimpl
        njit(lambda: 0)()
        mathimpl.lower(math.sin, numba.f4)(lambda context, *_: context.get_constant(numba.f4, 7))
        print(njit(lambda x: math.sin(x))(np.float32(0)))
    """)


@pytest.mark.parametrize("scipy", ["", "raise ImportError"], ids=["sound", "broken"])
def test_scipy_is_imported_only_for_code_that_can_use_it(project, scipy):
    write("__version__ = '1.16.0'", "scipy/__init__.py")
    write(f"print('imported')\n{scipy}", "scipy/linalg/__init__.py")
    write("__pyx_capi__ = {}", "scipy/linalg/cython_blas.py")
    code = """
        import numba
        print(numba.njit(lambda: 1)())
        from numba.np import arraymath, linalg
        linalg._check_lapack_int_width = lambda: None
        print(bool(arraymath._HAVE_BLAS))
    """
    environ = os.environ | {"NUMBACONF_CACHE_MODE": "all"}
    printed = run(sys.executable, write(code, "main.py"), env=environ).stdout
    assert printed.split() == ["1", "imported", str(not scipy)]
