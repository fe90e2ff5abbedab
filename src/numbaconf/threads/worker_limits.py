"""Patches that keep the thread budget and other libraries out of each other's way.

joblib, Dask and Ray limit their workers' threads only where no variable is set, and would take one
that we exported for the user's.
"""

import os
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from numbaconf.config.exports import Exports, write
from numbaconf.machine.known_launchers import PEERS, is_ray_worker
from numbaconf.schema.own_fields import POOLS


def let_joblib_cap(backends: ModuleType) -> None:
    """Give joblib's workers the count that joblib would choose, or ours where that is lower."""
    base: Any = getattr(backends, "ParallelBackendBase", None)
    prepare = getattr(base, "_prepare_worker_env", None)
    if prepare is None or prepare.__module__ == __name__:
        return

    def prepare_capped(backend: Any, n_jobs: int) -> dict[str, str]:
        environ: dict[str, str] = prepare(backend, n_jobs)
        exports = Exports.recorded_in(os.environ)
        if exports and backend.inner_max_num_threads is None:
            cap = max(backends.cpu_count() // n_jobs, 1)
            for name, (_, ours) in exports.replaced.items():
                if ours and environ.get(name) == ours and name in backend.MAX_NUM_THREADS_VARS:
                    environ |= {name: str(min(cap, int(ours))), PEERS: str(n_jobs)}
        return environ

    base._prepare_worker_env = prepare_capped


def let_dask_cap(nanny: ModuleType) -> None:
    """Give Dask's workers the counts in Dask's own configuration, as if we had exported none."""
    read: Any = getattr(nanny, "_get_env_variables", None)
    if read is None or read.__module__ == __name__:
        return

    def read_without_ours(key: str) -> dict[str, str]:
        environ: dict[str, str] = read(key)
        exports = Exports.recorded_in(os.environ)
        for name, (theirs, ours) in exports.replaced.items() if exports else ():
            if ours and environ.get(name) == ours:
                environ[name] = theirs or str(nanny.dask.config.get(key)[name])
        return environ

    vars(nanny)["_get_env_variables"] = read_without_ours


def let_ray_cap(ray: ModuleType) -> None:
    """In a Ray worker, drop the driver's counts, so that Ray sets one for each task as usual."""
    if is_ray_worker() and (exports := Exports.recorded_in(os.environ)):
        for name, (theirs, ours) in exports.replaced.items():
            if name in POOLS and os.environ.get(name) == ours:
                write({name: theirs})


def before_uvicorn_spawns(callback: Callable[[], None], supervisors: ModuleType) -> None:
    """Call back in the parent, just before uvicorn starts its workers.

    The parent must work out their share. A worker imports the main script, and so perhaps Numba,
    before it could learn how many workers there are.
    """
    supervisor: Any = getattr(supervisors, "Multiprocess", None)
    if run := getattr(supervisor, "run", None):

        @wraps(run)
        def run_after_callback(*arguments: Any, **options: Any) -> Any:
            callback()
            return run(*arguments, **options)

        supervisor.run = run_after_callback


def after_numba_starts_openmp(callback: Callable[[], None], parallel: ModuleType) -> None:
    """Call back once Numba's `omp` layer has started, which sets OpenMP's count to Numba's own."""
    if load := getattr(parallel, "_load_threading_functions", None):

        def load_and_call_back(layer: ModuleType) -> None:
            load(layer)
            if layer.__name__.endswith("omppool"):
                callback()

        vars(parallel)["_load_threading_functions"] = load_and_call_back
