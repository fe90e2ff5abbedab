"""`config get`."""

import sys
from typing import Any

import click

from numbaconf.cli.options import (
    complete_key,
    configuration,
    numba_option,
    setting_named,
    source_options,
)
from numbaconf.findings import printable, quoted, without_credentials
from numbaconf.repository.keys import split_profile
from numbaconf.schema.modules import MODULES, is_option, nested
from numbaconf.schema.registry import SECTIONS
from numbaconf.schema.target import Target

_NO_VALUE = 3  # Not 1, so that a script can tell it from a faulty configuration.


@click.command()
@click.argument("key", shell_complete=complete_key)
@source_options
@numba_option()
def get(key: str, numba: Target | None, **selection: Any) -> None:
    """Print one setting's value, or its default, and nothing else.

    A switch is true or false, a size is in bytes, auto is its count, and a path from a file is
    absolute. A list is joined as in its variable, and modules is JSON.

    If the setting has no value, nothing is printed and the exit status is 3. The status is 2 for an
    unknown key, and 1 if the configuration cannot be used.
    """
    profile, key = split_profile(key)
    if profile:
        selection["profile"] = ",".join(filter(None, [selection["profile"], profile]))
    if key in SECTIONS:
        raise click.UsageError(f"{key} is a section; config show {key} lists its keys")
    setting = setting_named(key)
    config = configuration(numba, selection).with_whole_paths()
    name = setting.variable
    if name not in config.values and not is_option(name):
        raise click.UsageError(f"{config.target} does not read {quoted(key)}")
    value = (nested(config.values) or None) if name == MODULES else config.values.get(name)
    if value is None:
        raise click.exceptions.Exit(_NO_VALUE)
    text = setting.kind.format(value) if isinstance(value, tuple | dict) else str(value)
    text = text.lower() if isinstance(value, bool) else without_credentials(text)
    click.echo(
        printable(text) if sys.stdout.isatty() else text, color=True
    )  # A pipe gets it whole.
