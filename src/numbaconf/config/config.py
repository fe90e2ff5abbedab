"""`Config`: one whole configuration, with its values, their origins and its findings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numbaconf.checks.bindings import Binding, before_running, texts_of
from numbaconf.checks.files import combination_findings, unsilenced
from numbaconf.config.budget import count_in
from numbaconf.config.diff import NO_CHANGES, Change, Diff, display, html_table
from numbaconf.config.exports import Exports, Replacement, differences
from numbaconf.config.isolation import CACHE_DIR, isolating
from numbaconf.config.merged import Merged
from numbaconf.config.paths import beside_their_files, masked
from numbaconf.config.sources import PROFILE, our_variables
from numbaconf.findings import ConfigError, Finding, Origin, without_credentials
from numbaconf.loaders.config_file import FILE_NAME
from numbaconf.machine.cores import default_threads
from numbaconf.schema.modules import is_option
from numbaconf.schema.registry import BY_ATTRIBUTE, BY_KEY, SETTINGS, find_setting
from numbaconf.schema.target import importable

if TYPE_CHECKING:
    from numbaconf.config.settings import Settings


@dataclass(frozen=True, eq=False)
class Config(Merged):
    """One whole configuration. It never changes; a reload makes a new one.

    `settings`, `findings`, `pending`, `origin` and `as_numba` are public.
    """

    pending: Diff = NO_CHANGES  # The changes that wait for a restart.

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={binding.text!r}" for name, binding in self.bindings.items())
        return f"<Config for {self.target}: {without_credentials(given) or 'all defaults'}>"

    def _repr_html_(self) -> str:
        rows = [
            (name, display(name, each.value), each.origin) for name, each in self.bindings.items()
        ]
        title = f"Configuration for {self.target}" + ("" if rows else ": all defaults")
        notes = [*self.pending, *self.findings]
        return html_table(title, ("Variable", "Value", "From"), rows, notes)

    @cached_property
    def settings(self) -> "Settings":
        """Every setting, typed, under the name of its YAML key."""
        from numbaconf.config.settings import settings_of  # It loads pydantic, which is slow.

        return settings_of(self)

    def origin(self, name: str) -> Origin:
        """Where a setting's value comes from; `name` is its key or its variable."""
        setting = find_setting(name)
        if binding := self.bindings.get(setting.variable if setting else name):
            return binding.origin
        if setting is None:
            raise KeyError(f"{name!r} is not a setting")
        for key in setting.follows:
            if self.values[leader := BY_KEY[key].variable]:
                return Origin(f"default, following {leader}")
        return Origin("default")

    def as_numba(self) -> dict[str, Any]:
        """The attributes that `numba.config` has under this configuration.

        Where the target is numba-cuda-mlir alone, they are those of its own config module.
        """
        release = self.target.release
        attributes: dict[str, Any] = {}
        for name, setting in BY_ATTRIBUTE.items():
            if not setting.is_attribute_in(self.target):
                continue
            if binding := self.bindings.get(setting.variable):
                attributes[name] = setting.kind.attribute(binding.text, release)
            elif setting.follows:
                leaders = (attributes[BY_KEY[key].attribute or ""] for key in setting.follows)
                attributes[name] = next(filter(None, leaders), 0)
            elif setting.variable in self.values:
                default = self.values[setting.variable]
                attributes[name] = setting.kind.default_attribute(default, release)
        if attributes["CUDA_USE_NVIDIA_BINDING"] and not importable("cuda"):
            attributes["CUDA_USE_NVIDIA_BINDING"] = False
        attributes["NUMBA_DEFAULT_NUM_THREADS"] = default_threads()
        attributes["RUNNING_UNDER_PROFILER"] = "VS_PROFILER" in self.sources.environ
        return attributes

    @property
    def texts(self) -> dict[str, str]:
        """The configuration as environment variables."""
        users = self.sources.environ
        return texts_of(self.bindings) | {
            name: users[name] if count_in(users.get(name)) == count else str(count)
            for name, count in self.pools.items()
        }

    @cached_property
    def exports(self) -> Exports:
        """What must change in the user's environment for Numba and CUDA to get these values."""
        sources, users = self.sources, self.sources.environ
        # Numba would misread a blank or refused value. CUDA's are left as its platform set them.
        unset = (name for name in users if name in SETTINGS and name in self.values)
        unset = (n for n in unset if SETTINGS[n].reader != "CUDA" or n in sources.in_code)
        texts: dict[str, str | None] = {**dict.fromkeys(unset), **self.texts}
        if sources.chosen_profile is not None:
            texts[PROFILE] = sources.chosen_profile or None
        changed = {name: text for name, text in texts.items() if users.get(name) != text}
        found = self.share.job.for_children if self.share else sources.from_launchers
        return Exports(
            sources.directory,
            {name: Replacement(users.get(name), text) for name, text in changed.items()},
            sources.overrides,
            sources.chosen_profile,
            sources.is_child,
            found or None,
            sources.fallback,
            sources.displaced,
            sources.process,
            sources.gpu_limit,
            applied=sources.applied,
        )

    def for_any_python(self) -> "Config":
        """The same for a command that may lack numbaconf, with Numba's own cache kept apart."""
        if not (folder := isolating(self.bindings, self.values).get(CACHE_DIR)):
            return self
        moved = Binding(Path(folder), folder, self.origin(CACHE_DIR))
        return replace(self, bindings={**self.bindings, CACHE_DIR: moved})

    def variables_to_change(self, environ: Mapping[str, str]) -> dict[str, str | None]:
        """Return what to set or unset in an environment, to run a command under this."""
        exports = self.for_any_python().exports
        return differences(our_variables(environ), exports.over(self.sources.environ))

    def runnable(self) -> "Config":
        """Also raise for what would kill a job on this machine. Whatever starts one asks this."""
        config = self.usable().with_whole_paths()
        problems = masked(before_running.run(config.bindings), self.written, self.sources)
        if any(each.severity == "error" for each in problems):
            raise ConfigError([*self.findings, *problems])
        return replace(config, findings=(*self.findings, *problems)) if problems else config

    def with_whole_paths(self) -> "Config":
        """The same with no relative path from a file, since a running job may change directory."""
        moved = beside_their_files(self.written)
        return self.with_written(moved) if moved else self

    def changes_from(self, old: Mapping[str, Any]) -> Iterator[Change]:
        new = self.values
        for name in differences(old, new):
            is_read = name in new or is_option(name)
            origin = self.origin(name) if is_read else Origin(f"not read by {self.target}")
            yield Change(name, old.get(name), new.get(name), origin)

    def is_native(self, variable: str) -> bool:
        """Whether stock Numba, started in the same directory, gets the value without us."""
        binding = self.bindings[variable]
        return binding.native and binding.origin.path in (
            None,
            Path(self.sources.directory, FILE_NAME),
        )

    def profile_findings(self) -> list[Finding]:
        """Clashes that would show if another of the files' profiles were chosen."""
        found = combination_findings(self.documents)
        return unsilenced(found, *(each.file for each in self.documents))
