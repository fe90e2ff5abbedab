"""The paths that a file names."""

import os
from functools import partial
from pathlib import Path, PureWindowsPath

from numbaconf.checks.bindings import Binding, Bindings
from numbaconf.config.trust import Trust
from numbaconf.findings import Finding
from numbaconf.loaders.locations import reachable
from numbaconf.schema.kinds import Kind
from numbaconf.schema.own_fields import TRUST
from numbaconf.schema.registry import SETTINGS


def beside_their_files(bindings: Bindings, working_directory: str = "") -> dict[str, Binding]:
    """The bindings that have a relative path, with that path taken from their file's folder.

    Those of a file in `working_directory` are left out: they are right as they are, and so stay
    just as stock Numba reads them.
    """
    moved = {}
    for name, binding in bindings.items():
        file = binding.origin.path
        if file and name in SETTINGS and os.path.dirname(file) != working_directory:
            kind = SETTINGS[name].kind
            if (text := beside(file, kind, binding.text)) != binding.text:
                moved[name] = binding._replace(value=kind.parse(text), text=text)
    return moved


def without_untrusted(bindings: Bindings, trust: Trust) -> tuple[dict[str, Binding], list[Finding]]:
    """Leave out each path from a file that leads through something which a stranger has made."""
    kept, findings = dict(bindings), []

    def if_trusted(name: str, path: str) -> str:
        if finding := trust.objection_to(path, name, bindings[name].origin):
            findings.append(finding)
        return "" if finding else path

    for name, binding in bindings.items():
        if binding.origin.path and name in SETTINGS and name != TRUST:
            kind = SETTINGS[name].kind
            text = kind.map_paths(binding.text, partial(if_trusted, name))
            if text != binding.text:
                kept[name] = binding._replace(value=kind.parse(text), text=text)
                if not text:
                    del kept[name]
    return kept, findings


def beside(file: Path, kind: Kind, text: str) -> str:
    """A value's text, with each relative path in it taken from the file's folder.

    For a link, that is the link's own folder, as it is for stock Numba.
    """

    def whole(path: str) -> str:
        # By Windows' rules, which take in POSIX's: the file may be meant for another system.
        if PureWindowsPath(path).anchor or path.startswith("~"):
            return path
        return str(Path(os.path.dirname(reachable(str(file))), path))

    return kind.map_paths(text, whole)
