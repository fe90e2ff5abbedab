"""A kernel from the cache has the PTX of a fresh compile, before and after an edit.

With `scripts/test.py --kernels` the real toolkit makes the PTX. Otherwise `no_gpu` compares the
LLVM IR that it would be given, and only the first few programs are run.
"""

import os
import textwrap
from typing import NamedTuple

import pytest
from support import write

IS_REAL = bool(os.environ.get("TEST_KERNEL_PYTHON"))
in_full = pytest.mark.skipif(not IS_REAL, reason="scripts/test.py --kernels runs it")
HEAD = """\
import collections, enum, math, operator, os, numba, no_gpu, numpy as np
from numba import cuda, float32, int32, njit, types
from numba.cuda.extending import intrinsic, overload, overload_method, register_jitable
"""


@pytest.fixture
def starter(kernel_starter):
    return kernel_starter


class Program(NamedTuple):
    parts: str  # A module in which EDIT stands for the part that changes.
    body: str = "a[0] = f(a[1])"
    options: str = ""
    edits: tuple = ("3", "4")


def device(body, options="device=True"):
    return f"@cuda.jit({options})\ndef f(x): return {body}\n"


INTERVAL = """
from numba.cuda import cgutils
from numba.cuda.extending import lower_builtin, make_attribute_wrapper, models, register_model
from numba.cuda.extending import type_callable
class Interval: pass
class IntervalType(types.Type):
    def __init__(self): super().__init__(name="Interval")
interval = IntervalType()
@type_callable(Interval)
def _(context): return lambda low, high: interval
@register_model(IntervalType)
class Model(cuda.extending.core_models.StructModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, [("low", float32), ("high", float32)])
make_attribute_wrapper(IntervalType, "EDIT", "bound")
@lower_builtin(Interval, float32, float32)
def _(context, builder, sig, args):
    made = cgutils.create_struct_proxy(sig.return_type)(context, builder)
    made.low, made.high = args
    return made._getvalue()
"""

