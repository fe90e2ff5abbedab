"""Decides when a miss asks a remote store, and remembers the answer for other processes.

Those who miss together take a lock, and one starts the fetcher. It leaves a note in the cache's
folder, and nobody asks that store for that platform again until the note is old.
"""

import hashlib
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from time import monotonic, time
from typing import Any, NamedTuple

from numbaconf.cache.storage import disk, locks
from numbaconf.cache.storage.disk import system
from numbaconf.cache.storage.store import FOLDER, KEY_LENGTH, Address, Store
from numbaconf.patching.exceptions import raise_if_the_programs, tolerating

logger = logging.getLogger("numbaconf.cache")

FETCHED, MISSING, FAILED = "fetched", "missing", "failed"
PATIENCE = 5.0  # The seconds that a store may keep us waiting, besides those that its bytes buy.
LONGEST = 60.0  # The seconds that a whole fetch may take.

_GOOD_FOR = {FETCHED: 60, MISSING: 60, FAILED: 300}  # Seconds.
_NOTE = ".fetched-"
# The order comes as a line of input, since other users can read a command line.
_FETCHER = """
import json, sys
order = json.loads(sys.stdin.readline())
sys.path[:] = order["sys.path"]
from numbaconf.cache.storage.fetcher import main
main(order)
"""

_notes: dict[Path, "Note"] = {}  # This process's own, in case a full disk does not take them.


class Note(NamedTuple):
    """What came of asking a store for one archive."""

    place: str  # Without credentials.
    state: str
    detail: str
    time: float

    @property
    def is_recent(self) -> bool:
        return abs(time() - self.time) < _GOOD_FOR.get(self.state, 0)


def shown(place: Path | str) -> str:
    """A place without the user, password and query of its URL."""
    if isinstance(place, Path):
        return str(place)
    scheme, _, rest = place.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def fetch(
    place: Path | str, name: str, store: Store, max_size: int | None
) -> tuple[Note | None, bool]:
    """Unpack an archive into the store, unless that was tried lately. Raises `OSError` for ours.

    Returns the note, if the place may have archives, and whether this call did the asking.
    """
    if isinstance(place, Path) and not disk.measure(place / FOLDER / name):
        return None, False
    # Another environment that shares this cache may have other back ends.
    digest = hashlib.sha256(ascii((str(place), name, sys.prefix, max_size)).encode()).hexdigest()
    path = store.folder / f"{_NOTE}{digest[:32]}"
    if note := _recent_note(path):
        return note, False
    with locks.CompileLock(store.lock_path(Address(FOLDER, "0" * 16, digest[:KEY_LENGTH]))):
        if note := _recent_note(path):
            return note, False
        order = {
            "url": None if isinstance(place, Path) else place,
            "path": str(place),
            "name": name,
            "cache_dir": None if store.is_default else str(store.folder.parent),
            "max_size": max_size,
            "patience": PATIENCE,
            "sys.path": [each for each in sys.path if isinstance(each, str)],
        }
        note = _notes[path] = Note(shown(place), *_ask_fetcher(order), time())
        with tolerating(OSError):
            store.write_file(path.name, json.dumps(note).encode())
    logger.info("asked %s: %s", note.place, note.detail)
    return note, True


def last_note(place: Path | str, store: Store) -> Note | None:
    """What came of the last time that any process with this cache asked a store."""
    notes = filter(None, map(_read_note, _note_files(store)))
    its_own = (each for each in notes if each.place == shown(place))
    return max(its_own, key=lambda each: each.time, default=None)


def forget(store: Store) -> None:
    """Delete the notes, so that the next miss asks again."""
    for path in _note_files(store):
        with tolerating(OSError):
            system.unlink(path)


def _note_files(store: Store) -> Iterator[Path]:
    names = (each.name for each in disk.listed(store.folder))
    return (store.folder / name for name in names if name.startswith(_NOTE))


def _recent_note(path: Path) -> Note | None:
    notes = filter(None, (_read_note(path), _notes.get(path)))
    return next((each for each in notes if each.is_recent), None)


def _read_note(path: Path) -> Note | None:
    with tolerating(OSError, ValueError, TypeError), disk.opened(path) as file:
        place, state, detail, when = json.loads(system.read(file, 2**16))
        return Note(str(place), str(state), str(detail), float(when))
    return None


def _ask_fetcher(order: dict[str, Any]) -> tuple[str, str]:
    """Run the fetcher to its end, and return the state and the detail that it gives."""
    if getattr(sys, "frozen", False) or not sys.executable:
        return FAILED, "this application has no Python to fetch with"
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _FETCHER],
            env={**os.environ, "NUMBACONF_ACTIVATE": "0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # A back end may print the URL.
        )
        try:
            output = _converse(process, json.dumps(order).encode() + b"\n")
        finally:
            process.kill()
            with tolerating(subprocess.TimeoutExpired):  # One that is stuck on a mount may stay.
                process.wait(1)
        state, detail = json.loads(output.splitlines()[-1])
        return state, detail
    except (OSError, ValueError, IndexError) as error:
        raise_if_the_programs(error)
        why = f": {error}" if isinstance(error, OSError) else ""
        return FAILED, f"{sys.executable}, which was to fetch it, gave no answer{why}"


def _converse(process: subprocess.Popen[bytes], line: bytes | None) -> bytes:
    deadline, output = monotonic() + LONGEST + PATIENCE, b""
    while monotonic() < deadline:
        has_ended = process.poll() is not None
        try:
            return process.communicate(line, timeout=0.5)[0]
        except subprocess.TimeoutExpired as error:
            line, output = None, error.output or b""
        if has_ended:  # A helper that it started, such as one for credentials, holds the pipe.
            break
        locks.show_progress()
    return output
