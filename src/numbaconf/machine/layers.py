"""Numba's threading layers: which it would choose, the hazard of each, and where pip puts TBB."""

import os
import site
import sys
from collections.abc import Collection, Sequence

# The values of `threading_layer` that ask for TBB, by name or as the first choice for a safety.
NEED_TBB = ("tbb", "safe", "threadsafe", "forksafe")

_TBB_FILES = {"linux": "lib/libtbb.so.12", "darwin": "lib/libtbb.12.dylib"}
_SVML_FILES = {"linux": "lib/libsvml.so", "darwin": "lib/libsvml.dylib"}


def own_tbb() -> str | None:
    """The TBB library in this Python's environment, where the system's loader may not look."""
    return _in_environment(_TBB_FILES.get(sys.platform, "Library/bin/tbb12.dll"))


def own_svml() -> str | None:
    """The same for SVML, Intel's library of vectorised mathematics."""
    return _in_environment(_SVML_FILES.get(sys.platform, "Library/bin/svml_dispmd.dll"))


def _in_environment(name: str) -> str | None:
    paths = (os.path.join(root, name) for root in (sys.prefix, site.getuserbase()))
    return next(filter(os.path.isfile, paths), None)


def acceptable_layers(
    wanted: str, order: Sequence[str], platform: str = sys.platform
) -> Sequence[str]:
    """List the layers that Numba tries for a value of `threading_layer`, in its order."""
    return {
        "default": order,
        "safe": ("tbb",),
        "threadsafe": ("tbb", "omp"),
        "forksafe": ("tbb", "workqueue") if platform == "linux" else ("tbb", "omp", "workqueue"),
    }.get(wanted, (wanted,))


def chosen_layer(
    wanted: str, order: Sequence[str], loadable: Collection[str], platform: str = sys.platform
) -> str | None:
    acceptable = acceptable_layers(wanted, order, platform)
    return next((each for each in acceptable if each in loadable), None)


def how_to_get(layer: str, platform: str, triple: str | None) -> str:
    """Say how to install TBB or OpenMP on a system. `triple` is LLVM's name for its target.

    PyPI has TBB, and builds of Numba that can use it, only for x86 Linux and Windows. Numba's
    wheels for macOS need a libomp that they neither bring nor look for in Homebrew's folder.
    """
    if layer == "tbb":
        if platform != "darwin" and (triple or "x86_64").startswith("x86_64"):
            return "pip install -U tbb"
        return "conda install -c conda-forge numba tbb, since pip's Numba has no TBB layer here"
    return {
        "darwin": (
            "conda install -c conda-forge numba llvm-openmp, or brew install libomp and add "
            "$(brew --prefix libomp)/lib to DYLD_FALLBACK_LIBRARY_PATH"
        ),
        "win32": "install Microsoft's Visual C++ Redistributable",
    }.get(platform, "install the system's libgomp, as with apt install libgomp1")


def library_path(platform: str) -> str:
    """Name the variable that lists more folders for a system's loader to search."""
    return {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(platform, "LD_LIBRARY_PATH")


def hazard_of(layer: str) -> tuple[str, str] | None:
    """What kills a program under this layer, and the `threading_layer` that avoids it."""
    if layer == "workqueue":
        return "parallel calls from two Python threads at once abort the process", "threadsafe"
    if layer == "omp" and sys.platform == "linux":
        return "a child forked after a parallel call is killed if it makes one too", "forksafe"
    return None
