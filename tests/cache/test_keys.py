"""Each ingredient of an entry's name, changed alone, gives a miss that says so."""

import pytest
from support import write

PROGRAM = """
    import importlib.machinery, sys, llvmlite
    from numba.core import codegen
    A, G = np.arange(3.0), 1
    options, argument, variable, code = {{}}, 1, 1, "x"
    {change}
    exec(f"def make(v):\\n def f(x, d=1): return {{code}} + d + v + G + A[1]\\n return f")
    njit(**options)(make(variable))(argument)
"""
CHANGES = {
    "sys.modules['numbaconf.runtime.code_cache'].VERSION = '9'": "the release of numbaconf",
    "sys.version_info = (*sys.version_info[:2], 99, 'final', 0)": "the release of Python",
    "importlib.machinery.EXTENSION_SUFFIXES.insert(0, '.t.so')": "the build of Python",
    "numba.__version__ += '.1'": "the release of Numba",
    "numba._helperlib.LAPACK_BUILD_ILP64 = 7": "the build of Numba",
    "llvmlite.__version__ = '9'": "the release of llvmlite",
    "np.__version__ += '.1'": "the release of NumPy",
    "codegen.JITCPUCodegen.magic_tuple = lambda self: ('another', 'CPU', '')": "the CPU",
    "numba.config.LOOP_VECTORIZE = 0": "the setting loop_vectorize",
    "numba.config.OF_A_LATER_RELEASE = 1": "the setting OF_A_LATER_RELEASE",
    "options = {'fastmath': True}": "an option, perhaps inherited from the caller,",
    "options = {'locals': {'y': numba.int8}}": "the decorator of __main__.make.<locals>.f",
    "code = '-x'": "the code of __main__.make.<locals>.f",
    "variable = 2": "the variable v of __main__.make.<locals>.f",
    "G = True": "the global G of __main__.make.<locals>.f",
    "A[2] = 0": "the global A of __main__.make.<locals>.f",
    "A = A.view(np.int64)": "the global A of __main__.make.<locals>.f",
}


def test_each_ingredient(start):
    assert start(PROGRAM.format(change="")).reason("f") == "it is compiled for the first time"
    reasons = {change: start(PROGRAM.format(change=change)).reason("f") for change in CHANGES}
    assert reasons == {change: f"{label} changed" for change, label in CHANGES.items()}
    run = start(PROGRAM.format(change="argument = 1.0"))
    assert run.reason("f") == "the signature (float64, omitted(default=1)) is new"
    assert start(PROGRAM.format(change="")).outcomes == {"hit"}


def test_a_harmless_setting_is_no_ingredient(start):
    start(PROGRAM.format(change=""))
    change = "numba.config.THREADING_LAYER, numba.config.CUDA_LOG_SIZE = 'omp', 1"
    assert start(PROGRAM.format(change=change)).outcomes == {"hit"}


def test_debug_info_ties_a_function_to_its_lines(start):
    code = "@njit(debug=True)\ndef f(): return 1\nf()"
    start(code)
    assert start("\n\n" + code).reason("f") == "the place in the file changed"


def test_a_scripts_function_hits_when_it_is_imported_and_the_other_way(start):
    code = "import numba\n@numba.njit\ndef f(x): return x + {}\nprint(f(1))"
    write(code.format(1), "main.py")
    start()
    write(code.format(1), "model.py")
    assert start("import model")[::2] == ("2", [["f", "hit", None]])
    write(code.format(2), "model.py")
    start("import model")
    run = start("import runpy, sys; runpy.run_path('model.py', run_name='__main__')")
    assert (run.out, run.outcomes) == ("3", {"hit"})


@pytest.mark.parametrize("change", ["A[0] = 5", "globals().update(A=A + 5)"])
def test_a_global_that_changes_during_the_compile_is_not_stored(start, change):
    code = f"""
        A = np.zeros(1)
        def g(): ...
        @numba.extending.overload(g)
        def _():
            if os.environ.get("MEDDLE"):
                {change}
            return lambda: 0
        @njit
        def f(): return g() + A[0]
        print(f())
    """
    assert "the global A changed while" in start(code, MEDDLE="1").reason("f")
    assert start().out == "0.0"


