"""Describes the configuration that Numba has really read as a `Config`, to compare with ours."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from numbaconf.checks.bindings import Binding
from numbaconf.config.config import Config
from numbaconf.config.sources import our_variables
from numbaconf.findings import Origin
from numbaconf.runtime.config_modules import ConfigModule, Raw
from numbaconf.runtime.process import Numba
from numbaconf.schema.registry import BY_ATTRIBUTE, SETTINGS
from numbaconf.schema.setting import REJECTED, Stage


def as_read(raw: Raw, like: Config) -> Config:
    """Return the configuration that stock Numba and CUDA make of raw values, even by misreading.

    `like` supplies the target and the sources. Where a value means the same as in `like`, that one
    is used, so that it does not show as a change.
    """
    bindings = {}
    for name, each in raw.items():
        if (setting := SETTINGS.get(name)) and each is not None and setting.is_read_by(like.target):
            value = setting.understood(each, like.target.release)
            same = like.bindings.get(name)
            if same and setting.reader == "CUDA" and same.text == each:
                value = same.value  # Whatever the driver makes of it, it has not changed.
            elif same and isinstance(value, Path) and value != same.value:
                here = Path(like.sources.directory)
                value = same.value if here / value == here / same.value else value
            if value is not REJECTED and value is not None:
                text = each if isinstance(each, str) else setting.kind.format(value)
                bindings[name] = Binding(value, text, Origin("read at start-up", text))
    return replace(like, written=bindings, bindings=bindings, findings=(), pools={})


def as_running(numba: Numba, like: Config) -> Config:
    """Return the configuration in force, judged from Numba and the environment alone.

    Before Numba's import nothing has been read, except CUDA's variables if the driver has started.
    """
    variables = our_variables(os.environ)
    if not numba.config_modules:
        started = numba.has_passed(Stage.CUDA_START)
        return as_read({n: t for n, t in variables.items() if started and n[:5] == "CUDA_"}, like)
    parsed = numba.last_read()
    # Settings with no attribute on numba.config are read straight from the environment.
    others = {name: variables.get(name) for name, each in SETTINGS.items() if not each.attribute}
    return as_read({**(variables if parsed is None else parsed), **others}, like)


def with_cudas_environment(config: Config) -> Config:
    """Return the configuration with CUDA's variables as the environment has them now.

    A program may set one after importing PyTorch and before using the GPU. As in a first reload,
    we take it that the driver started with what is there.
    """
    cudas = {name for name, setting in SETTINGS.items() if setting.reader == "CUDA"}
    now = {name: os.environ.get(name) for name in cudas}
    changed = {name: text for name, text in now.items() if text != config.texts.get(name)}
    return config.with_written(dict.fromkeys(changed) | dict(as_read(changed, config).bindings))


def strays_from(config: Config, numba: Numba) -> dict[str, Any]:
    """Return the live attributes that differ from a configuration, by variable.

    `CUDA_DEFAULT_PTX_CC` is left out, since numba-cuda raises it by itself.
    """
    live = numba.attributes | {"NUMBA_NUM_THREADS": numba.pool_size()}
    return {
        BY_ATTRIBUTE[name].variable: live[name]
        for name, attribute in config.as_numba().items()
        if name in BY_ATTRIBUTE
        and live.get(name, attribute) != attribute
        and name != "CUDA_DEFAULT_PTX_CC"
    }


def unchanged_attributes(old: Config, new: Config, module: ConfigModule) -> set[str]:
    """Name the attributes whose settings are the same in `new` as at the module's last parse.

    That parse may be later than our last reload, since each compile makes one. `old` is used only
    if Numba does not show what it parsed.
    """
    raw = module.last_read()
    parsed = old if raw is None else as_read(raw, new)
    changed = parsed.bindings.keys() ^ new.bindings.keys()
    changed |= {change.variable for change in new.changes_from(parsed.values)}
    # A relative path that Numba read counts as changed: our absolute one survives a chdir.
    paths = (name for name, each in new.bindings.items() if isinstance(each.value, Path))
    changed |= {n for n in paths if n in changed or parsed.bindings[n].text != new.bindings[n].text}
    return {name for name, each in BY_ATTRIBUTE.items() if each.variable not in changed}
