"""A setting reaches code that is already compiled, and compiling again changes nothing else."""

import asyncio
import gc
import itertools
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import pytest
from support import (
    PYTHONS,
    ROOT,
    at_step,
    in_new_process,
    interrupt,
    needs_fork,
    on_each_release,
    python,
    run,
    thorough,
    write,
)

import numbaconf
from numbaconf import override

K = 1
IS_ON = True
settings = type(sys)("settings")


def short():
    """Two numbers, with a third in memory past their end."""
    import numpy as np

    return np.arange(3.0)[:2]


def is_checked(call):
    try:
        call()
    except IndexError:
        return True
    return False


@contextmanager
def compiles():
    """Collects the name of each function that Numba compiles."""
    from numba.core import event

    names = []
    with event.install_recorder("numba:run_pass") as recorder:
        yield names
    passes = (each.data for _, each in recorder.buffer if each.is_start)
    names += [each["qualname"] for each in passes if "translate_bytecode" in each["name"]]


def bounds_checking():
    """An intrinsic that tells whether the code around it checks bounds."""
    import numba

    def generate(context, *_):
        return context.get_constant(numba.f8, bool(context.enable_boundscheck))

    return numba.extending.intrinsic(lambda _: (numba.f8(), generate))


def each_kind():
    """A call of each kind of compiled code, which reads past the end of an array."""
    import numba
    import numpy as np
    from numba.experimental import jitclass
    from numba.extending import intrinsic, overload, register_jitable

    a, table = short(), np.zeros(9)[::2][:2]  # Numba keeps the address of a strided array.
    get = numba.njit(lambda a, i: a[i])
    declared = numba.njit(["f4(f4[:], i8)", "f8(f8[:], i8)"])(lambda a, i: a[i])
    jitable = register_jitable(lambda a: a[2])
    generate = numba.njit(lambda a: (yield a[2]))
    pick = numba.vectorize(lambda i: table[i])
    pick_declared = numba.vectorize(["f8(i4)", "f8(i8)"])(lambda i: table[i])

    checks = bounds_checking()
    past_if_checked = numba.vectorize(lambda _: checks())  # Its callers ignore what it raises.

    @numba.njit
    def raise_it():
        raise IndexError

    def last(a):
        return a[2]

    def overloaded(a): ...

    overload(overloaded)(lambda a: last)

    @intrinsic
    def helped(_, a):
        return a.dtype(a), lambda context, builder, *rest: context.compile_internal(
            builder, last, *rest
        )

    def write_last(a, out):
        out[0] = a[2]

    gufunc = numba.guvectorize(["(f8[:], f8[:])"], "(n)->()")(write_last)
    dynamic = numba.guvectorize("(n)->()")(write_last)

    @jitclass([("a", numba.f8[:])])
    class Holder:
        def __init__(self, a):
            self.a = a

        def last(self):
            return self.a[2]

    @numba.njit
    def gather(a):  # It is Numba's own code that reads past the end.
        return np.take(a, 1) + a.flat[0] + np.nanmax(a[np.array([2])])

    held, as_a_value = Holder(a), numba.types.FunctionType(numba.f8())
    callers = {
        "callee": lambda a: get(a, 2),
        "declared callee": lambda a: declared(a, 2),
        "jitable": lambda a: jitable(a),
        "overload": lambda a: overloaded(a),
        "helper": lambda a: helped(a),
        "generator's caller": lambda a: [each for each in generate(a)],  # noqa: C416
        "method's caller": lambda a: Holder(a).last(),
        "ufunc's caller": lambda a: past_if_checked(a[0]) and raise_it(),
    }
    calls = {name: partial(numba.njit(each), a) for name, each in callers.items()}
    passing, passed = numba.njit((as_a_value,))(lambda f: f()), numba.njit(lambda: checks())
    return calls | {
        "plain": lambda: get(a, 2),
        "declared": lambda: declared(a, np.int8(2)),
        "library": lambda: gather(a),
        "generator": lambda: next(generate(a)),
        "method": held.last,
        "passed on": lambda: passing(passed) and raise_it(),
        "ufunc": lambda: pick(np.array([0, 2])),
        "ufunc's method": lambda: pick_declared.ufunc(np.array([2])),
        "gufunc": lambda: gufunc(a),
        "dynamic gufunc": lambda: dynamic(a, np.empty(1)),
    }


