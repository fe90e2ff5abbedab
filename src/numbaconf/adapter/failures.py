"""Remembers the calls that could not be typed, for as long as the outermost compile lasts.

Numba tries a failing call several times at each level of a chain of calls, and so does a look-up
whose questions lead to it. Without a memory, the time would double with each level. Numba has one,
but a frame would see no steps for a call that it skips. This one gives the steps again.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core.typing import context

from numbaconf.adapter.frames import FRAMES
from numbaconf.adapter.questions import Call


def remembering_failures(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Make the hook of a call fail at once, and with the same steps, if that call has before."""

    @functools.wraps(hook)
    def remembering(frame: Any, original: Any, callee: Any, typer: Any, args: Any, kws: Any) -> Any:
        call, start = Call.of(callee, args, kws), len(frame.steps)
        if call in FRAMES.failures:
            error, steps = FRAMES.failures[call]
            frame.steps += steps
            raise error
        try:
            return hook(frame, original, callee, typer, args, kws)
        except Exception as error:
            distinct = {id(step): step for step in frame.steps[start:]}
            FRAMES.failures[call] = error, list(distinct.values())
            raise

    return remembering


def on_numbas_memory(*_: Any) -> Any:
    """Numba asks whether a call has failed before. While a frame records, none has."""
    return context._ResolveCache()
