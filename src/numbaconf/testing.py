"""What `numba.cuda.testing` offers, for unittest and pytest, without starting CUDA to decide."""

import platform
import shutil
import sys
import unittest
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from numbaconf import Settings, current, override
from numbaconf.machine import ProbeError, get_visible_gpus
from numbaconf.machine.numba_choices import find_toolkit
from numbaconf.machine.toolkit import Toolkit
from numbaconf.schema.target import Target, importable

__all__ = [
    "CUDATestCase",
    "ContextResettingTestCase",
    "ForeignArray",
    "cc_X_or_above",
    "skip_if_cuda_includes_missing",
    "skip_if_cudadevrt_missing",
    "skip_if_external_memmgr",
    "skip_if_mvc_enabled",
    "skip_if_mvc_libraries_unavailable",
    "skip_on_arm",
    "skip_on_cudasim",
    "skip_under_cuda_memcheck",
    "skip_unless_cc",
    "skip_unless_cc_50",
    "skip_unless_cc_53",
    "skip_unless_cc_60",
    "skip_unless_cc_75",
    "skip_unless_conda_cudatoolkit",
    "skip_unless_cudasim",
    "skip_with_cuda_python",
    "skip_with_nvdisasm",
    "skip_without_nvdisasm",
    "xfail_unless_cudasim",
]

Test = TypeVar("Test", bound=Callable[..., Any])


class CUDATestCase(unittest.TestCase):
    """Silences the warnings about small grids and host arrays, which tests use on purpose."""

    def setUp(self) -> None:
        super().setUp()
        self.__settings = self.enterContext(ExitStack())
        quiet = override(cuda_low_occupancy_warnings=False, cuda_warn_on_implicit_copy=False)
        self.__settings.enter_context(quiet)

    def tearDown(self) -> None:
        self.__settings.close()
        super().tearDown()


class ContextResettingTestCase(CUDATestCase):
    """Also resets the CUDA context after each test."""

    def tearDown(self) -> None:
        super().tearDown()
        if "numba.cuda" in sys.modules and cc_X_or_above(0, 0):
            import_module("numba.cuda.cudadrv.devices").reset()


class ForeignArray:
    """Hides a device array behind the CUDA Array Interface, as another library would."""

    def __init__(self, arr: Any) -> None:
        self._arr = arr  # Keeps the memory alive.
        self.__cuda_array_interface__ = arr.__cuda_array_interface__


def cc_X_or_above(major: int, minor: int) -> bool:
    """True on the simulator, and false without a usable NVIDIA GPU."""
    if _settings().enable_cudasim:
        return True
    try:
        gpus = () if _settings().disable_cuda else get_visible_gpus()
    except ProbeError:
        return False
    return any(
        gpu.vendor == "nvidia" and (gpu.capability or ()) >= (major, minor) for gpu in gpus[:1]
    )


def skip_unless_cc(major: int, minor: int) -> Callable[[Test], Test]:
    reason = f"needs a GPU of compute capability {major}.{minor} or above"
    return _skip_if(not cc_X_or_above(major, minor), reason)


def skip_unless_cc_50(fn: Test) -> Test:
    return skip_unless_cc(5, 0)(fn)


def skip_unless_cc_53(fn: Test) -> Test:
    return skip_unless_cc(5, 3)(fn)


def skip_unless_cc_60(fn: Test) -> Test:
    return skip_unless_cc(6, 0)(fn)


def skip_unless_cc_75(fn: Test) -> Test:
    return skip_unless_cc(7, 5)(fn)


def skip_on_cudasim(reason: str) -> Callable[[Test], Test]:
    return _skip_if(_settings().enable_cudasim, reason)


def skip_unless_cudasim(reason: str) -> Callable[[Test], Test]:
    return _skip_if(not _settings().enable_cudasim, reason)


def xfail_unless_cudasim(fn: Test) -> Test:
    if _settings().enable_cudasim:
        return fn
    return _marked("xfail", reason="works only on the simulator", strict=True)(
        unittest.expectedFailure(fn)
    )


def skip_on_arm(reason: str) -> Callable[[Test], Test]:
    return _skip_if(platform.machine().lower().startswith(("arm", "aarch")), reason)


def skip_with_nvdisasm(reason: str) -> Callable[[Test], Test]:
    return _skip_if(shutil.which("nvdisasm") is not None, reason)


def skip_without_nvdisasm(reason: str) -> Callable[[Test], Test]:
    return _skip_if(shutil.which("nvdisasm") is None, reason)


def skip_under_cuda_memcheck(reason: str) -> Callable[[Test], Test]:
    return _skip_if(_settings().cuda.memcheck is not None, reason)


def skip_if_external_memmgr(reason: str) -> Callable[[Test], Test]:
    return _skip_if(_settings().cuda_memory_manager != "default", reason)


def skip_unless_conda_cudatoolkit(reason: str) -> Callable[[Test], Test]:
    toolkit = _toolkit()
    return _skip_if(toolkit is None or toolkit.source != "conda", reason)


def skip_if_cuda_includes_missing(fn: Test) -> Test:
    found = (_settings().cuda_include_path / "cuda.h").is_file()
    return _skip_if(not found, "needs the CUDA toolkit's headers")(fn)


def skip_if_cudadevrt_missing(fn: Test) -> Test:
    toolkit = _toolkit()
    places = ("lib*/libcudadevrt.a", "*/lib*/libcudadevrt.a", "[Ll]ib/x64/cudadevrt.lib")
    found = toolkit and any(any(Path(toolkit.path).glob(place)) for place in places)
    return _skip_if(not (found or _settings().enable_cudasim), "needs cudadevrt")(fn)


def skip_if_mvc_enabled(reason: str) -> Callable[[Test], Test]:
    return _skip_if(_settings().cuda_enable_minor_version_compatibility, reason)


def skip_if_mvc_libraries_unavailable(fn: Test) -> Test:
    found = importable("cubinlinker") and importable("ptxcompiler")
    return _skip_if(not found, "needs cubinlinker and ptxcompiler")(fn)


def skip_with_cuda_python(reason: str) -> Callable[[Test], Test]:
    always_bound = (Target.named(None).numba_cuda or (0, 0)) >= (0, 21)
    in_use = always_bound or current().as_numba()["CUDA_USE_NVIDIA_BINDING"]
    return _skip_if(in_use and not _settings().enable_cudasim, reason)


def _settings() -> Settings:
    return current().settings


def _toolkit() -> Toolkit | None:
    current()  # Puts a CUDA_HOME from the file into the environment.
    return find_toolkit()


def _skip_if(condition: bool, reason: str) -> Callable[[Test], Test]:
    def decorate(test: Test) -> Test:
        return _marked("skip", reason=reason)(unittest.skip(reason)(test)) if condition else test

    return decorate


def _marked(name: str, **arguments: Any) -> Callable[[Test], Test]:
    """pytest honours unittest's marks only on a TestCase, so it gets one of its own."""
    pytest = sys.modules.get("pytest")
    return getattr(pytest.mark, name)(**arguments) if pytest else lambda test: test
