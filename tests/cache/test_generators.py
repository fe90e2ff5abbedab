"""An installed package's code generators, models and rewrites, whose code hides a value.

Each program must print the same with the cache as without it while that value changes, and must hit
for a value that it has seen.
"""

import textwrap

import pytest
from support import STOCK, thorough, write

HEAD = """\
import functools, operator, os, numba, numpy as np, other
from llvmlite import binding as llvm, ir
from numba import njit, types
from numba.core import cgutils, compiler, compiler_machinery, imputils, rewrites, untyped_passes
from numba.extending import *
from numba.extending import lower_cast, overload, reflect
STATE = {}
def hidden(): return STATE["k"]
def number(): return ir.IntType(64)(hidden())
"""
INTRINSIC = """
@intrinsic
def g(_, x):
    def emit(context, builder, signature, arguments):
{}
    return types.intp(types.intp), emit
"""
BOX = """
class Box:
    def __init__(self, value): self.value = value
    def __repr__(self): return f"Box({self.value})"
class BoxType(types.Type):
    def __init__(self): super().__init__("Box")
box_type = BoxType()
typeof_impl.register(Box)(lambda *_: box_type)
@register_model(BoxType)
class Model(models.StructModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, [("value", types.intp), ("parent", types.pyobject)])
make_attribute_wrapper(BoxType, "value", "value")
def boxed(context, builder, value):
    made = context.make_helper(builder, box_type)
    made.value = value
    return made._getvalue()
@unbox(BoxType)
def _(kind, parent, c):
    made = c.context.make_helper(c.builder, kind)
    made.value, made.parent = ir.IntType(64)(1), parent
    return NativeValue(made._getvalue())
@box(BoxType)
def _(kind, value, c):
    number = c.box(types.intp, c.context.make_helper(c.builder, kind, value).value)
    maker = c.pyapi.unserialize(c.pyapi.serialize_object(Box))
    return c.pyapi.call_function_objargs(maker, [number])
def set_value(c, parent, value):
    c.pyapi.object_setattr_string(parent, "value", c.box(types.intp, value))
"""
REWRITE = """
@rewrites.register_rewrite("before-inference")
class Scale(rewrites.Rewrite):
    def match(self, function, block, *_):
        self.block = block
        values = (each.value for each in block.find_insts(numba.core.ir.Assign))
        self.found = [each for each in values if getattr(each, "value", None) == 12345]
        return bool(self.found)
    def apply(self):
        self.found[0].value = {}
        return self.block
"""
CALLEES = """
def adder(k): return lambda x: x + k
def run(context, builder, compiled, arguments):
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)
"""
CALL = "print(njit(lambda x: g(x))(1))"


def intrinsic(body, before="", program=CALL):
    return before + INTRINSIC.format(textwrap.indent(textwrap.dedent(body), " " * 8)), program


