"""`config init`, `set` and `unset`: commands that write a configuration file."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click
import yaml

from numbaconf.checks.files import CheckedFile
from numbaconf.checks.names import MISREAD_KEY
from numbaconf.checks.overlay import Overlay
from numbaconf.checks.values import MISREAD_VALUE
from numbaconf.cli import report
from numbaconf.cli.options import complete_key, file_to_edit, gather, numba_option, setting_named
from numbaconf.cli.terminal import note
from numbaconf.config.sources import Sources, search_path, user_file_path
from numbaconf.findings import ConfigError, any_fatal, printable, short_path
from numbaconf.loaders import yaml_nodes
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.config_file import DUPLICATE_KEY, FILE_NAME, load_config, quote
from numbaconf.loaders.text import MAX_BYTES, REFUSED_FILE, TextFile, refusal
from numbaconf.repository.edits import CannotEdit, rewrite
from numbaconf.repository.keys import Keys, split_profile, with_key, without_key
from numbaconf.schema.json_schema import json_schema
from numbaconf.schema.kinds import Kind
from numbaconf.schema.modules import is_option, split
from numbaconf.schema.own_fields import TRUST
from numbaconf.schema.registry import find_setting
from numbaconf.schema.target import Target

_SCHEMA_NAME = ".numba_config.schema.json"
_TEMPLATE = """\
# With this line, the file applies whenever Numba is imported, however Python is started.
activate: true

