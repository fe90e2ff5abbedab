"""`config init`, `set` and `unset`: commands that write the project's file."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from numbaconf.checks.files import CheckedFile
from numbaconf.checks.layer import Layer
from numbaconf.checks.names import MISREAD_KEY
from numbaconf.checks.values import MISREAD_VALUE
from numbaconf.cli import report
from numbaconf.cli.options import complete_key, gather, numba_option
from numbaconf.cli.terminal import note
from numbaconf.config.sources import Sources, user_file_path
from numbaconf.findings import ConfigError, any_fatal, printable, short_path
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.config_file import DUPLICATE_KEY, FILE_NAME, quote
from numbaconf.loaders.text import TextFile, read_bytes
from numbaconf.repository.edits import save
from numbaconf.repository.keys import CannotEdit, Keys, with_key, without_key
from numbaconf.schema.json_schema import json_schema
from numbaconf.schema.registry import find_setting
from numbaconf.schema.target import Target

_SCHEMA_NAME = ".numba_config.schema.json"
_TEMPLATE = """\
# Numba reads the top level of this file by itself. config validate checks it, and
# config show --all lists the settings.
#
# boundscheck: true
#
# These need numbaconf.reload_config() or config run:
#
# cuda:
#   visible_devices: [0]
# profiles:
#   ci: {boundscheck: true, isolate_cache: true}
#   cluster: {num_threads: auto}
"""

_key = click.argument("key", shell_complete=complete_key)
_profile = click.option("--profile", help="Edit this profile instead of the top level.")
_config = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file, if not the nearest.",
)


@click.command()
def init() -> None:
    """Start a .numba_config.yaml here, with a schema beside it for editors.

    An existing file only gains the line that points to the schema.
    """
    nearest = Sources.gather({}).project_file
    if nearest not in (None, os.path.abspath(FILE_NAME)):
        raise click.ClickException(
            printable(f"a new file here would hide {nearest}; edit that one")
        )
    file = _read(Path(FILE_NAME))
    if "yaml-language-server:" not in file.text:
        modeline = f"# yaml-language-server: $schema={_SCHEMA_NAME}{file.newline}"
        file = replace(file, text=modeline + (file.text or _TEMPLATE))
    save(TextFile(Path(_SCHEMA_NAME), json.dumps(json_schema(), indent=2) + "\n"))
    save(file)
    note(f"{FILE_NAME} and {_SCHEMA_NAME} are ready.")


@click.command("set", context_settings={"ignore_unknown_options": True})  # As in -1 and -avx.
@_key
@click.argument("value")
@_profile
@_config
@numba_option()
def set_key(
    key: str, value: str, profile: str | None, config: Path | None, numba: Target | None
) -> None:
    """Write a setting into the file, spelt so that stock Numba reads it."""
    target, setting = numba or Target.named(None), find_setting(key)
    layer = Layer.check([Assignment(key, value, Form.OWN_KEY)], "argument", target)
    if any_fatal(layer.findings):
        raise ConfigError(layer.findings)
    if layer.findings and not layer.entries:
        raise click.ClickException(printable(f"{layer.findings[0].message}; nothing was written"))
    if setting is None or setting.variable not in layer.entries:
        raise click.UsageError("there is no value to write; config unset removes a setting")

    kind, meant = setting.kind, layer.entries[setting.variable].value
    spelling = quote(kind.stored(meant) if kind.is_portable(value) else value)
    keys = _keys(setting.dotted_key, profile)
    file = _edited(config, lambda file: with_key(file, keys, spelling))
    found = CheckedFile.check(file, target, str(file.path) == user_file_path()).findings
    if twice := [each for each in found if each.rule == DUPLICATE_KEY.name]:
        raise ConfigError(twice)
    misread = (MISREAD_KEY.name, MISREAD_VALUE.name)
    ours = [each for each in found if each.variable == setting.variable and each.rule in misread]
    if ours and profile is None:
        raise ConfigError(
            replace(each, path=None, line=None, help="add --profile NAME") for each in ours
        )
    save(file)
    report.print_text(layer.findings, err=True)
    note(f"{short_path(file.path)}: {'.'.join(keys)}: {spelling}")


@click.command("unset")
@_key
@_profile
@_config
def unset_key(key: str, profile: str | None, config: Path | None) -> None:
    """Remove a setting, or a key that is none, from the file."""
    setting = find_setting(key)
    keys = _keys(setting.dotted_key if setting else key, profile)
    file = _edited(config, lambda file: without_key(file, keys))
    if file.text == _read(file.path).text:
        note(f"{short_path(file.path)} does not set {'.'.join(keys)}")
    else:
        save(file)
        note(f"{short_path(file.path)}: removed {'.'.join(keys)}")


def _keys(dotted_key: str, profile: str | None) -> Keys:
    return (*(("profiles", profile) if profile else ()), *dotted_key.split("."))


def _edited(config: Path | None, edit: Callable[[TextFile], TextFile]) -> TextFile:
    file = _read(Path(gather(config).project_file or os.path.abspath(FILE_NAME)))
    try:
        return edit(file)
    except CannotEdit as error:
        raise click.ClickException(printable(str(error))) from None


def _read(path: Path) -> TextFile:
    return TextFile.decode(path, read_bytes(path) or b"")
