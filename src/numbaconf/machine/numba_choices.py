"""What Numba would choose on this machine, asked of it once, in a child process."""

import json
import os
import sysconfig
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

from numbaconf.machine.probe import ProbeError, ask_script

OURS = "numbaconf"  # The role of the folder that cache.mode uses.

_CACHE_DIR, _LOCATORS = "NUMBA_CACHE_DIR", "NUMBA_CACHE_LOCATOR_CLASSES"
_SHARED_ROLES = {"UserProvidedCacheLocator": "cache_dir", "UserWideCacheLocator": "user cache"}


@dataclass(frozen=True)
class CachePlace:
    role: str
    path: str
    writable: bool
    used: bool | None = None  # Under the configuration that was probed.
    danger: str | None = None  # Why numbaconf would load nothing from it.


class NumbaChoices:
    def __init__(self, environ: Mapping[str, str], directory: str) -> None:
        self._environ, self._directory = environ, directory
        self._sources = {
            "beside your code": directory,
            "beside installed packages": sysconfig.get_path("purelib"),
        }
        self._lock = Lock()
        self._answer: Any = None

    def threading_layers(self) -> tuple[str, ...] | None:
        return tuple(self._ask()["layers"]) if find_spec("numba") else None

    def cache_places(self) -> tuple[CachePlace, ...] | None:
        """In the order that Numba tries them. A source file gets the first that works."""
        if not find_spec("numba"):
            return None
        if isinstance(answer := self._ask()["cache"], str):
            raise ProbeError(answer)
        paths, writable, used = {}, {}, set()
        for beside, tried in zip(self._sources, answer, strict=True):
            roles = [_SHARED_ROLES.get(locator, beside) for locator, _ in tried]
            for role, (_, path) in zip(roles, tried, strict=True):
                # A shared place has a folder in it for each folder of source code.
                paths[role] = path if role == beside else os.path.dirname(path)
                writable[role] = can_write(Path(self._directory, paths[role]))
            used.add(next((role for role in roles if writable[role]), None))
        order = ["cache_dir", *self._sources, "user cache"]
        roles = sorted(paths, key=order.index) if _LOCATORS not in self._environ else list(paths)
        return tuple(CachePlace(role, paths[role], writable[role], role in used) for role in roles)

    def _ask(self) -> Any:
        names = (_CACHE_DIR, _LOCATORS, "HOME", "XDG_CACHE_HOME")
        variables = {name: self._environ.get(name) for name in names}
        # A locator of the user's is code, which a check never runs.
        locators = (variables[_LOCATORS] or "").split(",")
        variables[_LOCATORS] = ",".join(name for name in locators if "." not in name)
        with self._lock:
            if self._answer is None:
                arguments = json.dumps(variables), *self._sources.values()
                try:
                    self._answer = ask_script("numba_choices", *arguments)
                except ProbeError as error:
                    self._answer = error
        if isinstance(self._answer, ProbeError):
            raise self._answer
        return self._answer


def can_write(path: Path) -> bool:
    """The folder would be created, so we only try the nearest one that exists."""
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError:
        return False
    return True
