"""Names that people use but Numba does not read, and what each of them wants to hear."""

import re
from typing import NamedTuple


class MistakenName(NamedTuple):
    pattern: str
    verdict: str
    help: str
    removed: bool = False


_DECORATOR_OPTIONS = "FASTMATH|FAST_MATH|PARALLEL|NOPYTHON|NOGIL|ERROR_MODEL|FORCEOBJ|INLINE"

_MISTAKEN_NAMES = (
    MistakenName(
        r"NUMBA_((DISABLE|ENABLE|NO|USE)_(JIT_|FUNCTION_|FILE_)?)?CACH(E|ING)(_(DIS|EN)ABLED?)?",
        "has never existed, and Numba has no global switch for its cache",
        "set cache.mode (NUMBACONF_CACHE_MODE) to off, requested or all; cache= on a decorator and "
        "NUMBA_CACHE_DIR still apply",
    ),
    MistakenName(
        r"NUMBA_(LOG|LOGGING|DEBUG_LOG)_?LEVEL",
        "has never existed",
        'use logging.getLogger("numba").setLevel(...)',
    ),
    MistakenName(
        rf"NUMBA_(ENABLE_)?({_DECORATOR_OPTIONS})",
        "is an option of the decorator, not a setting",
        "pass it to the decorator, as in @njit(fastmath=True, parallel=True)",
    ),
    MistakenName(
        r"NUMBA_DEFAULT_NUM_THREADS",
        "is a count that Numba works out, and never reads from you",
        "set NUMBA_NUM_THREADS, or num_threads in the file",
    ),
    MistakenName(
        r"NUMBA_DISABLE_PARALLEL",
        "is another package's variable, which Numba does not read",
        "for Numba, set NUMBA_NUM_THREADS=1",
    ),
    MistakenName(
        r"NUMBA_DISABLE_(TBB|OPENMP)",
        "is read only while Numba itself is being built",
        "to choose a layer at run time, set NUMBA_THREADING_LAYER",
    ),
    MistakenName(
        r"NUMBA_WARNINGS",
        "was removed in Numba 0.44",
        "use Python's warning filters, or NUMBA_DISABLE_PERFORMANCE_WARNINGS",
        removed=True,
    ),
    MistakenName(
        r"NUMBAPRO_(NVVM|LIBDEVICE|CUDALIB)",
        "has been ignored since Numba 0.46",
        "set CUDA_HOME to the toolkit's directory",
        removed=True,
    ),
    MistakenName(
        r"NUMBAPRO_CUDA_DRIVER",
        "is no longer read",
        "set NUMBA_CUDA_DRIVER to the driver's library file",
        removed=True,
    ),
    MistakenName(
        r"NUMBA_(CUDA_)?(NVVM|LIBDEVICE)",
        "has never existed",
        "set CUDA_HOME to the toolkit's directory",
    ),
    MistakenName(
        r"NUMBA_CONFIG(_FILE|_PATH)?",
        "has never existed",
        "name the file with NUMBACONF_FILE, and call reload_config() or use config run",
    ),
)

# Read by other software, by Numba's own test suite, or by the scripts that install Numba.
_FOREIGN = (
    r"NUMBA_(CUDA_TEST|DPEX|DPPY|MLIR|HIP|MPI|OPENMP|ENZYME)_\w+"
    r"|NUMBA_(USE_TYPEGUARD|(CUDA_)?(VERSION|VER|CHANNEL|SPEC))"
    r"|CUDA_(DEVICE_(SM|MEMORY)_LIMIT\w*|MPS_SM_PARTITION|(FORCE|DISABLE)_TILE_JIT|DEVCODE_\w+)"
    r"|CUDA_(DEVICE_ENABLE_CUSTOM_COPY_CONNECTIONS|ENABLE_MODULE_LAZY_LOADING|FORCE_BT)"
    r"|CUDA_(DRIVER|INCLUDE_PATH|LOG_LEVEL|PATCH|PATHS)"
)


def mistake_in(variable: str) -> MistakenName | None:
    return next(
        (mistake for mistake in _MISTAKEN_NAMES if re.fullmatch(mistake.pattern, variable.upper())),
        None,
    )


def is_foreign(variable: str) -> bool:
    return re.fullmatch(_FOREIGN, variable) is not None
