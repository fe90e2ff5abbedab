"""The hooks for stencils, on which Numba leaves the neighborhood that it has worked out."""

from typing import Any

from numbaconf.cache.guards.kinds import Observed, Reach
from numbaconf.cache.introspection import KernelsReach


def on_inner_stencil(frame: Any, original: Any, stencil: Any, *args: Any, **kws: Any) -> None:
    """A stencil is made from an inner function, and so is a part of the function that has it."""
    original(stencil, *args, **kws)
    frame.made[stencil] = None


def on_serial_stencil(frame: Any, original: Any, stencil: Any, *args: Any) -> Any:
    """A stencil's loops are made, and Numba works out its neighborhood if it has none."""
    start, result = len(frame.steps), original(stencil, *args)
    if stencil not in frame.made:
        reach = Reach(stencil).evaluate()
        frame.steps.insert(start, Observed(Reach(stencil, leaves=reach), reach))
    return result


def on_parallel_stencil(frame: Any, original: Any, *args: Any) -> Any:
    """A stencil becomes a parallel loop, with any neighborhood that a serial call has left."""
    *_, stencil, _arrays = args
    if stencil not in frame.made:
        frame.steps.append(Observed(guard := Reach(stencil), guard.evaluate()))
    return original(*args)


def index_stencil(_handler: object, original: Any, stencil: Any, *args: Any) -> Any:
    """Mark the neighborhood that Numba is about to note on a stencil which was given none."""
    reach, indexed = original(stencil, *args)
    return (KernelsReach(reach) if stencil.neighborhood is None else reach), indexed
