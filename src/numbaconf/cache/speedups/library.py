"""Spares a start the idle parts of loading Numba's library."""

import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.table import LATE_SCIPY
from numbaconf.startup import HOOK

_ARRAYMATH = "numba.np.arraymath"


def load_registries(apart: set[Any], original: Any, context: Any) -> None:
    """Skip the imports of a refresh unless a registry that they lead to has grown.

    Numba refreshes for each method that its library declares, and twice for each compile. The
    registries that a refresh loads in a later step are `apart`.
    """
    if vars(context).get("numbaconf_sizes") != _sizes_of_registries(context, apart):
        original(context)
        context.numbaconf_sizes = _sizes_of_registries(context, apart)


def _sizes_of_registries(context: Any, apart: set[Any]) -> list[int]:
    others = context._registries.keys() - apart
    return [len(items) for each in others for items in vars(each).values() if type(items) is list]


@cache
def has_scipy() -> bool:
    return bool(sys.modules.get("scipy") or find_spec("scipy"))


class LateSciPy:
    """Has Numba import SciPy's linear algebra only for code that can use it.

    Numba imports that with `arraymath`, to note whether `np.convolve` may use BLAS. This object
    takes the place of the note, and finds the answer when it is first tested.
    """

    def __init__(self, is_on: Callable[[], bool]) -> None:
        self._is_on = is_on
        self._is_importing = False
        self._ensure_blas: Callable[[], None] | None = None

    def install(self) -> None:
        HOOK.before_import(_ARRAYMATH, self._begin)
        HOOK.after_import("numba.np.linalg", lambda _: LATE_SCIPY.install({"check": self._check}))
        HOOK.after_import(_ARRAYMATH, self._end)

    def _begin(self, _arraymath: ModuleType) -> None:
        self._is_importing = self._is_on()

    def _check(self, original: Callable[[], None]) -> None:
        if self._is_importing and has_scipy():
            self._ensure_blas = original
        else:
            original()

    def _end(self, arraymath: ModuleType) -> None:
        self._is_importing = False
        if self._ensure_blas:
            vars(arraymath)["_HAVE_BLAS"] = self

    def __bool__(self) -> bool:
        assert self._ensure_blas
        with tolerating(ImportError):
            self._ensure_blas()
            return True
        return False
