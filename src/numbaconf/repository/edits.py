"""The one way to change a file. Its other bytes, permissions and symbolic links all stay."""

import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from numbaconf.findings import Edit, short_path
from numbaconf.loaders.text import MAX_SOURCE_BYTES, TextFile, read_bytes

_TRIES_TO_LOCK = 250
_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4)  # Seconds to wait for another program to close a file.
_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4  # From macOS's copyfile.h.
_OF_THE_CONTENTS = ("security.ima", "security.evm")  # The kernel's checksums, which it renews.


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
            if not os.access(target, os.W_OK):  # Renaming would get past a read-only mode.
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
            if target.stat().st_nlink > 1:
                raise CannotEdit(path, "it has other hard links, which would keep the old text")
        with _beside(target, after) as temporary:
            _replace(temporary, target, before)
        return True


def _replace(temporary: Path, target: Path, before: bytes | None) -> None:
    """Rename the new file over the old. Windows refuses that while a program has either open."""
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        if read_bytes(target, MAX_SOURCE_BYTES) != before:  # Editors take no lock.
            raise CannotEdit(target, "another program has just changed it")
        with suppress(PermissionError):
            return os.replace(temporary, target)
    if sys.platform == "win32":
        raise CannotEdit(target, "another program has it open; close that, and try again")
    raise CannotEdit(target, "its folder does not let you replace it")


def save(file: TextFile) -> None:
    """Write a file whose old contents do not matter."""
    rewrite(file.path, lambda before: file)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other `config` commands from editing in a folder.

    The file itself cannot hold the lock, since it is replaced, and a lock file would be litter.
    """
    with ExitStack() as stack:
        if sys.platform == "win32":  # It cannot lock a folder, but can delete a file on closing.
            flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
            for _ in range(_TRIES_TO_LOCK):  # After them, the comparison of bytes remains.
                with suppress(OSError):
                    stack.callback(os.close, os.open(folder / ".numbaconf-lock", flags))
                    break
                time.sleep(0.02)
        else:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with suppress(OSError):  # NFS has no such locks; the comparison of bytes remains.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _beside(target: Path, data: bytes) -> Iterator[Path]:
    """Write the data to a temporary file with the target's permissions, to be renamed over it."""
    temporary = target.with_name(f".numbaconf-{secrets.token_hex(8)}")
    try:
        with open(temporary, "xb") as output:
            if target.exists():
                _copy_owners(target, temporary)
                _copy_attributes(target, temporary)
                shutil.copymode(target, temporary)
            output.write(data)
            output.flush()
            os.fsync(output.fileno())
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _copy_owners(target: Path, copy: Path) -> None:
    """Keep the group, or refuse. Only root can keep someone else as the owner."""
    old, new = target.stat(), copy.stat()
    if old.st_gid != new.st_gid:
        try:
            os.chown(copy, -1, old.st_gid)
        except OSError:
            reason = "you are not in its group, which it would lose; edit it by hand"
            raise CannotEdit(target, reason) from None
    if old.st_uid != new.st_uid:
        with suppress(OSError):
            os.chown(copy, old.st_uid, -1)


def _copy_attributes(target: Path, copy: Path) -> None:
    """Give the copy just the target's extended attributes, ACL included, or refuse."""
    try:
        if sys.platform == "linux":
            wanted, inherited = _attributes(target), _attributes(copy)
            for name in inherited.keys() - wanted.keys():  # From the folder's default ACL.
                os.removexattr(copy, name)
            for name, value in wanted.items() - inherited.items():
                os.setxattr(copy, name, value)
        elif sys.platform == "darwin":
            import posix  # It has macOS's own call for this, which shutil uses only for data.

            with open(target, "rb") as old, open(copy, "r+b") as new:
                posix._fcopyfile(old.fileno(), new.fileno(), _COPYFILE_ACL | _COPYFILE_XATTR)
    except OSError as error:
        reason = f"its ACL or extended attributes cannot be kept ({error.strerror})"
        raise CannotEdit(target, f"{reason}; edit it by hand") from None


def _attributes(path: Path) -> dict[str, bytes]:
    try:
        names = os.listxattr(path)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(path, name) for name in names if name not in _OF_THE_CONTENTS}
