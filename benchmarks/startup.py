"""What numbaconf adds to the start of a program that imports Numba."""

import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

from timing import TEN_KEYS, medians, project

WITHOUT_HOOK = ["env", "NUMBACONF_ACTIVATE=0"]


def python(code):
    return [sys.executable, "-c", code]


with project():
    reload = "import numbaconf; numbaconf.reload_config(); import numba"
    commands = [[*WITHOUT_HOOK, *python("import numba")], python("import numba"), python(reload)]
    stock, unasked, reloaded = medians(commands, 61)
    print(f"import numba: {stock * 1e3:.0f} ms")
    print(f"finding that nothing asks for activation adds {unasked / stock - 1:.2f} of that")
    print(f"a first reload_config() adds {reloaded / stock - 1:.2f} of that (target: at most 0.15)")

    Path(".numba_config.yaml").write_text(TEN_KEYS + "activate: true")
    stock, activated = medians(
        [[*WITHOUT_HOOK, *python("import numba")], python("import numba")], 61
    )
    print(f"activation adds {activated / stock - 1:.2f} of that")

    # What `site` does with the hook's file, beside the rest of an interpreter's start.
    hook = Path(sysconfig.get_path("purelib"), "numbaconf.pth").read_text().strip()
    timed = f"import os, sys, time; sys.path += {sys.path!r}\n"
    # It lists the folders of the path anyway, as it looks for sitecustomize.
    timed += "sys.meta_path[-1].find_spec('sitecustomize'); start = time.perf_counter()\n"
    timed += f"exec({hook!r}); print(time.perf_counter() - start)"
    times = [float(subprocess.check_output([sys.executable, "-S", "-c", timed])) for _ in range(51)]
    [bare] = medians([python("pass")], 51)
    cost = statistics.median(times)
    print(f"the hook takes {cost * 1e3:.2f} ms (target: at most 1), {cost / bare:.2f} of a start")