def test_code_that_needs_a_missing_symbol_is_not_loaded(start):
    code = """
        import ctypes, llvmlite.binding as llvm
        one = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: 1.0)
        @numba.extending.intrinsic
        def g(context):
            def emit(context, builder, *_):
                kind = ir.FunctionType(ir.DoubleType(), [])
                return builder.call(cgutils.get_or_insert_function(builder.module, kind, "one"), [])
            return numba.float64(), emit
        from llvmlite import ir
        from numba.core import cgutils, event
        class Register(event.Listener):
            def on_start(self, event):
                llvm.add_symbol("one", ctypes.cast(one, ctypes.c_void_p).value)
            def on_end(self, event): ...
        event.register("numba:compile", Register())
        @njit
        def f(): return g()
        print(f())
    """
    start(code)
    run = start()
    assert (run.out, run.reason("f")) == ("1.0", "it needs the symbol one, which is not loaded yet")


def test_code_that_no_question_stands_for_is_not_stored(start):
    """The intrinsic reaches a compiled function through its argument's type, behind the hooks."""
    code = """
        K = int(os.environ["K"])
        callee = njit("i8()")(lambda: K)
        @numba.extending.intrinsic
        def call(context, function):
            def emit(context, builder, signature, arguments):
                (result,) = signature.args[0].dispatcher.overloads.values()
                context.add_linking_libs([result.library])
                return context.call_internal(builder, result.fndesc, result.signature, [])
            return numba.int64(function), emit
        @njit
        def f(): return call(callee)
        print(f())
    """
    assert [start(code, K=k).out for k in "12"] == ["1", "2"]


def test_code_is_not_loaded_again_once_a_symbol_that_it_needs_has_moved(twice):
    code = """
        import llvmlite.binding as llvm
        callback = numba.types.ExternalFunction("callback", numba.int64())
        def make(number):
            kept.append(numba.cfunc("i8()")(lambda: number))
            llvm.add_symbol("callback", kept[-1].address)
            @njit("i8()", parallel=True)
            def f():
                total = 0
                for _ in numba.prange(4):
                    total += callback()
                return total
            return f
        kept = []
        print(make(1)(), make(2)())
    """
    assert twice(code, compiles=["f"]).out == "4 8"


def test_scipy_matters_only_to_code_that_numba_makes_differently_with_it(start):
    """The run with K=1 has what Numba would find of SciPy, but calls none of it."""
    code = """
        import sys, types
        from numba.np import arraymath
        arraymath._HAVE_BLAS = has_scipy = os.environ["K"] == "1"
        for name in "scipy", "scipy.linalg", "scipy.linalg.cython_blas":
            sys.modules[name] = types.ModuleType(name) if has_scipy else None
        def scalar(x): return x + 1
        def convolve(a): return np.convolve(a, a)
        def dot(a): return np.dot(a, a)
        njit("f8(f8)")(scalar)
        print("xxdot" in "".join(njit("(f8[::1],)")(convolve).inspect_llvm().values()))
        try: njit("(f8[::1],)")(dot)
        except Exception as error: print("scipy" in str(error) and "needs SciPy")
    """
    with_it, without = start(code, K="1"), start(K="0")
    assert (with_it.out, without.out) == ("True", "False\nneeds SciPy")
    assert without.outcome("scalar") == "hit"
    assert without.reason("convolve") == "whether SciPy is installed changed"


@pytest.mark.parametrize("wrapper", ["functools.singledispatch", "functools.lru_cache"])
def test_an_overload_is_seen_behind_a_wrapper_of_pythons(start, wrapper):
    code = f"""
        import functools
        if os.environ["K"] == "1":
            numba.extending.overload(np.isnan, target="cpu")({wrapper}(lambda x: lambda x: True))
        print(njit(lambda x: np.isnan(x))(1.0))
    """
    assert [start(code, K=k).out for k in "01"] == ["False", "True"]
