"""Judges a file as a whole: its name, its profiles, and the comments that silence findings."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from numbaconf.checks.entries import when_merged
from numbaconf.checks.layer import Layer, merge
from numbaconf.findings import RULES, Finding, Impact, Place, Rule, quoted
from numbaconf.loaders.assignment import Form
from numbaconf.loaders.config_file import FILE_NAME, load_config
from numbaconf.loaders.text import TextFile
from numbaconf.schema.target import Target

MISNAMED_FILE = Rule(
    "misnamed-file",
    Impact.DOUBT,
    "A file's name is close to the one that Numba reads.",
    ".numba_config.yml",
    ".numba_config.yaml",
)
UNKNOWN_PROFILE = Rule(
    "unknown-profile",
    Impact.FATAL,
    "The chosen profile is in neither the project's file nor the user's.",
    "NUMBACONF_PROFILE=cj",
    "Choose a name from `profiles:`.",
)

_SILENCER = re.compile(r"#\s*numbaconf:\s*ignore\[([^]]*)\]")


@dataclass(frozen=True)
class CheckedFile:
    """A configuration file, with its top level and each profile judged on its own."""

    file: TextFile
    top: Layer
    profiles: dict[str, Layer]
    findings: list[Finding]

    @classmethod
    def check(cls, file: TextFile, target: Target, is_users: bool = False) -> "CheckedFile":
        document = load_config(file, Form.OWN_KEY if is_users else Form.KEY)
        top = Layer.check(document.assignments, "user file" if is_users else "project file", target)
        profiles = {
            name: Layer.check(assignments, f"profile {name}", target)
            for name, assignments in document.profiles.items()
        }
        found = [each for layer in (top, *profiles.values()) for each in layer.findings]
        return cls(file, top, profiles, document.findings + found)

    def combination_findings(self) -> list[Finding]:
        """Those of the file alone, under each profile in turn."""
        stacks = [[self.top], *([self.top, profile] for profile in self.profiles.values())]
        return [finding for stack in stacks for finding in when_merged.run(merge(stack))]


def misnamed(path: Path) -> Iterator[Finding]:
    if path.name != FILE_NAME and re.fullmatch(r"\.numba[-_.]?config(\.ya?ml(\.txt)?)?", path.name):
        message = f"Numba does not read a file called {path.name}"
        yield MISNAMED_FILE.found(message, f"rename it to {FILE_NAME}", place=Place(path))


def unknown_profile(name: str, known: Collection[str]) -> Finding:
    help = f"choose one of {', '.join(known)}" if known else "define it under profiles:"
    return UNKNOWN_PROFILE.found(f"there is no profile called {quoted(name)}", help)


def unsilenced(findings: Iterable[Finding], *files: TextFile) -> list[Finding]:
    """Drop those with `# numbaconf: ignore[rule]` on their line, or alone on the line above."""
    by_path = {file.path: file for file in files if "numbaconf:" in file.text}
    return [
        finding
        for finding in findings
        if finding.path not in by_path or not _is_silenced(finding, by_path[finding.path])
    ]


def _is_silenced(finding: Finding, file: TextFile) -> bool:
    if finding.line is None or RULES[finding.rule].ends_reading:
        return False
    above = file.lines[finding.line - 2].lstrip() if finding.line > 1 else ""
    comments = (_SILENCER.search(file.lines[finding.line - 1]), _SILENCER.match(above))
    return any(each and finding.rule in each[1].replace(",", " ").split() for each in comments)
