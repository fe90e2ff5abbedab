"""Programs whose answer follows a knob, `K`, by a way that no look at their code would find.

Each must print the same with the cache as without it, for each value, and hit for one it has seen.
"""

import textwrap

import pytest
from support import STOCK, thorough, write

PRELUDE = """
import dataclasses, functools, logging, operator, warnings
from numba import types
from numba.extending import *
from numba.extending import overload, overload_attribute, overload_method, register_jitable
K = int(os.environ["K"])
"""
OVERLOAD = """
def g(): ...
@overload(g, inline={inline!r})
def _():
    k = {reading}
    return lambda: k
print(njit(lambda: g())())
"""
STATES = {
    "the environment": ("", "int(os.environ['K'])"),
    "an lru_cache": ("box = functools.cache(list)\nbox().append(K)", "box()[0]"),
    "a logger": ("log = logging.getLogger('a')\nlog.setLevel(K)", "log.level"),
    "an enum's member": ("E = enum.Enum('E', 'A')\nE.A.extra = K", "E.A.extra"),
    "subclasses": (
        "class Base: ...\nkept = [type('C', (Base,), {}) for _ in range(K)]",
        "len(Base.__subclasses__())",
    ),
    "a field's metadata": (
        "D = dataclasses.make_dataclass('D', [('a', int, dataclasses.field(metadata={'k': K}))])",
        "dataclasses.fields(D)[0].metadata['k']",
    ),
    "NumPy's errors": ("np.seterr(over=['warn', 'ignore'][K - 1])", "len(np.geterr()['over'])"),
    "an import": ("", "__import__('knob').K"),
}
INTRINSIC = """
@intrinsic
def g(_):
    return types.intp(), lambda context, *_: context.get_constant(types.intp, {reading})
print(njit(lambda: g())())
"""
HIDDEN_STATES = {
    "a member's private attribute": ("E = enum.Enum('E', 'A')\nE.A._k = K", "E.A._k"),
    "a table on an enum": ("E = enum.Enum('E', 'A')\nE.COST = {'A': K}", "E.COST['A']"),
    "a tuple under a special name": ("class C: __layout__ = (K,)", "C.__layout__[0]"),
    "a namedtuple's class": ("P = collections.namedtuple('P', 'a', defaults=[K])", "P().a"),
    "a namedtuple's property": (
        "class P(collections.namedtuple('P', 'a')):\n k = property(lambda _: K)",
        "P(0).k",
    ),
    "a namedtuple's extra": (
        "class P(collections.namedtuple('P', 'a')): ...\np = P(0)\np.k = K",
        "p.k",
    ),
    "a dtype's metadata": ("D = np.dtype('f8', metadata={'k': K})", "D.metadata['k']"),
    "a defaultdict": ("D = collections.defaultdict(lambda: K)", "D.copy()[0]"),
    "a type's private field": (
        "class T(types.Type): ...\nt = T('t')\nt._depth = K",
        "t._depth",
    ),
    "a metaclass": ("C = type('Meta', (type,), {'k': K})('C', (), {})", "C.k"),
    "a function's new name": ("def h(): ...\nh.__name__ = 'h' * K", "len(h.__name__)"),
}
PROGRAMS = {
    **{
        f"an overload reads {name}": setup + OVERLOAD.format(reading=reading, inline="never")
        for name, (setup, reading) in STATES.items()
    },
    "an inlined overload": OVERLOAD.format(reading="int(os.environ['K'])", inline="always"),
    "two formulas under NumPy's name": """
        for text in ("sin(x)", f"x**2 + {K}"):
            print(njit(eval("lambda x: " + text, dict(vars(np))))(2.0))
    """,
    "a module named like a namedtuple's": """
        import namedtuple_utils
        print(njit(lambda: namedtuple_utils.g())())
    """,
    "a value added to NumPy": "np.knob = K\nprint(njit(lambda: np.knob)())",
    "options in a dict": """
        warnings.simplefilter("ignore")  # A compile warns that nothing is parallel.
        @njit(parallel={"prange": K == 1})
        def f(n):
            last = 0
            for i in numba.prange(n):
                last += numba.get_thread_id() * 0 + 1
            return last
        f(4), f(np.int32(4))
        print(["do_scheduling" in code for code in f.inspect_llvm().values()])
    """,
    "a wrapper that Numba takes for a jitted function": """
        one, two = njit(lambda: 1), njit(lambda: 2)
        one.__qualname__, two.__qualname__ = "one", "two"
        class Wrapper:
            _numba_type_ = numba.typeof([one, two][K - 1])
        g = Wrapper()
        print(njit(lambda: g())())
    """,
    "an inner function raises a class's attribute": """
        class Errors:
            Bad = [KeyError, ValueError][K - 1]
        @njit
        def f(x):
            def check():
                if x:
                    raise Errors.Bad
            check()
        try: f(1)
        except Exception as error: print(repr(error))
    """,
    "a module that is passed": """
        import knob
        g = njit(lambda params, x: params.K + x)
        print(njit(lambda x: g(knob, x))(1))
        knob.K += 10
        print(njit(lambda x: g(knob, x))(1.0), njit(lambda x: -g(knob, x))(1))
    """,
    "a helper's global changes between two callers": """
        G = K
        helper = register_jitable(lambda x: x + G)
        print(njit(lambda x: helper(x))(100))
        G = 7
        print(njit(lambda x: +helper(x))(100))
    """,
    "an inlined overload first typed with the cache off": """
        G = K
        def g(): ...
        overload(g, inline="always")(lambda: lambda: G)
        with numbaconf.override(cache={"mode": "off"}):
            print(njit(lambda: g())())
        G = 5
        print(njit(lambda: +g())())
    """,
    "an inlined function's global changes": """
        G = 7
        g = njit(inline="always")(lambda: G)
        print(njit(lambda: g())())
        G = K
        print(njit(lambda: +g())())
    """,
    "an overload takes over a call": """
        if K == 2:
            overload(np.sum, target="cpu")(lambda a: lambda a: -1.0)
        print(njit(lambda a: np.sum(a))(np.ones(2)))
    """,
    "an overload takes over a call inside Numba": """
        @overload(np.isnan, target="cpu")
        def _(x):
            if os.environ["K"] == "2":
                return lambda x: True
        print(njit(lambda a: np.nansum(a))(np.ones(2)))
    """,
    "an overload takes over an attribute": """
        if K == 2:
            overload_attribute(types.Complex, "real", target="cpu")(lambda z: lambda z: 9)
        print(njit(lambda z: z.real)(1j))
    """,
    "an overload takes over an index": """
        if K == 2:
            @numba.core.typing.templates.infer
            class Item(numba.core.typing.templates.AbstractTemplate):
                key = "static_getitem"
                def generic(self, args, kws):
                    if isinstance(args[0], types.UnicodeType):
                        return types.intp(args[0], types.literal(args[1]))
            lower_builtin("static_getitem", types.UnicodeType, types.Any)(
                lambda context, *_: context.get_constant(types.intp, 3)
            )
        print(njit(lambda s: s[0])("a"))
    """,
    "a lowering takes over a call": """
        if K == 2:
            seven = lambda context, *_: context.get_constant(types.float64, 7)
            lower_builtin(abs, types.float64)(seven)
        print(njit(lambda x: abs(x))(1.0))
    """,
    "an intrinsic's typing": """
        @intrinsic
        def g(context):
            k = int(os.environ["K"])
            return types.intp(), lambda context, *_: context.get_constant(types.intp, k)
        print(njit(lambda: g())())
    """,
    "a method's typing": """
        from numba.core.typing.templates import AttributeTemplate, bound_function, infer_getattr
        @infer_getattr
        class Methods(AttributeTemplate):
            key = types.Float
            @bound_function("float.narrow")
            def resolve_narrow(self, x, args, kws):
                return (types.int8 if os.environ["K"] == "1" else types.int16)()
        @lower_builtin("float.narrow", types.Float)
        def _(context, builder, signature, arguments):
            return context.get_constant(signature.return_type, 300)
        print(njit(lambda x: x.narrow())(1.0))
    """,
    "a ufunc's other loop": """
        u = numba.vectorize(["f4(f4)", "f8(f8)"][K - 1 :])(lambda x: x / 3)
        print(njit(lambda x: np.float64(u(x)))(np.float32(1)))
    """,
    "a callee's other signature": """
        g = njit(["f4(f4)", "f8(f8)"][K - 1 :])(lambda x: x)
        print(njit(lambda x: g(x) == 16777217)(np.int32(16777217)), g.signatures)
    """,
    "a callee that is passed as a value": """
        a, b = njit("i8()")(lambda: K), njit("i8()")(lambda: 5)
        call = njit(lambda function: function())
        print(call(a), call(b))
    """,
    "a type for an objmode block": """
        kind, calls = [types.int8, types.int16][K - 1], []
        @njit
        def f():
            with numba.objmode(y=kind):
                calls.append(K)
                y = 300
            return y
        print(f(), calls)
    """,
    "an array in an objmode block": """
        def make(out):
            @njit
            def f():
                with numba.objmode():
                    out[0] += K
            return f
        out = np.zeros(1)
        make(out)()
        print(out)
    """,
    "object mode": """
        seen = []
        numba.jit(forceobj=True, looplift=False)(lambda x: seen.append(x + K))(1)
        print(seen)
    """,
    "a dynamic exception of the script's": """
        class Failure(Exception): ...
        @njit
        def f(x): raise Failure(x + K)
        try:
            f(1)
        except Failure as error:
            print(error)
    """,
    "a literal argument": """
        g = njit(lambda n: numba.literally(n) + K)
        print(njit(lambda: g(3))())
    """,
}
# Rarer ways, which only a thorough run tries.
RARER = {
    "the order of a method's parameters": """
        typers = [lambda a, x, y: lambda a, x, y: x - y, lambda a, y, x: lambda a, x, y: x - y]
        overload_method(types.Array, "gap", strict=False)(typers[K - 1])
        print(njit(lambda a: a.gap(x=5, y=1))(np.ones(1)))
    """,
    "a setter on an array": """
        overload_attribute(types.Array, "first")(lambda a: lambda a: a[0])
        @lower_setattr(types.Array, "first")
        def _(context, builder, signature, arguments):
            array = context.make_array(signature.args[0])(context, builder, arguments[0])
            builder.store(context.get_constant(types.float64, K), array.data)
        @njit
        def f(a): a.first = 5.0
        f(a := np.zeros(1))
        print(a)
    """,
    "a type for a class of the standard library's": """
        import decimal
        kind = types.NumberClass([types.float64, types.float32][K - 1])
        numba.core.typing.templates.infer_global(decimal.Decimal, kind)
        print(njit(lambda x: decimal.Decimal(x))(0.1))
    """,
    "one objmode block, decorated twice": """
        def f():
            with numba.objmode():
                print(K)
        njit(f)(), njit(f)()
    """,
    "defaults that equal no copy of themselves": """
        @njit
        def g(x, weights=np.ones(2), fill=np.nan): return x + weights[0] + np.isnan(fill)
        print(g(K), g(K), njit(lambda x: g(x))(K), len(g.signatures))
    """,
    "a lazy module": """
        lazy, ON = type(os)("lazy"), False
        def load(name):
            if name == "fast":
                print("looked at")
                raise ImportError(name)
            if name != "K":
                raise AttributeError(name)
            return K
        lazy.__getattr__ = load
        print(njit(lambda: lazy.fast() if ON else lazy.K)())
    """,
    "a class that a reload has replaced": """
        import importlib, knob
        Colour, same = knob.Colour, njit(lambda x: x)
        if K == 2:
            importlib.reload(knob)
        print(K, same(Colour.RED) is Colour.RED)
    """,
    "an array that may not be written": """
        import knob
        knob.A = np.ones(1)
        knob.A.flags.writeable = K == 1
        print(njit(lambda: knob.A)().flags.writeable)
    """,
    "a type that an objmode block names in text": """
        numba.core.types.mine = [types.float32, types.float64][K - 1]
        @njit
        def f():
            with numba.objmode(y="mine"):
                y = 0.1
            return y
        print(f())
    """,
    "a record in object mode": """
        def make(record):
            def f(): record["a"] = K
            return numba.jit(f, forceobj=True)
        records = np.zeros(1, [("a", "i8")])
        make(records[0])()
        print(records)
    """,
    "a class's attribute in an intrinsic": """
        class Sizes:
            __width__ = K
        @intrinsic
        def g(context):
            return types.intp(), lambda c, *_: c.get_constant(types.intp, Sizes.__width__)
        print(njit(lambda: g())())
    """,
    "a lambda that is passed on": """
        apply = njit(lambda function, x: function(x))
        @njit
        def f(x):
            step = 3
            return apply(lambda v: v * K + step, x), apply(lambda v: -v, x)
        print(f(1))
    """,
    "a stencil inside a function": """
        print(njit(lambda a: numba.stencil(lambda b: b[0] * K)(a))(np.ones(2)))
    """,
    "an attribute that Numba looked for on behalf of an earlier caller": """
        if K == 2:
            overload_attribute(types.Array, "unit")(lambda a: lambda a: 5)
        for options in ({}, {"fastmath": True}):
            print(njit(**options)(lambda a: getattr(a, "unit", 0))(np.ones(1)))
    """,
    "getattr on a module of Python's": """
        import time
        time.knob = K
        print(njit(lambda: getattr(time, "knob"))())
    """,
    "a namedtuple with a constructor of its own": """
        class Km(collections.namedtuple("Km", "m")):
            def __new__(cls, km): return super().__new__(cls, km * 1000)
        def make(distance):
            def f():
                with numba.objmode():
                    print(distance.m)
            return njit(f)
        make(Km(K))()
    """,
    "a namedtuple's parameters": """
        class P(collections.namedtuple("P", "x y")):
            if K == 2:
                def __new__(cls, y, x): return super().__new__(cls, x, y)
        print(njit(lambda: P(x=1, y=2)[0])())
    """,
    "parameters that a wrapper claims": """
        @njit
        @functools.wraps((lambda a, b: 0) if K == 1 else (lambda b, a: 0))
        def f(a, b): return a - b
        print(f(5, 1))
    """,
    "a sentinel in object mode": """
        def make(sentinel):
            return numba.jit(lambda x: x is sentinel, forceobj=True)
        sentinel = tuple(range(2))
        print(K, make(sentinel)(sentinel))
    """,
    "an object that must not be looked at": """
        class Lazy:
            def __len__(self): print("looked at")
            def __call__(self): return K
        lazy = Lazy()
        @njit
        def f():
            with numba.objmode():
                print(lazy())
        f()
    """,
    "a generator as an argument": """
        @njit
        def count():
            yield K
        consume = njit(lambda items: next(items))
        print(njit(lambda: consume(count()))())
    """,
    "records with padding": """
        kind = np.dtype([("a", "i1"), ("b", "i8")], align=True)
        R = np.frombuffer(bytearray(os.urandom(16)), kind)
        R["a"], R["b"] = 1, K
        print(njit(lambda: R[0].b)())
    """,
    "the type that stands for one of Python's": """
        warnings.simplefilter("ignore")  # Numba 0.57 warns as it compiles isinstance().
        as_numba_type.register(float, [types.float64, types.float32][K - 1])
        print(njit(lambda x: isinstance(x, float))(1.0))
    """,
    "a stencil's neighborhood": """
        kernel = numba.stencil(lambda a: a[0])
        kernel.neighborhood = ((1 - K, K - 1),)
        print(njit(lambda a: kernel(a))(np.ones(3)))
    """,
    "a stencil's neighborhood, as a list": """
        kernel = numba.stencil(lambda a: a[0])
        kernel.neighborhood = [[1 - K, K - 1]]
        print(njit(lambda a: kernel(a))(np.ones(3)))
    """,
    "the neighborhood that a serial call leaves on a stencil": """
        @numba.stencil
        def kernel(a):
            unused = a[2]
            return a[1]
        if K == 2:
            njit(lambda a: kernel(a))(np.ones(4))
        print(njit(lambda a: kernel(a), parallel=True)(np.ones(4)), kernel.neighborhood)
    """,
    "the caller's global, which Numba gives to a reducer from another module": """
        from functools import reduce
        theirs = {"WEIGHT": 1}
        exec("def add(a, b): return a + b * WEIGHT", theirs)
        add, WEIGHT = njit(theirs["add"]), K
        print(njit(lambda a: reduce(add, a, 0.0), parallel=True)(np.ones(3)))
    """,
    "a float's subclass in the first of two inlined closures": """
        class Metres(float): ...
        scale = lambda k: njit(inline="always")(lambda x: k * x)
        a, b = scale(Metres(K)), scale(10.0)
        print(njit(lambda x: a(x) + b(x))(1.0))
    """,
    "a float's subclass that a module makes anew each time": """
        import knob
        class Metres(float): ...
        knob.__getattr__ = lambda name: Metres(K) if name == "G" else getattr(None, name)
        print(njit(lambda x: x * knob.G)(1.0))
    """,
    "Numba's quicksort, made with a comparison of one's own": """
        from numba.misc.quicksort import make_jit_quicksort
        sort = make_jit_quicksort(lt=lambda a, b: a > b if K == 1 else a < b).run_quicksort
        print(njit(lambda a: sort(a))(np.arange(3.0)))
    """,
    "an overload that returns one of Numba's": """
        from numba.np import arraymath
        def g(a): ...
        overload(g)(lambda a: (arraymath.np_ptp if K == 1 else arraymath.np_nanmean)(a))
        print(njit(lambda a: g(a))(np.arange(4.0) * 2))
    """,
    "a class's attribute that is called name, in an intrinsic": """
        class Settings: name = K
        @intrinsic
        def g(_):
            return types.intp(), lambda context, *_: context.get_constant(types.intp, Settings.name)
        print(njit(lambda: g())())
    """,
    "a field of Numba's own type that is given a name": """
        make_attribute_wrapper(types.Array, ["nitems", "itemsize"][K - 1], "mine")
        print(njit(lambda a: a.mine)(np.ones(3)))
    """,
    "a module that is not in sys.modules": """
        import importlib.util
        spec = importlib.util.spec_from_file_location("loose", "knob.py")
        spec.loader.exec_module(loose := importlib.util.module_from_spec(spec))
        print(njit(lambda: loose.K)())
    """,
    "a tuple that holds a member of a redefined enum": """
        for step in (1, 2):
            class Colour(enum.Enum): RED = K + step
            print(njit(lambda: (Colour.RED, 1.5))())
    """,
    "a structref whose type is made in a function": """
        from numba.experimental import structref
        def make():
            @structref.register
            class Kind(types.StructRef): ...
            class Proxy(structref.StructRefProxy): ...
            structref.define_proxy(Proxy, Kind, ["a"])
            return Proxy
        Box = make()
        print(njit(lambda: Box(K).a)())
    """,
    "a module that stands in for one of NumPy's": """
        warnings.simplefilter("ignore")
        shim = type(os)("shim")
        shim.rand = np.random.rand
        random = [np.random, shim][K - 1]
        f = njit(parallel=True)(lambda: random.rand(3))
        f()
        print(["do_scheduling" in code for code in f.inspect_llvm().values()])
    """,
    "globals that are made up": """
        class Globals(dict):
            def __missing__(self, name): return K
        print(njit(eval("lambda: ANY", Globals(__name__="__main__")))())
    """,
    "a typeof function for the items of a tuple": """
        if K == 2:
            typeof_impl.register(np.floating)(lambda *_: types.float64)
        G = ((np.float32(0.1), 1),)
        print(njit(lambda: G[0][0] * G[0][0])())
    """,
    "an intrinsic imports from its own package": """
        import knob, pathlib
        pathlib.Path("kit").mkdir(exist_ok=True)
        pathlib.Path("kit/knob.py").write_text(f"K = {K}")
        pathlib.Path("kit/__init__.py").write_text(
            "from . import knob\\ndef emit(context, _, signature, __):\\n"
            " from .knob import K\\n return context.get_constant(signature.return_type, K)")
        knob.K = 0
        from kit import emit
        g = intrinsic(lambda _: (types.intp(), emit))
        print(njit(lambda: g())())
    """,
    "an inlined function behind a proxy": """
        class Proxy:
            def __getattr__(self, name): return getattr(inlined, name)
        inlined, g = njit(inline="always")(lambda: K), Proxy()
        print(njit(lambda: g())())
    """,
    "one of Numba's own typeof functions is replaced": """
        njit(lambda: 0)()
        if K == 2:
            typeof_impl.register(float)(lambda *_: types.float32)
        print(njit(lambda: 0.1)())
    """,
    "a typeof function for a base class": """
        if K == 2:
            typeof_impl.register(np.floating)(lambda *_: types.float64)
        G = np.float32(0.1)
        print(njit(lambda: G * G)())
    """,
    "a function that borrows the name of one of NumPy's": """
        warnings.simplefilter("ignore")
        def g(a): ...
        overload(g)(lambda a: lambda a: -1.0)
        g.__name__, g.__module__ = ["mine", "sum"][K - 1], "numpy"
        print(njit(parallel=True)(lambda a: g(a))(np.ones(3)))
    """,
    **{
        f"an intrinsic reads {name}": setup + INTRINSIC.format(reading=reading)
        for name, (setup, reading) in HIDDEN_STATES.items()
    },
    "a type whose name looks like an address": """
        G = types.Opaque(f"grid10x{K}0")
        print(njit(lambda: str(G))())
    """,
}
PROGRAMS |= RARER
# Something in these is compiled on each start.
NOT_ALL_HITS = {
    "an inlined overload first typed with the cache off",
    "a float's subclass in the first of two inlined closures",
    "a float's subclass that a module makes anew each time",
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[thorough] if name in RARER else []) for name in PROGRAMS]
)
def test_the_answer_follows_the_knob(start, name):
    code = PRELUDE + textwrap.dedent(PROGRAMS[name])

    def run(knob, mode="all"):
        write(f"import enum\nK = {knob}\nclass Colour(enum.Enum): RED = 1", "knob.py")
        write(f"import numba\ng = numba.njit(lambda: {knob})", "namedtuple_utils.py")
        return start(code, mode, K=str(knob))

    uncached = {knob: run(knob, STOCK)[:2] for knob in (1, 2)}
    assert uncached[1] != uncached[2]
    runs = [run(knob) for knob in (1, 2, 1, 2)]
    assert [each[:2] for each in runs] == [uncached[knob] for knob in (1, 2, 1, 2)]
    if name not in NOT_ALL_HITS:
        assert runs[2].outcomes == runs[3].outcomes == {"hit"}, runs[2].lookups + runs[3].lookups


