"""Numba and numba-cuda-mlir in this process: how far along they are, and what they have read."""

import ctypes
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from threading import RLock
from typing import Any

from numbaconf.patching.table import COMPILER_LOCK, LLVM_LOCK, STAGES, THREAD_POOL
from numbaconf.runtime.config_modules import MLIRS, NUMBAS, ConfigModule, Raw, hide_file_if
from numbaconf.schema.setting import Stage

_PARALLEL = "numba.np.ufunc.parallel"
_COMPILER = "numba.core.compiler_lock"
_MLIR = "numba_cuda_mlir.numba_cuda"
_MLIR_COMPILER = f"{_MLIR}.core.compiler_lock"
_CPU_STAGES = (Stage.IMPORT, Stage.FIRST_DECORATION, Stage.FIRST_COMPILE, Stage.THREAD_LAUNCH)


class Numba:
    """A view of Numba, and of numba-cuda-mlir, that imports neither."""

    def __init__(self) -> None:
        self._config = ConfigModule(NUMBAS, "numba.cuda")
        self._mlirs_config = ConfigModule(MLIRS, _MLIR)
        self._reads: dict[Stage, Raw] = {}

    @property
    def is_imported(self) -> bool:
        """Whether Numba itself was imported at the last `look`."""
        return self._config.is_imported

    @property
    def config_modules(self) -> list[ConfigModule]:
        """The config modules that were imported at the last `look`, Numba's first."""
        return [each for each in (self._config, self._mlirs_config) if each.is_imported]

    def follow(self, owns_file: Callable[[], bool], before_reading: Callable[[], None]) -> None:
        """Hide the file from the compilers if `owns_file()`, and call back before each parse."""

        def before_each_read() -> None:
            before_reading()
            self.reads_by_stage()  # Note what each stage read, before the parse replaces it.

        hide_file_if(owns_file)
        self._config.call_before_reads(before_each_read)
        self._mlirs_config.call_before_reads(before_each_read)

    def compiler_lock(self) -> AbstractContextManager[Any] | None:
        """Return the lock that Numba holds while it compiles, or `None` before its import."""
        if NUMBAS not in sys.modules:
            return None
        import_module("numba")  # Waits, if another thread is in the middle of importing it.
        # The plain lock, since an interrupt could strike inside Numba's wrapper and leak it.
        return _lock_holder(_COMPILER)._lock if COMPILER_LOCK.is_supported else nullcontext()

    def mlirs_compiler_lock(self) -> AbstractContextManager[Any]:
        """Return the lock that numba-cuda-mlir holds while it compiles, or a stand-in.

        Never take it while holding Numba's. Each compiler calls us with its own lock held, so
        taking both could deadlock.
        """
        return getattr(_lock_holder(_MLIR_COMPILER), "_lock", None) or nullcontext()

    def llvms_lock(self) -> Any:
        """Return the lock that llvmlite holds during each call to LLVM, or else a stand-in."""
        library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
        return library._lock._lock if library and LLVM_LOCK.is_supported else RLock()

    def look(self) -> bool:
        """Note which config modules are imported by now, and return whether Numba's is."""
        self._config.is_imported = NUMBAS in sys.modules
        # Another thread may be in the middle of this import, which defines `reload_config` last.
        self._mlirs_config.is_imported = hasattr(sys.modules.get(MLIRS), "reload_config")
        return self.is_imported

    def free_compiler_locks(self) -> None:
        """In a forked child, replace each compiler's lock, unless the calling thread holds it.

        Another thread may have held it at the fork, and is no longer there to release it.
        """
        for holder in map(_lock_holder, (_COMPILER, _MLIR_COMPILER)):
            if hasattr(holder, "_lock") and not holder._lock._is_owned():
                holder._lock = RLock()

    def has_passed(self, stage: Stage) -> bool:
        """Whether a stage has passed, so that the settings which are read at it are frozen.

        If Numba lacks the private name that would tell us, the stage counts as passed.
        """
        match stage:
            case Stage.CUDA_START:
                return any(map(_has_tried_driver, ("numba.cuda", _MLIR))) or _cuda_has_started()
            case Stage.MLIR_IMPORT:
                return self._mlirs_config.is_imported
            case _ if not self.is_imported:
                return False
            case Stage.CUDA_IMPORT:
                return "numba.cuda" in sys.modules
            case Stage.TYPED_IMPORT:
                return any(f"numba.typed.typed{k}" in sys.modules for k in ("list", "dict", "set"))
            case Stage.FIRST_DECORATION | Stage.FIRST_COMPILE | Stage.THREAD_LAUNCH if (
                not STAGES.is_supported
            ):
                return True
            case Stage.FIRST_DECORATION:
                target = sys.modules["numba.core.registry"].cpu_target
                return "_toplevel_target_context" in vars(target)
            case Stage.FIRST_COMPILE:
                return bool(sys.modules["numba.core.runtime.nrt"].rtsys._init)
            case Stage.THREAD_LAUNCH:
                return bool(sys.modules[_PARALLEL]._is_initialized)
        return stage is Stage.IMPORT

    def last_read(self) -> Raw | None:
        """Return what Numba last parsed or, without Numba, what numba-cuda-mlir did."""
        return next((each.last_read() for each in self.config_modules), None)

    def reads_by_stage(self) -> Mapping[Stage, Raw]:
        """Return the raw values that were in force at each stage that has passed.

        A stage is noted by the first call after it, so this must be called before every parse.
        """
        cuda_stages = (Stage.CUDA_IMPORT, Stage.CUDA_START) if "numba.cuda" in sys.modules else ()
        for module, stages in (
            (self._config, _CPU_STAGES + cuda_stages),
            (self._mlirs_config, (Stage.MLIR_IMPORT, Stage.CUDA_START)),
        ):
            if module.is_imported and (raw := module.last_read()) is not None:
                for stage in stages:
                    if stage not in self._reads and self.has_passed(stage):
                        self._reads[stage] = raw
        return self._reads

    def pool_size(self) -> int:
        """Return the number of threads that Numba's pool has, or will have when it starts."""
        if THREAD_POOL.is_supported:
            return int(sys.modules[_PARALLEL].NUM_THREADS)
        return int(self.attributes["NUMBA_NUM_THREADS"])

    def threads_in_use(self) -> int | None:
        """Return the calling thread's count, or `None` if the pool has not started."""
        return sys.modules["numba"].get_num_threads() if self.is_imported and self.layer() else None

    def limit_threads(self, count: int) -> None:
        """Use only part of the pool, on the calling thread. This starts the pool."""
        sys.modules["numba"].set_num_threads(count)

    def resize_pool(self, size: int) -> None:
        """Give the pool another size for good, if it has not started yet."""
        if size != self.pool_size() and THREAD_POOL.is_supported and not self.layer():
            self.attributes["NUMBA_NUM_THREADS"] = size
            parallel = vars(sys.modules[_PARALLEL])
            parallel["NUM_THREADS"] = size
            # `snt_check` holds the largest allowed count in its closure. We edit that in place,
            # since compiled code finds the function's overload by its identity.
            check, wanted = parallel["snt_check"], parallel["gen_snt_check"]()
            cells = zip(check.__closure__, wanted.__closure__, strict=True)
            for old, new in cells:
                old.cell_contents = new.cell_contents

    def layer(self) -> str | None:
        """Return the threading layer's name, or `None` if the pool has not started."""
        return sys.modules[_PARALLEL]._threading_layer if THREAD_POOL.is_supported else None

    @property
    def attributes(self) -> dict[str, Any]:
        """The live namespace of `numba.config`, or an empty one."""
        return self._config.attributes

    def keep_pool_size(self) -> None:
        """Put the pool's real size in `numba.config`, ready for a parse.

        Once the pool has started, Numba's parse raises if the variable differs from this attribute.
        """
        if self.is_imported:
            self.attributes["NUMBA_NUM_THREADS"] = self.pool_size()

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that puts the config modules and the thread count back as they are."""
        restorers = [each.checkpoint() for each in self.config_modules]
        threads = self.threads_in_use()

        def restore() -> None:
            for restore_module in restorers:
                restore_module()
            if self.threads_in_use() != threads:
                self.limit_threads(threads or self.pool_size())

        return restore


def _lock_holder(module: str) -> Any:
    return getattr(sys.modules.get(module), "global_compiler_lock", None)


def driver_state(package: str) -> Mapping[str, Any]:
    """Return the attributes of a CUDA package's driver object, or none before its import.

    They are read from `__dict__`, since the object makes up any that it lacks by calling into CUDA.
    """
    driver = getattr(sys.modules.get(f"{package}.cudadrv.driver"), "driver", None)
    return getattr(driver, "__dict__", {})


def _has_tried_driver(package: str) -> bool:
    """Whether a CUDA package has started the driver, or has found that there is none."""
    return bool(driver_state(package).get("is_initialized"))


def _cuda_has_started() -> bool:
    """Whether any library, such as PyTorch, has initialised the driver. Never loads it."""
    if sys.platform != "linux":
        return False
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)
