"""Whether a stranger could have chosen what lies at a path. docs/security.md states the rules.

Each check returns a `Doubt`, or `None` if it has none. Only POSIX systems are checked.
Every program that imports Numba beside a file runs this module, so it imports little.
"""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from numbaconf.loaders.locations import reachable

_MOST_LINKS = 40  # Where Linux, too, gives up.


class Doubt(NamedTuple):
    path: str  # The file, folder or link at fault.
    reason: str


class _Step(NamedTuple):
    """One file, folder or link on the way to a path, and the folder that holds it."""

    path: str
    status: os.stat_result
    folder: os.stat_result


def doubt_about_file(path: str, is_found: bool, named_in: str = "") -> Doubt | None:
    """Check a file of settings. One that the user did not name must also have an owner we know.

    If another file names it, whoever could change that one is trusted.

    Raises `FileNotFoundError` if there is neither a doubt nor a file. The caller must then not read
    the path, since a stranger may put something there at any moment.
    """
    if os.name != "posix":
        return None
    way, is_whole = _way_to(path)
    trusted = _owners(named_in) if named_in else set()
    doubt = _planted(way, trusted)
    if not (doubt or is_whole):
        raise FileNotFoundError(path)
    return doubt or _open_to_all(way) or (_foreign(way, path, trusted) if is_found else None)


def doubt_about_place(path: str, named_in: str) -> Doubt | None:
    """Check a path that need not exist. Whoever could change the file that names it is trusted."""
    if os.name != "posix":
        return None
    way = _way_to(path)[0]
    return _planted(way, set()) and _planted(way, _owners(named_in))


def _owners(path: str) -> set[int]:
    return {step.status.st_uid for step in _way_to(path)[0]}


def _planted(way: list[_Step], trusted: set[int]) -> Doubt | None:
    """Find something that a stranger made in a folder where everyone may make things."""
    for path, status, folder in way:
        is_known = status.st_uid in {0, os.geteuid(), folder.st_uid, *trusted}
        if folder.st_mode & stat.S_IWOTH and not is_known:
            return Doubt(path, f"{_owned(status)}, in a folder that everyone may write to")
    return None


def _open_to_all(way: list[_Step]) -> Doubt | None:
    """Find a file that everyone may reach and rewrite, below a shared folder such as /tmp.

    Elsewhere such modes say little: WSL, Docker Desktop and many images give them to every file.
    """
    shared = stat.S_IWOTH | stat.S_ISVTX
    if (
        way[-1].status.st_mode & stat.S_IWOTH
        and stat.S_ISREG(way[-1].status.st_mode)
        and any(step.folder.st_mode & shared == shared for step in way)
        and all(step.folder.st_mode & stat.S_IXOTH for step in way)
    ):
        return Doubt(way[-1].path, "may be rewritten by everyone")
    return None


def _foreign(way: list[_Step], path: str, trusted: set[int]) -> Doubt | None:
    """Find an owner of the file, its folder or a link who is not the user, root or a colleague.

    A colleague owns something on the way that belongs to one of the user's groups, or that lies in
    a folder which such a group may write to.
    """
    if os.geteuid() == 0:  # As in a container, over a checkout that a user has mounted.
        return None
    known, groups = {0, os.geteuid(), *trusted}, {os.getegid(), *os.getgroups()}
    decisive = {way[-1].path, os.path.dirname(way[-1].path), os.path.dirname(path)}
    for each, status, folder in way:
        if status.st_gid in groups or (folder.st_gid in groups and folder.st_mode & stat.S_IWGRP):
            known.add(status.st_uid)
        if status.st_uid not in known and (each in decisive or stat.S_ISLNK(status.st_mode)):
            return Doubt(each, f"{_owned(status)}, and to none of your groups")
    return None


def _owned(status: os.stat_result) -> str:
    return f"belongs to another user (uid {status.st_uid})"


def _way_to(path: str) -> tuple[list[_Step], bool]:
    """Follow an absolute path as the system would, links included. Also say if all of it exists."""
    way: list[_Step] = []
    try:
        way.extend(_steps(path))
    except (OSError, ValueError):
        return way, False
    return way, bool(way)


def _steps(path: str) -> Iterator[_Step]:
    folder, names, links = os.sep, _names(path), 0
    step = None
    while names and links < _MOST_LINKS:
        name = names.pop(0)
        here = os.path.normpath(os.path.join(folder, name))
        if name == os.pardir or os.path.isabs(name):
            folder = here
            continue
        try:
            above = step.status if step and step.path == folder else _lstat(folder)
            step = _Step(here, _lstat(here), above)
        except PermissionError:
            if not names:
                raise
            folder = here  # It is closed to us, but the working directory may lie below it.
            continue
        yield step
        if stat.S_ISLNK(step.status.st_mode):
            names[:0], links = _names(os.readlink(reachable(here))), links + 1
        else:
            folder = here


def _names(path: str) -> list[str]:
    root = [os.sep] if os.path.isabs(path) else []
    return root + [name for name in path.split(os.sep) if name not in ("", os.curdir)]


def _lstat(path: str) -> os.stat_result:
    try:
        return os.lstat(path)
    except PermissionError:
        return os.lstat(reachable(path))
