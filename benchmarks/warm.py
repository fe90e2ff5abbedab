"""How much sooner `config cache warm` ends on two cores than on one.

Beside the time that passed it gives the CPU time, and the critical path: the CPU time of the
command itself and of its busiest worker. That is how long it takes when no one else wants a core.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from timing import CONFIG, project

FUNCTIONS, ROUNDS = 40, int(sys.argv[1]) if sys.argv[1:] else 3
FUNCTION = """
@numba.njit(cache=True)
def f{n}(a):
    out = np.zeros_like(a)
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = a[i - 1 : i + 2, j - 1 : j + 2].sum() / {n}.5
    return np.sqrt(np.abs(out - a)).max()
"""


def warm(jobs):
    """The seconds that passed, the CPU seconds, and those on the critical path."""
    shutil.rmtree("kept", ignore_errors=True)
    start, used = time.perf_counter(), {}
    with psutil.Popen([CONFIG, "cache", "warm", f"-j{jobs}"], stdout=subprocess.PIPE) as command:
        while command.poll() is None:
            with suppress(psutil.Error):
                for each in (command, *command.children()):
                    used[each.pid] = sum(each.cpu_times()[:2])
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        assert f"Compiled {FUNCTIONS} functions".encode() in command.stdout.read()
    own = used.pop(command.pid)
    return seconds, own + sum(used.values()), own + max(used.values())


with project():
    Path(".numba_config.yaml").write_text("cache_dir: kept\ncache: {mode: all}\n")
    functions = "".join(FUNCTION.format(n=n) for n in range(FUNCTIONS))
    Path("package.py").write_text(f"import numba, numpy as np\n{functions}")
    calls = f"[getattr(package, f'f{{n}}')(package.np.ones((3, 3))) for n in range({FUNCTIONS})]"
    recording = [CONFIG, "cache", "record", "--", sys.executable, "-c", f"import package; {calls}"]
    subprocess.run(recording, check=True, capture_output=True)
    runs = [(warm(1), warm(2)) for _ in range(ROUNDS)]
    print(f"{FUNCTIONS} independent functions, on {os.cpu_count()} cores (target: at most 0.65)")
    for index, what in enumerate(("time", "CPU time", "critical path")):
        one, two = (statistics.median(run[j][index] for run in runs) for j in (0, 1))
        print(f"{what:>14}: {one:5.1f} s with -j 1, {two:5.1f} s with -j 2, ratio {two / one:.2f}")
