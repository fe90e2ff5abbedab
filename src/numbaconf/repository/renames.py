"""Lets `--fix` rename a misspelt attribute of `numba.config` everywhere, or nowhere.

While it is misspelt, no assignment has any effect. Renaming the one that turns a setting on, and
not the one that turns it off again, would leave it on for good.
"""

from collections.abc import Callable
from dataclasses import replace

from numbaconf.checks.names import identify
from numbaconf.checks.unknown_names import UNKNOWN_ATTRIBUTE, variable_for
from numbaconf.findings import Finding, Place, place_of
from numbaconf.loaders.assignment import Assignment, Form


class Renames:
    def __init__(self) -> None:
        self._misspelt: list[tuple[str, str, Place]] = []  # Each with the variable that it means.

    def note(self, assignments: list[Assignment]) -> None:
        self._misspelt += (
            (variable_for(each), each.name, each.name_place)
            for each in assignments
            if each.form is Form.ATTRIBUTE and not identify(each)
        )

    def whole_or_none(
        self, findings: list[Finding], is_read: Callable[[str], bool]
    ) -> list[Finding]:
        """Withdraw the repairs of a misspelt attribute, unless all its uses can be repaired."""
        repaired = {place_of(each) for each in findings if each.edit}
        stuck = {
            variable
            for variable, name, place in self._misspelt
            if place not in repaired or is_read(name)
        }
        return [
            replace(each, edit=None, help=f"{each.help} Change all its uses together.")
            if each.edit and each.rule == UNKNOWN_ATTRIBUTE.name and each.variable in stuck
            else each
            for each in findings
        ]
