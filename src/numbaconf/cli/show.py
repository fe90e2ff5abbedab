"""`config show` and `config profiles`."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click

from numbaconf import startup
from numbaconf.cli import report
from numbaconf.cli.options import (
    complete_key,
    configuration,
    format_option,
    gather,
    numba_option,
    setting_named,
    source_options,
)
from numbaconf.cli.terminal import note, print_table
from numbaconf.config.activation import activation
from numbaconf.config.budget import Share
from numbaconf.config.config import Config
from numbaconf.config.diff import display
from numbaconf.config.exports import Exports
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import WHEN, Sources
from numbaconf.findings import printable, quoted, without_credentials
from numbaconf.schema.modules import is_option, option_setting
from numbaconf.schema.registry import SECTIONS, SETTINGS, key_of
from numbaconf.schema.target import Target, importable


@click.command()
@click.argument("keys", nargs=-1, metavar="[KEY]...", shell_complete=complete_key)
@source_options
@numba_option()
@click.option(
    "--all", "everything", is_flag=True, help="Include the settings left at their default."
)
@format_option("text", "json")
def show(
    keys: tuple[str, ...], numba: Target | None, everything: bool, format: str, **selection: Any
) -> None:
    """Show what is set, and where it comes from. A KEY may also be a section, such as cache.

    The JSON has settings, profiles and activation. Each setting has variable, value, source, path,
    line, column and needs_numbaconf. The activation has active and reason.
    """
    config = configuration(numba, selection)
    names = [name for key in keys for name in _named(key, config)] or _shown(config, everything)
    is_active, reason = plain_python(config)
    if format == "json":
        shown: dict[str, Any] = {
            "settings": [_as_json(config, name) for name in names],
            "profiles": list(_profiles(config)),
            "active_profiles": [{"name": name, "reason": why} for name, why in _on(config).items()],
            "activation": {"active": is_active, "reason": reason},
        }
        if "threads" in keys:
            shown["share"] = _share_as_json(Share.of(config.written, config.sources))
        click.echo(without_credentials(json.dumps(shown, indent=2, default=str)))
    elif keys:
        print_table(_rows(config, names, marks=False))
        if "threads" in keys:
            click.echo("\n".join(["", *_arithmetic(config)]))
    else:
        print_settings(config, everything, marks=not is_active)
        if others := _profiles(config):
            click.echo(printable(f"Profiles: {', '.join(others)}."))
        for name, why in _on(config).items():
            click.echo(printable(f"The profile {name} is on, since {why}."))
        verdict = "gets this configuration" if is_active else "does not get all of this"
        click.echo(printable(f"A plain `python` here {verdict}: {reason}."))
    for each in config.sources.misplaced:  # Or its author would look for it here in vain.
        note(str(each))
    if config.findings:
        note(f"{report.summary(config.findings)}; config validate has the details.")


@click.command()
@source_options
def profiles(**selection: Any) -> None:
    """List the profiles and what each sets. A * marks those that are on, and a line says why."""
    config = resolve(gather(**selection))
    # An unset ${NAME} is what a profile that is on may meet, so it must not hide why that is on.
    replace(
        config, findings=tuple(f for f in config.findings if f.rule != "unset-variable")
    ).usable()
    known = _profiles(config)
    rows = []
    for name, keys in known.items():
        is_on, why = config.profiles.get(name, (False, ""))
        rows.append((name + " *" * is_on, ", ".join(keys)))
        rows += [("", f"{'on' if is_on else 'off'}, since {why}")] if why else []
    print_table(rows)
    if not known:
        click.echo("There are no profiles. `config set KEY VALUE --profile NAME` starts one.")


def print_settings(config: Config, everything: bool = False, marks: bool = True) -> None:
    rows = list(_rows(config, _shown(config, everything), marks))
    users = (name for name in config.pools if name in config.sources.environ)
    print_table(rows + [(name, str(config.pools[name]), "environment") for name in users])
    click.echo("" if rows else "Nothing is set, so Numba uses its defaults.")
    if marks and not all(map(config.is_native, config.bindings)):
        click.echo("* reaches Numba only through activation, reload_config() or config run")


def plain_python(config: Config) -> tuple[bool, str]:
    """Whether `python`, started here with no options of ours, would get it, and why or why not."""
    sources, record = gather(), Exports.recorded_in(os.environ)
    decision = activation(sources, os.environ)
    if record and Sources.gather(os.environ).project_file != sources.project_file:
        return False, f"a parent process has it search from {record.directory}; use config run"
    chosen = ("profile", "project_file", "env_files")
    if any(getattr(sources, each) != getattr(config.sources, each) for each in chosen):
        return (
            False,
            "it has no --profile, --config or --env-file; use config run, or the variables",
        )
    if sources.environ.get(WHEN) != config.sources.environ.get(WHEN):
        return False, f"it has no --no-when; use config run, or set {WHEN}=0"
    if not decision.is_on:
        return False, decision.reason
    if not any(importable(name.partition(".")[0]) for name in startup.ACTIVATING_MODULES):
        return False, "numbaconf is not installed beside Numba; install it there, or use config run"
    if not startup.is_installed():
        return False, "numbaconf.pth did not run; reinstall numbaconf with pip, or use config run"
    on_path = shutil.which("python") or shutil.which("python3") or sys.executable
    if os.path.dirname(on_path) != os.path.dirname(sys.executable):
        return True, f"{decision.reason} (for {sys.executable}; the one on PATH is {on_path})"
    return True, decision.reason


def _arithmetic(config: Config) -> Iterator[str]:
    """Who limits the cores, who shares them, and what that leaves to this process."""
    share = Share.of(config.written, config.sources)
    limits = sorted(share.job.limits.items(), key=lambda limit: limit[1])
    sources = ", ".join(f"{cores:g} from {name}" for name, cores in limits)
    if share.total != share.job.cores:
        yield f"Cores: {share.total}, from threads.total (auto would give {share.job.cores})"
    else:
        yield f"Cores: {share.total} ({'the least of ' * (len(limits) > 1)}{sources})"
    counts = " x ".join(f"{count} from {name}" for name, count in share.divisors.items())
    yield f"Processes: {share.processes} ({counts or 'no launcher has started several here'})"
    quotient = share.total // share.processes
    line = f"Share: {share.total} // {share.processes} = {quotient}"
    if share.threads > quotient:
        line += ", raised to 1"
    elif share.threads < quotient:
        line += f", lowered to the {share.threads} that this process is bound to"
    yield line
    if config.share is None:
        yield "No pool follows this. `config set threads.total auto` gives each of them the share."


def _share_as_json(share: Share) -> dict[str, Any]:
    return {
        "limits": share.job.limits,
        "total": share.total,
        "processes": share.divisors,
        "threads": share.threads,
    }


def _named(key: str, config: Config) -> list[str]:
    if key in SECTIONS:
        return [name for name, setting in SETTINGS.items() if setting.section == key]
    if is_option(f"{key}.") and not option_setting(key):  # The section, or one name's part of it.
        return [name for name in config.bindings if name.startswith(f"{key}.")]
    name = key if key in config.values else setting_named(key).variable
    if name not in config.values and not is_option(name):
        raise click.UsageError(f"{config.target} does not read {quoted(key)}")
    return [name]


def _profiles(config: Config) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for document in config.documents:
        for name, overlay in document.profiles.items():
            settings = (
                f"{key_of(each)}: {binding.origin.text}"
                for each, binding in overlay.bindings.items()
            )
            found.setdefault(name, []).extend(settings)
    return found


def _on(config: Config) -> dict[str, str]:
    """The profiles in force, weakest first, and why each is."""
    return {name: each.reason for name, each in config.profiles.items() if each.is_on}


def _shown(config: Config, everything: bool) -> list[str]:
    return [name for name in config.values if everything or name in config.bindings]


def _rows(config: Config, names: list[str], marks: bool) -> Iterator[tuple[str, str, str]]:
    for name in names:
        mark = " *" if marks and name in config.bindings and not config.is_native(name) else ""
        origin = config.origin(name)
        yield key_of(name) + mark, display(name, config.values.get(name)), str(origin)
        while origin.overrode:
            origin = origin.overrode
            yield "", "", f"overrides {quoted(origin.text)} from {origin}"


def _as_json(config: Config, name: str) -> dict[str, Any]:
    origin = config.origin(name)
    return {
        "variable": name,
        "value": config.values.get(name),
        **{field: getattr(origin, field) for field in ("source", "path", "line", "column")},
        "needs_numbaconf": name in config.bindings and not config.is_native(name),
    }
