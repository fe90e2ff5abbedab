"""Of workers that start together one compiles, and no way of waiting becomes a hang."""

import errno
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from numbaconf.cache.storage import locks
from numbaconf.cache.storage.locks import CompileLock

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's signals or fork")
WORKER = """
import os, sys, time
from pathlib import Path
from numbaconf.cache.storage import locks
from numbaconf.cache.storage.locks import CompileLock
A, B = Path("p/f/a.lock").absolute(), Path("p/f/b.lock").absolute()
def say(text): print(text, flush=True)
"""


@pytest.fixture
def worker():
    """Start a process that runs some code. It has said "ready" by the time that this returns."""
    Path("p/f").mkdir(parents=True)
    started = []

    def worker(code):
        command = [sys.executable, "-c", WORKER + textwrap.dedent(code)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(command, text=True, bufsize=0, **pipes))
        # Unbuffered, since `communicate` would miss whatever was read ahead.
        assert started[-1].stdout.buffer.readline().strip() == b"ready"
        return started[-1]

    yield worker
    for process in started:
        process.kill()
        process.communicate()


HOLD = "with CompileLock(A), CompileLock(B): say('ready'); input()"
# With this patience, a wait that only a time limit ends would outlast the test's own limit.
WAIT = (
    "locks.PATIENCE = 999; say('ready')\nwith CompileLock(A) as turn: say(turn.refusal or 'free')"
)


def ending(process, text=None):
    return process.communicate(text, timeout=30)[0].strip()


def is_waiting(process):
    time.sleep(0.3)
    return process.poll() is None


def test_a_waiter_goes_on_when_the_holder_is_done(worker):
    holder, waiter = worker(HOLD), worker(WAIT)
    assert is_waiting(waiter)
    ending(holder, "\n")
    assert ending(waiter) == "free"
    assert not list(Path("p/f").iterdir())


def test_a_killed_holder_frees_it_at_once(worker):
    holder, waiter = worker(HOLD), worker(WAIT)
    holder.kill()
    assert ending(waiter) == "free"


def test_a_stalled_holder_is_waited_for_once(worker):
    worker(HOLD)
    waiter = worker("""
        locks.PATIENCE = 0.3; say("ready")
        with CompileLock(A):
            locks.PATIENCE = 999
            with CompileLock(B): say("free")
    """)
    assert ending(waiter) == "free"
    assert ending(worker(WAIT)) == "free"


def test_a_holder_that_makes_progress_keeps_them_waiting(worker):
    worker("""
        with CompileLock(A):
            say("ready")
            while True: locks.show_progress(); time.sleep(0.01)
    """)
    waiter = worker(WAIT.replace("999", "2.5"))
    time.sleep(3)
    assert is_waiting(waiter)


def test_two_that_enter_a_circle_from_opposite_sides(worker):
    code = """
        locks.PATIENCE = 999
        with CompileLock({}):
            say("ready"); input()
            with CompileLock({}): say("free")
    """
    pair = worker(code.format("A", "B")), worker(code.format("B", "A"))
    for each in pair:
        print(file=each.stdin, flush=True)
    assert [ending(each) for each in pair] == ["free", "free"]


@posix
def test_a_fork_does_not_wait_for_its_parent(worker):
    parent = worker("""
        locks.PATIENCE = 999; say("ready")
        with CompileLock(A):
            if os.fork():
                os.wait()
                say(A.exists())
            else:
                with CompileLock(A): say("free")
    """)
    assert ending(parent).split() == ["free", "True"]


@posix
def test_an_interrupt_ends_the_wait(worker):
    worker(HOLD)
    waiter = worker("import signal; signal.signal(2, signal.default_int_handler)\n" + WAIT)
    assert is_waiting(waiter)
    waiter.send_signal(signal.SIGINT)
    assert ending(waiter).endswith("KeyboardInterrupt")


def test_nobody_queues_for_what_was_refused(worker):
    ending(worker("say('ready')\nwith CompileLock(A) as turn: turn.refusal = 'it is odd'"))
    worker(HOLD)
    assert ending(worker(WAIT)) == "it is odd"


def test_without_working_locks_nobody_waits(worker, monkeypatch):
    def lock(file):
        raise OSError(errno.ENOSYS, "as on Lustre without flock")

    worker(HOLD)
    monkeypatch.setattr(locks, "_lock", lock)
    with CompileLock(Path("p/f/a.lock")) as lock:
        assert lock not in locks._held


@posix
def test_a_pool_compiles_each_function_once(start):
    run = start("""
        import multiprocessing
        @njit
        def g(a): return np.cumsum(a)
        @njit
        def f(n): return g(np.ones(n))[-1]
        together = multiprocessing.Barrier(3)
        for n in range(3):
            if not os.fork():
                together.wait()
                os._exit(int(f(n + 1) != n + 1))
        print([os.wait()[1] for _ in range(3)])
    """)
    assert run.out == "[0, 0, 0]"
    assert sorted(name for name, outcome, _ in run.lookups if outcome == "miss") == ["f", "g"]
