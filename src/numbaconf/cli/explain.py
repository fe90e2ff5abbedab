"""`config explain`."""

from typing import Any

import click

from numbaconf.checks.registry import all_rules
from numbaconf.cli.options import complete_key, gather, setting_named, source_options
from numbaconf.cli.terminal import print_table
from numbaconf.config.config import Config
from numbaconf.config.diff import display
from numbaconf.config.resolve import resolve
from numbaconf.findings import any_fatal, printable
from numbaconf.schema.describe import facts_about
from numbaconf.schema.json_schema import EXTENDS, WHEN
from numbaconf.schema.mistaken_names import mistake_in
from numbaconf.schema.modules import is_option
from numbaconf.schema.registry import SECTIONS, SETTINGS

_KEYS_THAT_ARE_NO_SETTINGS = {"extends": EXTENDS, "when": WHEN}


def _complete_name(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    names = (
        name for name in (*SETTINGS, *all_rules()) if incomplete and name.startswith(incomplete)
    )
    return [*complete_key(ctx, param, incomplete), *names]


@click.command()
@click.argument("name", required=False, shell_complete=_complete_name)
@source_options
def explain(name: str | None, **selection: Any) -> None:
    """Describe a setting, by its key or variable, or a rule. With no NAME, list them all."""
    if name is None:
        _print_index()
    elif rule := all_rules().get(name):
        click.echo(f"{click.style(rule.name, bold=True)} ({rule.impact.value})\n\n{rule.why}")
        for heading, text in (("Example", rule.example), ("Instead", rule.fix)):
            click.echo(f"\n{heading}:\n    " + text.replace("\n", "\n    "))
    elif key := _KEYS_THAT_ARE_NO_SETTINGS.get(name):
        click.echo(f"{click.style(name, bold=True)}: {key.description}\n\n    {key.example}")
    elif name in SECTIONS:
        click.echo(f"{click.style(name, bold=True)}: {SECTIONS[name].description}\n")
        print_table((s.dotted_key, s.description) for s in SETTINGS.values() if s.section == name)
    elif mistake := mistake_in("NUMBA_" + name.upper().removeprefix("NUMBA_")) or mistake_in(name):
        click.echo(printable(f"{name} {mistake.verdict}; {mistake.help}."))
    else:
        setting = setting_named(name, all_rules())
        click.echo(f"{click.style(setting.dotted_key, bold=True)}: {setting.description}\n")
        now = _value_here(setting.variable, resolve(gather(**selection)))
        print_table([("Value here", now), *facts_about(setting).items()])


def _value_here(variable: str, config: Config) -> str:
    if any_fatal(config.findings):
        return "unknown, since the configuration has errors; config validate lists them"
    if variable not in config.values and not is_option(variable):
        return f"none, since {config.target} does not read it"
    return f"{display(variable, config.values.get(variable))} ({config.origin(variable)})"


def _print_index() -> None:
    click.echo("Settings:")
    print_table((f"  {each.dotted_key}", each.description) for each in SETTINGS.values())
    click.echo("\nRules:")
    print_table(
        (f"  {name}", rule.why.partition(". ")[0].rstrip(".") + ".")
        for name, rule in all_rules().items()
    )
