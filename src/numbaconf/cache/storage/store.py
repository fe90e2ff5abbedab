"""Entries on disk, as `package/function/function-key.entry`.

Each is one sealed file that is renamed into place, so a reader needs no lock. A function has a
folder of its own, so that finding its entries costs the same however large the cache is.
"""

import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from numbaconf.cache.errors import Damaged

FOLDER = "numbaconf"
# A function's digest, the key, and for a file that is still being written, a random ending.
FILE_NAME = re.compile(
    r"[0-9a-f]{16}-([0-9a-f]{40}\.entry(\.[0-9a-f]{16}\.tmp)?|[0-9a-f]{28}\.lock)"
)
KEY_LENGTH = 28  # Of the 40 digits in a key.
LARGEST_ENTRY = 2**30
HOUR = 3600

_MAGIC = b"numbaconf entry\n"
_BODY = len(_MAGIC) + hashlib.sha256().digest_size  # Where the header starts.
_LARGEST_HEADER = 2**20
_MOST_ALIKE = 64  # Entries with one name, each of which a miss has to ask about.
_MOST_SIBLINGS = 64
# What Windows raises for a file that another process is reading, replacing or deleting.
_IN_USE = (PermissionError,) if os.name == "nt" else ()
_TALLY, _BYTES_FOR_EACH_MARK, _SAMPLE = ".size", 4096, 1000


class Unsafe(OSError):
    """Somebody else could have put code here."""


class Address(NamedTuple):
    package: str
    function: str  # A digest of the function's qualified name.
    key: str  # The start of the entry's name, and then the start of its identity.


class File(NamedTuple):
    path: Path
    size: int
    used: float

    @property
    def is_unfinished(self) -> bool:
        return ".tmp" in self.path.suffixes[-2:] or self.path.suffix == ".lock"

    @property
    def has_its_own_folder(self) -> bool:
        """Whether it lies in a function's folder. An entry of format 1 lies in its package's."""
        return self.path.name.startswith(f"{self.path.parent.name}-")

    @property
    def package(self) -> str:
        return self.path.parents[self.has_its_own_folder].name