PROGRAMS = {
    "device functions": Program(
        "N = EDIT\n@cuda.jit\ndef g(x): return math.sin(x) * N\n" + device("g(x) + g(1)")
    ),
    "overload": Program(
        "def f(x): pass\nstate = {'n': EDIT}\n@overload(f)\ndef _(x):\n"
        "    n = state['n']\n    return lambda x: x + n"
    ),
    "constant of a module": Program("N = EDIT", "a[cuda.grid(1)] = parts.N"),
    "declared signature": Program(device("x * EDIT", "'float32(float32)', device=True")),
    "inlined": Program("N = EDIT\n" + device("x * N", "device=True, inline='always'")),
    "device function's option": Program(
        device("math.cos(x) / x", "fastmath=EDIT"), edits=("False", "True")
    ),
    "njit": Program("N = EDIT\n@njit\ndef g(x): return x * N\n@njit\ndef f(x): return g(x) + 1"),
    "closures": Program(
        "def make(n):\n    @cuda.jit\n    def scale(x): return x * n\n    return scale\n"
        "f, g = make(2), make(EDIT)",
        "a[0] = f(a[1]) + g(a[2])",
    ),
    "constant array": Program(
        "T = np.arange(4.0) * EDIT", "a[0] = cuda.const.array_like(T)[cuda.threadIdx.x]"
    ),
    "shared memory": Program(
        "N = 8 * EDIT",
        "s = cuda.shared.array(N, float32); s[cuda.threadIdx.x] = a[0]; cuda.syncthreads(); "
        "cuda.atomic.add(a, 0, s[1]); a[1] = cuda.shfl_sync(0xFFFFFFFF, a[2], 1)",
    ),
    "enum and tuple": Program(
        "class E(enum.IntEnum):\n    A = EDIT\nP = (1.5, 2.5)", "a[0] = E.A.value + P[1]"
    ),
    "default argument": Program("@cuda.jit\ndef f(x, n=EDIT): return x * n"),
    "recursion": Program(
        "@cuda.jit('int64(int64)', device=True)\ndef f(x): return x if x < EDIT else f(x - 1) * 3",
        "a[0] = f(int32(a[1]))",
    ),
    "register_jitable": Program("@register_jitable\ndef f(x): return x * EDIT"),
    "numba's overload": Program(
        "def f(x): pass\n@numba.extending.overload(f)\ndef _(x): return lambda x: x + EDIT"
    ),
    "inlined overload": Program(
        "def f(x): pass\nN = EDIT\n@overload(f, inline='always')\ndef _(x): return lambda x: x + N"
    ),
    "method": Program(
        "@overload_method(types.Array, 'third')\ndef _(a): return lambda a: a[EDIT]",
        "a[0] = a.third()",
    ),
    "intrinsic": Program(
        "N = EDIT\n@intrinsic\ndef f(typing, x):\n"
        "    return x(x), lambda context, builder, _, args: builder.fmul(args[0], args[0].type(N))"
    ),
    "intrinsic with hidden state": Program(
        "os.environ['N'] = 'EDIT'\n@intrinsic\ndef f(typing, x):\n"
        "    def emit(context, builder, *call):\n        n = int(os.environ['N'])\n"
        "        return context.compile_internal(builder, lambda x: x * n, *call)\n"
        "    return x(x), emit"
    ),
    "overload that takes over": Program(
        "if EDIT:\n    @overload(math.sin, target='cuda')\n    def _(x): return lambda x: x",
        "a[0] = math.sin(a[1])",
        edits=("False", "True"),
    ),
    "lowering": Program(
        "from numba.cuda.cudaimpl import lower\n"
        "if EDIT:\n    lower(math.sin, float32)(lambda context, builder, sig, args: args[0])",
        "a[0] = math.sin(a[1])",
        edits=("False", "True"),
    ),
    "type of one's own": Program(
        INTERVAL, "a[0] = Interval(a[1], a[2]).bound", edits=("low", "high")
    ),
    "inner function": Program("N = EDIT", "g = lambda x: x * N; a[0] = g(a[1])"),
    "function as an argument": Program(
        device("x * EDIT") + "@cuda.jit\ndef apply(g, x): return g(x)", "a[0] = apply(f, a[1])"
    ),
    "record": Program(
        "R = np.dtype([('pad', 'f4', EDIT), ('x', 'f4')], align=True)",
        "s = cuda.shared.array(2, R); s[0].x = a[0]; cuda.syncthreads(); a[1] = s[1].x",
    ),
    "random numbers": Program(
        "from numba.cuda import random\nN = EDIT",
        "s = cuda.local.array(1, random.xoroshiro128p_type); "
        "a[0] = N * random.xoroshiro128p_normal_float32(s, 0)",
    ),
    "library": Program(
        "from numba.cuda import libdevice\nN = EDIT",
        "z = complex(a[0], N) / complex(a[1], 1); v = cuda.float32x2(a[0], a[1]); "
        "a[0] = abs(z) + libdevice.fast_sinf(v.x) + max(a[1:3][0], a[2]) ** 2; print(a[0], 'x')",
    ),
    "cooperative": Program("N = EDIT", "cuda.cg.this_grid().sync(); a[0] = N"),
    "fastmath": Program("O = EDIT", "a[0] /= a[1]", "fastmath=O", ("False", "True")),
    "launch bounds": Program("O = 32 * EDIT", "a[0] = 1", "launch_bounds=O"),
    "debug": Program(
        device("x / EDIT", "debug=True, opt=False"),
        "assert a[0] > 0, 'no'; a[0] = f(a[1])",
        "debug=True, opt=False",
    ),
    "place, with debug info": Program(
        "EDIT" + device("x * 2", "debug=True, opt=False"),
        options="debug=True, opt=False",
        edits=("", "# A new line.\n"),
    ),
    "line info": Program("O = EDIT", "a[0] = 1", "lineinfo=O", ("False", "True")),
    "capability": Program(
        "os.environ['FAKE_CAPABILITY'] = 'EDIT'", "a[0] = 1", edits=("8.0", "9.0")
    ),
    "forced capability": Program(
        "numba.config.FORCE_CUDA_CC = EDIT", "a[0] = 1", edits=("None", "7, 5")
    ),
}
QUICK = 3


def main(body, options=""):
    return HEAD + (
        f"import parts\nfrom parts import *\n@cuda.jit('void(float32[::1])', {options})\n"
        f"def kernel(a): {body}\nprint(no_gpu.code_of(kernel))\n"
    )


def parts(text):
    write(HEAD + textwrap.dedent(text), "parts.py")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[in_full] * (n >= QUICK)) for n, name in enumerate(PROGRAMS)]
)
def test_a_hit_is_what_a_compile_gives(name, twice, start):
    program, seen = PROGRAMS[name], []
    for edit in program.edits:
        parts(program.parts.replace("EDIT", edit))
        warm = twice(main(program.body, program.options))
        assert warm.outcomes == {"hit"}, warm.lookups
        seen.append(warm.out)
    assert seen[0] != seen[1], "the edit changed nothing"
    parts(program.parts.replace("EDIT", program.edits[0]))
    again = start()
    assert (again.out, again.outcome("kernel")) == (seen[0], "hit")