def checked_among(calls):
    return [name for name, call in calls.items() if is_checked(call)]


def follow_there_and_back():
    calls = each_kind()
    assert checked_among(calls) == []
    with override(boundscheck=True):
        assert not (missed := calls.keys() - checked_among(calls)), missed
    with compiles() as compiled:
        for _ in range(2):
            assert checked_among(calls) + checked_among(calls) == []
            with override(boundscheck=True):
                assert checked_among(calls) + checked_among(calls) == [*calls] * 2
    assert compiled == []


@on_each_release
def test_each_kind_of_code_follows_and_going_back_compiles_nothing():
    numbaconf.reload_config()
    follow_there_and_back()


@in_new_process
def test_so_does_code_from_before_our_first_call():
    follow_there_and_back()


@pytest.mark.parametrize(
    "first",
    [
        "f = numba.njit(lambda a: a[2])",
        "g = numba.vectorize(lambda i: SHORT[i]); f = lambda a: g(2)",
        "g = numba.guvectorize('(n)->()')(last); f = lambda a: g(a, np.empty(1))",
        "numba.cfunc('void()')(lambda: None); f = numba.njit(lambda a: a[2])",
    ],
)
def test_the_first_function_may_follow_a_stencil(first):
    """A stencil makes the target's context, so we look for earlier code and meet this function."""
    write("activate: true")
    program = f"""
        import numba, numbaconf, numpy as np
        SHORT = np.arange(3.0)[:2]
        def last(a, out): out[0] = a[2]
        numba.stencil(lambda a: a[1])
        {first}
        with numbaconf.override(boundscheck=True):
            f(SHORT)
    """
    assert "IndexError" in python(program, check=False).stderr.splitlines()[-1]


@pytest.mark.parametrize("mode", ["all", "numba"])
def test_so_does_code_from_a_cache(mode):
    write(f"cache: {{mode: {mode}}}")
    program = """
        import sys, numba, numbaconf, numpy as np
        @numba.njit(cache=True)
        def get(a): return a[2]
        @numba.njit(cache=True)
        def outer(a): return get(a)
        @numba.guvectorize("(n)->()", cache=True)
        def last(a, out): out[0] = a[2]
        a = np.arange(3.0)[:2]
        for is_on in sys.argv[1]:
            with numbaconf.override(boundscheck=is_on):
                for call in (outer, get, lambda a: last(a, np.empty(1))):
                    try: call(a); print(end="0")
                    except IndexError: print(end="1")
        print("", sum(outer.stats.cache_misses.values()))
    """
    write(program, "main.py")
    # The first two give their functions the same numbers, unless those are scattered.
    for order, expected in {"0": "000 1", "1": "111 1", "0101": "000111000111 0"}.items():
        assert run(sys.executable, "main.py", order).stdout.strip() == expected


@in_new_process
def test_code_first_compiled_in_a_block_follows_the_file_afterwards():
    write("boundscheck: true")
    numbaconf.reload_config()
    import numba

    get = numba.njit(lambda a: a[2])
    with override(boundscheck=False):
        assert not is_checked(lambda: get(short()))
    assert is_checked(lambda: get(short()))
    write("boundscheck: false")
    numbaconf.reload_config()
    with compiles() as compiled:
        assert not is_checked(lambda: get(short()))
    assert compiled == []


@in_new_process
def test_only_what_is_called_is_compiled_again():
    import numba

    @numba.njit(["i8(i8)", "f8(f8)", "c16(c16)"])
    def called(x):
        return x

    idle, caller = numba.njit("i8()")(lambda: 1), numba.njit(lambda: called(1.0))
    caller()
    signatures = called.signatures, called.nopython_signatures
    with override(boundscheck=True), compiles() as compiled:
        assert (called(1.0), caller(), len(idle.signatures)) == (1.0, 1.0, 1)
        assert (called.signatures, called.nopython_signatures) == signatures
    assert [each.rpartition(".")[2] for each in compiled] == ["called", "<lambda>"]
    assert [each.cache for each in numbaconf.compilations()] == ["off"] * 2


