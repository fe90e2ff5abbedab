"""Which files and folders may be used, given who owns them and what the user has said."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from numbaconf.checks.files import UNTRUSTED_PATH
from numbaconf.checks.ownership import Doubt, doubt_about_file, doubt_about_place
from numbaconf.findings import Finding, Origin, Place, place_of
from numbaconf.loaders.config_file import document_in
from numbaconf.loaders.locations import reachable, root_marker, user_file_path
from numbaconf.loaders.text import Contents, contents
from numbaconf.schema.kinds import Invalid, Paths, items_of
from numbaconf.schema.own_fields import TRUST


class Untrusted(Exception):
    """A file is there, and must be left alone."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Trust(NamedTuple):
    """The user's word on what to trust. Nothing that a project's file says can add to it."""

    variable: str = ""  # The text of NUMBACONF_TRUST.
    directory: str = ""  # Where the relative paths in that start.
    user_file: str = ""
    user_contents: Contents = None

    def read_users(self, path: str) -> Contents:
        """Read the user's own file. Raises `Untrusted`, as it may if their home is /tmp."""
        if not os.path.lexists(path):  # Or the home is closed to this user.
            return None
        try:
            self._raise_for(path, doubt_about_file(path, is_found=False))
        except FileNotFoundError:
            return None
        return contents(path)

    def read_found(self, path: str, folders: Sequence[str]) -> Contents:
        """Read a file that a search of these folders has tried. Raises `Untrusted`."""
        if not os.path.lexists(reachable(path)):
            return None
        try:
            self._raise_for(path, doubt_about_file(path, is_found=True))
        except FileNotFoundError:
            return None
        if os.path.dirname(path) != folders[0]:  # The project's marker led the search here.
            self._raise_for(path, doubt_about_place(root_marker(folders[-1]), path))
        return contents(path)

    def read_extended(self, path: str, named_in: str) -> Contents:
        """Read a file that another extends. Raises `Untrusted`."""
        try:
            self._raise_for(path, doubt_about_file(path, is_found=True, named_in=named_in))
        except FileNotFoundError:
            return None
        return contents(path)

    def objection_to(self, path: str, variable: str, origin: Origin) -> Finding | None:
        """Check a path that a setting in a file names."""
        path = os.path.join(self.directory, path)
        doubt = os.path.isabs(path) and doubt_about_place(path, str(origin.path))
        return self._finding(path, doubt, variable, place_of(origin)) if doubt else None

    def _raise_for(self, path: str, doubt: Doubt | None) -> None:
        if doubt and (finding := self._finding(path, doubt, None, Place(Path(path)))):
            raise Untrusted(finding)

    def _finding(
        self, path: str, doubt: Doubt, variable: str | None, place: Place
    ) -> Finding | None:
        whole = Path(os.path.normpath(path))
        if any(whole.is_relative_to(each) for each in self._listed()):
            return None
        subject = "it" if doubt.path == str(whole) else doubt.path
        message = f"{path} is not used, since {subject} {doubt.reason}"
        to_list = doubt.path if whole.is_relative_to(doubt.path) else str(whole)
        help = f"if you trust it, set {TRUST}={shlex.quote(to_list)}"
        if (own := user_file_path()) and own != path:
            help += f", or list it under trust: in {own}"
        return UNTRUSTED_PATH.found(message, help, variable, place)

    def _listed(self) -> Iterator[str]:
        """Each path that the user has listed, both as it is written and with its links followed."""
        own_folder = os.path.dirname(self.user_file)
        for text, start in ((self.variable, self.directory), (self._in_user_file(), own_folder)):
            for item in Paths().parse(text):
                path = os.sep if str(item) == "*" else os.path.join(start, item)
                if os.path.isabs(path):
                    yield from (os.path.normpath(path), os.path.realpath(path))

    def _in_user_file(self) -> str:
        if isinstance(self.user_contents, bytes):
            from numbaconf.loaders.references import filled  # Only a doubt leads here.

            for each in document_in(self.user_file, self.user_contents).assignments:
                if each.name.lower() == "trust" and not each.section and each.written:
                    with suppress(Invalid):  # It gets its finding with the rest of the file.
                        items = tuple(filled(it, os.environ) for it in items_of(each.written))
                        is_list = isinstance(each.written, tuple)
                        return Paths().join(items if is_list else items[0]).replace("\0", "")
        return ""
