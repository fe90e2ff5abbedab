"""Entries on disk, as `package/function/key/function-key.entry`.

Each is one file with a checksum, which is renamed into place, so a reader needs no lock. A key has
a folder of its own, so that finding its entries costs the same however large the cache is.

An entry holds the constants that its function read. So the store's folder is private unless the
user prepared it, and all that is made inside takes its mode from there.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from numbaconf.cache.errors import Damaged
from numbaconf.cache.storage import cleanup, disk
from numbaconf.cache.storage.disk import File, system
from numbaconf.patching.exceptions import tolerating

FOLDER = "numbaconf"
KEY_LENGTH = 28  # Of the 40 digits in an address's key. The rest are from the entry's identity.
LARGEST_ENTRY = 2**30

_MAGIC = b"numbaconf entry\n"
_BODY = len(_MAGIC) + hashlib.sha256().digest_size  # Where the header starts.
_LARGEST_HEADER = 2**16
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_MOST_ALIKE = 64  # Entries with one key, each of whose guards a miss has to evaluate.
_RETRIES = 8
_MOST_SIBLINGS, _MOST_KEYS_LISTED = 32, 256
_PLATFORM = ("the release of", "the build of", "the CPU", "the GPU", "the CUDA toolkit")
# What Windows raises for a file that another process is reading, replacing or deleting.
_IN_USE = (PermissionError,) if os.name == "nt" else ()
_MARKS = {  # What git and backup programs look for. The second is from https://bford.info/cachedir.
    ".gitignore": b"# Made by numbaconf.\n*\n",
    "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n# Made by numbaconf.\n",
}


class Unsafe(OSError):
    """Somebody else could have put code here."""


class Closed(OSError):
    """This user may not look inside."""


class Address(NamedTuple):
    package: str
    function: str  # A digest of the function's qualified name.
    key: str  # The start of the entry's key, and then the start of its identity.

    @property
    def file_name(self) -> str:
        return f"{self.function[:16]}-{self.key}.entry"


class Store:
    """The folder of ours under `cache_dir`, or else in the user's cache directory.

    A *layer* is one that `cache.read_from` names. Nothing in it is ever changed.
    """

    def __init__(self, cache_dir: Path | None, is_layer: bool = False) -> None:
        self.is_default, self.is_layer = cache_dir is None, is_layer
        self.folder = Path(cache_dir, FOLDER).absolute() if cache_dir else _own_folder()

    def path(self, address: Address) -> Path:
        if not self.folder.is_absolute():
            raise OSError("this user has no home directory")
        package = re.sub(r"\W", "_", address.package, flags=re.ASCII)[:60] or "_"
        function, key = address.function[:16], address.key[:KEY_LENGTH]
        return self.folder.joinpath(package, function, key, address.file_name)

    def with_key(self, address: Address) -> list[Address]:
        """The entries that have this address's key, the most recently used first.

        A closed store may have any, so it gives the address itself, and `read` says what is wrong.
        """
        with tolerating(OSError):
            files = _entries_in(self.path(address).parent)
            if not files and self._is_closed():
                return [address]
            return [address._replace(key=file.path.name[17:57]) for file in files]
        return []

    def siblings(self, address: Address) -> Iterator[dict[str, Any]]:
        """The headers of a few recent entries for functions of the same name, to explain a miss."""
        with tolerating(OSError):
            function = self.path(address).parents[1]
            keys = disk.listed(function, _MOST_KEYS_LISTED)
            keys.sort(key=lambda each: -each.stat().st_mtime)
            for key in keys[:_MOST_SIBLINGS]:
                yield from filter(None, map(header_of, _entries_in(function / key.name)[:1]))

    def read(self, address: Address) -> tuple[dict[str, Any], bytes] | None:
        """An entry's header and payload, if there is one. Raises `Damaged` or `OSError`."""
        if (data := self.read_entry(address)) is None:
            return None
        return header_in(data), data[_BODY:].partition(b"\n")[2]

    def read_entry(self, address: Address) -> bytes | None:
        """The same as a whole file."""
        path, data = self.path(address), None
        with tolerating(FileNotFoundError, NotADirectoryError, *_IN_USE):
            self.check(*path.parents[2::-1], path)
            with disk.opened(path) as file:
                data = b"" if system.fstat(file).st_size > LARGEST_ENTRY else disk.read_all(file)
        if data is None:
            return None
        if not is_sound(address, data):
            raise Damaged(path)
        if not self.is_layer:
            with tolerating(OSError):
                system.utime(path)  # For max_size and prune.
        return data

    def has(self, address: Address) -> bool:
        return disk.measure(self.path(address)) is not None

    def write(
        self, address: Address, header: Mapping[str, Any], payload: bytes, max_size: int | None
    ) -> None:
        body = json.dumps(header).encode() + b"\n" + payload
        self.write_entry(address, _MAGIC + _checksum(address, body) + body, max_size)

    def write_entry(self, address: Address, data: bytes, max_size: int | None) -> None:
        """The same for a whole file."""
        path = self.path(address)
        if len(data) > min(max_size or LARGEST_ENTRY, LARGEST_ENTRY):
            return
        # A clean-up may have just removed its empty folder. A path that cannot exist, such as one
        # that is too long for Windows, gives the same error every time.
        for excuses in (*[[FileNotFoundError]] * _RETRIES, []):
            with tolerating(*excuses):
                self._make_folders(*path.parents[2::-1])
                _write_whole(path, data)
                break
        with tolerating(OSError):
            for file in _entries_in(path.parent)[_MOST_ALIKE:]:
                system.unlink(file.path)
        with tolerating(OSError):
            cleanup.keep_within(self.folder, max_size, len(data))

    def write_file(self, name: str, data: bytes) -> None:
        """Put a file that is no entry, such as an archive, at the top of the folder."""
        self._make_folders()
        _write_whole(self.folder / name, data)

    def lock_path(self, address: Address) -> Path:
        """The file whose lock stands for compiling a key. Raises `OSError` as `write` would."""
        self._make_folders(*self.path(address).parents[2:0:-1])
        return self.lock_file(address)

    def lock_file(self, address: Address) -> Path:
        path = self.path(address)
        return path.parents[1] / f"{path.stem}.lock"

    def files(self) -> list[File]:
        return cleanup.files_in(self.folder)

    def addresses(self) -> Iterator[Address]:
        for file in self.files():
            if (name := file.path.name).endswith(".entry"):
                yield Address(cleanup.package_of(file), name[:16], name[17:57])

    def check(self, *inside: Path) -> None:
        """Raise `Unsafe` if others may write to the folder or these paths in it, or `Closed`."""
        if os.name != "posix":
            return
        parent = self.folder.parent
        if self._is_closed():
            cure = f"chmod go+x {parent}; chmod -R go+rX {self.folder}"
            raise Closed(f"{self.folder} is private to another user, who can share it: {cure}")
        own = [parent, self.folder] if self.is_default else []
        if system.stat(parent).st_mode & stat.S_IWOTH:  # In /tmp, anyone could have made it first.
            own.append(self.folder)
        for path in dict.fromkeys([*own, self.folder, *inside]):
            status = system.stat(path)
            if status.st_mode & stat.S_IWOTH:
                raise Unsafe(f"anyone may write to {path}")
            if path in own and status.st_uid not in (0, system.geteuid()):
                raise Unsafe(f"{path} belongs to another user")
            if self.is_default and path == self.folder and status.st_mode & stat.S_IWGRP:
                raise Unsafe(f"other users may write to {path}")

    def _is_closed(self) -> bool:
        with tolerating(OSError):
            with tolerating(PermissionError):
                system.stat(f"{self.folder}/.")
                return False
            return True
        return False

    def _make_folders(self, *folders: Path) -> None:
        """Make the store's folder and these below it, each inside the one before, and check all."""
        parent, mode = self.folder.parent, disk.PRIVATE
        with tolerating(FileNotFoundError):
            self.check()
        if not self.is_default:
            # Numba's own files may land in it too. Those above it may lead to other users' caches.
            _make_marked_folder(parent, disk.PRIVATE, mode_above=0o775)
            if _is_for_a_group(parent):
                mode = disk.inherited_mode(self.folder)
        _make_marked_folder(self.folder, mode)
        for folder in folders:
            disk.make_folder(folder, disk.inherited_mode(folder))
        self.check(*folders)


