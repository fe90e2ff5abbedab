"""Options by module reach the functions that they name, and no others."""

import math
import sys
import textwrap
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
from support import in_new_process, on_each_release, python, run, write

import numbaconf
from numbaconf import override

HEADER = """
import numba, numpy as np
from numba.experimental import jitclass
from numba.extending import intrinsic, register_jitable

@intrinsic
def options(_):
    "Whether the code around it checks bounds, has fastmath, and has NumPy's errors."
    def generate(context, *_):
        found = context.enable_boundscheck, context.fastmath, "Numpy" in repr(context.error_model)
        return context.get_constant(numba.i8, sum(bool(x) << n for n, x in enumerate(found)))
    return numba.i8(), generate
"""
CHECKED, FAST, LENIENT = 1, 2, 4


def module(name, source):
    write(HEADER + textwrap.dedent(source), f"{name.replace('.', '/')}.py")
    sys.path.insert(0, ".")
    sys.path_importer_cache.clear()
    return import_module(name)


EACH_KIND = """
    @numba.njit(fastmath=False, boundscheck=False)
    def plain(): return options()
    @numba.njit("i8()")
    def declared(): return options()
    @numba.vectorize
    def ufunc(x): return options()
    @numba.guvectorize(["(i8, i8[:])"], "()->()")
    def gufunc(x, out): out[0] = options()
    @numba.cfunc("i8()")
    def callback(): return options()
    @jitclass([])
    class Thing:
        def __init__(self): pass
        def method(self): return options()
    def outer():
        return numba.njit(lambda: options())
    inner = outer()
    def found():
        jitted = [plain(), declared(), Thing().method(), inner()]
        return [*jitted, callback.ctypes(), ufunc(1), gufunc(1)]
"""


@on_each_release
def test_options_reach_each_kind_and_beat_the_decorator_and_the_global_setting():
    write("""
        boundscheck: false
        modules:
          sim: {boundscheck: true, error_model: numpy, nogil: true, parallel: false, debug: false}
          sim.kinds: {fastmath: [nnan]}
          sim.kinds.Thing: {fastmath: false}
          sim.kinds.outer: {boundscheck: false}
          sim.kind: {error_model: python}
    """)
    kinds = module("sim.kinds", EACH_KIND)
    assert kinds.found() == [7, 7, CHECKED + LENIENT, FAST + LENIENT, 7, 7, 7]
    assert "nnan" not in repr(kinds.plain.targetoptions)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with override(modules=None, boundscheck=True):
            assert kinds.found() == [CHECKED] * 4 + [7] + [CHECKED + LENIENT] * 2
    assert "callback" in str(warned[0].message)
    with override(modules={"sim.kinds.plain": {"error_model": "python"}, "sim.kinds": None}):
        assert kinds.found()[:2] == [CHECKED, CHECKED + LENIENT]


@in_new_process
def test_parallel_nogil_and_debug_take_effect():
    sim = module(
        "sim",
        """
        @numba.njit(parallel=True)
        def spread(a): return a.sum()
        @numba.njit
        def serial(a): return a.sum()
        @numba.jit(forceobj=True)
        def objects(a): return a.sum()
        """,
    )

    def features(function):
        assert function(sim.np.ones(3)) == 3
        text = function.inspect_llvm(function.signatures[0])
        return [
            each in text for each in ("numba_parallel_for", "PyEval_SaveThread", "DISubprogram")
        ]

    assert (features(sim.spread)[0], features(sim.serial)) == (True, [False] * 3)
    changed = {"sim": {"nogil": True, "parallel": True}, "sim.spread": {"parallel": False}}
    with override(modules=changed | {"sim.serial": {"debug": True}}), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(nogil|parallel)")
        assert (features(sim.spread), features(sim.serial)) == ([False, True, False], [True] * 3)
        assert features(sim.objects) == [False] * 3


LIBRARY = """
    from numba.extending import overload
    @numba.njit
    def callee(): return options()
    @register_jitable
    def jitable(): return options()
    def body(): return options()
    @intrinsic
    def helper(_): return numba.i8(), lambda c, b, s, a: c.compile_internal(b, body, s, a)
    @numba.njit(fastmath=True)
    def fast(): return jitable(), np.isnan(np.sum(np.array([np.nan])))
    @numba.njit
    def plain(): return callee(), jitable(), helper(), np.isnan(np.sum(np.array([np.nan])))
    @numba.njit
    def empty_mean(): return np.average(np.ones(1), weights=np.ones(1)), np.var(np.ones(0))
"""


