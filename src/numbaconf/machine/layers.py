"""Numba's threading layers: which it would choose, the hazard of each, and where pip puts TBB."""

import os
import site
import sys
from collections.abc import Collection, Sequence

NEED_TBB = ("tbb", "safe")

_TBB_FILES = {"linux": "lib/libtbb.so.12", "darwin": "lib/libtbb.12.dylib"}


def own_tbb() -> str | None:
    """The TBB library in this Python's environment, where the system's loader may not look."""
    name = _TBB_FILES.get(sys.platform, "Library/bin/tbb12.dll")
    paths = (os.path.join(root, name) for root in (sys.prefix, site.getuserbase()))
    return next(filter(os.path.isfile, paths), None)


def acceptable_layers(
    wanted: str, order: Sequence[str], platform: str = sys.platform
) -> Sequence[str]:
    """Those that Numba tries for a value of `threading_layer`, in its order."""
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


def hazard_of(layer: str) -> tuple[str, str] | None:
    """What kills a program under this layer, and the `threading_layer` that avoids it."""
    if layer == "workqueue":
        return "parallel calls from two Python threads at once abort the process", "threadsafe"
    if layer == "omp" and sys.platform == "linux":
        return "a child forked after a parallel call is killed if it makes one too", "forksafe"
    return None
