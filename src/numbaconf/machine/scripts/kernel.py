"""Prints, as JSON, which libnvvm a CUDA package loads, and whether it can build a small kernel.

The arguments are the package, `numba` or `numba_cuda_mlir`, and then compute capabilities such as
8.0. In their place, `any` stands for one that is tried only if there is a linker. No GPU is needed,
and the driver is never started.
"""

import ctypes
import json
import os
import re
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace
from typing import Any

package, *capabilities = sys.argv[1:]
IS_MLIR = package == "numba_cuda_mlir"
ANY = "8.0"  # Every toolkit that has nvJitLink compiles for it.


def described(error: Exception) -> str:
    parts = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
    return " ".join(" ".join(parts).split())[:600]


def find_nvvm() -> tuple[str, str | None]:
    """Return how the package finds libnvvm, and where. The path is `None` if it finds none."""
    paths = import_module(f"{package}.{'numba_cuda' if IS_MLIR else 'cuda'}.cuda_paths")
    try:
        way, path = paths._get_nvvm_path()
    except RuntimeError as error:
        if "NotFound" not in type(error).__name__:
            raise  # cuda-pathfinder loads what it finds, so this is the loader's error.
        return "", None
    return way, path


def loaded(name: str) -> str | None:
    """Find the file of a library that this process has loaded, such as `nvvm`."""
    with suppress(ImportError, AttributeError):  # macOS does not list them.
        paths = (each.path for each in import_module("psutil").Process().memory_maps())
        pattern = rf"(lib)?{name}(\.so[.\d]*|[\d_]*\.dll)"
        return next((p for p in paths if re.fullmatch(pattern, os.path.basename(p))), None)
    return None


def nvvm_by_name() -> str | None:
    """Where its toolkit has no libnvvm, Numba's own CUDA asks the system's loader for one."""
    with suppress(Exception):
        import_module("numba.cuda.cudadrv.libs").open_cudalib("nvvm")
    return loaded("nvvm")


def has_linker() -> bool:
    """Whether the package links with nvJitLink. Otherwise only a GPU's driver can link."""
    driver = import_module(f"{package}.{'numba_cuda' if IS_MLIR else 'cuda'}.cudadrv.driver")
    return bool(getattr(driver, "_have_nvjitlink", bool)())


def kernel(values: Any) -> None:
    values[0] = 1


def link(signature: Any, major: int, minor: int) -> None:
    """Link the kernel as numba-cuda does by default, with link-time optimisation."""
    options = {"device": False, "abi": "numba", "output": "ltoir", "cc": (major, minor)}
    code, _ = import_module("numba.cuda").compile(kernel, signature, **options)
    linker = import_module("cuda.bindings.nvjitlink")
    handle = linker.create(2, [f"-arch=sm_{major}{minor}", "-lto"])
    try:
        linker.add_data(handle, linker.InputType.LTOIR, code, len(code), "kernel")
        linker.complete(handle)
    except linker.nvJitLinkError as error:
        linker.get_error_log(handle, log := bytearray(linker.get_error_log_size(handle)))
        error.add_note(log.decode(errors="replace").strip("\0"))
        raise


def build_error(capability: str) -> str | None:
    major, minor = map(int, capability.split("."))
    try:
        if IS_MLIR:  # It asks for the GPU's capability even when it is given one.
            context = SimpleNamespace(device=SimpleNamespace(compute_capability=(major, minor)))
            devices = import_module(f"{package}.numba_cuda.cudadrv.devices")
            vars(devices)["get_context"] = lambda: context
        signature = (import_module(f"{package}.types").float32[:],)
        import_module(f"{package}.cuda").compile_ptx(kernel, signature, cc=(major, minor))
        if not IS_MLIR and has_linker():  # numba-cuda-mlir has linked already.
            link(signature, major, minor)
    except Exception as error:
        return described(error)
    return None


def trial() -> dict[str, object]:
    way, path = "", None
    try:
        way, path = find_nvvm()
        if path:
            ctypes.CDLL(path)
        elif not IS_MLIR:
            path = nvvm_by_name()
    except Exception as error:
        return {"way": way, "nvvm": path, "load_error": described(error), "errors": {}}
    links = bool(path and capabilities) and has_linker()
    wanted = [ANY] * links if capabilities == ["any"] else capabilities
    errors = {each: build_error(each) for each in wanted}
    linker = loaded("nvJitLink") if links else None
    return {"way": way, "nvvm": path, "load_error": None, "errors": errors, "linker": linker}


os.chdir(os.path.dirname(__file__))  # Away from a .numba_config.yaml that may break the import.
warnings.simplefilter("ignore")
print(json.dumps(trial()))
