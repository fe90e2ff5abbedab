"""Which of a user's text may be shown. Any value but a known setting's may be a secret."""

import re
from functools import lru_cache

from numbaconf.findings import Finding, without_credentials
from numbaconf.loaders.assignment import NAME
from numbaconf.schema.modules import option_setting
from numbaconf.schema.registry import SETTINGS, find_setting

# A name in our families, or any variable that is given a value as dotenv, a shell or YAML does it.
_VARIABLE = rf"""\b{NAME}|\b[A-Z][A-Z0-9_]++(?==|["']?: |["']\] ?=)"""
_SELECTORS = ("NUMBACONF_FILE", "NUMBACONF_PROFILE", "NUMBACONF_ENV_FILE", "NUMBACONF_WHEN")


@lru_cache(maxsize=1)  # One long line may have many findings.
def has_other_variables(text: str) -> bool:
    """Whether the text names a variable that is no setting."""
    names = (match[0] for match in re.finditer(_VARIABLE, text))
    return not all(name in _SELECTORS or find_setting(name) for name in names)


def may_hold_a_secret(text: str) -> bool:
    """Whether the text names such a variable, or has a URL with credentials."""
    return has_other_variables(text) or without_credentials(text) != text


def showable_part(line: str, finding: Finding) -> str:
    """As much of a finding's own line as may be shown, from its start. That may be nothing."""
    if finding.variable is None:  # Nothing says what such a line holds, except its file's type.
        is_yaml = finding.path is not None and finding.path.suffix in (".yaml", ".yml")
        return line if is_yaml and not may_hold_a_secret(line) else ""
    if finding.variable in SETTINGS or option_setting(finding.variable):
        return "" if may_hold_a_secret(line) else line
    at = (finding.column or 1) - 1  # An unknown name starts here, and its value follows.
    name = re.compile(r"[\w.-]*").match(line, at)
    is_first = at < 200 and not may_hold_a_secret(line[:at])
    return line[: name.end()] if name and finding.column and is_first else ""
