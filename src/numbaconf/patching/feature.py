"""How a patch is declared, checked and installed. `patching.table` has the declarations.

A *feature* is whole or absent. If the other package lacks one name that it needs, none of its
patches is installed, and one warning says what numbaconf does without it.
"""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, reduce, wraps
from importlib import import_module
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from numbaconf.findings import ConfigWarning

Hook = Callable[..., Any] | property


class Patch(NamedTuple):
    """Puts a hook in the place of a function, as `hook(original, *arguments)`.

    A hook that is a property takes the place of an instance's attribute. A target that is reached
    through another module, such as `spawn.prepare`, is replaced only for `module`.
    """

    hook: str  # Its name among those that `Feature.install` is given.
    module: str
    target: str  # A dotted name in that module.
    needs: str = ""  # The other names in that module which the hook uses, with spaces between.
    since: tuple[int, ...] = ()  # The first release of Numba that has the target.


class Feature:
    """Something that numbaconf does by means of another package's insides."""

    def __init__(
        self, name: str, fallback: str, *patches: Patch, needs: Mapping[str, str] | None = None
    ) -> None:
        """`needs` has, by module, the names that are used outside any one hook."""
        self.name, self.fallback = name, fallback
        self._patches, self._needs = patches, needs or {}

    @property
    def patches(self) -> list[Patch]:
        return [each for each in self._patches if not each.since or each.since <= numbas_release()]

    def names(self) -> list[tuple[str, str]]:
        """Each name that the feature patches or uses, after its module."""
        of_patches = ((each.module, f"{each.target} {each.needs}") for each in self.patches)
        groups = (*of_patches, *self._needs.items())
        return list(dict.fromkeys((home, name) for home, names in groups for name in names.split()))

    def missing(self) -> list[str]:
        """The names that are not there. This imports their modules."""
        return [f"{module}.{name}" for module, name in self.names() if not _exists(module, name)]

    @cached_property
    def is_supported(self) -> bool:
        """Whether every name is there. If one is not, the first look gives the warning."""
        if missing := self.missing():
            message = f"{missing[0]} is missing in this release, so {self.fallback}"
            with suppress(ConfigWarning):  # As an error, it would leave a change half made.
                warnings.warn(f"{message}; upgrade numbaconf", ConfigWarning, stacklevel=1)
        return not missing

    def install(self, hooks: Mapping[str, Hook]) -> bool:
        """Install every patch or none, and say which. A hook that is in place already stays."""
        if self.is_supported:
            for patch, hook in [(each, hooks[each.hook]) for each in self.patches]:
                _replace(import_module(patch.module), patch.target, hook)
        return self.is_supported


def numbas_release() -> tuple[int, ...]:
    """The major and minor number of the Numba that is imported."""
    numbers = sys.modules["numba"].__version__.replace("+", ".").split(".")[:2]
    return tuple(int(each) for each in numbers if each.isdecimal())


def _replace(owner: Any, target: str, hook: Hook) -> None:
    *path, name = target.split(".")
    for part in path:
        if isinstance(inner := getattr(owner, part), ModuleType):
            setattr(owner, part, inner := SimpleNamespace(**vars(inner)))
        owner = inner
    if isinstance(hook, property):
        setattr(owner, name, hook)
    elif getattr(original := getattr(owner, name), "numbaconf_hook", None) != hook:
        setattr(owner, name, _around(original, hook))


def _around(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def patched(*arguments: Any, **keywords: Any) -> Any:
        return hook(original, *arguments, **keywords)

    patched.numbaconf_hook = hook  # type: ignore[attr-defined]
    return patched


def _exists(module: str, dotted_name: str) -> bool:
    """Whether a name can be looked up, or else is one that its owner's code mentions.

    The second finds the attributes that a class gives to its instances, and those that a function
    gives to a class that it makes.
    """
    *path, name = dotted_name.split(".")
    try:
        owner = reduce(getattr, path, import_module(module))
    except (ImportError, AttributeError):
        return False
    return hasattr(owner, name) or any(_mentions(code, name) for code in _code_of(owner))


def _code_of(owner: object) -> Iterator[CodeType]:
    if isinstance(owner, type):
        for each in (value for base in owner.__mro__ for value in vars(base).values()):
            yield from _code_of(each) if isinstance(each, FunctionType) else ()
    elif isinstance(owner, FunctionType):
        yield getattr(owner, "__wrapped__", owner).__code__


def _mentions(code: CodeType, name: str) -> bool:
    """Whether code has a name as an attribute, a key or a keyword."""
    tuples = (each for each in (code.co_names, *code.co_consts) if type(each) is tuple)
    return name in code.co_consts or any(name in each for each in tuples)