# By name: what the package has, and what the program does.
PROGRAMS = {
    "a dict": intrinsic("return number()"),
    "a getter of another package": intrinsic("return ir.IntType(64)(other.scale())"),
    "a helper's outer variable": intrinsic("""
        k = hidden()
        return context.compile_internal(builder, lambda x: x + k, signature, arguments)
    """),
    "a helper that it remembers": intrinsic(
        """
        if "code" not in STATE:
            STATE["code"] = context.compile_subroutine(builder, adder(hidden()), signature)
        return run(context, builder, STATE["code"], arguments)
        """,
        CALLEES,
        f"{CALL}\nprint(njit(lambda x: -g(x))(1))",
    ),
    "an exception's message": (
        intrinsic("""
            with builder.if_then(builder.icmp_signed("==", arguments[0], arguments[0])):
                context.call_conv.return_user_exc(builder, ValueError, (hidden(),))
            return arguments[0]
        """)[0],
        f"try: {CALL}\nexcept ValueError as error: print(error)",
    ),
    "boxing": (
        BOX
        + "box(BoxType)(lambda kind, value, c: c.box(types.intp, number()))".replace(
            "box(BoxType)(", "numba.core.pythonapi._boxers.functions.__setitem__(BoxType, "
        ),
        "print(njit(lambda b: b)(Box(1)))",
    ),
    "a model's fields": (
        BOX.replace(
            '[("value", types.intp),', '[("value", [types.int64, types.uint64][hidden() - 1]),'
        ).replace("IntType(64)(1)", "IntType(64)(-1)"),
        "print(njit(lambda b: b.value)(Box(1)))",
    ),
    "a rewrite": (REWRITE.format("other.scale()"), "print(njit(lambda: 12345)())"),
}
RARER = {
    "which of two closures it calls": intrinsic(
        """
        both = [njit(adder(k)).get_compile_result(signature) for k in (10, 20)]
        context.add_linking_libs([each.library for each in both])
        return context.call_internal(builder, both[hidden() - 1].fndesc, signature, arguments)
        """,
        CALLEES,
    ),
    "which of two helpers it calls": intrinsic(
        """
        compile = context._compile_subroutine_no_cache
        both = [compile(builder, adder(k), signature) for k in (10, 20)]
        return run(context, builder, both[hidden() - 1], arguments)
        """,
        CALLEES,
    ),
    "two helpers with the same code": intrinsic(
        """
        for k in (10, hidden(), 10):
            arguments = [context.compile_internal(builder, adder(k), signature, arguments)]
        return arguments[0]
        """,
        CALLEES,
    ),
    "which of Numba's closures it calls": (
        intrinsic("""
            kind = context.typing_context.resolve_value_type([np.nanmin, np.nanmax][hidden() - 1])
            found = context.typing_context.resolve_function_type(kind, signature.args, {})
            return context.get_function(kind, found)(builder, arguments)
        """)[0].replace("types.intp(types.intp)", "types.intp(x)"),
        "print(njit(lambda x: g(x))(np.arange(3)))",
    ),
    "an overload that it makes for a helper": intrinsic("""
        k = hidden()
        add = register_jitable(lambda x: x + k)
        return context.compile_internal(builder, lambda x: add(x), signature, arguments)
    """),
    "an attribute of a declaration": intrinsic(
        """
        kind = ir.FunctionType(ir.IntType(64), [])
        function = cgutils.get_or_insert_function(builder.module, kind, "rand")
        for each in ("readnone", "nounwind") if hidden() == 1 else ():
            function.attributes.add(each)
        return builder.call(function, [])
        """,
        program="print(njit(lambda x: g(x) == g(x))(1))",
    ),
    "an attribute of an argument": intrinsic(
        """
        builder.function.args[0].add_attribute("noalias" if hidden() == 1 else "inreg")
        return arguments[0]
        """,
        program="(f := njit(lambda x: g(x)))(1)\nprint('inreg' in f.inspect_llvm(f.signatures[0]))",
    ),
    "whether it emits into the entry block": intrinsic(
        """
        with builder.goto_entry_block() if hidden() == 1 else builder.goto_block(builder.block):
            builder.store(arguments[0].type(0), slot := builder.alloca(arguments[0].type))
        builder.store(total := builder.add(builder.load(slot), arguments[0]), slot)
        return total
        """,
        program="@njit\ndef f(n):\n for _ in range(n): t = g(1)\n return t\nprint(f(5))",
    ),
    "a weak definition for other code": intrinsic(
        """
        variable = ir.GlobalVariable(builder.module, arguments[0].type, "for_others")
        if arguments[0].constant: return builder.load(variable)
        variable.linkage, variable.initializer = "weak_odr", number()
        return arguments[0]
        """,
        program="njit(lambda: g(0))()\nprint(njit(lambda: g(1))())",
    ),
    "the class of an operand": intrinsic(
        "return number() if hidden() == 2 and isinstance(arguments[0], ir.Instruction) "
        "else arguments[0]",
        program="print(njit(lambda x: g(x + 2))(1))",
    ),
    "which value the clean-up uses": (
        BOX.replace(
            "return NativeValue(made._getvalue())",
            "both = [c.pyapi.long_from_ssize_t(ir.IntType(64)(k)) for k in (10, 20)]\n"
            "    put = lambda: c.pyapi.object_setattr_string(parent, 'value', both[hidden() - 1])\n"
            "    return NativeValue(made._getvalue(), cleanup=put)",
        ),
        "njit(lambda b: 0)(b := Box(1))\nprint(b)",
    ),
    "a generator inside Python's wrappers": (
        """
        def g(x): pass
        type_callable(g)(lambda _: lambda x: types.intp)
        lower_builtin(g, types.intp)(functools.singledispatch(lambda *_: number()))
        """,
        CALL,
    ),
    "an object that it pickles twice, and then changes": intrinsic(
        """
        python, settings.k = context.get_python_api(builder), hidden()
        both = [python.unserialize(python.serialize_object(settings)) for _ in "ab"]
        settings.k = 0
        return python.number_as_ssize_t(python.object_getattr_string(both[1], "k"))
        """,
        "class Settings: pass\nsettings = Settings()",
    ),
    "an object of a local class that it pickles": intrinsic("""
        class Local: pass
        python, (settings := Local()).k = context.get_python_api(builder), hidden()
        copy = python.unserialize(python.serialize_object(settings))
        return python.number_as_ssize_t(python.object_getattr_string(copy, "k"))
    """),
    "whether it keeps an object": intrinsic("""
        if hidden() == 1: return arguments[0]
        python, objects = context.get_python_api(builder), context.get_env_manager(builder)
        return python.number_as_ssize_t(objects.read_const(objects.add_const(1000)))
    """),
    "the environment": intrinsic("return ir.IntType(64)(int(os.environ['K']))"),
    "a file": intrinsic("return ir.IntType(64)(int(open('knob').read()))"),
    "a jitted function that it runs": intrinsic("return ir.IntType(64)(int(other.jitted()))"),
    "a jitted function that it calls": intrinsic("""
        kind = context.typing_context.resolve_value_type(other.jitted)
        found = context.typing_context.resolve_function_type(kind, (), {})
        return context.get_function(kind, found)(builder, [])
    """),
    "which of Numba's functions it calls": intrinsic("""
        kind = context.typing_context.resolve_value_type([np.isscalar, np.iscomplex][hidden() - 1])
        found = context.typing_context.resolve_function_type(kind, (types.intp,), {})
        result = context.get_function(kind, found)(builder, arguments)
        return builder.zext(result, arguments[0].type)
    """),
    "a helper's global": intrinsic("""
        return context.compile_internal(builder, other.helper, signature, arguments)
    """),
    "a constant argument": (
        intrinsic("""
            is_known = isinstance(arguments[0], ir.Constant)
            return number() if is_known else arguments[0]
        """)[0],
        "print(njit(lambda: g(5))())",
    ),
    "a table": intrinsic("""
        values = ir.ArrayType(ir.IntType(64), 2)([0, hidden()])
        table = cgutils.global_constant(builder, "table", values)
        return builder.load(builder.gep(table, [arguments[0].type(0), arguments[0]]))
    """),
    "a function that it defines once": (
        intrinsic("""
            function = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(ir.IntType(64), []), "defined_once")
            if function.is_declaration:
                function.linkage = "internal"
                ir.IRBuilder(function.append_basic_block()).ret(number())
            return builder.call(function, [])
        """)[0],
        "print(njit(lambda x: g(x) + g(x + 1))(1))",
    ),
    "a function that it defines once for each module's name": intrinsic("""
        function = ir.Function(builder.module, ir.FunctionType(ir.IntType(64), []), "once")
        if STATE.setdefault(builder.module.name, function) is function:
            function.linkage = "internal"
            ir.IRBuilder(function.append_basic_block()).ret(number())
        return builder.call(function, [])
    """),
    "a module of IR": intrinsic("""
        text = f"define i64 @from_text() {{ ret i64 {hidden()} }}"
        context.active_code_library.add_llvm_module(llvm.parse_assembly(text))
        kind = ir.FunctionType(ir.IntType(64), [])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "from_text"), [])
    """),
    "a library of its own": intrinsic("""
        library = context.codegen().create_library("own")
        library.add_llvm_module(llvm.parse_assembly(f"define i64 @own() {{ ret i64 {hidden()} }}"))
        context.add_linking_libs([library])
        kind = ir.FunctionType(ir.IntType(64), [])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "own"), [])
    """),
    "an object that it pickles": intrinsic("""
        import decimal
        python = context.get_python_api(builder)
        return python.number_as_ssize_t(python.number_long(
            python.unserialize(python.serialize_object(decimal.Decimal(hidden())))))
    """),
    "an object that it keeps": intrinsic("""
        python, objects = context.get_python_api(builder), context.get_env_manager(builder)
        return python.number_as_ssize_t(objects.read_const(objects.add_const(1000 + hidden())))
    """),
    "inside a try block": (
        intrinsic("""
            with builder.if_then(builder.icmp_signed("==", arguments[0], number())):
                context.call_conv.return_user_exc(builder, ValueError)
            return arguments[0]
        """)[0],
        "@njit\ndef f(x):\n try: return g(x)\n except Exception: return -1\nprint(f(1))",
    ),
    "with debug info": (
        intrinsic("return number()")[0],
        "@njit(debug=True)\ndef f(x):\n    return g(x)\nprint(f(1))",
    ),
    "in a parallel loop": (
        intrinsic("return number()")[0],
        "@njit(parallel=True)\ndef f(n):\n t = 0\n for i in numba.prange(n): t += g(i)\n return t\n"
        "print(f(4))",
    ),
    "a lowering of one of Python's": (
        "lower_builtin(abs, types.int64)(lambda *_: number())",
        "njit(lambda: 0)()\nprint(njit(lambda x: abs(x))(-5))",
    ),
    "an attribute": (
        BOX + "@numba.core.typing.templates.infer_getattr\n"
        "class _(numba.core.typing.templates.AttributeTemplate):\n"
        " key = BoxType\n def resolve_size(self, kind): return types.intp\n"
        "lower_getattr(BoxType, 'size')(lambda *_: number())",
        "print(njit(lambda b: b.size)(Box(1)))",
    ),
    "a cast": (
        BOX.replace(
            '__init__("Box")',
            '__init__("Box")\n    def can_convert_to(self, context, other):\n'
            "        return numba.core.typeconv.Conversion.safe if other == types.intp else None",
        )
        + "lower_cast(BoxType, types.Integer)(lambda *_: number())",
        "print(njit(types.intp(box_type))(lambda b: b)(Box(1)))",
    ),
    "unboxing": (BOX.replace("ir.IntType(64)(1)", "number()"), "print(njit(lambda b: b)(Box(1)))"),
    "the clean-up after unboxing": (
        BOX.replace(
            "NativeValue(made._getvalue())",
            "NativeValue(made._getvalue(), cleanup=lambda: c.pyapi.object_setattr_string("
            "parent, 'value', c.pyapi.long_from_ssize_t(number())))",
        ),
        "njit(lambda b: 0)(b := Box(1))\nprint(b)",
    ),
    "reflection": (
        BOX + "@reflect(BoxType)\ndef _(kind, value, c):\n"
        " set_value(c, c.context.make_helper(c.builder, kind, value).parent, number())",
        "njit(lambda b: 0)(b := Box(1))\nprint(b)",
    ),
    "a model's conversion": (
        BOX.replace(
            "make_attribute_wrapper",
            "    def from_argument(self, builder, value):\n"
            "        made = super().from_argument(builder, value)\n"
            "        return builder.insert_value(made, number(), 0)\n"
            "make_attribute_wrapper",
        ),
        "print(njit(lambda b: b.value)(Box(1)))",
    ),
    "a type's method": (
        BOX.replace(
            '__init__("Box")',
            '__init__("Box")\n    def unify(self, context, other):\n'
            "        return [types.float64, types.complex128][hidden() - 1]",
        )
        + "lower_cast(BoxType, types.Number)(lambda c, b, _, to, v: c.get_constant(to, 1))",
        "print(njit(lambda b, x: b if x < 0 else x)(Box(1), 300))",
    ),
    "a type's property": (
        """
        class Wide(types.Integer):
            def __init__(self): types.Type.__init__(self, "wide")
            bitwidth, signed = 64, property(lambda self: hidden() == 1)
        register_model(Wide)(models.IntegerModel)
        wide = Wide()
        @intrinsic
        def minus_one(_): return wide(), lambda *_: ir.IntType(64)(-1)
        """,
        "print(njit(lambda: minus_one())())",
    ),
    "a typeof": (
        "import collections\nP = collections.namedtuple('P', 'a')\nG = P(300)\n"
        "kind = lambda: [types.int8, types.int16][hidden() - 1]\n"
        "typeof_impl.register(P)(lambda *_: types.NamedUniTuple(kind(), 1, P))",
        "print(njit(lambda: G[0] + 0)())",
    ),
    "a rewrite's object": (
        "class Options:\n def __init__(self): self.k = hidden()\n" + REWRITE.format("Options().k"),
        "print(njit(lambda: 12345)())",
    ),
    "a pipeline": (
        """
        @compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
        class Scale(compiler_machinery.FunctionPass):
            _name = "scale"
            def __init__(self): super().__init__()
            def run_pass(self, state):
                for block in state.func_ir.blocks.values():
                    for each in block.find_insts(numba.core.ir.Assign):
                        if getattr(each.value, "value", None) == 12345:
                            each.value.value = other.scale()
                return True
        class Own(compiler.CompilerBase):
            def define_pipelines(self):
                passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
                passes.add_pass_after(Scale, untyped_passes.IRProcessing)
                passes.finalize()
                return [passes]
        """,
        "print(njit(lambda: 12345, pipeline_class=Own)())",
    ),
}


