"""Code that holds an address is stored with the address's owner, and gets this process's."""

import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest
from support import ROOT, STOCK, thorough, write

LIBM = """
import ctypes, ctypes.util
def libm(name, kind=ctypes.c_double):
    function = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")[name]
    function.argtypes, function.restype = [kind], kind
    return function
"""
BODY = """
from numba.experimental import jitclass
@jitclass([("mass", numba.float64)])
class Body:
    def __init__(self, mass): self.mass = mass
    def twin(self): return Body(2 * self.mass)
    @property
    def inverse(self): return 1 / self.mass
"""
# LLVM inlines no function that calls itself, so its arguments stay in the caller's code.
APPLY = """
@njit
def apply(f, x, n):
    if n < 1:
        return f(x)
    return apply(f, x, n - 1) + apply(f, x, n - 2)
"""


def needs(module):
    """Skip without a module, unless TEST_CACHE_PYTHON names a Python that has it."""
    if python := os.environ.get("TEST_CACHE_PYTHON"):
        is_there = not subprocess.run([python, "-c", f"import {module}"]).returncode
    else:
        is_there = find_spec(module)
    return pytest.mark.skipif(not is_there, reason=f"needs {module}")


def slow(code):
    return pytest.param(code, marks=thorough)


CONSTRUCTS = {
    "ctypes": LIBM + "g = libm('sin')\nprint(njit(lambda x: g(x))(1.0))",
    "C functions in a tuple": LIBM
    + "T = libm('sin'), libm('cos')\nprint(njit(lambda i: T[i](1.0))(1))",
    "a cfunc": """
g = numba.cfunc("f8(f8)")(lambda x: x + 1)
h = g.ctypes
print(njit(lambda x: g(x) * h(x))(1.0), njit(lambda: g)() is g)
""",
    "the wrapper address protocol": LIBM
    + """
class Sine(numba.types.WrapperAddressProtocol):
    def __wrapper_address__(self): return ctypes.cast(libm("sin"), ctypes.c_void_p).value
    def signature(self): return numba.float64(numba.float64)
g = Sine()
print(njit(lambda x: g(x))(1.0))
""",
    "a large array, which is read live": """
A = np.ones(200_000)
f = njit(lambda i: A[i] + len(A))
print(f(5), A.fill(2), f(5), njit(lambda: A)().ctypes.data == A.ctypes.data)
""",
    "strided arrays in a tuple": """
T = np.arange(9.0)[::2], np.arange(9.0)[1::2]
print(njit(lambda i: T[i][1])(1))
""",
    "a function that is passed on": APPLY
    + "g = njit(lambda x: x + 1)\nprint(njit(lambda n: apply(g, 1.0, n))(3))",
    "a function that is returned": "g = njit(lambda: 1)\nprint(njit(lambda: g)() is g)",
    "a lambda that is passed on": APPLY + "print(njit(lambda n: apply(lambda x: -x, 1.0, n))(3))",
    "functions in a list and a tuple": """
import warnings; warnings.simplefilter("ignore")
g, h = njit("f8(f8)")(lambda x: x + 1), njit("f8(f8)")(lambda x: x * 5)
T = g, h
print(njit(lambda i: [g, h][i](2.0) + T[i](3.0) + (h, g)[i](4.0))(1))
""",
    "a jitclass": BODY
    + "a = Body(2.0)\nprint(a.twin().inverse, type(njit(lambda: Body(1.0))()) is type(a))",
    "the thread count": "print(njit(lambda: numba.get_num_threads())())",
    "the threads in a parallel function": slow("""
@njit(parallel=True)
def f(n):
    numba.set_num_threads(1)
    sums = np.zeros(numba.get_num_threads())
    with numba.parallel_chunksize(2):
        for i in numba.prange(n):
            sums[numba.get_thread_id()] += i + A[i]
    return sums, numba.get_parallel_chunksize()
A = np.ones(200_000)
print(f(10))
"""),
    "a ufunc, a generator and an inlined function": """
A = np.arange(9.0)[::2]
@njit
def items():
    yield A[1]
inlined = njit(inline="always")(lambda: A[2])
print(numba.vectorize(["f8(i8)"])(lambda i: A[i])([3]), njit(lambda: next(items()) + inlined())())
""",
    "an array beside an objmode block": """
A = np.arange(9.0)[::2]
@njit
def f():
    with numba.objmode(y="f8"):
        y = A[1]
    return y + A[2]
print(f(), A.fill(1), f())
""",
    "a key for sorting": slow(
        "key = njit(lambda x: -x)\nprint(njit(lambda: sorted([1.0, 2.0], key=key))())"
    ),
    "instances in a typed list": slow(
        BODY + "print(numba.typed.List([Body(1.0), Body(2.0)])[1].mass)"
    ),
    "a gufunc and a stencil": slow("""
A = np.arange(9.0)[::2]
@numba.guvectorize(["i8[:], f8[:]"], "(n)->(n)", target="parallel")
def g(at, out):
    out[0] = A[at[0]]
s = numba.stencil(lambda a: a[-1])
print(g([3]), njit(parallel=True)(lambda: s(A))())
"""),
    "cffi": pytest.param(
        """
import cffi, ctypes.util
ffi = cffi.FFI()
ffi.cdef("double modf(double, double *);")
modf = ffi.dlopen(ctypes.util.find_library("m") or "ucrtbase").modf
print(njit(lambda a: (modf(2.5, ffi.from_buffer(a)), a[0]))(np.zeros(1)))
""",
        marks=needs("cffi"),
    ),
    "SciPy's Cython API": pytest.param(
        """
import ctypes
address = numba.extending.get_cython_function_address("scipy.special.cython_special", "j0")
j0 = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)
print(njit(lambda x: j0(x))(1.0))
""",
        marks=needs("scipy"),
    ),
}


