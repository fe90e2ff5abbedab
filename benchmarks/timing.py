"""What the benchmarks share. Every result is a ratio between things timed in the same run."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import numbaconf

CONFIG = str(Path(sys.executable).with_name("config"))
TEN_KEYS = """\
opt: "2"
boundscheck: 0
cache_dir: .numba-cache
threading_layer: workqueue
num_threads: 2
color_scheme: dark_bg
disable_performance_warnings: 1
full_tracebacks: 1
cuda_low_occupancy_warnings: 0
parfor_max_tuple_size: 100
"""


@contextmanager
def project():
    """A repository with a ten-key file, as the working directory; bytecode is compiled first."""
    compileall.compile_dir(Path(numbaconf.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.mkdir(".git")
        Path(".numba_config.yaml").write_text(TEN_KEYS)
        yield


def timings(commands, rounds):
    """Seconds for each run of each command. They take turns, so a busy spell slows all of them."""
    times = [[] for _ in commands]
    for _ in range(rounds + 1):
        for command, each in zip(commands, times, strict=True):
            start = time.perf_counter()
            # Not /dev/null, for which grep stops at its first match.
            done = subprocess.run(command, capture_output=True)
            each.append(time.perf_counter() - start)
            assert done.returncode in (0, 1), done.stderr
    return [each[1:] for each in times]


def medians(commands, rounds=11):
    return [statistics.median(each) for each in timings(commands, rounds)]
