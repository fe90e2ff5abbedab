"""Keeps the calls that could not be typed in the record, and keeps them cheap.

Numba tries a failing call several times at each level of a chain of calls, and so does a look-up
whose guards lead to it. Without a memory, the time would double with each level. So each has
one, and a frame that is spared a call is given the steps that it took when it was really made.

A function is also looked up once however many call it, so the cost is linear in their depth.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.errors import NumbaError

from numbaconf.cache.frames import FRAMES
from numbaconf.cache.guards.kinds import Call


def on_any_call(frame: Any, original: Any, context: Any, callee: Any, args: Any, kws: Any) -> Any:
    """A call is typed, unless Numba remembers that it has failed. Keep the steps in that memory."""
    memory, start = context.callstack.lookup_resolve_cache(callee, args, kws), len(frame.steps)
    if hasattr(memory, "steps"):
        frame.steps += memory.steps
        return memory.replay_failure()
    if memory.has_failed_previously():  # Nobody was recording, so it has to fail again.
        memory.__init__()
    try:
        return original(context, callee, args, kws)
    finally:
        if memory.has_failed_previously():
            memory.steps = _distinct(frame.steps[start:])


def remembering_failures(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Make a hook fail at once if a guard has met that failure in this compile.

    That also gives the program an exception which its overload raised for a guard, and might not
    raise a second time. The hook's last two arguments are those of the call that is being typed.
    """

    def key_of(callee: Any, *rest: Any) -> object:
        args, kws = rest[-2:]
        if isinstance(callee, types.Type):
            return Call.of(callee, args, kws)
        return type(callee), tuple(args), tuple(dict(kws or ()).items())  # An overload's template.

    @functools.wraps(hook)
    def remembering(frame: Any, original: Any, *call: Any) -> Any:
        start = len(frame.steps)
        if FRAMES.failures and (failure := FRAMES.failures.get(key_of(*call))):
            error, traceback, steps = failure
            frame.steps += steps
            raise error.with_traceback(traceback)
        try:
            return hook(frame, original, *call)
        except Exception as error:
            is_worth_keeping = isinstance(call[0], types.Type) or not isinstance(error, NumbaError)
            if frame.is_evaluating and is_worth_keeping:
                steps = _distinct(frame.steps[start:])
                FRAMES.failures[key_of(*call)] = error, error.__traceback__, steps
            raise

    return remembering


def _distinct(steps: list[Any]) -> list[Any]:
    return list({id(step): step for step in steps}.values())
