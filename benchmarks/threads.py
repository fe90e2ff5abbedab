"""The thread budget and `config tune` on a loop whose pools fight."""

import os
import subprocess
import sys
from pathlib import Path

from timing import CONFIG, medians, project

LOOP = """
import multiprocessing, sys
import numba, numpy as np

@numba.njit(parallel=True, cache=True)
def kernel(values):
    for index in numba.prange(len(values)):
        values[index] = np.sqrt(values[index] + 1)

def loop(_=None):
    values, matrix = np.ones(10_000), np.ones((200, 200))
    for _ in range(500):
        kernel(values)
        matrix @ matrix

if __name__ == "__main__":
    if sys.argv[1:]:
        with multiprocessing.Pool(2) as pool:
            pool.map(loop, range(2), 1)
    else:
        loop()
"""
SERIAL = "import numba\nprint(sum(number * number for number in range(5_000_000)))"


def python(*arguments, **environ):
    return ["env", *(f"{n}={text}" for n, text in environ.items()), sys.executable, *arguments]


def tune(script):
    command = [CONFIG, "tune", "--save", "fast", "--", sys.executable, script]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


with project():
    file = Path(".numba_config.yaml")
    file.write_text("")
    for name, text in {"loop.py": LOOP, "serial.py": SERIAL}.items():
        Path(name).write_text(text)
    cores = len(os.sched_getaffinity(0))
    by_hand = [
        {"NUMBA_NUM_THREADS": numba, "OPENBLAS_NUM_THREADS": blas}
        for numba, blas in ((cores, 1), (1, 1), (1, cores))
    ]

    pool = ("loop.py", "pool")
    commands = [
        python(*pool),
        python(*pool, NUMBACONF_THREADS_WORKERS=2),
        python(*pool, **by_hand[1]),
    ]
    stock, budgeted, capped = medians(commands, 5)
    print(
        f"Pool(2): {stock:.2f} s; threads.workers: 2 makes it {stock / budgeted:.1f} times as fast"
    )
    print(f"  and takes {budgeted / capped:.2f} times as long as capping by hand")

    print(f"tune, on a serial program:\n{tune('serial.py')}")
    assert file.read_text() == "", "the target is no change"
    print(f"tune, on the loop:\n{tune('loop.py')}")
    commands = [python("loop.py"), python("loop.py", NUMBACONF_PROFILE="fast")]
    commands += [python("loop.py", NUMBACONF_ACTIVATE=0, **each) for each in by_hand]
    commands[0].insert(1, "NUMBACONF_ACTIVATE=0")
    stock, tuned, *hand = medians(commands, 7)
    print(f"the loop: {stock:.2f} s; tuned, it is {stock / tuned:.1f} times as fast")
    print(f"  and takes {tuned / min(hand):.2f} times the best hand setting (target: at most 1.1)")