@in_new_process
def test_declared_signatures_are_chosen_and_refused_as_before():
    import numba
    import numpy as np

    def outcomes():
        found = []
        for function, values in zip(functions * 6, sorted(arguments * 3, key=repr), strict=True):
            try:
                found.append(repr(function(*values)))
            except TypeError as error:
                found.append(str(error))
        return found

    functions = [
        numba.njit(["i8(i8, i8)", "f4(f8, f8)"])(lambda x, y=3: x / y),
        numba.njit(["f8(i8, f8)", "f8(f8, i8)"])(lambda x, y: x - y),
        numba.jit("(i8, i8)", forceobj=True)(lambda x, y: x * y),
    ]
    arguments = [(1, 2), (1.0, 3.0), (np.int8(1), 2), (1, 3.0), ("a", 2), (np.ones(1), 2)]
    before = outcomes()
    assert {"Ambiguous", "No"} < {each.split()[0] for each in before}
    with override(boundscheck=True):
        assert outcomes() == outcomes() == before
        with pytest.raises(RuntimeError, match="compilation disabled"):
            functions[0].compile("(c16, c16)")
        functions[0].disable_compile(False)
        assert functions[0](np.int8(1), 2) == 0.5


def keep_what_was_first_read(before_the_change=lambda: None):
    global K, IS_ON
    import numba
    import numpy as np
    from numba.extending import register_jitable

    settings.factor, weights, offset = 1.5, np.ones(2), 10
    inlined = numba.njit(lambda: K, inline="always")
    jitable = register_jitable(lambda: K)
    divide = numba.njit(lambda x: 1.0 / x)

    @numba.njit("i8(i8)")
    def countdown(n):
        return countdown(n - 1) if n else K

    @numba.njit(parallel=True)
    def spread(n):
        total = 0
        for _ in numba.prange(n):
            total += K
        return total

    read = numba.njit(
        lambda: (K, offset, inlined(), settings.factor, weights[0], 1 if IS_ON else 0)
    )
    lenient = numba.njit(lambda x: divide(x), error_model="numpy")
    by_type, ufunc = numba.njit(lambda _: K), numba.vectorize(lambda x: x + K)
    calls = [read, lambda: lenient(0.0), lambda: countdown(2), lambda: spread(3), lambda: ufunc(1)]
    calls += [lambda: by_type(1), numba.njit(lambda: jitable())]
    expected, kept = [each() for each in calls], countdown
    calls[2] = lambda: kept(2)
    K, IS_ON, offset, countdown = 2, False, 20, None
    before_the_change()
    settings.factor, weights[0] = 2.5, 2
    assert by_type(1.0) == 2
    del K
    with override(boundscheck=True, debuginfo=True):
        assert divide(0.0) == float("inf")  # As its first caller made it.
        assert (found := [each() for each in calls]) == expected, (found, expected)
        assert by_type(1.0) == 2
        K = 3
        assert by_type(1j) == 3
        by_type.recompile()
        assert by_type(1.0) == 3
    assert by_type(1.0) == 3


@on_each_release
def test_a_function_keeps_the_globals_and_options_that_it_first_had():
    numbaconf.reload_config()
    keep_what_was_first_read()


@in_new_process
def test_so_does_one_from_before_our_first_call():
    keep_what_was_first_read(numbaconf.reload_config)


@pytest.mark.parametrize("first", ["", "numbaconf.reload_config()"])
def test_options_and_constants_that_change_in_place_are_kept(first):
    program = f"""
        import collections, numba, numbaconf, numpy as np
        {first}
        @numba.njit(parallel={{"prange": False}})
        def count(a):
            for i in numba.prange(1, len(a)): a[i] = a[i - 1] + 1
            return a[-1]
        pair = collections.namedtuple("Pair", "a b")(np.ones(1), (np.ones(1),))
        record = np.ones(1, [("x", "f8")])[0]
        read = numba.njit(lambda: pair.a[0] + pair.b[0][0] + record.x)
        print(count(np.zeros(10**6)), read())
        numbaconf.current()
        pair.a[0] = pair.b[0][0] = record["x"] = 9
        with numbaconf.override(boundscheck=True):
            text = count.inspect_llvm(count.signatures[0])
            print(count(np.zeros(10**6)), read(), "parallel_for" in text)
    """
    assert python(program).stdout.split() == ["999999.0", "3.0"] * 2 + ["False"]


