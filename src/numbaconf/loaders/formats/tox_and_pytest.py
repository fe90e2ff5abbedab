"""The variables that tox and pytest-env set, in INI and TOML files."""

import configparser
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from numbaconf.loaders.assignment import NAME, Assignment, literal, located
from numbaconf.loaders.format import Format
from numbaconf.loaders.text import TextFile

Pairs = Iterator[tuple[str, str | None]]

# tox may put a condition in front, and pytest-env a D: or R:.
_LINE = re.compile(rf"(?:[^=#]*: *)?({NAME}) *=(.*)")


def load_ini(file: TextFile) -> Iterator[Assignment]:
    return located(_ini_pairs(file.text, file), file)


def load_toml(file: TextFile) -> Iterator[Assignment]:
    try:
        document = tomllib.loads(file.text)
    except (ValueError, RecursionError) as error:
        raise file.syntax_error(0, f"this is not valid TOML: {error}", "correct it") from None
    by_name = {"tox.toml": {"tox": document}, "pytest.toml": document}
    tools = by_name.get(file.path.name) or _table(document, "tool")
    return located(_toml_pairs(tools, file), file)


def _ini_pairs(text: str, file: TextFile) -> Pairs:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise file.syntax_error(0, f"this is not valid INI: {error}"[:200], "correct it") from None
    for name, section in parser.items():
        for option in ("env",) if name in ("pytest", "tool:pytest") else ("setenv", "set_env"):
            yield from _lines(section.get(option, "").splitlines())


def _toml_pairs(tools: dict[str, Any], file: TextFile) -> Pairs:
    tox, pytest = _table(tools, "tox"), _table(tools, "pytest")
    yield from _ini_pairs(str(tox.get("legacy_tox_ini", "")), file)
    for environment in (tox.get("env_run_base"), *_table(tox, "env").values()):
        for key in ("set_env", "setenv"):
            yield from _variables(_table(environment, key))
    yield from _variables(_table(tools, "pytest_env"))
    for lines in (pytest.get("env"), _table(pytest, "ini_options").get("env")):
        yield from _lines(lines if isinstance(lines, list) else [])


def _lines(lines: list[Any]) -> Pairs:
    for line in lines:
        if match := _LINE.fullmatch(str(line).strip()):
            value = re.split(r";|\s#", match[2])[0].strip()  # Without a marker or a comment.
            yield match[1], None if value.endswith("\\") else literal(value)


def _variables(table: dict[str, Any]) -> Pairs:
    for name, value in table.items():
        given = value.get("value") if isinstance(value, dict) else value
        yield name, None if given is None else literal(str(given))


def _table(parent: object, key: str) -> dict[str, Any]:
    found = parent.get(key) if isinstance(parent, dict) else None
    return found if isinstance(found, dict) else {}


INI = Format(load_ini, r"(tox|pytest)\.ini|setup\.cfg")
TOML = Format(load_toml, r"(pyproject|tox|pytest)\.toml")
