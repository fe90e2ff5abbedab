"""`config show`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from numbaconf.cli import report
from numbaconf.cli.options import configuration, format_option, numba_option, source_options
from numbaconf.cli.terminal import note, print_table
from numbaconf.config.config import Config
from numbaconf.config.diff import display
from numbaconf.findings import quoted
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.target import Target


@click.command()
@source_options
@numba_option()
@click.option(
    "--all", "everything", is_flag=True, help="Include the settings left at their default."
)
@format_option("text", "json")
def show(numba: Target | None, everything: bool, format: str, **selection: Any) -> None:
    """Show what is set, and where it comes from."""
    config = configuration(numba, selection)
    if format == "json":
        settings = [_as_json(config, name) for name in _shown(config, everything)]
        click.echo(json.dumps({"settings": settings}, indent=2, default=str))
    else:
        print_settings(config, everything)
    if config.findings:
        note(f"{report.summary(config.findings)}; config validate has the details.")


def print_settings(config: Config, everything: bool = False) -> None:
    rows = list(_rows(config, everything))
    print_table(rows)
    if not rows:
        click.echo("Nothing is set, so Numba uses its defaults.")
    if not all(map(config.is_native, config.entries)):
        click.echo("\n* reaches Numba only through reload_config() or config run")


def _shown(config: Config, everything: bool) -> list[str]:
    return [name for name in config.values if everything or name in config.entries]


def _rows(config: Config, everything: bool) -> Iterator[tuple[str, str, str]]:
    for name in _shown(config, everything):
        key = SETTINGS[name].dotted_key if name in SETTINGS else name
        mark = " *" if name in config.entries and not config.is_native(name) else ""
        origin = config.origin(name)
        yield key + mark, display(name, config.values[name]), str(origin)
        while origin.overrode:
            origin = origin.overrode
            yield "", "", f"overrides {quoted(origin.text)} from {origin}"


def _as_json(config: Config, name: str) -> dict[str, Any]:
    origin = config.origin(name)
    return {
        "variable": name,
        "value": config.values[name],
        **{field: getattr(origin, field) for field in ("source", "path", "line", "column")},
        "needs_numbaconf": name in config.entries and not config.is_native(name),
    }
