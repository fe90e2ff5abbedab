"""Whether importing one of a project's own modules imports Numba or numba-cuda-mlir."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from numbaconf.findings import ConfigError
from numbaconf.loaders.text import read_bytes

# Imports that always run: at the margin, or first in a `try` there. Strings are stepped over.
_IMPORT = re.compile(
    r"""\#.*|(?s:\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z))|^(?:try:\s+)?"""
    r"(?:import +(?P<modules>[\w., ]+)"
    r"|from +(?P<package>[\w.]+) +import +(?P<names>\([^()]*\)|[\w, *]+))",
    re.MULTILINE,
)


class OwnModules:
    """Follows imports from one file, through the sources of its repository and no others."""

    def __init__(self, path: Path, may_be_script: bool) -> None:
        self.may_be_script = may_be_script
        self.path = Path(os.path.abspath(path))
        self.dead_ends: dict[str, set[Path]] = {}  # For a package, the files that never import it.

    @cached_property
    def top(self) -> Path:
        above, here = self.path.parents, Path(os.path.abspath(os.curdir))
        tops = (each for each in above if os.path.exists(each / ".git"))
        return next(tops, here if here in above else above[0])

    @cached_property
    def roots(self) -> list[Path]:
        """The folders in which an absolute import may start."""
        inside = [each for each in self.path.parents if each.is_relative_to(self.top)]
        roots = [each for each in inside if not os.path.exists(each / "__init__.py")]
        return [*roots, *(each / "src" for each in roots)]

    def lead_to(self, package: str, modules: list[str]) -> bool:
        dead_ends, seen = self.dead_ends.setdefault(package, {self.path}), set()
        waiting = [(module, self.path) for module in modules]
        while waiting:
            module, importer = waiting.pop()
            if module.partition(".")[0] == package:
                return True
            for path in self.files_of(module, importer):
                if path not in dead_ends and path not in seen:
                    seen.add(path)
                    if path.resolve().is_relative_to(self.top.resolve()):
                        waiting += ((each, path) for each in _imports_in(path))
        dead_ends |= seen
        return False

    def files_of(self, module: str, importer: Path) -> Iterator[Path]:
        """Yield the files that importing a module runs: each package's, and then its own."""
        level = len(module) - len(module.lstrip("."))
        starts = [*importer.parents[level - 1 : level]] if level else self.roots
        # A script finds its siblings, even where they make a package.
        if self.may_be_script and not level and module.split(".")[0] not in sys.stdlib_module_names:
            starts = [self.path.parent, *starts]
        for folder in starts:
            for part in module.lstrip(".").split("."):
                folder /= part
                for path in (folder / "__init__.py", Path(f"{folder}.py")):
                    if os.path.isfile(path):
                        yield path
                if not os.path.isdir(folder):
                    break


def imported_from(package: str, names: list[str]) -> list[str]:
    """The modules that `from package import names` may load."""
    return [f"{package}{'' if package.endswith('.') else '.'}{name}" for name in names]


def _imports_in(path: Path) -> Iterator[str]:
    with suppress(ConfigError):
        for match in _IMPORT.finditer((read_bytes(path) or b"").decode("utf-8-sig", "replace")):
            listed = re.sub(r"#.*|\bas +\w+", "", match["modules"] or match["names"] or "")
            names = re.findall(r"[\w.*]+", listed)
            yield from imported_from(match["package"], names) if match["package"] else names
