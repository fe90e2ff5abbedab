"""Numba's threading layers: which load here, which it would choose, and the hazard of each."""

import sys
from collections.abc import Collection, Sequence
from importlib.util import find_spec

from numbaconf.machine.probe import ask_script


def loadable_layers() -> tuple[str, ...] | None:
    """`None` without Numba."""
    return tuple(ask_script("threading_layers")) if find_spec("numba") else None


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


def chosen_layer(wanted: str, order: Sequence[str], loadable: Collection[str]) -> str | None:
    return next((each for each in acceptable_layers(wanted, order) if each in loadable), None)


def hazard_of(layer: str) -> str | None:
    if layer == "workqueue":
        return "parallel calls from two Python threads abort the process; threadsafe cures it"
    if layer == "omp" and sys.platform == "linux":
        return "a child forked after a parallel call is killed at its own; forksafe cures it"
    return None
