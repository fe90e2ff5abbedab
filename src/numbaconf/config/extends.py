"""Follows `extends:` from one file to all that it builds on, within the limits."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import cast

from numbaconf.checks.files import UNTRUSTED_PATH
from numbaconf.config.trust import Trust, Untrusted
from numbaconf.findings import Finding, Place, Rule, quoted, short_path
from numbaconf.loaders.config_file import BROKEN_EXTENDS, MAX_EXTENDED, Base, document_in
from numbaconf.loaders.references import Unset, filled, hidden
from numbaconf.loaders.text import MAX_BYTES, REFUSED_FILE, Contents
from numbaconf.schema.kinds import Invalid


class Bases:
    """The files that one file extends, directly or through others. Each is read once.

    `consult` is told the variables that each file reads, and returns their values. Without it, a
    path that needs a variable is passed over, and is no fault.
    """

    def __init__(
        self,
        path: str,
        data: bytes,
        trust: Trust,
        consult: Callable[[Iterable[str]], Mapping[str, str]] | None = None,
    ) -> None:
        self.order: list[str] = []  # Weakest first, so each comes after all that it extends.
        self.files: dict[str, Contents] = {}  # All that were tried, under each of their names.
        self.findings: list[Finding] = []
        self.passed_over: list[Base] = []
        self._trust, self._consult = trust, consult
        self._variables: dict[str, str] = {}
        self._done: set[str] = set()  # By real path.
        self._bytes = 0
        self._is_past_limit = False
        self._follow(path, data, {os.path.realpath(path): path})

    def data_of(self, path: str) -> bytes:
        """The bytes of one of the files in `order`."""
        return cast(bytes, self.files[path])

    def _follow(self, file: str, data: bytes, way: dict[str, str]) -> None:
        """Read all that one file extends. `way` has this file and those that led to it."""
        document = document_in(file, data)
        if self._consult:
            self._variables.update(self._consult(document.variables))
        for base in document.extends:
            if self._is_past_limit or not (path := self._path(base, file)):
                continue
            real = os.path.realpath(path)
            if real in way:
                circle = [*list(way.values())[list(way).index(real) :], path]
                names = " -> ".join(short_path(Path(each)) for each in circle)
                self._report(base.place, f"this makes a circle: {names}", "delete one extends")
                continue
            found = None if path in self.files else self._read(path, base, file)
            if found is not None and real not in self._done:
                self._follow(path, found, {**way, real: path})
                self._done.add(real)
                self.order.append(path)

    def _path(self, base: Base, file: str) -> str | None:
        try:
            text = os.path.expanduser(filled(base.text, self._variables))
        except Unset as error:
            if self._consult is None:
                self.passed_over.append(base)
            else:
                self._report(
                    base.place, f"extends needs {error.name}, which is not set", str(error)
                )
            return None
        except Invalid as error:
            self._report(base.place, f"{quoted(base.text)} is not a path", str(error))
            return None
        if not text:  # As from ${NAME:-}.
            return None
        path = os.path.join(os.path.dirname(file), text)
        # After a link, `..` is not the folder that the text suggests.
        short = os.path.normpath(path)
        return short if os.path.realpath(short) == os.path.realpath(path) else path

    def _read(self, path: str, base: Base, named_in: str) -> bytes | None:
        if len(self.files) == MAX_EXTENDED:
            self._refuse(base.place, f"this would extend over {MAX_EXTENDED} files")
            return None
        self.files[path] = None
        try:
            data = self.files[path] = self._trust.read_extended(path, named_in)
        except Untrusted as error:
            told = (error.finding.message, error.finding.help)
            message, help = (hidden(each, base.text, self._variables) for each in told)
            self._report(base.place, message, help, UNTRUSTED_PATH)
            return None
        if not isinstance(data, bytes):
            cause = data[0].message if data else "there is no such file"
            help = data[0].help if data else "correct the path, which starts at this file's folder"
            self._report(base.place, f"cannot extend {quoted(base.text)}: {cause}", help)
            return None
        self._bytes += len(data)
        if self._bytes > MAX_BYTES:
            self._refuse(base.place, f"the extended files come to over {MAX_BYTES >> 20} MiB")
            return None
        return data

    def _refuse(self, place: Place, message: str) -> None:
        self._is_past_limit = True
        self._report(place, message, "join some of them, and keep them small", REFUSED_FILE)

    def _report(self, place: Place, message: str, help: str, rule: Rule = BROKEN_EXTENDS) -> None:
        self.findings.append(rule.found(message, help, place=place))
