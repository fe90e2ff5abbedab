"""Checks that the profiles which a repository's files choose are defined."""

import os
from collections.abc import Iterator
from dataclasses import replace

from numbaconf.checks.files import CheckedFile, unknown_profile, unsilenced
from numbaconf.config.extends import Bases
from numbaconf.config.sources import FILE, contents, search_path
from numbaconf.config.stack import profile_names
from numbaconf.config.trust import Trust
from numbaconf.findings import Finding, any_ends_reading
from numbaconf.loaders.assignment import PROFILE_VARIABLE, Assignment
from numbaconf.loaders.config_file import FILE_NAME, document_in
from numbaconf.loaders.text import TextFile


class Profiles:
    def __init__(self) -> None:
        self._defined: dict[str, None] = {}  # In order.
        self._files: set[str] = set()
        self._are_all_known = True
        self._are_bases_known = True
        self._uses: list[Assignment] = []

    def note_definitions(self, checked: CheckedFile) -> None:
        self._add(os.path.abspath(checked.file.path), list(checked.profiles), checked.findings)

    def note_bases(self, bases: Bases) -> None:
        """Take in the files that one extends. If any went unread, it may define any profile."""
        self._are_bases_known &= not (bases.findings or bases.passed_over)
        for path in bases.order:
            self._add_file(path, bases.data_of(path))

    def note_uses(self, assignments: list[Assignment], file: TextFile, trust: Trust) -> None:
        uses = [each for each in assignments if each.name == PROFILE_VARIABLE and each.written]
        if not uses or FILE in file.text:  # That may be any file.
            return
        self._uses += uses
        for folder in search_path(os.path.dirname(os.path.abspath(file.path))):
            path = os.path.join(folder, FILE_NAME)
            if path not in self._files and isinstance(data := contents(path), bytes):
                self._add_file(path, data)
                self.note_bases(Bases(path, data, trust))

    def unknown(self) -> Iterator[Finding]:
        """Report each use of an undefined profile since the last call.

        If the repository has no configuration file, the user's own may define any profile.
        """
        uses, self._uses = self._uses, []
        for use in uses if self._files and self._are_all_known else ():
            place = use.value_place._asdict()
            found = (replace(each, **place) for each in self.not_defined(str(use.written)))
            yield from unsilenced(found, *filter(None, [use.file]))

    def not_defined(self, chosen: str) -> Iterator[Finding]:
        for name in profile_names(chosen, self._defined):
            if name not in self._defined and self._are_bases_known:
                yield unknown_profile(name, self._defined)

    def _add_file(self, path: str, data: bytes) -> None:
        document = document_in(path, data)
        self._add(path, list(document.profiles), document.findings)

    def _add(self, path: str, names: list[str], findings: list[Finding]) -> None:
        self._files.add(path)
        self._defined |= dict.fromkeys(names)
        self._are_all_known &= not any_ends_reading(findings)
