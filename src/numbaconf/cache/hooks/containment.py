"""Runs the cache's hooks so that a fault in one cannot harm the compile that it is part of."""

import inspect
from collections.abc import Callable
from functools import partial
from traceback import walk_tb
from typing import Any

from numba.core.errors import NumbaError

from numbaconf.cache.frames import FRAMES, Refusal

# Each is told of a fault, and raises it again if it is the program's own exception.
fault_listeners: list[Callable[[Exception], None]] = []


def record(hook: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a hook that only records, with the frame on top, if that one is recording."""
    stack = FRAMES.stack
    if not stack or stack[-1].steps is None:
        return original(*args, **kwargs)
    if kwargs:  # So that a hook need not give its parameters the names that Numba does.
        given = inspect.signature(original).bind(*args, **kwargs)
        given.apply_defaults()
        args, kwargs = given.args, given.kwargs
    return contain(partial(hook, stack[-1]), original, *args, **kwargs)


def contain(hook: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a hook. If it has a fault, give Numba what the original does, and store nothing."""
    call = _Original(original)
    try:
        return hook(call, *args, **kwargs)
    except Exception as error:
        frames = (frame for frame, _ in walk_tb(error.__traceback__))
        if isinstance(error, NumbaError) or any(each.f_code is _CALL for each in frames):
            raise
        for listener in fault_listeners:
            listener(error)
        for frame in FRAMES.stack:
            frame.note(Refusal(f"the cache met {error!r}", is_for_numbas_too=True))
    return call.outcome(*args, **kwargs)


class _Original:
    """Stands for the function that a hook wraps, and remembers how its last call ended."""

    __slots__ = ("__wrapped__", "_error", "_result")

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self._result: tuple[Any, ...] = ()
        self._error: Exception | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            self._result, self._error = (self.__wrapped__(*args, **kwargs),), None
        except Exception as error:
            self._error = error
            raise
        return self._result[0]

    def outcome(self, /, *args: Any, **kwargs: Any) -> Any:
        """End as that call did. If the hook never got so far, make the call now."""
        if self._error:
            raise self._error
        return self._result[0] if self._result else self(*args, **kwargs)


_CALL = _Original.__call__.__code__
