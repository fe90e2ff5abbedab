"""`config trace`."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from numbaconf.cli import report
from numbaconf.cli.options import format_option, gather, source_options
from numbaconf.cli.run import exit_if_it_cannot_start, exit_with
from numbaconf.cli.terminal import counted, table
from numbaconf.config.config import Config
from numbaconf.config.isolation import isolating
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import ENV_FILE, FILE, PROFILE, WHEN
from numbaconf.findings import Finding, Place, place_of, printable
from numbaconf.machine.launchers import find_job
from numbaconf.machine.numba_choices import can_write
from numbaconf.tracing.crashes import fatal_signal
from numbaconf.tracing.findings import findings_in
from numbaconf.tracing.log import Event
from numbaconf.tracing.run import Run, traced

_FUNCTIONS, _PROCESSES, _FINDINGS, _BAR = 8, 4, 5, 12  # So that the report fits a screen.
_OF_A_PROCESS = ("pid", "parent", "command", "numba", "configured", "layer", "threads")
_STDERR = 2
_NO_NUMBA = (
    "No process was seen to import Numba. The trace reaches only a Python that has numbaconf "
    "installed and is started without -S."
)


def _writable(ctx: click.Context, option: click.Parameter, path: str) -> str:
    """Refuse a report's path now, and not after a long run. The file is not touched yet."""
    if path not in (None, "-") and not os.path.exists(path):
        folder = Path(path).absolute().parent
        if not (folder.is_dir() and can_write(folder)):
            raise click.BadParameter(printable(f"cannot make a file in {folder}"))
    return path


@click.command(context_settings={"allow_interspersed_args": False})
@source_options
@format_option("text", "json")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True),
    callback=_writable,
    help="Write the report here.",
)
@click.option("--strict", is_flag=True, help="Exit 1 if the command succeeds but has findings.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def trace(
    command: tuple[str, ...], format: str, output: str | None, strict: bool, **selection: Any
) -> None:
    """Run COMMAND, then say what it compiled, which threads it ran, and what to change.

    The exit status is the command's. The text report goes to standard error. JSON goes to standard
    output, and the command's own output then goes to standard error.
    """
    sources = gather(**selection)
    environ = sources.environ
    chosen = {name: environ[name] for name in (FILE, PROFILE, ENV_FILE, WHEN) if name in environ}
    chosen |= _isolating_stock_numba(resolve(sources))
    takes_stdout = format == "json" and output in (None, "-")
    with exit_if_it_cannot_start(command):
        run = traced(command, chosen, _STDERR if takes_stdout else None)
    if run.script_folder and not sources.project_file:
        sources = gather(**selection, script=run.script_folder)
    findings = findings_in(run, resolve(sources), find_job(os.environ).cores)
    saw_numba = any(each["numba"] for each in run.processes)
    notes = [] if saw_numba else [_NO_NUMBA]
    if left := run.ending.left_running:
        notes.append(f"The command left {_processes(left)} running, which the trace has ended.")
    if format == "json":
        _save(_json(run, findings), output or "-", notes)
    elif output:
        _save("\n".join(_text(run, findings)), output, notes)
    else:
        _tell([*notes, *(_text(run, findings) if saw_numba or findings else ())])
    exit_with(run.ending.status or int(strict and bool(findings)))


def _isolating_stock_numba(config: Config) -> dict[str, str]:
    """A trace exports no settings, so the folder is for those that Numba gets by itself."""
    missed = dict.fromkeys(name for name in config.written if not config.is_native(name))
    return isolating(config.bindings, config.with_written(missed).values)


def _save(text: str, path: str, notes: list[str]) -> None:
    """Write the report to a file. If that fails, show it, so that the run is not wasted."""
    _tell(notes)
    try:
        with click.open_file(path, "w", "utf-8") as file:
            click.echo(text, file)
    except OSError as error:
        _tell([text, printable(f"error: cannot write {path}: {error.strerror}")])
        raise SystemExit(2) from None


def _tell(lines: list[str]) -> None:
    with suppress(OSError):  # After a hang-up there is no terminal.
        for line in lines:
            click.echo(line, err=True)


def _json(run: Run, findings: list[Finding]) -> str:
    document = {
        "status": run.ending.status,
        "signal": fatal_signal(run),
        "functions": run.functions,
        "processes": [{key: each[key] for key in _OF_A_PROCESS} for each in run.processes],
        "findings": list(map(report.as_json, findings)),
    }
    return json.dumps(document, indent=2)


def _processes(count: int) -> str:
    return f"{count} process{'es' * (count > 1)}"


def _text(run: Run, findings: list[Finding]) -> Iterator[str]:
    functions = run.functions
    seconds = sum(each["seconds"] for each in functions)
    hits = sum(each["cache"] == "hit" for each in functions)
    ending = f", and ended with status {run.ending.status}" if run.ending.status else ""
    if name := fatal_signal(run):
        ending += f" ({name})"
    yield f"\nThe command took {run.ending.seconds:.1f} s{ending}."
    built = counted(len(functions), "function")
    who = "Its processes together" if len(run.processes) > 1 else "It"
    yield f"{who} spent {seconds:.1f} s on compiling or loading {built}, {hits} from the cache."
    yield from table(
        _function_row(each, functions[0]["seconds"]) for each in functions[:_FUNCTIONS]
    )
    if rest := functions[_FUNCTIONS:]:
        yield f"{sum(each['seconds'] for each in rest):7.2f} s  in {len(rest)} more"

    yield from _options(functions)

    kinds = Counter(map(_threads, run.processes))
    yield ""
    for kind, count in list(kinds.items())[:_PROCESSES]:
        yield printable(f"{_processes(count)}: {kind}")
    yield ""
    for each in findings[:_FINDINGS]:
        where = f"{place_of(each)}: " if each.path else ""
        yield printable(f"{where}{each.severity}[{each.rule}]: {each.message}")
        yield printable(f"  help: {each.help}")
    is_cut = rest or len(kinds) > _PROCESSES or findings[_FINDINGS:]
    yield report.summary(findings) + (". --format json has every row." if is_cut else ".")


def _options(functions: list[Event]) -> Iterator[str]:
    """Say which functions got each option from `modules:`."""
    names: dict[str, dict[str, None]] = {}
    for function in functions:
        for option in function["options"]:
            names.setdefault(option, {})[function["name"]] = None
    yield from [""] if names else []
    for option, (first, *others) in names.items():
        yield printable(f"{option}: {first}" + (f" and {len(others)} more" if others else ""))


def _function_row(function: Event, longest: float) -> tuple[str, ...]:
    bar = "#" * round(_BAR * function["seconds"] / (longest or 1))
    place = Place(Path(Path(function["path"]).name), function["line"])
    why = f": {function['reason']}" if function["reason"] else ""
    name = function["name"].rpartition(".<locals>.")[2]
    return f"{function['seconds']:7.2f} s", bar, name, str(place), function["cache"] + why


def _threads(process: Event) -> str:
    pools = ", ".join(f"{name} {count}" for name, count in process["threads"].items())
    if not process["numba"]:
        return f"no Numba; threads: {pools}"
    layer = f"the {process['layer']} layer" if process["layer"] else "no parallel call"
    how = "configured by numbaconf" if process["configured"] else "stock Numba"
    return f"{how}; {layer}; threads: {pools}"
