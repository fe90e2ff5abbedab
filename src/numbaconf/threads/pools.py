"""Sizes the pools of the BLAS and OpenMP libraries that are loaded already, and loads TBB."""

import ctypes
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from numbaconf.config.budget import count_in, users_count
from numbaconf.config.config import Config
from numbaconf.config.diff import Change, Diff
from numbaconf.machine.cores import default_threads
from numbaconf.machine.layers import NEED_TBB, own_tbb
from numbaconf.schema.own_fields import BLAS, POOLS
from numbaconf.startup import HOOK
from numbaconf.threads.worker_limits import after_numba_starts_openmp

_OPENMP, _OPENBLAS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"
_ACCELERATE = "VECLIB_MAXIMUM_THREADS"


class Pools:
    """Keeps the loaded libraries at the budget's counts.

    Those loaded later, and child processes, follow the variables that we export.
    """

    def __init__(self) -> None:
        self._counts: Mapping[str, int | None] = {}
        self._sizes_before: dict[str, int] = {}  # By library file, from before the budget.
        self._is_hooked = False
        self._accelerates_count: int | None = None  # Fixed once Accelerate has been loaded.

    def follow(self, config: Config) -> None:
        """Resize each pool whose count has changed, and restore any that has left the budget.

        The others are left alone, since the program may have them under `threadpool_limits`.
        """
        if config.pools == self._counts:
            return
        libraries = _libraries()
        if not self._counts:
            self._sizes_before = {each.filepath: each.num_threads for each in libraries}
        # Mark the counts as unknown, so that after an interrupt the next call sets them all.
        old, self._counts = self._counts, dict.fromkeys(POOLS)
        old, new = _effective_counts(old, libraries), _effective_counts(config.pools, libraries)
        users = config.sources.environ
        for variable, name in POOLS.items():
            count = new.get(variable)
            users_own = users_count(variable, users) or count_in(users.get(_OPENMP))
            for library in libraries:
                if library.internal_api == name and (not count or count != old.get(variable)):
                    before = self._sizes_before.get(library.filepath)
                    _resize(library, count or before or users_own or default_threads())
        self._counts = config.pools
        if not self._is_hooked:
            self._is_hooked = True
            self._hook_imports()

    def with_pending(self, config: Config) -> Config:
        """Add `threads.blas` to what is pending, if Apple's Accelerate runs with another count.

        Accelerate reads its variable once, and has no call that sets a count.
        """
        if not (self._accelerates_count or (config.pools and _is_accelerate_loaded())):
            return config
        if self._accelerates_count is None:
            self._accelerates_count = count_in(os.environ.get(_ACCELERATE)) or default_threads()
        users = count_in(config.sources.environ.get(_ACCELERATE))
        wanted = config.pools.get(_ACCELERATE) or users or default_threads()
        if wanted == self._accelerates_count:
            return config
        reason = "Accelerate reads it as NumPy is imported, which has already happened"
        change = Change(BLAS, self._accelerates_count, wanted, config.origin(BLAS), False, reason)
        return replace(config, pending=Diff((*config.pending, change)))

    @staticmethod
    def without_pending(changes: list[Change], config: Config) -> list[Change]:
        """Leave `threads.blas` out of the changes, if it came too late for Accelerate."""
        is_missed = any(each.variable == BLAS for each in config.pending)
        return [each for each in changes if not (is_missed and each.variable == BLAS)]

    def _hook_imports(self) -> None:
        """Set OpenMP's count again after NumPy is imported, and after Numba's pool starts."""
        if "numpy" not in sys.modules:
            HOOK.after_import("numpy", lambda numpy: self._limit_new_openblas())
        after_numba_starts_openmp(self._limit_openmp)

    def _limit_new_openblas(self) -> None:
        """Set OpenMP's count again, in case the OpenBLAS that NumPy has loaded shares it."""
        if self._counts.get(_OPENBLAS) != self._counts.get(_OPENMP):
            self._limit_openmp()

    def _limit_openmp(self) -> None:
        libraries = _libraries() if self._counts else []
        if count := _effective_counts(self._counts, libraries).get(_OPENMP):
            for library in libraries:
                if library.internal_api == "openmp":
                    _resize(library, count)


def openmp_count(config: Config) -> int | None:
    """Return the count that OpenMP should have, or `None` if the configuration has no budget."""
    return _effective_counts(config.pools, _libraries()).get(_OPENMP) if config.pools else None


def openmp_libraries() -> list[Any]:
    return [each for each in _libraries() if each.internal_api == "openmp"]


def _libraries() -> list[Any]:
    """Return a threadpoolctl controller for each BLAS and OpenMP library that is loaded."""
    from threadpoolctl import ThreadpoolController  # Only a budget needs it.

    has_mkl = getattr(sys.modules.get("torch.backends.mkl"), "is_available", bool)
    return [*ThreadpoolController().lib_controllers, *([_PyTorchsMkl()] if has_mkl() else [])]


class _PyTorchsMkl:
    """Controls the MKL that is linked into PyTorch, where threadpoolctl cannot see it."""

    user_api, internal_api, filepath = "blas", "mkl", "torch"

    @property
    def num_threads(self) -> int:
        return int(sys.modules["torch"].get_num_threads())

    def set_num_threads(self, count: int) -> None:
        sys.modules["torch"].set_num_threads(count)


def _effective_counts(
    counts: Mapping[str, int | None], libraries: list[Any]
) -> Mapping[str, int | None]:
    """Return the counts to set in these libraries.

    An OpenBLAS that is built on OpenMP shares OpenMP's count, so both get the lower of the two.
    """
    blas, openmp = counts.get(_OPENBLAS), counts.get(_OPENMP)
    layers = (each.threading_layer for each in libraries if each.internal_api == "openblas")
    if blas and openmp and "openmp" in layers:
        return {**counts, **dict.fromkeys((_OPENBLAS, _OPENMP), min(blas, openmp))}
    return counts


def _resize(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # From threadpoolctl 3.8, the first thread to set OpenBLAS's count locks out all the others.
    if release := getattr(library, "clear_controlling_thread", None):
        release()


def _is_accelerate_loaded() -> bool:
    """Whether NumPy runs on Accelerate, the one BLAS on macOS that threadpoolctl cannot see."""
    if sys.platform != "darwin" or "numpy" not in sys.modules:
        return False
    return not any(each.user_api == "blas" for each in _libraries())


def load_tbb_if_needed(config: Config) -> None:
    """Load the TBB that pip installed, if the threading layer needs it.

    Numba asks the loader for TBB by name, which finds pip's only once it has been loaded.
    """
    if config.values["NUMBA_THREADING_LAYER"] in NEED_TBB and (path := own_tbb()):
        with suppress(OSError):  # Numba says what is missing, at the first parallel call.
            ctypes.CDLL(path)
