"""Works out how many cores a job has here, and how many processes share them."""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from numbaconf.machine.cores import cgroup_quota, default_threads
from numbaconf.machine.known_launchers import LAUNCHERS, Environ, Fact, Launcher, Level, ask

VARIABLES = frozenset(name for launcher in LAUNCHERS for name in launcher.variables)
# A process with one of these was started by a launcher that may have bound it to some cores.
_OF_A_RANK = {
    *(each.processes for each in LAUNCHERS if each.level is Level.RANK),
    *("LOCAL_WORLD_SIZE", "SLURM_STEP_TASKS_PER_NODE"),
}


class Job(NamedTuple):
    """The part of a job that runs on this node."""

    limits: Mapping[str, float]  # On its cores, by who sets each.
    workers: Mapping[str, int]  # By launcher. Each process of one runs all those of the next.
    own_cores: int | None  # Where the launcher has already bound this process to fewer.
    for_children: Mapping[str, int]  # What they could not find out for themselves.
    pool_grants: Mapping[str, int]  # The pools' variables that only repeat a launcher's grant.

    @property
    def cores(self) -> int:
        # A quota is rounded down: a pool that outruns it is throttled as a whole.
        return max(1, math.floor(min(self.limits.values())))

    @property
    def processes(self) -> int:
        return math.prod(self.workers.values())


def find_job(environ: Environ, from_parent: Mapping[str, int] | None = None) -> Job:
    """Ask every launcher. `from_parent` is the `for_children` of the process that started this."""
    for_children = {}

    def answer(launcher: Launcher, fact: Fact) -> int | None:
        count = ask(fact, environ)
        if fact and launcher.is_inside and (count or from_parent):
            import socket  # It takes several milliseconds, and few programs get here.

            # With the host, since a job that is submitted from here takes the environment along.
            key = f"{launcher.name} on {socket.gethostname()}"
            if count := count or (from_parent or {}).get(key):
                for_children[key] = count
        return count

    levels: dict[Level, tuple[str, int]] = {}
    for launcher in LAUNCHERS:
        if launcher.level not in levels and (count := answer(launcher, launcher.processes)):
            levels[launcher.level] = launcher.name, count
    ranks = levels[Level.RANK][1] if Level.RANK in levels else 1

    own = default_threads()
    # Servers bind no worker, and their master must not look past a `taskset` that started it.
    may_be_bound = any(n > 1 for level, (_, n) in levels.items() if level is not Level.SERVER)
    whole = max(own, _launchers_affinity()) if may_be_bound else own
    limits: dict[str, float] = {}
    pool_grants: dict[str, int] = {}
    for launcher in LAUNCHERS:
        per_rank = answer(launcher, launcher.cores_per_rank) or 0
        if granted := [*filter(None, (answer(launcher, launcher.cores), per_rank * ranks))]:
            limits[launcher.name] = min(granted)
            grant = per_rank or min(granted)
            pool_grants |= {name: grant for name in launcher.sets if ask(name, environ) == grant}
    if quota := cgroup_quota():
        limits["a cgroup quota"] = quota
    limits["CPU affinity"] = whole
    workers = {name: count for name, count in levels.values() if count > 1}
    return Job(limits, workers, own if own < whole else None, for_children, pool_grants)


def grants(environ: Environ) -> dict[str, int]:
    """The cores that each launcher grants to a process that has this environment."""
    counts = {
        launcher.name: ask(launcher.cores_per_rank, environ) or ask(launcher.cores, environ)
        for launcher in LAUNCHERS
        if not launcher.is_inside
    }
    return {name: count for name, count in counts.items() if count}


def has_server_started(job: Job) -> bool:
    """Whether this process now belongs to a server with other workers than the job counted."""
    servers = (each for each in LAUNCHERS if each.level is Level.SERVER and each.is_inside)
    return any(ask(it.processes, {}) not in (None, job.workers.get(it.name, 1)) for it in servers)


def is_multiprocessing_child() -> bool:
    process = sys.modules.get("multiprocessing.process")
    if process is None:
        return False
    # A spawned child imports the main script, and so perhaps Numba, before it has a parent.
    return bool(process.parent_process() or getattr(process.current_process(), "_inheriting", None))


def _launchers_affinity() -> int:
    """The cores of the nearest ancestor that is no rank, which looks past any wrapper script."""
    if not hasattr(os, "sched_getaffinity"):  # As on macOS and Windows.
        return 0
    import psutil

    with suppress(psutil.Error, OSError):
        for ancestor in psutil.Process().parents():
            with suppress(psutil.AccessDenied):
                if ancestor.environ().keys() & _OF_A_RANK:
                    continue
            return len(os.sched_getaffinity(ancestor.pid))
    return 0
