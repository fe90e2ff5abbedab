"""Code that only a whole compile can run is known by all that it reaches, or is not cached."""

import sys
import textwrap
from types import ModuleType

import pytest
from support import STOCK, write

from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.introspection import Unrunnable, behaviour_of
from numbaconf.cache.keys.fingerprint import fingerprint

HEAD = """\
import ast, collections, dataclasses, enum, functools, logging, re, sys, threading, numba
from numba import types
from numba.core import compiler_machinery
module = sys.modules["package"]
"""
# In each, the result of `get` depends on K.
SEEN = {
    "a base class": "class A:\n k = K\nclass B(A): ...\nget = lambda: B.k",
    "a metaclass": "class M(type):\n k = K\nclass A(metaclass=M): ...\nget = lambda: A.k",
    "the package of an import": "module.k = K\ndef get():\n import package.sub\n return package.k",
    "a method that Python names": """
        class Visitor(ast.NodeVisitor):
            def visit_Pass(self, node, k=K): return k
        get = lambda: Visitor().visit(ast.Pass())
    """,
    "a module's computed name": "module.k1 = K\nget = lambda: getattr(module, 'k' + str(1))",
    "a type's computed name": "class T(types.Type):\n k1 = K\nget = lambda: vars(T)['k' + str(1)]",
    "a type's constructor": """
        class T(types.Type):
            def __init__(self, k=K): super().__init__(str(k))
        get = lambda: T().name
    """,
    "a module's __getattr__": "module.__getattr__ = lambda _, k=K: k\nget = lambda m=module: m.k",
    "a cache's results": "S = [K]\nget = functools.cache(lambda: S.pop())\nget()",
    "a bounded cache's results": "S = [K]\nget = functools.lru_cache(lambda: S.pop())\nget()",
    "a logger's level": """
        L = logging.Logger("package", 10 * K)
        get = lambda: L.isEnabledFor(10)
    """,
    "a field's metadata": """
        @dataclasses.dataclass
        class A:
            a: int = dataclasses.field(metadata={"k": K})
        get = lambda: dataclasses.fields(A)[0].metadata["k"]
    """,
    "an annotation": "def f(x: K): ...\nget = lambda: f.__annotations__['x']",
    "an attribute of a member": "E = enum.Enum('E', 'A')\nE.A.k = K\nget = lambda: E.A.k",
    "an attribute of a jitted function": "f = numba.njit(lambda: 0)\nf.k = K\nget = lambda: f.k",
    "what pickling leaves out": """
        class A(list):
            __slots__ = ("k",)
            def __reduce__(self): return A, ()
        a = A()
        a.k = K
        get = lambda: a.k
    """,
    "a pattern": "P = re.compile('a' * K)\nget = lambda: len(P.pattern)",
    "a value behind a lock": "L = threading.Lock()\ndef get(k=K):\n with L: return k",
}
UNSEEN = {
    "import codecs\nget = lambda: codecs.open('knob')": "may call codecs.open",
    "import decimal\nget = lambda: decimal.getcontext()": "may call _?decimal.getcontext",
    "def get():\n import not_yet": "may import not_yet",
    "class A: ...\nget = lambda: A.__subclasses__()": "may read the attribute __subclasses__",
    "get = lambda statement: statement.loc.line": "may read the attribute line",
    "import psutil\nget = psutil._psplatform.cext.set_debug": "may read a builtin",
}
TYPES = {
    "a decorated method": "unify = functools.cache(lambda *_: K)",
    "a partial method": "unify = functools.partialmethod(lambda *_: 0, K)",
    "a method from a property": "unify = property(lambda _: lambda *_: K)",
    "a method in a field": "def __init__(self, name): self.name, self.unify = name, lambda *_: K",
    "a special method": "def __array_ufunc__(self, *_): return K",
    "a slot": "__slots__ = ('k',)\n def __init__(self, name): self.name, self.k = name, K",
}


@pytest.fixture
def define(monkeypatch):
    """Run some code as a module of a package, with a value for K, and give its globals."""

    def define(code, knob):
        for name in ("package", "package.sub"):
            monkeypatch.setitem(sys.modules, name, ModuleType(name))
        scope = vars(sys.modules["package.sub"])
        scope["K"] = knob
        exec(HEAD + textwrap.dedent(code), scope)
        return scope

    return define


@pytest.mark.parametrize("name", SEEN)
def test_the_fingerprint_follows_a_hidden_value(define, name):
    digests, results = [], []
    for knob in (1, 2, 1):
        get = define(SEEN[name], knob)["get"]
        digests.append(fingerprint(Unrunnable([get])).digest)
        results.append(get())
    assert results[0] != results[1]
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize("code", UNSEEN)
def test_state_that_cannot_be_seen_is_refused(define, code):
    with pytest.raises(Uncacheable, match=UNSEEN[code]):
        fingerprint(Unrunnable([define(code, 1)["get"]]))


def test_a_literal_name_does_not_open_a_whole_module(define):
    code = "module.k, module.other = 1, K\nget = lambda m=module: getattr(m, 'k', None)"
    first, second = (fingerprint(Unrunnable([define(code, k)["get"]])).digest for k in (1, 2))
    assert first == second