def is_sound(address: Address, data: bytes) -> bool:
    """Whether these bytes are what was written as that entry's file."""
    return data.startswith(_MAGIC + _checksum(address, data[_BODY:]))


def header_in(data: bytes) -> dict[str, Any]:
    """The header of a sound entry's file."""
    return json.loads(data[_BODY : data.index(b"\n", _BODY)])  # type: ignore[no-any-return]


def platform_in(components: Mapping[str, str]) -> dict[str, str]:
    """The components of a key that choose its archive in a remote store."""
    return {label: text for label, text in components.items() if label.startswith(_PLATFORM)}


def users_cache(name: str) -> Path:
    """A folder in the user's cache directory. It is relative if the user has no home."""
    with tolerating(RuntimeError):
        return user_cache_path(name, appauthor=False)
    return Path("~/.cache", name)


def _own_folder() -> Path:
    return users_cache(FOLDER) / "compiled"


def _is_for_a_group(folder: Path) -> bool:
    """Whether a folder was made for sharing. A mere umask can let the group write, but no more."""
    mode = system.stat(folder).st_mode
    return mode & (stat.S_ISGID | stat.S_IWGRP | stat.S_IWOTH) == stat.S_ISGID | stat.S_IWGRP


def _make_marked_folder(folder: Path, mode: int, mode_above: int = disk.PRIVATE) -> None:
    """Make a folder that git and backups pass over. One that exists is left as it is."""
    if disk.make_folder(folder, mode, mode_above):
        for name, text in _MARKS.items():
            with disk.opened(folder / name, _NEW) as file:
                disk.write_all(file, text)


def _entries_in(folder: Path) -> list[File]:
    """The entries in the folder of a key, the most recently used first."""
    names = (each.name for each in disk.listed(folder) if each.name.endswith(".entry"))
    files = (disk.measure(folder / name) for name in names if cleanup.FILE_NAME.fullmatch(name))
    return sorted(filter(None, files), key=lambda file: -file.used)


def header_of(entry: File) -> dict[str, Any] | None:
    with tolerating(OSError, ValueError), disk.opened(entry.path) as file:
        header = json.loads(system.read(file, _LARGEST_HEADER)[_BODY:].partition(b"\n")[0])
        return header if isinstance(header, dict) else None
    return None


def _write_whole(path: Path, data: bytes) -> None:
    temporary = path.with_name(f"{path.name}.{system.urandom(8).hex()}.tmp")
    try:
        with disk.opened(temporary, _NEW) as file:
            disk.write_all(file, data)
        with tolerating(*_IN_USE):  # Then another process has just stored the same.
            system.replace(temporary, path)
    finally:
        with tolerating(FileNotFoundError):
            system.unlink(temporary)


def _checksum(address: Address, body: bytes) -> bytes:
    """It covers the name, so that an entry cannot pass for another."""
    return hashlib.sha256(address.file_name.encode() + body).digest()
