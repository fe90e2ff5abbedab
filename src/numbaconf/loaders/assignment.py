"""What every loader yields."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from numbaconf.findings import NOWHERE, Edit, Place
from numbaconf.loaders.text import TextFile
from numbaconf.schema.registry import PREFIXES

NAME = rf"(?:{'|'.join(PREFIXES)})\w+"  # The pattern of a variable that concerns us.
_PLACEHOLDER = re.compile(r"[$`{<]|%\(|%\w+%|@\w+@|__\w+__$")


class Form(Enum):
    """How a name is spelt there, and who reads its value."""

    VARIABLE = auto()  # An environment variable: Numba or CUDA reads its text.
    KEY = auto()  # At the top of the project's file: Numba reads what YAML makes of it.
    OWN_KEY = auto()  # In a section, a profile, the user's file or override(): only we read it.
    ATTRIBUTE = auto()  # Assigned on numba.config.


@dataclass(frozen=True, slots=True)
class Assignment:
    """One place that gives a name a value, before anyone has judged either."""

    name: str
    written: str | tuple[str, ...] | None  # As typed; `None` if absent or computed at run time.
    form: Form = Form.VARIABLE
    file: TextFile | None = None
    name_at: int = 0
    value_at: int | None = None
    value_span: tuple[int, int] | None = None  # Only where it can safely be rewritten.
    quote: Callable[[Any], str | None] | None = None  # Spells a new value for that span.
    section: str = ""  # The heading that a key stands under.
    loaded: object = None  # What YAML makes of the value, in a configuration file.
    after_import: bool = False  # In Python code, below `import numba`.
    reloaded: bool = False  # That code also asks Numba to read its variables again.

    @property
    def raw(self) -> object:
        """The value as it reaches stock Numba."""
        return self.loaded if self.form is Form.KEY else self.written

    @property
    def name_place(self) -> Place:
        return self.file.place(self.name_at) if self.file else NOWHERE

    @property
    def value_place(self) -> Place:
        if self.file is None or self.value_at is None:
            return self.name_place
        return self.file.place(self.value_at)

    def rewritten(self, value: str | int) -> Edit | None:
        """The edit that puts a new value in its place, if its format can spell that safely."""
        if self.file and self.value_span and self.quote and (spelling := self.quote(value)):
            return self.file.value_edit(self.value_span, spelling)
        return None


def concerns_us(variable: str) -> bool:
    return variable.upper().startswith(PREFIXES)


def from_environment(environ: Mapping[str, str]) -> list[Assignment]:
    return [Assignment(name, environ[name]) for name in sorted(filter(concerns_us, environ))]


def literal(text: str | None) -> str | None:
    """`None` for a value that a shell, a CI service or a template fills in later."""
    return None if text is None or _PLACEHOLDER.search(text) else text


def located(
    pairs: Iterable[tuple[str, str | None]], file: TextFile, start: int = 0, end: int = sys.maxsize
) -> Iterator[Assignment]:
    """Place names and values, from a parser that keeps no positions, by searching the text."""
    taken: set[int] = set()
    for name, value in pairs:
        if name.startswith(PREFIXES):
            offsets = _likely_offsets(name, value or "", file.text, start, end)
            name_at = next((offset for offset in offsets if offset not in taken), start)
            taken.add(name_at)
            yield Assignment(name, value, file=file, name_at=name_at)


def _likely_offsets(name: str, value: str, text: str, start: int, end: int) -> Iterator[int]:
    """Outside comments: first with just that value, then with any, then on its own."""
    mention = rf"^(?![ \t]*[#;]).*?(?<![\w$])({re.escape(name)})\b"
    assigned = rf"""{mention}["']?[ \t]*="""
    exact = rf"""{assigned}[ \t]*["']?(?i:{re.escape(value)})(["',]|[ \t\r]*($|[#;\\]))"""
    for pattern in (exact, assigned, mention):
        yield from (each.start(1) for each in re.compile(pattern, re.M).finditer(text, start, end))


def relocated(
    assignments: Iterable[Assignment], outer: TextFile, start: int, end: int
) -> Iterator[Assignment]:
    """Move assignments from a snippet to the stretch of the file in which it is quoted.

    Quoting and indentation shift offsets, but a name's n-th occurrence stays its n-th.
    """
    for each in assignments:
        earlier = each.file.text.count(each.name, 0, each.name_at) if each.file else 0
        matches = re.compile(re.escape(each.name)).finditer(outer.text, start, end)
        offsets = [match.start() for match in matches]
        name_at = offsets[earlier] if earlier < len(offsets) else start
        yield replace(each, file=outer, name_at=name_at, value_at=None, value_span=None)
