"""The modules that read the settings: `numba.config`, and numba-cuda-mlir's copy of it.

Each parses the file and the environment into its own attributes, as it is imported and again
at the start of every compile.
"""

import io
import os
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache
from types import ModuleType
from typing import Any

from numbaconf.loaders.config_file import FILE_NAME
from numbaconf.patching.table import AVX_ASKED_ONCE, MLIRS_PARSING, NUMBAS_PARSING
from numbaconf.startup import HOOK

NUMBAS = "numba.core.config"
MLIRS = "numba_cuda_mlir.numba_cuda.core.config"
# numba-cuda's copy reads the file once, and then replaces itself with Numba's module.
_FILE_READERS = (NUMBAS, "numba.cuda.core.config", MLIRS)

Raw = Mapping[str, object]  # By variable, as it came from Numba's file or the environment.


class ConfigModule:
    """A view of one config module that never imports it."""

    def __init__(self, name: str, cuda_package: str) -> None:
        self._name, self._cuda_package = name, cuda_package
        self._parsing = NUMBAS_PARSING if name == NUMBAS else MLIRS_PARSING
        # Only `Numba.look` sets this, so that another thread's import cannot change it mid-reload.
        self.is_imported = False

    @property
    def attributes(self) -> dict[str, Any]:
        """The module's live namespace, or an empty one before its import."""
        return vars(sys.modules[self._name]) if self.is_imported else {}

    def last_read(self) -> Raw | None:
        """Return the variables and keys that the attributes were last parsed from."""
        module = sys.modules[self._name]
        return module._env_reloader.old_environ if self._parsing.is_supported else None

    def call_before_reads(self, callback: Callable[[], None]) -> None:
        """Call back whenever a compile is about to make the module parse the environment."""

        def update(original: Callable[[bool], None], force: bool = False) -> None:
            if not force:
                callback()
            if self._name == MLIRS:
                _update_with_any_thread_count(sys.modules[MLIRS], lambda: original(force))
            else:
                original(force)

        def install(module: ModuleType) -> None:
            if vars(module).get("open") is _open_all_but_the_file:
                self._forget_file()
            self._parsing.install({"update": update, "cpu_name": _ask_once})
            if self._name == NUMBAS and self._parsing.is_supported:
                module.ll.get_host_cpu_name()  # Now, while no reload can be interrupted in it.
                AVX_ASKED_ONCE.install({"has_avx": _ask_once})

        HOOK.after_import(self._name, install)

    def reread_environment(self, kept: Collection[str]) -> None:
        """Have the module parse the environment now, and never again read the file.

        A parse rewrites every attribute. Those named in `kept` get their values back, since a
        library may have assigned them.
        """
        config = self.attributes
        assigned = {name: config[name] for name in kept if name in config}
        self._forget_file()
        if self._parsing.is_supported:
            config["_env_reloader"].update(force=True)
        else:
            config["reload_config"]()
        config.update(assigned)
        # numba-cuda raises this attribute to a floor as it is imported, and a parse undoes that.
        floor = getattr(sys.modules.get(self._cuda_package), "numba_cuda_default_ptx_cc", None)
        if floor and "CUDA_DEFAULT_PTX_CC" not in kept:
            config["CUDA_DEFAULT_PTX_CC"] = max(config["CUDA_DEFAULT_PTX_CC"], floor)

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that puts the module back as it is now."""
        config, saved, raw = self.attributes, self.attributes.copy(), self.last_read()

        def restore() -> None:
            config.update(saved)
            if raw is not None:
                config["_env_reloader"].old_environ = raw

        return restore

    def _forget_file(self) -> None:
        """Stop the module from reading the file at its later parses."""
        if self._parsing.is_supported:
            vars(sys.modules[self._name])["_config_fname"] = ""


def hide_file_if(owns_file: Callable[[], bool]) -> None:
    """Hide the file from each config module, if `owns_file()` is true at that module's import.

    The module gets an `open` of its own, through which the file seems empty.
    """

    def hide_file(module: ModuleType) -> None:
        if owns_file():
            vars(module)["open"] = _open_all_but_the_file

    for name in _FILE_READERS:
        HOOK.before_import(name, hide_file)


def hide_unfit_file(file: str) -> None:
    """Make the file at this path seem empty to each config module that is yet to be imported."""

    def open_others(path: Any, *arguments: Any, **options: Any) -> Any:
        is_hidden = path == FILE_NAME and os.path.abspath(path) == file
        return io.StringIO() if is_hidden else open(path, *arguments, **options)

    for name in _FILE_READERS:
        HOOK.before_import(name, lambda module: vars(module).setdefault("open", open_others))


def _open_all_but_the_file(path: Any, *arguments: Any, **options: Any) -> Any:
    return io.StringIO() if path == FILE_NAME else open(path, *arguments, **options)


@cache
def _ask_once(original: Callable[[], object]) -> object:
    """Keep each parse from asking about the CPU again.

    Reading /proc/cpuinfo is slow, and in llvmlite an interrupt can free memory twice.
    """
    return original()


def _update_with_any_thread_count(module: ModuleType, update: Callable[[], None]) -> None:
    """Run numba-cuda-mlir's parse with its old thread count hidden.

    If it sees that NUMBA_NUM_THREADS has changed, as it does when a worker takes its share, it
    imports a thread pool that it does not have, and the compile fails. Without the old count it
    makes no comparison, and it has no other use for that count.
    """
    count = vars(module).pop("NUMBA_NUM_THREADS", None)
    try:
        update()
    finally:
        if count is not None:
            vars(module).setdefault("NUMBA_NUM_THREADS", count)
