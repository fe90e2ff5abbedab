"""Runs in each process that `warm` starts: compiles the lines that it is sent, one at a time.

Each message is a line of JSON. The first that it gets is its `Orders`, and each later one is a line
of the list. It answers a line with a `Result`, and before that names each module that it
starts to import, with empty text once that is over.
"""

import json
import os
import queue
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from numbaconf.cache.options import Options
from numbaconf.cache.storage.store import Store
from numbaconf.checks.running import CACHE_FAULT, UNWRITABLE_CACHE
from numbaconf.config.config import Config
from numbaconf.findings import ConfigWarning
from numbaconf.patching.events import Compile, Compiles, format_call
from numbaconf.patching.provenance import is_numbas, module_of
from numbaconf.runtime.code_cache import options_for
from numbaconf.runtime.runtime import RUNTIME
from numbaconf.warming.messages import Function, Orders, Result
from numbaconf.warming.names import Names, Stale
from numbaconf.warming.order import Order, function_in
from numbaconf.warming.syntax import Line, Module, Step, parse

_FAULTS = (CACHE_FAULT, UNWRITABLE_CACHE)  # After these, entries are not kept.


class _Spoiled(BaseException):
    """An earlier line has left something in this process that would change this line's code."""


class Worker:
    def __init__(self, orders: Orders, answers: TextIO) -> None:
        self._answers, self._scratch = answers, orders.scratch
        self._names = Names(Path(orders.root), self._loading)
        self._steps: list[Step] = []  # Those of the line in hand that have begun.
        self._script: Module | None = None
        self._is_fresh = True
        self._listed_as: dict[Any, str] = {}
        self._functions: list[Function] = []
        self._warnings: list[str] = []
        self._unasked: list[str] = []
        self._compilers: list[Any] = []  # Those whose machine code may still be put off.
        Order(self._label, on_need=self._check_needs)
        compiles = Compiles(lambda: None, self._compiled)
        RUNTIME.cache_listeners.append(lambda r: compiles.note(r.function, r.outcome, r.reason))
        RUNTIME.start(is_to_run=False)
        import numba  # noqa: F401  # The project's folders must not hide what it imports.

        if orders.scratch:
            RUNTIME.code_cache().options_for = self._options_to_check
        warnings.showwarning = self._show_warning
        warnings.simplefilter("default", ConfigWarning)
        sys.path[:0] = [str(Path(orders.root, each)) for each in orders.folders]
        self.send("")

    def run(self, line: Line) -> Result:
        self._steps, self._functions, self._warnings, self._unasked = [], [], [], []
        result = Result(self._functions, self._warnings, self._unasked)
        try:
            for step in line.after:
                with suppress(Exception):  # Its own line reports that.
                    self._take(step)
            self._take(line.step)
            self._emit_machine_code()
        except _Spoiled:
            return result._replace(needs_fresh_process=True)
        except Stale as error:
            return result._replace(error=str(error), is_stale=True)
        except BaseException as error:  # A module may call sys.exit(), or pytest.skip().
            first_line = str(error).strip().partition("\n")[0]
            return result._replace(error=f"{type(error).__name__}: {first_line}".rstrip(": "))
        finally:
            self._is_fresh = False
        return result

    def _take(self, step: Step) -> None:
        from numbaconf.warming.steps import request_for  # It imports Numba.

        self._steps.append(step)
        if step.function:
            request = request_for(step, self._names)
            self._listed_as[request.compiler] = step.function
            request.compile()
            self._note_if_unasked(request.compiler)
        else:
            self._names.load(step.module)

    def _emit_machine_code(self) -> None:
        """Leave nothing for a first call to do. No list tells which callees Python calls too."""
        from numbaconf.cache.speedups.entry_points import make_ready

        while self._compilers and not self._scratch:
            for result in list(getattr(self._compilers.pop(), "overloads", {}).values()):
                make_ready(result.entry_point)

    def _label(self, compiler: Any, signature: Any) -> Step:
        if imported := self._names.being_imported():
            self._note_if_unasked(compiler)
        return Step(imported) if imported else self._steps[-1]

    def _note_if_unasked(self, compiler: Any) -> None:
        slot = getattr(compiler, "_cache", None) or compiler.cache
        if _counts(function := function_in(compiler)) and not getattr(slot, "is_requested", True):
            self._unasked.append(function.__qualname__)

    def _check_needs(self, needs: list[Step]) -> None:
        if not self._is_fresh and not {*needs} <= {*self._steps}:
            raise _Spoiled

    @contextmanager
    def _loading(self, module: Module) -> Iterator[None]:
        if module.is_a_script:
            if self._script not in (None, module) and not self._is_fresh:
                raise _Spoiled  # Only one can be `__main__`.
            self._script = module
        self.send(str(module))
        try:
            yield
        finally:
            self.send("")

    def _compiled(self, done: Compile) -> None:
        from numbaconf.cache.introspection import without_addresses

        if _counts(function := done.function):
            name = function.__qualname__
            self._compilers.append(done.compiler)
            if function.__code__.co_filename == "<string>":  # Numba wrote it, for a jitclass.
                name = self._listed_as.get(done.compiler, name)
            call = format_call(name, without_addresses(done.signature))
            place = function.__code__.co_filename, function.__code__.co_firstlineno
            self._functions.append(Function(call, *place, done.cache, done.reason))

    def _options_to_check(self, config: Config) -> Options:
        """Read the user's cache as a layer, which is never changed, and write somewhere else."""
        real = options_for(config)
        options = replace(real, cache_dir=Path(str(self._scratch)), max_size=None)
        options.layers = [Store(real.cache_dir, is_layer=True), *real.layers]
        return options

    def _show_warning(self, message: Warning | str, category: type, *_: Any, **__: Any) -> None:
        if category is ConfigWarning and any(f"[{r.name}]" in str(message) for r in _FAULTS):
            self._warnings.append(str(message))

    def send(self, message: object) -> None:
        print(json.dumps(message), file=self._answers, flush=True)


def _counts(function: Any) -> bool:
    """As for `cache.on_miss`, Numba's own library and the modules in `cache.skip` are exempt."""
    return not (is_numbas(function) or options_for(RUNTIME.current()).skips(module_of(function)))


def main() -> None:
    # What a module prints, or asks for, must not get among the messages.
    requests, answers = open(os.dup(0)), open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    worker = Worker(Orders(*json.loads(requests.readline())), answers)
    texts: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for request in requests:
            texts.put(json.loads(request))
        os._exit(0)  # The command has gone, so do not finish a line that may never end.

    threading.Thread(target=listen, daemon=True).start()
    while isinstance(line := parse(texts.get()), Line):
        worker.send(worker.run(line))
