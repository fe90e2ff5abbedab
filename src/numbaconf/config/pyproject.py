"""Finds and reads `[tool.numbaconf]` in pyproject.toml."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from numbaconf.checks.files import MISPLACED_SETTING
from numbaconf.config.trust import Trust, Untrusted
from numbaconf.findings import Finding
from numbaconf.loaders.locations import FILE_NAME, TABLE_KEYS, may_misplace_a_setting
from numbaconf.loaders.text import Contents, TextFile, contents, refusal
from numbaconf.schema.registry import SECTIONS, find_setting


class OptionsError(ValueError):
    """The table is faulty. The message starts with its file's path."""


class Table(NamedTuple):
    path: str  # Empty if no file has the table.
    lists: dict[str, tuple[str, ...]]  # Every key is there.
    untrusted: list[Finding]  # For the files that were passed over.


def find_table(folders: Sequence[str], trust: Trust) -> Table:
    """Read the table of the first folder that has one. Raises `OptionsError` or `ConfigError`."""
    untrusted: list[Finding] = []
    for folder in folders:
        path = os.path.join(folder, "pyproject.toml")
        try:
            data = trust.read_found(path, folders)
            if isinstance(data, bytes) and (lists := _lists_in(data)):
                return Table(path, lists, untrusted)
        except Untrusted as error:
            if _has_table(contents(path)):  # Any other project's file is no concern of ours.
                untrusted.append(error.finding)
        except RecursionError:
            raise refusal(path, "the file is nested too deeply", "keep it plain") from None
        except ValueError as error:
            raise OptionsError(f"{path}: {error}") from None
    return Table("", dict.fromkeys(TABLE_KEYS, ()), untrusted)


def misplaced_settings(folders: Sequence[str], trust: Trust) -> tuple[Finding, ...]:
    """Report the settings under `[tool.numbaconf]`. Any other fault is for `config validate`."""
    for folder in folders:
        path = os.path.join(folder, "pyproject.toml")
        data = contents(path) if os.access(path, os.F_OK) else None
        if isinstance(data, bytes) and may_misplace_a_setting(data):
            from numbaconf.loaders.toml import parse_toml

            with suppress(Untrusted, ValueError, RecursionError, LookupError, TypeError):
                if trust.read_found(path, [folder]) == data:
                    file = TextFile(Path(path), data.decode("utf-8-sig"))
                    keys = filter(_belongs_in_yaml, parse_toml(file.text)["tool"]["numbaconf"])
                    return tuple(_misplaced(key, file) for key in keys)
    return ()


def _belongs_in_yaml(key: str) -> bool:
    return key in (*SECTIONS, "profiles", "extends") or find_setting(key) is not None


def _misplaced(key: str, file: TextFile) -> Finding:
    table = file.text.index("[tool.numbaconf")
    name = re.compile(rf"(?m)(?:^[ \t]*|numbaconf\.)({re.escape(key)})\b").search(file.text, table)
    message, help = f"{key} does nothing under [tool.numbaconf]", f"move it to {FILE_NAME}"
    return MISPLACED_SETTING.found(
        message, help, place=file.place(name.start(1) if name else table)
    )


def _has_table(data: Contents) -> bool:
    return isinstance(data, bytes) and b"tool.numbaconf" in data


@lru_cache(maxsize=16)  # pre-commit names many files, and the options are looked up for each.
def _lists_in(data: bytes) -> dict[str, tuple[str, ...]] | None:
    if not _has_table(data):
        return None
    from numbaconf.loaders.toml import parse_toml  # It takes 3 ms, and few programs get here.

    match parse_toml(data.decode("utf-8-sig")):
        case {"tool": {"numbaconf": dict(table)}}:
            return dict.fromkeys(TABLE_KEYS, ()) | {key: _list(key, table[key]) for key in table}
        case {"tool": {"numbaconf": _}}:
            raise ValueError("tool.numbaconf must be a table")
    return None


def _list(key: str, value: object) -> tuple[str, ...]:
    if key not in TABLE_KEYS:
        cure = f"; move it to {FILE_NAME}" if _belongs_in_yaml(key) else ""
        raise ValueError(f"[tool.numbaconf] has no {key!r}, only {', '.join(TABLE_KEYS)}{cure}")
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"{key} in [tool.numbaconf] must be a list of quoted strings")
    return tuple(map(str, items))
