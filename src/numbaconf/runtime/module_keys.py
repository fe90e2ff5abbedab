"""Matches the keys under `modules:` to a function."""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from numbaconf.config.config import Config
from numbaconf.config.diff import display
from numbaconf.schema.modules import OPTIONS, PREFIX, ModuleOptions, nested

# The options that mean something to each kind of compiler, by the name of its class.
_MEANINGFUL = {
    "CPUDispatcher": {*OPTIONS},
    "UFuncDispatcher": {"boundscheck", "fastmath", "disable_jit"},
    "CFunc": {"boundscheck", "fastmath", "parallel", "error_model", "debug"},
}
_NOT_IN_OBJECT_MODE = {"parallel", "nogil"}


def function_of(compiler: Any) -> FunctionType:
    return getattr(compiler, "py_func", None) or compiler.__wrapped__  # type: ignore[no-any-return]


def names_of(function: FunctionType) -> Iterator[str]:
    """The keys that match a function, weakest first. What `python -m` runs has two names."""
    module = function.__globals__.get("__name__") or ""
    run_as = getattr(function.__globals__.get("__spec__"), "name", module)
    own = function.__qualname__.replace(".<locals>", "")
    for each in dict.fromkeys((run_as, module.replace("__mp_main__", "__main__"))):
        parts = f"{each}.{own}".split(".")
        yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def keys_for(compiler: Any, modules: ModuleOptions) -> dict[str, str]:
    """The key that wins each option for a dispatcher, a ufunc's dispatcher or a cfunc."""
    kinds = (each.__name__ for each in type(compiler).__mro__)
    meaningful = next((_MEANINGFUL[kind] for kind in kinds if kind in _MEANINGFUL), set())
    if not (modules and meaningful):
        return {}
    keys = [name for name in names_of(function_of(compiler)) if name in modules]
    if getattr(compiler, "targetoptions", {}).get("forceobj"):
        meaningful = meaningful - _NOT_IN_OBJECT_MODE
    return {option: key for key in keys for option in modules[key] if option in meaningful}


def options_for(compiler: Any, modules: ModuleOptions) -> dict[str, Any]:
    return {option: modules[key][option] for option, key in keys_for(compiler, modules).items()}


def describe_options(compiler: Any, config: Config | None) -> tuple[str, ...]:
    """Each option that a compiler gets, with the place that gives it."""
    if config is None:
        return ()
    keys = keys_for(compiler, nested(config.values))
    variables = {option: f"{PREFIX}{key}.{option}" for option, key in sorted(keys.items())}
    return tuple(
        f"{option}: {display(name, config.values[name])} from {config.origin(name)}"
        for option, name in variables.items()
    )
