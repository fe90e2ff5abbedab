"""Short answers about the visible GPUs, for libraries that choose code by them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from numbaconf.machine.capabilities import Version
from numbaconf.machine.gpus import Driver, Gpu, probe_amd, probe_nvidia
from numbaconf.machine.numba_choices import find_toolkit
from numbaconf.machine.probe import ProbeError
from numbaconf.machine.visibility import select


@dataclass(frozen=True)
class CudaSpecs:
    highest_compute_capability: tuple[int, int]
    cuda_version_tuple: tuple[int, int] | None
    has_imma: bool

    @property
    def cuda_version_string(self) -> str | None:
        """With a dot, since ROCm's 7.12 and 8.2 are both 82 as `major * 10 + minor`."""
        return self.cuda_version_tuple and str(Version(*self.cuda_version_tuple))


def get_visible_gpus(environ: Mapping[str, str] = os.environ) -> tuple[Gpu, ...]:
    """The GPUs that CUDA, or else ROCm, would give a process, in its order."""
    driver = _driver()
    selected = select(driver.gpus if driver else (), environ).gpus
    working = tuple(gpu for gpu in selected if not gpu.error)
    if selected and not working:
        raise ProbeError(f"GPU {selected[0].index}: {selected[0].error}")
    return working


def get_compute_capabilities() -> tuple[tuple[int, int], ...]:
    """One for each visible GPU, lowest first."""
    return tuple(sorted(gpu.capability for gpu in get_visible_gpus() if gpu.capability))


def get_rocm_gpu_arch() -> str | None:
    """The architecture of the first visible AMD GPU, such as `gfx942`."""
    driver = _amd()
    gpus = select(driver.gpus if driver else (), os.environ).gpus
    return gpus[0].gfx_arch if gpus else None


def get_cuda_specs() -> CudaSpecs | None:
    """`None` without a visible GPU. The version is the toolkit's, or else the driver's."""
    capabilities, driver = get_compute_capabilities(), _driver()
    if not capabilities or driver is None:
        return None
    is_rocm = driver.gpus[0].vendor == "amd"
    toolkit = None if is_rocm else find_toolkit()
    version = (toolkit and toolkit.version) or driver.runtime
    return CudaSpecs(capabilities[-1], version, is_rocm or capabilities[-1] >= (7, 5))


_amd = cache(probe_amd)


@cache
def _driver() -> Driver | None:
    nvidia = probe_nvidia()
    return nvidia if nvidia and nvidia.gpus else _amd()
