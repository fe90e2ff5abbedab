"""Prints, as JSON, what Numba would choose: threading layers, pools, cache folders and toolkit.

The arguments are the paths of a TBB and an SVML that the loader may not know of, either of which
may be empty, and then folders of source code.
"""

import ctypes
import json
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache as remembered
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType
from typing import Any

own_tbb, own_svml, *sources = sys.argv[1:]

# The names by which Numba asks the loader for them.
TBB, SVML = {
    "linux": ("libtbb.so.12", "libsvml.so"),
    "darwin": ("libtbb.12.dylib", "libsvml.dylib"),
}.get(sys.platform, ("tbb12.dll", "svml_dispmd.dll"))
LIBRARY_PATH = {"linux": "LD_LIBRARY_PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "PATH")
OLDEST_TBB = 12060  # The interface of TBB 2021.6.


def loads(layer: str) -> bool:
    try:
        if layer == "tbb":
            import_module("numba.np.ufunc.parallel")._check_tbb_version_compatible()
        import_module(f"numba.np.ufunc.{layer if layer == 'workqueue' else f'{layer}pool'}")
    except ImportError:
        return False
    return True


@remembered
def layers() -> list[str]:
    return list(filter(loads, ("tbb", "omp", "workqueue")))


def old_tbb() -> dict[str, object] | None:
    """The TBB that the loader finds, or else this environment's, if Numba would refuse it."""
    for name in filter(None, (TBB, own_tbb)):
        with suppress(OSError):
            version = ctypes.CDLL(name).TBB_runtime_interface_version
            if version() >= OLDEST_TBB:
                return None
            path = file_of(ctypes.CDLL(name), version)
            return {"path": path, "interface": version(), "is_listed": name == TBB}
    return None


def unlisted_tbb() -> str | None:
    """This environment's TBB, if Numba can use it only once someone has loaded it."""
    if not own_tbb or "tbb" in layers() or not find_spec("numba.np.ufunc.tbbpool"):
        return None
    with suppress(OSError):
        if ctypes.CDLL(own_tbb).TBB_runtime_interface_version() >= OLDEST_TBB:
            return own_tbb
    return None


def file_of(library: ctypes.CDLL, function: Any) -> str:
    """Ask the loader where it found a library, given one of its functions."""
    if sys.platform == "win32":
        return str(import_module("_winapi").GetModuleFileName(library._handle))
    info = (ctypes.c_char_p * 4)()  # A Dl_info, whose first field is the file's name.
    ctypes.CDLL(None).dladdr(function, info)
    return os.fsdecode(info[0] or b"")


def svml() -> str | None:
    """Say whether Numba uses SVML and if not, why. `None` means that it is not installed."""
    if import_module("numba.core.config").USING_SVML:
        return "in use"
    try:
        ctypes.CDLL(SVML)
    except OSError as error:
        if not own_svml:
            return None
        problem = f"it does not load ({error})"
        if os.path.dirname(own_svml) not in os.environ.get(LIBRARY_PATH, "").split(os.pathsep):
            problem = (
                f"the loader does not find it; add {os.path.dirname(own_svml)} to {LIBRARY_PATH}"
            )
    else:
        problem = "Numba could not load it"
    if not getattr(import_module("llvmlite.binding.targets"), "has_svml", bool)():
        problem = "this llvmlite was built without it, as all are from Numba 0.62 on"
    return f"installed, but not used: {problem}"


def pools() -> dict[str, int]:
    found = import_module("threadpoolctl").threadpool_info()
    return {each["internal_api"]: each["num_threads"] for each in found}


def cache() -> list[list[tuple[str, str]]]:
    return [cache_folders(source) for source in sources]


def cache_folders(source: str) -> list[tuple[str, str]]:
    """Each locator that Numba tries for code in a folder, and its path. Nothing is created."""
    caching, tried = import_module("numba.core.caching"), []

    def refuse(locator: Any) -> None:
        tried.append((type(locator).__name__.lstrip("_"), locator.get_cache_path()))
        raise OSError

    caching._CacheLocator.ensure_cache_path = refuse
    code = refuse.__code__.replace(co_filename=os.path.join(source, "."))  # It must exist.
    with suppress(RuntimeError):
        caching.CompileResultCacheImpl(FunctionType(code, {}, closure=refuse.__closure__))
    return tried


def nvvm() -> tuple[str, str | None]:
    """How Numba finds the toolkit's compiler, and where. numba-cuda asks cuda-pathfinder."""
    paths = import_module("numba.cuda.cuda_paths")
    find = getattr(paths, "_get_nvvm_path_decision", None) or paths._get_nvvm_path
    try:
        way, path = find()
    except RuntimeError as error:
        if "NotFound" not in type(error).__name__:
            raise
        return "", None
    return way, path


def missing_names() -> dict[str, list[str]]:
    return dict(import_module("numbaconf.patching.table").missing_here())


def answer(question: Callable[[], object]) -> dict[str, object]:
    try:
        return {"value": question()}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


os.chdir(os.path.dirname(__file__))  # Away from a .numba_config.yaml that may break the import.
warnings.simplefilter("ignore")
import_module("numba")
# In this order, since loading this environment's TBB changes what the loader finds.
questions = (layers, old_tbb, unlisted_tbb, svml, pools, cache, nvvm, missing_names)
print(json.dumps({ask.__name__: answer(ask) for ask in questions}))
