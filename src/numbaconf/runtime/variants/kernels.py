"""Sends each launch of a CUDA kernel to the caller's variant."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.cuda import decorators
from numba.cuda import dispatcher as cuda_dispatcher

from numbaconf.patching.feature import Hook
from numbaconf.runtime.variants.dispatchers import PROPERTIES, Dispatchers

# A kernel and its specializations share one dict of options. This has the kernel, by its id.
_OWNERS: WeakValueDictionary[int, Any] = WeakValueDictionary()


class Kernels(Dispatchers):
    """Follows the dispatchers of kernels and device functions."""

    def hooks(self) -> dict[str, Hook]:
        return {
            **PROPERTIES,
            "jit": _jit,
            "decorate": _decorate,
            "compile": self._compile_kernel,
            "compile_device": self._compile_device,
        }

    def _compile_kernel(self, original: Any, dispatcher: Any, sig: Any) -> Any:
        return self.compile(dispatcher, sig, partial(_compile, original, dispatcher))

    def _compile_device(
        self, original: Any, dispatcher: Any, args: Any, return_type: Any = None
    ) -> Any:
        def compile(signature: Any) -> Any:
            return _compile(original, dispatcher, *self._normalize(signature))

        return self.compile(dispatcher, return_type(*args) if return_type else args, compile)

    _normalize = staticmethod(cuda_dispatcher.sigutils.normalize_signature)

    def _compile_key(self, dispatcher: Any, key: Any) -> None:
        is_a_kernel = isinstance(dispatcher.overloads.firsts[key], cuda_dispatcher._Kernel)
        (dispatcher.compile if is_a_kernel else dispatcher.compile_device)(key)

    def _code_of(self, result: Any) -> Any:
        return result

    def _insert(self, dispatcher: Any, type_codes: list[int], code: Any) -> None:
        type(dispatcher)._insert(dispatcher, type_codes, code, cuda=True)


def note_defaults(dispatcher: Any) -> None:
    """Take each option that has its default value for one that was left to the settings."""
    options = dispatcher.targetoptions
    _OWNERS.setdefault(id(options), dispatcher)
    same = {name for name, value in _defaults(options).items() if options.get(name) == value}
    dispatcher.numbaconf_defaults = getattr(_OWNERS[id(options)], "numbaconf_defaults", same)


def _decorate(original: Any, dispatcher: Any, *arguments: Any, **options: Any) -> None:
    original(dispatcher, *arguments, **options)
    with global_compiler_lock._lock:
        note_defaults(dispatcher)


def _jit(original: Any, *arguments: Any, **options: Any) -> Any:
    """Stands in for `cuda.jit`, to learn which options the program has set itself."""
    made = original(*arguments, **options)
    given = inspect.signature(original).bind(*arguments, **options).arguments

    def keep_given(dispatcher: Any) -> Any:
        defaults: set[str] = getattr(dispatcher, "numbaconf_defaults", set())
        defaults -= {name for name in given if given[name] is not None}
        return dispatcher

    return (
        (lambda function: keep_given(made(function)))
        if inspect.isfunction(made)
        else keep_given(made)
    )


def _compile(original: Callable[..., Any], dispatcher: Any, *arguments: Any) -> Any:
    """Compile with the defaults that `cuda.jit` would give the function now."""
    options, was_specialized = dispatcher.targetoptions, dispatcher._specialized
    for name in ("debug", "opt", "lto"):  # The last depends on the first.
        if name in getattr(dispatcher, "numbaconf_defaults", ()):
            options[name] = _defaults(options)[name]
    try:
        # A specialized kernel gives its one result for any signature, and has none just now.
        dispatcher._specialized = was_specialized and bool(dispatcher.overloads)
        return original(dispatcher, *arguments)
    finally:
        dispatcher._specialized = was_specialized


def _defaults(options: dict[str, Any]) -> dict[str, Any]:
    defaults = {"debug": config.CUDA_DEBUGINFO_DEFAULT, "opt": config.OPT != 0}
    if "lto" in options and hasattr(decorators, "_have_nvjitlink"):
        defaults["lto"] = decorators._have_nvjitlink() and not options.get("debug")
    return defaults
