"""`starter.py` for programs with kernels: its forks have numba-cuda loaded, and a stand-in GPU."""

import runpy
from pathlib import Path

import no_gpu

import numbaconf.cache.cuda.hooks  # noqa: F401

no_gpu.part("descriptor").cuda_target.target_context.refresh()
runpy.run_path(str(Path(__file__).with_name("starter.py")), run_name="__main__")
