"""The variables that tox and pytest-env set in INI files. The two differ over comments."""

import re
from collections.abc import Iterator

from numbaconf.loaders.assignment import NAME, Assignment, Form, Garbled, literal
from numbaconf.loaders.format import Format
from numbaconf.loaders.shapes import load_shapes
from numbaconf.loaders.text import TextFile

_LINE = re.compile(
    r"^(?:\[(?P<section>[^]\n]*)\]|(?P<option>[\w-]+)[ \t]*[=:])?[ \t]*(?P<rest>[^\r\n]*)", re.M
)
# tox may put a condition in front, and pytest-env a D: or R:.
_VARIABLE = re.compile(rf"(?:[^=#;:]*: *){{0,2}}({NAME})[ \t]*=[ \t]*")
_TOX_END = re.compile(r";|(?<=\s)#|(?<!\\)#(?!\S)")  # A marker or a comment.
_COMMENT = re.compile(r"(?<=\s)[#;]")


def load_ini(file: TextFile) -> Iterator[Assignment]:
    section = option = ""
    for line in _LINE.finditer(file.text):
        section, option = line["section"] or section, line["option"] or option
        is_pytest = section in ("pytest", "tool:pytest")
        if option not in (("env",) if is_pytest else ("setenv", "set_env")):
            if option != "description":
                yield from load_shapes(file, *line.span("rest"))
        elif head := _VARIABLE.match(file.text, *line.span("rest")):
            yield _variable(head, file.text[head.end() : line.end()].rstrip(), is_pytest, file)


def _variable(head: re.Match[str], rest: str, is_pytest: bool, file: TextFile) -> Assignment:
    typed = (_COMMENT if is_pytest else _TOX_END).split(rest, maxsplit=1)[0].rstrip()
    meant, garbled = typed, None
    span: tuple[int, int] | None = (head.end(), head.end() + len(typed))
    if is_pytest and typed != rest:
        because = "pytest-env keeps a comment in the value"
        span, garbled = None, Garbled(rest, because, "move the comment to a line of its own")
    elif re.fullmatch(r"""(["']).*\1""", typed):
        because = f"{'pytest-env' if is_pytest else 'tox'} keeps quotes in the value"
        meant, garbled = typed[1:-1], Garbled(typed, because, "remove the quotes")
    written = None if typed.endswith("\\") else literal(meant)
    place = (file, head.start(1), head.end(), span)
    return Assignment(head[1], written, Form.VARIABLE, *place, _quote, garbled=garbled)


def _quote(text: str) -> str | None:
    """Return the text if it is safe without quotes, which INI lacks, or else `None`."""
    return text if re.fullmatch(r"[\w+=:,./-]*( [\w+=:,./-]+)*", text) else None


INI = Format(load_ini, r"(tox|\.?pytest)\.ini|setup\.cfg")
