"""What `config trace` costs a program that does little but compile."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from timing import CONFIG, project

COMPILES = """
import numba, numpy as np
for number in range(30):
    numba.njit(lambda values: np.sum(values * number) + values.max())(np.ones(3))
"""


def cpu_seconds(commands):
    """They run at once, so each meets the same noise, which is larger than the cost."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen(command, **quiet) for command in commands]
    for process in processes:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, process.args
        yield usage.ru_utime + usage.ru_stime


with project():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    Path(".numba_config.yaml").write_text("")
    Path("compiles.py").write_text(COMPILES)
    program, trace = [sys.executable, "compiles.py"], [CONFIG, "trace", "--"]
    runs = [list(cpu_seconds([program, [*trace, *program], [*trace, "true"]])) for _ in range(7)]
    plain, _, own = map(statistics.median, zip(*runs, strict=True))
    cost = statistics.median(traced / untraced - 1 for untraced, traced, _ in runs)
    print(f"trace adds {cost:.1%} to a program of {plain:.1f} s (target: under 5%)")
    print(f"  which includes {own:.2f} s of its own to start and report")
