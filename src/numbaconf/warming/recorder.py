"""Runs inside each process of a recorded command, and writes down what Python has Numba compile."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

from numbaconf.patching.exceptions import raise_if_the_programs, tolerating
from numbaconf.patching.table import KERNEL_COMPILES, MLIR_COMPILES
from numbaconf.startup import HOOK
from numbaconf.tracing.log import write_event
from numbaconf.warming.names import Nameless, Names, is_in_package_of
from numbaconf.warming.order import Order, function_in
from numbaconf.warming.syntax import Folder, Line, Step, Unreadable, parse

RECORD = "NUMBACONF_RECORD"  # The variable that names the folder of events.
ROOT = "root"  # The file in that folder which holds the path of the list's folder.

_INSTALLED = {"site-packages", "dist-packages"}


class Recorder:
    """Records this process from the moment it is made, for `config cache record` to read."""

    def __init__(self, folder: str) -> None:
        self._write = partial(write_event, folder)
        self._root = Path(os.fsdecode(Path(folder, ROOT).read_bytes()))
        self._names = Names(self._root)
        self._paths: set[str] = set()
        self._function: Any = None  # That of the outermost compile, with its step or its refusal.
        self._step: Step | Nameless = Nameless()
        Order(self._label, on_end=self._ended)
        HOOK.after_import("numba", lambda _: self._write("numba"))
        hooks = {"compile": self._kernel}
        HOOK.after_import("numba_cuda_mlir.descriptor", lambda _: MLIR_COMPILES.install(hooks))
        HOOK.after_import(
            "numba.cuda.dispatcher",
            lambda module: "simulator" in module.__name__ or KERNEL_COMPILES.install(hooks),
        )

    def _label(self, compiler: Any, signature: Any) -> Step | str:
        """Name a compile. Returns what repeats it for a later one, or else the function's name."""
        from numbaconf.warming.steps import step_for  # It imports Numba.

        self._function, imported = function_in(compiler), None
        try:
            imported = self._names.being_imported()
            self._step = step_for(compiler, signature, self._names)
        except Exception as error:  # Recording must never make the program fail.
            if not isinstance(error, Nameless):
                raise_if_the_programs(error)
            # A function with declared signatures is compiled before it has a name.
            is_its_own = imported and is_in_package_of(imported, self._function)
            self._step = Step(imported) if imported and is_its_own else Nameless(str(error))
        if isinstance(self._step, Nameless):
            return str(self._function.__qualname__)
        return Step(imported) if imported else self._step

    def _ended(self, needs: list[Step | str]) -> None:
        if isinstance(self._step, Nameless):
            return self._note("unlisted", self._function, str(self._step))
        after = tuple(each for each in needs if isinstance(each, Step) and each != self._step)
        try:
            self._add(Line(self._step, after))
        except Unreadable as error:
            return self._note("unlisted", self._function, f"its line would be refused: {error}")
        if nameless := next((each for each in needs if isinstance(each, str)), None):
            reason = f"a function that it calls took its options from {nameless}, which has no name"
            self._note("may miss", self._function, reason)
        with tolerating(OSError, TypeError, ValueError):
            self._record_path()
        return None

    def _add(self, item: Line | Folder) -> None:
        """Raises `Unreadable` for one that is past a list's limits."""
        self._write("line", text=str(parse(str(item))))

    def _kernel(self, original: Any, kernel: Any, *arguments: Any, **options: Any) -> Any:
        self._note("unlisted", kernel.py_func, "it is a CUDA kernel")
        return original(kernel, *arguments, **options)

    def _note(self, kind: str, function: Any, reason: str) -> None:
        place = function.__code__.co_filename, function.__code__.co_firstlineno
        self._write(kind, name=function.__qualname__, place=place, reason=reason)

    def _record_path(self) -> None:
        """Write down the project's folders on `sys.path`, which a script or pytest put there."""
        for entry in {*sys.path} - self._paths:
            self._paths.add(entry)
            path = Path(entry).resolve()
            if path.is_relative_to(self._root) and path.is_dir() and not self._is_installed(path):
                self._add(Folder(path.relative_to(self._root).as_posix()))

    def _is_installed(self, path: Path) -> bool:
        """Whether a folder is a part of a Python or an environment that lies in the project."""
        homes = (Path(each).resolve() for each in (sys.prefix, sys.base_prefix))
        inner = (each for each in homes if not self._root.is_relative_to(each))
        return any(map(path.is_relative_to, inner)) or not _INSTALLED.isdisjoint(path.parts)
