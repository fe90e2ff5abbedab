"""Files of `NAME=value` lines."""

import io
import re
from collections.abc import Iterator, Mapping

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from numbaconf.findings import ConfigError, Finding
from numbaconf.loaders.assignment import Assignment, Form, concerns_us, literal, unsure
from numbaconf.loaders.format import Format
from numbaconf.loaders.text import INVALID_SYNTAX, TextFile
from numbaconf.loaders.yaml_nodes import too_much
from numbaconf.schema.registry import SETTINGS

_HEAD = re.compile(r"\s*(?:export\s+)?'?(?P<name>[^=\s':]*)'?[ \t]*=?[ \t]*")
# Compose takes a colon, and a shell joins quoted pieces; python-dotenv does neither.
_OTHER_DIALECT = re.compile(
    r""":[ \t]*["']?(?P<value>[^\s"']*)|(?<==)(?:"[^"]*"|'[^']*'|[^\s"'])++(?=[ \t]*[\r\n#;]|\Z)"""
)
# An open quote, or a lost line break, makes the next variable a part of the value.
_RUNS_ON = r"[\r\n]\s*+(?:export )?[\w.]++ *=|[ \t;][A-Z][A-Z0-9_]++="


def load_dotenv(file: TextFile, environ: Mapping[str, str] | None = None) -> Iterator[Assignment]:
    """Yield the assignments of a dotenv file.

    With `environ`, we are the file's reader, and expand `${NAME}` from that. Without it, another
    tool reads the file, so such a value is unknown and other dialects are tolerated.
    """
    if blanks := re.search(r"(?<!\s)[^\S\r\n]{1000}", file.text):  # The parser would crawl.
        raise too_much(file, blanks.start(), "a line has over 1,000 spaces in a row")
    known: dict[str, str | None] = dict(environ or {})
    faults: list[Finding] = []
    offset = 0
    for key, typed, original, error in parse_stream(io.StringIO(file.text, newline="")):
        head = _HEAD.match(file.text, offset)
        offset += len(original.string)
        value: str | None
        if typed and environ is not None:
            value = "".join(atom.resolve(known) for atom in parse_variables(typed))
        else:
            value = literal(typed)
        known[key or ""] = value

        if not head or not concerns_us(name := head["name"]):
            continue
        name_at, value_at = head.start("name"), head.end()
        is_shown = name in SETTINGS or name.startswith("NUMBACONF_")
        runs_on = is_shown and typed and re.search(_RUNS_ON, typed)
        if not error and key == name and not runs_on:
            span = _span(file.text, value_at, value) if value is not None else None
            yield Assignment(
                name, value, Form.VARIABLE, file, name_at, value_at, span, _quote, is_removable=True
            )
            continue
        message, help = f"the line that sets {name[:80]} does not parse", "write NAME=value"
        if environ is not None:
            faults += file.syntax_error(name_at, message, help).findings
        elif not runs_on and (other := _OTHER_DIALECT.match(file.text, value_at, offset)):
            yield unsure(name, other["value"], file, name_at)
        else:
            flaw = INVALID_SYNTAX.found(message, help)
            yield Assignment(name, None, file=file, name_at=name_at, flaw=flaw)
    if faults:  # Only now, so that the other lines are checked too.
        raise ConfigError(faults)


def _span(text: str, start: int, value: str) -> tuple[int, int] | None:
    """Where the value stands with its quotes, unless it was escaped or expanded."""
    for spelling in (f'"{value}"', f"'{value}'", value):
        if text.startswith(spelling, start):
            return start, start + len(spelling)
    return None


def _quote(text: str) -> str | None:
    """Quote text so that a shell, Compose and python-dotenv read it alike, or return `None`."""
    if re.fullmatch(r"[\w@%+=:,./-]*", text):
        return text
    return f"'{text}'" if text.isprintable() and not re.search(r"['\\$]", text) else None


DOTENV = Format(
    load_dotenv, r".*\.env|\.env\.(?!(py|sh|ya?ml|toml|json|md)$).*", is_one_environment=True
)
