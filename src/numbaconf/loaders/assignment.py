"""`Assignment`: a name, a value and their place in a file, which is what every loader yields."""

import re
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from numbaconf.findings import NOWHERE, Edit, Finding, Place
from numbaconf.loaders.text import TextFile
from numbaconf.schema.registry import PREFIXES
from numbaconf.schema.setting import Stage

NAME = rf"(?:{'|'.join(PREFIXES)})\w{{1,100}}+\b"  # The pattern of a variable that concerns us.
PROFILE_VARIABLE = "NUMBACONF_PROFILE"

_PLACEHOLDER = r"[$`{<]|%\(|%~|%\w+%|@\w+@|(?<!\w)__\w+__$"
# A reference with a default: ${NAME:-1} in a shell or Compose, and {env:NAME:1} in tox.
_DEFAULT = r"""(?:\$\{\w+:?[-=]|\{env:\w+:)["']?([^$`{}"']+)["']?\}"""
_PLAIN = r"[\w.,+/-]{1,100}"
_STANDS_FOR_A_VALUE = r"(?!(TRUE|FALSE|YES|NO|ON|OFF|ALL)$)[A-Z][A-Z_,]*|.*(\.\.|xx).*"


class Form(Enum):
    """Where an assignment stands, which decides how its name is spelt and who reads its value."""

    VARIABLE = auto()  # An environment variable: Numba or CUDA reads its text.
    KEY = auto()  # At the top of the project's file: Numba reads what YAML makes of it.
    OWN_KEY = auto()  # In a section, a profile, the user's file or override(): only we read it.
    ATTRIBUTE = auto()  # Assigned on numba.config.


class Garbled(NamedTuple):
    """What a tool makes of a value on its way to the environment, and how to stop that."""

    arrives: str
    because: str
    help: str


class Assignment(NamedTuple):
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
    loaded: object = None  # What YAML or Python makes of the value.
    is_sure: bool = True  # Otherwise it only has the shape of a setting.
    is_read_back: bool = False  # The file's own logic may depend on the present spelling.
    garbled: Garbled | None = None
    missed: tuple[tuple[Stage, str], ...] = ()  # Stages that earlier code has passed, and where.
    flaw: Finding | None = None  # What only the reader can see. It takes the name's place.
    is_removable: bool = False  # Its file has no logic, and so stays whole without it.

    @property
    def raw(self) -> object:
        """The value as it reaches stock Numba."""
        if self.garbled:
            return self.garbled.arrives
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
        if not (self.file and self.value_span and self.quote) or self.is_read_back:
            return None
        if (spelling := self.quote(value)) is None:
            return None
        start, end = self.value_span
        if re.search(_DEFAULT, self.file.text[start:end]):
            return None  # The value is only a part of the span.
        if self.form is Form.KEY:
            spelling = self.file.spaced(start, spelling)
        return Edit(start, end, spelling, str(value), hash(self.file.text))

    def renamed(self, name: str) -> Edit | None:
        """The edit that puts a new name in its place."""
        if self.is_read_back or not self.file:
            return None
        edit = Edit(self.name_at, self.name_at + len(self.name), name, name, hash(self.file.text))
        return edit if self.file.text.startswith(self.name, self.name_at) else None

    def removed(self) -> Edit | None:
        """The edit that takes it out of its file."""
        if not (self.is_removable and self.file and self.value_span):
            return None
        is_quoted = self.file.text.endswith(("'", '"'), 0, self.name_at)
        span = self.file.span_to_remove(self.name_at - is_quoted, self.value_span[1])
        return Edit(*span, "", checked=hash(self.file.text), removes=self.name)


def concerns_us(variable: str) -> bool:
    return variable.upper().startswith(PREFIXES)


def from_environment(environ: Mapping[str, str]) -> list[Assignment]:
    return [Assignment(name, environ[name]) for name in sorted(filter(concerns_us, environ))]


def literal(text: str | None) -> str | None:
    """The text of a value, or `None` if a shell, a CI service or a template fills it in later.

    A reference that has a default counts as that default, which is what most runs will get.
    """
    if text and (reference := re.fullmatch(_DEFAULT, text)):
        text = reference[1]
    return None if text is None or re.search(_PLACEHOLDER, text) else text


def unsure(name: str, text: str | None, file: TextFile, name_at: int) -> Assignment:
    """Make an assignment from text that only looks like a setting.

    Its value is kept only if it is one plain word.
    """
    text = literal(text)
    is_plain = text and re.fullmatch(_PLAIN, text) and not re.fullmatch(_STANDS_FOR_A_VALUE, text)
    return Assignment(name, text if is_plain else None, file=file, name_at=name_at, is_sure=False)
