"""Gives a forkserver's workers the configuration that is in force as each one starts.

They are forked from a server, whose environment is the one that it was started with. So we add the
parent's variables to the data that multiprocessing sends each worker before it imports anything.
"""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from numbaconf import startup
from numbaconf.config.exports import RECORD, Exports, write
from numbaconf.patching.table import FORKSERVER_WORKERS

in_each_worker: list[Callable[[], object]] = []  # Called once a worker has the variables.


def send_to_workers(variables: Callable[[], Mapping[str, str]]) -> None:
    """Have `multiprocessing.popen_forkserver` send `variables()` to each worker that it starts."""

    def prepare(original: Any, name: str) -> dict[str, Any]:
        data: dict[str, Any] = original(name)
        if RECORD in (sent := variables()):
            # The path comes first, since the server may be unable to import us without it.
            path = {key: data[key] for key in data.keys() & {"sys_path"}}
            set_path = _Call(sys.modules["multiprocessing.spawn"].prepare, path)
            data["numbaconf"] = [set_path, _Call(_catch_up, sent)]
        return data

    startup.HOOK.after_import(
        "multiprocessing.popen_forkserver",
        lambda _: FORKSERVER_WORKERS.install({"prepare": prepare}),
    )


class _Call:
    """Pickles as a function call, which the worker then makes as it unpickles its data."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _catch_up(variables: Mapping[str, str]) -> None:
    """In a worker, replace the server's exports with the parent's variables, and apply them."""
    if servers := Exports.recorded_in(os.environ):
        servers.undo(os.environ)
    write(variables)
    for callback in in_each_worker:
        callback()
    startup.activate_if_late()
