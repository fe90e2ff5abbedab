"""The one way to change a file: every other byte, its mode and any symbolic link to it stay."""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from numbaconf.findings import Edit, short_path
from numbaconf.loaders.text import MAX_SOURCE_BYTES, TextFile, read_bytes


class CannotEdit(OSError):
    """The file is as it was. The message says why."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"left {short_path(path)} alone: {reason}")


def spliced(file: TextFile, edits: Iterable[Edit]) -> TextFile:
    pieces, position = [], 0
    for edit in sorted(set(edits)):
        if edit.start >= position:
            pieces += [file.text[position : edit.start], edit.text]
            position = edit.end
    return replace(file, text="".join(pieces) + file.text[position:])


def rewrite(path: Path, change: Callable[[bytes], TextFile]) -> bool:
    """Replace a file with what `change` makes of its bytes, and say whether that differs.

    `change` reads its own result back, and raises if it is not the one intended.
    """
    target = Path(os.path.realpath(path))
    with _locked(target.parent):
        before = read_bytes(target, MAX_SOURCE_BYTES)
        after = change(before or b"").encode()
        if after == (before or b""):
            return False
        if before is not None:
            open(target, "r+b").close()  # Renaming would get past a read-only mode.
            if target.stat().st_nlink > 1:
                raise CannotEdit(path, "it has other hard links, which would keep the old text")
        with _beside(target, after) as temporary:
            if read_bytes(target, MAX_SOURCE_BYTES) != before:  # Editors take no lock.
                raise CannotEdit(path, "another program has just changed it")
            os.replace(temporary, target)
        return True


def save(file: TextFile) -> None:
    """Write a file whose old contents do not matter."""
    rewrite(file.path, lambda before: file)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The folder is locked, since the file is replaced and a lock file would be litter."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with suppress(OSError):  # NFS has no such locks; the comparison of bytes remains.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _beside(target: Path, data: bytes) -> Iterator[Path]:
    """A whole copy with the target's owner and mode, ready to be renamed over it."""
    temporary = target.with_name(f".numbaconf-{secrets.token_hex(8)}")
    try:
        with open(temporary, "xb") as output:
            with suppress(FileNotFoundError):
                status = target.stat()
                if hasattr(os, "chown"):
                    with suppress(PermissionError):
                        os.chown(temporary, status.st_uid, status.st_gid)
                shutil.copymode(target, temporary)
            output.write(data)
            output.flush()
            os.fsync(output.fileno())
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)
