"""The process that unpacks a store's archive into the cache, and then prints what came of it.

It is a process so that it can always be ended, whatever a name server, a back end or a trickle of
bytes is doing. The program also stays free of the back ends' imports, threads and event loops.
"""

import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from time import sleep
from typing import IO, Any, NoReturn, TypeVar

from numbaconf.cache.storage import archive
from numbaconf.cache.storage.remote import FAILED, FETCHED, LONGEST, MISSING
from numbaconf.cache.storage.store import Store
from numbaconf.cache.storage.transport import describe, transport_for

_SLOWEST = 2**20  # The bytes that buy a store one more second of waiting.
_TICK = 0.05

Result = TypeVar("Result")


class _Watchdog:
    """Ends the process once it has waited too long. Time spent on imports or disks is not that."""

    def __init__(self, patience: float) -> None:
        self._left, self._is_waiting = patience, False
        threading.Thread(target=self._watch, daemon=True).start()

    def wait_for(self, call: Callable[[], Result]) -> Result:
        self._is_waiting = True
        result = call()
        self._is_waiting = False
        return result

    def read(self, file: IO[bytes], size: int) -> bytes:
        data = self.wait_for(lambda: file.read(size))
        self._left += len(data) / _SLOWEST
        return data

    def _watch(self) -> None:
        for _ in range(round(LONGEST / _TICK)):  # Even if the program has been killed.
            sleep(_TICK)
            self._left -= _TICK * self._is_waiting
            if self._left < 0:
                _end(FAILED, "it does not answer, or is too slow")
        _end(FAILED, f"fetching from it takes over {LONGEST:g} seconds")


def main(order: dict[str, Any]) -> NoReturn:
    place = order["url"] or Path(order["path"])
    store, max_size = Store(order["cache_dir"] and Path(order["cache_dir"])), order["max_size"]
    # A full cache shrinks to nine tenths, and more than that would push itself out.
    limit = min(archive.LARGEST, max_size * 9 // 10) if max_size else archive.LARGEST
    watchdog = _Watchdog(order["patience"])
    try:
        transport = transport_for(place)
        try:
            file = watchdog.wait_for(lambda: transport.open(order["name"]))
        except FileNotFoundError:
            _end(MISSING, f"it has no {order['name']}")
        entries = archive.read(
            lambda size: watchdog.read(file, size), lambda each: not store.has(each), limit
        )
        count = 0
        for address, data in entries:
            store.write_entry(address, data, max_size)
            count += 1
        _end(FETCHED, f"it had {count:,} new {'entry' if count == 1 else 'entries'}")
    except Exception as error:
        _end(FAILED, describe(error, place))


def _end(state: str, detail: str) -> NoReturn:
    try:
        os.write(1, b"\n" + json.dumps([state, detail]).encode() + b"\n")
    finally:
        os._exit(0)  # A back end's own clean-up may wait for the network.
