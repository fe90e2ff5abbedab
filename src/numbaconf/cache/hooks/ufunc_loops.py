"""Caches the loop that NumPy calls around the body of a ufunc."""

import functools
import inspect
from typing import Any

from numba.np.ufunc.wrappers import _wrapper_info

from numbaconf.cache.hooks.slots import Handler, Saver


class _WrapperSlot:
    """The cache for the loop that NumPy calls around a gufunc's body."""

    def __init__(self, handler: Handler, body: Any, layout: object) -> None:
        self._look_up = functools.partial(handler.look_up_wrapper, body, layout)
        self._saver: Saver | None = None

    def load_overload(self, _signature: Any, _context: Any) -> Any:
        loaded, self._saver = self._look_up()
        return loaded

    def save_overload(self, _signature: Any, library: Any) -> None:
        if self._saver:
            self._saver(library)


def make_gufunc_wrapper(
    handler: Handler,
    original: Any,
    wrapper: Any,
    py_func: Any,
    cres: Any,
    sin: Any,
    sout: Any,
    cache: bool,
    is_parfors: bool,
) -> None:
    """Give the loop around a gufunc's body our cache, in the place of Numba's."""
    is_ours = handler.is_in_charge()
    original(wrapper, py_func, cres, sin, sout, cache and not is_ours, is_parfors)
    if is_ours:
        wrapper.cache = _WrapperSlot(handler, cres.library, (cres.fndesc.mangled_name, sin, sout))


def build_ufunc_wrapper(handler: Handler, original: Any, *args: Any, **kwargs: Any) -> Any:
    """Load or store the loop around a ufunc's body, which Numba compiles on every start."""
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    name = f"__ufunc__.{given['fname']}"
    loaded, save = handler.look_up_wrapper(given["library"], (name, str(given["signature"])))
    if loaded is not None:
        return _wrapper_info(library=loaded, env=given["cres"].environment, name=name)
    built = original(*args, **kwargs)
    if save and built.name == name:
        built.library.enable_object_caching()
        save(built.library)
    return built
