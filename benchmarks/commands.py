"""`config validate` beside importing its libraries, and `config doctor` beside `numba -s`."""

import sys

from timing import CONFIG, medians, project

with project():
    for command, baseline, target in (
        ("validate", ["-c", "import pydantic_settings, yaml"], 1.3),
        ("doctor", ["-m", "numba", "-s"], 1.0),
    ):
        ours, theirs = medians([[CONFIG, command], [sys.executable, *baseline]])
        print(
            f"config {command}: {ours * 1e3:.0f} ms, {ours / theirs:.2f} times "
            f"python {' '.join(baseline)} (target: at most {target})"
        )
