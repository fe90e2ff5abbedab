"""What `[tool.numbaconf]` in pyproject.toml means for a check of a repository."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from numbaconf.checks.registry import all_rules
from numbaconf.checks.retired import RETIRED_RULES, retired_in_list
from numbaconf.checks.unknown_names import is_about_own_variable
from numbaconf.config.pyproject import OptionsError as OptionsError
from numbaconf.config.pyproject import find_table
from numbaconf.config.sources import Search, search_path, working_directory
from numbaconf.config.warn import mention
from numbaconf.findings import RULES, Finding
from numbaconf.loaders.text import TextFile, read_bytes
from numbaconf.schema.kinds import nearest
from numbaconf.schema.target import Target


@dataclass(frozen=True)
class Options:
    root: str
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    own_variables: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()

    @classmethod
    def for_path(cls, path: Path) -> "Options":
        """Read the options of the nearest pyproject.toml that has any, at or above the path."""
        path = Path(os.path.abspath(path))
        folders = search_path(str(path if path.is_dir() else path.parent))
        if path.is_relative_to(os.getcwd()):
            folders.append(os.getcwd())  # Outside a project, the search does not climb.
        table = find_table(folders, Search(os.environ, working_directory()).trust)
        mention(table.untrusted)
        lists, root = table.lists, os.path.dirname(table.path) or folders[0]
        try:
            _check_rule_names(lists["ignore"])
            targets = tuple(map(Target.named, lists["numba"]))
        except ValueError as error:
            raise OptionsError(f"{table.path}: {error}") from None
        return cls(root, lists["ignore"], lists["exclude"], lists["own-variables"], targets)

    def targets_unless(self, chosen: tuple[Target, ...]) -> tuple[Target, ...]:
        return chosen or self.targets or (Target.named(None),)

    def findings(self) -> Iterator[Finding]:
        """Report each retired rule that the table still ignores."""
        path = Path(self.root, "pyproject.toml")
        for rule in RETIRED_RULES.keys() & self.ignore:
            yield retired_in_list(rule, TextFile.decode(path, read_bytes(path) or b""))

    def silences(self, finding: Finding) -> bool:
        if finding.rule in self.ignore:
            return not RULES[finding.rule].ends_reading
        return is_about_own_variable(finding, self.own_variables)


def _check_rule_names(names: tuple[str, ...]) -> None:
    for name in names:
        if name not in all_rules() and name not in RETIRED_RULES:
            meant = nearest(name, all_rules())
            hint = f"; did you mean {meant}?" if meant else ""
            raise ValueError(f"{name!r} is not a rule{hint}")
