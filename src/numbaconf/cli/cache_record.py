"""`config cache record`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from numbaconf.cli.cache_list import note_some, projects_list
from numbaconf.cli.options import gather, source_options
from numbaconf.cli.run import exit_if_it_cannot_start, exit_with
from numbaconf.cli.terminal import counted, note
from numbaconf.config.sources import ENV_FILE, FILE, PROFILE
from numbaconf.findings import short_path
from numbaconf.tracing.log import Event, read_events
from numbaconf.tracing.supervised import run_folder, run_supervised
from numbaconf.warming.list_file import FILE_NAME, SignatureList, change_list, read_list
from numbaconf.warming.recorder import RECORD, ROOT
from numbaconf.warming.syntax import Folder, Line, Step, parse

_NO_NUMBA = (
    "No process was seen to import Numba. Only a Python that has numbaconf installed, and is "
    "started without -S, can be recorded."
)


@click.command(context_settings={"allow_interspersed_args": False})
@source_options
@click.option(
    "--package",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="FOLDER",
    help="List only the functions of the package in this folder, in a file for it to ship.",
)
@click.option("--verbose", "-v", is_flag=True, help="Name every function that cannot be listed.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def record(command: tuple[str, ...], package: Path | None, verbose: bool, **selection: Any) -> None:
    """Run COMMAND, and add what it compiled or loaded to the list that warm compiles.

    The list is numba_signatures.txt, beside the project's file. Child processes count too. It only
    adds lines, so you can record several commands. The exit status is the command's.
    """
    sources = gather(**selection)
    path = package / FILE_NAME if package else projects_list(sources)
    before = read_list(path) or SignatureList()  # If it is unusable, say so before a long run.
    chosen = {n: sources.environ[n] for n in (FILE, PROFILE, ENV_FILE) if n in sources.environ}
    with run_folder() as folder, exit_if_it_cannot_start(command):
        (inbox := folder / "events").mkdir()
        (inbox / ROOT).write_bytes(os.fsencode(path.parent.resolve()))
        ending = run_supervised(command, {**chosen, RECORD: str(inbox)}, folder)
        events = read_events(str(inbox))

    items = {parse(text) for text in {each["text"] for each in events["line"]}}
    notes = [*_notes(events["unlisted"], "is not listed", package)]
    notes += _notes(events["may miss"], "may be compiled even after warm", package)
    note_some(notes if events["numba"] else [_NO_NUMBA], verbose)
    if package:
        items = {*_of_package(items, _name_of(package))}
    lines = {each for each in items if isinstance(each, Line)}
    if lines:
        change_list(path, lambda signatures: signatures.add(items))
    new = len(lines - before.lines.keys())
    note(f"Recorded {counted(len(lines), 'line')}, {new:,} of them new, in {short_path(path)}.")
    exit_with(ending.status)


def _notes(events: list[Event], what: str, package: Path | None) -> Iterator[str]:
    for (path, line), name, reason in sorted(
        {(tuple(each["place"]), each["name"], each["reason"]) for each in events}
    ):
        if not package or Path(path).resolve().is_relative_to(package):
            yield f"{short_path(Path(path))}:{line}: {name} {what}: {reason}"


def _name_of(package: Path) -> str:
    is_inner = (package.parent / "__init__.py").exists()
    return f"{_name_of(package.parent)}.{package.name}" if is_inner else package.name


def _of_package(items: Iterable[Line | Folder], package: str) -> Iterator[Line]:
    """The lines that name nothing outside a package, since its users may have nothing else."""

    def is_inside(step: Step) -> bool:
        return all(
            f"{each.name}.".startswith(f"{package}.") and not each.is_a_script
            for each in step.modules()
        )

    for item in items:
        if isinstance(item, Line) and is_inside(item.step):
            yield item._replace(after=tuple(filter(is_inside, item.after)))
