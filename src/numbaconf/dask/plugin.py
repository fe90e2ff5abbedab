"""Starts each worker with a configuration in its environment."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from distributed import Nanny, NannyPlugin

from numbaconf.config import exports
from numbaconf.config.config import Config
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources, our_variables, users_environment

_VISIBLE = "CUDA_VISIBLE_DEVICES"
ABOUT_ONE_HOST = (_VISIBLE, "CUDA_HOME", "CUDA_PATH")


class ConfigPlugin(NannyPlugin):
    """Starts each worker with a configuration. Registering it restarts those that are running."""

    name = "numbaconf"
    restart = True

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError('pass a Config, such as numbaconf.load(profile="cluster")')
        # As written, so that each worker works out `auto`, `~` and its isolated cache folder.
        inherited = config.sources.environ.keys() - config.sources.overrides.keys()
        self._texts = {
            name: entry.origin.text
            for name, entry in config.written.items()
            if not (name in ABOUT_ONE_HOST and name in inherited)
        }

    def setup(self, nanny: Nanny) -> None:
        self.teardown(nanny)
        own = users_environment({**os.environ, **nanny.env})[0]
        texts = {
            name: text for name, text in self._texts.items() if name != _VISIBLE or name not in own
        }
        sources = replace(Sources.gather(own), overrides=texts)
        environ = resolve(sources).runnable().exports.over(own)

        async def instantiate() -> Any:
            with _for_children(exports.differences(our_variables(os.environ), environ)):
                return await type(nanny).instantiate(nanny)

        vars(nanny).update(instantiate=instantiate, env_before_numbaconf=nanny.env.copy())
        nanny.env.update(environ)

    def teardown(self, nanny: Nanny) -> None:
        if vars(nanny).pop("instantiate", None):
            nanny.env.clear()
            nanny.env.update(vars(nanny).pop("env_before_numbaconf"))


_starting: Counter[str] = Counter()


@contextmanager
def _for_children(texts: exports.Texts) -> Iterator[None]:
    """Change the environment that new processes inherit, but not this process's `os.environ`.

    A spawned worker imports the user's script, and so perhaps Numba, before it applies `nanny.env`.
    And under a LocalCluster this process is the client, whose own Numba must see no change.
    """
    names = [name for name in texts if name.startswith("NUMBA_") or texts[name] is None]
    _starting.update(names)
    try:
        for name in names:
            _put(name, texts[name])
        yield
    finally:
        _starting.subtract(names)
        for name in names:
            if not _starting[name]:
                _put(name, os.environ.get(name))


def _put(name: str, text: str | None) -> None:
    if text is None:
        os.unsetenv(name)
    else:
        os.putenv(name, text)
