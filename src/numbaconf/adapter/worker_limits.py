"""Keeps the limits that joblib and Dask put on their workers' threads.

Both leave a variable alone if it is set, and would take one that we exported for the user's.
"""

import os
from types import ModuleType
from typing import Any

from numbaconf.config.exports import Exports
from numbaconf.machine.launchers import PEERS


def let_joblib_cap(backends: ModuleType) -> None:
    """Give its workers the count that joblib would, or ours where that is lower."""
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
    """Give its workers the counts in Dask's own configuration, as if we had exported none."""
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
