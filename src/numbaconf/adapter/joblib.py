"""Keeps our thread counts from passing for the user's in joblib, which would then not cap them."""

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