@pytest.mark.parametrize("code", CONSTRUCTS.values(), ids=CONSTRUCTS)
def test_code_that_holds_an_address_is_loaded(twice, code):
    twice(code)


def follows(start, code, values, **options):
    """Check a program against stock Numba for each value of K in turn. Returns the runs."""
    code = "K = int(os.environ['K'])\n" + code
    stock = {k: start(code, mode=STOCK, K=k, **options).out for k in sorted({*values})}
    runs = [start(K=k, **options) for k in values]
    assert [(each.out, each.err) for each in runs] == [(stock[k], "") for k in values]
    assert len({*stock.values()}) == len(stock)
    return runs


def test_the_content_of_a_live_array_and_the_target_of_a_pointer_are_in_no_key(start):
    code = """
A, B, g = np.full(200_000, K), np.full(9, K)[::2], libm(["sin", "cos"][K])
print(njit(lambda: A[0] + B[0] + g(1.0))())
"""
    assert follows(start, LIBM + code, "01")[1].outcomes == {"hit"}


@pytest.mark.parametrize(
    "code",
    [
        "A = np.arange(9)[:: K + 2][:2]\nprint(njit(lambda: A[1])())",
        "A = np.ones(200_000 + K)\nprint(njit(lambda: len(A))())",
        "T = (libm(*[['sin'], ['sinf', ctypes.c_float]][K]),)\nprint(njit(lambda: T[0](1.0))())",
    ],
    ids=["strides", "shape", "prototype"],
)
def test_what_numba_compiles_in_beside_the_address_is_guarded(start, code):
    assert follows(start, LIBM + code, "01")[1].outcomes == {"miss"}


def test_a_null_function_is_an_error_and_no_crash(start):
    code = """
g = libm("sin") if K else ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)()
g = ctypes.cast(g, ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double))
try: print(njit(lambda: g(1.0))())
except Exception as error: print(type(error).__name__)
"""
    follows(start, LIBM + code, "10")


