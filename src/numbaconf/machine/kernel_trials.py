"""Tries the CUDA toolkit, by having each installed compiler build a small kernel in a child."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import Any

from numbaconf.machine.capabilities import Version
from numbaconf.machine.probe import ask_script

NUMBA, NUMBA_CUDA, MLIR = "Numba", "numba-cuda", "numba-cuda-mlir"


@dataclass(frozen=True)
class KernelTrial:
    """How one compiler fared."""

    compiler: str
    nvvm: str | None  # The library that it found, if it got that far.
    load_error: str | None
    errors: dict[str, str | None]  # By capability, as in "8.0"; `None` where the kernel was built.
    linker: str | None = None  # The nvJitLink library. Without one, the kernel was only compiled.
    wheels: dict[str, str] | None = None  # After a failed link: "name version", by library.


def is_link_error(error: str | None) -> bool:
    return (error or "").startswith("nvJitLinkError")


def try_kernels(
    capabilities: Iterable[Version], variables: Mapping[str, str | None], has_toolkit: bool
) -> tuple[KernelTrial, ...] | None:
    """Load libnvvm, and compile and link for each capability, with these variables changed.

    Every Numba has a CUDA target, so that one is left alone where there is no toolkit.
    """
    packages = {}
    if find_spec("numba") and (find_spec("numba_cuda") or has_toolkit):
        packages[NUMBA_CUDA if find_spec("numba_cuda") else NUMBA] = "numba"
    if find_spec("numba_cuda_mlir"):
        packages[MLIR] = "numba_cuda_mlir"
    # A linker and a libnvvm that clash do so for every GPU, so that is worth trying without one.
    wanted = [str(each) for each in sorted(set(capabilities))] or ["any"]
    trials = []
    for compiler, package in packages.items():
        answer: Any = ask_script("kernel", package, *wanted, **variables)
        del answer["way"]
        if any(map(is_link_error, answer["errors"].values())):
            answer["wheels"] = _wheels(answer["nvvm"], answer["linker"])
        trials.append(KernelTrial(compiler, **answer))
    return tuple(trials) or None


def _wheels(*loaded: str | None) -> dict[str, str]:
    """Name the wheel of each libnvvm and nvJitLink. A loaded one keeps the path it is known by."""
    known = {os.path.realpath(path): path for path in loaded if path}
    return {
        known.get(path := os.path.realpath(file.locate()), path): f"{wheel.name} {wheel.version}"
        for wheel in metadata.distributions()
        if (wheel.name or "").startswith("nvidia")
        for file in wheel.files or ()
        if file.name.startswith(("libnvvm.so", "libnvJitLink.so", "nvvm64", "nvJitLink_"))
    }
