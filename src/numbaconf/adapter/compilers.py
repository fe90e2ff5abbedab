"""One view of the objects that compile a function: those of jit, of the ufuncs and of cfunc."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import llvmlite
import numba
import numpy
from numba.core import compiler, config, registry, sigutils, target_extension
from numba.core.ccallback import CFunc
from numba.core.targetconfig import ConfigStack
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from numbaconf.adapter.anatomy import Uncacheable
from numbaconf.adapter.homes import home_of, is_numbas

# A function that is first compiled for a caller takes these flags from it, and keeps them, unless
# it has the option.
INHERITED = {
    "fastmath": "fastmath",
    "error_model": "error_model",
    "forceinline": "forceinline",
    "nrt": "_nrt",
}
KINDS = {registry.CPUDispatcher: "jit", UFuncDispatcher: "ufunc", CFunc: "cfunc"}


class Compiler:
    """A Python function, with the options that it was decorated with and the code made so far."""

    def __init__(self, owner: Any, ufunc: Any = None) -> None:
        self.owner, self.ufunc = owner, ufunc
        self.kind = KINDS.get(type(owner), "subclass")
        self._core = getattr(owner, "_compiler", owner)
        self.function = self._core.py_func
        self.options: Mapping[str, Any] = self._core.targetoptions

    def parts(self) -> dict[str, Any]:
        """All that the decorator contributes to a key."""
        pipeline = getattr(self._core, "pipeline_class", compiler.Compiler)
        if self.kind == "subclass" or pipeline is not compiler.Compiler:
            raise Uncacheable("has a compiler of its own")
        parameters = self._core.pysig.parameters.values() if self.kind != "ufunc" else ()
        return {
            "options": (self.kind, type(self._core), sorted(self.options.items())),
            # A compile adds a name such as "x.1" for each assignment to x.
            "locals": {name: kind for name, kind in self._core.locals.items() if "." not in name},
            "defaults": [each.default for each in parameters],
            "function": self.function,
        }

    def flags(self) -> dict[str, Any]:
        """What a compile would run under if it began now, with all that it would inherit."""
        if self.kind == "ufunc":
            return dict(ConfigStack().top().values())
        flags = compiler.Flags()
        try:
            self._core.targetdescr.options.parse_as_flags(flags, self.options)
        except (KeyError, TypeError, ValueError):  # The compile will say why.
            raise Uncacheable("Numba rejects its options") from None
        return dict(flags.values())

    @property
    def results(self) -> list[Any]:
        return list(getattr(self.owner, "overloads", {}).values())

    @property
    def picks_among_results(self) -> bool:
        """Whether a call may be given the nearest signature that exists, instead of its own."""
        return self.kind == "ufunc" or not getattr(self.owner, "_can_compile", True)

    @property
    def is_compiling(self) -> bool:
        return bool(getattr(self.owner, "is_compiling", False))

    @property
    def is_an_overload(self) -> bool:
        """Whether it is the body of an extension, which Python cannot call."""
        return bool(self.options.get("no_cpython_wrapper"))

    def compile(self, signature: Any, inherited: Mapping[str, Any]) -> None:
        """Compile, or load, as if for a caller with these flags."""
        if split_signature(signature)[0] in (each.signature.args for each in self.results):
            return
        flags = compiler.Flags()
        for name, value in inherited.items():
            setattr(flags, name, value)
        with ConfigStack().enter(flags):
            if self.kind == "jit":
                self.owner.compile(signature)
            else:
                self.ufunc.add(signature)


def is_compiler(value: object) -> bool:
    return isinstance(value, registry.CPUDispatcher | UFuncDispatcher)


def compilers_among(objects: list[Any]) -> list[Compiler]:
    """Those for functions that are not Numba's own."""
    ufuncs = {id(each._dispatcher): each for each in objects if isinstance(each, DUFunc)}
    found = (Compiler(each, ufuncs.get(id(each))) for each in objects if is_compiler(each))
    return [each for each in found if not is_numbas(home_of(each.function))]


def options_of_overloads(objects: Iterable[Any]) -> Iterator[str]:
    """The names of the options that any `overload` or `register_jitable` among these was given."""
    for each in objects:
        yield from vars(each).get("_jit_options", ()) if isinstance(each, type) else ()


def split_signature(signature: Any) -> tuple[tuple[Any, ...], Any]:
    """The argument types, and the return type if one was declared."""
    try:
        arguments, returned = sigutils.normalize_signature(signature)
    except (NameError, SyntaxError, TypeError):
        raise Uncacheable("Numba rejects its signature") from None
    return tuple(arguments), returned


def prepare() -> None:
    """Do what a compile does first: read the environment, and load every extension."""
    config.reload_config()
    registry.cpu_target.target_context.refresh()


def settings() -> dict[str, Any]:
    """The live namespace of `numba.config`."""
    return vars(config)  # type: ignore[no-any-return]


def platform() -> dict[str, object]:
    """What compiled code is tied to, besides the settings."""
    if target_extension.current_target() != "cpu":
        raise Uncacheable("the target is not the CPU")
    return {
        "the release of Python": (sys.implementation.cache_tag, tuple(sys.version_info)),
        "the build of Python": getattr(sys, "abiflags", ""),
        "Python's option -O": bool(sys.flags.optimize),  # It strips Numba's own assertions.
        "the release of Numba": numba.__version__,
        "the build of Numba": getattr(numba._helperlib, "LAPACK_BUILD_ILP64", 0),
        "the release of llvmlite": (llvmlite.__version__, llvmlite.binding.llvm_version_info),
        "the release of NumPy": numpy.__version__,
        "whether SciPy is installed": "scipy" in sys.modules or bool(find_spec("scipy")),
        "the CPU": registry.cpu_target.target_context.codegen().magic_tuple(),
    }
