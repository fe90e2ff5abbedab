"""What is loaded works like what was compiled, and the settings decide what is."""

import shutil
import zipfile
from pathlib import Path

import pytest
from support import STOCK, python, write

TWO = """
    @njit(cache=True)
    def asked(): return 1
    @njit
    def unasked(): return 2
    print(asked(), unasked())
"""


@pytest.mark.parametrize(
    ("mode", "outcomes", "numbas_files"),
    [
        ("all", ["hit", "hit"], 0),
        ("requested", ["hit", "off"], 0),
        ("off", ["off", "off"], 0),
        ("numba", ["hit", "off"], 2),
    ],
)
def test_modes(start, store, mode, outcomes, numbas_files):
    start(TWO, mode)
    run = start(mode=mode)
    assert (run.out, [outcome for _, outcome, _ in run.lookups]) == ("1 2", outcomes)
    assert len(list(Path().rglob("*.nb?"))) == numbas_files
    assert store.exists() == (mode in ("all", "requested"))


def test_nothing_of_our_cache_is_imported_while_numbas_is_in_charge():
    write("cache: {mode: numba}")
    code = "import numba, sys; numba.njit(lambda: 1); print(*sys.modules)"
    assert "numbaconf.runtime.code_cache" not in python(code).stdout.split()


def test_a_mode_does_not_import_numba():
    write("cache: {mode: all}")
    code = "import numbaconf, sys; numbaconf.reload_config(); print(*sys.modules)"
    assert not {"numba", "numpy"} & set(python(code).stdout.split())


def test_skip_covers_a_package_and_its_callers(start):
    write("cache: {skip: [lib]}")
    for name in ("lib/dev", "library"):
        write(f"import numba\n@numba.njit\ndef {name[-3:]}(): return 1", f"{name}.py")
    run = start("""
        import lib.dev, library
        @njit
        def caller(): return lib.dev.dev()
        caller(), library.ary()
    """)
    assert run.reason("dev") == "its module is in cache.skip"
    assert [run.outcome(name) for name in ("caller", "ary")] == ["off", "miss"]


def test_an_override_reaches_functions_that_were_decorated_before_it(start):
    code = """
        @njit(cache=True)
        def f(x): return x
        turn_on()
        with numbaconf.override(cache={"mode": "all"}):
            f(1)
            print(f.stats.cache_path.endswith("compiled"))
            with numbaconf.override(cache={"mode": "off"}):
                f(1.0)
        f(1j)
        print(f.stats.cache_path.endswith("__pycache__"), len(f.stats.cache_hits))
    """
    write("cache: {mode: numba}\nactivate: false")
    assert start(code, mode=None, early=False).out.split() == ["True", "True", "0"]
    assert start(mode=None, early=False).out.split() == ["True", "True", "2"]


def test_code_compiled_before_the_cache_was_on_is_never_stored(start):
    code = """
        G = 1
        g, h = njit(lambda: G), numba.extending.register_jitable(lambda: G)
        njit(lambda: g() + h())()
        G = 2
        turn_on()
        @njit
        def first(): return g()
        @njit
        def second(): return h()
        @njit
        def third(): return G
        print(first(), second(), third())
    """
    start(code, early=False)
    run = start(early=False)
    assert run.out == "1 1 2"
    assert [run.outcome(name) for name in ("first", "second", "third")] == ["off", "off", "hit"]


def test_ufuncs_and_cfuncs(twice, store):
    warm = twice("""
        OURS = "NUMBACONF_CACHE_MODE" in os.environ  # Numba's own cache confuses the layouts.
        def kernel(values, out):
            out[0] = values.shape[0] + out.shape[0] * 10
        for layout in ("(n)->()", "(n)->(n)"):
            f = numba.guvectorize(["f8[:], f8[:]"], layout, nopython=True, cache=OURS)(kernel)
            print(f(np.ones(3)).flat[0])
        print(numba.vectorize(["i8(i8)"], target="parallel")(lambda x: x + 1)(np.arange(2)))
        c = numba.cfunc("i8(i8)")(lambda x: x + 2)
        print(c.ctypes(1), "define" in c.inspect_llvm())
    """)
    assert warm.outcomes == {"hit"}
    # Each half of a gufunc may be lost, and be written again by another process.
    for path in sorted(store.rglob("*.entry"))[::2]:
        path.unlink()
    assert twice(None).out == warm.out


