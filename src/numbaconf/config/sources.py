"""Finds and reads the sources. Nothing here judges what they say."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from numbaconf.config.exports import NOTHING_APPLIED, RECORD, Applied, Exports, Texts
from numbaconf.config.gpu_limit import VISIBLE
from numbaconf.config.pyproject import OptionsError, find_table, misplaced_settings
from numbaconf.config.trust import Trust, Untrusted
from numbaconf.findings import ConfigError, Finding
from numbaconf.loaders.assignment import concerns_us
from numbaconf.loaders.config_file import document_in
from numbaconf.loaders.locations import FILE_NAME, reachable, script_folder
from numbaconf.loaders.locations import search_path as search_path
from numbaconf.loaders.locations import user_file_path as user_file_path
from numbaconf.loaders.locations import working_directory as working_directory
from numbaconf.loaders.text import Contents as Contents
from numbaconf.loaders.text import contents as contents
from numbaconf.machine import launchers
from numbaconf.schema.modules import MODULES, is_option
from numbaconf.schema.own_fields import POOLS, TRUST
from numbaconf.schema.registry import SETTINGS

FILE, PROFILE, ENV_FILE = "NUMBACONF_FILE", "NUMBACONF_PROFILE", "NUMBACONF_ENV_FILE"
WHEN = "NUMBACONF_WHEN"  # Off, it keeps `when:` from choosing any profile.


@dataclass(frozen=True)
class Sources:
    """Everything that a configuration is made from, as it was at one moment."""

    directory: str  # Empty if the working directory has been deleted.
    environ: Mapping[str, str] = field(repr=False)  # The user's own, without our exports.
    overrides: Texts = field(default_factory=dict)
    user_file: str | None = None
    project_file: str | None = None
    env_files: tuple[str, ...] = ()
    files: Mapping[str, Contents] = field(default_factory=dict, repr=False)  # All that were tried.
    expansions: Mapping[str, str] = field(default_factory=dict, repr=False)  # For ${NAME}.
    own_variables: tuple[str, ...] = ()  # Patterns for the names that the program itself reads.
    chosen_profile: str | None = None  # By reload_config(), in place of the variable.
    is_child: bool = False  # Of multiprocessing, and so due only a share of the cores.
    from_launchers: Mapping[str, int] | None = None  # What a parent process found out about them.
    trust: Trust = field(default_factory=Trust, repr=False)
    untrusted: tuple[Finding, ...] = ()  # One for each file that was left alone.
    fallback: str = ""  # Where the search that found the project's file began, if not `directory`.
    displaced: Mapping[str, str] = field(default_factory=dict)  # As `Exports` has it.
    process: int | None = None  # The ID of the process that gathered these.
    gpu_limit: str | None = None  # The devices that a configured parent let this process see.
    # For the user's file and the project's: what it extends, weakest first, and what went wrong.
    bases: Mapping[str, tuple[Sequence[str], Sequence[Finding]]] = field(default_factory=dict)
    # The variables that the files' `when` and ${NAME} read; an unset one is empty. With `None`, the
    # files are read for no machine in particular, and their paths stay as they are written.
    consulted: Mapping[str, str] | None = field(default_factory=dict, repr=False)
    misplaced: tuple[Finding, ...] = ()  # The settings in pyproject.toml, where they do nothing.
    applied: Applied = NOTHING_APPLIED
    is_custom: bool = False  # Whether load() was given a file or variables, which no reload reads.

    @classmethod
    def gather(
        cls,
        environ: Mapping[str, str],
        directory: str | None = None,
        ours: Exports | None = None,
        env_files: Iterable[str] = (),
        script: str = "",
        others: Mapping[str, str] | None = None,
    ) -> "Sources":
        """Read what an environment selects. `ours` is what this very process has exported.

        To look as another process would, give its `directory`, and its `script`'s folder if any.
        If `environ` is only a part of an environment, `others` has the rest, for the files to read.
        """
        users, exports = users_environment(environ, ours)
        is_this_process = not directory
        directory = directory or (exports and exports.directory) or working_directory()
        search = Search(users, directory)
        project_file = _named(users[FILE], directory) if users.get(FILE) else None
        dotenvs = [_named(each, directory) for each in (users.get(ENV_FILE), *env_files) if each]
        named = {path: contents(path) for path in (project_file, *dotenvs) if path}
        project_file = project_file or search.for_project_file(directory)
        fallback, by_fallback = "", None
        if not project_file:
            fallback = (exports and exports.fallback) or (
                script_folder() if is_this_process else script
            )
            by_fallback = search.for_project_file(fallback)
        fallback = fallback if by_fallback else ""
        files = search.files | named
        roots = (search.trust.user_file, project_file or by_fallback)
        consulted = _Consulted(users, environ if others is None else others)
        bases = _follow(filter(None, roots), files, search.trust, consulted)
        has_unknowns = dotenvs or any(n.startswith("NUMBA_") and n not in SETTINGS for n in users)
        return cls(
            directory,
            users,
            exports.overrides if exports else {},
            search.trust.user_file or None,
            project_file or by_fallback,
            tuple(dotenvs),
            files,
            _expansions(map(files.get, dotenvs), users) if dotenvs else {},
            _own_variables(fallback or directory, search.trust) if has_unknowns else (),
            exports.profile if exports else None,
            bool(exports and exports.is_child) or launchers.is_multiprocessing_child(),
            exports.from_launchers if exports else None,
            search.trust,
            tuple(search.untrusted),
            fallback,
            exports.displaced_by(users) if exports else {},
            os.getpid(),
            _gpu_limit(environ, exports),
            bases,
            dict(consulted),
            () if ours else misplaced_settings(search.folders, search.trust),  # Once is enough.
            applied=exports.applied if exports else NOTHING_APPLIED,
        )

    @property
    def in_code(self) -> Texts:
        """What an applied `Settings` and the overrides say together. `None` is the default."""
        given = self.applied.given
        if MODULES in self.overrides:  # As `None`, which stands for all of the section.
            given = {name: text for name, text in given.items() if not is_option(name)}
        return {**given, **self.overrides}

    @property
    def profile(self) -> str:
        """The names of the chosen profiles, weakest first, with commas between them."""
        chosen = self.chosen_profile
        return (self.environ.get(PROFILE, "") if chosen is None else chosen).strip()

    def choosing(self, profile: str | Sequence[str] | None) -> "Sources":
        """Return a copy with these profiles chosen instead. `None` keeps the present choice."""
        if profile is None:
            return self
        return replace(
            self, chosen_profile=profile if isinstance(profile, str) else ",".join(profile)
        )

    def consulted_are_unchanged(self) -> bool:
        """Whether the variables that only the files read are still as they were."""
        consulted = (self.consulted or {}).items()
        return all(_matters(name) or os.environ.get(name, "") == text for name, text in consulted)

    def files_are_unchanged(self) -> bool:
        for path, known in self.files.items():
            # Asking whether a file exists is far cheaper than failing to open it.
            if os.access(path, os.F_OK) if known is None else contents(path) != known:
                return False
        return True


class Search:
    """Reads the user's file and looks for the project's, and leaves alone what is not trusted."""

    def __init__(self, environ: Mapping[str, str], directory: str) -> None:
        self.files: dict[str, Contents] = {}  # All that were tried.
        self.untrusted: list[Finding] = []
        self.folders: list[str] = []  # All that were searched.
        self.trust = Trust(environ.get(TRUST, ""), directory)
        if path := user_file_path():
            data = self._try(path, self.trust.read_users)
            self.trust = self.trust._replace(user_file=path, user_contents=data)

    def for_project_file(self, start: str) -> str | None:
        folders = search_path(start)
        self.folders += folders
        for folder in folders:
            path = os.path.join(folder, FILE_NAME)
            if self._try(path, partial(self.trust.read_found, folders=folders)) is not None:
                return path
        return None

    def _try(self, path: str, read: Callable[[str], Contents]) -> Contents:
        self.files[path] = None
        try:
            self.files[path] = read(path)
        except Untrusted as error:
            if error.finding not in self.untrusted:  # Two searches may pass the same folder.
                self.untrusted.append(error.finding)
        return self.files[path]


class _Consulted(dict[str, str]):
    """The variables that the files have asked for. Our own exports never decide anything."""

    def __init__(self, users: Mapping[str, str], others: Mapping[str, str]) -> None:
        self._users, self._others = users, others

    def add(self, names: Iterable[str]) -> Mapping[str, str]:
        for name in names:
            self.setdefault(name, (self._users if _matters(name) else self._others).get(name, ""))
        return self


def _follow(
    roots: Iterable[str], files: dict[str, Contents], trust: Trust, consulted: _Consulted
) -> dict[str, tuple[Sequence[str], Sequence[Finding]]]:
    """Add to `files` and `consulted` what the roots need, and return what each root extends."""
    found: dict[str, tuple[Sequence[str], Sequence[Finding]]] = {}
    for root in roots:
        if isinstance(data := files.get(root), bytes):
            document = document_in(root, data)
            consulted.add(document.variables)
            if document.extends:
                from numbaconf.config.extends import Bases  # Few files have any.

                bases = Bases(root, data, trust, consulted.add)
                found[root] = bases.order, bases.findings
                files |= {path: it for path, it in bases.files.items() if files.get(path) is None}
    return found


def our_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that bear on a configuration, safe against another thread's deletions."""
    # Going through os.environ would decode every name, however few of them matter.
    held: Any = vars(environ)["_data"] if isinstance(environ, os._Environ) else environ
    found = dict(held).items()
    return {name: os.fsdecode(text) for key, text in found if (name := _name_if_it_matters(key))}


