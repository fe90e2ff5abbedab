"""What numbaconf adds to the start of a program that imports Numba.

With --instructions it counts those under Valgrind, which a busy machine does not disturb.
"""

import functools
import os
import re
import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

from timing import TEN_KEYS, medians, project, timings


def python(code):
    return [sys.executable, "-c", code]


@functools.cache
def stock_instructions():
    return instructions("import numba", NUMBACONF_ACTIVATE="0")


def instructions(code, **environ):
    count = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts"]
    # OpenBLAS's idle threads would spin, and add a different number each time.
    environ = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"} | environ
    done = subprocess.run([*count, *python(code)], env=environ, capture_output=True, check=True)
    return int(re.search(rb"I +refs: +([\d,]+)", done.stderr)[1].replace(b",", b""))


def added(code):
    """Beside stock Numba. The difference is small, so each run is compared with its neighbour."""
    if "--instructions" in sys.argv:
        share = instructions(code) / stock_instructions() - 1
        return f"adds {share:.3f} of the instructions of import numba"
    commands = [["env", "NUMBACONF_ACTIVATE=0", *python("import numba")], ["env", *python(code)]]
    stock, ours = timings(commands, 101)
    share = statistics.median(b / a for a, b in zip(stock, ours, strict=True)) - 1
    return f"adds {share:.2f} of the {statistics.median(stock) * 1e3:.0f} ms of import numba"


with project():
    reload = "import numbaconf; numbaconf.reload_config(); import numba"
    print(f"a first reload_config() {added(reload)} (target: at most 0.17)")
    print(f"finding that nothing asks for activation {added('import numba')}")
    Path(".numba_config.yaml").write_text(TEN_KEYS + "activate: true")
    print(f"activation {added('import numba')} (target: at most 0.17)")

    # What `site` does with the hook's file, beside the rest of an interpreter's start.
    hook = Path(sysconfig.get_path("purelib"), "numbaconf.pth").read_text().strip()
    timed = f"import os, sys, time; sys.path += {sys.path!r}\n"
    # It lists the folders of the path anyway, as it looks for sitecustomize.
    timed += "sys.meta_path[-1].find_spec('sitecustomize'); start = time.perf_counter()\n"
    timed += f"exec({hook!r}); print(time.perf_counter() - start)"
    times = [float(subprocess.check_output([sys.executable, "-S", "-c", timed])) for _ in range(51)]
    [bare] = medians([python("pass")], 51)
    cost = statistics.median(times)
    print(f"the hook takes {cost * 1e3:.2f} ms, {cost / bare:.2f} of a start")
