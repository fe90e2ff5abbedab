"""Situations that draw findings, and the edits with which a user follows a finding's help."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from support import FILE, ROOT, config, findings, run, write

NODE = json.loads((ROOT / "tests/data/released/machine-v1.json").read_text())
PROGRAM = "job.py"


@dataclass(frozen=True)
class Scene:
    """Files, variables and a machine, with the command that looks at them."""

    look: Callable[["Scene"], list[dict]]
    files: Mapping[str, str | bytes | None]
    environ: Mapping[str, str | None] = field(default_factory=dict)
    machine: Mapping[str, object] = field(default_factory=dict)  # How it differs from NODE.
    arguments: tuple[str, ...] = ()

    @property
    def is_slow(self):
        return self.look in (_trace, _program, _doctor)

    def findings(self):
        """Set the scene in an empty folder, and look."""
        os.chdir(os.pardir)
        shutil.rmtree("project")
        os.mkdir("project")
        os.chdir("project")
        for name, text in self.files.items():
            if text is not None:
                write(text, name)
        with pytest.MonkeyPatch.context() as patch:
            for name, text in self.environ.items():
                if text is not None:
                    patch.setenv(name, text)
            return self.look(self)


def _scan(scene):
    return findings(".", *scene.arguments)


def _here(scene):
    return findings()


def _shared(scene):
    if os.name != "posix" or os.geteuid() != 0:
        pytest.skip("only root can give a file to another user")
    os.chmod(".", 0o1777)
    os.chown(FILE, 4003, 4003)
    return findings()


def _node(scene):
    return findings(".", "--machine", write(json.dumps(NODE | scene.machine), "../node.json"))


def _doctor(scene):
    return json.loads(config("doctor", "--format", "json").stdout)["findings"]


def _export(scene):
    return _printed(re.sub(r"\n(?:.*\n)*? *help:", ";", config("export").stderr))


def _program(scene):
    return _printed(run(sys.executable, PROGRAM).stderr)


def _trace(scene):
    command = scene.arguments or (sys.executable, PROGRAM)
    trace = (sys.executable, "-m", "numbaconf", "trace", "--format", "json")
    report = json.loads(run(*trace, *command, check=False).stdout)
    assert report["findings"] or not report["status"], "the program itself is at fault"
    return report["findings"]


def _printed(text):
    """Read the findings in warnings, where a message and its help are run together."""
    found = re.findall(r"(warning|error)\[([a-z-]+)\]: (.*)", text)
    return [
        {"severity": severity, "rule": rule, "help": rest.partition("; ")[2]}
        for severity, rule, rest in found
    ]


def in_file(text, numba="0.68", name=FILE):
    return Scene(_scan, {name: text}, arguments=("--numba", numba))


def in_force(text="", **environ):
    return Scene(_here, {FILE: text}, environ)


def in_shared_folder():
    return Scene(_shared, {FILE: ""})


def in_export(text, name):
    return Scene(_export, {name: text})


def on_node(text="", **machine):
    return Scene(_node, {FILE: text}, machine=machine)


def in_doctor(text):
    return Scene(_doctor, {FILE: text})


def in_program(code, text="", **environ):
    return Scene(_program, {FILE: text, PROGRAM: f"import os, numba, numbaconf\n{code}"}, environ)


def in_trace(code, text="", command=(), **environ):
    files = {FILE: text, PROGRAM: f"import os, numba\n{code}"}
    return Scene(_trace, files, environ, arguments=command)


# Each of the following returns a function that makes the next scene from a scene.


def put(text, name=FILE):
    """Write a file anew, or delete it with `None`."""
    return lambda scene: replace(scene, files={**scene.files, name: text})


def add(line):
    return lambda scene: put(f"{scene.files[FILE]}\n{line}")(scene)


def edit(old, new="", name=FILE):
    def follow(scene):
        assert old in scene.files[name]
        return put(scene.files[name].replace(old, new), name)(scene)

    return follow


def recode(old, new=""):
    return edit(old, new, PROGRAM)


def export(**environ):
    """Set variables, or unset them with `None`. A path's `{here}` is the scene's folder."""

    def follow(scene):
        texts = {name: text and text.format(here=Path.cwd()) for name, text in environ.items()}
        return replace(scene, environ={**scene.environ, **texts})

    return follow


def install(**machine):
    return lambda scene: replace(scene, machine={**scene.machine, **machine})


def run_with(*arguments):
    return lambda scene: replace(scene, arguments=arguments)


def both(first, second):
    return lambda scene: second(first(scene))