@pytest.mark.parametrize("array", ["np.full(9, K)[::2]", "np.full(200_000, K)"])
def test_a_rewrite_may_read_what_is_in_a_live_array(start, array):
    code = f"""
from numba.core import ir, rewrites
@rewrites.register_rewrite("before-inference")
class Fold(rewrites.Rewrite):
    def match(self, func_ir, block, typemap, calltypes):
        self.block, self.found = block, [
            each for each in block.find_insts(ir.Assign)
            if isinstance(each.value, ir.Global) and each.value.name == "A"
        ]
        return bool(self.found)
    def apply(self):
        for each in self.found:
            each.value = ir.Const(int(each.value.value[0]), each.loc)
        return self.block
A = {array}
print(njit(lambda: A)())
"""
    follows(start, code, "01")


@pytest.mark.parametrize("parallel", [False, slow(True)])
def test_one_entry_serves_closures_over_different_arrays(start, parallel):
    """K=1 has one array twice. Under K=2 the last caller is compiled, and links loaded copies."""
    code = f"""
def make(table):
    @njit(parallel={parallel})
    def inner(n):
        total = 0.0
        for i in numba.prange(n):
            total += table[i]
        return total
    return njit(lambda n: inner(n))
tables = [np.full(9, 10.0**k)[::2] for k in range(3)]
a, b, c = map(make, [tables[0], tables[0], tables[2]] if K == 1 else tables)
if K == 3:
    c(1), b(1)
scale = 1 + (K == 2)
print(K, njit(lambda n: scale * (a(n) + 2 * b(n) + 3 * c(n)))(1), a(2), b(2), c(2))
"""
    runs = follows(start, code, "00123")
    assert [outcome for name, outcome, _ in runs[0].lookups if name == "inner"] == [
        *("miss", "hit", "hit")
    ]
    assert runs[1].outcomes == runs[4].outcomes == {"hit"}


def test_a_caller_tells_its_own_array_from_its_callees(start):
    code = """
A = np.full(9, 1.0)[::2]
B = np.full(9, 2.0)[::2] if K else A
g = njit(lambda: A[0])
print(njit(lambda: g() + 10 * B[0])())
"""
    assert follows(start, code, "010")[2].outcomes == {"hit"}


def test_a_callee_keeps_its_array_and_its_address_for_a_later_caller(start):
    code = """
import ctypes
one, two = (numba.cfunc("f8()")(each) for each in (lambda: 1.0, lambda: 2.0))
pointer = ctypes.CFUNCTYPE(ctypes.c_double)(one.address)
A = np.full(9, 1.0)[::2]
g = njit(lambda: A[0] + pointer())
g()
old, A = A, np.full(9, 5.0)[::2]
if K:
    ctypes.c_void_p.from_buffer(pointer).value = two.address
print(K, njit(lambda: g() + 10 * A[0])())
"""
    assert follows(start, code, "001")[1].outcomes == {"hit"}


def test_an_owner_lives_as_long_as_its_code(start):
    code = """
        import gc, weakref
        A = np.full(9, 7.0)[::2]
        alive, f = weakref.ref(A), njit(lambda: A[0])
        f(), vars(f.overloads[()].library).pop("numbaconf_snapshot", None)
        del A
        gc.collect()
        print(alive() is not None and f())
    """
    assert [start(code).out, start().out] == ["7.0", "7.0"]


def test_each_combination_of_settings_gets_the_address(start):
    code = """
        def make(table):
            return njit(lambda i: table[i])
        a, b = (make(np.full(9, k)[::2][:2]) for k in (1, 2))
        print(a(2), b(2))
        with numbaconf.override(boundscheck=True):
            print(b(1), a(1))
            try: a(2)
            except IndexError: print("checked")
        print(a(2), b(2))
    """
    cold, warm = start(code), start()
    assert cold.out == warm.out == "1 2\n2 1\nchecked\n1 2"
    assert warm.outcomes == {"hit"}


def test_the_limit_of_set_num_threads_is_this_runs(start):
    code = """
        from numbaconf.runtime.runtime import RUNTIME
        RUNTIME.numba.resize_pool(int(os.environ["K"]))
        try: njit(lambda: numba.set_num_threads(9))()
        except ValueError as error: print(error)
    """
    runs = [start(code, K=count) for count in "343"]
    assert [each.out[-1] for each in runs] == [*"343"]
    assert runs[1].reason("<lambda>") == "the setting num_threads changed"
    assert runs[2].outcomes == {"hit"}