def test_new_code_can_call_what_was_loaded(start):
    code = """
        @njit
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        @njit(parallel=True)
        def total(n):
            result = 0
            for i in numba.prange(n):
                result += i
            return result
        @njit
        def count(n):
            yield n
        @njit
        def f(n): return fib(10) + total(n) + next(count(n))
    """
    start(code + "    fib(1), total(1), count(1)")
    run = start(code + "    print(f(4))")
    assert (run.out, run.outcome("f"), run.outcome("total")) == ("65", "miss", "hit")
    assert start().outcomes == {"hit"}
    # What a function with cache=True calls is stored with it.
    asked = code.replace(
        "@njit\n        def f(n): return fib(10) +", "@njit(cache=True)\n        def f(n): return"
    )
    start(asked + "    f(4)", "requested")
    run = start(asked + "    print(f(4))", "requested")
    assert (run.out, run.outcomes, run.outcome("total")) == ("10", {"hit"}, "hit")


def test_a_scripts_own_classes_keep_their_identity(twice):
    warm = twice("""
        Point = collections.namedtuple("Point", "x y")
        class Colour(enum.Enum):
            RED, BLUE = 1, 2
        class Failure(Exception): ...
        @njit
        def f(point, colour):
            if point.x < 0:
                raise Failure("negative")
            return Point(point.y, point.x), colour
        for x in (1, 1.0):
            point, colour = f(Point(x, x), Colour.RED)
            print(type(point) is Point, colour is Colour.RED)
        try:
            f(Point(-1, 2), Colour.BLUE)
        except Failure as error:
            print(error)
        from numba.experimental import structref
        @structref.register
        class Kind(numba.types.StructRef):
            def preprocess_fields(self, fields): return fields
        class Proxy(structref.StructRefProxy): ...
        structref.define_proxy(Proxy, Kind, ["a"])
        made = njit(lambda x: Proxy(x))(1.0)
        print(type(made) is Proxy, njit(lambda proxy: proxy.a)(made))
    """)
    assert warm.outcomes == {"hit"}


def test_functions_records_and_jitclasses_as_arguments(twice):
    warm = twice(
        """
        @numba.experimental.jitclass([("a", numba.int64)])
        class Box:
            def __init__(self): self.a = 3
        @njit
        def f(function, box, records): return function(box.a), records
        for k in (1, 2):
            print(f((lambda k: njit(lambda x: x * k))(k), Box(), np.ones(1, [("b", "i4")])))
    """,
    )
    assert [outcome for name, outcome, _ in warm.lookups if name == "f"] == ["hit", "hit"]


def test_a_class_that_holds_its_own_kind(twice):
    run = twice(
        """
        link = numba.deferred_type()
        @numba.experimental.jitclass([("value", numba.int64), ("rest", numba.optional(link))])
        class Node:
            def __init__(self, value, rest): self.value, self.rest = value, rest
        link.define(Node.class_type.instance_type)
        @njit
        def total(node): return node.value + node.rest.value
        print(total(Node(1, Node(2, None))))
    """,
    )
    assert (run.out, run.outcome("total")) == ("3", "hit")


def test_a_traceback_names_the_present_file_and_line(start, monkeypatch):
    code = """
        import traceback
        @njit
        def f(x):
            raise ValueError("no")
        try:
            f(1)
        except ValueError as error:
            print(*traceback.extract_tb(error.__traceback__)[-1][:2])
    """
    plain = start(code, STOCK).out
    start()
    monkeypatch.chdir(shutil.copytree(".", "../moved"))
    run = start()
    assert (run.out, run.outcomes) == (plain.replace("project", "moved"), {"hit"})
    assert start("\n" + code).out == start(mode=STOCK).out != run.out


def test_a_traceback_follows_a_line_that_is_split(start):
    code = """
        import traceback
        @njit
        def f(x):
            if x:{}raise ValueError("no")
            return 1
        try:
            f(1)
        except ValueError as error:
            print(traceback.extract_tb(error.__traceback__)[-1].lineno)
    """
    assert [start(code.format(gap)).out for gap in (" ", "\n" + " " * 16)] == ["6", "7"]


