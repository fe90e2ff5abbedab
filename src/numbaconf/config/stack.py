"""Checks each source on its own, and stacks them, weakest first."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from numbaconf.checks.files import CheckedFile, profile_in, unknown_profile
from numbaconf.checks.overlay import Overlay
from numbaconf.checks.retired import RETIRED_NAME
from numbaconf.checks.values import INVALID_VALUE, MISREAD_VALUE
from numbaconf.config.exports import Applied
from numbaconf.config.paths import filled_in
from numbaconf.config.sources import WHEN, Contents, Sources
from numbaconf.config.warn import warn_of
from numbaconf.findings import ConfigError, Finding, any_ends_reading, any_fatal
from numbaconf.loaders.assignment import Assignment, Form, from_environment
from numbaconf.loaders.config_file import FILES_KEPT
from numbaconf.loaders.text import TextFile, unreadable
from numbaconf.schema.kinds import Flag, Invalid, as_written
from numbaconf.schema.modules import flattened
from numbaconf.schema.registry import (
    SECTIONS,
    find_setting,
)
from numbaconf.schema.target import Target


class Verdict(NamedTuple):
    """Whether a profile is in force, and why or why not."""

    is_on: bool
    reason: str


BY_NAME = Verdict(True, "it is chosen by name")


def profile_names(chosen: str, known: Collection[str] = ()) -> list[str]:
    """Split `ci,debug` into names, unless one profile has that very name.

    A name that is repeated keeps its last position.
    """
    names = [chosen] if chosen in known else [each.strip() for each in chosen.split(",")]
    return list(dict.fromkeys(filter(None, reversed(names))))[::-1]


def texts_for(keywords: Mapping[str, Any]) -> dict[str, str | None]:
    """Check settings that are given in code, and write them as overrides."""
    named = dict(keywords)
    for section in SECTIONS:
        if isinstance(named.get(section), Mapping):
            named |= {f"{section}.{key}": value for key, value in named.pop(section).items()}
    if isinstance(named.get("modules"), Mapping):
        with suppress(Invalid):  # Left whole, it gets its finding below.
            named |= dict(flattened(named["modules"]))
            del named["modules"]
    assignments = [
        Assignment(name, None if value is None else as_written(value), Form.OWN_KEY, loaded=value)
        for name, value in named.items()
    ]
    overlay = Overlay.check(assignments, "override", Target.named(None))
    if any_fatal(overlay.findings):
        raise ConfigError(overlay.findings)
    warn_of(each for each in overlay.findings if each.rule == RETIRED_NAME.name)
    unset = {each.variable: None for each in map(find_setting, named) if each}
    return unset | {variable: binding.origin.text for variable, binding in overlay.bindings.items()}


class Stack:
    """The overlays of a configuration, weakest first, and all that is wrong with any of them."""

    def __init__(self, sources: Sources, target: Target, strict: bool) -> None:
        self.sources, self.target = sources, target
        self.files: list[TextFile] = []
        self.findings: list[Finding] = []
        self.documents = tuple(self.read_documents())
        self.overlays = [document.top for document in self.documents]
        known = [name for document in self.documents for name in document.profiles]
        named = dict.fromkeys(profile_names(sources.profile, known), BY_NAME)
        # Each profile that is named or has a `when`, weakest first.
        self.profiles = {name: it for name, it in self.by_when() if name not in named} | named
        for name, verdict in self.profiles.items():
            if verdict.is_on:
                self.add_profile(name, known)
        self.unfilled: list[Finding] = []  # Each is a fault only if its path is in force.
        self.overlays = list(map(self.with_paths_filled_in, self.overlays))
        for path in sources.env_files:
            self.add_env_file(path)
        environment = Overlay.check(from_environment(sources.environ), "environment", target)
        if not strict:
            environment.tolerate_cuda(sources.environ)
        self.overlays.append(environment)
        self.findings += (*environment.findings, *self.hidden_by_blanks(environment))
        self.add_applied(sources.applied)
        overrides = sources.overrides.items()
        self.add([Assignment(name, text, Form.OWN_KEY) for name, text in overrides], "override")

    def read_documents(self) -> Iterator[CheckedFile]:
        sources = self.sources
        for path in filter(None, dict.fromkeys([sources.user_file, sources.project_file])):
            if sources.files[path] is None and path != sources.project_file:
                continue
            bases, faults = sources.bases.get(path, ((), ()))
            self.findings += faults
            for each in (*bases, path):
                role = each == sources.user_file, each != path
                try:
                    checked = _checked(each, sources.files[each], self.target, *role)
                except ConfigError as error:
                    self.findings += error.findings
                else:
                    self.files.append(checked.file)
                    self.findings += checked.findings
                    yield checked

    def by_when(self) -> Iterator[tuple[str, Verdict]]:
        """Judge each profile that has a `when`. Of several for one name, the strongest counts."""
        is_choosing = True
        try:
            is_choosing = Flag().parse(self.sources.environ.get(WHEN, "").strip() or "on")
        except Invalid as error:
            self.findings.append(INVALID_VALUE.found(f"{WHEN} is a switch", str(error), WHEN))
        given = [pair for each in self.documents for pair in each.conditions.items()]
        strongest = {name: index for index, (name, _) in enumerate(given)}
        for name, condition in map(given.__getitem__, sorted(strongest.values())):
            judged = condition.judge(self.sources.consulted, self.target)
            yield name, Verdict(*judged) if is_choosing else Verdict(False, f"{WHEN} is off")

    def with_paths_filled_in(self, overlay: Overlay) -> Overlay:
        variables = self.sources.consulted
        templates = {name: each for name, each in overlay.bindings.items() if each.template}
        if variables is None or not templates:
            return overlay
        bindings = dict(overlay.bindings)
        for name, template in templates.items():
            try:
                if binding := filled_in(name, template, variables, self.target):
                    bindings[name] = binding
                else:
                    del bindings[name]
            except ConfigError as error:
                self.unfilled += error.findings
        return replace(overlay, bindings=bindings)

    def add_profile(self, name: str, known: list[str]) -> None:
        for overlay in profile_in(self.documents, name):
            self.overlays.append(overlay)
            self.findings += overlay.findings  # New only if its `when` is for other releases.
        if name not in known and not any_ends_reading(self.findings):
            self.findings.append(unknown_profile(name, known))

    def add_env_file(self, path: str) -> None:
        from numbaconf.loaders.formats.dotenv_file import load_dotenv  # Few programs have one.

        assignments: list[Assignment] = []
        try:
            self.files.append(_decoded(path, self.sources.files[path]))
            assignments += load_dotenv(self.files[-1], self.sources.expansions)
        except ConfigError as error:
            self.findings += error.findings
        self.add(assignments, "env file")

    def add_applied(self, applied: Applied) -> None:
        """Put a model's given values on top of the sources so far, and its defaults beneath."""
        if defaults := applied.defaults.items():
            self.add([Assignment(*each, Form.OWN_KEY) for each in defaults], "Settings default")
            self.overlays.insert(0, self.overlays.pop())
        if given := applied.given.items():
            self.add([Assignment(*each, Form.OWN_KEY) for each in given], "Settings")

    def add(self, assignments: list[Assignment], source: str) -> None:
        self.overlays.append(Overlay.check(assignments, source, self.target))
        self.findings += self.overlays[-1].findings

    def hidden_by_blanks(self, environment: Overlay) -> Iterator[Finding]:
        tops = (document.top.bindings for document in self.documents)
        native = {name for bindings in tops for name in bindings if bindings[name].native}
        for name in sorted(environment.blanks & native):
            message = f"for stock Numba, the empty {name} hides the value in the file"
            yield MISREAD_VALUE.found(message, f"unset {name}", name)


@lru_cache(maxsize=FILES_KEPT)
def _checked(
    path: str, contents: Contents, target: Target, is_users: bool, is_extended: bool
) -> CheckedFile:
    return CheckedFile.check(_decoded(path, contents), target, is_users, is_extended)


def _decoded(path: str, contents: Contents) -> TextFile:
    if not isinstance(contents, bytes):
        raise ConfigError(contents) if contents else unreadable(path)
    return TextFile.decode(Path(path), contents)
