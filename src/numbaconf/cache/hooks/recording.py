"""Makes the cache's hooks ready for `patching.table`, so that none of them can harm a compile.

A hook whose name starts with `on_` only records: it appends to the steps of the frame on top,
which it is given first. None changes the code that is made, but for `on_implementation`. While no
frame is recording, it is not called at all. Any other hook is given the cache first.
"""

import inspect
from collections.abc import Callable
from functools import partial
from traceback import walk_tb
from types import ModuleType
from typing import Any

from numba.core.errors import NumbaError

from numbaconf.cache.frames import FRAMES, Refusal
from numbaconf.cache.hooks import calls, collisions, failures, helpers, stencils, values
from numbaconf.cache.hooks.slots import Handler
from numbaconf.patching.feature import Feature, Hook

_SHARED = (calls, collisions, failures, helpers, stencils, values)


def hooks_for(feature: Feature, handler: Handler, *modules: ModuleType) -> dict[str, Hook]:
    """The hooks that a feature's patches name, from these modules and from those that all share."""
    found = {name: each for module in (*_SHARED, *modules) for name, each in vars(module).items()}
    return {
        name: partial(_record, handler, found[name])
        if name.startswith("on_")
        else partial(_contain, handler, partial(found[name], handler))
        for name in {patch.hook for patch in feature.patches} & found.keys()
    }


def _record(handler: Handler, hook: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    stack = FRAMES.stack
    if not stack or stack[-1].steps is None:
        return original(*args, **kwargs)
    if kwargs:  # So that a hook need not give its parameters the names that Numba does.
        given = inspect.signature(original).bind(*args, **kwargs)
        args, kwargs = given.args, given.kwargs
    return _contain(handler, partial(hook, stack[-1]), original, *args, **kwargs)


def _contain(handler: Handler, hook: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a hook. If it has a fault, give Numba what the original does, and store nothing."""
    call = _Original(original)
    try:
        return hook(call, *args, **kwargs)
    except Exception as error:
        frames = (frame for frame, _ in walk_tb(error.__traceback__))
        if isinstance(error, NumbaError) or any(each.f_code is _CALL for each in frames):
            raise
        handler.fault(error)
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