def install(package, knob):
    """Install the package, and the release of another one that has this value."""
    write(
        HEAD + "STATE['k'] = int(os.environ['K'])\n" + textwrap.dedent(package),
        "site-packages/kit.py",
    )
    other = f"import numba\nK = {knob}\ndef scale(): return K\n"
    other += "jitted = numba.njit(lambda: K)\nhelper = lambda x: x + K\n"
    write(other, "site-packages/other/__init__.py")
    write(str(knob), "knob")


def run(start, package, program, knob, mode="all"):
    install(package, knob)
    code = "import sys; sys.path.append(os.path.abspath('site-packages'))\nfrom kit import *\n"
    return start(code + program, mode, K=str(knob))


@pytest.mark.parametrize(
    "name", [*PROGRAMS, *(pytest.param(name, marks=thorough) for name in RARER)]
)
def test_the_code_follows_a_hidden_value(start, name):
    package, program = (PROGRAMS | RARER)[name]
    stock = {knob: run(start, package, program, knob, STOCK)[:2] for knob in (1, 2)}
    assert stock[1] != stock[2]
    runs = [run(start, package, program, knob) for knob in (1, 2, 1)]
    assert [each[:2] for each in runs] == [stock[1], stock[2], stock[1]]
    assert runs[2].outcomes == {"hit"}, runs[2].lookups


