"""The cache's only way to the disk, which a program's mocks do not reach.

A test may first call a jitted function while `open`, `os.listdir` or `Path.exists` is mocked. The
module that `os` takes its own functions from is never mocked, so we call that.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from numbaconf.patching.exceptions import tolerating

if TYPE_CHECKING:
    system = os
else:
    system = sys.modules[os.name]

PRIVATE = 0o700

_CHUNK = 2**20
_PLAINLY = sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))


class File(NamedTuple):
    path: Path
    size: int
    used: float


def open_plain_file(path: Path, flags: int = os.O_RDONLY) -> int:
    """Open a file without ever blocking. Raises `OSError` for a link, a pipe or a device."""
    mode = inherited_mode(path) & 0o666 if flags & os.O_CREAT else 0
    file = system.open(path, flags | _PLAINLY, mode)
    if not stat.S_ISREG(system.fstat(file).st_mode):
        system.close(file)
        raise OSError(f"{path} is not a plain file")
    return file


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    file = open_plain_file(path, flags)
    try:
        yield file
    finally:
        system.close(file)


def read_all(file: int) -> bytes:
    return b"".join(iter(lambda: system.read(file, _CHUNK), b""))


def read_file(path: Path) -> bytes:
    """Read a file that is not the cache's own, and so may be a link."""
    file = system.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return read_all(file)
    finally:
        system.close(file)


def write_all(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[system.write(file, rest) :]


def inherited_mode(path: Path) -> int:
    """The mode for something new: as open as the folder that holds it, but not writable by all."""
    return system.stat(path.parent).st_mode & 0o075 | PRIVATE


def make_folder(folder: Path, mode: int, mode_above: int = PRIVATE) -> bool:
    """Make a folder, and any above it that are missing. Returns whether it is new."""
    with tolerating(FileExistsError):
        with tolerating(FileNotFoundError):
            system.mkdir(folder, mode)
            return True
        if folder.parent != folder:
            make_folder(folder.parent, mode_above, mode_above)
        system.mkdir(folder, mode)
        return True
    return False


def listed(folder: Path, most: int = sys.maxsize) -> list[os.DirEntry[str]]:
    """What is in a folder, or the start of that; nothing if it cannot be read."""
    with tolerating(OSError), system.scandir(folder) as items:
        return [item for _, item in zip(range(most), items, strict=False)]
    return []


def walk(folder: Path) -> Iterator[Path]:
    """Everything below a folder that is not itself one. Links are not followed."""
    for item in listed(folder):
        path = folder / item.name
        yield from walk(path) if item.is_dir(follow_symlinks=False) else [path]


def measure(path: Path) -> File | None:
    """A plain file's size and last use; `None` if it is no such file, or has just gone."""
    with tolerating(OSError):
        if stat.S_ISREG((status := system.lstat(path)).st_mode):
            # We touch an entry as we load it. Numba's files have only their access time.
            used = max(status.st_mtime, status.st_atime if ".nb" in path.suffix else 0)
            return File(path, status.st_size, used)
    return None
