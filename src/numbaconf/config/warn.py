"""Findings as Python warnings."""

import linecache
import logging
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from numbaconf.checks.retired import RETIRED_NAME
from numbaconf.findings import ConfigWarning, Finding, printable
from numbaconf.loaders.secrets import showable_part

logger = logging.getLogger("numbaconf")

__warningregistry__: dict[Any, Any] = {}  # Python's own record of what this module has shown.
_retired: set[str | None] = set()  # The variables of the retired settings that have had a warning.


def warn_of(findings: Iterable[Finding]) -> None:
    """Give a warning for each. That of a retired name comes once, and never stops a program."""
    for finding in findings:
        if finding.rule != RETIRED_NAME.name:
            _warn(finding)
        elif finding.variable not in _retired:
            _retired.add(finding.variable)
            with suppress(ConfigWarning):
                _warn(finding)


def _warn(finding: Finding) -> None:
    """Python shows the user's own line as the warning's place, instead of one of ours."""
    path, text = str(finding.path or "<environment>"), str(replace(finding, path=None))
    line = finding.line or 0
    if finding.path and not (line and _is_showable(finding, path, line)):
        # Python would open the file, which may be a FIFO, and print the whole line raw.
        path = f"<{printable(path)}>"
    warnings.warn_explicit(text, ConfigWarning, path, line, "numbaconf", __warningregistry__)


def _is_showable(finding: Finding, path: str, number: int) -> bool:
    linecache.checkcache(path)
    line = linecache.getline(path, number).rstrip("\n")
    return (path + line).expandtabs().isprintable() and showable_part(line, finding) == line


def mention(findings: Iterable[Finding]) -> None:
    """Warn without ever raising: the work is done, and an exception would say that it failed."""
    for finding in findings:
        try:
            warn_of([finding])
        except ConfigWarning:
            logger.warning("%s", finding)
