"""The signature list as a file: a line with its version, and then a sorted set of lines."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from numbaconf.findings import short_path
from numbaconf.loaders.text import LINE_BREAK, MAX_SOURCE_BYTES, TextFile, read_bytes
from numbaconf.repository.edits import rewrite
from numbaconf.warming.syntax import Folder, Line, Unreadable, parse

FILE_NAME = "numba_signatures.txt"
VERSION = 1
HEADER = f"# numbaconf signatures, version {VERSION}"

_ANY_HEADER = re.compile(r"#\s*numbaconf\s+signatures,\s+version\s+([0-9]{1,9})\b.*")
_CONFLICT_MARKER = re.compile(r"(<{7,}|\|{7,}|={7,}|>{7,})( .*)?")


class UnusableList(OSError):
    """No line of the file can be trusted to mean what it seems to."""


@dataclass
class SignatureList:
    """What a list says. Each line comes with its number in the file."""

    lines: dict[Line, int] = field(default_factory=dict)
    folders: dict[Folder, int] = field(default_factory=dict)
    unreadable: dict[str, tuple[int, str]] = field(default_factory=dict)  # With the reason.
    comments: list[str] = field(default_factory=list)
    conflict: int | None = None  # The line of the first marker that a merge left.

    @classmethod
    def parse(cls, file: TextFile) -> "SignatureList":
        """Both sides of a merge conflict count, since a list is a set. Raises `UnusableList`."""
        found, versions = cls(), set()
        for number, text in enumerate(map(str.strip, LINE_BREAK.split(file.text)), 1):
            if header := _ANY_HEADER.fullmatch(text):
                versions.add(int(header[1]))
            elif _CONFLICT_MARKER.fullmatch(text):
                found.conflict = found.conflict or number
            elif text.startswith("#"):
                found.comments.append(text)
            elif text:
                try:
                    found.add([parse(text)], number)
                except Unreadable as error:
                    found.unreadable.setdefault(text, (number, str(error)))
        path = short_path(file.path)
        if others := versions - {VERSION}:
            raise UnusableList(f"{path} is a list of version {max(others)}; upgrade numbaconf")
        if not versions and file.text.strip():
            raise UnusableList(f"{path} is not a signature list, which starts with `{HEADER}`")
        return found

    def add(self, items: Iterable[Line | Folder], number: int = 0) -> None:
        for item in items:
            if isinstance(item, Folder):
                self.folders.setdefault(item, number)
            else:
                self.lines.setdefault(item, number)

    def prune(self, stale: set[Line]) -> None:
        """Drop these lines, every mention of their steps, and the lines that cannot be read."""
        gone = {line.step for line in stale}
        self.lines = {
            line._replace(after=tuple(each for each in line.after if each not in gone)): number
            for line, number in self.lines.items()
            if line not in stale
        }
        self.unreadable = {}

    def format(self, newline: str = "\n") -> str:
        folders, lines = (sorted(map(str, each)) for each in (self.folders, self.lines))
        texts = [HEADER, *dict.fromkeys(self.comments), *folders, *lines, *self.unreadable]
        return "".join(text + newline for text in texts)


def read_list(path: Path) -> SignatureList | None:
    """The list at a path, if there is one. Raises `UnusableList` or `ConfigError`."""
    data = read_bytes(path, MAX_SOURCE_BYTES)
    return None if data is None else SignatureList.parse(_decoded(path, data))


def change_list(path: Path, change: Callable[[SignatureList], None]) -> None:
    """Change a list, or make one, in one step that other commands wait for."""

    def changed(data: bytes) -> TextFile:
        file = _decoded(path, data)
        change(signatures := SignatureList.parse(file))
        return replace(file, text=signatures.format(file.newline))

    rewrite(path, changed)


def _decoded(path: Path, data: bytes) -> TextFile:
    try:
        data.decode()
    except UnicodeDecodeError:
        raise UnusableList(f"{short_path(path)} is not UTF-8; save it as UTF-8") from None
    return TextFile.decode(path, data)
