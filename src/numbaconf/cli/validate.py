"""`config validate`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from numbaconf.checks.bindings import LEFT_TO_NUMBA, Bindings, asks_for_us
from numbaconf.checks.files import byte_order_mark, misnamed, unsilenced
from numbaconf.checks.retired import retired_in_comments
from numbaconf.cli import report
from numbaconf.cli.options import (
    EXISTING_FILE,
    described_machine,
    format_option,
    gather,
    numba_option,
    source_options,
)
from numbaconf.cli.terminal import counted, note, progress
from numbaconf.config.paths import masked
from numbaconf.config.resolve import resolve
from numbaconf.findings import ConfigError, Finding, printable, short_path
from numbaconf.loaders.text import MAX_SOURCE_BYTES, read_bytes
from numbaconf.repository.edits import CannotEdit, rewrite
from numbaconf.repository.fixes import edits_by_file, fixed
from numbaconf.repository.options import Options, OptionsError
from numbaconf.repository.patch import Withheld, patch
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

    With PATHS, check those files and folders instead, and ignore the environment. Apart from the
    default release, the result then does not depend on the machine. --numba may be repeated.

    The JSON has findings, each with rule, severity, variable, message, help, path, line, column and
    fixable. Positions count from 1, and are null for the environment.

    The patch from --diff has no context in a file that may hold a secret, so apply it with patch
    -p0 or git apply -p0 --unidiff-zero. If a repaired line also sets another variable, its file is
    named and left out.
    """
    on_machine, its_numba = _described(machine) if machine else (lambda bindings: (), ())

    def check() -> tuple[list[Finding], str]:
        try:
            if paths:
                return _check_paths(paths, numba or its_numba, on_machine, selection)
            return _check_here(numba or its_numba, on_machine, selection)
        except OptionsError as error:
            raise click.UsageError(printable(str(error))) from None
        except ConfigError as error:
            return list(error.findings), "the options"

    findings, scope = check()
    if preview:
        _preview(findings)
        note(f"{report.summary(findings)} in {scope}.")
        raise SystemExit(report.exit_status(findings, strict))
    if fix and any(each.fixable for each in findings):
        note(f"Fixed {counted(_repair(findings), 'finding')}.")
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
    with progress() as tick:
        scan = Scan(targets, selection["profile"], on_machine, tick)
        findings = scan.run(paths, selection["config"], selection["env_file"])
    for line in scan.unchecked:
        note(line)
    scope = counted(scan.files_checked, "file")
    if scan.unchecked:
        scope += f"; {len(scan.unchecked):,} more could not be fully checked"
    return report.ordered(findings), scope


def _check_here(
    targets: tuple[Target, ...], on_machine: MachineCheck, selection: dict[str, Any]
) -> tuple[list[Finding], str]:
    sources = gather(**selection)
    options = Options.for_path(Path(sources.directory))
    others = (
        path for path in Path(sources.directory).glob(".[Nn]*") if str(path) != sources.project_file
    )
    findings = [finding for path in others for finding in misnamed(path)]
    findings += options.findings()
    for target in options.targets_unless(targets):
        config = resolve(sources, target, strict=True)
        findings += (
            *config.findings,
            *config.profile_findings(),
            *masked(on_machine(config.bindings), config.written, sources),
        )
        for file in (each.file for each in config.documents):
            findings += unsilenced(retired_in_comments(file), file)
            if str(file.path) == sources.project_file != sources.user_file:
                findings += unsilenced(byte_order_mark(file), file)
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

    machine = described_machine(path)
    targets = (Target.named(machine.release),) if machine.release else ()

    def check(bindings: Bindings) -> list[Finding]:
        in_effect = bindings if asks_for_us(bindings) else {**bindings, **LEFT_TO_NUMBA}
        return Trial(in_effect, machine).findings()

    return check, targets


def _repair(findings: list[Finding]) -> int:
    """Returns the number of repairs made."""
    repairs = 0
    for path, edits in edits_by_file(findings).items():
        with _naming_a_refusal(path):
            rewrite(path, partial(fixed, path, edits))
            repairs += len(edits)
    return repairs


def _preview(findings: list[Finding]) -> None:
    for path, edits in edits_by_file(findings).items():
        lines: list[bytes] = []
        with _naming_a_refusal(path):
            before = read_bytes(path, MAX_SOURCE_BYTES) or b""
            lines += patch(before, fixed(path, edits, before))
        for line in lines:
            _print_patch_line(line)


@contextmanager
def _naming_a_refusal(path: Path) -> Iterator[None]:
    """Name a file that cannot be changed, and go on, so that the others are still repaired."""
    try:
        yield
    except (CannotEdit, Withheld) as error:
        note(str(error))
    except OSError as error:
        note(str(CannotEdit(path, error.strerror or str(error))))


def _print_patch_line(line: bytes) -> None:
    """Print a line of a patch: exactly into a pipe, and escaped and coloured on a terminal."""
    if sys.stdout.isatty():
        text = line.decode(errors="replace").rstrip()
        click.secho(printable(text), fg={"+": "green", "-": "red"}.get(text[:1]))
    else:
        ending = b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n"
        click.echo(line + ending, nl=False)
