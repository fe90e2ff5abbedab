"""`config diff`."""

import json
import os
from dataclasses import replace
from pathlib import Path

import click

from numbaconf.cli import report
from numbaconf.cli.options import format_option
from numbaconf.config.config import Config
from numbaconf.config.diff import Change, by_key
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import FILE, PROFILE, Sources, working_directory
from numbaconf.findings import Origin, quoted, without_credentials
from numbaconf.schema.own_fields import TRUST
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.setting import Setting
from numbaconf.schema.target import Target


@click.command()
@click.argument("sides", nargs=2, metavar="A B")
@format_option("text", "json")
def diff(sides: tuple[str, str], format: str) -> None:
    """Compare two configurations, leaving out the environment and the user's file.

    \b
    Each is [FILE][:PROFILE][@RELEASE], and FILE defaults to the project's:
      config diff old.yaml new.yaml
      config diff : :ci
      config diff @0.60 @0.68
      config diff @0.68+cuda @mlir

    A diff of two releases also lists the settings that came or went. Paths with ${NAME} are
    compared as written. A profile comes on by itself only if its condition is a release.

    A difference does not affect the exit status. The JSON has changes, each with variable, old and
    new.
    """
    old, new = map(_side, sides)
    changes = (*new.changes_from(old.values), *_came_or_went(old, new))
    found = list({each.variable: each for each in changes}.values())
    if format == "json":
        rows = [{"variable": each.variable, "old": each.old, "new": each.new} for each in found]
        click.echo(without_credentials(json.dumps({"changes": rows}, indent=2, default=str)))
        return
    click.echo(by_key(found) or "No differences.")
    if old.target != new.target:
        known = {(each.rule, each.variable) for each in old.findings}
        report.print_text(each for each in new.findings if (each.rule, each.variable) not in known)


def _came_or_went(old: Config, new: Config) -> list[Change]:
    """List the settings that only one of two targets acts on.

    Those that are unset count too, except the dozens that numba-cuda-mlir ignores.
    """
    changes = []
    for name, setting in SETTINGS.items():
        before, after = _acts_on(old, setting), _acts_on(new, setting)
        is_given = name in old.bindings or name in new.bindings
        is_one_of_dozens = setting.is_ignored_by_mlir and name in old.values and name in new.values
        if before != after and (is_given or not is_one_of_dozens):
            why = Origin(f"not read by {old.target if after else new.target}")
            values = old.values[name] if before else None, new.values[name] if after else None
            changes.append(Change(name, *values, why))
    return changes


def _acts_on(config: Config, setting: Setting) -> bool:
    target = config.target
    if setting.reader == "numba-cuda-mlir":
        return target.mlir is not None
    is_ignored = setting.is_ignored_by_mlir and not target.has_numba
    return setting.variable in config.values and not is_ignored


def _split(text: str) -> tuple[str, str, str]:
    """Split one side into file, profile and release. A file's own name may hold `:` or `@`."""
    suffixes = {"@": "", ":": ""}
    for mark in suffixes:
        if mark in text and not Path(text).is_file():
            text, _, suffixes[mark] = text.rpartition(mark)
    return text, suffixes[":"], suffixes["@"]


def _side(text: str) -> Config:
    file, profile, release = _split(text)
    if file and not Path(file).exists():
        raise click.UsageError(f"there is no file {quoted(file)}; write a profile as :NAME")
    try:
        target = Target.named(release or None)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    chosen = {FILE: file, PROFILE: profile, TRUST: os.environ.get(TRUST, "")}
    sources = Sources.gather(chosen, working_directory(), others=os.environ)
    sources = replace(sources, consulted=None)  # For no machine in particular.
    if sources.user_file != sources.project_file:
        sources = replace(sources, user_file=None)
    return resolve(sources, target).usable()
