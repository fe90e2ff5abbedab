"""Entries on disk. Each is one file, named by its key and renamed into place, so none is locked."""

import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from numbaconf.config.config import Config
from numbaconf.config.isolation import CACHE_DIR, ISOLATED_NAME

FOLDER = "numbaconf"
# A function's digest, the key, and for a file that is still being written, a random ending.
FILE_NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{40}\.entry(\.[0-9a-f]{16}\.tmp)?")
HOUR = 3600

_MAGIC = b"numbaconf entry\n"


class Damaged(Exception):
    """An entry is not what was written."""


class Unsafe(OSError):
    """Somebody else could have put code here."""


class Address(NamedTuple):
    package: str
    function: str  # A digest, which the entries for one signature of a function share.
    key: str


class File(NamedTuple):
    path: Path
    size: int
    used: float

    @property
    def is_unfinished(self) -> bool:
        return ".tmp" in self.path.suffixes[-2:]


class Store:
    """The folder of ours under `cache_dir`, or else in the user's cache directory."""

    def __init__(self, cache_dir: Path | None) -> None:
        self.is_private = cache_dir is None
        own = users_cache(FOLDER) / "compiled"
        self.folder = Path(cache_dir, FOLDER).absolute() if cache_dir else own
        self._room = 0  # How many bytes may be written before the folder is measured again.

    def path(self, address: Address) -> Path:
        if not self.folder.is_absolute():
            raise OSError("this user has no home directory")
        package = re.sub(r"\W", "_", address.package, flags=re.ASCII)[:60] or "_"
        return self.folder / package / f"{address.function[:16]}-{address.key}.entry"

    def read(self, address: Address) -> tuple[dict[str, Any], bytes] | None:
        """An entry's header and payload, if there is one. Raises `Damaged` or `OSError`."""
        path = self.path(address)
        try:
            entry = self._read(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        with suppress(OSError):
            os.utime(path)  # For max_size.
        return entry

    def siblings(self, address: Address) -> Iterator[dict[str, Any]]:
        """The headers of the last few entries for the same function and signature."""
        path = self.path(address)
        files = measured(path.parent.glob(f"{address.function[:16]}-*.entry"))
        for file in sorted(files, key=lambda file: -file.used)[:8]:
            with suppress(OSError, Damaged):
                yield self._read(file.path)[0]

    def write(
        self, address: Address, header: Mapping[str, Any], payload: bytes, max_size: int | None
    ) -> None:
        path, body = self.path(address), json.dumps(header).encode() + b"\n" + payload
        if max_size is not None and len(body) > max_size:
            return
        self.folder.parent.mkdir(0o700 if self.is_private else 0o775, parents=True, exist_ok=True)
        for folder in (self.folder, path.parent):
            folder.mkdir(0o700 if self.is_private else 0o775, exist_ok=True)
        self.check(path.parent)
        temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o664)) as f:
                f.write(_MAGIC + _seal(path, body) + body)
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
        self._room -= len(body)
        if max_size is not None and self._room < 0:
            # Others may be writing too, so we take only a share of what is free.
            self._room = (max_size - self._shrink(max_size)) // 4

    def files(self) -> list[File]:
        folders = (each for each in self.folder.glob("*") if not each.is_symlink())
        paths = (path for folder in folders for path in folder.glob("*.entry*"))
        return measured(path for path in paths if FILE_NAME.fullmatch(path.name))

    def check(self, *inside: Path) -> None:
        """Raise `Unsafe` if others may write to the folder, or to these paths inside it."""
        if os.name != "posix":
            return
        parent = self.folder.parent
        own = [parent, self.folder] if self.is_private else []
        if parent.stat().st_mode & stat.S_IWOTH:  # In /tmp, anyone could have made it before us.
            own.append(self.folder)
        for path in dict.fromkeys([*own, self.folder, *inside]):
            status = path.stat()
            if status.st_mode & stat.S_IWOTH:
                raise Unsafe(f"anyone may write to {path}")
            if path in own and status.st_uid not in (0, os.geteuid()):
                raise Unsafe(f"{path} belongs to another user")
            if self.is_private and path == self.folder and status.st_mode & stat.S_IWGRP:
                raise Unsafe(f"other users may write to {path}")

    def _read(self, path: Path) -> tuple[dict[str, Any], bytes]:
        self.check(path.parent, path)
        data = path.read_bytes()
        body = data[len(_MAGIC) + hashlib.sha256().digest_size :]
        if not data.startswith(_MAGIC + _seal(path, body)):
            raise Damaged(path)
        header, _, payload = body.partition(b"\n")
        return json.loads(header), payload

    def _shrink(self, max_size: int) -> int:
        """Drop entries if there are too many, with a tenth to spare. Returns the size left."""
        files = self.files()
        size = sum(file.size for file in files)
        for file in beyond(files, max_size * 9 // 10) if size > max_size else ():
            with suppress(OSError):
                file.path.unlink()
                size -= file.size
        return size


def measured(paths: Iterable[Path]) -> list[File]:
    """The plain files among the paths, but for any that is being written or has just gone."""
    files = []
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := path.lstat()).st_mode):
                # We touch an entry as we load it. Numba's files have only their access time.
                used = max(status.st_mtime, status.st_atime if ".nb" in path.suffix else 0)
                files.append(File(path, status.st_size, used))
    return [file for file in files if not file.is_unfinished or file.used < time.time() - HOUR]


def beyond(files: Iterable[File], size: int) -> list[File]:
    """The least recently used files, without which the rest fit in `size` bytes."""
    newest_first = sorted(files, key=lambda file: -file.used)
    return [file for file in newest_first if (size := size - file.size) < 0]


def cache_dir_of(config: Config) -> Path | None:
    """As the user wrote it, though a parent process may have moved it to an isolated folder."""
    if CACHE_DIR not in config.written:
        return None
    path = Path(config.sources.directory, config.written[CACHE_DIR].value)
    return path.parent if ISOLATED_NAME.fullmatch(path.name) else path


def users_cache(name: str) -> Path:
    """A folder in the user's cache directory. It is relative if the user has no home."""
    try:
        return user_cache_path(name, appauthor=False)
    except RuntimeError:
        return Path("~/.cache", name)


def _seal(path: Path, body: bytes) -> bytes:
    """It covers the name, so that an entry cannot pass for another."""
    return hashlib.sha256(path.name.encode() + body).digest()