@pytest.mark.parametrize(
    "extension",
    [
        "overload(operator.mul)(lambda a, b: None if os.getpid() else lambda a, b: 0)",
        "overload(operator.mul, target='cpu')(lambda a, b: None)",
        "overload(np.sum, target='cpu')(lambda a: lambda a: 0)",
        "overload_method(types.Integer, 'other')(lambda x: lambda x: os.getpid())",
        "class Own(types.Type): ...\nlower_builtin(operator.mul, Own, Own)(lambda *_: os.getpid())",
    ],
)
def test_an_extension_that_cannot_take_over_causes_no_miss(start, extension):
    square = "\nP = collections.namedtuple('P', 'a')\nprint(njit(lambda p: p.a * p[0])(P(3)))"
    start(PRELUDE + square, K="1")
    run = start(PRELUDE + extension + square, K="1")
    assert (run.out, run.outcomes) == ("9", {"hit"})


def test_an_overload_that_stands_behind_numbas_causes_no_miss(start):
    code = "\nprint(njit(lambda x: abs(x))(-2))"
    start(PRELUDE + code, K="1")
    run = start(PRELUDE + "overload(abs)(lambda x: lambda x: 0)" + code, K="1")
    assert (run.out, run.outcomes) == ("2", {"hit"})


def test_an_offer_whose_types_hold_each_other(start):
    code = """
overload(len, target="cpu")(lambda x: None)
print(njit(lambda: sum([key for key in {1: 2}.keys()]) + len((1,)))())
"""
    start(PRELUDE + code, K="1")
    assert start(K="1").outcomes == {"hit"}


