"""How many processes a launcher started on this node, and the cores that they share."""

import math
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from numbaconf.machine.cores import cgroup_quota, default_threads

PEERS = "NUMBACONF_PEERS"  # We set it ourselves for the workers of Dask and joblib.
# Slurm counts an MPI rank as a task, with an allocation of its own. Other workers share one task's.
_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
)
_WORKERS = ("PYTEST_XDIST_WORKER_COUNT", "LOCAL_WORLD_SIZE", PEERS)
_STEP_TASKS = "SLURM_STEP_TASKS_PER_NODE"
_SLURM = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_NODEID", _STEP_TASKS)
VARIABLES = frozenset((*_RANKS, *_WORKERS, *_SLURM))


class Job(NamedTuple):
    """The part of a job that runs on this node."""

    processes: int
    cores: int
    own_cores: int | None  # Where the launcher has already bound this process to fewer.


def find_job(environ: Mapping[str, str]) -> Job:
    counts = {n: int(text) for n in VARIABLES if (text := environ.get(n, "")).isdecimal()}
    ranks = next(filter(None, map(counts.get, _RANKS)), None) or _slurm_tasks(environ)
    workers = [counts.get(name) or 1 for name in _WORKERS]
    processes = ranks * math.prod(workers) * (1 if PEERS in counts else _dask_workers())

    own = default_threads()
    whole = max(own, _launchers_affinity()) if processes > 1 else own
    per_task = counts.get("SLURM_CPUS_PER_TASK")
    slurm = per_task * ranks if per_task else counts.get("SLURM_CPUS_ON_NODE")
    # A quota is rounded down: a pool that outruns it is throttled as a whole.
    cores = max(1, math.floor(min(filter(None, (whole, cgroup_quota(), slurm)))))
    return Job(processes, cores, own if own < whole else None)


def is_multiprocessing_child() -> bool:
    process = sys.modules.get("multiprocessing.process")
    if process is None:
        return False
    # A spawned child imports the main script, and so perhaps Numba, before it has a parent.
    return bool(process.parent_process() or getattr(process.current_process(), "_inheriting", None))


def _slurm_tasks(environ: Mapping[str, str]) -> int:
    """This node's entry in a list such as `4(x2),3`, which only srun sets."""
    node = int(text) if (text := environ.get("SLURM_NODEID", "")).isdecimal() else 0
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", environ.get(_STEP_TASKS, "")):
        if (node := node - int(nodes or 1)) < 0:
            return int(tasks) or 1
    return 1


def _dask_workers() -> int:
    """Dask tells a worker no count, so it counts the processes that were started as it was."""
    process = sys.modules.get("multiprocessing.process")
    if not process or not process.current_process().name.startswith("Dask Worker"):
        return 1
    import psutil

    count, me = 0, psutil.Process()
    with suppress(psutil.Error):
        for sibling in psutil.Process(me.ppid()).children():
            with suppress(psutil.Error):
                count += sibling.cmdline()[-1:] == me.cmdline()[-1:]
    return count or 1


def _launchers_affinity() -> int:
    """That of the nearest ancestor which no launcher started, looking past any wrapper script."""
    import psutil

    with suppress(psutil.Error, OSError, AttributeError):  # macOS has no affinity.
        for ancestor in psutil.Process().parents():
            with suppress(psutil.AccessDenied):
                if ancestor.environ().keys() & {*_RANKS, "LOCAL_WORLD_SIZE", _STEP_TASKS}:
                    continue
            return len(os.sched_getaffinity(ancestor.pid))
    return 0