@pytest.mark.parametrize("name", TYPES)
def test_a_type_is_known_by_all_that_numba_may_use(define, name):
    digests = []
    for knob in (1, 2, 1):
        kind = define(f"class T(types.Type):\n {TYPES[name]}", knob)["T"]("T")
        values, methods = behaviour_of(kind)
        digests.append(fingerprint((kind, values, Unrunnable(methods))).digest)
    assert digests[0] == digests[2] != digests[1]


PRELUDE = """
from numba import types
from numba.core import compiler, compiler_machinery, ir, rewrites, untyped_passes
from numba.core.typeconv.rules import default_type_manager
from numba.extending import intrinsic, lower_cast, models, overload, register_model
K = int(os.environ["K"])

def placeholders(block):
    values = (each.value for each in block.find_insts(ir.Assign))
    return [each for each in values if isinstance(each, ir.Const) and each.value == 12345]

def rewrite(get, stage="before-inference"):
    @rewrites.register_rewrite(stage)
    class Fill(rewrites.Rewrite):
        def match(self, function, block, *_):
            self.block = block
            return bool(placeholders(block))
        def apply(self):
            placeholders(self.block)[0].value = get(self.block)
            return self.block

def maker_of(kind):
    register_model(type(kind))(
        lambda manager, kind: models.PrimitiveModel(manager, kind, manager[types.intp].be_type)
    )
    lower_cast(type(kind), types.Number)(lambda c, b, _, to, v: c.get_constant(to, 1))
    return intrinsic(lambda _, x: (kind(types.intp), lambda c, b, s, a: a[0]))
"""
# By name: a program whose output depends on K, and whether it can ever hit.
PROGRAMS = {
    "a rewrite's stage": (
        """
        rewrite(lambda _: 2**63, ["before-inference", "after-inference"][K - 1])
        print(njit(lambda: 12345)())
        """,
        True,
    ),
    "a conversion rule": (
        """
        class T(types.Type): ...
        make = maker_of(T("T"))
        default_type_manager.set_safe_convert(T("T"), [types.float64, types.int64][K - 1])
        print(njit(lambda x: make(x) + x)(4))
        """,
        True,
    ),
    "a mark on a callee": (
        """
        g = njit(lambda: 0)
        g.cost = K
        rewrite(lambda block: block.body[0].value.value.cost)
        print(njit(lambda: g() + 12345)())
        """,
        True,
    ),
    "an import in a rewrite": (
        """
        def get(_):
            import later
            return later.K
        rewrite(get)
        print(njit(lambda: 12345)())
        """,
        False,
    ),
    # In these, the second run starts from the state in which the first one ended.
    "a rewrite that counts": (
        """
        counts = [K]
        def get(_):
            counts[0] += 1
            return counts[0]
        rewrite(get)
        print(njit(lambda: 12345)(), counts)
        """,
        False,
    ),
    "a type that changes its answer": (
        """
        kinds = [[types.float64, types.complex128][K - 1]]
        class T(types.Type):
            def unify(self, context, other):
                return kinds[0]
        make = maker_of(T("T"))
        @lower_cast(T, types.Float)
        def _(context, builder, kind, to, value):
            kinds[0] = types.complex128
            return context.get_constant(to, 1)
        print(njit(lambda x: make(x) if x < 0 else x)(3))
        """,
        False,
    ),
    "a type that changes its field": (
        """
        class T(types.Type):
            def unify(self, context, other):
                return self.common
        kind = T("T")
        kind.common = [types.float64, types.complex128][K - 1]
        make = maker_of(kind)
        @lower_cast(T, types.Float)
        def _(context, builder, kind, to, value):
            kind.common = types.complex128
            return context.get_constant(to, 1)
        print(njit(lambda x: make(x) if x < 0 else x)(3))
        """,
        False,
    ),
    "a cost model that inlines once": (
        """
        left = [0] * (2 - K)
        def inverse(x): ...
        options = {"inline": lambda *_: bool(left and [left.pop()])}
        overload(inverse, jit_options={"error_model": "numpy"}, **options)(
            lambda x: lambda x: 1 / x
        )
        try: print(njit(lambda x: inverse(x))(0.0))
        except ZeroDivisionError: print("inlined")
        """,
        False,
    ),
    "a pass that counts": (
        """
        @compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
        class Fill(compiler_machinery.FunctionPass):
            _name = "fill"
            def __init__(self):
                super().__init__()
                self.count = 0
            def run_pass(self, state):
                self.count += 1
                placeholders(state.func_ir.blocks[0])[0].value = self.count
                return True
        class Own(compiler.CompilerBase):
            def define_pipelines(self):
                passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
                passes.add_pass_after(Fill, untyped_passes.IRProcessing)
                passes.finalize()
                return [passes]
        print([njit(lambda: 12345, pipeline_class=Own)() for _ in range(K)])
        """,
        False,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_run_gives_what_stock_numba_does(start, name):
    program, hits = PROGRAMS[name]
    write("import os\nK = int(os.environ['K'])", "later.py")
    code = PRELUDE + textwrap.dedent(program)
    stock = {knob: start(code, STOCK, K=knob).out for knob in "12"}
    assert stock["1"] != stock["2"]
    runs = [start(K=knob) for knob in "121"]
    assert [each.out for each in runs] == [stock[knob] for knob in "121"]
    assert (runs[2].outcomes == {"hit"}) == hits, runs[2].lookups
