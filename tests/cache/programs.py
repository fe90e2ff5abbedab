"""Generates small programs, each a chain of modules, and changes one thing in them.

A link is a module whose `f` calls the `f` of the one before, `INNER`, and mixes in a number. Each
kind of link holds that number somewhere else. `$K` is the number, and `$A|B$` is A or B as it is
odd or even.
"""

import re
import textwrap
from pathlib import Path

PRELUDE = """\
import collections, enum, functools, math, operator, os
import numba
import numpy as np
from numba import njit, types
from numba.experimental import jitclass, structref
from numba.extending import *
from numba.extending import overload, overload_method, register_jitable
from . import {previous} as previous, {name}_data as data
INNER = previous.f
"""

LINKS = {
    "constant": "f = njit(lambda x: INNER(x) + $K)",
    "operator": "f = njit(lambda x: INNER(x) $+|-$ 3)",
    "sign of zero": "Z = $0.0|-0.0$\nf = njit(lambda x: INNER(x) + math.copysign(1, Z))",
    "type of a number": "N = $2**62|2.0**62$\nf = njit(lambda x: INNER(x) + (N * 4 > 0))",
    "global": "G = $K\nf = njit(lambda x: INNER(x) + G)",
    "environment": """
        os.environ["SCALE"] = "$K"
        G = int(os.environ["SCALE"])
        f = njit(lambda x: INNER(x) + G)
    """,
    "module attribute": "f = njit(lambda x: previous.f(x) + data.VALUE)",
    "module in a variable": """
        @njit
        def f(x):
            module = data
            return INNER(x) + module.VALUE
    """,
    "shadowed builtin": "$abs = np.negative|pass$\nf = njit(lambda x: INNER(x) + abs(2.0))",
    "function of NumPy's": "g = np.$sin|cos$\nf = njit(lambda x: INNER(x) + g(1.0))",
    "string": "S = 'a' * $K\nf = njit(lambda x: INNER(x) + len(S) + (hash(S) == hash(S[:])))",
    "tuple": "T = (1, (2.0, $K))\nf = njit(lambda x: INNER(x) + T[1][1])",
    "array": "A = np.arange(2000.0)\nA[1000] = $K\nf = njit(lambda x: INNER(x) + A[1000])",
    "shape": "A = np.zeros(6).reshape($2, 3|3, 2$)\nf = njit(lambda x: INNER(x) + A.shape[0])",
    "scalar of NumPy's": "G = np.float$32|64$(0.1)\nf = njit(lambda x: INNER(x) + G)",
    "dtype": "D = np.dtype('i$2|4$')\nf = njit(lambda x: INNER(x) + np.empty(1, D).itemsize)",
    "type of Numba's": "T = types.$int8|int16$\nf = njit(lambda x: INNER(x) + T(300))",
    "record": """
        R = np.array([(1, 2)], dtype=[("$a|b$", "f8"), ("$b|a$", "f8")])
        f = njit(lambda x: INNER(x) + R[0].a)
    """,
    "namedtuple": """
        P = collections.namedtuple("P", "$a b|b a$")
        f = njit(lambda x: INNER(x) + P(1.0, 2.0).a)
    """,
    "namedtuple's value": """
        P = collections.namedtuple("P", "a b")(1, $K)
        f = njit(lambda x: INNER(x) + P.b)
    """,
    "enum": """
        class E(enum.$IntEnum|Enum$):
            A = $K
        f = njit(lambda x: INNER(x) + E.A.value)
    """,
    "nested code": """
        G = $K
        @njit
        def f(x):
            def inner():
                return [G for _ in range(2)][1]
            return INNER(x) + inner()
    """,
    "closure": "f = (lambda k: njit(lambda x: INNER(x) + k))($K)",
    "closures of one factory": """
        make = lambda k: njit(lambda x: x * k)
        a, b = make(2), make(2 + $K)
        f = njit(lambda x: INNER(x) + a(1.0) - 10 * b(1.0))
    """,
    "closure over a function": """
        f = (lambda g: njit(lambda x: INNER(x) + g()))(njit(lambda: $K))
    """,
    "default": "g = njit(lambda x, k=$K: x + k)\nf = njit(lambda x: g(INNER(x)))",
    "locals": """
        @njit(locals={"y": types.float$32|64$})
        def f(x):
            y = 0.1
            return INNER(x) + y
    """,
    "error model": """
        g = njit(error_model="$numpy|python$")(lambda x: 1.0 / x)
        @njit
        def f(x):
            y = INNER(x)
            try:
                g(0.0)
            except Exception:
                y += 1
            return y
    """,
    "declared signature": """
        g = njit("$i8|f8$(f8)")(lambda x: x)
        f = njit(lambda x: INNER(x) + g(1.5))
    """,
    "inlined": "G = $K\nf = njit(inline='always')(lambda x: INNER(x) + G)",
    "function as an argument": """
        g, apply = njit(lambda: $K), njit(lambda h: h())
        G = apply(g)
        f = njit(lambda x: INNER(x) + G)
    """,
    "recursion": """
        @njit
        def g(n):
            return $K if n < 1 else 2 * g(n - 1)
        f = njit(lambda x: INNER(x) + g(3))
    """,
    "declared recursion": """
        @njit("i8(i8)")
        def g(n):
            return $K if n < 1 else 2 * g(n - 1)
        f = njit(lambda x: INNER(x) + g(3))
    """,
    "mutual recursion": """
        @njit
        def g(n):
            if n < 1:
                return 1
            return 2 * h(n - 1)
        @njit
        def h(n):
            if n < 1:
                return 1
            return $K + g(n - 1)
        f = njit(lambda x: INNER(x) + g(4))
    """,
    "generator": """
        @njit
        def g():
            yield 1
            yield $K
        @njit
        def f(x):
            y = INNER(x)
            for each in g():
                y += each
            return y
    """,
    "parallel": """
        @njit(parallel=True)
        def g(n):
            total = 0
            for i in numba.prange(n):
                total += i * $K
            return total
        f = njit(lambda x: INNER(x) + g(10))
    """,
    "register_jitable": "G = $K\nf = register_jitable(lambda x: INNER(x) + G)",
    "overload": """
        def f(x): ...
        @overload(f)
        def _(x):
            k = SETTINGS["k"]
            return lambda x: INNER(x) + k
        SETTINGS = {"k": $K}
    """,
    "object read by an overload": """
        class Settings:
            def __init__(self):
                self.k = $K
        settings = Settings()
        def f(x): ...
        @overload(f)
        def _(x):
            k = settings.k
            return lambda x: INNER(x) + k
    """,
    "intrinsic": """
        @intrinsic
        def g(context):
            return types.intp(), lambda context, *_: context.get_constant(types.intp, $K)
        f = njit(lambda x: INNER(x) + g())
    """,
    "intrinsic with hidden state": """
        SETTINGS = {"k": 0}
        @intrinsic
        def g(context):
            emit = lambda context, *_: context.get_constant(types.intp, SETTINGS["k"] + data.VALUE)
            return types.intp(), emit
        f = njit(lambda x: INNER(x) + g())
    """,
    "lower_builtin": """
        def g(): ...
        type_callable(g)(lambda context: lambda: types.intp)
        lower_builtin(g)(lambda context, *_: context.get_constant(types.intp, $K))
        f = njit(lambda x: INNER(x) + g())
    """,
    "vectorize": """
        g = numba.vectorize(["f8(f8)"])(lambda x: x + $K)
        f = njit(lambda x: g(INNER(x)))
    """,
    "dynamic vectorize": "g = numba.vectorize(lambda x: x + $K)\nf = njit(lambda x: g(INNER(x)))",
    "guvectorize": """
        @numba.guvectorize(["f8[:], f8[:]"], "(n)->(n)", nopython=True)
        def g(values, out):
            out[0] = values[0] + $K
        G = g(np.ones(1))[0]
        f = njit(lambda x: INNER(x) + G)
    """,
    "cfunc": """
        G = numba.cfunc("f8(f8)")(lambda x: x + $K).ctypes(1.0)
        f = njit(lambda x: INNER(x) + G)
    """,
    "stencil": """
        G = $K
        g = numba.stencil(lambda a: a[-1] + G)
        G = 0
        f = njit(lambda x: INNER(x) + g(np.ones(3))[1])
    """,
    "jitclass": """
        @jitclass([("a", types.float64)])
        class C:
            def __init__(self):
                self.a = 1.0
            def get(self):
                return self.a + $K
        f = njit(lambda x: INNER(x) + C().get())
    """,
    "structref": """
        @structref.register
        class Kind(types.StructRef): ...
        class Proxy(structref.StructRefProxy): ...
        structref.define_proxy(Proxy, Kind, ["a"])
        overload_method(Kind, "get")(lambda self: lambda self: self.a + $K)
        f = njit(lambda x: INNER(x) + Proxy(1.0).get())
    """,
    "type of one's own": """
        class Kind(types.Type): ...
        kind = Kind("$NAME")
        @register_model(Kind)
        class Model(models.StructModel):
            def __init__(self, manager, kind):
                super().__init__(manager, kind, [("a", types.int8), ("b", types.int8)])
        make_attribute_wrapper(Kind, "$a|b$", "value")
        @intrinsic
        def g(context):
            return kind(), lambda context, *_: context.get_value_type(kind)([1, 2])
        f = njit(lambda x: INNER(x) + g().value)
    """,
    "C function": """
        import ctypes, ctypes.util
        g = getattr(ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase"), "$sin|cos$")
        g.argtypes, g.restype = [ctypes.c_double], ctypes.c_double
        f = njit(lambda x: INNER(x) + g(1.0))
    """,
    "call of a cfunc": """
        g = numba.cfunc("f8(f8)")(lambda x: x + $K)
        f = njit(lambda x: g(INNER(x)))
    """,
    "large array": "A = np.full(200_000, $K)\nf = njit(lambda x: INNER(x) + A[1000])",
    "closures over strided arrays": """
        make = lambda table: njit(lambda x: x + table[1])
        A, B = np.full(9, 1)[::2], np.full(9, $K)[::2]
        a, b = make(A), make(B)
        f = njit(lambda x: a(INNER(x)) + 10 * b(0.0))
    """,
    "function that is passed on": """
        @njit
        def g(h, n):
            if n < 1:
                return h()
            return g(h, n - 1) + g(h, n - 2)
        h = njit(lambda: $K)
        f = njit(lambda x: INNER(x) + g(h, int(x)))
    """,
    "instance that is returned": """
        @jitclass([("a", types.float64)])
        class C:
            def __init__(self):
                self.a = $K
        G = C().a
        f = njit(lambda x: INNER(x) + G)
    """,
    "threads": "f = njit(lambda x: INNER(x) + (numba.get_num_threads() > 0) * $K)",
    "objmode": """
        def g():
            return $K
        @njit
        def f(x):
            with numba.objmode(k="i8"):
                k = g()
            return INNER(x) + k
    """,
    "Numba's library": "f = njit(lambda x: INNER(x) + np.full(3, 1.5).cumsum()[2] * $K)",
    "inside Numba's library": """
        G = $K
        @overload(np.isnan, target="cpu")
        def _(x):
            if x == types.float32:
                return lambda x: x == G
        f = njit(lambda x: INNER(x) + np.nansum(np.arange(20, dtype=np.float32)))
    """,
    "method of a built-in type": """
        overload_method(types.Float, "$NAME")(lambda x: lambda x: x + data.VALUE)
        f = njit(lambda x: INNER(x).$NAME())
    """,
    "operator of a built-in type": """
        @overload(operator.matmul)
        def _(a, b):
            if isinstance(a, types.Float) and getattr(b, "literal_value", 0) == "$NAME":
                return lambda a, b: a + $K
        f = njit(lambda x: INNER(x) @ "$NAME")
    """,
}
# Programs with one of these are compiled each time.
NEVER_CACHED = {"mutual recursion"}
# For the links that read state as they are compiled, a statement that changes it to `k`.
STATE = {
    "global": "link.G = k",
    "module attribute": "link.data.VALUE = k",
    "module in a variable": "link.data.VALUE = k",
    "array": "link.A[1000] = k",
    "large array": "link.A[1000] = k",
    "closures over strided arrays": "link.B[1] = k",
    "nested code": "link.G = k",
    "inlined": "link.G = k",
    "register_jitable": "link.G = k",
    "overload": "link.SETTINGS['k'] = k",
    "intrinsic with hidden state": "link.SETTINGS['k'] = k",
    "object read by an overload": "link.settings.k = k",
    "method of a built-in type": "link.data.VALUE = k",
}


def write_program(folder, kinds, numbers):
    """A package whose `main.f` runs through a link of each kind."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    files = {"__init__": "", "link0": "import numba\nf = numba.njit(lambda x: x)\n"}
    for index, (kind, number) in enumerate(zip(kinds, numbers, strict=True), 1):
        name = f"link{index}"
        text = textwrap.dedent(LINKS[kind]).replace("$K", str(number))
        text = text.replace("$NAME", f"{folder.name}_{name}")
        text = re.sub(r"\$(.*?)\|(.*?)\$", rf"\{2 - number % 2}", text)
        files[name] = PRELUDE.format(previous=f"link{index - 1}", name=name) + text
        files[f"{name}_data"] = f"VALUE = {number if 'data' in text else 0}\n"
    files["main"] = f"import numba\nfrom . import {name}\nf = numba.njit(lambda x: {name}.f(x))\n"
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