@thorough
def test_code_that_a_generator_compiles_behind_the_hooks_is_not_stored(start):
    package, program = intrinsic(
        """
        flags, given = compiler.Flags(), (adder(hidden()), signature.args, types.intp)
        compiled = compiler.compile_extra(context.typing_context, context, *given, flags, {})
        return run(context, builder, compiled, arguments)
        """,
        CALLEES,
    )
    runs = [run(start, package, program, knob) for knob in (1, 2)]
    assert [each.out for each in runs] == ["2", "3"]
    assert "compiled outside the cache" in runs[1].reason("<lambda>")


def test_a_generator_that_changes_earlier_code_is_not_stored_or_served(start):
    package, program = intrinsic(
        """
        for block in builder.function.blocks if hidden() == 1 else ():
            for each in block.instructions:
                if each.opname in ("fadd", "fsub"): each.flags.append("fast")
        return arguments[0]
        """,
        program="print(njit(lambda a, b: (a + b) - b + g(0))(1.0, 1e20))",
    )
    runs = [run(start, package, program, knob) for knob in (1, 2, 1, 2)]
    assert [each.out for each in runs] == ["1.0", "0.0"] * 2
    assert "uses Function.blocks" in runs[2].reason("<lambda>")
    assert runs[3].outcomes == {"hit"}


