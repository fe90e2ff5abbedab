"""`config trace`."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import click

from numbaconf.cli import report
from numbaconf.cli.options import format_option, gather, source_options
from numbaconf.cli.run import exit_if_it_cannot_start
from numbaconf.cli.terminal import counted, table
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import ENV_FILE, FILE, PROFILE
from numbaconf.findings import Finding, Place, place_of, printable
from numbaconf.machine.launchers import find_job
from numbaconf.tracing.findings import findings_in
from numbaconf.tracing.log import Event
from numbaconf.tracing.run import Run, traced

_FUNCTIONS, _PROCESSES, _FINDINGS, _BAR = 8, 4, 5, 12  # So that the report fits a screen.
_OF_A_PROCESS = ("pid", "parent", "command", "numba", "configured", "layer", "threads")
_NO_NUMBA = (
    "No process was seen to import Numba. The trace reaches only a Python that has numbaconf "
    "installed and is started without -S."
)


@click.command(context_settings={"allow_interspersed_args": False})
@source_options
@format_option("text", "json")
@click.option("--output", type=click.File("w", "utf-8", lazy=False), help="Write the report here.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def trace(command: tuple[str, ...], format: str, output: IO[str] | None, **selection: Any) -> None:
    """Run COMMAND, then say what it compiled, which threads it ran, and what to change.

    The exit status is the command's. The text report goes to standard error.
    """
    config = resolve(gather(**selection))
    environ = config.sources.environ
    chosen = {name: environ[name] for name in (FILE, PROFILE, ENV_FILE) if name in environ}
    with exit_if_it_cannot_start(command):
        run = traced(command, {**os.environ, **chosen})
    findings = findings_in(run, config, find_job(os.environ).cores)
    saw_numba = any(each["numba"] for each in run.processes)
    if not saw_numba:
        click.echo(_NO_NUMBA, err=True)
    if format == "json":
        document = {
            "functions": run.functions,
            "processes": [{key: each[key] for key in _OF_A_PROCESS} for each in run.processes],
            "findings": list(map(report.as_json, findings)),
        }
        click.echo(json.dumps(document, indent=2), output)
    elif saw_numba or findings:
        click.echo("\n".join(_text(run, findings)), output, err=output is None)
    raise SystemExit(run.status)


def _text(run: Run, findings: list[Finding]) -> Iterator[str]:
    functions = run.functions
    seconds = sum(each["seconds"] for each in functions)
    hits = sum(each["cache"] == "hit" for each in functions)
    ending = f", and ended with status {run.status}" if run.status else ""
    yield f"\nThe command took {run.seconds:.1f} s{ending}."
    built = counted(len(functions), "function")
    who = "Its processes together" if len(run.processes) > 1 else "It"
    yield f"{who} spent {seconds:.1f} s on compiling or loading {built}, {hits} from the cache."
    yield from table(
        _function_row(each, functions[0]["seconds"]) for each in functions[:_FUNCTIONS]
    )
    if rest := functions[_FUNCTIONS:]:
        yield f"{sum(each['seconds'] for each in rest):7.2f} s  in {len(rest)} more"

    kinds = Counter(map(_threads, run.processes))
    yield ""
    for kind, count in list(kinds.items())[:_PROCESSES]:
        yield printable(f"{count} process{'es' * (count > 1)}: {kind}")
    yield ""
    for each in findings[:_FINDINGS]:
        where = f"{place_of(each)}: " if each.path else ""
        yield printable(f"{where}{each.severity}[{each.rule}]: {each.message}")
        yield printable(f"  help: {each.help}")
    is_cut = rest or len(kinds) > _PROCESSES or findings[_FINDINGS:]
    yield report.summary(findings) + (". --format json has every row." if is_cut else ".")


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
