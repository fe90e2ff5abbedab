"""Prints, as JSON, the threading layers that Numba can load, and where it would try to cache.

The arguments are the variables that bear on the cache, as JSON, and folders of source code.
"""

import json
import os
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from types import FunctionType
from typing import Any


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


os.chdir(os.path.dirname(__file__))  # Away from a .numba_config.yaml that may break the import.
warnings.simplefilter("ignore")
for name, text in json.loads(sys.argv[1]).items():
    os.environ.pop(name, None)
    os.environ.update({name: text} if text else {})
parallel = import_module("numba.np.ufunc.parallel")

layers = []
for layer, module in {"tbb": "tbbpool", "omp": "omppool", "workqueue": "workqueue"}.items():
    try:
        if layer == "tbb":
            parallel._check_tbb_version_compatible()
        import_module(f"numba.np.ufunc.{module}")
    except ImportError:
        continue
    layers.append(layer)
try:
    folders: object = [cache_folders(source) for source in sys.argv[2:]]
except AttributeError as error:
    folders = str(error)
print(json.dumps({"layers": layers, "cache": folders}))
