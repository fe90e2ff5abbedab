"""Findings, for people and for machines."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import click

from numbaconf.cli.terminal import counted
from numbaconf.findings import (
    RULES,
    ConfigError,
    Finding,
    Rule,
    place_of,
    printable,
    short_path,
    without_credentials,
)
from numbaconf.loaders.secrets import showable_part
from numbaconf.loaders.text import MAX_SOURCE_BYTES, UNREADABLE_FILE, TextFile, read_bytes

_COLOURS = {"error": "red", "warning": "yellow"}
_EXCERPT = 100


def ordered(findings: Iterable[Finding]) -> list[Finding]:
    """By place, and once each, though several releases or profiles may have found the same."""

    def key(each: Finding) -> tuple[Any, ...]:
        place = (short_path(each.path) if each.path else "", each.line or 0, each.column or 0)
        return (each.path is None, *place, each.rule, each.variable or "", each.help)

    unique = {key(each) if each.line else (*key(each), each.message): each for each in findings}
    return sorted(unique.values(), key=key)


def exit_status(findings: Sequence[Finding], strict: bool = False) -> int:
    if any(each.rule == UNREADABLE_FILE.name for each in findings):
        return 2
    return int(any(strict or each.severity == "error" for each in findings))


def summary(findings: Sequence[Finding]) -> str:
    errors = sum(each.severity == "error" for each in findings)
    counts = ((errors, "error"), (len(findings) - errors, "warning"))
    text = " and ".join(counted(*each) for each in counts if each[0]) or "No findings"
    fixable = sum(each.fixable for each in findings)
    return f"{text} ({fixable} fixable with config validate --fix)" if fixable else text


def print_text(findings: Iterable[Finding], err: bool = False) -> None:
    text_of = lru_cache(maxsize=1)(_text_of)  # The findings come file by file.
    line_of = lru_cache(maxsize=1)(TextFile.line)
    for finding in ordered(findings):
        label = click.style(
            f"{finding.severity}[{finding.rule}]", _COLOURS[finding.severity], bold=True
        )
        out = [f"{label}: {click.style(printable(finding.message), bold=True)}"]
        gutter = " " * len(str(finding.line or 0))
        if finding.path:
            out.append(f"{gutter}--> {printable(str(place_of(finding)))}")
            file = text_of(finding.path)
            line = line_of(file, finding.line) if file and finding.line else ""
            if shown := showable_part(line, finding):
                excerpt, caret = _excerpt(shown, finding.column or 1)
                excerpt += "..." if shown != line else ""
                out += [f"{finding.line} | {excerpt}", f"{gutter} | {' ' * caret}^"]
        joint = " Or" if finding.help.endswith("?") else ", or"
        fix = f"{joint} run config validate --fix" if finding.fixable else ""
        out.append(f"{gutter} {click.style('help', 'cyan')}: {printable(finding.help)}{fix}\n")
        click.echo("\n".join(out), err=err)


def as_json(finding: Finding) -> dict[str, Any]:
    names = ("rule", "severity", "variable", "message", "help", "path", "line", "column", "fixable")
    path = finding.path and short_path(finding.path)
    return {name: getattr(finding, name) for name in names} | {"path": path}


def print_json(findings: Iterable[Finding], **more: Any) -> None:
    click.echo(
        without_credentials(
            json.dumps({"findings": list(map(as_json, findings)), **more}, indent=2)
        )
    )


def print_github(findings: Iterable[Finding]) -> None:
    for finding in findings:
        path = finding.path and PurePath(short_path(finding.path)).as_posix()
        fields = {"file": path, "line": finding.line, "col": finding.column, "title": finding.rule}
        properties = ",".join(
            f"{name}={_escaped(str(text), ':,')}" for name, text in fields.items() if text
        )
        click.echo(
            f"::{finding.severity} {properties}::{_escaped(f'{finding.message}; {finding.help}')}"
        )


def print_sarif(findings: Sequence[Finding]) -> None:
    used = [RULES[name] for name in sorted({each.rule for each in findings})]
    descriptors = list(map(_sarif_rule, used))
    run = {
        "tool": {
            "driver": {"name": "numbaconf", "version": version("numbaconf"), "rules": descriptors}
        },
        "columnKind": "unicodeCodePoints",
        "results": list(map(_sarif_result, findings)),
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    click.echo(json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2))


def _sarif_rule(rule: Rule) -> dict[str, Any]:
    """Describe a rule with the four properties that GitHub requires."""
    return {
        "id": rule.name,
        "shortDescription": {"text": "".join(rule.why.partition(". ")[:2]).rstrip()},
        "fullDescription": {"text": rule.why},
        "help": {"text": rule.fix},
    }


def _sarif_result(finding: Finding) -> dict[str, Any]:
    # In a SARIF message, brackets make links and braces make placeholders.
    escapes = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})
    text = printable(f"{finding.message}; {finding.help}").translate(escapes)
    # GitHub rejects a whole upload in which one result has no location.
    path = PurePath(short_path(finding.path) if finding.path else "environment")
    uri = (
        Path(path).as_uri()
        if path.is_absolute()
        else quote(path.as_posix(), errors="surrogateescape")
    )
    region = {"startLine": finding.line or 1, "startColumn": finding.column or 1}
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": text},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
    }


def _escaped(text: str, also: str = "") -> str:
    return printable(text.translate({ord(char): f"%{ord(char):02X}" for char in f"%\r\n{also}"}))


def _text_of(path: Path) -> TextFile | None:
    with suppress(ConfigError):
        return TextFile.decode(path, read_bytes(path, MAX_SOURCE_BYTES) or b"", "replace")
    return None


def _excerpt(line: str, column: int) -> tuple[str, int]:
    """The part of a line around a column, made printable, and where that column is in it."""
    at = column - 1
    first = max(0, at - _EXCERPT)
    before = ("..." if first else "") + printable(line[first:at])
    return before + printable(line[at : at + _EXCERPT]), len(before)
