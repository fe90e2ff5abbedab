"""Options and arguments that several commands share."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from numbaconf.config.config import Config
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import ENV_FILE, FILE, PROFILE, WHEN, Sources, working_directory
from numbaconf.findings import ConfigError, printable, quoted
from numbaconf.loaders.locations import FILE_NAME
from numbaconf.loaders.text import TextFile, read_bytes
from numbaconf.schema.kinds import nearest
from numbaconf.schema.registry import BY_KEY, SECTIONS, find_setting
from numbaconf.schema.setting import Setting
from numbaconf.schema.target import Target

if TYPE_CHECKING:
    from numbaconf.machine.description import Machine

Command = TypeVar("Command", bound=Callable[..., Any])

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def numba_option(multiple: bool = False) -> Callable[[Command], Command]:
    help = (
        "The Numba release, such as 0.60 or 0.68+cuda0.30. For numba-cuda-mlir, mlir0.6 or "
        "0.68+mlir0.6. By default, what is installed."
    )
    return click.option(
        "--numba", type=Target.named, metavar="RELEASE", multiple=multiple, help=help
    )


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format", type=click.Choice(formats), default=formats[0], show_default=True
    )


def source_options(command: Command) -> Command:
    """Adds the keywords that `gather` takes."""
    for option in (
        click.option("--env-file", type=EXISTING_FILE, help="A dotenv file to read as well."),
        click.option("--no-when", is_flag=True, help="Use no profile unless it is named."),
        click.option(
            "--profile",
            multiple=True,
            callback=_joined,
            help="A profile to use. Repeat it to stack several.",
        ),
        click.option(
            "--config", type=EXISTING_FILE, help="The project's file, if not the nearest."
        ),
    ):
        command = option(command)
    return command


def gather(
    config: Path | None = None,
    profile: str | None = None,
    env_file: Path | None = None,
    script: str = "",
    no_when: bool = False,
) -> Sources:
    """Read the sources that the options choose.

    A command always searches from its own directory, whatever its parent process did.
    """
    paths = {
        name: os.path.abspath(path) for name, path in ((FILE, config), (ENV_FILE, env_file)) if path
    }
    chosen = paths if profile is None else {**paths, PROFILE: profile}
    chosen |= {WHEN: "0"} if no_when else {}
    sources = Sources.gather({**os.environ, **chosen}, working_directory(), script=script)
    return sources if profile is None else replace(sources, chosen_profile=None)


def file_to_edit(sources: Sources) -> Path:
    """The project's file, or a new one here. Raises `ConfigError` if a stranger's is there."""
    path = Path(sources.project_file or os.path.abspath(FILE_NAME))
    if refused := [each for each in sources.untrusted if each.path == path]:
        raise ConfigError(replace(each, severity="error") for each in refused)
    return path


def configuration(numba: Target | None, selection: dict[str, Any]) -> Config:
    """Return the configuration that the options choose. Raises `ConfigError` if it is unusable."""
    return resolve(gather(**selection), numba).usable()


def environment_for(config: Config, changes: Mapping[str, str]) -> dict[str, str]:
    """The environment of a child that is to have a configuration, with some variables changed."""
    sources = replace(config.sources, environ={**config.sources.environ, **changes})
    environ = {**os.environ, **resolve(sources).variables_to_change(os.environ)}
    return {name: text for name, text in environ.items() if text is not None}


def described_machine(path: Path) -> "Machine":
    """Read the file that `--machine` names. One that is no description is bad usage."""
    from numbaconf.machine.description import Machine  # Few commands need it.

    try:
        machine = Machine.from_json(TextFile.decode(path, read_bytes(path) or b"").text)
        Target.named(machine.release)
    except ValueError as error:
        raise click.BadParameter(printable(f"{path}: {error}"), param_hint="--machine") from None
    return machine


def setting_named(name: str, others: Iterable[str] = ()) -> Setting:
    """Find a setting by its variable or its key, with or without the section.

    For an unknown name, the error suggests the nearest among the settings and `others`.
    """
    spellings = (name, *(f"{section}.{name}" for section in SECTIONS))
    if setting := next(filter(None, map(find_setting, spellings)), None):
        return setting
    meant = nearest(name.lower().removeprefix("numba_"), [*BY_KEY, *others])
    hint = f"did you mean {meant}?" if meant else "config explain lists them"
    raise click.UsageError(
        f"{quoted(name)} is not a setting{' or a rule' if others else ''}; {hint}"
    )


def _joined(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> str | None:
    return ",".join(names) if names else None


def complete_key(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    return [key for key in BY_KEY if key.startswith(incomplete)]
