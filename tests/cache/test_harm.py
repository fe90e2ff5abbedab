"""The cache harms no program: not through its exceptions, its mocks, or a fault of our own."""

import errno
import os
import sys
from pathlib import Path

import pytest
from support import IS_THOROUGH, STOCK, needs_fork, needs_signals, run, thorough, write

from numbaconf.cache.storage import locks

FUNCTIONS = """
    from numba.extending import intrinsic, overload
    def scale(x): ...
    overload(scale)(lambda x: lambda x: x * 3)
    @intrinsic
    def seven(_):
        return numba.intp(), lambda context, *_: context.get_constant(numba.intp, 7)
    inner = njit(lambda x: scale(x) + seven())
    f = njit(lambda x: (inner(x), np.empty(x).size))
"""
AT_EACH_STEP = """
    import inspect, itertools, sys, threading
    njit(lambda: 0)()
    def interrupted_at(step):
        steps = itertools.count()
        def handler(frame, event, _):  # Signals are handled as calls begin and end.
            is_ours = frame.f_globals.get("__name__", "").startswith("numbaconf.")
            is_closing = event == "call" and frame.f_code.co_flags & inspect.CO_GENERATOR
            if is_ours and event in ("call", "c_return") and not is_closing and next(steps) == step:
                raise {error}
        try:
            sys.setprofile(handler), f(2), sys.setprofile(None)
            return "lost" if next(steps) > step else "done"
        except {error}:
            other = threading.Thread(target=lambda: results.append(f(2)))
            other.start(), other.join(10)
            return "sound" if results == [(13, 2)] else "broken"
    outcomes, results = ["sound", "lost", "done", "broken"], []
    for step in itertools.count(0, {stride}):
        if not (child := os.fork()):
            os._exit(outcomes.index(interrupted_at(step)))
        if (outcome := outcomes[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]) != "sound":
            break
    print(outcome, step)
"""
ALARM = """
    import signal
    def g(): ...
    class Expired({base}): ...
    {handler}
    signal.signal(signal.SIGALRM, handler)
    # The signal comes while the cache reads the entry, which it does through this function.
    from numbaconf.cache.storage import disk
    read_all, disk.read_all = disk.read_all, lambda file: signal.raise_signal(signal.SIGALRM)
    f = njit(lambda: 1)
    try: f()
    except Expired: print("expired")
    disk.read_all = read_all
    print(f())
"""
HANDLERS = {
    "plain": "def handler(number, frame): raise Expired",
    "starred": "def handler(*given): signal.signal(14, signal.SIG_IGN); raise Expired",
    "forgetful": "def handler(number, frame): del number, frame; raise Expired",
}


@needs_signals
@pytest.mark.parametrize(
    ("base", "handler"),
    [("Exception", "plain"), ("TimeoutError", "starred"), ("FileNotFoundError", "forgetful")],
)
def test_a_signal_handlers_exception_reaches_the_program(start, base, handler):
    start("njit(lambda: 0)(); f = njit(lambda: 1); f()")
    run = start("\n    njit(lambda: 0)()" + ALARM.format(base=base, handler=HANDLERS[handler]))
    assert (run.out, run.err, run.outcomes) == ("expired\n1", "", {"hit"})


@pytest.mark.parametrize("kind", ["TimeoutError", "type('Expired', (Exception,), {})"])
def test_an_exception_that_another_thread_sends_reaches_the_program(start, kind):
    code = f"""
        import ctypes, functools, threading
        from numbaconf.cache.storage import disk
        kind, send = {kind}, ctypes.pythonapi.PyThreadState_SetAsyncExc
        njit(lambda: 0)()
        if os.environ["SEND"]:
            thread = ctypes.c_ulong(threading.get_ident())
            disk.read_all = functools.partial(send, thread, ctypes.py_object(kind))
        try: print(njit(lambda: 1)())
        except kind: print("expired")
    """
    assert [start(code, SEND=send)[:2] for send in ("", "1")] == [("1", ""), ("expired", "")]


