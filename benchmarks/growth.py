"""How the cost of checking one file grows with each of its dimensions, and its peak memory."""

import json
import os
import subprocess
import sys
from pathlib import Path

from timing import CONFIG, project

FILE = ".numba_config.yaml"
SETS = "import os\nos.environ['NUMBA_OPT'] = '9'\n"
MIB = 1 << 20


def numbered(line, count):
    return "".join(line.replace("@", str(number)) for number in range(count))


def notebook(cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": [code]} for code in cells]})


# Each shape has a file's name, its size at 1 times, and its text at a size.
SHAPES = {
    "fixable shell lines": ("a.sh", 1000, lambda n: "export NUMBA_DEBUG=true\n" * n),
    "RUN lines with <<": (
        "Dockerfile",
        1000,
        lambda n: "ENV NUMBA_OPT=9\n" + "RUN echo $((1<<4))\n" * n,
    ),
    "duplicate keys": (FILE, 450, lambda n: "opt: 2\n" * n),
    "spaces in a line that is not YAML": (FILE, 5000, lambda n: f"opt=1{' ' * n}x"),
    "bytes in a shell value": ("a.sh", 100_000, lambda n: f"export NUMBA_CACHE_DIR={'x' * n}"),
    "-e options in a command": ("a.sh", 300, lambda n: f"docker run {'-e NUMBA_OPT=9 ' * n}x"),
    "YAML merges": (
        "a.yml",
        500,
        lambda n: (
            numbered("a@: &a@ {NUMBA_OPT: 2, k@: 1}\n", n) + f"env:\n  <<: [{numbered('*a@,', n)}]"
        ),
    ),
    "merges in the configuration": (
        FILE,
        100,
        lambda n: numbered("x-@: &a@ {k@: 1}\n", n) + f"<<: [{numbered('*a@,', n)}]",
    ),
    "tox environments": (
        "tox.ini",
        200,
        lambda n: numbered("[testenv:e@]\nsetenv =\n  NUMBA_DEBUG = true\n", n),
    ),
    "TOML tables": ("a.toml", 500, lambda n: numbered("[t@.env]\nNUMBA_DEBUG = 'on'\n", n)),
    "elif branches": ("a.py", 40, lambda n: SETS + "if x: pass\n" + "elif x: pass\n" * n),
    "settings on a line of Python": (
        "a.py",
        1000,
        lambda n: "env = {'é': 1, " + "'NUMBA_DEBUG': 'on', " * n + "}",
    ),
    "lines in a workflow's script": (
        "a.yml",
        1000,
        lambda n: "run: |\n" + "  NUMBA_DEBUG=on job\n" * n,
    ),
    "distinct unknown names": ("Makefile", 300, lambda n: numbered("export NUMBA_CACHE_@=1\n", n)),
    "notebook cells": ("a.ipynb", 300, lambda n: notebook(["%env NUMBA_OPT=9"] * n)),
    "dotenv lines": (".env", 1000, lambda n: "NUMBA_DEBUG=on\n" * n),
}
# The costliest files that were found, each just inside a limit.
LARGEST = {
    "Python, one name a line": ("a.py", lambda: SETS + "a\n" * 199_900),
    "Python data, 6.5 MiB": ("a.py", lambda: SETS + f"x = [{'1, ' * (13 * MIB // 6)}]"),
    "shell, one word a line": ("a.sh", lambda: "export NUMBA_OPT=9\n" + "a\n" * 199_900),
    "YAML, one list": ("a.yml", lambda: f"env: {{NUMBA_OPT: 9}}\nx: [{'1,' * 199_900}]"),
    "TOML, one list": ("a.toml", lambda: f"NUMBA_OPT = 9\nx = [{'[],' * 133_000}]"),
    "blank lines, 32 MiB": ("Makefile", lambda: "export NUMBA_OPT=9 😀" + "\n" * (32 * MIB - 99)),
    "100,000 findings": ("Makefile", lambda: "export NUMBA_OPT=9\n" * 99_999),
}


def cost(name, text, *options):
    """CPU seconds and peak MiB, the least of three runs unless it is slow."""
    runs = []
    while len(runs) < 3 and sum(seconds for seconds, _ in runs) < 3:
        Path(name).write_text(text, encoding="utf-8")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        child = subprocess.Popen([CONFIG, "validate", name, *options], **quiet)
        _, status, usage = os.wait4(child.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 1)
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024))
    return min(runs)


with project():
    if "memory" not in sys.argv:
        start_up, _ = cost("a.sh", "export NUMBA_OPT=9")
        print(f"CPU seconds for validate --fix, of which start-up is {start_up:.2f}")
        for shape, (name, size, text) in SHAPES.items():
            small, large = (cost(name, text(times * size), "--fix")[0] for times in (1, 10))
            print(f"{size:,} {shape}: {small:.2f}; at 10 times, {large:.2f}", flush=True)
    if "time" not in sys.argv:
        for shape, (name, text) in LARGEST.items():
            seconds, peak = cost(name, text())
            print(f"{shape}: {peak} MiB (target: at most 500), {seconds:.1f} s", flush=True)
