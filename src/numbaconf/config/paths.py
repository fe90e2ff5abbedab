"""The paths that a file names."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path, PureWindowsPath

from numbaconf.checks import values
from numbaconf.checks.bindings import Binding, Bindings
from numbaconf.config.sources import Sources
from numbaconf.config.trust import Trust
from numbaconf.findings import ConfigError, Finding, quoted
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.locations import reachable
from numbaconf.schema.cuda_kinds import Unparsed
from numbaconf.schema.kinds import Invalid, Kind, items_of
from numbaconf.schema.own_fields import TRUST
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.target import Target


def filled_in(
    variable: str, binding: Binding, variables: Mapping[str, str], target: Target
) -> Binding | None:
    """The binding with each ${NAME} filled in, or `None` if that leaves it empty.

    Raises `ConfigError`, with the path only as the file has it.
    """
    from numbaconf.loaders.references import Unset, filled  # Few files have one.

    setting, template = SETTINGS[variable], binding.template
    kind, key = setting.kind, setting.dotted_key
    try:
        items = tuple(filled(item, variables, kind.separator) for item in items_of(template))
        written = items[0] if isinstance(template, str) else items
        value = values.intended(Assignment(key, written, Form.OWN_KEY), setting, target)
    except Invalid as error:
        rule = values.INVALID_VALUE
        message = f"once filled in, {quoted(binding.origin.text)} is not a value for {key}"
        if isinstance(error, Unset):
            rule, message = values.UNSET_VARIABLE, f"{key} needs {error.name}, which is not set"
        raise ConfigError([rule.found(message, str(error), variable, binding.place)]) from None
    if not value:
        return None
    text = kind.join(written)
    is_plain = values.reads_as_meant(text, value, setting, target)
    return binding._replace(value=value, text=text if is_plain else kind.format(value))


def masked(findings: Iterable[Finding], bindings: Bindings, sources: Sources) -> list[Finding]:
    """Put `${NAME}` back in the place of its value in each finding, since that may be a secret."""
    if not sources.consulted:
        return list(findings)
    from numbaconf.loaders.references import hidden

    templates = "\n".join(each.origin.text or "" for each in bindings.values() if each.template)
    hide = partial(hidden, template=templates, variables=sources.consulted)
    return [replace(each, message=hide(each.message), help=hide(each.help)) for each in findings]


def beside_their_files(bindings: Bindings, working_directory: str = "") -> dict[str, Binding]:
    """The bindings that have a relative path, with that path taken from their file's folder.

    Those of a file in `working_directory` are left out: they are right as they are, and so stay
    just as stock Numba reads them.
    """
    moved = {}
    for name, binding in bindings.items():
        file = binding.origin.path
        if file and _holds_paths(name, binding) and os.path.dirname(file) != working_directory:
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
        if binding.origin.path and _holds_paths(name, binding) and name != TRUST:
            kind = SETTINGS[name].kind
            text = kind.map_paths(binding.text, partial(if_trusted, name))
            if text != binding.text:
                kept[name] = binding._replace(value=kind.parse(text), text=text)
                if not text:
                    del kept[name]
    return kept, findings


def _holds_paths(variable: str, binding: Binding) -> bool:
    """Whether it belongs to a setting that takes paths, and has no ${NAME} left to fill in."""
    takes_paths = variable in SETTINGS and SETTINGS[variable].kind.holds_paths
    return takes_paths and not isinstance(binding.value, Unparsed)


def beside(file: Path, kind: Kind, text: str) -> str:
    """A value's text, with each relative path in it taken from the file's folder.

    For a link, that is the link's own folder, as it is for stock Numba.
    """
    return kind.map_paths(text, lambda path: _joined(os.path.dirname(reachable(str(file))), path))


@lru_cache(maxsize=256)  # Each reload asks again, and pathlib is slow.
def _joined(folder: str, path: str) -> str:
    # By Windows' rules, which take in POSIX's: the file may be meant for another system.
    is_whole = PureWindowsPath(path).anchor or path.startswith("~")
    return path if is_whole else str(Path(folder, path))
