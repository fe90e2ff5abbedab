"""Kinds of value, each with both readings: what its author means, and what Numba makes of it."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from numbaconf.machine.capabilities import Version

# For the JSON Schema. Editors follow YAML 1.2, in which Numba's yes and on are plain strings.
_YAML_SWITCH = "[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF"
WHOLE = r"\+?(\d+(\.0*)?|0x[0-9a-fA-F]+|0b[01]+)"
URL = r"(^|[:;])\s*[A-Za-z][A-Za-z0-9+.-]+://"  # Two letters or more, since C://data is a path.


class Invalid(ValueError):
    """A value has no single meaning. The message says what to write instead."""


class Kind:
    """Free text, and the base of all other kinds.

    The author's reading is `parse`. Numba's is `attribute`, the object that it stores in
    `numba.config`, followed by `meaning`, which puts that object in the terms of `parse`.
    """

    expected = "text"
    separator: str | None = None  # Joins the items, for a kind that can be written as a list.
    takes_empty = False  # Whether empty text is a value; otherwise it means unset.
    holds_paths = False  # Whether a file may write ${NAME} in it.
    takes_urls = False  # Whether a URL may stand for such a path.
    unset_attribute: object = ""
    pattern = ""  # For the JSON Schema: the text that `parse` takes, unless it takes any.

    def parse(self, text: str) -> Any:
        return text.strip()

    def parse_object(self, value: object) -> Any:
        """The same, for a value that is given in Python."""
        is_unset = value is None or (value == "" and not self.takes_empty)
        return None if is_unset else self.parse(self.join(as_written(value)))

    def format(self, value: Any) -> str:
        """The canonical text, which Numba reads correctly from the environment."""
        if isinstance(value, tuple) and self.separator:
            return self.separator.join(map(str, value))
        return str(value)

    def stored(self, value: Any) -> str | int:
        """What a file must hold for stock Numba to read the value correctly."""
        return int(value) if isinstance(self, Flag | Integer) else self.format(value)

    def attribute(self, raw: Any, release: Version) -> Any:
        """Raises where Numba would warn and fall back to its default."""
        return str(raw)

    def meaning(self, attribute: Any) -> Any:
        return attribute or None

    def understood(self, raw: Any, release: Version) -> Any:
        return self.meaning(self.attribute(raw, release))

    def default_attribute(self, default: Any, release: Version) -> Any:
        if default is None:
            return self.unset_attribute
        return self.attribute(self.format(default), release)

    def is_portable(self, text: str) -> bool:
        """Whether the text means the same on every machine."""
        return True

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        """The text with each path in it changed. A path that becomes empty is left out."""
        return text

    def json_schema(self, stock: bool) -> dict[str, Any]:
        """What a file may hold, where stock Numba is the reader or where we are."""
        one = text_like(self.pattern) if self.pattern else {"type": ["string", "number"]}
        if not self.separator or stock:
            return one
        return {"anyOf": [one, {"type": "array", "items": self.item_schema()}]}

    def item_schema(self) -> dict[str, Any]:
        """The same for one item of a list."""
        return {"type": ["string", "number"]}

    def invalid(self) -> Invalid:
        return Invalid(f"write {self.expected}")

    def join(self, written: str | tuple[str, ...]) -> str:
        if isinstance(written, str):
            return written
        if self.separator is None:
            raise self.invalid()
        return self.separator.join(written)


class Flag(Kind):
    expected = "1 or 0"
    unset_attribute = None

    def parse(self, text: str) -> bool:
        word = text.strip().lower()
        if word in ("true", "yes", "on", "y", "false", "no", "off", "n"):
            return word in ("true", "yes", "on", "y")
        return bool(whole_number(word, self))

    def format(self, value: bool) -> str:
        return "1" if value else "0"

    def attribute(self, raw: Any, release: Version) -> Any:
        return int(raw)

    def meaning(self, attribute: Any) -> bool:
        return bool(attribute)

    def json_schema(self, stock: bool) -> dict[str, Any]:
        words = any_case("true", "false", "yes", "no", "on", "off", "y", "n")
        text = rf"[-+]?\d+|{_YAML_SWITCH}" if stock else f"-?{WHOLE}|{words}"
        return text_like(text, "boolean", "integer")


class WordFlag(Flag):
    """numba-cuda's own switches, which only `1` and `true` turn on."""

    def attribute(self, raw: Any, release: Version) -> bool:
        return str(raw).lower() in ("1", "true")