def test_a_ufuncs_number_of_inputs(start):
    code = "u = numba.vectorize(lambda {}: 0)\nprint(njit(lambda: u.nin)() if NEW else u.nin)"
    code = "NEW = numba.version_info.short >= (0, 59)\n" + code
    assert [start(code.format(names)).out for names in ("a", "a, b")] == ["1", "2"]


def test_a_callee_that_has_come_to_call_its_caller(start):
    code = """
        import knob
        from knob import odd
        @njit
        def even(n):
            if n == 0:
                return True
            return odd(n - 1)
        knob.even = even
        print(even(4), even(3))
    """
    write("import numba\n@numba.njit\ndef odd(n):\n    return False", "knob.py")
    assert start(code).out == "False False"
    odd = "def odd(n):\n    if n == 0:\n        return False\n    return via(n - 1)\n"
    odd += "via = numba.njit(lambda n: even(n))"  # Up to Numba 0.60, `odd` remembers its failure.
    write(f"import numba\n@numba.njit\n{odd}", "knob.py")
    run = start()
    assert (run.out, run.err) == ("True False", "")
    assert "a recursion that begins in __main__.even" in run.reason("even")


def test_a_skipped_callee_that_has_come_to_call_its_caller(start):
    code = """
        import knob
        from knob import step
        @njit
        def down(n):
            if n == 0:
                return 0
            return step(n - 1)
        knob.down = down
        print(down(4))
    """
    write("import numba\nstep = numba.njit(lambda n: 7)", "knob.py")
    assert start(code).out == "7"
    write("import numba\nstep = numba.njit(lambda n: down(n) + 1)", "knob.py")
    write("cache: {skip: [knob]}")
    assert start().out == "4"


