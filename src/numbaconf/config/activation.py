"""Whether a configuration asks to be applied as soon as Numba is imported."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from numbaconf.checks.files import unsilenced
from numbaconf.checks.unknown_names import unknown_name
from numbaconf.config.exports import RECORD
from numbaconf.config.sources import FILE, PROFILE, Sources
from numbaconf.findings import Finding, short_path
from numbaconf.loaders.assignment import Assignment
from numbaconf.loaders.config_file import Document, document_in
from numbaconf.schema.kinds import Flag, Invalid
from numbaconf.schema.registry import OWN_SECTIONS, SETTINGS

ACTIVATE = "NUMBACONF_ACTIVATE"

# A CUDA_* variable reaches CUDA without us, and so asks for nothing.
_OURS = (name for name, each in SETTINGS.items() if each.activates and each.reader == "numbaconf")
_SELECTORS = (PROFILE, FILE, *_OURS)


class Activation(NamedTuple):
    is_on: bool
    reason: str
    is_strict: bool = False  # Whether a configuration that cannot be used fails the import.


def activation(sources: Sources, environ: Mapping[str, str]) -> Activation:
    """Decide whether a process with these sources and this environment applies them, and why."""
    switch = _switch(sources.environ.get(ACTIVATE, ""))
    if switch is False:
        return Activation(False, f"{ACTIVATE} is off")
    if environ.get(RECORD):  # Never strict, so that a half-saved file cannot kill a worker.
        return Activation(True, "a parent process applied a configuration")
    if switch:
        return Activation(True, f"{ACTIVATE} is on", is_strict=True)
    in_files = _in_file(sources.project_file, sources) or _in_file(sources.user_file, sources)
    if in_files and in_files.is_on:
        return in_files
    if selector := next(
        (name for name in _SELECTORS if sources.environ.get(name, "").strip()), None
    ):
        return Activation(True, f"{selector} is set")
    if sources.untrusted and not in_files:
        return Activation(False, sources.untrusted[0].message)
    return in_files or Activation(
        False, "no file here asks for it, as `config set activate true` would"
    )


def _switch(text: str) -> bool | None:
    with suppress(Invalid):
        return Flag().parse(text) if text.strip() else None
    return True  # So that the value gets its finding.


def bare_headings(sources: Sources) -> Iterator[Finding]:
    """Find lines such as `cache: all`, which were meant to ask for us and do not."""
    if _switch(sources.environ.get(ACTIVATE, "")) is False:
        return
    for path in (sources.user_file, sources.project_file):
        document = _document(path, sources)
        for each in document.assignments if document and document.activates is None else ():
            if each.file and _suits_first_setting(each) and (finding := unknown_name(each)):
                help = f"{finding.help}; meanwhile, it does nothing"
                yield from unsilenced([replace(finding, severity="warning", help=help)], each.file)


def _suits_first_setting(assignment: Assignment) -> bool:
    """Whether a section is given a value that suits its first setting, as in `cache: all`."""
    heading = assignment.name.lower()
    if assignment.section or heading not in OWN_SECTIONS:
        return False
    first = next(each for each in SETTINGS.values() if each.section == heading)
    with suppress(Invalid):
        return first.kind.parse_object(assignment.written) is not None
    return False


def _in_file(path: str | None, sources: Sources) -> Activation | None:
    document = _document(path, sources)
    if not path or document is None or document.activates is None:
        return None
    says = "asks for it" if document.activates else "has activate: false"
    return Activation(document.activates, f"{short_path(Path(path))} {says}", document.activates)


def _document(path: str | None, sources: Sources) -> Document | None:
    data = sources.files.get(path or "")
    return document_in(path, data) if path and isinstance(data, bytes) else None