# config show --all lists the settings, config set writes one, and config validate checks them.
#
# boundscheck: true
# num_threads: auto        # The cores that this process may really use.
# threads:
#   blas: 1                # For OpenBLAS, MKL and BLIS.
# cache:
#   mode: all              # Keep every compiled function on disk.
# cuda:
#   visible_devices: [0]
# profiles:                # Choose one with NUMBACONF_PROFILE or --profile.
#   ci: {boundscheck: true}
"""

_NOW_ACTIVE = "The new file has activate: true, so it applies whenever you import Numba."
_NOT_ACTIVE = "To apply it whenever you import Numba, run config set --user activate true."

_key = click.argument("key", shell_complete=complete_key)
_profile = click.option("--profile", help="Edit this profile instead of the top level.")
_config = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file, if not the nearest.",
)
_user = click.option("--user", is_flag=True, help="Edit your own file, which every project reads.")


@click.command()
def init() -> None:
    """Start a .numba_config.yaml here, with a schema beside it for editors.

    A new file has activate: true. An existing file only gains the line that points to the schema,
    which editors built on yaml-language-server follow. Run this again after an upgrade. It refuses
    to hide the file of a parent folder, or to write through a link that leads out of the project.
    """
    nearest = file_to_edit(Sources.gather({TRUST: os.environ.get(TRUST, "")}, os.getcwd()))
    if str(nearest) != os.path.abspath(FILE_NAME):
        raise click.ClickException(
            printable(f"a new file here would hide {nearest}; edit that one")
        )
    root = os.path.realpath(search_path(os.getcwd())[-1])
    for name, suffixes in ((FILE_NAME, (".yaml", ".yml")), (_SCHEMA_NAME, (".json",))):
        real = Path(os.path.realpath(name))
        if not (real.is_relative_to(root) and real.suffix in suffixes):
            raise click.ClickException(printable(f"{name} is a link to {real}; remove it"))
    notes = []

    def started(file: TextFile) -> TextFile:
        if not file.text:
            file = replace(file, text=_TEMPLATE)
        elif load_config(file, Form.KEY).activates is None:
            notes.append("To apply it whenever Numba is imported, run config set activate true.")
        if "yaml-language-server:" in file.text:
            return file
        modeline = f"# yaml-language-server: $schema={_SCHEMA_NAME}{file.newline}"
        return replace(file, text=modeline + file.text)

    _edit(Path(FILE_NAME), started)
    schema = json.dumps(json_schema(), indent=2) + "\n"
    _edit(Path(_SCHEMA_NAME), lambda file: TextFile(file.path, schema))
    for line in (f"{FILE_NAME} and {_SCHEMA_NAME} are ready.", *notes):
        note(line)


@click.command("set", context_settings={"ignore_unknown_options": True})  # As in -1 and -avx.
@_key
@click.argument("value")
@_profile
@_config
@_user
@numba_option()
def set_key(
    key: str, value: str, profile: str | None, config: Path | None, user: bool, numba: Target | None
) -> None:
    """Write a setting into the file, spelt so that stock Numba reads it.

    \b
      config set opt 2
      config set cuda.visible_devices '[0, 1]'   # or 0,1
      config set num_threads auto --profile cluster
      config set profiles.ci.boundscheck true    # the same as --profile ci

    A new file also gets activate: true, if it would not apply without that. With --user, it then
    applies to all your programs. trust is the exception: it activates nothing, and needs --user.

    An invalid value is refused. So is a value that stock Numba cannot read, such as auto, at the
    top of a file that is not activated. So is an edit that would disturb an anchor, delete a
    comment or a section, or pass the file's limits.
    """
    profile, key = _profile_and_key(profile, key)
    target, setting = numba or Target.named(None), find_setting(key)
    is_list = setting and setting.kind.separator and value.lstrip().startswith("[")
    written = _items(value) if is_list else value
    overlay = Overlay.check([Assignment(key, written, Form.OWN_KEY)], "argument", target)
    if any_fatal(overlay.findings):
        raise ConfigError(overlay.findings)
    if overlay.findings and not overlay.bindings:
        raise click.ClickException(printable(f"{overlay.findings[0].message}; nothing was written"))
    if setting is None or setting.variable not in overlay.bindings:
        raise click.UsageError("there is no value to write; config unset removes a setting")

    path, keys = _file(config, user), _keys(setting.dotted_key, profile)
    is_new, is_users = not path.exists(), str(path) == user_file_path()
    if setting.variable == TRUST and (profile or not is_users):
        raise click.UsageError("trust counts only at the top of your own file; use --user alone")
    is_stock = setting.attribute is not None and not profile and not is_users
    meant = overlay.bindings[setting.variable].value
    spelling = _spelling(setting.kind, meant, setting.kind.join(written), is_stock)
    notes = [f"{short_path(path)}: {'.'.join(keys)}: {spelling}"]

    def with_value(file: TextFile) -> TextFile:
        file = with_key(file, keys, spelling)
        if setting.variable != TRUST and load_config(file, Form.KEY).activates is None:
            if is_new:
                file = replace(file, text=f"activate: true{file.newline}{file.text}")
            if is_users:
                notes.append(_NOW_ACTIVE if is_new else _NOT_ACTIVE)
        found = CheckedFile.check(file, target, is_users).findings
        if past_a_limit := [each for each in found if each.rule == REFUSED_FILE.name]:
            raise CannotEdit(path, past_a_limit[0].message)
        if twice := [each for each in found if each.rule == DUPLICATE_KEY.name]:
            raise ConfigError(twice)
        misread = (MISREAD_KEY.name, MISREAD_VALUE.name)
        ours = [
            each for each in found if each.variable == setting.variable and each.rule in misread
        ]
        if ours and profile is None:
            help = (
                "run config set activate true, so that numbaconf reads the file, or add --profile"
            )
            raise ConfigError(replace(each, path=None, line=None, help=help) for each in ours)
        return file

    if is_users:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _edit(path, with_value)
    report.print_text(overlay.findings, err=True)
    for line in notes:
        note(line)


@click.command("unset")
@_key
@_profile
@_config
@_user
def unset_key(key: str, profile: str | None, config: Path | None, user: bool) -> None:
    """Remove a setting, or an unknown key, from the file.

    The key's whole line goes, and the headings above it stay.
    """
    profile, key = _profile_and_key(profile, key)
    path, setting = _file(config, user), find_setting(key)
    keys = _keys(setting.dotted_key if setting else key, profile)
    if (path.exists() or not user) and _edit(path, lambda file: without_key(file, keys)):
        note(f"{short_path(path)}: removed {'.'.join(keys)}")
    elif (meant := setting_named(key)) is not setting:
        raise click.UsageError(f"write the key with its section, as {meant.dotted_key}")
    else:
        note(f"{short_path(path)} does not set {'.'.join(keys)}")


def _profile_and_key(chosen: str | None, dotted_key: str) -> tuple[str | None, str]:
    named, key = split_profile(dotted_key)
    if chosen and named and chosen != named:
        raise click.UsageError("the key names one profile and --profile another; keep one")
    return named or chosen, key


def _items(value: str) -> tuple[str, ...]:
    """Read a list that is written as in the file."""
    try:
        [root] = yaml_nodes.compose(TextFile(Path(), value))
    except (ConfigError, ValueError):
        root = None
    items = root.value if isinstance(root, yaml.SequenceNode) else None
    if items is None or not all(isinstance(each, yaml.ScalarNode) for each in items):
        raise click.UsageError("write a list as '[a, b]', in quotes that keep it from the shell")
    return tuple(each.value for each in items)


def _spelling(kind: Kind, meant: object, text: str, is_stock: bool) -> str:
    """Spell a value as YAML. Where stock Numba is its reader, a list must be text."""
    is_portable = kind.is_portable(text)
    if isinstance(meant, bool):
        return str(meant).lower()
    if type(meant) is tuple and not is_stock:  # A capability is a named tuple, and no list.
        items = meant if is_portable else filter(None, text.split(kind.separator))
        return f"[{', '.join(map(_item, items))}]"
    return quote(kind.stored(meant) if is_portable else text)


def _item(value: object) -> str:
    text = str(value)
    is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*", text, re.ASCII) and yaml.safe_load(text) == text
    return text if is_plain or isinstance(value, int) else quote(text)


def _keys(dotted_key: str, profile: str | None) -> Keys:
    keys = ("modules", *split(dotted_key)) if is_option(dotted_key) else dotted_key.split(".")
    return (*(("profiles", profile) if profile else ()), *keys)


def _file(config: Path | None, user: bool) -> Path:
    if not user:
        return file_to_edit(gather(config))
    if config:
        raise click.UsageError("--user and --config each choose the file; keep one")
    if not (path := user_file_path()):
        raise click.UsageError("you have no home folder for a file of your own; use --config")
    return file_to_edit(replace(gather(), project_file=path))


def _edit(path: Path, change: Callable[[TextFile], TextFile]) -> bool:
    def changed(data: bytes) -> TextFile:
        if len(data) > MAX_BYTES:
            raise refusal(path, f"the file is over {MAX_BYTES >> 20} MiB", "make it smaller")
        file = change(TextFile.decode(path, data))
        if len(file.encode()) > MAX_BYTES:
            raise CannotEdit(path, f"it would be over {MAX_BYTES >> 20} MiB")
        return file

    try:
        return rewrite(path, changed)
    except CannotEdit as error:
        raise click.ClickException(printable(str(error))) from None
