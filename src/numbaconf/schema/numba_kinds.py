"""Kinds of value that belong to one or two of Numba's settings."""

import os
import re
import shutil
from collections.abc import Callable
from itertools import permutations
from pathlib import Path
from typing import Any

from numbaconf.machine.capabilities import Version
from numbaconf.schema.kinds import (
    Choice,
    FilePath,
    Integer,
    Invalid,
    Items,
    Kind,
    any_case,
    text_like,
)

LAYERS = ("tbb", "omp", "workqueue")
AUTO = 0  # A thread count that each process works out for itself.

_IDENTIFIER = r"[A-Za-z_\u00aa-\uffff][\w\u00aa-\uffff]*"  # An editor's \w is only ASCII.
DOTTED = rf"{_IDENTIFIER}(\.{_IDENTIFIER})*"


class OptLevel(Kind):
    expected = "0, 1, 2, 3 or max"
    _LEVELS = ("0", "1", "2", "3", "max")

    def parse(self, text: str) -> int | str:
        level = re.sub(r"^-?o(?=\d)|\.0$", "", text.strip().lower())
        if level not in self._LEVELS:
            raise self.invalid()
        return level if level == "max" else int(level)

    def attribute(self, raw: Any, release: Version) -> int:
        if release < (0, 58):
            return int(raw)
        if raw not in self._LEVELS:  # So the integer 2 is refused, and the text "2" is not.
            raise ValueError(raw)
        return 3 if raw == "max" else int(raw)

    def understood(self, raw: Any, release: Version) -> int | str:
        level = self.attribute(raw, release)
        return "max" if raw == "max" else level

    def json_schema(self, stock: bool) -> dict[str, Any]:
        if stock:
            return {"enum": list(self._LEVELS)}
        others = text_like(rf"(-?[Oo])?[0-3](\.0)?|{any_case('max')}")
        return {"anyOf": [{"enum": [*self._LEVELS, *range(4)]}, others]}


class ThreadCount(Integer):
    def __init__(self) -> None:
        super().__init__(1, 2**31 - 1)
        self.expected = "a whole number of at least 1, or auto"

    def parse(self, text: str) -> int:
        return super().parse(text) if self.is_portable(text) else AUTO

    def is_portable(self, text: str) -> bool:
        return text.strip().lower() != "auto"

    def json_schema(self, stock: bool) -> dict[str, Any]:
        count = super().json_schema(stock)
        return (
            count if stock else {"anyOf": [count, {"enum": ["auto"]}, text_like(any_case("auto"))]}
        )


class LayerPriority(Kind):
    expected = "tbb, omp and workqueue, each once, in any order"
    separator = " "

    def parse(self, text: str) -> tuple[str, ...]:
        layers = tuple(text.lower().replace(",", " ").split())
        if sorted(layers) != sorted(LAYERS):
            raise self.invalid()
        return layers

    def attribute(self, raw: Any, release: Version) -> Any:
        return raw.split()

    def meaning(self, attribute: list[str]) -> tuple[str, ...]:
        return tuple(attribute)

    def json_schema(self, stock: bool) -> dict[str, Any]:
        names = LAYERS if stock else tuple(map(any_case, LAYERS))
        gap = r"\s+" if stock else r"[\s,]+"
        text = text_like("|".join(map(gap.join, permutations(names))))
        items = {"items": text_like("|".join(names)), "minItems": 3, "maxItems": 3}
        return text if stock else {"anyOf": [text, {"type": "array", "uniqueItems": True, **items}]}


class ErrorStyle(Choice):
    def __init__(self) -> None:
        super().__init__("old_style", "new_style", "default")

    def attribute(self, raw: Any, release: Version) -> str:
        if raw == "default" and release >= (0, 59):
            return default_error_style(release)
        if raw not in ("old_style", "new_style"):
            raise ValueError(raw)
        return str(raw)


def default_error_style(release: Version) -> str:
    return "new_style" if release >= (0, 60) else "old_style"


class PassNames(Items):
    """Third parties register passes too, so any name is allowed."""

    def __init__(self) -> None:
        super().__init__()
        self.expected = "none, all, or names of compiler passes separated by commas"

    def parse(self, text: str) -> tuple[str, ...]:
        names = super().parse(text)
        keywords = tuple(name.lower() for name in names if name.lower() in ("none", "all"))
        if keywords and len(names) > 1:
            raise Invalid(f"write {keywords[0]} alone, or only names of passes")
        return keywords or names


