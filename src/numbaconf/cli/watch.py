"""`config watch`."""

import time
from contextlib import suppress
from typing import Any

import click

from numbaconf.cli import report
from numbaconf.cli.options import gather, numba_option, source_options
from numbaconf.cli.terminal import note
from numbaconf.config.diff import NO_CHANGES, by_key
from numbaconf.config.resolve import resolve
from numbaconf.findings import any_fatal
from numbaconf.runtime.watcher import Settling
from numbaconf.schema.target import Target


@click.command()
@source_options
@numba_option()
@click.option(
    "--interval",
    type=click.FloatRange(0, min_open=True),
    default=0.5,
    help="Seconds between looks.",
)
def watch(numba: Target | None, interval: float, **selection: Any) -> None:
    """Print each change or finding as the files are edited, until interrupted."""
    good = resolve(gather(**selection), numba)
    settling = Settling(lambda: gather(**selection))
    shown = good.sources
    report.print_text(good.findings)
    note(f"Watching {good.sources.project_file or 'for a .numba_config.yaml'}; Ctrl-C stops.")
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(interval)
            if (sources := settling.poll()) and sources != shown:
                config, shown = resolve(sources, numba), sources
                report.print_text(config.findings)
                if not any_fatal(config.findings):
                    click.echo(by_key(config.changes_from(good.values)) or NO_CHANGES)
                    good = config