class PresenceFlag(Flag):
    """Any text turns it on, even `0`."""

    expected = "1, or nothing for off"

    def format(self, value: bool) -> str:
        return "1" if value else ""

    def attribute(self, raw: Any, release: Version) -> str:
        return str(raw)


class Integer(Kind):
    def __init__(self, least: int = 0, most: int | None = None) -> None:
        self.least, self.most = least, most
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        self.expected = f"a whole number {bounds}"

    def parse(self, text: str) -> int:
        number = whole_number(text, self)
        if number < self.least or (self.most is not None and number > self.most):
            raise self.invalid()
        return number

    def attribute(self, raw: Any, release: Version) -> int:
        return int(raw)

    def meaning(self, attribute: int) -> int:
        return attribute

    def json_schema(self, stock: bool) -> dict[str, Any]:
        maximum = {} if self.most is None else {"maximum": self.most}
        text = r"(?!\+?0*(\.0*)?\s*$)" * (self.least > 0) + (r"\+?\d+" if stock else WHOLE)
        return text_like(text, "integer") | {"minimum": self.least} | maximum


class Number(Kind):
    def __init__(self, most: int) -> None:
        self.most = most
        self.expected = f"a number from 0 to {most}"

    def parse(self, text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            raise self.invalid() from None
        if not 0 <= number <= self.most:
            raise self.invalid()
        return number

    def attribute(self, raw: Any, release: Version) -> float:
        return float(raw)

    def meaning(self, attribute: float) -> float:
        return attribute

    def json_schema(self, stock: bool) -> dict[str, Any]:
        return text_like(r"\+?(\d+\.?\d*|\.\d+)", "number") | {"minimum": 0, "maximum": self.most}


class Choice(Kind):
    def __init__(
        self, *values: str, any_case: bool = False, mistakes: Mapping[str, str] | None = None
    ) -> None:
        self.values = values
        self.any_case = any_case  # Whether Numba, too, ignores case.
        self.mistakes = mistakes or {}
        self.expected = f"one of {', '.join(values)}"
        self._by_lower_case = {value.lower(): value for value in values}

    @property
    def pattern(self) -> str:  # type: ignore[override]
        return any_case(*self.values)

    def parse(self, text: str) -> str:
        word = text.strip().lower()
        if word in self._by_lower_case:
            return self._by_lower_case[word]
        if meant := self.mistakes.get(word) or nearest(word, self._by_lower_case):
            raise Invalid(f"did you mean {self.parse(meant)}? It must be {self.expected}")
        raise self.invalid()

    def meaning(self, attribute: str) -> str | None:
        known = self._by_lower_case.get(attribute.lower()) if self.any_case else None
        return known or attribute or None

    def json_schema(self, stock: bool) -> dict[str, Any]:
        bare = [False] if "off" in self.values else []  # What YAML 1.1 makes of the word.
        numbers = [int(value) for value in self.values if value.isdigit()]
        offered = {"enum": [*self.values, *bare, *numbers]}  # Editors complete only these.
        return (
            offered
            if stock and not self.any_case
            else {"anyOf": [offered, text_like(self.pattern)]}
        )


class Items(Kind):
    """A list of free text, or of the choices that `each` allows."""

    separator = ","

    def __init__(self, each: Kind | None = None, separator: str = ",") -> None:
        self.each, self.separator = each or Kind(), separator
        self.holds_paths = self.each.holds_paths
        self.expected = f"a list separated by {separator!r}"
        if each:
            self.expected += f", each {each.expected}"

    def parse(self, text: str) -> tuple[str, ...]:
        return tuple(self.each.parse(item) for item in text.split(self.separator) if item.strip())

    @property
    def pattern(self) -> str:  # type: ignore[override]
        item = rf"\s*({self.each.pattern})?\s*"
        return self.each.pattern and f"{item}({self.separator}{item})*"

    def item_schema(self) -> dict[str, Any]:
        return Kind.json_schema(self, stock=True)

    def meaning(self, attribute: str) -> tuple[str, ...]:
        items = attribute.split(self.separator) if attribute else ()
        return tuple(self.each.meaning(item.strip()) for item in items)

    def is_portable(self, text: str) -> bool:
        return all(map(self.each.is_portable, text.split(self.separator)))

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        old = [item for item in text.split(self.separator) if item.strip()]
        new = [self.each.map_paths(item, change) for item in old]
        return text if new == old else self.separator.join(filter(None, new))


class FilePath(Kind):
    """A path, or one of the `words` that its reader takes for something else, such as stderr."""

    expected = "a path"
    holds_paths = True

    def __init__(self, *words: str) -> None:
        self.words = words

    def parse(self, text: str) -> Path:
        return Path(os.path.expanduser(text))

    def meaning(self, attribute: str) -> Path | None:
        return Path(attribute) if attribute else None

    def is_portable(self, text: str) -> bool:
        return not text.startswith("~") and "${" not in text

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        return text if text in self.words else change(text)


class PathText(Kind):
    """A path that stays text, in which `~` is not expanded."""

    expected = "a path"
    holds_paths = True

    def is_portable(self, text: str) -> bool:
        return "${" not in text

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        return change(text.strip())


class PathPattern(Kind):
    """A path that its reader fills in further, and takes from its own working directory."""

    holds_paths = True


class Paths(Items):
    """Several paths. A variable separates them as PATH does."""

    def __init__(self, *words: str) -> None:
        super().__init__(FilePath(*words), os.pathsep)
        self.expected = "a list of paths, which a variable separates as PATH does"

    def join(self, written: str | tuple[str, ...]) -> str:
        if isinstance(written, tuple) and any(os.pathsep in item for item in written):
            raise Invalid(f"write one path in each item, with no {os.pathsep!r} in it")
        return super().join(written)

    def item_schema(self) -> dict[str, Any]:
        return text_like(rf"([^{os.pathsep}]|\$\{{\w+:-)*", "number")


def any_case(*words: str) -> str:
    """A pattern for the words. JSON Schema's patterns have no flag that ignores case."""
    return "".join(f"[{it.lower()}{it.upper()}]" if it.isalpha() else it for it in "|".join(words))


def text_like(pattern: str, *other_types: str) -> dict[str, Any]:
    """The JSON Schema of text that matches a pattern, or of any value of the other types."""
    return {"type": [*other_types, "string"], "pattern": rf"^\s*({pattern})\s*$"}


def as_written(value: object) -> str | tuple[str, ...]:
    """A Python value, as a file would spell it."""
    if isinstance(value, set | frozenset):
        return tuple(sorted(map(str, value)))
    return tuple(map(str, value)) if isinstance(value, list | tuple) else str(value)


def items_of(written: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (written,) if isinstance(written, str) else written or ()


def whole_number(text: str, kind: Kind) -> int:
    digits = re.sub(r"\.0*$", "", text.strip())
    try:
        return int(digits, 0 if digits.startswith(("0x", "0b")) else 10)
    except ValueError:
        raise kind.invalid() from None


def nearest(word: str, known: Collection[str], cutoff: float = 0.75) -> str | None:
    from difflib import get_close_matches  # Only a mistake needs it.

    return next(iter(get_close_matches(word[:100], known, n=1, cutoff=cutoff)), None)
