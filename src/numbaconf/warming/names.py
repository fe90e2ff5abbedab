"""Finds the importable name of a function or a class, and what such a name leads to."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from numbaconf.patching.provenance import found_at, module_of
from numbaconf.warming import scripts
from numbaconf.warming.scripts import MAIN
from numbaconf.warming.syntax import Folder, Module, Name, is_dotted

_MAINS = (MAIN, "__mp_main__")


class Nameless(Exception):
    """Something cannot be written in a list. The message says why."""


class Stale(Exception):
    """A line of a list no longer fits the code. The message says why."""


class Names:
    """Names as a list in the folder `root` has them. A `loading` context surrounds each import."""

    def __init__(
        self, root: Path, loading: Callable[[Module], AbstractContextManager[object]] = nullcontext
    ) -> None:
        self._root, self._loading = root, loading
        self._loaded: dict[Module, ModuleType] = {}

    def name_of(self, matches: Callable[[Any], bool], written: Any) -> Name:
        """Name the global that `matches`, preferring the name of the function or class `written`.

        A decorator or a factory may have left it under another name, or in another module.
        """
        home, own_name = module_of(written), written.__qualname__
        refusal = None
        for module, attribute in _candidates(matches, home, own_name):
            try:
                name = Name(self._listed(module, attribute), attribute)
                self._loaded[name.module] = sys.modules[module]  # So `find` will import nothing.
                return name
            except Nameless as error:
                refusal = refusal or error
        if "<locals>" in own_name:
            raise refusal or Nameless(f"{own_name} is made inside a function")
        raise refusal or Nameless(f"no module has {own_name} as a global")

    def being_imported(self) -> Module | None:
        """The innermost module whose top level is running, unless that is a script's main code."""
        frame: FrameType | None = sys._getframe()
        while frame:
            name, path = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
            if frame.f_code.co_name == "<module>" and path == frame.f_globals.get("__file__"):
                try:
                    module = self._listed(name)
                except Nameless:
                    return None
                main_code = scripts.outline_of(path).main_code if module.is_a_script else []
                return None if any(frame.f_lineno in each for each in main_code) else module
            frame = frame.f_back
        return None

    def find(self, name: Name) -> Any:
        """What a name leads to. Raises `Stale`, or whatever the import raises."""
        found: Any = self.load(name.module)
        for attribute in name.attribute.split("."):
            if (found := getattr(found, attribute, None)) is None:
                raise Stale(f"{name.module} has no {name.attribute}")
        return found

    def load(self, module: Module) -> ModuleType:
        if module not in self._loaded:
            with self._loading(module):
                self._loaded[module] = self._import(module)
        return self._loaded[module]

    def _import(self, module: Module) -> ModuleType:
        name = module.name
        if not module.is_a_script and MAIN in name.split("."):
            raise Stale(f"importing {name} would run its main code")
        try:
            loaded = (
                scripts.load_script(name, self._root) if module.is_a_script else import_module(name)
            )
        except scripts.Missing:
            raise Stale(f"there is no script {module}") from None
        except ModuleNotFoundError as error:
            if f"{name}.".startswith(f"{error.name}."):  # Not one that it imports in its turn.
                raise self._no_module(str(error.name)) from None
            raise
        if loaded is None:
            raise Stale(scripts.NO_GUARD)
        return loaded

    def _no_module(self, name: str) -> Exception:
        """Say that a module is missing. If the list only lacks a `path`, the line is not stale."""
        is_shipped = (self._root / "__init__.py").exists()  # A package's list has no `path` lines.
        for folder in () if is_shipped or "." in name else (".", "src"):
            if PathFinder.find_spec(name, [str(self._root / folder)]):
                cure = f"add the line `{Folder(folder)}` to the list"
                return ImportError(f"the module {name} is not on the path; {cure}")
        return Stale(f"there is no module {name}")

    def _listed(self, name: str, attribute: str = "") -> Module:
        """How a list names an imported module. Raises `Nameless` if `warm` could not get there."""
        module = sys.modules.get(name)
        if module is None or name not in _MAINS:
            if not is_dotted(name) or getattr(found_at(name, "__spec__"), "name", None) != name:
                raise Nameless(f"its module {name} cannot be imported by name")
            return Module(name)
        if not (script := scripts.script_as_listed(module, self._root)):
            raise Nameless("it is in a notebook, or in a script outside the list's folder")
        outline = scripts.outline_of(str(module.__file__))
        if not outline.main_code:
            raise Nameless(scripts.NO_GUARD)
        if attribute and attribute.partition(".")[0] not in outline.names:
            raise Nameless(f"{attribute} is made by its script's main code")
        return script


def is_in_package_of(module: Module, function: Any) -> bool:
    home = module_of(function)
    if module.is_a_script:
        return home in _MAINS
    return home.partition(".")[0] == module.name.partition(".")[0]


def _candidates(
    matches: Callable[[Any], bool], home: str, own_name: str
) -> Iterator[tuple[str, str]]:
    """The modules and attributes that match, the nearest to `home` first."""
    own = found_at(home, own_name)
    if matches(own.__func__ if type(own) is staticmethod else own):
        yield home, own_name
    package = home.partition(".")[0]

    def distance(name: str) -> tuple[bool, bool, bool, str]:
        return name != home, name.partition(".")[0] != package, name in _MAINS, name

    for name in sorted(sys.modules.copy(), key=distance):
        module = sys.modules.get(name)
        if type(module) is ModuleType:  # A look at a lazy one would import it.
            for attribute, value in vars(module).copy().items():
                if matches(value) and str(attribute).isidentifier():
                    yield name, attribute
