"""Reading a file within limits, finding lines and columns in its text, and quoting text for it."""

import codecs
import os
import re
import stat
from array import array
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from numbaconf.findings import ConfigError, Finding, Impact, Place, Rule
from numbaconf.loaders.locations import reachable

Contents = bytes | tuple[Finding, ...] | None  # The bytes, why they were refused, or no file.

UNREADABLE_FILE = Rule(
    "unreadable-file",
    Impact.FATAL,
    "A file that was named or found cannot be opened.",
    "NUMBACONF_FILE=missing.yaml",
    "Correct the path or its permissions.",
    ends_reading=True,
)
REFUSED_FILE = Rule(
    "refused-file",
    Impact.FATAL,
    "The file is not a regular file, or is past a limit on size, depth or alias expansion.",
    "debug: &again [*again]",
    "Keep the file small and plain.",
    ends_reading=True,
)
BAD_ENCODING = Rule(
    "bad-encoding",
    Impact.FATAL,
    "The file is not UTF-8. Numba cannot be imported beside such a file.",
    "A file written by Windows PowerShell's > operator, which is UTF-16.",
    "Save it as UTF-8.",
    ends_reading=True,
)
INVALID_SYNTAX = Rule(
    "invalid-syntax",
    Impact.FATAL,
    "The file does not parse, or is not made of `key: value` lines. Numba fails on import.",
    "disable_jit:1",
    "disable_jit: 1",
    ends_reading=True,
)

MAX_BYTES = 1 << 20
MAX_SOURCE_BYTES = 32 * MAX_BYTES  # Notebooks carry their pictures.
LINE_BREAK = re.compile(r"\r\n|\r|\n")

# Without O_NONBLOCK, opening a FIFO would wait for a writer.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_NOT_REGULAR = "this is not a regular file", "put a plain file here"


def read_bytes(path: str | Path, limit: int = MAX_BYTES) -> bytes | None:
    """The contents of a regular file, or `None` if nothing is there."""
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise refusal(path, *_NOT_REGULAR)
            if status.st_size > limit:
                raise refusal(path, f"the file is over {limit >> 20} MiB", "make it smaller")
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if os.path.isdir(path):  # Windows cannot even open one.
            raise refusal(path, *_NOT_REGULAR) from error
        raise unreadable(path, error.strerror or "unknown error") from error


def contents(path: str) -> Contents:
    """As `read_bytes`, but it returns the findings instead of raising them."""
    try:
        return read_bytes(path)
    except ConfigError as error:
        return error.findings if (nearer := reachable(path)) == path else contents(nearer)


def refusal(path: str | Path, message: str, help: str) -> ConfigError:
    return ConfigError([REFUSED_FILE.found(message, help, place=Place(Path(path)))])


def unreadable(path: str | Path, cause: str = "No such file") -> ConfigError:
    message, help = f"cannot read the file: {cause}", "check its path and permissions"
    return ConfigError([UNREADABLE_FILE.found(message, help, place=Place(Path(path)))])


def double_quoted(text: str) -> str:
    """A string as YAML, TOML, JSON and Python all write it."""
    return f'"{"".join(map(_escaped, text))}"'


def quoted_like(old: str, text: str) -> str:
    """Quote text as the old value was quoted, or in double quotes if it needs an escape."""
    needs_none = text.isprintable() and "'" not in text and "\\" not in text
    return f"'{text}'" if old.startswith("'") and needs_none else double_quoted(text)


def _escaped(char: str) -> str:
    if char.isprintable():
        return f"\\{char}" if char in '"\\' else char
    return f"\\u{ord(char):04x}" if char <= "\uffff" else f"\\U{ord(char):08x}"


@dataclass(frozen=True, eq=False)
class TextFile:
    """A file's text, and the places in it."""

    path: Path
    text: str
    has_bom: bool = False

    @classmethod
    def decode(cls, path: Path, data: bytes, errors: str = "strict") -> "TextFile":
        try:
            return cls(path, data.decode("utf-8-sig", errors), data.startswith(codecs.BOM_UTF8))
        except UnicodeDecodeError as error:
            before = cls(path, error.object[: error.start].decode())
            wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            found = (
                "UTF-16" if wide else f"in another encoding (byte {error.object[error.start]:#x})"
            )
            finding = BAD_ENCODING.found(
                f"the file is {found}, and Numba cannot read it",
                "save it as UTF-8",
                place=before.place(len(before.text)),
            )
            raise ConfigError([finding]) from None

    def encode(self) -> bytes:
        return self.text.encode("utf-8-sig" if self.has_bom else "utf-8", "surrogateescape")

    def place(self, offset: int) -> Place:
        line = bisect_right(self.line_starts, offset)
        return Place(self.path, line, offset - self.line_starts[line - 1] + 1)

    def span_to_remove(self, start: int, end: int) -> tuple[int, int]:
        """Widen an item's span by its comma, or to its whole line if nothing else is there."""
        before = self.text[max(self.text.rfind(each, 0, start) for each in "\r\n") + 1 : start]
        rest = re.compile(r"[ \t]*,?[ \t]*(#[^\r\n]*)?(\r\n?|\n|\Z)").match(self.text, end)
        if rest and before.strip() in ("", "export"):
            return start - len(before), rest.end()
        if comma := re.compile(r"[ \t]*,[ \t]*").match(self.text, end):
            return start, comma.end()
        kept = before.rstrip()
        is_a_comment = self.text.startswith("#", start)
        return start - len(before) + len(kept if is_a_comment else kept.removesuffix(",")), end

    def spaced(self, offset: int, spelling: str) -> str:
        """Put a space before a new value if it would otherwise touch its key's colon."""
        return f" {spelling}" if self.text[offset - 1] == ":" else spelling

    def syntax_error(self, offset: int, message: str, help: str) -> ConfigError:
        return ConfigError([INVALID_SYNTAX.found(message, help, place=self.place(offset))])

    @property
    def newline(self) -> str:
        first = LINE_BREAK.search(self.text)
        return first[0] if first else "\n"

    def line(self, number: int) -> str:
        """Return a line's text, counted from 1, or empty text if there is no such line."""
        if not 0 < number <= len(starts := self.line_starts):
            return ""
        end = starts[number] if number < len(starts) else None
        return self.text[starts[number - 1] : end].rstrip("\r\n")

    @cached_property
    def line_starts(self) -> "array[int]":
        return array("I", chain([0], (match.end() for match in LINE_BREAK.finditer(self.text))))