@needs_fork
@pytest.mark.parametrize(
    "error", ["TimeoutError", pytest.param("KeyboardInterrupt", marks=thorough)]
)
def test_an_interrupt_at_any_step_of_a_load(start, error):
    """Numba's own code can be caught out too, so the interrupts come only in ours."""
    start(FUNCTIONS + "    njit(lambda: 0)(), f(2)")
    code = AT_EACH_STEP.format(error=error, stride=37 if IS_THOROUGH else 293)
    outcome, step = start(FUNCTIONS + code).out.split()
    assert (outcome, int(step) > 1000) == ("done", True), step


def test_a_load_makes_no_call_from_llvm_back_into_python(start):
    """An interrupt in such a call is lost, and LLVM then runs code that is not there."""
    code = """
        from numba.core.registry import cpu_target
        njit(lambda: 0)()
        if os.environ["WATCH"]:
            cpu_target.target_context.codegen()._engine.set_object_cache(print, print)
        print(njit(lambda: 1)())
    """
    start(code, WATCH="")
    run = start(WATCH="1")
    assert (run.out, run.outcomes) == ("1", {"hit"})


@pytest.mark.parametrize("callee", ["g", "abs"])
def test_an_overloads_own_exception_reaches_the_program(start, callee):
    """It raises only once, so a compile that ran it again would not show it."""
    code = f"""
        def g(x): ...
        faults = [ConnectionError("no licence")] if os.environ["RAISE"] else []
        @numba.extending.overload({callee}, target="cpu")
        def _(x):
            if faults:
                raise faults.pop()
            return (lambda x: 1) if {callee} is g else None
        f = njit(lambda x: {callee}(x))
        for _ in range(2):
            try: print(f(1))
            except Exception as error: print(type(error).__name__)
    """
    start(code, RAISE="")
    assert start(RAISE="1")[:2] == start(mode=STOCK, RAISE="1")[:2]


MOCKED = (
    *("builtins.open", "io.open", "os.open", "os.listdir", "os.scandir", "os.makedirs", "os.mkdir"),
    *("os.replace", "os.unlink", "os.utime", "os.urandom", "os.path.exists", "os.path.isdir"),
    *("pathlib.Path.open", "pathlib.Path.mkdir", "pathlib.Path.is_dir", "pathlib.Path.stat"),
)


def test_a_programs_mocks_neither_get_an_entry_nor_spoil_one():
    """It takes new processes, since the first decoration imports much of the cache."""
    code = f"""
        import contextlib, numba.core.entrypoints
        from unittest import mock
        numba.core.entrypoints.init_all()  # Numba's own search for extensions reads files.
        with contextlib.ExitStack() as stack:
            mocks = {{name: stack.enter_context(mock.patch(name)) for name in {MOCKED}}}
            print((f := numba.njit(lambda: 1))())
        print([name for name, each in mocks.items() if each.called], len(f.stats.cache_hits))
    """
    write(code, "main.py")
    stock = run(sys.executable, "main.py").stdout.rstrip().removesuffix("0")
    write("activate: true\ncache: {mode: all}")
    cold, warm = (run(sys.executable, "main.py") for _ in range(2))
    assert (cold.stdout, warm.stdout) == (f"{stock}0\n", f"{stock}1\n")
    assert cold.stderr == warm.stderr == ""


@pytest.mark.parametrize(
    "fault",
    [
        "values.topic_of = None",  # Once the original has returned.
        "values.Source = None",  # Before it is called.
        "calls.Call = None",
    ],
)
def test_a_fault_in_a_hook_makes_that_compile_uncacheable(start, fault):
    module, name = fault.split(" ")[0].split(".")
    code = f"""
        from numbaconf.cache.hooks import calls, values
        sound, {module}.{name} = {module}.{name}, None
        @njit
        def spoiled(x): return np.sqrt(x) + 1
        @njit
        def wrong(x): return x.nothing
        print(spoiled(4.0))
        try: wrong(1)
        except numba.TypingError: print("refused")
        {module}.{name} = sound
        @njit
        def later(x): return x
        later(1)
    """
    start(code)
    run = start()
    assert (run.out, run.err.count("Warning")) == ("3.0\nrefused", 1)
    assert (run.outcome("spoiled"), run.outcome("later")) == ("off", "hit")
    assert "the cache met" in run.reason("spoiled")


