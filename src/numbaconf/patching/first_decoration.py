"""Puts off what only compiled code needs, until the program decorates its first function."""

import sys
from collections.abc import Callable
from threading import RLock
from typing import Any

from numbaconf.patching.table import FIRST_DECORATION
from numbaconf.startup import HOOK, without_collections

_waiting: list[Callable[[], object]] = []
_lock = RLock()  # A second thread must not decorate while the first is still calling back.


def before_first_decoration(callback: Callable[[], object]) -> None:
    """Call back just before Numba's first function is decorated, or now if one has been."""
    _waiting.append(callback)
    # Among the last to be imported. We may be called in the middle of `import numba` itself.
    HOOK.after_import("numba.experimental", _watch)
    HOOK.after_import("numba.cuda", lambda _: _call_back())  # Its dispatchers are its own.


def _watch(_module: object) -> None:
    is_watching = FIRST_DECORATION.install({"decorate": _decorate})
    target = sys.modules["numba.core.registry"].cpu_target
    if not is_watching or "_toplevel_target_context" in vars(target):
        _call_back()


def _decorate(original: Any, *arguments: Any, **options: Any) -> None:
    _call_back()
    original(*arguments, **options)


def _call_back() -> None:
    with _lock:
        while _waiting:
            without_collections(_waiting.pop(0))
