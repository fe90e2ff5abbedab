"""Checks files and whole trees, whatever their formats, by the same rules."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from numbaconf.checks.entries import Entries, when_merged
from numbaconf.checks.files import CheckedFile, misnamed, unknown_profile, unsilenced
from numbaconf.checks.layer import Layer, merge
from numbaconf.config.resolve import profile_names
from numbaconf.config.sources import user_file_path
from numbaconf.findings import ConfigError, Finding, short_path
from numbaconf.loaders.assignment import Assignment
from numbaconf.loaders.config_file import FILE_NAME
from numbaconf.loaders.format import Format, format_by_name, format_by_shebang
from numbaconf.loaders.text import (
    MAX_BYTES,
    MAX_SOURCE_BYTES,
    TextFile,
    read_bytes,
    read_head,
    unreadable,
)
from numbaconf.repository.options import Options
from numbaconf.repository.own_names import OwnNames
from numbaconf.repository.tree import Candidate, walk
from numbaconf.schema.target import Target

MachineCheck = Callable[[Entries], Iterable[Finding]]


@dataclass
class Scan:
    targets: tuple[Target, ...] = ()  # By default those of pyproject.toml, or the installed one.
    profile: str | None = None
    check_machine: MachineCheck = lambda entries: ()
    on_file: Callable[[], None] = lambda: None

    files_checked: int = 0
    skipped: list[str] = field(default_factory=list)
    _profiles: list[str] = field(default_factory=list)
    _own_names: OwnNames = field(default_factory=OwnNames)

    def run(self, paths: Iterable[Path]) -> list[Finding]:
        findings: list[Finding] = []
        for path in paths:
            options = Options.for_path(path)
            found = self._tree(path, options) if path.is_dir() else self._named(path, options)
            findings += (each for each in found if not options.silences(each))
        names = profile_names(self.profile or "", self._profiles)
        findings += (unknown_profile(n, self._profiles) for n in names if n not in self._profiles)
        return [each for each in findings if not self._own_names.explain(each)]

    def _tree(self, top: Path, options: Options) -> Iterator[Finding]:
        for candidate in walk(os.path.abspath(top), options, self._skip):
            self.on_file()
            if candidate.name.startswith(".numba") and not candidate.is_ignored():
                yield from misnamed(Path(candidate.path))
            if candidate.name == FILE_NAME:
                if not candidate.is_ignored():
                    yield from self._named(Path(candidate.path), options)
            elif format := format_by_name(candidate.name) or format_by_shebang(
                read_head(candidate.path)
            ):
                try:
                    yield from self._found_in_tree(candidate, format, options)
                except ConfigError as error:
                    if not candidate.is_ignored():
                        self._skip(candidate.path, error.findings[0].message)

    def _found_in_tree(
        self, candidate: Candidate, format: Format, options: Options
    ) -> list[Finding]:
        data = read_bytes(candidate.path, MAX_SOURCE_BYTES) or b""
        self.files_checked += 1
        if not (b"numba" in data or b"NUMBA" in data or b"CUDA_" in data) or candidate.is_ignored():
            return []
        self._own_names.learn_from(data)
        if not format.may_hold_settings(data):
            return []
        file = TextFile.decode(Path(candidate.path), data, "surrogateescape")
        return self._check(file, format, options) if format.recognises(file) else []

    def _named(self, path: Path, options: Options) -> list[Finding]:
        """A file of no other known format is a configuration file, whatever it is called."""
        format = format_by_name(path.name)
        try:
            data = read_bytes(path, MAX_SOURCE_BYTES if format else MAX_BYTES)
            if data is None:
                raise unreadable(path)
            format = format or format_by_shebang(data)
            file = TextFile.decode(path, data, "surrogateescape")
            if format and not format.recognises(file):
                format = None
            if format is None or format.is_one_environment:
                file = TextFile.decode(path, data)
            self.files_checked += 1
            self._own_names.learn_from(data)
            return self._check(file, format, options)
        except ConfigError as error:
            return list(error.findings)

    def _check(self, file: TextFile, format: Format | None, options: Options) -> list[Finding]:
        targets = options.targets_unless(self.targets)
        if format is None:
            found = [each for target in targets for each in self._check_config(file, target)]
        else:
            found = list(self._check_variables(file, format, targets))
        return unsilenced(found, file)

    def _check_variables(
        self, file: TextFile, format: Format, targets: Iterable[Target]
    ) -> Iterator[Finding]:
        assignments: list[Assignment] = []
        try:
            assignments += format.load(file)
        except ConfigError as error:
            if not format.is_one_environment:  # Elsewhere, the fault may be our parser's.
                raise
            yield from error.findings
        for target in targets:
            layer = Layer.check(assignments, "file", target)
            yield from layer.findings
            yield from (each for each in self.check_machine(layer.entries) if each.path)
            if format.is_one_environment:
                yield from when_merged.run(layer.entries)

    def _check_config(self, file: TextFile, target: Target) -> list[Finding]:
        checked = CheckedFile.check(file, target, os.path.abspath(file.path) == user_file_path())
        self._profiles += checked.profiles
        names = profile_names(self.profile or "", checked.profiles)
        chosen = [checked.profiles[name] for name in names if name in checked.profiles]
        on_machine = self.check_machine(merge([checked.top, *chosen]))
        return [*checked.findings, *checked.combination_findings(), *on_machine]

    def _skip(self, path: str, reason: str) -> None:
        self.skipped.append(f"{short_path(Path(path))}: {reason}")
