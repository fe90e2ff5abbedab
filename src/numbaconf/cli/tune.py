"""`config tune`."""

import os
from typing import Any

import click

from numbaconf.cli.edit import set_key
from numbaconf.cli.options import configuration, source_options
from numbaconf.cli.run import exit_if_it_cannot_start
from numbaconf.cli.terminal import counted, note, print_table
from numbaconf.config.config import Config
from numbaconf.findings import printable
from numbaconf.machine.launchers import find_job
from numbaconf.machine.layers import NEED_TBB, chosen_layer
from numbaconf.machine.numba_choices import NumbaChoices
from numbaconf.schema.own_fields import POOLS
from numbaconf.tracing.tuning import REMATCHES, ROUNDS, Candidate, CommandFailed, Race, candidates


@click.command(context_settings={"allow_interspersed_args": False})
@source_options
@click.option("--save", metavar="PROFILE", help="Write the fastest settings into this profile.")
@click.option(
    "--budget",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=300,
    show_default=True,
    help="The most seconds to spend.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def tune(
    ctx: click.Context,
    /,
    command: tuple[str, ...],
    save: str | None,
    budget: float,
    **selection: Any,
) -> None:
    """Run COMMAND many times, to find its fastest thread counts and threading layer.

    After one run to warm up, the candidates take turns for up to five rounds. One that is clearly
    slower, fails or hangs is dropped. If time remains, up to three more rounds test the leader
    against the present settings alone.
    """
    config = configuration(None, selection).runnable()
    runners = candidates(find_job(os.environ).cores, _other_layers(config))
    most_runs = 1 + ROUNDS * len(runners) + 2 * REMATCHES
    note(
        f"This runs the command many times: up to {most_runs}, for at most {budget:g} s. "
        "It must be safe to repeat. Its output is hidden."
    )
    race = Race(command, config, runners, budget, lambda progress: note(f"  {progress}"))
    try:
        with exit_if_it_cannot_start(command):
            race.run()
    except CommandFailed as error:
        raise click.ClickException(printable(str(error))) from None

    print_table(map(_row, runners))
    present, winner = runners[0], race.winner()
    if winner is None:
        is_settled = all(each.dropped or len(each.times) > 1 for each in runners)
        fine = "The present settings are fine: nothing was faster by more than the noise."
        click.echo(
            fine if is_settled else "Time ran out before any gain was clear; raise --budget."
        )
        return
    click.echo(f"{present.typical / winner.typical:.1f} times as fast: {winner}")
    if save is None:
        click.echo("--save PROFILE writes these into the file.")
        return
    for key, value in winner.settings.items():
        ctx.invoke(set_key, key=key, value=str(value), profile=save, config=selection["config"])
    click.echo(printable(f"Use them with NUMBACONF_PROFILE={save}."))
    for name in config.sources.environ.keys() & {
        "NUMBA_NUM_THREADS",
        "NUMBA_THREADING_LAYER",
        *POOLS,
    }:
        note(f"{name} is set here and wins over a profile, so unset it.")


def _other_layers(config: Config) -> list[str]:
    """List the other layers that load and are as safe as the configuration asks for."""
    numba = NumbaChoices(os.environ, config.sources.directory)
    loadable = numba.threading_layers() or ()
    usable = (*loadable, "tbb") if numba.unlisted_tbb() else loadable
    wanted, order = (config.values[f"NUMBA_THREADING_LAYER{end}"] for end in ("", "_PRIORITY"))
    present = chosen_layer(wanted, order, usable if wanted in NEED_TBB else loadable)
    safety = wanted if wanted.endswith("safe") else "default"
    return [each for each in usable if each != present and chosen_layer(safety, order, [each])]


def _row(candidate: Candidate) -> tuple[str, str, str]:
    runs = counted(len(candidate.times), "run")
    seconds = f"{candidate.typical:7.2f} s in {runs}" if candidate.times else ""
    outcome = candidate.dropped or ("" if candidate.times else "was not tried")
    return seconds, str(candidate), outcome and f"({outcome})"
