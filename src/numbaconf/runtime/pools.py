"""Sizes the pools of the BLAS and OpenMP libraries that are loaded already, and loads TBB."""

import ctypes
from collections.abc import Mapping
from contextlib import suppress

from numbaconf.config.budget import count_in
from numbaconf.config.config import Config
from numbaconf.machine.cores import default_threads
from numbaconf.machine.layers import NEED_TBB, own_tbb
from numbaconf.schema.own_fields import POOLS


class Pools:
    """Those loaded later, and child processes, follow the variables that we export."""

    def __init__(self) -> None:
        self._counts: Mapping[str, int | None] = {}
        self._sizes_before: dict[str, int] = {}  # By library file, from before the budget.

    def follow(self, config: Config) -> None:
        """Does nothing unless a count has changed, so as not to defeat `threadpool_limits`."""
        if config.pools == self._counts:
            return
        from threadpoolctl import ThreadpoolController  # Only a budget needs it.

        libraries = ThreadpoolController().lib_controllers
        if not self._counts:
            self._sizes_before = {each.filepath: each.num_threads for each in libraries}
        old, self._counts = self._counts, dict.fromkeys(POOLS)  # Unknown, should we be interrupted.
        users = config.sources.environ
        for variable, name in POOLS.items():
            count = config.pools.get(variable)
            unlimited = count_in(users.get(variable)) or count_in(users.get("OMP_NUM_THREADS"))
            for library in libraries:
                if library.internal_api == name and (not count or count != old.get(variable)):
                    before = self._sizes_before.get(library.filepath)
                    library.set_num_threads(count or before or unlimited or default_threads())
        self._counts = config.pools


def load_tbb_if_needed(config: Config) -> None:
    """Numba asks the loader for TBB by name, which finds pip's only once it has been loaded."""
    if config.values["NUMBA_THREADING_LAYER"] in NEED_TBB and (path := own_tbb()):
        with suppress(OSError):  # Numba says what is missing, at the first parallel call.
            ctypes.CDLL(path)