def test_a_function_from_numbas_own_cache_keeps_its_callees_globals():
    write("cache: {mode: numba}")
    program = """
        import sys, numba, numbaconf
        K = 1
        callee, jitable = numba.njit(lambda: K), numba.extending.register_jitable(lambda: K)
        @numba.njit(cache=True)
        def caller(): return callee(), jitable()
        caller()
        K = 100
        with numbaconf.override(boundscheck=len(sys.argv) > 1 or None): print(caller())
    """
    write(program, "main.py")
    assert [run(sys.executable, "main.py", *on).stdout for on in ([], [1])] == ["(1, 1)\n"] * 2


@in_new_process
def test_a_call_that_misses_numbas_table_reads_no_settings():
    import numba

    numbaconf.reload_config()
    functions = numba.njit(lambda a, b=2: a + b), numba.njit(lambda a, b=5: a + b)
    assert [each(1) for each in functions] == [3, 6]
    numba.config.reload_config = None
    assert [each(1) for each in functions] == [3, 6]


@needs_fork
@in_new_process
def test_a_child_can_call_a_callee_though_another_thread_was_in_llvm_at_the_fork():
    import numba
    from llvmlite.binding import ffi

    def use_llvm():
        with ffi.lib._lock:
            has_begun.set()
            time.sleep(0.3)

    numbaconf.reload_config()
    callee, has_begun = numba.njit(lambda: 7), threading.Event()
    numba.njit(lambda: callee())()
    threading.Thread(target=use_llvm).start()
    has_begun.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(callee())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@in_new_process
def test_a_callee_inherits_nothing_from_a_caller_that_was_not_its_first():
    import numba

    divide = numba.njit(lambda x: 1.0 / x)
    divide(1.0)
    with override(boundscheck=True), pytest.raises(ZeroDivisionError):
        numba.njit(lambda x: divide(x), error_model="numpy")(0.0)


@in_new_process
def test_code_is_found_after_the_collector_was_frozen():
    import numba

    get = numba.njit(lambda a: a[2])
    get(short())
    gc.freeze()
    with override(boundscheck=True):
        assert is_checked(lambda: get(short()))


@in_new_process
def test_code_compiled_under_a_bare_variable_is_not_taken_for_ours():
    import numba

    numbaconf.reload_config()
    get = numba.njit(lambda a: a[2])
    outer = numba.njit(lambda a: get(a))
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    assert is_checked(lambda: get(short()))
    del os.environ["NUMBA_BOUNDSCHECK"]
    assert is_checked(lambda: outer(short()))  # As in stock Numba.
    numbaconf.reload_config()
    assert not is_checked(lambda: outer(short()))


@in_new_process
def test_a_reload_in_the_middle_of_a_compile_leaves_no_mixed_code():
    import numba
    from numba.extending import overload

    def reload(): ...

    @overload(reload)
    def _():
        write("boundscheck: true")
        numbaconf.reload_config()
        return lambda: None

    numbaconf.reload_config()
    get = numba.njit(lambda a: a[2])
    outer = numba.njit(lambda a: (get(a), reload()))
    is_checked(lambda: outer(short()))
    assert is_checked(lambda: outer(short()))
    with override(boundscheck=False):
        assert not is_checked(lambda: outer(short()))
    with override(boundscheck=None):
        assert not is_checked(lambda: outer(short()))


@thorough
@in_new_process
def test_an_interrupt_at_any_step_leaves_the_code_of_the_settings_in_force():
    import numba
    import numpy as np

    table = np.zeros(9)[::2][:2]
    get, pick = numba.njit("f8(f8[:])")(lambda a: a[2]), numba.vectorize(lambda i: table[i])
    calls = {"get": lambda: get(short()), "pick": lambda: pick(2)}
    checked_among(calls)
    with override(boundscheck=True):
        checked_among(calls)
    for step in itertools.count(0, 7):
        trap = at_step(step, interrupt)
        with suppress(KeyboardInterrupt), trap, override(boundscheck=True):
            checked_among(calls)
        is_on = numbaconf.current().values["NUMBA_BOUNDSCHECK"]
        assert checked_among(calls) == ([*calls] if is_on else []), step
        if not trap.has_acted:
            break
    assert step > 100