@pytest.mark.parametrize(
    ("overloads", "use"),
    [
        (["overload_method(types.Array, 'mean')"], "a.mean()"),
        (["overload_attribute(types.Array, 'size')"], "a.size"),
        (["overload_method(types.Array, 'own')"] * 2, "a.own()"),
        (["overload_attribute(types.Array, 'own')"] * 2, "a.own"),
    ],
)
def test_a_later_overload_of_an_attribute_gives_the_code(start, overloads, use):
    """Numba types an attribute by the first that was registered, and lowers it by the last."""
    *earlier, last = overloads
    lines = [
        "njit(lambda: 0)()",
        *(f"{each}(lambda a: lambda a: a[0])" for each in earlier),
        f"if K > 1: {last}(lambda a: lambda a: K * a[0])",
        f"print(int(njit(lambda a: {use})(np.ones(1, {'int' if 'size' in use else 'float'}))))",
    ]
    runs = [start(PRELUDE + "\n".join(lines), K=knob) for knob in "123123"]
    assert [each.out for each in runs] == list("123123")
    assert set().union(*(each.outcomes for each in runs[3:])) == {"hit"}


CHOICE = """
warnings.simplefilter("ignore")
jit = njit("f8(f8)") if K == 1 else njit
square, double = jit(lambda x: x * x), jit(lambda x: x + x)
if K == 3:
    square(1.0), double(1.0)
try: print(njit(lambda x, c: (square if c else double)(x))(3, True), *square.signatures)
except Exception as error: print(type(error).__name__)
"""