def test_a_hit_compiles_none_of_a_generators_helpers(start):
    package, program = PROGRAMS["a helper's outer variable"]
    run(start, package, program, 1)
    forbid = "njit(lambda: 0)\nnumba.core.compiler.compile_internal = None\n"
    assert run(start, package, forbid + program, 1).outcomes == {"hit"}


@thorough
def test_what_a_generator_calls_of_numbas_is_kept_under_requested(start):
    package, _ = RARER["which of Numba's functions it calls"]
    program = "njit(lambda x: g(x), cache=True)(1)"
    run(start, package, program, 2, "requested")
    forbid = "numba.core.compiler.compile_extra = None\n"
    assert run(start, package, forbid + program, 2, "requested").outcomes == {"hit"}


def test_a_cold_start_runs_a_generator_as_often_as_stock_numba_does(start):
    package, _ = intrinsic("STATE['k'] += 1\nreturn number()")
    program = "print(njit(lambda x: g(x))(1), njit(lambda x: +g(x))(1), hidden())"
    runs = [run(start, package, program, 1, mode) for mode in (STOCK, "all", "all")]
    assert [each.out for each in runs] == ["2 3 3"] * 3
    assert runs[2].outcomes == {"hit"}


def test_identical_functions_do_not_share_a_generators_static_variable(start):
    package, _ = intrinsic("""
        count = cgutils.add_global_variable(builder.module, arguments[0].type, "count")
        count.linkage, count.initializer = "internal", arguments[0].type(0)
        builder.store(total := builder.add(builder.load(count), arguments[0]), count)
        return total
    """)
    program = "a, b = (njit(lambda x: g(x)) for _ in 'ab')\n"
    program += "print(njit(lambda: (a(1), a(1), b(1)))())"
    runs = [run(start, package, program, 1, mode) for mode in (STOCK, "all", "all")]
    assert [each.out for each in runs] == ["(1, 2, 1)"] * 3


@pytest.mark.parametrize(
    ("reading", "reason"),
    [
        ("int(open('knob').read())", "may call io.open"),
        pytest.param("int(os.getenv('K'))", "may call os.getenv", marks=thorough),
    ],
)
def test_a_rewrite_that_looks_outside_keeps_code_from_being_stored(start, reading, reason):
    program = "print(njit(lambda: 12345)())"
    runs = [run(start, REWRITE.format(reading), program, knob) for knob in (1, 2)]
    assert [each.out for each in runs] == ["1", "2"]
    assert reason in runs[1].reason("<lambda>").replace("_io", "io")