def test_a_function_that_asked_to_be_cached_is_told_if_it_cannot_be(start):
    code = """
        import warnings
        A = np.ones(3).view(type("Odd", (np.ndarray,), {}))
        with warnings.catch_warnings(record=True) as caught:
            njit(lambda: A[0])(), njit(lambda: A[1], cache=True)()
        print(*[f"{each.category.__name__}: {each.message}" for each in caught])
        warnings.simplefilter("error")
        print(njit(lambda: A[2], cache=True)())
    """
    warning, result = start(code).out.splitlines()
    assert warning.startswith("NumbaWarning: ")  # With colorama, Numba makes the rest bold.
    assert 'Cannot cache compiled function "<lambda>" as ' in warning
    assert (warning.count("Cannot"), "not a constant" in warning, result) == (1, True, "1.0")


def test_a_file_system_without_locks_is_left_no_lock_file(monkeypatch):
    def refuse(_file):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(locks, "_lock", refuse)
    write("", "p/f/other")
    with locks.CompileLock(Path("p/f/a.lock")):
        pass
    assert os.listdir("p/f") == ["other"]


def test_a_miss_lists_a_bounded_part_of_its_namesakes(start, store):
    code = """
        import sys
        from numbaconf.cache.storage import disk
        njit(lambda: 0)()
        listed, sizes = disk.listed, []
        disk.listed = lambda *given: sizes.append(len(found := listed(*given))) or found
        njit(eval("lambda: " + os.environ["K"]))()
        print(sum(sizes))
    """
    start(code, K="1")
    (function,) = (store / "__main__").iterdir()
    for number in range(2000):
        (function / f"{number:028x}").mkdir()
    assert int(start(K="2").out) < 400


WARNS = {
    "in a pass": "@njit(parallel=True)\ndef f(x):\n    return x",
    "in type inference": "@njit\ndef f(x):\n    return {1: 1}[np.uint64(x)]",
}


@pytest.mark.parametrize("name", ["in a pass", pytest.param("in type inference", marks=thorough)])
def test_a_hit_gives_the_warnings_of_its_compile(start, name):
    """The run that stores the entry hides them, and the function then moves down its file."""
    code = "import warnings\nwarnings.simplefilter(os.environ['ACTION'])\nGAP\n" + WARNS[name]
    code += "\ntry: print(f(1))\nexcept Warning as warning: print(type(warning).__name__)"
    start(code.replace("GAP", ""), ACTION="ignore")
    for action, outcome in (("always", "hit"), ("error", "miss")):
        stock = start(code.replace("GAP", "\n\n"), STOCK, ACTION=action)
        warm = start(ACTION=action)
        assert "Warning" in stock.out + stock.err
        assert (*warm[:2], warm.outcome("f")) == (*stock[:2], outcome)


@pytest.mark.parametrize("change", ["G = 1j; rates.RATE = 1j; H = 1j", "del G, A, rates.RATE"])
def test_inspection_describes_the_code_that_is_running(twice, change):
    write("RATE = 2", "rates.py")
    twice(f"""
        import io, re, rates
        G, H, A = 1, 2.0, np.zeros(1)
        inlined = njit(inline="always")(lambda: H)
        @njit
        def f(x):
            return x + G * rates.RATE + A[0] + inlined()
        f(1)
        {change}
        f.inspect_types(text := io.StringIO())
        print(re.findall(r"global\\([GH]:.*|:: .*\\d$", text.getvalue(), re.MULTILINE))
    """)


def test_a_scripts_globals_are_finalised_at_exit_while_it_can_still_print(project):
    write(
        """
        import numba
        class Log:
            def __del__(self): print("closed")
        log = Log()
        numba.njit(lambda: 1)()
        """,
        "main.py",
    )
    environ = os.environ | {"NUMBACONF_CACHE_MODE": "all"}
    assert [run(sys.executable, "main.py", env=environ).stdout for _ in "12"] == ["closed\n"] * 2