@pytest.mark.parametrize("mode", ["numba", "all"])
def test_code_outside_a_match_computes_what_it_would_without_the_section(mode):
    write(HEADER + textwrap.dedent(LIBRARY), "lib.py")
    caller = "import lib\n@numba.njit\ndef first():\n"
    caller += "    return lib.callee(), lib.jitable(), lib.helper(), options()"
    write(HEADER + caller, "sim.py")
    program = """
        import sys, lib, sim
        calls = {"first": sim.first, "plain": lib.plain, "fast": lambda: lib.fast()[0]}
        print({name: calls[name]() for name in sys.argv[1:]})
    """
    write(f"cache: {{mode: {mode}}}\nmodules: {{sim: {{fastmath: 1, boundscheck: 1}}}}")
    # A lowering's helper is a part of its caller.
    expected = {
        "first": (0, 0, CHECKED + FAST, CHECKED + FAST),
        "plain": (0, 0, 0, True),
        "fast": FAST,
    }
    for order in (["first", "plain", "fast"], ["fast", "plain", "first"]):
        assert python(program, *order).stdout.strip() == str({n: expected[n] for n in order})


@in_new_process
def test_a_callee_still_inherits_from_the_decorator():
    lib = module("lib", LIBRARY)
    sim = module(
        "sim", "import lib\nf = numba.njit(lambda: (lib.callee(), options()), fastmath=True)"
    )
    with override(modules={"sim": {"fastmath": False, "error_model": "numpy"}}):
        assert sim.f() == (FAST, LENIENT)
    assert (lib.callee(), sim.f()) == (FAST, (FAST, FAST))


@in_new_process
def test_nothing_leaks_through_a_loop_that_object_mode_compiles_as_it_runs():
    lib = module("lib", LIBRARY)
    source = """
        import lib
        @numba.jit(forceobj=True)
        def drive():
            object()
            total = 0
            for _ in range(1): total += lib.callee() + 10 * options()
            return total
    """
    sim = module("sim", source)
    with override(modules={"sim": {"fastmath": True}}):
        assert (sim.drive(), lib.callee()) == (10 * FAST, 0)


@in_new_process
def test_another_threads_longer_key_does_not_beat_my_block():
    sim = module("sim", "f = numba.njit(lambda: options())")
    with override(modules={"sim": {"boundscheck": False}}), ThreadPoolExecutor(1) as pool:
        assert pool.submit(override(boundscheck=True)(lambda: sim.f())).result() == CHECKED
        assert sim.f() == 0


@in_new_process
def test_numbas_library_follows_its_caller_as_it_does_the_decorator():
    source = "@numba.njit\ndef variance(): return np.var(np.ones(0))"
    sim, other = module("sim", source), module("other", source)
    with override(modules={"sim": {"error_model": "numpy"}}):
        assert math.isnan(sim.variance())
        with pytest.raises(ZeroDivisionError):
            other.variance()


COVERED = """
    import sys
    @numba.njit
    def plain(x, y=2, *more): return x + y + len(more) if more else x + y, type(x) == int
    @numba.njit(["f8(f8)", "i8(i8)"])
    def declared(x): return x + options() if x else x
    @numba.njit("i8()")
    def uncompilable(): return len(f"{sys.version!r:.3}")
    @numba.vectorize(["f8(f8)"])
    def ufunc(x):
        return x + 1
    @jitclass([("x", numba.i8)])
    class Thing:
        def __init__(self): self.x = 1
        def method(self, y): return self.x + y
        @property
        def twice(self): return 2 * self.x
        @twice.setter
        def twice(self, value): self.x = value // 2
"""


def lines_run(call):
    """The functions of sim.py whose lines a tracer sees, and what the call returns."""
    seen = set()

    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_filename.endswith("sim.py"):
            seen.add(frame.f_code.co_name)
        return trace

    sys.settrace(trace)
    try:
        return call(), seen - {"options", "generate", "<genexpr>"}  # A compile runs those.
    finally:
        sys.settrace(None)