@in_new_process
def test_a_running_call_finishes_in_its_own_code():
    import numba
    import numpy as np

    @numba.njit(nogil=True)
    def wait(flags, a):
        flags[0] = 1
        while np.sum(flags) < 2:
            with numba.objmode():
                pass
        return a[2]

    flags = np.zeros(2)
    numbaconf.reload_config()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(wait, flags, short())
        while not flags[0]:
            pass
        with override(boundscheck=True):
            gc.collect()
            assert is_checked(lambda: wait(np.ones(2), short()))
            flags[1] = 1
            assert running.result() == 2


@in_new_process
def test_parallel_ufuncs_follow():
    import numba
    import numpy as np

    checks = bounds_checking()

    def fill(_, out):
        out[0] = checks()

    numbaconf.reload_config()
    ufunc = numba.vectorize(["f8(f8)"], target="parallel")(lambda _: checks())
    gufunc = numba.guvectorize(["(f8[:], f8[:])"], "(n)->()", target="parallel")(fill)
    for is_on in (False, True, False, True):
        with override(boundscheck=is_on):
            assert ufunc(np.ones(5)).tolist() == gufunc(np.ones((5, 1))).tolist() == [is_on] * 5


@in_new_process
def test_what_cannot_follow_is_named_in_the_diff_and_in_one_warning():
    import numba

    @numba.vectorize(["f8(f8)"], target="parallel")
    def spread(x):
        return x

    followed = numba.vectorize(["f8(f8)"])(lambda x: x)
    early = numba.cfunc("f8(f8)")(followed.__wrapped__)
    numbaconf.reload_config()

    @numba.cfunc("f8(f8)")
    def callback(x):
        return x

    def unreached(text):
        write(text)
        return [
            (each.variable, each.reason) for each in numbaconf.reload_config() if not each.applied
        ]

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        assert unreached("cuda_debuginfo: true") == []
        [(variable, reason)] = unreached("boundscheck: true")
        assert variable == "NUMBA_BOUNDSCHECK"
        assert all(name in reason for name in ("spread", "callback", early.__qualname__)), reason
        assert unreached("") == []
        assert unreached("boundscheck: true") == [(variable, reason)]
    assert [reason in str(each.message) for each in warned] == [True]


def get_and_pick():
    import numba
    import numpy as np

    table = np.zeros(9)[::2][:2]
    get, pick = numba.njit(lambda a: a[2]), numba.vectorize(lambda i: table[i])
    declared = numba.njit("f8(f8[:])")(lambda a: get(a))
    calls = [lambda: get(short()), lambda: pick(2), lambda: declared(short())]
    return lambda: {is_checked(each) for each in calls}


@in_new_process
def test_threads_whose_blocks_disagree_each_run_their_own_code():
    checks, barrier = get_and_pick(), threading.Barrier(2, timeout=100)

    def work(is_on):
        with override(boundscheck=is_on):
            barrier.wait()
            seen = set().union(*(checks() for _ in range(300)))
            barrier.wait()
        return seen

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, (True, False))) == [{True}, {False}]
    assert checks() == {False}


@in_new_process
def test_tasks_whose_blocks_disagree_each_run_their_own_code():
    checks, seen = get_and_pick(), []

    async def look():
        return checks(), bool(numbaconf.current().values["NUMBA_BOUNDSCHECK"])

    async def work(is_on, pool):
        with override(boundscheck=is_on):
            for _ in range(2):
                await asyncio.sleep(0)
                assert await look() == await asyncio.create_task(look()) == ({is_on}, is_on)
                assert await asyncio.to_thread(checks) == {is_on}
            seen.append(is_on)
            while len(seen) < 2:
                await asyncio.sleep(0)
            if len(seen) == 2:  # Both blocks are open, and a thread with none follows the later.
                seen.append(pool.submit(checks).result())

    async def main():
        with ThreadPoolExecutor(1) as pool:
            await asyncio.gather(work(False, pool), work(True, pool))

    asyncio.run(main())
    assert seen[2] == {True}


