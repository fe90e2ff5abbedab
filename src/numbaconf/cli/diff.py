"""`config diff`."""

import json
from dataclasses import replace
from pathlib import Path

import click

from numbaconf.cli import report
from numbaconf.cli.options import format_option
from numbaconf.config.config import Config
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import FILE, PROFILE, Sources
from numbaconf.findings import quoted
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
    """
    old, new = map(_side, sides)
    found = list(new.changes_from(old.values))
    across_releases = old.target != new.target
    if across_releases:
        found = [each for each in found if _matters(each.variable, old, new)]
    if format == "json":
        rows = [{"variable": each.variable, "old": each.old, "new": each.new} for each in found]
        click.echo(json.dumps({"changes": rows}, indent=2, default=str))
        return
    click.echo("\n".join(map(str, found)) or "No differences.")
    if across_releases:
        known = {(each.rule, each.variable) for each in old.findings}
        report.print_text(each for each in new.findings if (each.rule, each.variable) not in known)


def _matters(variable: str, old: Config, new: Config) -> bool:
    """A setting that came or went between two releases matters only if it is set."""
    is_shared = variable in old.values and variable in new.values
    return is_shared or variable in old.entries or variable in new.entries


def _split(text: str) -> tuple[str, str, str]:
    """File, profile and release. A file's own name may hold a colon or an at sign."""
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
    sources = Sources.gather({FILE: file, PROFILE: profile} if file else {PROFILE: profile})
    if sources.user_file != sources.project_file:
        sources = replace(sources, user_file=None)
    return resolve(sources, target).usable()
