"""What Numba would choose on this machine, asked of it once, in a child process."""

import os
import sysconfig
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

from numbaconf.machine.capabilities import Version
from numbaconf.machine.kernel_trials import KernelTrial, try_kernels
from numbaconf.machine.layers import own_svml, own_tbb
from numbaconf.machine.probe import ProbeError, ask_script
from numbaconf.machine.toolkit import Toolkit, likeliest_toolkit, toolkit_holding

OURS = "numbaconf"  # The role of the folder that our cache uses.
LAYER = "read_from"  # The role of each that it only reads.

_CACHE_DIR, _LOCATORS = "NUMBA_CACHE_DIR", "NUMBA_CACHE_LOCATOR_CLASSES"
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH")
_SHARED_ROLES = {"UserProvidedCacheLocator": "cache_dir", "UserWideCacheLocator": "user cache"}


@dataclass(frozen=True)
class CachePlace:
    role: str
    path: str
    writable: bool
    used: bool | None = None  # Under the configuration that was probed.
    danger: str | None = None  # Why numbaconf would load nothing from it.


@dataclass(frozen=True)
class OldTbb:
    """A TBB library that is older than Numba accepts."""

    path: str
    interface: int  # Its TBB_INTERFACE_VERSION.
    is_listed: bool  # Whether the loader finds it without our help.


class NumbaChoices:
    """Asks what Numba would choose in a process with this environment and directory.

    Without Numba, each answer is `None`, except those about the toolkit.
    """

    def __init__(self, environ: Mapping[str, str], directory: str) -> None:
        self._environ, self._directory = environ, directory
        self._sources = {
            "beside your code": directory,
            "beside installed packages": sysconfig.get_path("purelib"),
        }
        self._lock = Lock()
        self._answers: Any = None

    def threading_layers(self) -> tuple[str, ...] | None:
        """The layers that load without our help."""
        return None if (layers := self._ask("layers")) is None else tuple(layers)

    def unlisted_tbb(self) -> str | None:
        """A TBB that Numba can use, but finds only if someone loads it first."""
        return self._ask("unlisted_tbb")  # type: ignore[no-any-return]

    def old_tbb(self) -> OldTbb | None:
        return None if (found := self._ask("old_tbb")) is None else OldTbb(**found)

    def svml(self) -> str | None:
        """A sentence on whether Numba uses SVML, or `None` if that is not installed."""
        return self._ask("svml")  # type: ignore[no-any-return]

    def pools(self) -> dict[str, int] | None:
        """The threads of each BLAS and OpenMP library that NumPy and Numba load."""
        return self._ask("pools")  # type: ignore[no-any-return]

    def missing_names(self) -> dict[str, list[str]] | None:
        """The names that numbaconf's patches need and this Numba lacks, by feature."""
        return self._ask("missing_names")  # type: ignore[no-any-return]

    def toolkit(self) -> Toolkit | None:
        answer = self._ask("nvvm")
        if answer is None and find_spec("numba_cuda_mlir"):
            found = ask_script("kernel", "numba_cuda_mlir", **self._variables())
            answer = found["way"], found["nvvm"]
        if answer is None:
            return likeliest_toolkit(self._variables())
        way, nvvm = answer
        return toolkit_holding(Path(nvvm), way, self._variables()) if nvvm else None

    def kernels(
        self, capabilities: Iterable[Version], has_toolkit: bool
    ) -> tuple[KernelTrial, ...] | None:
        """Try the toolkit that would be used, for each of these compute capabilities."""
        return try_kernels(capabilities, self._variables(), has_toolkit)

    def cache_places(self) -> tuple[CachePlace, ...] | None:
        """List the cache folders in the order that Numba tries them, until one is writable."""
        if (answer := self._ask("cache")) is None:
            return None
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

    def _variables(self) -> dict[str, str | None]:
        """The variables to set or unset in the child, since they bear on its answers."""
        counts = [name for name in {*os.environ, *self._environ} if name.endswith("_NUM_THREADS")]
        names = (_CACHE_DIR, "HOME", "XDG_CACHE_HOME", *_TOOLKIT_VARIABLES, *counts)
        variables = {name: self._environ.get(name) or None for name in names}
        for name in ("CUDA_HOME", "CUDA_PATH"):  # The child works in another directory.
            if path := variables[name]:
                variables[name] = os.path.join(self._directory, path)
        # A locator of the user's is code, which a check never runs.
        locators = [name for name in self._environ.get(_LOCATORS, "").split(",") if "." not in name]
        return variables | {_LOCATORS: ",".join(locators) or None, "NUMBA_NUM_THREADS": None}

    def _ask(self, question: str) -> Any:
        if not find_spec("numba"):
            return None
        with self._lock:
            if self._answers is None:
                arguments = own_tbb() or "", own_svml() or "", *self._sources.values()
                try:
                    self._answers = ask_script("numba_choices", *arguments, **self._variables())
                except ProbeError as error:
                    self._answers = error
        if isinstance(self._answers, ProbeError):
            raise self._answers
        if "error" in (answer := self._answers[question]):
            raise ProbeError(answer["error"])
        return answer["value"]


def find_toolkit() -> Toolkit | None:
    """Find the CUDA toolkit that Numba would load in this process. The answer is remembered."""
    return _toolkit_under(os.getcwd(), *map(os.environ.get, _TOOLKIT_VARIABLES))


@cache
def _toolkit_under(directory: str, *_variables: str | None) -> Toolkit | None:
    try:
        return NumbaChoices(os.environ, directory).toolkit()
    except ProbeError:  # A broken Numba does not take the toolkit away from other libraries.
        return likeliest_toolkit(os.environ)


def can_write(path: Path) -> bool:
    """Whether a file can be made in a folder. For a missing one, try its nearest parent."""
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    # Not tempfile: on Windows it takes a refusal for a clash of names, and tries for hours.
    trial = existing / f".numbaconf-{os.urandom(8).hex()}"
    try:
        trial.touch(0o600, exist_ok=False)
        trial.unlink()
    except OSError:
        return False
    return True