def test_a_choice_between_functions_follows_their_signatures(start):
    plain = {knob: start(PRELUDE + CHOICE, mode=STOCK, K=knob).out for knob in "123"}
    assert len(set(plain.values())) == 3
    runs = [start(K=knob) for knob in "12312"]
    assert [each.out for each in runs] == [plain[knob] for knob in "12312"]
    assert runs[3].outcomes == runs[4].outcomes == {"hit"}


CALLER = """
def g(): ...
@overload(g)
def _():
    caller = numba.core.registry.cpu_target.typing_context.callstack[0]
    k = len(caller.{})
    return lambda: k
@njit
def seven__(x): return g()
print(seven__(1))
"""


def test_an_overload_sees_its_caller(twice):
    run = twice(PRELUDE + CALLER.format("func_id.func_name"), K="1")
    assert (run.out, run.outcomes) == ("7", {"hit"})


def test_an_overload_sees_its_callers_types(twice):
    assert twice(PRELUDE + CALLER.format("typeinfer.arg_names"), ["seven__"], K="1").out == "1"


def test_an_overload_with_a_cost_model_hits(twice):
    code = """
def g(x): ...
overload(g, inline=lambda *_: K == 1)(lambda x: lambda x: np.ones(x).sum())
print(njit(lambda: g(3))())
"""
    twice(PRELUDE + code, K="1")


