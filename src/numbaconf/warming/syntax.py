"""Reads and writes one line of a signature list. Nothing here evaluates or imports anything.

line  = "path" STRING | step ["after" step {"," step}]
step  = "import" place | name "(" [term {"," term}] ")"
name  = place ":" DOTTED
place = DOTTED | STRING
term  = INTEGER | STRING | name | WORD ["(" [term {"," term}] ")"]
"""

import json
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

from numbaconf.findings import quoted

LONGEST_LINE = 100_000
DEEPEST = 32
AS_A_MODULE = "-m "  # What a script's place starts with, if it was run with `python -m`.

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[^\s"(),:]+|\S')
_INTEGER = re.compile(r"-?[0-9]{1,40}")


class Unreadable(ValueError):
    """A line is not in the list's syntax."""


class Module(NamedTuple):
    name: str
    is_a_script: bool = False  # Then its name is a path from the list's folder, or "-m pkg.tool".

    def __str__(self) -> str:
        return _format(self.name) if self.is_a_script else self.name


class Name(NamedTuple):
    """Where to find a function, a class or a type."""

    module: Module
    attribute: str

    def __str__(self) -> str:
        return f"{self.module}:{self.attribute}"


class Word(NamedTuple):
    """A type or a part of one, such as `float64` or `UniTuple(int64, 2)`."""

    text: str
    arguments: "tuple[Term, ...] | None" = None

    def __str__(self) -> str:
        return self.text if self.arguments is None else self.text + _listed(self.arguments)


Term = int | str | Name | Word


class Step(NamedTuple):
    """One compile of a function or, without a function, the compiles that an import sets off."""

    module: Module
    function: str = ""
    arguments: tuple[Term, ...] = ()

    def __str__(self) -> str:
        if not self.function:
            return f"import {self.module}"
        return f"{self.module}:{self.function}{_listed(self.arguments)}"

    def modules(self) -> set[Module]:
        """All that it names, in its types too."""
        return {self.module, *_modules_in(self.arguments)}


class Line(NamedTuple):
    """A step, with those that must come before it in the same process."""

    step: Step
    after: tuple[Step, ...] = ()

    def __str__(self) -> str:
        return str(self.step) + (f" after {', '.join(map(str, self.after))}" if self.after else "")

    @property
    def steps(self) -> tuple[Step, ...]:
        return *self.after, self.step


class Folder(NamedTuple):
    """A folder of the project that was on `sys.path`."""

    path: str

    def __str__(self) -> str:
        return f"path {_format(self.path)}"


def parse(text: str) -> Line | Folder:
    """Raises `Unreadable`, and nothing else."""
    if len(text) > LONGEST_LINE:
        raise Unreadable(f"it is over {LONGEST_LINE:,} characters long")
    return _Parser(text).line()


def is_dotted(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = ["", "", *reversed(_TOKEN.findall(text))]  # The next is last.

    def line(self) -> Line | Folder:
        line: Line | Folder
        if self._take_keyword("path"):
            line = Folder(_inside(self._string()))
        else:
            step, after = self._step(), list[Step]()
            while self._take("," if after else "after"):
                after.append(self._step())
            line = Line(step, tuple(after))
        self._expect("", "the end of the line")
        return line

    def _step(self) -> Step:
        if self._take_keyword("import"):
            return Step(self._module())
        return Step(*self._name(), self._arguments(0))

    def _name(self) -> Name:
        module = self._module()
        self._expect(":", "a colon")
        return Name(module, self._dotted())

    def _module(self) -> Module:
        if not self._tokens[-1].startswith('"'):
            return Module(self._dotted())
        name = self._string()
        if name.startswith(AS_A_MODULE) and not is_dotted(name.removeprefix(AS_A_MODULE)):
            raise Unreadable(f"{quoted(name)} does not name a module")
        return Module(_inside(name), is_a_script=True)

    def _arguments(self, depth: int) -> tuple[Term, ...]:
        if depth > DEEPEST:
            raise Unreadable(f"its types are nested more than {DEEPEST} deep")
        self._expect("(", "an opening bracket")
        terms: list[Term] = []
        while not self._take(")"):
            if terms:
                self._expect(",", "a comma or a closing bracket")
            terms.append(self._term(depth))
        return tuple(terms)

    def _term(self, depth: int) -> Term:
        if self._tokens[-2] == ":":
            return self._name()
        if self._tokens[-1].startswith('"'):
            return self._string()
        if _INTEGER.fullmatch(self._tokens[-1]):
            return int(self._tokens.pop())
        word = self._dotted("a type")
        return Word(word, self._arguments(depth + 1) if self._tokens[-1] == "(" else None)

    def _dotted(self, what: str = "a name") -> str:
        if not is_dotted(self._tokens[-1]):
            raise self._unexpected(what)
        return self._tokens.pop()

    def _string(self) -> str:
        try:
            text = json.loads(self._tokens[-1]) if self._tokens[-1].startswith('"') else None
        except ValueError:
            text = None
        if text is None:
            raise self._unexpected("text in double quotes")
        self._tokens.pop()
        return str(text)

    def _take_keyword(self, word: str) -> bool:
        return self._tokens[-2] != ":" and self._take(word)  # A module may be called `path`.

    def _take(self, token: str) -> bool:
        return self._tokens[-1] == token and self._tokens.pop() == token

    def _expect(self, token: str, what: str) -> None:
        if not self._take(token):
            raise self._unexpected(what)

    def _unexpected(self, what: str) -> Unreadable:
        found = quoted(self._tokens[-1]) if self._tokens[-1] else "the end of the line"
        return Unreadable(f"expected {what}, and found {found}")


def _inside(path: str) -> str:
    """Refuse a path that leaves the list's folder on any system."""
    parsed = PureWindowsPath(path)
    if not path or "\0" in path or parsed.anchor or ".." in parsed.parts:
        raise Unreadable(f"{quoted(path)} is not a path inside the list's folder")
    return path


def _format(term: Term) -> str:
    if isinstance(term, str):
        return json.dumps(term, ensure_ascii=not term.isprintable())
    return str(term)


def _listed(terms: tuple[Term, ...]) -> str:
    return f"({', '.join(map(_format, terms))})"


def _modules_in(terms: tuple[Term, ...]) -> Iterator[Module]:
    for term in terms:
        if isinstance(term, Name):
            yield term.module
        elif isinstance(term, Word):
            yield from _modules_in(term.arguments or ())
