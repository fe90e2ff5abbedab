"""The one way from sources to a `Config`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from numbaconf.checks.overlay import Overlay
from numbaconf.config.config import Config
from numbaconf.config.exports import Exports
from numbaconf.config.sources import FILE, Sources
from numbaconf.config.warn import warn_of
from numbaconf.loaders.assignment import from_environment
from numbaconf.loaders.text import unreadable
from numbaconf.machine import launchers
from numbaconf.schema.target import Target


def load(
    path: str | os.PathLike[str] | None = None,
    *,
    environ: Mapping[str, str] | None = None,
    profile: str | Sequence[str] | None = None,
    numba: str | None = None,
) -> Config:
    """Read, check and merge the sources, without touching Numba or the environment.

    Raises `ConfigError` if something has no single meaning, and warns of any other finding.
    """
    variables = {name: os.environ[name] for name in launchers.VARIABLES & os.environ.keys()}
    variables.update(os.environ if environ is None else environ)
    if path is not None:
        try:
            variables[FILE] = os.path.abspath(os.path.expanduser(path))
        except FileNotFoundError:
            raise unreadable(os.fspath(path), "the working directory is gone") from None
    sources = Sources.gather(variables).choosing(profile)
    sources = replace(sources, is_custom=path is not None or environ is not None)
    config = resolve(sources, Target.named(numba)).usable()
    warn_of(config.findings)
    return config


def resolve(sources: Sources, target: Target | None = None, strict: bool = False) -> Config:
    """Make a configuration, by default for the installed Numba. Faults become its findings.

    Unless `strict`, a wrong CUDA_* value in the environment is only a warning.
    """
    return Config.of(sources, target, strict)


def as_inherited(sources: Sources, parents: Exports | None) -> Config:
    """What the environment held as this process started, with no file read."""
    bare = replace(sources, user_file=None, project_file=None, env_files=(), files={})
    config = resolve(bare)
    exported = {
        name: ours for name, (_, ours) in (parents.replaced if parents else {}).items() if ours
    }
    bindings = Overlay.check(from_environment(exported), "inherited", config.target).bindings
    return replace(config.with_written(bindings), findings=())
