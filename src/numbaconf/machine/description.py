"""A whole machine: probed side by side, saved as JSON, and read back anywhere."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import metadata
from typing import Any

import psutil

from numbaconf.machine.cores import cgroup_quota
from numbaconf.machine.cpu import Cpu, probe_cpu
from numbaconf.machine.gpus import Driver, probe_amd, probe_nvidia
from numbaconf.machine.kernel_trials import KernelTrial
from numbaconf.machine.launchers import grants
from numbaconf.machine.layers import how_to_get
from numbaconf.machine.numba_choices import CachePlace, NumbaChoices, OldTbb
from numbaconf.machine.probe import ProbeError
from numbaconf.machine.toolkit import Toolkit

FORMAT_VERSION = 1

# Written only when they have a value, so that a description without them reads back unchanged.
_OPTIONAL = {
    "used",
    "danger",
    "mig_memory_bytes",
    "pools",
    "unlisted_tbb",
    "hip_visible_devices",
    "old_tbb",
    "svml",
    "missing_names",
    "other_launchers",
    "numba_cuda_mlir",
    "kernels",
    "linker",
    "wheels",
}


@dataclass(frozen=True)
class Cores:
    physical: int | None
    logical: int
    affinity: int
    quota: float | None
    slurm: int | None
    other_launchers: dict[str, int] | None = None

    @property
    def grants(self) -> dict[str, int]:
        """The cores that each scheduler or other launcher has granted, by its name."""
        return ({"Slurm": self.slurm} if self.slurm else {}) | (self.other_launchers or {})

    @property
    def usable(self) -> int:
        # A quota is rounded down: a pool that outruns it is throttled as a whole.
        limits = (self.affinity, self.quota, *self.grants.values())
        return max(1, math.floor(min(limit for limit in limits if limit)))


@dataclass(frozen=True)
class Machine:
    """A part is `None` if it is absent or, when `failures` names it, could not be examined."""

    platform: str
    numba: str | None = None
    numba_cuda: str | None = None
    omp_num_threads: int | None = None
    cpu: Cpu | None = None
    cores: Cores | None = None
    threading_layers: tuple[str, ...] | None = None
    cache: tuple[CachePlace, ...] | None = None
    nvidia: Driver | None = None
    amd: Driver | None = None
    toolkit: Toolkit | None = None
    failures: dict[str, str] = field(default_factory=dict)
    pools: dict[str, int] | None = None
    unlisted_tbb: str | None = None
    hip_visible_devices: str | None = None
    old_tbb: OldTbb | None = None
    svml: str | None = None
    numba_cuda_mlir: str | None = None
    kernels: tuple[KernelTrial, ...] | None = None
    missing_names: dict[str, list[str]] | None = None  # By the feature that needs them.

    @classmethod
    def probe(
        cls,
        environ: Mapping[str, str],
        directory: str,
        pid: int | None = None,
        gpus_of: "Machine | None" = None,
    ) -> "Machine":
        """Examine this machine, as a process with that environment and directory finds it.

        With `gpus_of`, that machine's GPUs and drivers stand in for this one's.
        """
        numba = NumbaChoices(environ, directory)
        probes: dict[str, Callable[[], Any]] = {
            "threading_layers": numba.threading_layers,
            "nvidia": probe_nvidia,
            "amd": probe_amd,
            "cpu": probe_cpu,
            "cores": lambda: _count_cores(pid, environ),
            "cache": numba.cache_places,
            "toolkit": numba.toolkit,
            "pools": numba.pools,
            "unlisted_tbb": numba.unlisted_tbb,
            "old_tbb": numba.old_tbb,
            "svml": numba.svml,
            "missing_names": numba.missing_names,
        }
        if gpus_of:
            probes |= {part: partial(_saved_part, gpus_of, part) for part in ("nvidia", "amd")}

        def kernels() -> tuple[KernelTrial, ...] | None:
            driver = None if futures["nvidia"].exception() else futures["nvidia"].result()
            capabilities = [gpu.capability for gpu in driver.gpus] if driver else []
            has_toolkit = bool(futures["toolkit"].exception() or futures["toolkit"].result())
            return numba.kernels(filter(None, capabilities), has_toolkit)

        with ThreadPoolExecutor(len(probes) + 1) as pool:
            futures = {name: pool.submit(probe) for name, probe in probes.items()}
            futures["kernels"] = pool.submit(kernels)
        failures = {
            name: str(each.exception()) for name, each in futures.items() if each.exception()
        }
        parts = {name: each.result() for name, each in futures.items() if name not in failures}
        omp = environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return cls(
            sys.platform,
            _installed("numba"),
            _installed("numba-cuda"),
            int(omp) if omp.isdecimal() else None,
            numba_cuda_mlir=_installed("numba-cuda-mlir"),
            failures=failures,
            hip_visible_devices=environ.get("HIP_VISIBLE_DEVICES"),
            **parts,
        )

    @classmethod
    def from_json(cls, text: str) -> "Machine":
        """Raises `ValueError`, with a message for the user."""
        from pydantic import TypeAdapter, ValidationError  # Slow to load, and doctor needs none.

        try:
            version = json.loads(text)["format_version"]
        except ValueError as error:
            raise ValueError(f"this is not valid JSON: {error}") from None
        except (LookupError, TypeError, RecursionError):
            raise ValueError("this is not a file that config doctor --save wrote") from None
        if version != FORMAT_VERSION:
            raise ValueError(
                f"format_version is {version!r}, and this numbaconf reads only {FORMAT_VERSION}"
            )
        try:
            return TypeAdapter(cls).validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    def to_json(self) -> dict[str, Any]:
        def as_written(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {
                name: each for name, each in fields if each is not None or name not in _OPTIONAL
            }

        return {"format_version": FORMAT_VERSION, **asdict(self, dict_factory=as_written)}

    def how_to_get(self, layer: str) -> str:
        """Say how to install a threading layer on this machine."""
        return how_to_get(layer, self.platform, self.cpu.triple if self.cpu else None)

    @property
    def release(self) -> str | None:
        """In the form that `--numba` takes."""
        parts = {
            "": self.numba,
            "cuda": self.numba and self.numba_cuda,
            "mlir": self.numba_cuda_mlir,
        }
        names = (name + ".".join(each.split(".")[:2]) for name, each in parts.items() if each)
        return "+".join(names) or None


def _saved_part(machine: Machine, part: str) -> Any:
    if part in machine.failures:
        raise ProbeError(machine.failures[part])
    return getattr(machine, part)


def _count_cores(pid: int | None, environ: Mapping[str, str]) -> Cores:
    process = psutil.Process(pid)
    logical, granted = psutil.cpu_count() or 1, grants(environ)
    return Cores(
        physical=psutil.cpu_count(logical=False),
        logical=logical,
        affinity=len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else logical,
        quota=cgroup_quota(pid),
        slurm=granted.pop("Slurm", None),
        other_launchers=granted or None,
    )


def _installed(distribution: str) -> str | None:
    return next((each.version for each in metadata.distributions(name=distribution)), None)
