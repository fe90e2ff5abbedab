"""Lets one process compile an entry while the others that need it wait, and then load it.

The compiler holds the system's lock on a file beside the entry, and deletes the file when it is
done. The lock only saves work: an entry is renamed into place whole, so nothing goes wrong when
two processes compile it. Hence every doubt ends the wait.

| The holder | Its waiters |
|---|---|
| finishes | see the file go |
| is killed | get the lock from the system at once, and one of them compiles |
| is stopped, or its node dies | give up after `PATIENCE`, and never wait for that process again |
| waits for one of them | see the circle, and compile |
| finds that it cannot store the code | read so in the file, which stays for later starts |
"""

import errno
import os
import sys
from pathlib import Path
from time import monotonic, sleep
from types import TracebackType
from typing import NamedTuple, Self

from numbaconf.cache.storage.disk import open_plain_file, opened, system
from numbaconf.patching.exceptions import raise_if_the_programs, tolerating

PATIENCE = 20.0  # Seconds without a sign of progress.
_LONGEST_NAP = 0.05
_HELD, _REFUSED, _STALLED = "held", "refused", "stalled"

_held: list["CompileLock"] = []  # A caller's lock is held while its callees are compiled.
_stalled: set[str] = set()  # The holders that this process has given up on.
_token = system.urandom(8).hex()  # A process ID would not be unique among nodes.
_next_sign = 0.0


class _Note(NamedTuple):
    """What a lock file says."""

    state: str = ""
    holder: str = ""
    detail: str = ""  # The lock that the holder waits for, or why the code was refused.


class CompileLock:
    """A context that begins when no other process is compiling an entry, or we have given up."""

    def __init__(self, path: Path) -> None:
        self.refusal: str | None = None  # Why the code cannot be stored, as last found.
        self._path = path
        self._file: int | None = None  # While we hold the lock.

    def __enter__(self) -> Self:
        # A process has one lock on a file, however often it opens it.
        if all(lock._path != self._path for lock in _held):
            try:
                with tolerating(OSError):  # A read-only folder, or a file system without locks.
                    self._wait()
            except BaseException:  # An interrupt may come just after we have got the lock.
                self.__exit__(None, None, None)
                raise
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self not in _held:
            return
        _held.remove(self)
        assert self._file is not None
        with tolerating(OSError):
            try:
                is_still_ours = os.path.samestat(system.fstat(self._file), system.stat(self._path))
                if self.refusal:
                    self._write(_Note(_REFUSED, _token, self.refusal))
                elif is_still_ours and sys.platform != "win32":
                    system.unlink(self._path)
            finally:
                system.close(self._file)
            if not self.refusal and sys.platform == "win32":  # There, an open file cannot go.
                system.unlink(self._path)

    def _wait(self) -> None:
        flags, nap = os.O_RDWR | os.O_CREAT, 0.001
        last_sign, seen_at = None, monotonic()
        while True:
            # Opening it anew makes NFS fetch its present content and time.
            is_ours, note, sign = self._try_lock(flags)
            if note.state == _REFUSED:
                self.refusal = note.detail
            is_stalled = note.state == _STALLED or note.holder in _stalled
            if is_ours or self.refusal or is_stalled or self._is_a_circle(note):
                break
            if sign != last_sign:
                last_sign, seen_at = sign, monotonic()
            elif monotonic() - seen_at > PATIENCE:
                _stalled.add(note.holder)
                # So that those who come later do not wait either. On Windows the file cannot go.
                if sys.platform == "win32":
                    with opened(self._path, os.O_WRONLY | os.O_TRUNC) as file:
                        system.write(file, _STALLED.encode())
                else:
                    system.unlink(self._path)
                break
            if flags & os.O_CREAT:
                flags = os.O_RDWR  # From now on, a missing file means that the holder is done.
                _say_waiting_for(self._path)
            sleep(nap := min(2 * nap, _LONGEST_NAP))

    def _try_lock(self, flags: int) -> tuple[bool, _Note, int]:
        """Whether we now hold the lock, what its file said, and when that was last touched."""
        file, is_ours = open_plain_file(self._path, flags), None
        try:
            note, sign = _read(file), system.fstat(file).st_mtime_ns
            with tolerating(OSError):
                is_ours = _lock(file)
            if is_ours:
                self._file = file
                _held.append(self)
                if note.state != _REFUSED:
                    self._write(_Note(_HELD, _token))
        finally:
            if self._file is None:
                system.close(file)
        if is_ours is None:
            system.unlink(self._path)  # Nobody else will.
            raise OSError("this file system has no locks")
        return is_ours, note, sign

    def _is_a_circle(self, note: _Note) -> bool:
        """Whether the holder waits, perhaps through others, for a lock that we hold."""
        ours, visited = {_short(lock._path) for lock in _held}, set()
        while ours and note.state == _HELD and note.detail and note.detail not in visited:
            if note.detail in ours:
                return True
            visited.add(note.detail)
            awaited, note = self._path.parents[2] / note.detail, _Note()
            with tolerating(OSError), opened(awaited) as file:
                note = _read(file)
        return False

    def _write(self, note: _Note) -> None:
        assert self._file is not None
        text = "\n".join(note).encode(errors="replace")
        system.lseek(self._file, 0, os.SEEK_SET)
        system.write(self._file, text)
        system.ftruncate(self._file, len(text))


def refusal_in(path: Path) -> str | None:
    """Why a lock's file says that the code cannot be stored, if it does. Raises `OSError`."""
    if any(lock._path == path for lock in _held):  # To close the file would give up the lock.
        return None
    with opened(path) as file:
        note = _read(file)
    return note.detail if note.state == _REFUSED else None


def show_progress() -> None:
    """Tell those who wait for this process that it is still at work, and waits for no one."""
    global _next_sign
    if _held and monotonic() > _next_sign:
        _say_waiting_for(None)
        _next_sign = monotonic() + 1


def _say_waiting_for(path: Path | None) -> None:
    global _next_sign
    _next_sign = 0.0
    for lock in _held:
        if not lock.refusal:
            with tolerating(OSError):
                lock._write(_Note(_HELD, _token, _short(path) if path else ""))


def _short(path: Path) -> str:
    """A lock's path within the cache, which other nodes may have mounted elsewhere."""
    return "/".join(path.parts[-3:])


def _read(file: int) -> _Note:
    return _Note(*system.read(file, 4096).decode(errors="replace").split("\n", 2))


def _lock(file: int) -> bool:
    """Try to lock a file. It is a lock that NFS honours, and that a forked child does not share."""
    try:
        if sys.platform == "win32":
            import msvcrt

            system.lseek(file, 2**20, os.SEEK_SET)  # Others could not read the bytes that we lock.
            msvcrt.locking(file, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        raise_if_the_programs(error)
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True


def _forget_parent() -> None:
    """A child holds none of its parent's locks, and the parent may be waiting for it."""
    global _token
    if _held:
        _stalled.add(_token)
    _held.clear()
    _token = system.urandom(8).hex()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
