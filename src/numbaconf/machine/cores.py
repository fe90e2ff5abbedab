"""How many cores a process may really use."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class Cores:
    physical: int | None
    logical: int
    affinity: int
    quota: float | None
    slurm: int | None

    @property
    def usable(self) -> int:
        # A quota is rounded down: a pool that outruns it is throttled as a whole.
        limits = (self.affinity, self.quota, self.slurm)
        return max(1, math.floor(min(limit for limit in limits if limit)))


def count_cores(pid: int | None = None, environ: Mapping[str, str] = os.environ) -> Cores:
    import psutil

    process = psutil.Process(pid)
    logical = psutil.cpu_count() or 1
    return Cores(
        physical=psutil.cpu_count(logical=False),
        logical=logical,
        affinity=len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else logical,
        quota=cgroup_quota(pid),
        slurm=slurm_allocation(environ),
    )


def default_threads() -> int:
    """Numba's own default, which unlike psutil sees no affinity on Windows."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def slurm_allocation(environ: Mapping[str, str]) -> int | None:
    counts = (environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"))
    return next((int(count) for count in counts if count.isdecimal()), None)


def cgroup_quota(pid: int | None = None, root: Path = Path("/")) -> float | None:
    """The tightest CPU quota, in cores, of the process's control groups and their parents."""
    process = root / "proc" / str(pid or "self")
    its_root = process / "root" if pid else root  # In a container, it has mounts of its own.
    quotas = (_quota(its_root / group.relative_to("/")) for group in _cpu_groups(process))
    return min((quota for quota in quotas if quota), default=None)


def _cpu_groups(process: Path) -> Iterator[PurePosixPath]:
    memberships = {}  # By file system type: cgroup is version 1.
    for line in _read(process / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)

    for line in _read(process / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        if member := memberships.get(filesystem.partition(" ")[0]):
            # A container's mount shows only the part of the hierarchy below its own group.
            top, mount_point = mount.split()[3:5]
            inside = member.relative_to(top) if member.is_relative_to(top) else PurePosixPath()
            yield from (mount_point / group for group in (inside, *inside.parents))


def _quota(group: Path) -> float | None:
    version_1 = [_read(group / f"cpu.cfs_{part}_us").strip() for part in ("quota", "period")]
    match _read(group / "cpu.max").split() or version_1:
        case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
            return int(quota) / int(period)
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