def test_an_extension_may_call_numba_with_keywords(twice):
    code = """
double = njit(lambda x: 2 * x)
@intrinsic
def g(typer, x):
    signature = numba.typeof(double).get_call_type(context=typer, args=(x,), kws={})
    typer.resolve_function_type(func="getiter", args=(types.float64[:],), kws=None)
    def emit(context, builder, _, arguments):
        compiled = double.get_compile_result(sig=signature)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, arguments)
    return signature, emit
print(njit(lambda x: g(x))(4))
"""
    assert twice(PRELUDE + code, K="1").out == "8"


def test_a_hit_imports_no_module_that_only_an_earlier_run_used(start):
    code = "from experiments import {} as given\nprint(njit(lambda: given.STEP)())"
    for name in ("first", "second"):
        write(f"print({name!r})\nSTEP = 5", f"experiments/{name}.py")
    start(code.format("first"))
    run = start(code.format("second"))
    assert run.out == "second\n5"


def test_loading_imports_no_package_that_the_program_has_not(start):
    write("print('imported')\nclass Kind: ...", "elsewhere.py")
    code = """
        import sys, elsewhere
        from numbaconf.cache.serialize.pickling import Known
        from numbaconf.cache.errors import Unusable
        stored = [Known().dumps(each) for each in (elsewhere, elsewhere.Kind)]
        del sys.modules["elsewhere"]
        for each in stored:
            try: Known().loads(each)
            except Unusable: print("refused")
    """
    assert start(code).out.split() == ["imported", "refused", "refused"]


