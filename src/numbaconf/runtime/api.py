"""The public functions, which all act on this process's `Runtime`."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from numbaconf.config.config import Config
from numbaconf.config.diff import Diff
from numbaconf.config.stack import texts_for
from numbaconf.runtime.block import Block
from numbaconf.runtime.runtime import RUNTIME
from numbaconf.runtime.watcher import Watcher

if TYPE_CHECKING:
    from numbaconf.config.settings import Settings
    from numbaconf.schema.keywords import OverrideKeywords

Function = TypeVar("Function", bound=Callable[..., Any])

_RUN_LATER = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)


def reload_config(
    profile: str | Sequence[str] | None = None, *, settings: "Settings | None" = None
) -> Diff:
    """Bring Numba and CUDA up to date with the sources, and return what changed.

    `profile` chooses one profile or several, for later reloads too; an empty one chooses none.
    `settings` puts the values that were given to that model above the environment, until another
    model is passed. A plain `Settings()` was given none, and so withdraws them.
    Raises `ConfigError`, and changes nothing, if the sources cannot be used.
    """
    if settings is None:
        return RUNTIME.reload(profile)
    from numbaconf.config.settings import to_apply  # It loads pydantic, which is slow.

    applied, models_profile = to_apply(settings)
    return RUNTIME.reload(models_profile if profile is None else profile, applied=applied)


def current() -> Config:
    """Return the configuration in force. If there has been no reload yet, this does the first."""
    return RUNTIME.current()


def subscribe(callback: Callable[[Diff], object]) -> Callable[[], None]:
    """Call `callback(diff)` after each change. Returns a function that unsubscribes."""
    return RUNTIME.subscribers.add(callback)


def watch(interval: float = 0.5) -> Watcher:
    """Reload now, and then whenever the sources change. A bad edit is logged and left out."""
    if not interval > 0:
        raise ValueError(f"the interval must be a positive number of seconds, not {interval!r}")
    RUNTIME.reload()
    return Watcher(interval)


class override:
    """Put settings in force until the block or decorated function ends.

    They reach compiled code, and each thread or task that has no block of its own.
    `None` stands for a setting's default. Raises `ConfigError` for one that is invalid or frozen.
    """

    def __init__(self, **settings: "Unpack[OverrideKeywords]") -> None:
        self._settings = settings
        self._open: list[Block] = []

    def __enter__(self) -> None:
        block = Block(texts_for(self._settings))
        try:
            RUNTIME.begin(block)
            self._open += [block]
        except BaseException:
            RUNTIME.end(block)  # It may have begun just before an interrupt.
            raise

    def __exit__(self, *exception: object) -> None:
        block = self._open[-1]
        del self._open[-1]
        try:
            RUNTIME.end(block)
        except BaseException:
            RUNTIME.end(block)  # An interrupt may have undone the first try.
            raise

    def __call__(self, function: Function) -> Function:
        if inspect.isclass(function) or any(is_kind(function) for is_kind in _RUN_LATER):
            raise TypeError("its body runs after the call returns; use `with override(...)` inside")

        @wraps(function)
        def overridden(*args: Any, **keywords: Any) -> Any:
            with override(**self._settings):
                return function(*args, **keywords)

        return cast(Function, overridden)
