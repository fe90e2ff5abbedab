"""Prints, as JSON, what a program can depend on in the numbaconf that is installed.

data/released/interface.json is its output for the last release. It writes files, so run it in an
empty directory.
"""

import dataclasses
import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import click
from click.testing import CliRunner

import numbaconf
from numbaconf.cli import main

JSON_COMMANDS = (
    "validate --format json",
    "validate --format sarif",
    "show --format json",
    "diff : :ci --format json",
    "export --format json",
    "doctor --format json",
)


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, each.default is each.empty] for each in found]


def members(cls):
    names = {name for name in vars(cls) if not name.startswith("_")}
    if dataclasses.is_dataclass(cls):
        names |= {each.name for each in dataclasses.fields(cls) if not each.name.startswith("_")}
    return sorted(getattr(cls, "model_fields", names))


def commands(group=main):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.resolve_command(context, [name])[1]
        for parameter in command.params:
            for option in parameter.opts if isinstance(parameter, click.Option) else ():
                yield f"{name} {option}"
                choices = getattr(parameter.type, "choices", ())
                yield from (f"{name} {option} {choice}" for choice in choices)
        yield name


def keys(data, path=""):
    """The path of every key, but for those that depend on the host."""
    if isinstance(data, list):
        return {key for item in data for key in keys(item, path)}
    if not isinstance(data, dict) or path.endswith((".features", ".toolkit", ".nvidia", ".amd")):
        return {path}
    return {path}.union(*(keys(value, f"{path}.{name}") for name, value in data.items()))


def interface():
    Path(".numba_config.yaml").write_text("opt: 2\nprofiles: {ci: {debug: 1}}")
    found = {"functions": {}, "classes": {}, "commands": sorted(commands())}
    for module in ("", ".machine", ".testing", ".dask", ".kernels"):
        package = import_module(f"numbaconf{module}")
        for name in package.__all__:
            thing, name = getattr(package, name), f"{package.__name__}.{name}"
            if inspect.isclass(thing):
                found["classes"][name] = members(thing)
            # A Config is made by load() and current(), and Settings takes its fields.
            if thing not in (numbaconf.Config, numbaconf.Settings, numbaconf.Diff):
                is_builtin = inspect.isclass(thing) and not inspect.isfunction(thing.__init__)
                found["functions"][name] = [] if is_builtin else parameters(thing)
    found["json"] = {
        command: sorted(keys(json.loads(CliRunner().invoke(main, command).stdout)))
        for command in JSON_COMMANDS
    }
    rules = Path(numbaconf.__file__).parents[2] / "docs/rules.md"
    found["rules"] = re.findall(r"^## (\S+)$", rules.read_text(), re.MULTILINE)
    return found


if __name__ == "__main__":
    print(re.sub(r"\n {3,}|\n  (?=\])", "", json.dumps(interface(), indent=1)))
