"""Prints, as JSON, what a program can depend on in the numbaconf that is installed.

Each folder in data/released has its output for one release, as interface.json. It writes files, so
run it in an empty directory.
"""

import dataclasses
import inspect
import json
import re
import sys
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
    "trace --format json --output report.json -- PYTHON job.py",
    "cache info --format json",
)
JOB = """
import os
os.environ["NUMBACONF_CACHE_MODE"] = "all"
import numba
numba.njit(lambda: 1)()
"""


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, each.default is each.empty] for each in found]


def members(cls):
    if cls is numbaconf.Config:  # Its other members are private, though not by their names.
        names = {*dir(cls), *(each.name for each in dataclasses.fields(cls))}
        return sorted(names & {"as_numba", "findings", "origin", "pending", "settings"})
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
        if isinstance(command, click.Group):
            yield from (f"{name} {each}" for each in commands(command))


def keys(data, path=""):
    """The path of every key, but for those that depend on the host."""
    if isinstance(data, list):
        return {path}.union(*(keys(item, path) for item in data))
    of_the_host = (".features", ".toolkit", ".nvidia", ".amd", ".threads", ".pools")
    if not isinstance(data, dict) or path.endswith(of_the_host):
        return {path}
    return {path}.union(*(keys(value, f"{path}.{name}") for name, value in data.items()))


def report_of(command):
    arguments = [sys.executable if word == "PYTHON" else word for word in command.split()]
    printed = CliRunner().invoke(main, arguments).stdout
    return json.loads(Path("report.json").read_text() if "--output" in command else printed)


def interface():
    Path("job.py").write_text(JOB)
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
        command: sorted(keys(report_of(command)))
        for command in JSON_COMMANDS
        if command.split()[0] in found["commands"]
    }
    rules = Path(numbaconf.__file__).parents[2] / "docs/rules.md"
    found["rules"] = re.findall(r"^## (\S+)$", rules.read_text(), re.MULTILINE)
    return found


if __name__ == "__main__":
    print(re.sub(r"\n {3,}|\n  (?=\])", "", json.dumps(interface(), indent=1)))
