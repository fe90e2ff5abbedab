"""Finds the variables that a project reads for itself, so that they are not called mistakes."""

import re

from numbaconf.checks.unknown_names import UNKNOWN_ATTRIBUTE, UNKNOWN_VARIABLE, likely_setting
from numbaconf.findings import Finding
from numbaconf.schema.mistaken_names import mistake_in

_LOOKED_UP = re.compile(
    rb"""(?:environ\.get|getenv|readenv)\(\s*["'](\w+)|environ\[["'](\w+)["']\](?!\s*=[^=])"""
)
_EXPANDED = re.compile(rb"(?:\$[{(]?|%|env[.:]|matrix\.)((?:NUMBA|CUDA)_\w+)\b(?!\s*=[^=])")
_ATTRIBUTE_READ = re.compile(rb"config\.([A-Za-z_]+)\b(?!\s*=[^=])")


class OwnNames:
    def __init__(self) -> None:
        self._looked_up: set[str] = set()
        self._mentioned: set[str] = set()  # Perhaps only to be printed.

    @staticmethod
    def may_learn_from(data: bytes) -> bool:
        return b"NUMBA_" in data or b"CUDA_" in data or (b"numba" in data and b"config." in data)

    def learn_from(self, data: bytes) -> None:
        if b"NUMBA_" in data or b"CUDA_" in data:
            self._looked_up.update(b"".join(each).decode() for each in _LOOKED_UP.findall(data))
            self._mentioned.update(each.decode() for each in _EXPANDED.findall(data))
        if b"numba" in data:
            self._mentioned.update(
                f"NUMBA_{each.decode()}" for each in _ATTRIBUTE_READ.findall(data)
            )

    def is_read_on_config(self, attribute: str) -> bool:
        return f"NUMBA_{attribute}" in self._mentioned

    def explain(self, finding: Finding) -> bool:
        name = finding.variable or ""
        if finding.rule == UNKNOWN_VARIABLE.name and name in self._looked_up:
            return True
        is_unknown = finding.rule in (UNKNOWN_VARIABLE.name, UNKNOWN_ATTRIBUTE.name)
        return (
            is_unknown
            and name in self._mentioned
            and not (mistake_in(name) or likely_setting(name))
        )
