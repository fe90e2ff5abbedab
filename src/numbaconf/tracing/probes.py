"""Hooks and probes through which the tracer sees a program's variables, threads and CUDA."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

from numbaconf.patching.table import DECORATIONS, POOL_RESULTS, THREAD_REQUESTS, VARIABLES
from numbaconf.runtime.process import Numba, driver_state
from numbaconf.schema.setting import Stage
from numbaconf.startup import HOOK

_PARALLEL = "numba.np.ufunc.parallel"


def follow_variables(listener: Callable[[str, str], None]) -> None:
    """Call `listener(name, text)` as a variable is set, while `os.environ` has the old text.

    `os.environ` calls `os.putenv`, so that is what we wrap. An audit hook would cost far more.
    """

    def putenv(original: Any, key: Any, value: Any, /) -> None:
        original(key, value)
        listener(os.fsdecode(key), os.fsdecode(value))

    VARIABLES.install({"putenv": putenv})


def follow_pool_results(listener: Callable[[], None]) -> None:
    """Call `listener()` just before a worker of a multiprocessing pool hands in each result."""

    def put(original: Any, queue: object, result: object) -> None:
        listener()
        original(queue, result)

    HOOK.after_import("multiprocessing.queues", lambda _: POOL_RESULTS.install({"put": put}))


def follow_decorations(listener: Callable[[Any], None]) -> None:
    """Call `listener(compiler)` with each dispatcher or cfunc that a decorator makes."""

    def decorate(original: Any, compiler: Any, *arguments: Any, **options: Any) -> None:
        original(compiler, *arguments, **options)
        listener(compiler)

    HOOK.after_import("numba.experimental", lambda _: DECORATIONS.install({"decorate": decorate}))


def follow_thread_requests(listener: Callable[[Any], None]) -> None:
    """Call `listener(count)` when Python code calls `numba.set_num_threads(count)`.

    We cannot wrap that function or its check of the count, since compiled code finds both by their
    identity. But it begins by calling `_launch_threads`, so we wrap that and look at the caller.
    """

    def launch(original: Any) -> None:
        original()
        request, caller = sys.modules[_PARALLEL].set_num_threads.__code__, sys._getframe(2)
        if caller.f_code is request:
            listener(caller.f_locals[request.co_varnames[0]])

    HOOK.after_import(_PARALLEL, lambda _: THREAD_REQUESTS.install({"launch": launch}))


def openmp_limits() -> tuple[bool, int | None]:
    """Ask Numba's OpenMP whether it may use fewer threads than requested, and for its ceiling.

    A process can hold several copies of OpenMP. A lookup through Numba's own extension finds the
    one that it is linked to, except on Windows, where that is always Microsoft's.
    """
    path = sys.modules["numba.np.ufunc.omppool"].__file__
    openmp = ctypes.CDLL("vcomp140" if sys.platform == "win32" else path)
    ceiling = getattr(openmp, "omp_get_thread_limit", None)  # Microsoft's has none.
    return bool(openmp.omp_get_dynamic()), ceiling() if ceiling else None


def cuda_is_running(numba: Numba) -> bool:
    """Whether any library has started CUDA. Unlike `has_passed`, a failed start does not count."""
    has_failed = driver_state("numba.cuda").get("initialization_error")
    return not has_failed and numba.has_passed(Stage.CUDA_START)
