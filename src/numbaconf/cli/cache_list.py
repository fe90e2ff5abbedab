"""What `config cache record` and `warm` share: where a list is, and how its lines are reported."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import click

from numbaconf.cli.options import file_to_edit
from numbaconf.cli.terminal import note
from numbaconf.config.sources import Sources
from numbaconf.config.trust import Untrusted
from numbaconf.findings import ConfigError, quoted, short_path
from numbaconf.warming.list_file import FILE_NAME, SignatureList
from numbaconf.warming.syntax import is_dotted

_MOST_SHOWN = 20


def projects_list(sources: Sources) -> Path:
    """The list beside the project's file, or else here. Raises `ConfigError` if a stranger's."""
    path = file_to_edit(sources).with_name(FILE_NAME)
    try:
        sources.trust.read_found(str(path), [str(path.parent)])
    except Untrusted as error:
        raise ConfigError([replace(error.finding, severity="error")]) from None
    return path


def packages_list(package: str) -> Path:
    """The list that an installed package ships. The package itself is not imported."""
    try:
        spec = find_spec(package) if is_dotted(package) else None
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        raise click.UsageError(f"no package {quoted(package)} is installed")
    paths = (Path(each, FILE_NAME) for each in spec.submodule_search_locations or ())
    if path := next(filter(Path.exists, paths), None):
        return path
    raise click.UsageError(
        f"{package} ships no {FILE_NAME}; `config cache record -- COMMAND` lists what you use of it"
    )


def note_conflict(path: Path, signatures: SignatureList) -> None:
    if signatures.conflict:
        place = f"{short_path(path)}:{signatures.conflict}"
        note(f"{place}: warning: this is a merge conflict, and the lines of both sides count")


def note_some(texts: Iterable[str], is_whole: bool) -> None:
    """Print lines, but only the first few unless the whole is asked for."""
    lines = [*texts]
    for line in lines if is_whole else lines[:_MOST_SHOWN]:
        note(line)
    if not is_whole and (rest := lines[_MOST_SHOWN:]):
        note(f"... and {len(rest):,} more, which --verbose shows.")