def test_code_without_a_source_file(start):
    with zipfile.ZipFile("lib.egg", "w") as egg:
        egg.writestr("packed.py", "import numba\nf = numba.njit(lambda: 1)")
    start("""
        import sys
        sys.path.append("lib.egg")
        import packed
        packed.f.enable_caching()
        names = {}
        exec("def f(x): return [x]", names)
        print(packed.f(), njit(cache=True)(names["f"])(2))
    """)
    warm = start()
    assert (warm.out, warm.err, warm.outcomes) == ("1 [2]", "", {"hit"})


def test_a_pickled_function_hits_in_a_worker(start):
    start("""
        import pickle
        G = 4
        f = njit(lambda x: x + G)
        f(1)
        open("f.pickle", "wb").write(pickle.dumps(f))
    """)
    run = start("import pickle\nprint(pickle.load(open('f.pickle', 'rb'))(1))")
    assert (run.out, run.outcomes) == ("5", {"hit"})


def test_a_loaded_function_can_be_inspected_and_recompiled(twice):
    warm = twice(
        """
        import io
        @njit
        def f(x): return x + 1
        f(1)
        (signature,), text = f.signatures, io.StringIO()
        f.inspect_types(text)
        print("add" in f.inspect_llvm(signature), "ret" in f.inspect_asm()[signature])
        print("x + 1" in text.getvalue(), "pipeline_times" in f.get_metadata(signature))
        f.recompile()
        print(f(1))
    """,
        compiles=["f"],
    )
    assert warm.lookups == [["f", "hit", None], ["f", "miss", "recompile() was called"]]


@pytest.mark.parametrize("variable", ["NUMBA_JIT_COVERAGE", "NUMBA_DUMP_IR"])
def test_a_setting_that_needs_a_compile_gets_one(start, variable):
    start(TWO)
    run = start(**{variable: "1"})
    if "newer-setting" in run.err:
        pytest.skip("this release does not have it")
    assert run.outcomes == {"off"}
    assert variable.removeprefix("NUMBA_") in run.reason("asked")


def test_a_helper_that_python_calls_first_is_stored_if_its_caller_needs_that(start):
    code = """
        class Diverged(Exception): ...
        def check(x):
            if x > 1: raise Diverged("too large")
        check, alone = njit(check), njit(check)
        @njit
        def step(x): check(x)
        @njit(cache=True)
        def run(x): step(x)
        alone(1.0), step(1)
        try: run(2)
        except Diverged as error: print(error)
    """
    start(code, "requested")
    warm = start(mode="requested")
    assert warm.out == "too large"
    assert [outcome for _, outcome, _ in warm.lookups] == ["off", "hit", "hit", "hit"]


def test_code_for_a_reloaded_module_raises_its_new_class(start):
    model = f"""
        import math, numba
        class Diverged(Exception): ...
        @numba.njit
        def solve(x):
            for _ in range(x):  # Too long for LLVM to inline it.
                {"; ".join(["x += int(math.sin(x) > 2)"] * 30)}
            if x: raise Diverged(1)
        run = numba.njit(cache=True)(lambda x: (solve(x), solve(x + 1))[0])
    """
    write(model, "model.py")
    code = """
        import importlib, model
        for _ in range(2):
            model.solve(0)
            try: model.run(1)
            except Exception as error: print(type(error) is model.Diverged)
            importlib.reload(model)
    """
    assert [start(code, "requested").out for _ in range(2)] == ["True\nTrue"] * 2


def test_no_depth_of_the_stack_makes_the_calls_of_a_compile_map_memory(start):
    pytest.importorskip("resource", reason="Windows does not count page faults in this way")
    code = """
        from resource import RUSAGE_SELF, getrusage
        def calls_at(depth):
            return calls_at(depth - 1) if depth else [(lambda: 0)() for _ in range(2000)]
        def g(): ...
        @numba.extending.overload(g)
        def _():
            before = getrusage(RUSAGE_SELF).ru_minflt
            for depth in range(400):
                calls_at(depth)
            faults = getrusage(RUSAGE_SELF).ru_minflt - before
            return lambda: faults
        print(njit(lambda: g())())
    """
    assert int(start(code).out) < 1000
