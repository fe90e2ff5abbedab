"""`config validate`."""

import difflib
import os
import sys
from pathlib import Path
from typing import Any

import click

from numbaconf.checks.files import misnamed
from numbaconf.cli import report
from numbaconf.cli.options import EXISTING_FILE, format_option, gather, numba_option, source_options
from numbaconf.cli.terminal import counted, note, progress
from numbaconf.config.resolve import resolve
from numbaconf.findings import Finding, printable, short_path
from numbaconf.loaders.text import TextFile, read_bytes
from numbaconf.repository.edits import fixes, save
from numbaconf.repository.options import Options, OptionsError
from numbaconf.repository.scan import MachineCheck, Scan
from numbaconf.schema.target import Target


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@source_options
@numba_option(multiple=True)
@click.option(
    "--machine", type=EXISTING_FILE, help="Also check against a config doctor --save file."
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Repair the findings that have one clear meaning.")
@click.option("--diff", "preview", is_flag=True, help="Print what --fix would change, and stop.")
@format_option("text", "json", "github", "sarif")
def validate(
    paths: tuple[Path, ...],
    numba: tuple[Target, ...],
    machine: Path | None,
    strict: bool,
    fix: bool,
    preview: bool,
    format: str,
    **selection: Any,
) -> None:
    """Check the files and the environment that apply here.

    With PATHS, check those files and folders instead, and ignore the environment.
    """
    on_machine, its_numba = _described(machine) if machine else (lambda entries: (), ())

    def check() -> tuple[list[Finding], str]:
        try:
            if paths:
                return _check_paths(paths, numba or its_numba, on_machine, selection)
            return _check_here(numba or its_numba, on_machine, selection)
        except OptionsError as error:
            raise click.UsageError(printable(str(error))) from None

    findings, scope = check()
    if preview:
        for before, after in fixes(findings):
            _print_diff(before, after)
        note(f"{report.summary(findings)} in {scope}.")
        raise SystemExit(report.exit_status(findings, strict))
    if fix and (repaired := sum(each.fixable for each in findings)):
        for _, after in fixes(findings):
            save(after)
        note(f"Fixed {counted(repaired, 'finding')}.")
        findings, scope = check()

    if format == "text":
        report.print_text(findings)
        click.echo(printable(f"{report.summary(findings)} in {scope}."))
    else:
        printers = {
            "json": report.print_json,
            "github": report.print_github,
            "sarif": report.print_sarif,
        }
        printers[format](findings)
    raise SystemExit(report.exit_status(findings, strict))


def _check_paths(
    paths: tuple[Path, ...],
    targets: tuple[Target, ...],
    on_machine: MachineCheck,
    selection: dict[str, Any],
) -> tuple[list[Finding], str]:
    named = filter(None, (selection["config"], selection["env_file"]))
    with progress() as tick:
        scan = Scan(targets, selection["profile"], on_machine, tick)
        findings = scan.run([*paths, *named])
    for skipped in scan.skipped:
        note(f"skipped {skipped}")
    return report.ordered(findings), counted(scan.files_checked, "file")


def _check_here(
    targets: tuple[Target, ...], on_machine: MachineCheck, selection: dict[str, Any]
) -> tuple[list[Finding], str]:
    sources = gather(**selection)
    options = Options.for_path(Path(sources.directory))
    others = (
        path
        for path in Path(sources.directory).glob(".numba*")
        if str(path) != sources.project_file
    )
    findings = [finding for path in others for finding in misnamed(path)]
    for target in options.targets_unless(targets):
        config = resolve(sources, target, strict=True)
        findings += (
            *config.findings,
            *config.profile_findings(),
            *on_machine(config.entries),
        )
    files = [
        short_path(Path(path)) for path, contents in sources.files.items() if contents is not None
    ]
    scope = (
        f"{', '.join(files)} and the environment"
        if files
        else "the environment (no file applies here)"
    )
    return report.ordered(each for each in findings if not options.silences(each)), scope


def _described(path: Path) -> tuple[MachineCheck, tuple[Target, ...]]:
    from numbaconf.checks.host.trial import Trial
    from numbaconf.machine.description import Machine

    try:
        machine = Machine.from_json(TextFile.decode(path, read_bytes(path) or b"").text)
        targets = (Target.named(machine.release),) if machine.release else ()
    except ValueError as error:
        raise click.BadParameter(printable(f"{path}: {error}"), param_hint="--machine") from None
    return lambda entries: Trial(entries, machine).findings(), targets


def _print_diff(before: TextFile, after: TextFile) -> None:
    """Into a pipe, an exact patch; to a terminal, with control characters escaped."""
    name = os.fsencode(short_path(before.path))
    old, new = (each.encode().splitlines(keepends=True) for each in (before, after))
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name):
        if sys.stdout.isatty():
            text = line.decode(errors="replace").rstrip()
            click.secho(printable(text), fg={"+": "green", "-": "red"}.get(text[:1]))
        else:
            click.echo(
                line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n",
                nl=False,
            )
