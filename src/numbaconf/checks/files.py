"""Judges a file as a whole: its name, its profiles, and the comments that silence findings."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from numbaconf.checks.bindings import when_merged
from numbaconf.checks.names import MISREAD_KEY
from numbaconf.checks.overlay import Overlay, merge
from numbaconf.checks.unknown_names import likely_setting
from numbaconf.checks.values import MISREAD_VALUE
from numbaconf.findings import RULES, Finding, Impact, Place, Rule, any_ends_reading, quoted
from numbaconf.loaders.assignment import Form
from numbaconf.loaders.config_file import FILE_NAME, load_config
from numbaconf.loaders.text import TextFile
from numbaconf.schema.mistaken_names import mistake_in
from numbaconf.schema.registry import SECTIONS
from numbaconf.schema.target import Target

if TYPE_CHECKING:
    from numbaconf.schema.conditions import Condition

MISNAMED_FILE = Rule(
    "misnamed-file",
    Impact.DOUBT,
    "A file's name is close to the one that Numba reads.",
    ".numba_config.yml",
    ".numba_config.yaml",
)
UNTRUSTED_PATH = Rule(
    "untrusted-path",
    Impact.DOUBT,
    "Another user could have chosen what is in a file that the search found, or in a folder that "
    "a file names. Settings can name code to load, so it is not used.",
    "A `.numba_config.yaml` that someone else has left in `/tmp`.",
    "If you trust its owner, list it in NUMBACONF_TRUST, or under `trust:` in your own file.",
)
MISPLACED_SETTING = Rule(
    "misplaced-setting",
    Impact.DOUBT,
    "`[tool.numbaconf]` in pyproject.toml has a setting. That table holds only the options of "
    "`config validate`, so the setting does nothing.",
    "`boundscheck = true` under `[tool.numbaconf]`.",
    "Move it to `.numba_config.yaml`.",
)
UNKNOWN_PROFILE = Rule(
    "unknown-profile",
    Impact.FATAL,
    "The chosen profile is in neither the project's file nor the user's.",
    "NUMBACONF_PROFILE=cj",
    "Choose a name from `profiles:`.",
)
BYTE_ORDER_MARK = Rule(
    "byte-order-mark",
    Impact.DOUBT,
    "The file starts with a UTF-8 byte order mark. On Windows, stock Numba opens it in the "
    "system's code page, and takes the mark for text. Only `config validate` reports it.",
    'A file saved as "UTF-8 with BOM".',
    "Save it as plain UTF-8.",
)

_SILENCER = re.compile(r"#\s*numbaconf:\s*ignore\[([^][]*)\]")
_KEY = r"""(?m)^([ \t]*)[{"'-]* ?([\w.-]+)["']?[ \t]*[:=]"""


class CheckedFile(NamedTuple):
    """A configuration file, with its top level and each profile judged on its own."""

    file: TextFile
    top: Overlay
    profiles: dict[str, Overlay]
    findings: list[Finding]
    conditions: "dict[str, Condition]"

    @classmethod
    def check(
        cls, file: TextFile, target: Target, is_users: bool = False, is_extended: bool = False
    ) -> "CheckedFile":
        document = load_config(file, Form.OWN_KEY if is_users or is_extended else Form.KEY)
        source = "extended file" if is_extended else "user file" if is_users else "project file"
        top = Overlay.check(document.assignments, source, target)
        found = list(map(_though_applied, top.findings) if document.activates else top.findings)
        profiles = {}
        for name, assignments in document.profiles.items():
            judged = profiles[name] = Overlay.check(assignments, f"profile {name}", target)
            # A profile that is meant for other releases is judged by one of those.
            condition = document.conditions.get(name)
            if condition and (meant := condition.target_near(target)) != target:
                judged = Overlay.check(assignments, judged.source, meant)
            found += judged.findings
        return cls(file, top, profiles, document.findings + found, document.conditions)


def is_about_stock_numba(finding: Finding) -> bool:
    """Whether the fault shows only where Numba reads the file for itself."""
    return finding.rule in (MISREAD_KEY.name, MISREAD_VALUE.name, BYTE_ORDER_MARK.name)


def _though_applied(finding: Finding) -> Finding:
    """Reword a finding of an activated file, which does mean what its author meant."""
    if not is_about_stock_numba(finding):
        return finding
    message = f"numbaconf applies this as meant, but without it {finding.message}"
    return replace(finding, severity="warning", message=message)


def combination_findings(files: Sequence[CheckedFile]) -> list[Finding]:
    """The clashes in a stack of files, with no profile and then under each in turn."""
    tops, names = [each.top for each in files], {name: 0 for it in files for name in it.profiles}
    stacks = [tops, *([*tops, *profile_in(files, name)] for name in names)]
    return [finding for stack in stacks for finding in when_merged.run(merge(stack))]


def profile_in(files: Iterable[CheckedFile], name: str) -> list[Overlay]:
    """What each of the files has under one profile's name."""
    return [each.profiles[name] for each in files if name in each.profiles]


def misnamed(path: Path) -> Iterator[Finding]:
    name = path.name.lower()
    if path.name != FILE_NAME and re.fullmatch(r"\.numba[-_.]?config(\.ya?ml(\.txt)?)?", name):
        message = f"Numba does not read a file called {path.name}"
        message += " on Linux" if name == FILE_NAME else ""
        yield MISNAMED_FILE.found(message, f"rename it to {FILE_NAME}", place=Place(path))


def looks_like_configuration(path: Path, data: bytes) -> bool:
    """By its name, or because at least a third of its first keys are close to ours."""
    if "numba" in path.name.lower() and "conf" in path.name.lower():
        return True
    text = data[:10_000].replace(b"\0", b"").decode("utf-8-sig", "ignore")
    is_yaml = path.suffix in (".yaml", ".yml")
    keys = [key.groups() for key in islice(re.finditer(_KEY, text), 100)]
    keys = [(indent, key) for indent, key in keys if key not in ("extends", "when")]  # Anyone's.
    if not keys or (not is_yaml and "\n\t" in text):  # Such as a Makefile's targets.
        return is_yaml

    def is_ours(indent: str, key: str) -> bool:
        if key.startswith(("NUMBA_", "CUDA_")) and (indent or not is_yaml):
            return False  # A variable, as other tools' files have them.
        variable = f"NUMBA_{key.upper().removeprefix('NUMBA_')}"
        is_heading = not indent and key.lower() in ("profiles", "modules", *SECTIONS)
        return is_heading or bool(likely_setting(variable, is_sure=False) or mistake_in(variable))

    return 3 * sum(is_ours(*key) for key in keys) >= len(keys)


def byte_order_mark(file: TextFile) -> Iterator[Finding]:
    """What the mark does in code page 1252, wherever the check is made."""
    if not file.has_bom or load_config(file, Form.KEY).activates:
        return
    as_read = load_config(TextFile(file.path, f"\xef\xbb\xbf{file.text}"), Form.KEY)
    if any_ends_reading(as_read.findings):
        outcome = "fails on import"
    elif not file.text.lstrip(" ").startswith("#"):
        outcome = "loses the first key"
    else:
        return  # A comment with a colon in it becomes a key that nothing reads.
    message = f"the file starts with a byte order mark, so on Windows stock Numba {outcome}"
    yield BYTE_ORDER_MARK.found(message, "save it as UTF-8 without a BOM", place=file.place(0))


def unknown_profile(name: str, known: Collection[str]) -> Finding:
    help = f"choose one of {', '.join(islice(known, 20))}" if known else "define it under profiles:"
    return UNKNOWN_PROFILE.found(f"there is no profile called {quoted(name)}", help)


def unsilenced(findings: Iterable[Finding], *files: TextFile) -> list[Finding]:
    """Drop those with `# numbaconf: ignore[rule]` on their line, or alone on the line above."""
    silenced = {file.path: cache(partial(_silenced_on, file)) for file in files}
    return [
        finding
        for finding in findings
        if finding.path not in silenced
        or finding.line is None
        or finding.rule not in silenced[finding.path](finding.line)
        or RULES[finding.rule].ends_reading
    ]


def _silenced_on(file: TextFile, line: int) -> set[str]:
    comments = (_SILENCER.search(file.line(line)), _SILENCER.match(file.line(line - 1).lstrip()))
    return {rule for each in comments if each for rule in each[1].replace(",", " ").split()}