@in_new_process
def test_under_disable_jit_python_runs_python_and_compiled_callers_still_work():
    write("modules: {sim: {disable_jit: true}}")
    sim = module("sim", COVERED)
    import numba

    assert [each.name for each in numbaconf.compilations()] == ["ufunc"]
    assert lines_run(lambda: sim.plain(1, 5, 0, 0)) == ((8, True), {"plain"})
    assert lines_run(lambda: (sim.plain(1.0), sim.plain(y=1, x=1))[1]) == ((2, True), {"plain"})
    assert lines_run(lambda: sim.plain([], [])) == (([], False), {"plain"})
    assert lines_run(sim.uncompilable) == (3, {"uncompilable"})
    assert lines_run(lambda: sim.ufunc(1.0)) == (2, {"ufunc"})
    thing = sim.Thing()
    assert lines_run(lambda: setattr(thing, "twice", 8) or thing.twice) == (8, {"twice"})
    assert lines_run(lambda: thing.method(1)) == (5, {"method"})

    caller = numba.njit(lambda x: sim.declared(x) + sim.Thing().method(x))
    assert lines_run(lambda: caller(numba.int8(1))) == (3, set())
    assert lines_run(lambda: sim.declared(0)) == (0, {"declared"})
    with override(modules=None):
        assert lines_run(lambda: (sim.declared(0), thing.method(1), sim.ufunc(1.0))) == (
            (0, 5, 2),
            set(),
        )
        with pytest.raises(TypeError, match="No matching definition"):
            sim.declared("text")
    assert lines_run(lambda: sim.declared(0)) == (0, {"declared"})


@in_new_process
def test_disable_jit_reaches_a_function_that_has_been_called():
    sim = module("sim", "@numba.njit\ndef f(x):\n    return x")
    sim.f(1)
    with override(modules={"sim.f": {"disable_jit": True}}):
        assert lines_run(lambda: sim.f(1)) == (1, {"f"})
    assert lines_run(lambda: sim.f(1)) == (1, set())


@in_new_process
def test_threads_whose_options_disagree_each_run_their_own():
    sim, barrier = module("sim", "f = numba.njit(lambda: options())"), threading.Barrier(2)

    def work(is_on):
        with override(modules={"sim": {"fastmath": is_on}}):
            barrier.wait(100)
            seen = {sim.f() for _ in range(200)}
            barrier.wait(100)
        return seen

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, (True, False))) == [{FAST}, {0}]


PROGRAM = """
    import multiprocessing, numbaconf, sim
    @numba.njit(cache=True)
    def own(): return options()
    @numba.njit(cache=True)
    def caller(): return sim.f()
    def report(): return own(), caller()
    if __name__ == "__main__":
        print(*report(), *(each.cache for each in numbaconf.compilations()))
"""


def project():
    write(HEADER + "@numba.njit(cache=True)\ndef f(): return options()", "sim.py")
    write(HEADER + textwrap.dedent(PROGRAM), "main.py")


def test_only_the_entries_that_an_option_reaches_miss():
    project()
    for text, expected in {
        "boundscheck: 0": "0 0 miss miss miss",
        "boundscheck: 0\nmodules: {sim: {boundscheck: true}}": "0 1 hit miss miss",
        "boundscheck: 1": "1 1 miss miss miss",
        "boundscheck: 1\nmodules: {__main__: {boundscheck: false}}": "0 1 hit hit miss",
        "boundscheck: 1\nmodules: {other: {fastmath: true}}": "1 1 hit hit hit",
    }.items():
        write(f"activate: true\n{text}")
        assert run(sys.executable, "main.py").stdout.strip() == expected


def test_numbas_own_cache_keeps_the_options_apart_too():
    project()
    for options, expected in {"": "0 0", "sim: {fastmath: true}": "0 2"}.items():
        write(f"cache: {{mode: numba}}\nmodules: {{{options}}}")
        assert run(sys.executable, "main.py").stdout.strip() == expected


def test_a_spawned_child_gets_the_file_and_the_override():
    project()
    with open("main.py", "a") as file:
        file.write("""
    with numbaconf.override(modules={"sim": {"error_model": "numpy"}}):
        with multiprocessing.get_context("spawn").Pool(1) as pool: print(*pool.apply(report))
""")
    write("modules: {main.own: {fastmath: true}, __main__: {boundscheck: true}}")
    assert run(sys.executable, "-m", "main").stdout.split()[-2:] == ["3", "4"]


def test_trace_and_compilations_say_which_line_gave_an_option_and_name_an_idle_key():
    project()
    with open("main.py", "a") as file:
        file.write("    print(*numbaconf.compilations(), sep='\\n')")
    write(
        "modules:\n  sim: {fastmath: true}\n  sim.f: {debug: false}\n"
        "  smi: {nogil: true}\n  main.own: {debug: 1}"
    )
    done = run(sys.executable, "-m", "numbaconf", "trace", "--", sys.executable, "main.py")
    for text in (done.stdout, done.stderr):
        assert "fastmath: true from project file, .numba_config.yaml:2:" in text
        assert "debug: false from project file, .numba_config.yaml:3:" in text
    assert done.stderr.count("unmatched-module") == 2
    assert "did you mean sim?" in done.stderr
    assert "did you mean __main__.own?" in done.stderr
