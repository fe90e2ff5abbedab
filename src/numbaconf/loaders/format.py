"""`Format`: how one kind of file is recognised and read."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from itertools import islice
from pkgutil import iter_modules

from numbaconf.loaders import formats
from numbaconf.loaders.assignment import NAME, Assignment, Form
from numbaconf.loaders.shapes import load_shapes
from numbaconf.loaders.text import MAX_BYTES, TextFile, refusal

_MAX_PARSED, _MAX_TOKENS = 4 * MAX_BYTES, 400_000
_TOKEN = re.compile(r"\w+|[^\w \t\r]")

# Prose, logs, tables, C and its kin, and the commonest binaries; also as templates.
_SETS_NOTHING = re.compile(
    r"(?i)(?:(?!cmakelists\.)(?:.*\.(?:md|mdx|markdown|[rq]md|rst|adoc|org|txt|text|tex|pot?|html?"
    r"|log|log\.\d+|out|err|std(?:out|err)|[oe]\d+|patch|diff|csv|tsv|jsonl|lock|svg|map|min\.js"
    r"|c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inc|inl|hip|cl|ptx|ll|pyx|pxd|pyi"
    r"|png|jpe?g|gif|pdf|pyc|so|o|npy|npz|gz|zip)"
    r"|(?:readme|change_?log|changes|history|news|notes|todo|install|licen[cs]e|contributing|log))"
    r"(?:\.(?:in|j2|jinja2?|tmpl|template))?)"
)
# A pattern that starts with a rare character is searched for faster than `in` finds a word.
_CAPITALS, _PROFILE = re.compile(rb"U(?:MBA|DA_)"), re.compile(rb"-profile")
_NAME = re.compile(NAME)
_READS_NOTHING = re.compile(r"(?:^[ \t]*(?:#|//).*|\b(?:export|unset) [\w ]*|\w)\Z", re.MULTILINE)


def mentions_a_setting(data: bytes) -> bool:
    return _CAPITALS.search(data) is not None or _PROFILE.search(data) is not None


def may_matter(data: bytes) -> bool:
    """Whether a file mentions Numba or CUDA at all. Most do not, and are never parsed."""
    return b"numba" in data or mentions_a_setting(data)


def check_size_for_parsing(file: TextFile) -> None:
    tokens = _TOKEN.finditer(file.text if len(file.text) > _MAX_TOKENS else "")
    if len(file.text) > _MAX_PARSED or any(islice(tokens, _MAX_TOKENS, None)):
        raise refusal(file.path, "the file is too large to parse", "split it")


@dataclass(frozen=True)
class Format:
    """How one kind of file is recognised and read. Declaring one in `formats` registers it."""

    load: Callable[[TextFile], Iterable[Assignment]]  # Raises `ConfigError` to give up.
    names: str  # A pattern for a file's whole name, in any case.
    shebang: bytes | None = None  # A pattern for the interpreter.
    may_hold_settings: Callable[[bytes], bool] = mentions_a_setting  # Far cheaper than parsing.
    parses_it_whole: bool = True  # Which takes many times a file's size in memory.
    is_one_environment: bool = False  # Whether all of its lines apply to one process.
    may_be_configuration: bool = False  # Whether such a file, if named, may be Numba's own.
    ignores_case: bool = False  # In the names of variables.
    # The stretches of a file that run, where it also holds output or prose.
    code_in: Callable[[TextFile], Iterable[tuple[int, int]]] = lambda file: [(0, len(file.text))]

    def read(self, file: TextFile) -> list[Assignment]:
        """What a file sets, with a mark on each variable that it also mentions elsewhere."""
        if self.parses_it_whole:
            check_size_for_parsing(file)
        if "\n" not in file.text and "\r" in file.text:  # Old Mac line ends; offsets stay the same.
            plain = replace(file, text=file.text.replace("\r", "\n"))
            return [each._replace(file=file) for each in self.read(plain)]
        found = list(self.load(file))
        if not any(each.value_span or each.form is Form.ATTRIBUTE for each in found):
            return found
        places = {each.name_at for each in found}
        read = {
            mention[0]
            for start, end in self.code_in(file)
            for mention in _NAME.finditer(file.text, start, end)
            if (at := mention.start()) not in places
            and not _READS_NOTHING.search(file.text, max(0, at - 200), at)
        }
        return [each._replace(is_read_back=True) if each.name in read else each for each in found]


ANY_SCRIPT = Format(load_shapes, ".*", parses_it_whole=False, may_be_configuration=True)


def format_by_name(name: str) -> Format | None:
    """Choose a file's format by its name.

    Returns `None` for a file that cannot set anything, and `ANY_SCRIPT` for an unknown name.
    """
    if match := _any_name().fullmatch(name):
        return _formats()[str(match.lastgroup)]
    return None if _SETS_NOTHING.fullmatch(name) else ANY_SCRIPT


def format_by_shebang(data: bytes) -> Format:
    line = data[:200].partition(b"\n")[0] if data.startswith(b"#!") else b""
    scripts = (each for each in _formats().values() if line and each.shebang)
    return next((each for each in scripts if re.search(each.shebang or b"", line)), ANY_SCRIPT)


def format_of(name: str, data: bytes) -> Format | None:
    format = format_by_name(name)
    return format_by_shebang(data) if format is ANY_SCRIPT else format


@cache
def _formats() -> dict[str, Format]:
    """Every format, by the name that it is declared under."""
    names = (each.name for each in iter_modules(formats.__path__, f"{formats.__name__}."))
    declared = (each for name in names for each in vars(import_module(name)).items())
    return {name: each for name, each in declared if isinstance(each, Format)}


@cache
def _any_name() -> re.Pattern[str]:
    """One pattern with a group for each format, since a scan asks about every file."""
    groups = (f"(?P<{name}>{each.names})" for name, each in _formats().items())
    return re.compile("|".join(groups), re.IGNORECASE)
