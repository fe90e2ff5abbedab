"""Jupyter notebooks. Positions are those in the JSON file, as a review of it shows them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from numbaconf.findings import ConfigError
from numbaconf.loaders.assignment import Assignment, literal, relocated
from numbaconf.loaders.format import Format, mentions_a_variable
from numbaconf.loaders.formats.python import Program, may_write_attributes
from numbaconf.loaders.formats.shell import load_shell
from numbaconf.loaders.text import TextFile

_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')
_MAGIC = re.compile(
    r"^([ \t]*)((?:(?:\w+ *= *)?(?:%+\w|!(?!=))|pip |conda )(?:.*\\\n)*.*|\S+\?$)", re.M
)
_ENV_MAGIC = re.compile(r"%(?:set_)?env +(\w+)[ =]+(\S.*)")
_NOT_RUN_HERE = re.compile(r"\s*%%(?!time|capture|prun)")


def load_notebook(file: TextFile) -> Iterator[Assignment]:
    try:
        cells = list(_code_cells(file.text))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise file.syntax_error(0, f"this is not a notebook: {error}", "correct it") from None
    program = Program("\n".join(code for code, _, _ in cells))
    for code, start, end in cells:
        with suppress(ConfigError):  # A cell that does not parse costs only itself.
            if re.match(r"\s*%%(bash|sh)\b", code):
                found = load_shell(TextFile(file.path, code.replace("%%", "##", 1)))
            elif _NOT_RUN_HERE.match(code):
                continue
            else:
                found = program.read(TextFile(file.path, _MAGIC.sub(_as_python, code)))
            yield from relocated(found, file, start, end)


def _code_cells(text: str) -> Iterator[tuple[str, int, int]]:
    keys = _SOURCE_KEY.finditer(text)
    for cell in json.loads(text)["cells"]:
        for key in keys:
            source, end = json.JSONDecoder().raw_decode(text, key.end())
            if source == cell["source"]:
                if cell["cell_type"] == "code":
                    yield "".join(source), key.end(), end
                break


def _as_python(magic: re.Match[str]) -> str:
    indent, line = magic.groups()
    if env := _ENV_MAGIC.fullmatch(line.strip()):
        return f"{indent}os.environ[{env[1]!r}] = {literal(env[2])!r}"
    return f"{indent}pass  # {line!r}"  # Any name in it must still count towards positions.


NOTEBOOK = Format(
    load_notebook,
    r".*\.ipynb",
    may_hold_settings=lambda data: mentions_a_variable(data) or may_write_attributes(data),
)
