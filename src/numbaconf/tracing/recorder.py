"""Runs inside each traced process, and records its compiles, threads and forks."""

import atexit
import os
import sys
import time
from functools import partial
from types import ModuleType
from typing import Any

from numbaconf.loaders.locations import script_folder
from numbaconf.patching import events
from numbaconf.patching.exceptions import tolerating
from numbaconf.runtime.module_keys import describe_options, function_of, names_of
from numbaconf.runtime.process import Numba
from numbaconf.schema.own_fields import POOLS
from numbaconf.schema.registry import SETTINGS
from numbaconf.startup import HOOK, NUMBAS_COMMAND
from numbaconf.tracing import probes
from numbaconf.tracing.aids import Aids
from numbaconf.tracing.failures import fatal_error, record_crashes
from numbaconf.tracing.log import Line, programs_line, write_event
from numbaconf.tracing.openmp_pool import OpenMpPool
from numbaconf.tracing.settings_made import SettingsMade

_RUNTIME = "numbaconf.runtime.runtime"
_YES = ("true", "1", "on", "yes")
_BUSY_SECONDS = 0.2  # An idle OpenBLAS thread spins for less than this as it starts.
_SECONDS_BETWEEN_RECORDS = 0.5


class Recorder:
    """Records this process from the moment it is made, into a folder that `config trace` reads."""

    def __init__(self, folder: str) -> None:
        self._write = partial(write_event, folder)
        self._numba = Numba()
        self._runtime: Any = None
        self._names: set[str] = set()
        self._launch_line: Line = None
        self._settings = SettingsMade(self._numba, self._write)
        self._aids = Aids(self._numba, self._write)
        self._openmp: OpenMpPool | None = None
        self._begin()
        self._compiles = events.Compiles(self._before_compile, self._after_compile)
        HOOK.after_import("numba", lambda module: self._record_process())
        HOOK.after_import(_RUNTIME, lambda module: self._follow_runtime())
        # A pool ends its workers by killing them, so they never describe themselves at exit.
        probes.follow_pool_results(lambda: self._record_process(is_urgent=False))
        for layer in ("tbbpool", "omppool", "workqueue"):
            HOOK.after_import(f"numba.np.ufunc.{layer}", self._pool_launched)
        HOOK.after_import("numba.np.ufunc.omppool", self._measure_openmp)
        HOOK.after_import(NUMBAS_COMMAND, self._follow_numbas_command)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        probes.follow_thread_requests(self._threads_requested)
        probes.follow_decorations(self._decorated)
        record_crashes(folder)
        atexit.register(self._at_exit)

    def _begin(self) -> None:
        """Note when this process began, and which settings it inherited."""
        self._started, self._next_record = time.time(), 0.0
        self._inherited = {n: t for n, t in os.environ.items() if n in SETTINGS or n in POOLS}

    def _record_process(self, is_urgent: bool = True) -> None:
        """Write a `process` event, which describes the process as it is now.

        Only the last one is used. One that is not urgent is skipped if another was written just
        before.
        """
        self._look_at_aids()
        if "numpy" not in sys.modules or (not is_urgent and time.time() < self._next_record):
            return
        with tolerating(Exception):  # Recording must never make the program fail.
            self._follow_runtime()
            self._settings.check()
            self._write("process", **self._description())
            self._check_openmp()
        self._next_record = time.time() + _SECONDS_BETWEEN_RECORDS

    def _description(self) -> dict[str, object]:
        from threadpoolctl import threadpool_info

        numba = self._numba
        threads = {"numba": numba.threads_in_use() or numba.pool_size()} if numba.look() else {}
        for pool in threadpool_info():
            name = pool["internal_api"]
            threads[name] = max(pool["num_threads"], threads.get(name, 0))
        return {
            "parent": os.getppid(),
            "command": sys.orig_argv,
            "script_folder": script_folder(),
            "numba": sys.modules["numba"].__version__ if numba.is_imported else None,
            "configured": bool(self._runtime and self._runtime.config),
            "layer": numba.layer() if numba.is_imported else None,
            "threads": threads,
            "busy_threads": _busy_threads(),
            "started": self._started,
            "last_seen": time.time(),
            "launch_line": self._launch_line,
            "inherited": self._inherited,
            "openmp": self._openmp and self._openmp.waiting(),
        }

    def _look_at_aids(self) -> None:
        with tolerating(Exception):
            self._aids.look(self._runtime and self._runtime.config)

    def _check_openmp(self) -> None:
        """Write an event if OpenMP may give a parallel loop fewer threads than Numba asks for."""
        if self._numba.is_imported and self._numba.layer() == "omp":
            threads = self._numba.threads_in_use() or 1
            is_dynamic, ceiling = probes.openmp_limits()
            if threads > (1 if is_dynamic else ceiling or threads):
                facts = {"threads": threads, "is_dynamic": is_dynamic, "ceiling": ceiling}
                facts["is_asked_for"] = os.environ.get("OMP_DYNAMIC", "").lower() in _YES
                self._write("openmp limit", line=self._launch_line, **facts)

    def _at_exit(self) -> None:
        with tolerating(Exception):
            self._look_at_aids()
            if error := fatal_error(self._aids.when_raised):
                self._write("error", **error)
        self._record_process()

    def _threads_requested(self, count: Any) -> None:
        """Write an event if `set_num_threads(count)` is about to raise."""
        if self._numba.look() and hasattr(count, "__index__"):
            pool = self._numba.pool_size()
            if not 1 <= count <= pool and (line := programs_line()):
                self._write("bad thread count", count=int(count), pool=pool, line=line)

    def _decorated(self, compiler: Any) -> None:
        """Note the keys under `modules:` that would match a function."""
        if names := set(names_of(function_of(compiler))) - self._names:
            self._names |= names
            self._write("decorated", names=list(names))

    def _before_compile(self) -> None:
        self._follow_runtime()
        self._settings.check()

    def _after_compile(self, done: events.Compile) -> None:
        function, code = done.function, done.function.__code__
        facts = {name: getattr(done, name) for name in ("signature", "seconds", "cache", "reason")}
        name, path, line = function.__qualname__, code.co_filename, code.co_firstlineno
        facts["options"] = describe_options(done.compiler, self._runtime and self._runtime.config)
        self._write("function", name=name, path=path, line=line, **facts)
        if done.is_unasked:
            self._write("unasked", at=(path, line), seconds=done.seconds)
        self._settings.check()
        self._record_process(is_urgent=False)

    def _follow_runtime(self) -> None:
        """Start listening to our runtime, if the program has loaded it.

        This is called again and again, since our import hook misses a module that another hook
        finds first. pytest's hook does that to every module of a plugin, such as numbaconf.
        """
        runtime = getattr(sys.modules.get(_RUNTIME), "RUNTIME", None)
        if runtime is None or runtime is self._runtime:
            return
        self._runtime = runtime
        runtime.subscribers.add(lambda diff: self._record_process(is_urgent=False))
        runtime.cache_listeners.append(
            lambda lookup: self._compiles.note(lookup.function, lookup.outcome, lookup.reason)
        )

    def _pool_launched(self, layer: ModuleType) -> None:
        self._launch_line, self._next_record = programs_line(), 0.0

    def _measure_openmp(self, layer: ModuleType) -> None:
        with tolerating(Exception):
            if OpenMpPool.can_be_measured():
                self._openmp = OpenMpPool(layer)

    def _follow_numbas_command(self, module: ModuleType) -> None:
        from numbaconf.tracing.numbas_command import follow_resets  # Few programs need it.

        follow_resets(lambda name: self._write("reset", variable=name))

    def _before_fork(self) -> None:
        """Write an event if the child will be unable to use CUDA or Numba's OpenMP pool."""
        if sys._getframe().f_back and sys._getframe(1).f_globals.get("__name__") == "subprocess":
            return  # The child is about to become another program.
        if probes.cuda_is_running(self._numba):
            self._write("fork after cuda", line=programs_line())
        if self._numba.look() and self._numba.layer() == "omp" and sys.platform == "linux":
            self._write("unsafe fork", line=programs_line(), launch_line=self._launch_line)

    def _after_fork(self) -> None:
        self._begin()
        self._aids.forget()
        self._inherited = {}  # Numba and BLAS do not read them again.
        self._record_process()
        self._next_record = 0.0


def _busy_threads() -> int | None:
    """Count the threads that have done real work, or return `None` if the system will not say."""
    import psutil

    try:
        threads = psutil.Process().threads()
    except (psutil.Error, OSError):
        return None
    return max(1, sum(each.user_time + each.system_time >= _BUSY_SECONDS for each in threads))