def test_an_intrinsic_that_takes_the_address_of_an_array_gets_this_runs(start):
    code = """
        A = np.zeros(10)[int(os.environ["K"]) :]
        @intrinsic
        def address(_):
            return types.intp(), lambda c, *_: c.get_constant(types.intp, A.ctypes.data)
        print(njit(lambda: address())() == A.ctypes.data)
    """
    assert [start(PRELUDE + textwrap.dedent(code), K=k).out for k in "12"] == ["True"] * 2


def test_an_intrinsics_default_that_is_not_plain_is_not_stored(start):
    code = """
@intrinsic
def advance(_, x, step=type("Metres", (float,), {})(K)):
    return types.float64(x, x), lambda context, builder, _, arguments: builder.fadd(*arguments)
print(njit(lambda x: advance(x))(0.0))
"""
    runs = [start(PRELUDE + code, K=knob) for knob in "12"]
    assert [each.out for each in runs] == ["1.0", "2.0"]
    assert "a Metres" in runs[1].reason("<lambda>")


def test_identical_functions_do_not_share_the_dtype_that_they_return(twice):
    code = """
        def make():
            row = np.dtype([("a", "f8")])
            return njit(lambda: np.zeros(1, row))
        make()().dtype.names = ("x",)
        print(*make()().dtype.names)
    """
    assert twice(code, compiles=["<lambda>"]).out == "a"


