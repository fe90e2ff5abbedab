"""A CUDA toolkit: where it is, how it came to be chosen, and its version."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

from numbaconf.machine.capabilities import Version
from numbaconf.machine.gpus import cuda_version

_WHEELS = ("nvidia-nvvm", "nvidia-cuda-nvcc-cu12", "nvidia-cuda-nvcc-cu11")
_VARIABLES: tuple[Literal["CUDA_HOME", "CUDA_PATH"], ...] = ("CUDA_HOME", "CUDA_PATH")


@dataclass(frozen=True)
class Toolkit:
    source: Literal["conda", "wheel", "CUDA_HOME", "CUDA_PATH", "system"]
    path: str
    version: Version | None


def toolkit_holding(nvvm: Path, way: str, environ: Mapping[str, str | None]) -> Toolkit | None:
    """`way` is how Numba or cuda-pathfinder says that it found that compiler."""
    if "conda" in way.lower():
        return _in_conda(environ.get("CONDA_PREFIX") or sys.prefix) or _in_conda(sys.prefix)
    if "wheel" in way.lower() or way == "site-packages":
        for wheel in (each for name in _WHEELS for each in metadata.distributions(name=name)):
            return Toolkit("wheel", str(wheel.locate_file("nvidia")), _version(wheel.version))
    root = next((each for each in nvvm.parents if has_nvvm(each) or _version_at(each)), None)
    if root is None:
        return Toolkit("system", str(nvvm.parent), None) if nvvm.is_file() else None
    for name in _VARIABLES:
        if (named := environ.get(name)) and Path(named).resolve() == root.resolve():
            return Toolkit(name, str(root), _version_at(root))
    return None if way in _VARIABLES else Toolkit("system", str(root), _version_at(root))


def likeliest_toolkit(environ: Mapping[str, str | None]) -> Toolkit | None:
    """For when there is no Numba to ask."""
    if in_conda := _in_conda(sys.prefix):
        return in_conda
    roots = map(Path, filter(None, [*map(environ.get, _VARIABLES), "/usr/local/cuda"]))
    root = next(filter(has_nvvm, roots), None)
    return toolkit_holding(root / "nvvm", "", environ) if root else None


def has_nvvm(root: Path) -> bool:
    return os.path.isdir(root / "nvvm")


def _in_conda(prefix: str) -> Toolkit | None:
    for package in ("cudatoolkit", "cuda-nvvm-impl", "cuda-nvcc"):
        for record in Path(prefix, "conda-meta").glob(f"{package}-[0-9]*.json"):
            return Toolkit("conda", prefix, _version(record.name))
    return None


def _version_at(root: Path) -> Version | None:
    with suppress(OSError):
        header = (root / "include" / "cuda.h").read_bytes()
        if match := re.search(rb"#define CUDA_VERSION (\d+)", header):
            return cuda_version(int(match[1]))
    with suppress(OSError):
        return _version((root / "version.json").read_text(errors="replace"))
    return None


def _version(text: str) -> Version | None:
    match = re.search(r"(\d+)\.(\d+)", text)
    return Version(int(match[1]), int(match[2])) if match else None