class CacheLocators(Items):
    _BUILT_IN = Choice(
        "UserProvidedCacheLocator",
        "InTreeCacheLocator",
        "InTreeCacheLocatorFsAgnostic",
        "UserWideCacheLocator",
        "IPythonCacheLocator",
        "ZipCacheLocator",
    )

    def __init__(self) -> None:
        super().__init__()
        self.expected = "names of Numba's locator classes or module.Class, separated by commas"

    def parse(self, text: str) -> tuple[str, ...]:
        names = super().parse(text)
        return tuple(name if "." in name else self._BUILT_IN.parse(name) for name in names)

    @property
    def pattern(self) -> str:  # type: ignore[override]
        item = rf"\s*([^,]*\.[^,]*|{self._BUILT_IN.pattern})?\s*"
        return f"{item}(,{item})*"


class ModuleName(Kind):
    expected = "default, or the dotted name of a module"
    pattern = DOTTED

    def parse(self, text: str) -> str:
        if not all(part.isidentifier() for part in text.strip().split(".")):
            raise self.invalid()
        return text.strip()


class CpuName(Kind):
    expected = "a CPU name that LLVM knows, such as generic or skylake"
    pattern = rf"(?!({any_case('host', 'native', 'auto')})\s*$)[\w.+-]+"
    unset_attribute = None

    def parse(self, text: str) -> str:
        name = text.strip().lower()
        if name in ("host", "native", "auto"):
            raise Invalid("leave it unset, and Numba compiles for the CPU it runs on")
        return name

    def meaning(self, attribute: str) -> str:
        return attribute


class CpuFeatures(Kind):
    expected = "features with a sign, separated by commas, such as +avx2,-avx512f"
    pattern = r"([-+][\w.-]+([\s,]+|$))*"
    separator = ","
    takes_empty = True
    unset_attribute = None

    def parse(self, text: str) -> tuple[str, ...]:
        features = tuple(text.lower().replace(",", " ").split())
        for feature in features:
            if not feature.startswith(("+", "-")):
                raise Invalid(f"write +{feature} or -{feature}; without a sign LLVM aborts")
            if feature in ("-64bit", "-64bit-mode"):
                raise Invalid(f"remove {feature}, on which LLVM aborts")
        return features

    def item_schema(self) -> dict[str, Any]:
        return text_like(self.pattern)

    def meaning(self, attribute: str) -> tuple[str, ...]:
        return tuple(filter(None, attribute.split(",")))


class Capability(Kind):
    expected = 'a compute capability such as "8.6"'
    separator = "."
    unset_attribute = None

    def parse(self, text: str) -> Version:
        pattern = r"(?:sm_?|compute_?)?(\d\d?)\.?(\d)([af]?)|(\d\d?)\.(\d\d)"
        word = text.strip().lower()
        # A bare 10 or 12 is a major version without its minor, not 1.0 or 1.2.
        if word in ("10", "11", "12") or not (match := re.fullmatch(pattern, word)):
            raise self.invalid()
        capability = Version(int(match[1] or match[4]), int(match[2] or match[5]))
        if match[3] and capability.major < {"a": 9, "f": 10}[match[3]]:
            raise Invalid(f'write "{capability}", which has no {match[3]} variant')
        return capability

    def attribute(self, raw: Any, release: Version) -> tuple[int, int] | None:
        if not raw:
            return None
        if not (match := re.match(r"(\d+)\.(\d+)", raw)):
            raise ValueError(raw)
        return int(match[1]), int(match[2])

    def meaning(self, attribute: tuple[int, int] | None) -> Version | None:
        return Version(*attribute) if attribute else None

    def json_schema(self, stock: bool) -> dict[str, Any]:
        if stock:
            return {"type": "string", "pattern": r"^\d+\.\d+[af]?$"}
        text = r"(?!1[012]\s*$)([Ss][Mm]_?|compute_?)?\d\d?\.?\d[af]?|\d\d?\.\d\d"
        pair = {"type": "array", "items": text_like(r"\d\d?", "integer"), "maxItems": 2}
        return {"anyOf": [text_like(text, "number"), pair]}


class AbsolutePath(FilePath):
    """Numba makes it absolute as it reads it."""

    unset_attribute = None

    def attribute(self, raw: Any, release: Version) -> Any:
        return os.path.abspath(raw)

    def understood(self, raw: Any, release: Version) -> Path:
        return Path(raw)


class Program(FilePath):
    """Numba looks it up on PATH, unless it is the default."""

    expected = "the name or path of a program"

    def attribute(self, raw: Any, release: Version) -> Any:
        return shutil.which(raw) or raw

    def understood(self, raw: Any, release: Version) -> Path | None:
        return self.meaning(os.fspath(raw))

    def default_attribute(self, default: Path, release: Version) -> str:
        return str(default)

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        return change(text) if os.path.dirname(text) else text
