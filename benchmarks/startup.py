"""What numbaconf adds to the start of a program that imports Numba."""

import sys

from timing import medians, project

with project():
    stock, reloaded = medians(
        [
            [sys.executable, "-c", "import numba"],
            [sys.executable, "-c", "import numbaconf; numbaconf.reload_config(); import numba"],
        ],
        rounds=31,
    )
    print(f"import numba: {stock * 1e3:.0f} ms")
    print(f"a first reload_config() adds {reloaded / stock - 1:.2f} of that (target: at most 0.15)")
