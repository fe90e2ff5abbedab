"""Makes the repairs that findings carry, and proves each by reading the result back."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from numbaconf.checks.retired import RETIRED_RULES
from numbaconf.findings import ConfigError, Edit, Finding
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.config_file import load_config
from numbaconf.loaders.format import ANY_SCRIPT, format_of
from numbaconf.loaders.formats.dotenv_file import DOTENV
from numbaconf.loaders.text import TextFile
from numbaconf.repository.edits import CannotEdit, spliced

Reader = Callable[[TextFile], list[Assignment]]


def edits_by_file(findings: Iterable[Finding]) -> dict[Path, set[Edit]]:
    """Group the findings' repairs by file. A file with two names is listed under the first."""
    edits, names = defaultdict(set), dict[Path, Path]()
    for finding in findings:
        if finding.path and finding.edit:
            edits[names.setdefault(finding.path.resolve(), finding.path)].add(finding.edit)
    return edits


def fixed(path: Path, edits: Collection[Edit], data: bytes) -> TextFile:
    """Return the repaired file. Raises `CannotEdit` unless it reads back just as intended."""
    file = TextFile.decode(path, data, "surrogateescape")
    if any(edit.checked != hash(file.text) for edit in edits):
        raise CannotEdit(path, "it has changed since it was checked")
    result = spliced(file, edits)
    # --config and --env-file take a file of any name, so the name may not tell its reader.
    readers = (_read_config, (format_of(path.name, data) or ANY_SCRIPT).read, DOTENV.read)
    for read in readers:
        with suppress(ConfigError):
            if (intended := _intended(read(file), edits)) is not None:
                if [(each.name, each.written) for each in read(result)] == intended:
                    return result
                break
    raise CannotEdit(path, "the repairs would not read back as intended; make them by hand")


def _read_config(file: TextFile) -> list[Assignment]:
    document = load_config(file, Form.KEY)
    return [each for part in (document.assignments, *document.profiles.values()) for each in part]


def _intended(before: list[Assignment], edits: Collection[Edit]) -> list[tuple[str, object]] | None:
    """List the names and values that the file should have after the edits.

    Returns `None` if an edit matches none of the assignments.
    """
    by_span = {
        (edit.start, edit.end): edit.reads_as for edit in edits if edit.removes not in RETIRED_RULES
    }
    removals = [(edit.start, edit.end) for edit in edits if edit.removes]
    unused, intended = set(by_span), list[tuple[str, object]]()
    for each in before:
        if around := {span for span in removals if span[0] <= each.name_at < span[1]}:
            unused -= around
            continue
        name_span = (each.name_at, each.name_at + len(each.name))
        value_span = each.value_span or (-1, -1)
        intended.append((by_span.get(name_span, each.name), by_span.get(value_span, each.written)))
        if not each.is_read_back:
            unused -= {name_span, value_span}
    return None if unused else intended
