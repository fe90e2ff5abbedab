"""`config explain`."""

import click

from numbaconf.checks.registry import all_rules
from numbaconf.cli.options import complete_key
from numbaconf.cli.terminal import print_table
from numbaconf.findings import printable, quoted
from numbaconf.schema.describe import facts_about
from numbaconf.schema.folklore import myth_about
from numbaconf.schema.kinds import nearest
from numbaconf.schema.registry import BY_KEY, SETTINGS, find_setting


def _complete_name(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    names = (
        name for name in (*SETTINGS, *all_rules()) if incomplete and name.startswith(incomplete)
    )
    return [*complete_key(ctx, param, incomplete), *names]


@click.command()
@click.argument("name", shell_complete=_complete_name)
def explain(name: str) -> None:
    """Describe a setting, by its key or variable, or a rule."""
    stem = name.upper().removeprefix("NUMBA_")
    if rule := all_rules().get(name):
        click.echo(f"{click.style(rule.name, bold=True)} ({rule.impact.value})\n\n{rule.why}")
        for heading, text in (("Example", rule.example), ("Instead", rule.fix)):
            click.echo(f"\n{heading}:\n    " + text.replace("\n", "\n    "))
    elif setting := find_setting(name) or find_setting(f"cuda.{name}"):
        click.echo(f"{click.style(setting.dotted_key, bold=True)}: {setting.description}\n")
        print_table(facts_about(setting).items())
    elif myth := myth_about(f"NUMBA_{stem}") or myth_about(name):
        click.echo(printable(f"{name} {myth.verdict}; {myth.help}."))
    else:
        meant = nearest(stem.lower(), [*BY_KEY, *all_rules()])
        hint = f"; did you mean {meant}?" if meant else ""
        raise click.UsageError(f"{quoted(name)} is neither a setting nor a rule{hint}")
