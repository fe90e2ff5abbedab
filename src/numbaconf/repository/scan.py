"""Checks files and whole trees, whatever their formats, by the same rules."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from numbaconf.checks.bindings import Bindings, when_merged
from numbaconf.checks.files import (
    CheckedFile,
    byte_order_mark,
    combination_findings,
    is_about_stock_numba,
    looks_like_configuration,
    misnamed,
    profile_in,
    unsilenced,
)
from numbaconf.checks.overlay import Overlay, merge
from numbaconf.checks.retired import retired_in_comments
from numbaconf.config.extends import Bases
from numbaconf.config.sources import Search, user_file_path, working_directory
from numbaconf.config.stack import profile_names
from numbaconf.findings import ConfigError, Finding, short_path
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.config_file import FILE_NAME
from numbaconf.loaders.format import (
    ANY_SCRIPT,
    Format,
    format_by_name,
    format_by_shebang,
    format_of,
    may_matter,
    mentions_a_setting,
)
from numbaconf.loaders.formats.dotenv_file import DOTENV
from numbaconf.loaders.python.own_modules import forget_what_was_read
from numbaconf.loaders.text import (
    MAX_BYTES,
    MAX_SOURCE_BYTES,
    TextFile,
    read_bytes,
    refusal,
    unreadable,
)
from numbaconf.repository.options import Options
from numbaconf.repository.own_names import OwnNames
from numbaconf.repository.profiles import Profiles
from numbaconf.repository.renames import Renames
from numbaconf.repository.requirements import required_target
from numbaconf.repository.tree import Candidate, is_text, walk
from numbaconf.schema.target import Target

MachineCheck = Callable[[Bindings], Iterable[Finding]]

_MAX_MENTIONS = 100_000


@dataclass
class Scan:
    targets: tuple[Target, ...] = ()  # By default the project's own, or the installed one.
    profile: str | None = None
    check_machine: MachineCheck = lambda bindings: ()
    on_file: Callable[[], None] = lambda: None

    unchecked: list[str] = field(default_factory=list)  # A note on each file not fully checked.
    _profiles: Profiles = field(default_factory=Profiles)
    _own_names: OwnNames = field(default_factory=OwnNames)
    _renames: Renames = field(default_factory=Renames)
    _search: Search = field(default_factory=lambda: Search(os.environ, working_directory()))
    _checked: set[str] = field(default_factory=set)  # By absolute path, as are those below.
    _extended: set[str] = field(default_factory=set)

    @property
    def files_checked(self) -> int:
        return len(self._checked)

    def run(
        self, paths: Iterable[Path], config: Path | None = None, env_file: Path | None = None
    ) -> list[Finding]:
        """Check the paths. `config` and `env_file` are read in those formats, whatever the name."""
        findings: list[Finding] = []
        forget_what_was_read()
        self._note_what_the_project_extends()
        for path in filter(None, (*paths, config, env_file)):
            options = Options.for_path(path)
            if path.is_dir():
                found = self._tree(os.path.abspath(path), options)
            else:
                targets = self._targets(options)
                found = self._named(path, targets, path is config, path is env_file)
            findings += (
                each for each in (*found, *options.findings()) if not options.silences(each)
            )
            findings += (each for each in self._profiles.unknown() if not options.silences(each))
        findings += self._profiles.not_defined(self.profile or "")
        findings = [each for each in findings if not self._own_names.explain(each)]
        findings = [each for each in findings if not self._is_for_stock_numba_only(each)]
        return self._renames.whole_or_none(findings, self._own_names.is_read_on_config)

    def _note_what_the_project_extends(self) -> None:
        """Note the files that the project extends, since pre-commit may pass one of them alone."""
        path = self._search.for_project_file(working_directory())
        if path and isinstance(data := self._search.files[path], bytes):
            self._extended.update(Bases(path, data, self._search.trust).order)

    def _is_only_extended(self, path: Path) -> bool:
        return path.name != FILE_NAME and os.path.abspath(path) in self._extended

    def _is_for_stock_numba_only(self, finding: Finding) -> bool:
        """Whether a finding says that Numba misreads an extended file, which Numba never reads."""
        path = finding.path
        return is_about_stock_numba(finding) and path is not None and self._is_only_extended(path)

    def _targets(self, options: Options, folder: str | None = None) -> list[Target]:
        """The releases to judge against, with none marked as installed.

        The files may be meant for another machine, so this one's packages prove nothing.
        """
        required = required_target(folder) if folder else None
        targets = self.targets or options.targets or [required or Target.named(None)]
        return [each._replace(installed=False) for each in targets]

    def _tree(self, top: str, options: Options) -> Iterator[Finding]:
        targets = self._targets(options, top)
        for candidate in walk(top, options, self._skip):
            self.on_file()
            if candidate.name[:6].lower() == ".numba" and not candidate.is_ignored():
                yield from misnamed(Path(candidate.path))
            if candidate.name == FILE_NAME:
                if not candidate.is_ignored():
                    yield from self._named(Path(candidate.path), targets, is_config=True)
            elif format := format_by_name(candidate.name):
                try:
                    yield from self._found_in_tree(candidate, format, targets)
                except ConfigError as error:
                    if not candidate.is_ignored():
                        self._skip(candidate.path, error.findings[0].message)

    def _found_in_tree(
        self, candidate: Candidate, format: Format, targets: list[Target]
    ) -> list[Finding]:
        if format is ANY_SCRIPT and not is_text(candidate.path):
            return []
        data = read_bytes(candidate.path, MAX_SOURCE_BYTES) or b""
        if format is ANY_SCRIPT:
            format = format_by_shebang(data)
        if b"\0" in data:
            if format is ANY_SCRIPT and not mentions_a_setting(data.replace(b"\0", b"")):
                return []
            raise _not_text(candidate.path, data)
        if format.ignores_case or may_matter(data):
            may_hold_settings = format.may_hold_settings(data)
            if may_hold_settings or self._own_names.may_learn_from(data):
                if candidate.is_ignored():
                    return []
                self._own_names.learn_from(data)
            if may_hold_settings:
                return self._check_source(Path(candidate.path), data, format, targets)
        self._checked.add(candidate.path)
        return []

    def _named(
        self, path: Path, targets: list[Target], is_config: bool = False, is_dotenv: bool = False
    ) -> Iterator[Finding]:
        try:
            is_config = is_config or path.name == FILE_NAME or self._is_only_extended(path)
            data = read_bytes(path, MAX_BYTES if is_config else MAX_SOURCE_BYTES)
            if data is None:
                raise unreadable(path)
            format = DOTENV if is_dotenv else format_of(path.name, data)
            may_be_config = format is None or format.may_be_configuration
            if is_config or (may_be_config and looks_like_configuration(path, data)):
                yield from self._check_with_bases(path, read_bytes(path) or b"", targets)
            elif format is None:
                self._skip(path, "prose, logs and C sources set nothing")
            else:
                if format.is_one_environment:
                    TextFile.decode(path, data)
                if b"\0" in data:
                    raise _not_text(path, data)
                self._own_names.learn_from(data)
                yield from self._check_source(path, data, format, targets)
        except ConfigError as error:
            yield from error.findings

    def _check_source(
        self, path: Path, data: bytes, format: Format, targets: list[Target]
    ) -> list[Finding]:
        if any(islice(re.finditer(rb"NUMBA|CUDA_|-profile", data), _MAX_MENTIONS, None)):
            raise refusal(path, f"it names over {_MAX_MENTIONS:,} variables", "split it")
        file = TextFile.decode(path, data, "surrogateescape")
        try:
            assignments = format.read(file)
            self._checked.add(os.path.abspath(path))
        except ConfigError as error:  # The fault may be our parser's, or a template's.
            assignments = ANY_SCRIPT.read(file)
            self.unchecked.append(f"only searched {short_path(path)}: {error.findings[0].message}")
        self._profiles.note_uses(assignments, file, self._search.trust)
        self._renames.note(assignments)
        found = self._check_assignments(assignments, format, targets)
        return unsilenced([*found, *retired_in_comments(file)], file)

    def _check_assignments(
        self, assignments: list[Assignment], format: Format, targets: list[Target]
    ) -> Iterator[Finding]:
        for each in assignments:
            if each.flaw:
                yield replace(each.flaw, **each.name_place._asdict())
        variables = [each for each in assignments if each.form is not Form.OWN_KEY]
        keywords = [each for each in assignments if each.form is Form.OWN_KEY]
        for target in targets:
            overlay = Overlay.check(variables, "file", target)
            yield from overlay.findings
            yield from (each for each in self.check_machine(overlay.bindings) if each.path)
            if format.is_one_environment:
                yield from when_merged.run(overlay.bindings)
            for keyword in keywords:  # Each call may give the same one anew.
                yield from Overlay.check([keyword], "override", target).findings

    def _check_with_bases(self, path: Path, data: bytes, targets: list[Target]) -> list[Finding]:
        file, whole = TextFile.decode(path, data), os.path.abspath(path)
        bases = Bases(whole, data, self._search.trust)
        self._checked.update([whole, *bases.order])
        self._extended.update(bases.order)
        self._profiles.note_bases(bases)
        for base in bases.passed_over:
            self.unchecked.append(f"skipped {base.text}, from {base.place}: it needs a variable")
        found, files = list(bases.findings), []
        for each in bases.order:
            try:
                files.append(TextFile.decode(Path(each), bases.data_of(each)))
            except ConfigError as error:
                found += error.findings
        for target in targets:
            stack = [CheckedFile.check(each, target, is_extended=True) for each in files]
            stack.append(CheckedFile.check(file, target, whole == user_file_path()))
            found += self._check_stack(stack)
        # What `Bases` reports has the file's whole path, and the rest its path as it was given.
        found = [replace(it, path=path) if it.path == Path(whole) else it for it in found]
        return unsilenced([*found, *byte_order_mark(file)], file, *files)

    def _check_stack(self, stack: list[CheckedFile]) -> Iterator[Finding]:
        for checked in stack:
            self._profiles.note_definitions(checked)
            yield from (*checked.findings, *retired_in_comments(checked.file))
        yield from combination_findings(stack)
        names = profile_names(self.profile or "", [name for it in stack for name in it.profiles])
        chosen = (overlay for name in names for overlay in profile_in(stack, name))
        merged = merge([*(each.top for each in stack), *chosen])
        yield from self.check_machine({name: it for name, it in merged.items() if not it.template})

    def _skip(self, path: str | Path, reason: str) -> None:
        self.unchecked.append(f"skipped {short_path(Path(path))}: {reason}")


def _not_text(path: str | Path, data: bytes) -> ConfigError:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return refusal(path, f"the file is {'UTF-16' if is_wide else 'not text'}", "save it as UTF-8")
