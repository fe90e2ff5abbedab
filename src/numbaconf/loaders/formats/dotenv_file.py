"""Files of `NAME=value` lines."""

import io
import json
import re
from collections.abc import Iterator, Mapping

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from numbaconf.findings import ConfigError, Finding
from numbaconf.loaders.assignment import Assignment, Form, concerns_us, literal
from numbaconf.loaders.format import Format
from numbaconf.loaders.text import TextFile

_HEAD = re.compile(r"\s*(?:export\s+)?'?(?P<name>[^=\s':]*)'?[ \t]*=?[ \t]*")


def load_dotenv(file: TextFile, environ: Mapping[str, str] | None = None) -> Iterator[Assignment]:
    """With an environment, expand `${NAME}` from it; without, such a value is unknown."""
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

        if not head or not concerns_us(head["name"]):
            continue
        if error or key is None or key != head["name"]:
            message = f"the line that sets {head['name'][:80]} does not parse"
            faults += file.syntax_error(head.start("name"), message, "write NAME=value").findings
            continue
        span = _span(file.text, head.end(), value) if value else None
        name_at, value_at = head.start("name"), head.end()
        yield Assignment(key, value, Form.VARIABLE, file, name_at, value_at, span, _quote)
    if faults:  # Only now, so that the other lines are checked too.
        raise ConfigError(faults)


def _span(text: str, start: int, value: str) -> tuple[int, int] | None:
    """Where the value stands with its quotes, unless it was escaped or expanded."""
    for spelling in (f'"{value}"', f"'{value}'", value):
        if text.startswith(spelling, start):
            return start, start + len(spelling)
    return None


def _quote(text: str) -> str:
    return text if re.fullmatch(r"[\w@%+=:,./-]+", text) else json.dumps(text, ensure_ascii=False)


DOTENV = Format(load_dotenv, r".*\.env|\.env\.(?!(py|sh|ya?ml)$).*", is_one_environment=True)