class Store:
    """The folder of ours under `cache_dir`, or else in the user's cache directory.

    A *layer* is one that `cache.read_from` names. Nothing in it is ever changed.
    """

    def __init__(self, cache_dir: Path | None, is_layer: bool = False) -> None:
        self.is_private, self.is_layer = cache_dir is None, is_layer
        self.folder = Path(cache_dir, FOLDER).absolute() if cache_dir else _own_folder()

    def path(self, address: Address) -> Path:
        if not self.folder.is_absolute():
            raise OSError("this user has no home directory")
        package = re.sub(r"\W", "_", address.package, flags=re.ASCII)[:60] or "_"
        function = address.function[:16]
        return self.folder / package / function / f"{function}-{address.key}.entry"

    def starting_with(self, start: Address) -> list[Address]:
        """The entries whose keys start as this one does, the most recently used first."""
        return [start._replace(key=file.path.name[17:57]) for file in self._files_from(start)]

    def siblings(self, address: Address) -> Iterator[dict[str, Any]]:
        """The headers of the last few entries for functions of the same name."""
        for file in self._files_from(address._replace(key=""))[:_MOST_SIBLINGS]:
            with suppress(OSError, ValueError), open(open_plain_file(file.path), "rb") as entry:
                entry.seek(_BODY)
                if isinstance(header := json.loads(entry.readline(_LARGEST_HEADER)), dict):
                    yield header

    def read(self, address: Address) -> tuple[dict[str, Any], bytes] | None:
        """An entry's header and payload, if there is one. Raises `Damaged` or `OSError`."""
        path = self.path(address)
        try:
            self.check(path.parent.parent, path.parent, path)
            with open(open_plain_file(path), "rb") as file:
                is_too_large = os.fstat(file.fileno()).st_size > LARGEST_ENTRY
                data = b"" if is_too_large else file.read()
        except (FileNotFoundError, NotADirectoryError, *_IN_USE):
            return None
        if not data.startswith(_MAGIC + _checksum(path, data[_BODY:])):
            raise Damaged(path)
        if not self.is_layer:
            with suppress(OSError):
                os.utime(path)  # For max_size and prune.
        header, _, payload = data[_BODY:].partition(b"\n")
        return json.loads(header), payload

    def write(
        self, address: Address, header: Mapping[str, Any], payload: bytes, max_size: int | None
    ) -> None:
        path, body = self.path(address), json.dumps(header).encode() + b"\n" + payload
        if _BODY + len(body) > min(max_size or LARGEST_ENTRY, LARGEST_ENTRY):
            return
        self._make_folder(path.parent)
        temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
        try:
            with open(open_plain_file(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as f:
                f.write(_MAGIC + _checksum(path, body) + body)
            with suppress(*_IN_USE):  # Then another process has just stored the same.
                os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
        with suppress(OSError):
            for file in self._files_from(address._replace(key=address.key[:KEY_LENGTH]))[
                _MOST_ALIKE:
            ]:
                file.path.unlink()
        with suppress(OSError):
            self._keep_within(max_size, _BODY + len(body))

    def lock_path(self, address: Address) -> Path:
        """The file whose lock stands for compiling a name. Raises `OSError` as `write` would."""
        path = self.path(address)
        self._make_folder(path.parent)
        return path.with_suffix(".lock")

    def files(self) -> list[File]:
        return measured(self._paths())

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

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            mode = 0o700 if self.is_private else 0o775
            self.folder.parent.mkdir(mode, parents=True, exist_ok=True)
            for each in (self.folder, folder.parent, folder):
                each.mkdir(mode, exist_ok=True)
        self.check(folder.parent, folder)

    def _files_from(self, start: Address) -> list[File]:
        """The entries in a function's folder whose keys have this start, the newest first."""
        try:
            path = self.path(start)
            names = [name for name in os.listdir(path.parent) if name.startswith(path.stem)]
        except OSError:
            return []
        names = [name for name in names if name.endswith(".entry") and FILE_NAME.fullmatch(name)]
        return sorted(measured(path.with_name(name) for name in names), key=lambda f: -f.used)

    def _paths(self) -> Iterator[Path]:
        """Those of every file of ours, of either format. Links to folders are not followed."""
        for folder, _, names in os.walk(self.folder):
            yield from (Path(folder, name) for name in names if FILE_NAME.fullmatch(name))

    def _keep_within(self, max_size: int | None, added: int) -> None:
        """Drop the least recently used entries once there are too many, with a tenth to spare.

        Measuring a large folder takes a second, so its size is kept as the length of a tally file.
        Each writer appends to that, which needs no lock.
        """
        tally = open_plain_file(self.folder / _TALLY, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        try:
            if not os.fstat(tally).st_size:  # A folder from before the tally is only sampled.
                added = sum(each.size for each in measured(islice(self._paths(), _SAMPLE)))
            os.write(tally, bytes(added // _BYTES_FOR_EACH_MARK + 1))
            if max_size is not None and os.fstat(tally).st_size * _BYTES_FOR_EACH_MARK > max_size:
                os.ftruncate(tally, self._shrink(max_size) // _BYTES_FOR_EACH_MARK + 1)
        finally:
            os.close(tally)

    def _shrink(self, max_size: int) -> int:
        """Leave nine tenths of `max_size` at most, and return the size that is left."""
        files = self.files()
        size = sum(file.size for file in files)
        for file in beyond(files, max_size * 9 // 10):
            with suppress(OSError):
                file.path.unlink()
                size -= file.size
        return size


def open_plain_file(path: Path, flags: int = os.O_RDONLY) -> int:
    """Open a file without ever blocking. Raises `OSError` for a link, a pipe or a device."""
    for name in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"):  # Each system has some of these.
        flags |= getattr(os, name, 0)
    file = os.open(path, flags, 0o664)
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise OSError(f"{path} is not a plain file")
    return file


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


def _own_folder() -> Path:
    return users_cache(FOLDER) / "compiled"


def users_cache(name: str) -> Path:
    """A folder in the user's cache directory. It is relative if the user has no home."""
    try:
        return user_cache_path(name, appauthor=False)
    except RuntimeError:
        return Path("~/.cache", name)


def _checksum(path: Path, body: bytes) -> bytes:
    """It covers the name, so that an entry cannot pass for another."""
    return hashlib.sha256(path.name.encode() + body).digest()
