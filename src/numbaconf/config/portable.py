"""A configuration in the form in which it is sent to another host.

Each value travels as it was written, so that the receiver works out `auto`, `~` and ${NAME} for
itself, and the sender's own paths and secrets in those variables stay behind.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from numbaconf.checks.bindings import Binding
from numbaconf.config.config import Config
from numbaconf.config.gpu_limit import FROM_PARENT, VISIBLE
from numbaconf.config.paths import beside, filled_in
from numbaconf.findings import Origin
from numbaconf.schema.cuda_kinds import Unparsed
from numbaconf.schema.own_fields import TRUST
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.target import Target

ABOUT_ONE_HOST = (VISIBLE, "CUDA_HOME", "CUDA_PATH", TRUST)


class Portable(NamedTuple):
    """One setting as it was written, and where. It survives a trip through JSON."""

    text: str | None
    template: str | tuple[str, ...] | list[str] = ""  # The path or paths, if they have a ${NAME}.
    file: str | None = None
    line: int | None = None
    column: int | None = None


def portable(config: Config) -> dict[str, Portable]:
    """List by variable what a configuration sets, without what only describes this host."""
    inherited = config.sources.environ.keys() - config.sources.in_code.keys()
    return {
        name: Portable(at.text, binding.template, str(at.path or "") or None, at.line, at.column)
        for name, binding in config.written.items()
        if (at := binding.origin).source != FROM_PARENT
        and not (name in ABOUT_ONE_HOST and name in inherited)
        and (binding.template or not isinstance(binding.value, Unparsed))
        and name != TRUST
    }


def texts_here(
    settings: Mapping[str, Portable], variables: Mapping[str, str]
) -> dict[str, str | None]:
    """Work out the settings for this host. A relative path stays beside its file, if that is here.

    Raises `ConfigError` if a path names a variable that is not set.
    """
    texts: dict[str, str | None] = {}
    for name, (text, template, file, line, column) in settings.items():
        path = Path(file) if file else None
        if template:
            template = template if isinstance(template, str) else tuple(template)
            written = Binding(None, "", Origin("file", text, path, line, column), template=template)
            if not (binding := filled_in(name, written, variables, Target.named(None))):
                continue
            text = binding.text
        if path and name in SETTINGS and os.path.exists(path):
            text = beside(path, SETTINGS[name].kind, text or "")
        texts[name] = text
    return texts
