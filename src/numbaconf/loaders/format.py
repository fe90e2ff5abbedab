"""`Format`: how one kind of file is recognised and read."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from numbaconf.loaders import formats
from numbaconf.loaders.assignment import Assignment
from numbaconf.loaders.text import TextFile


def mentions_a_variable(data: bytes) -> bool:
    return (b"NUMBA" in data or b"CUDA_" in data) and b"\0" not in data


@dataclass(frozen=True)
class Format:
    """Each module in `formats` declares one of these, or more, and is found by that alone."""

    load: Callable[[TextFile], Iterable[Assignment]]
    names: str  # A pattern for a file's whole name.
    shebang: bytes | None = None  # A pattern for the interpreter.
    may_hold_settings: Callable[[bytes], bool] = mentions_a_variable  # Far cheaper than parsing.
    recognises: Callable[[TextFile], bool] = lambda file: True  # Where the name is not enough.
    is_one_environment: bool = False  # Whether all of its lines apply to one process.


def format_by_name(name: str) -> Format | None:
    return next((each for each, pattern in _formats() if pattern.fullmatch(name)), None)


def format_by_shebang(data: bytes) -> Format | None:
    line = data[:200].partition(b"\n")[0] if data.startswith(b"#!") else b""
    scripts = (each for each, _ in _formats() if line)
    return next((each for each in scripts if each.shebang and re.search(each.shebang, line)), None)


@cache
def _formats() -> list[tuple[Format, re.Pattern[str]]]:
    names = (each.name for each in iter_modules(formats.__path__, f"{formats.__name__}."))
    declared = (each for name in names for each in vars(import_module(name)).values())
    return [(each, re.compile(each.names)) for each in declared if isinstance(each, Format)]