def users_environment(
    environ: Mapping[str, str], ours: Exports | None = None
) -> tuple[dict[str, str], Exports | None]:
    """Return our variables as the user set them, and the record of what we exported over them."""
    users = our_variables(environ)
    recorded = Exports.recorded_in(users)
    # Carried to another machine, the variables are all that is left of the configuration.
    home = recorded and not ours and (recorded.fallback or recorded.directory)
    if home and not os.path.isdir(reachable(home)):
        recorded = None
    # They differ once someone has saved and restored the environment, as mock.patch.dict does.
    for record in filter(None, [ours] if ours == recorded else [recorded, ours]):
        record.undo(users)
    users.pop(RECORD, None)
    return users, ours or recorded


def _gpu_limit(environ: Mapping[str, str], exports: Exports | None) -> str | None:
    """Return the list of GPUs that a child process inherited, or `None` if it has no limit.

    The child keeps it in its own record, since it may then export a shorter list.
    """
    if exports is None or exports.process is None:
        return None
    return exports.gpu_limit if exports.process == os.getpid() else environ.get(VISIBLE)


@lru_cache(maxsize=4096)
def _matters(name: str) -> bool:
    return concerns_us(name) or name in ("VS_PROFILER", *POOLS, *launchers.VARIABLES)


@lru_cache(maxsize=4096)
def _name_if_it_matters(key: str | bytes) -> str | None:
    return name if _matters(name := os.fsdecode(key)) else None


def _named(path: str, directory: str) -> str:
    return str(Path(directory, os.path.expanduser(path)))


def _expansions(dotenvs: Iterable[Contents], users: Mapping[str, str]) -> dict[str, str]:
    """The user's own values of the variables that dotenv files refer to."""
    data = b"".join(each for each in dotenvs if isinstance(each, bytes))
    names = map(os.fsdecode, re.findall(rb"\$\{([^${}:]+)", data))
    found = {name: (users if _matters(name) else os.environ).get(name) for name in names}
    return {name: text for name, text in found.items() if text is not None}


def _own_variables(directory: str, trust: Trust) -> tuple[str, ...]:
    """Read `own-variables` from pyproject.toml. Only `config validate` reports a fault there."""
    with suppress(OptionsError, ConfigError):
        return find_table(search_path(directory), trust).lists["own-variables"]
    return ()
