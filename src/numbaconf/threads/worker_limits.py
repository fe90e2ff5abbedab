"""Patches that keep the thread budget and other libraries out of each other's way.

joblib, Dask and Ray limit their workers' threads only where no variable is set, and would take one
that we exported for the user's.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from numbaconf.config.exports import Exports, write
from numbaconf.machine.known_launchers import GRANIANS_COUNT, PEERS, is_ray_worker
from numbaconf.patching.table import (
    DASK_LIMITS,
    GRANIAN_WORKERS,
    HYPERCORN_WORKERS,
    JOBLIB_LIMITS,
    OPENMP_START,
    UVICORN_WORKERS,
)
from numbaconf.schema.own_fields import POOLS
from numbaconf.startup import HOOK


def let_joblib_cap() -> None:
    """Give joblib's workers the count that joblib would choose, or ours where that is lower."""
    JOBLIB_LIMITS.install({"prepare": _prepare_capped})


def _prepare_capped(original: Any, backend: Any, n_jobs: int) -> dict[str, str]:
    environ: dict[str, str] = original(backend, n_jobs)
    exports = Exports.recorded_in(os.environ)
    if exports and backend.inner_max_num_threads is None:
        cap = max(sys.modules["joblib._parallel_backends"].cpu_count() // n_jobs, 1)
        for name, (_, ours) in exports.replaced.items():
            if ours and environ.get(name) == ours and name in backend.MAX_NUM_THREADS_VARS:
                environ |= {name: str(min(cap, int(ours))), PEERS: str(n_jobs)}
    return environ


def let_dask_cap() -> None:
    """Give Dask's workers the counts in Dask's own configuration, as if we had exported none."""
    DASK_LIMITS.install({"read": _read_without_ours})


def _read_without_ours(original: Any, key: str) -> dict[str, str]:
    environ: dict[str, str] = original(key)
    exports = Exports.recorded_in(os.environ)
    for name, (theirs, ours) in exports.replaced.items() if exports else ():
        if ours and environ.get(name) == ours:
            environ[name] = theirs or str(sys.modules["dask"].config.get(key)[name])
    return environ


def let_ray_cap() -> None:
    """In a Ray worker, drop the driver's counts, so that Ray sets one for each task as usual."""
    if is_ray_worker() and (exports := Exports.recorded_in(os.environ)):
        for name, (theirs, ours) in exports.replaced.items():
            if name in POOLS and os.environ.get(name) == ours:
                write({name: theirs})


def before_a_server_spawns(callback: Callable[[], None]) -> None:
    """Call back in the parent, just before uvicorn or hypercorn starts its workers.

    The parent must work out their share. A worker imports the main script, and so perhaps Numba,
    before it could learn how many workers there are.
    """

    def run(original: Any, *arguments: Any, **options: Any) -> Any:
        callback()
        return original(*arguments, **options)

    HOOK.after_import("uvicorn.supervisors", lambda _: UVICORN_WORKERS.install({"run": run}))
    HOOK.after_import("hypercorn.run", lambda _: HYPERCORN_WORKERS.install({"run": run}))


def tell_granians_workers() -> None:
    """Have granian put its number of workers in its own variable, however that was given."""
    GRANIAN_WORKERS.install({"spawn": _spawn_with_count})


def _spawn_with_count(original: Any, server: Any, *arguments: Any, **options: Any) -> Any:
    os.environ[GRANIANS_COUNT] = str(server.workers)
    return original(server, *arguments, **options)


def after_numba_starts_openmp(callback: Callable[[], None]) -> None:
    """Call back once Numba's `omp` layer has started, which sets OpenMP's count to Numba's own."""

    def load(original: Any, layer: ModuleType) -> None:
        original(layer)
        if layer.__name__.endswith("omppool"):
            callback()

    HOOK.after_import("numba.np.ufunc.parallel", lambda _: OPENMP_START.install({"load": load}))
