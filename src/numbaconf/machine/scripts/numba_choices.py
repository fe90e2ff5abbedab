"""Prints, as JSON, what Numba would choose: threading layers, pools, cache folders and toolkit.

The arguments are the path of a TBB that the loader may not know of, and folders of source code.
"""

import ctypes
import json
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FunctionType
from typing import Any

own_tbb, *sources = sys.argv[1:]


def loads(layer: str) -> bool:
    try:
        if layer == "tbb":
            import_module("numba.np.ufunc.parallel")._check_tbb_version_compatible()
        import_module(f"numba.np.ufunc.{layer if layer == 'workqueue' else f'{layer}pool'}")
    except ImportError:
        return False
    return True


def layers() -> list[str]:
    return list(filter(loads, ("tbb", "omp", "workqueue")))


def unlisted_tbb() -> str | None:
    if not own_tbb or loads("tbb"):
        return None
    with suppress(OSError):
        ctypes.CDLL(own_tbb)
    return own_tbb if loads("tbb") else None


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


def answer(question: Callable[[], object]) -> dict[str, object]:
    try:
        return {"value": question()}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


os.chdir(os.path.dirname(__file__))  # Away from a .numba_config.yaml that may break the import.
warnings.simplefilter("ignore")
import_module("numba")
print(json.dumps({ask.__name__: answer(ask) for ask in (layers, unlisted_tbb, pools, cache, nvvm)}))
