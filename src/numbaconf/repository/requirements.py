"""The newest Numba that a project's own requirement allows."""

import os
import re
from contextlib import suppress

from numbaconf.config.sources import contents, search_path
from numbaconf.loaders.toml import parse_toml
from numbaconf.machine.capabilities import Version
from numbaconf.schema.target import NEWEST, NEWEST_CUDA, NEWEST_MLIR, OLDEST, Target

_FILES = (
    *("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt", "pixi.toml", "Pipfile"),
    *("requirements.in", "requirements/base.txt", "environment.yml", "environment.yaml"),
)
_CLAUSE = r"(===?|[~!<>]=|[=<>^~]?) *0\.(\d{1,3})\b(?:\.(\d{1,3}\b|\*))?[\w.*]*"


def required_target(folder: str) -> Target | None:
    """Return the newest release that the nearest file with a requirement on Numba allows."""
    for path in (os.path.join(each, name) for each in search_path(folder) for name in _FILES):
        if isinstance(data := contents(path), bytes):
            text = _requirements(data.decode("utf-8-sig", "replace"), path.endswith(".toml"))
            if release := _newest("numba", text, NEWEST):
                cuda = _newest("numba[-_]cuda", text, NEWEST_CUDA)
                mlir = _newest("numba[-_]cuda[-_]mlir", text, NEWEST_MLIR)
                return Target(max(release, OLDEST), cuda, mlir=mlir)
    return None


def _requirements(text: str, is_toml: bool) -> str:
    """Return the part of a file that states requirements.

    If the project's own dependencies name Numba, its extras and its tools' environments are
    ignored.
    """
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        own = "\n".join(parse_toml(text)["project"]["dependencies"]) if is_toml else ""
        if "numba" in own:
            return own
    return re.sub("#.*", "", text).replace('= "*"', '= ">=0.0"')


def _newest(package: str, text: str, newest: Version) -> Version | None:
    """Return the newest release of a package that any requirement in the text allows."""
    table = r"""(?: += +(?:\{ *version *= *)?["'])?"""  # As Poetry and pixi write it.
    pattern = rf"(?<![\w.-]){package}(?:\[[\w, -]*\])?{table}[ (]*+((?:{_CLAUSE}[, ]*+)+)"
    minors = [_highest(each[1], newest.minor) for each in re.finditer(pattern, text, re.IGNORECASE)]
    return Version(0, max(minors)) if minors else None


def _highest(specifier: str, minor: int) -> int:
    excluded = set()
    for operator, named, patch in re.findall(_CLAUSE, specifier):
        if operator == "!=":
            excluded |= {int(named)} if patch == "*" else set()
        elif operator == "<":
            minor = min(minor, int(named) - (patch in ("", "0", "*")))
        elif not operator.startswith(">") and (operator != "~=" or patch):
            minor = min(minor, int(named))
    while minor in excluded:
        minor -= 1
    return minor
