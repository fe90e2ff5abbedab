"""A small parallel call every millisecond on the omp layer, with and without spinning threads."""

import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from timing import project

JOB = """
import time, numba, numpy
@numba.njit(parallel=True, cache=True)
def total(values):
    result = 0.0
    for index in numba.prange(len(values)):
        result += values[index]
    return result
total(values := numpy.ones(1000))
start = time.perf_counter()
for _ in range(200):
    total(values)
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        pass
print(time.perf_counter() - start)
"""


def seconds(settings):
    Path(".numba_config.yaml").write_text(f"activate: true\nthreading_layer: omp\n{settings}")
    return float(subprocess.check_output([sys.executable, "job.py"]))


with project():
    Path("job.py").write_text(JOB)
    for others in (0, os.cpu_count()):
        with ExitStack() as stack:
            for _ in range(others):
                busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                stack.enter_context(busy)
                stack.callback(busy.kill)
            pairs = [(seconds(""), seconds("threads: {wait_policy: passive}")) for _ in range(5)]
        spinning, passive = map(statistics.median, zip(*pairs, strict=True))
        print(
            f"beside {others} busy processes: {spinning:.2f} s by default, {passive:.2f} s passive"
        )