@in_new_process
def test_a_pool_inside_a_block_follows_it():
    checks = get_and_pick()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(checks).result() == {False}
        with override(boundscheck=True):
            assert pool.submit(checks).result() == {True}


@in_new_process
def test_a_call_runs_no_python_once_it_has_been_made_in_a_block():
    import numba
    import numpy as np

    functions = (
        numba.njit(lambda x: x),
        numba.njit("f8(f8)")(lambda x: x),
        numba.vectorize(lambda x: x),
    )
    functions[2](1)
    calls, one = (*functions[:2], functions[2].ufunc), np.int8(1)
    with override(boundscheck=False), override(boundscheck=True):
        for each in calls * 2:
            each(one)
        events = []
        sys.setprofile(lambda frame, event, _: events.append(frame.f_code.co_filename))
        for each in calls:
            each(one)
        sys.setprofile(None)
    assert set(events) == {__file__}  # Numba shows a profiler the functions themselves.


@in_new_process
def test_memory_grows_with_the_combinations_and_not_with_the_changes():
    import weakref

    import numba

    checks = get_and_pick()

    def count_after(changes):
        for _ in range(changes):
            with override(boundscheck=True):
                checks()
            checks()
        gc.collect()
        return len(gc.get_objects())

    assert -count_after(3) + count_after(100) < 50
    function = numba.njit("i8()")(lambda: 1)
    with override(boundscheck=True):
        function()
        libraries = [weakref.ref(each.library) for each in function.overloads.values()]
    del function
    gc.collect()
    gc.collect()
    assert [each() for each in libraries] == [None]


def test_a_marked_test_checks_a_function_that_an_earlier_test_called():
    tests = """
        import numba, numpy as np, pytest
        get = numba.njit(lambda a: a[2])
        a = np.arange(3)[:2]
        def test_before(): assert get(a) == 2
        @pytest.mark.numba_config(boundscheck=True)
        def test_marked():
            with pytest.raises(IndexError): get(a)
        def test_after(): assert get(a) == 2
    """
    write(tests, "test_it.py")
    assert "3 passed" in run(sys.executable, "-m", "pytest", "-q").stdout


@pytest.mark.skipif("cuda" not in PYTHONS, reason="needs numba-cuda")
@pytest.mark.parametrize("first", ["", "numbaconf.reload_config()"])
def test_kernels_follow(first):
    program = f"""
        import sys
        sys.path.append({str(ROOT / "tests/cache")!r})
        import numbaconf, numpy as np
        {first}
        import no_gpu
        from numba import cuda
        launched = []
        no_gpu.dispatcher._Kernel.launch = lambda kernel, *_: launched.append(kernel)
        no_gpu.part("cudadrv.driver")._to_core_stream = lambda stream: stream
        K = 12345
        scale = cuda.jit(device=True)(lambda x: x * K)
        @cuda.jit("i8(i8)", device=True)
        def declared_scale(x): return x * K
        def body(a): a[0] = scale(a[1]) + declared_scale(a[1])
        kernels = [
            cuda.jit(body), cuda.jit()(body), cuda.jit("void(i8[:])")(body),
            cuda.jit(["void(i4[:])", "void(i8[:])"])(body), cuda.jit(debug=False)(body),
        ]
        def launch():
            launched.clear()
            for each in kernels: each[256, 1](np.ones(2, "i8"))
            return [*launched]
        before = launch()
        K = 54321
        for _ in range(2):
            with numbaconf.override(cuda_debuginfo=True):
                inside = launch()
                assert [bool(each.debug) for each in inside] == [True] * 4 + [{not first}]
                assert launch() == inside
                for each in inside:
                    text = "".join(each.library.llvm_strs)
                    assert "12345" in text and "54321" not in text
                    assert text.count("DISubprogram") >= 2
            assert launch() == before
    """
    run(PYTHONS["cuda"], write(program, "main.py"))
