"""What it costs that a setting reaches compiled code: for each call, and for each block."""

import os
import statistics
import threading
import time
import timeit

import numba
import numpy as np
from timing import project

import numbaconf

VALUES = np.ones(4)


def calls():
    """A new function of each kind, with arguments for it."""

    def copy(values, out):
        out[0] = values[0]

    made = {
        "njit": (numba.njit(lambda values: values[0]), VALUES),
        "a declared signature": (numba.njit("f8(f8[:])")(lambda values: values[0]), VALUES),
        "vectorize": (numba.vectorize(lambda x: x + 1), VALUES),
        "guvectorize": (numba.guvectorize("(f8[:], f8[:])", "(n)->()")(copy), VALUES),
    }
    return {name: timeit.Timer("f(x)", globals={"f": f, "x": x}) for name, (f, x) in made.items()}


def median_ratio(ours, stock):
    ours.timeit(2), stock.timeit(2)
    return statistics.median(ours.timeit(2000) / stock.timeit(2000) for _ in range(301))


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def enter_and_leave():
    with numbaconf.override(boundscheck=True):
        pass


def hold_a_block(has_begun, may_end):
    with numbaconf.override(boundscheck=False):
        has_begun.set()
        may_end.wait()


with project():
    os.remove(".numba_config.yaml")
    numbaconf.reload_config()
    followed = calls()
    for timer in followed.values():
        timer.timeit(1)
    enter_and_leave()
    # Until a setting changes under a function, its calls go through nothing of ours.
    untouched = calls()
    print("A call after a change, as a multiple of stock Numba's (target: 1.05)")
    for name, timer in followed.items():
        print(f"  {name:22} {median_ratio(timer, untouched[name]):.2f}")

    alone = untouched["njit"].timeit(100_000) / 100_000
    events = threading.Event(), threading.Event()
    threading.Thread(target=hold_a_block, args=events).start()
    events[0].wait()
    with numbaconf.override(boundscheck=True):
        followed["njit"].timeit(2)
        divided = followed["njit"].timeit(10_000) / 10_000
    events[1].set()
    print(f"A call while blocks disagree: {divided * 1e6:.1f} µs, beside {alone * 1e6:.2f} µs")

    functions = [numba.njit(lambda x: x) for _ in range(1000)]
    compile_seconds = statistics.median(seconds(lambda f=f: f(1)) for f in functions)
    first, later = seconds(enter_and_leave), []
    for _ in range(11):
        for function in functions:
            function(1)
        later.append(seconds(enter_and_leave))
    print(
        "Entering and leaving a block, with 1,000 functions in use, in trivial compiles (target: 1)"
    )
    print(f"  the first time         {first / compile_seconds:.2f}")
    print(f"  later                  {statistics.median(later) / compile_seconds:.2f}")
