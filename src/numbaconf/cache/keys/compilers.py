"""One view of the objects that compile a function: those of jit, of the ufuncs and of cfunc."""

import copy
import sys
from functools import cache, singledispatch
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy
from numba.core import compiler, config, errors, registry, sigutils, target_extension
from numba.core.targetconfig import ConfigStack
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.introspection import Unrunnable, declared_locals
from numbaconf.cache.serialize.machine_code import Function
from numbaconf.cache.serialize.pickling import Known
from numbaconf.cache.speedups.library import has_scipy
from numbaconf.patching import boundscheck
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.table import USES_OF_SCIPY
from numbaconf.startup import without_collections


class Compiler:
    """A Python function, with the options that it was decorated with."""

    filed_under = ""  # Keeps apart the entries of a function that is also compiled for a GPU.

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self._core = getattr(owner, "_compiler", owner)
        self.function: FunctionType = self._core.py_func
        self.is_a_ufunc = isinstance(owner, UFuncDispatcher)

    def decorator(self) -> tuple[Any, ...]:
        """What the decorator decides besides the flags: the compiler, and the declared locals."""
        if type(self._core).__name__ == "_GeneratedFunctionCompiler":
            raise Uncacheable("it is a generated_jit function")
        pipeline = getattr(self._core, "pipeline_class", None)
        classes = Unrunnable((type(self.owner), type(self._core), pipeline))
        return classes, declared_locals(self._core.locals)

    def flags(self) -> Any:
        """What a compile would run under if it began now, with all that it would inherit."""
        if self.is_a_ufunc:
            return ConfigStack().top().copy()
        # Numba empties the dict of an option such as parallel={...} as it reads it.
        options = {name: copy.copy(value) for name, value in self._core.targetoptions.items()}
        with tolerating(KeyError, NameError, NotImplementedError, TypeError, ValueError):
            flags = self._core.targetdescr.options.parse_as_flags(compiler.Flags(), options)
            return self._core._customize_flags(flags)
        raise Uncacheable("Numba rejects its options")  # The compile will say why.

    def read_options(self) -> None:
        """Have Numba read the options, as for a compile, since later compiles see the effect."""
        if any(isinstance(each, dict) for each in self._core.targetoptions.values()):
            self._core.targetdescr.options.parse_as_flags(
                compiler.Flags(), self._core.targetoptions
            )

    def prepare(self) -> None:
        """Do what a compile does first: read the environment, and load every extension."""
        config.reload_config()
        _import_numbas_library()
        registry.cpu_target.target_context.refresh()

    def platform(self) -> dict[str, object]:
        """What compiled code is tied to, besides the settings."""
        if target_extension.current_target() != "cpu":
            raise Uncacheable("the target is not the CPU")
        processor = registry.cpu_target.target_context.codegen().magic_tuple()
        scipy = not USES_OF_SCIPY.is_supported and has_scipy()  # Otherwise it is a guard.
        return {**releases(), "whether SciPy is installed": scipy, "the CPU": processor}

    def static_variables(self, result: Any) -> list[str]:
        """The symbols of the storage that a compile has made for this function alone."""
        return []

    def pack(self, result: Any, known: Known) -> Any:
        """What to store of a compile; its `load(function)` gives the result back."""
        return Function.of(result)


@singledispatch
def compiler_for(owner: Any) -> Compiler:
    return Compiler(owner)


def format_flags(flags: Any) -> str:
    """The flags as text that is the same in each process."""

    def format(value: Any) -> Any:
        if hasattr(value, "flags"):  # Those of fastmath are a set.
            return sorted(value.flags)
        return value.encode() if hasattr(value, "enabled") else value

    # `inline` matters only to callers, and may be a function.
    return ascii(
        [(name, format(each)) for name, each in flags.values().items() if name != "inline"]
    )


def is_a_failed_attempt(error: BaseException | None, has_caller: bool) -> bool:
    """Whether Numba may answer this failure of a compile by trying something else."""
    if not isinstance(error, errors.NumbaError):
        return False
    kinds = {each.__name__ for each in type(error).__mro__}  # numba-cuda has copies of both.
    return (has_caller and "TypingError" in kinds) or "ForceLiteralArg" in kinds


def split_signature(signature: Any) -> tuple[tuple[Any, ...], Any]:
    """The argument types, and the return type if one was declared."""
    with tolerating(NameError, SyntaxError, TypeError):
        arguments, returned = sigutils.normalize_signature(signature)
        return tuple(arguments), returned
    raise Uncacheable("Numba rejects its signature")


def settings() -> dict[str, Any]:
    """The attributes of `numba.config`, as a compile that began now would obey them."""
    return {**vars(config), "BOUNDSCHECK": boundscheck.in_force()}


def releases() -> dict[str, object]:
    """The packages whose code the cache knows by their versions."""
    return {
        "the release of Python": (sys.implementation.cache_tag, tuple(sys.version_info)),
        "the build of Python": EXTENSION_SUFFIXES[0],
        "Python's option -O": bool(sys.flags.optimize),  # It strips Numba's own assertions.
        "the release of Numba": numba.__version__,
        "the build of Numba": getattr(numba._helperlib, "LAPACK_BUILD_ILP64", 0),
        "the release of llvmlite": (llvmlite.__version__, llvmlite.binding.llvm_version_info),
        "the release of NumPy": numpy.__version__,
        "the release of numba-cuda": _numba_cuda(),
    }


@cache
def _import_numbas_library() -> None:
    without_collections(registry.cpu_target.target_context.load_additional_registries)


@cache
def _numba_cuda() -> str | None:
    return import_module("numba_cuda").__version__ if find_spec("numba_cuda") else None
