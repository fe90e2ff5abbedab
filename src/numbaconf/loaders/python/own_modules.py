"""Whether importing one of a project's own modules imports Numba or numba-cuda-mlir."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from numbaconf.findings import ConfigError
from numbaconf.loaders.text import read_bytes

# Imports that always run: at the margin, or first in a `try` there. Strings are stepped over.
_IMPORT = re.compile(
    r"""\#.*|(?s:\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z))|^(?:try:\s+)?"""
    r"(?:import +(?P<modules>[\w., ]+)"
    r"|from +(?P<package>[\w.]+) +import +(?P<names>\([^()]*\)|[\w, *]+))",
    re.MULTILINE,
)
_REMEMBERED = 65_536


class _Imports(NamedTuple):
    """What some import statements lead to at first hand."""

    packages: frozenset[str]  # The first part of each module's name.
    files: frozenset[str]  # The project's own files that run.


class _Layout(NamedTuple):
    """Where a program finds its modules. Files with the same layout share what is read."""

    top: Path  # The repository, outside which no file is read.
    roots: tuple[str, ...]  # The folders in which an absolute import may start.
    script_folder: str | None

    def follow(self, modules: Iterable[str], importer: str) -> _Imports:
        packages, files = set(), set[str]()
        for module in modules:
            packages.add(module.partition(".")[0])
            for folder in self._starts(module, importer):
                files.update(_files_of(module.lstrip("."), folder))
        return _Imports(frozenset(packages), frozenset(files))

    def _starts(self, module: str, importer: str) -> Iterable[str]:
        if level := len(module) - len(module.lstrip(".")):
            return map(str, Path(importer).parents[level - 1 : level])
        # A script finds its siblings, even where they make a package.
        if self.script_folder and module.partition(".")[0] not in sys.stdlib_module_names:
            return self.script_folder, *self.roots
        return self.roots


class OwnModules:
    """Follows imports from one file, through the sources of its repository and no others."""

    def __init__(self, path: Path, may_be_script: bool) -> None:
        self.may_be_script = may_be_script
        self.path = os.path.abspath(path)
        self.dead_ends: dict[str, set[str]] = {}  # For a package, the files that never import it.

    @cached_property
    def layout(self) -> _Layout:
        above, here = Path(self.path).parents, Path(os.path.abspath(os.curdir))
        tops = (each for each in above if os.path.exists(each / ".git"))
        top = next(tops, here if here in above else above[0])
        inside = [each for each in above if each.is_relative_to(top)]
        roots = [each for each in inside if not os.path.exists(each / "__init__.py")]
        starts = tuple(map(str, [*roots, *(each / "src" for each in roots)]))
        return _Layout(top.resolve(), starts, str(above[0]) if self.may_be_script else None)

    def lead_to(self, package: str, modules: list[str]) -> bool:
        dead_ends, seen = self.dead_ends.setdefault(package, {self.path}), set[str]()
        waiting = [self.layout.follow(modules, self.path)]
        while waiting:
            packages, files = waiting.pop()
            if package in packages:
                return True
            seen |= (new := files - dead_ends - seen)
            waiting += (_imports_of(each, self.layout) for each in new)
        dead_ends |= seen
        return False


def forget_what_was_read() -> None:
    """Have the next file's imports followed afresh, since the project may have been edited."""
    for memo in (_imports_of, _modules_in, _files_of):
        memo.cache_clear()


def imported_from(package: str, names: list[str]) -> list[str]:
    """The modules that `from package import names` may load."""
    return [f"{package}{'' if package.endswith('.') else '.'}{name}" for name in names]


@lru_cache(maxsize=_REMEMBERED)
def _imports_of(path: str, layout: _Layout) -> _Imports:
    return layout.follow(_modules_in(path, layout.top), path)


@lru_cache(maxsize=_REMEMBERED)
def _modules_in(path: str, top: Path) -> list[str]:
    modules: list[str] = []
    with suppress(ConfigError):
        data = read_bytes(path) if Path(path).resolve().is_relative_to(top) else None
        for match in _IMPORT.finditer((data or b"").decode("utf-8-sig", "replace")):
            if listed := match["modules"] or match["names"]:
                names = re.findall(r"[\w.*]+", re.sub(r"#.*|\bas +\w+", "", listed))
                modules += imported_from(match["package"], names) if match["package"] else names
    return modules


@lru_cache(maxsize=_REMEMBERED)
def _files_of(module: str, folder: str) -> list[str]:
    """The files that importing a module from a folder runs: each package's, and then its own."""
    files: list[str] = []
    for part in module.split("."):
        folder = os.path.join(folder, part)
        files += filter(os.path.isfile, (os.path.join(folder, "__init__.py"), f"{folder}.py"))
        if not os.path.isdir(folder):
            break
    return files
