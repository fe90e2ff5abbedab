"""Walks a directory as git would, and never leaves it."""

import os
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from typing import NamedTuple

from numbaconf.config.sources import search_path
from numbaconf.loaders.config_file import FILE_NAME
from numbaconf.loaders.format import ANY_SCRIPT, format_by_name
from numbaconf.repository.ignores import Ignores
from numbaconf.repository.options import Options

_NEVER = {
    *(".git", ".hg", ".svn", ".tox", ".nox", ".ipynb_checkpoints"),
    *("__pycache__", "node_modules", "site-packages"),
}
_MARKS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


class Candidate(NamedTuple):
    """Matching patterns costs more than reading a file, so it waits until the bytes look right."""

    path: str
    name: str
    ignores: Ignores
    excludes: Ignores

    def is_ignored(self, is_folder: bool = False) -> bool:
        return self.excludes.cover(self.path, is_folder) or self.ignores.cover(self.path, is_folder)


def walk(top: str, options: Options, on_error: Callable[[str, str], None]) -> Iterator[Candidate]:
    """The files under an absolute path."""
    above = search_path(top)
    excludes = Ignores().adding(options.root, options.exclude)
    inherited = Ignores().adding_file(above[-1], ".git/info/exclude")
    for folder in reversed(above[1:]):
        inherited = inherited.adding_file(folder)

    stack = [(top, inherited)]
    while stack:
        folder, ignores = stack.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            on_error(folder, error.strerror or "cannot list it")
            continue
        if folder != top and not _MARKS_OF_AN_ENVIRONMENT.isdisjoint(entries):
            continue
        if ".gitignore" in entries:
            ignores = ignores.adding_file(folder)
        for name, entry in entries.items():
            candidate = Candidate(entry.path, name, ignores, excludes)
            if entry.is_symlink():
                if _is_worth_following(entry, top):
                    yield candidate
            elif entry.is_file() or name == FILE_NAME:
                yield candidate
            elif entry.is_dir() and name not in _NEVER and not candidate.is_ignored(is_folder=True):
                stack.append((entry.path, ignores))


def is_text(path: str) -> bool:
    """Judged by its start, so that a large binary is never read whole."""
    try:
        with open(path, "rb", buffering=0) as file:
            head = file.read(1024)
    except OSError:
        return False
    return b"\0" not in head or head.startswith((BOM_UTF16_LE, BOM_UTF16_BE))


def _is_worth_following(link: os.DirEntry[str], top: str) -> bool:
    """A target in the tree is met anyway, but perhaps under a name that tells less."""
    target = os.path.realpath(link.path)
    is_inside = target.startswith(os.path.join(os.path.realpath(top), ""))
    formats = (None, ANY_SCRIPT, format_by_name(os.path.basename(target)))
    return is_inside and os.path.isfile(target) and format_by_name(link.name) not in formats
