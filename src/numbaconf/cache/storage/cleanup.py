"""Finds the cache's files by their names, and keeps them within a size."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from time import time

from numbaconf.cache.storage.disk import File, measure, opened, system, walk, write_all
from numbaconf.patching.exceptions import tolerating

# A function's digest, the key, and for a file that is still being written, a random ending.
FILE_NAME = re.compile(
    r"[0-9a-f]{16}-([0-9a-f]{40}\.entry(\.[0-9a-f]{16}\.tmp)?|[0-9a-f]{28}\.lock)"
)
HOUR = 3600

_OWN_FOLDER = re.compile(r"[0-9a-f]{16}|[0-9a-f]{28}")  # That of a function, or of a key.
_TALLY, _BYTES_FOR_EACH_MARK = ".size", 4096


def is_unfinished(file: File) -> bool:
    return ".tmp" in file.path.suffixes[-2:] or file.path.suffix == ".lock"


def package_of(file: File) -> str:
    return next(each.name for each in file.path.parents if not _OWN_FOLDER.fullmatch(each.name))


def measured(paths: Iterable[Path]) -> list[File]:
    """The plain files among the paths, but for any that may still be being written."""
    files, limit = filter(None, map(measure, paths)), time() - HOUR
    return [file for file in files if not is_unfinished(file) or file.used < limit]


def files_in(folder: Path) -> list[File]:
    """The cache's files, however deep in a folder."""
    return measured(path for path in walk(folder) if FILE_NAME.fullmatch(path.name))


def beyond(files: Iterable[File], size: int) -> list[File]:
    """The least recently used files, without which the rest fit in `size` bytes."""
    newest_first = sorted(files, key=lambda file: -file.used)
    return [file for file in newest_first if (size := size - file.size) < 0]


def remove_empty_folders(path: Path) -> None:
    """Remove the folders of a deleted file's key and function, unless they hold something."""
    with tolerating(OSError):
        while _OWN_FOLDER.fullmatch((path := path.parent).name):
            system.rmdir(path)


def keep_within(folder: Path, max_size: int | None, added: int) -> None:
    """Drop the least recently used entries once there are too many, with a tenth to spare.

    Measuring a large folder takes a second, so its size is kept as the length of a tally file.
    Each writer appends to that, which needs no lock.
    """
    with opened(folder / _TALLY, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as tally:
        if not system.fstat(tally).st_size:  # The folder is new, or was copied without it.
            added = sum(file.size for file in files_in(folder))
        write_all(tally, bytes(added // _BYTES_FOR_EACH_MARK + 1))
        if max_size is not None and system.fstat(tally).st_size * _BYTES_FOR_EACH_MARK > max_size:
            system.ftruncate(tally, _shrink(folder, max_size) // _BYTES_FOR_EACH_MARK + 1)


def _shrink(folder: Path, max_size: int) -> int:
    """Leave nine tenths of `max_size` at most, and return the size that is left."""
    files = files_in(folder)
    size = sum(file.size for file in files)
    for file in beyond(files, max_size * 9 // 10):
        with tolerating(OSError):
            system.unlink(file.path)
            size -= file.size
            remove_empty_folders(file.path)
    return size