def test_a_jitclasss_properties_are_compiled_when_and_as_numba_would(start):
    """They inherit the error model of the first function that returns an instance."""
    code = """
Body.class_type.jit_props["inverse"]["get"].py_func.__globals__["ONE"] = [1, "one"][K]
try: body = njit(error_model="numpy")(lambda: Body(0.0))()
except numba.TypingError: print("refused")
else: print(body.inverse)
"""
    runs = follows(start, BODY.replace("1 / self", "ONE / self") + code, "001")
    assert runs[1].outcomes == {"hit"}


UNOWNED = """
A = np.ones(1)
@numba.extending.intrinsic
def first(_):
    def emit(context, builder, *_):
        data = context.add_dynamic_addr(builder, A.ctypes.data, "the table")
        kind = context.get_value_type(numba.float64)
        return builder.load(builder.bitcast(data, kind.as_pointer()))
    return numba.float64(), emit
@njit
def g():
    return first()
@njit(cache=True)
def f(): return g()
print(f())
"""


def test_an_address_with_no_owner_is_refused_with_its_line(start):
    for run in start(UNOWNED), start():
        assert (run.out, run.outcome("g"), run.outcome("f")) == ("1.0", "off", "off")
        assert "no known owner, from add_dynamic_addr('the table') at " in run.reason("f")
        assert run.reason("f").endswith("main.py:13")
        assert 'Cannot cache compiled function "f" as' in run.err


def test_an_array_that_a_module_makes_up_is_not_taken_for_another(start):
    write(
        "import numpy as np\nkept = []\ndef __getattr__(name):\n"
        "    if name != 'A': raise AttributeError(name)\n"
        "    kept.append(np.ones(9)[::2])\n    return kept[-1]",
        "lazy.py",
    )
    run = start("import lazy\nprint(njit(lambda: lazy.A[0])())")
    assert (run.out, run.outcome("<lambda>")) == ("1.0", "off")
    assert "no known owner, from numpy.ndarray at " in run.reason("<lambda>")


def test_a_generator_that_calls_a_copy_by_its_symbol_gets_that_copy(start):
    code = """
make = lambda table: njit("f8()")(lambda: table[0])
both = [make(np.full(9, 1.0 + k)[::2]) for k in range(2)]
@numba.extending.intrinsic
def call(_):
    def emit(context, builder, *_):
        name = both[K].overloads[()].fndesc.llvm_cfunc_wrapper_name
        kind = numba.core.cgutils.ir.FunctionType(context.get_value_type(numba.float64), [])
        return builder.call(numba.core.cgutils.ir.Function(builder.module, kind, name), [])
    return numba.float64(), emit
print(njit(lambda: call())())
"""
    follows(start, code, "01")


def test_numbas_own_cache_still_refuses_a_caller(start):
    code = """
        A = np.ones(9)[::2]
        g = njit("f8()")(lambda: A[0])
        with numbaconf.override(cache={"mode": "numba"}):
            print(njit(lambda: g(), cache=True)())
    """
    for run in start(code), start():
        assert (run.out, "as it uses dynamic globals" in run.err) == ("1.0", True)


@thorough
@pytest.mark.skipif(
    not (shutil.which("g++") and find_spec("setuptools")), reason="needs a compiler"
)
def test_a_module_that_is_compiled_ahead_of_time_can_be_imported(start):
    code = """
from numba.pycc import CC
g = njit(lambda x: x + 1)
driver = njit(lambda n: apply(g, 1.0, n))
module = CC("ahead")
module.export("f", "f8(i8)")(lambda n: driver(n))
module.compile()
import subprocess, sys
subprocess.run([sys.executable, "-c", "import ahead; print(ahead.f(3))"])
"""
    assert start(APPLY + code).out == "10.0"


@thorough
@needs("scipy")
def test_the_example_simulation_compiles_nothing_twice(start):
    code = (ROOT / "examples/simulation.py").read_text()
    assert start(code).out == start(NUMBACONF_CACHE_ON_MISS="error").out == start(mode=STOCK).out