def test_identical_functions_that_return_plain_arrays_all_hit(twice):
    code = """
        for _ in range(3):
            print(repr(njit(lambda n: (np.arange(n), np.zeros(1, np.float32)))(2)))
            __import__("gc").collect()
    """
    twice(code)


def test_an_extension_gets_its_own_list_as_it_runs(twice):
    code = """
LOG = []
@intrinsic
def log(_):
    def emit(context, builder, *_):
        python, objects = context.get_python_api(builder), context.get_env_manager(builder)
        python.list_append(objects.read_const(objects.add_const(LOG)), python.make_none())
    return types.none(), emit
njit(lambda: log())()
print(len(LOG))
"""
    assert twice(PRELUDE + code, K="1").out == "1"


def test_an_intrinsics_helper_may_name_linear_algebra(twice):
    code = """
@intrinsic
def g(_):
    def emit(context, builder, *call):
        helper = (lambda: np.linalg.norm(np.ones(4))) if K == 2 else (lambda: 2.0)
        return context.compile_internal(builder, helper, *call)
    return types.float64(), emit
print(njit(lambda: g())())
"""
    twice(PRELUDE + code, K="1")


NESTED = """
@register_jitable(parallel=True)
def count(n):
    total = 0
    for i in numba.prange(n):
        total += 1
    return total
@njit(parallel=True)
def nested(n):
    total = 0
    for i in numba.prange(n):
        total += count(n)
    return total
direct = njit(error_model="numpy")(lambda n: count(n))
warnings.simplefilter("ignore")
print([direct, nested][K - 1](1000))
"""


def test_a_parallel_helper_is_serial_in_a_parallel_loop(start):
    """The workqueue layer ends the process if one parallel loop starts inside another."""
    threads = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    runs = [start(PRELUDE + NESTED, K=knob, **threads) for knob in "1212"]
    assert [each.out for each in runs] == ["1000", "1000000"] * 2
    assert runs[2].outcomes == runs[3].outcomes == {"hit"}


@pytest.mark.parametrize(
    "value", ["np.nan", "range(3)", "np.float32(1)", "type('Length', (np.float64,), {})(1)"]
)
def test_object_mode_gets_an_outer_variable_itself(twice, value):
    code = f"""
        def make(value):
            held = [value]
            @njit
            def f():
                with numba.objmode(is_itself="boolean"):
                    is_itself = held[0] is value
                return is_itself
            return f
        print(make({value})())
    """
    assert twice(code).out == "True"


def test_an_objmode_block_hits_in_the_process_that_stored_it(start):
    code = """
        def f():
            with numba.objmode():
                print(1)
        njit(f)(), njit(f)()
    """
    assert start(code).outcome("f") == "hit"
