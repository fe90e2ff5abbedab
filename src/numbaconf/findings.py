"""What numbaconf tells its user: where something is wrong, why, and how to fix it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from enum import Enum
from pathlib import Path
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]

# A URL's user and password. The second form has a slash or a space that should have been encoded.
USERINFO = r"[^/\\\s]*@|[^/\s:\[]*:(?![./\\~]|\d+\b)(?:(?!://).)*@"


class Place(NamedTuple):
    """A position in a file, counted from 1; all `None` outside any file."""

    path: Path | None = None
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        parts = (self.path and short_path(self.path), self.line, self.column)
        return ":".join(str(part) for part in parts if part)


NOWHERE = Place()


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a value comes from, what was written there, and what it took precedence over."""

    source: str
    text: str | None = None
    path: Path | None = None
    line: int | None = None
    column: int | None = None
    overrode: "Origin | None" = None

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))
        return f"Origin({', '.join(map(without_credentials, shown))})"

    def __str__(self) -> str:
        return f"{self.source}, {place_of(self)}" if self.path else self.source


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end` of a file's text."""

    start: int
    end: int
    text: str
    reads_as: str = ""  # The name or value that the file's reader must then find there.
    checked: int = 0  # The hash of the text in which the fault was found.
    removes: str = ""  # The name of a setting or rule, if the edit takes that out of the file.


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault in a configuration."""

    rule: str
    severity: Severity
    variable: str | None
    message: str
    help: str
    path: Path | None
    line: int | None
    column: int | None
    edit: Edit | None = field(default=None, repr=False)

    @property
    def fixable(self) -> bool:
        """Whether `config validate --fix` repairs it."""
        return self.edit is not None

    def __str__(self) -> str:
        where = f"{place_of(self)}: " if self.path else ""
        return printable(f"{where}{self.severity}[{self.rule}]: {self.message}; {self.help}")


class Impact(Enum):
    FATAL = "error; load() and reload_config() refuse the configuration"
    MISREAD = "error; the meaning is clear, but stock Numba misses it"
    HOST = "error on the machine that is checked"
    DOUBT = "warning"


RULES: dict[str, "Rule"] = {}  # Those imported so far; `checks.registry.all_rules` has them all.


@dataclass(frozen=True)
class Rule:
    """A kind of finding. It is declared beside the code that finds it, and registers itself."""

    name: str
    impact: Impact
    why: str
    example: str
    fix: str
    ends_reading: bool = False  # The rest of the file went unchecked, so it cannot be silenced.

    def __post_init__(self) -> None:
        RULES[self.name] = self

    def found(
        self,
        message: str,
        help: str,
        variable: str | None = None,
        place: Place = NOWHERE,
        edit: Edit | None = None,
    ) -> Finding:
        severity: Severity = "warning" if self.impact is Impact.DOUBT else "error"
        message, help = without_credentials(message), without_credentials(help)
        return Finding(self.name, severity, variable, message, help, *place, edit)


class ConfigError(Exception):
    """The configuration cannot be used. `findings` holds all that was found, warnings too."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class ConfigWarning(UserWarning):
    """The configuration is in use, but something in it deserves a look."""


class CacheMissError(RuntimeError):
    """A function was about to be compiled under `cache.on_miss: error`.

    `finding` names the function, its signature, its line and the reason.
    """

    def __init__(self, finding: Finding) -> None:
        self.finding = finding
        super().__init__(finding)


def any_fatal(findings: Iterable[Finding]) -> bool:
    return any(RULES[finding.rule].impact is Impact.FATAL for finding in findings)


def any_ends_reading(findings: Iterable[Finding]) -> bool:
    """Whether one of these faults left the rest of its file unread."""
    return any(RULES[finding.rule].ends_reading for finding in findings)


def place_of(thing: Finding | Origin) -> Place:
    return Place(thing.path, thing.line, thing.column)


def without_credentials(text: str) -> str:
    """Put stars for the user, the password and the query of each URL in a text."""
    if "://" not in text:
        return text
    # With a ? before it, the @ may be in the query, all of which must go.
    text = re.sub(f"://(?:{USERINFO})", lambda it: "://***" + "@?"["?" in it[0]], text)
    return re.sub(r"""(://(?:(?!://)[^\s?"])*\?)[^\s"]*[^\s"',)\]]""", r"\1***", text)


def printable(text: str) -> str:
    """Hide credentials and escape control characters, with which a text could steer a terminal."""
    text = without_credentials(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    """Show a user's value inside a message."""
    text = without_credentials(repr(value))
    return text if len(text) <= 80 else f"{text[:77]}..."


def short_path(path: Path) -> str:
    """Drop the working directory from the front of a path."""
    try:
        return str(path.relative_to(os.getcwd()))
    except (ValueError, OSError):
        return str(path)
