"""Puts one configuration in force on every worker, through its nanny."""

import asyncio
import os
import pickle
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from distributed import Nanny, NannyPlugin
from distributed.comm.addressing import get_address_host

from numbaconf.config import exports
from numbaconf.config.config import Config
from numbaconf.config.gpu_limit import VISIBLE
from numbaconf.config.portable import portable, texts_here
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources, our_variables, users_environment
from numbaconf.config.warn import warn_of
from numbaconf.machine.known_launchers import PEERS
from numbaconf.schema.registry import SETTINGS
from numbaconf.threads.windows_spawn import workers_variables


class ConfigPlugin(NannyPlugin):
    """Gives each worker a configuration, without ever costing the cluster any data.

    Where a setting is frozen, an idle worker is restarted. On any other, the change stays pending.
    """

    name = "numbaconf"
    restart = False  # Not always, that is.

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError('pass a Config, such as numbaconf.load(profile="cluster")')
        self._settings = portable(config)

    @classmethod
    def for_profile(cls, profile: str | Sequence[str]) -> Self:
        """Send the files under these profiles, whatever machine the client is.

        The client need not have the variables that the paths name, and no profile comes on
        because of the client's variables, host or platform.
        """
        sources = replace(Sources.gather(os.environ).choosing(profile), consulted=None)
        config = resolve(sources).usable()
        warn_of(config.findings)
        return cls(config)

    def _texts_here(self, variables: Mapping[str, str] = os.environ) -> dict[str, str | None]:
        return texts_here(self._settings, variables)

    async def setup(self, nanny: Any) -> None:
        self.teardown(nanny)
        variables = {**os.environ, **nanny.env}
        own = users_environment(variables)[0]
        overrides = self._texts_here(variables)
        devices = overrides.pop(VISIBLE, None)
        # These differ from one worker to the next, so they pass for the worker's own.
        plain = {VISIBLE: own.get(VISIBLE), PEERS: str(await _workers_on_host(nanny))}
        if VISIBLE not in own and devices is not None:
            plain[VISIBLE] = SETTINGS[VISIBLE].kind.format(SETTINGS[VISIBLE].kind.parse(devices))
        exports.write(plain, own)
        sources = replace(Sources.gather(own, others=variables), overrides=overrides, is_child=True)
        environ = resolve(sources).runnable().exports.over(own)

        async def instantiate() -> Any:
            early = exports.differences(our_variables(os.environ), environ)
            with _for_children({name: early[name] for name in early if name != VISIBLE}):
                return await type(nanny).instantiate(nanny)

        vars(nanny).update(instantiate=instantiate, env_before_numbaconf=nanny.env.copy())
        nanny.env.update(environ)
        if nanny.worker_address and not await _is_adopted(nanny, overrides, plain):
            await _restart_if_idle(nanny)

    def teardown(self, nanny: Nanny) -> None:
        if vars(nanny).pop("instantiate", None):
            nanny.env.clear()
            nanny.env.update(vars(nanny).pop("env_before_numbaconf"))


async def _workers_on_host(nanny: Any) -> int:
    """Those that the scheduler knows, or else those that this process is about to start."""
    host = get_address_host(nanny.address)
    known = sum(get_address_host(each) == host for each in await nanny.scheduler.ncores())
    starting = (
        each
        for each in list(Nanny._instances)
        if each.status.name in ("init", "starting", "running")
    )
    return max(known + (not nanny.worker_address), len(list(starting)))


async def _restart_if_idle(nanny: Any) -> None:
    """Restart a worker that has neither data nor tasks. Of any other, warn the clients."""
    scheduler, address = nanny.scheduler, nanny.worker_address
    held = await scheduler.has_what(workers=[address])
    running = await scheduler.processing(workers=[address])
    is_idle = not any((*held.values(), *running.values()))
    # Retiring it keeps new data away, and moves any that has arrived since we looked.
    if is_idle and await scheduler.retire_workers(workers=[address], remove=False):
        await nanny.restart(reason="numbaconf-frozen-setting")
        return
    message = (
        f"numbaconf: the worker at {address} needs a restart to take the whole configuration, but "
        "has data or tasks; see drift(), and register the plugin again once the worker is idle"
    )
    await scheduler.log_event(topic="warn", msg=message)


async def _is_adopted(nanny: Any, overrides: exports.Texts, plain: exports.Texts) -> bool:
    call = {"function": pickle.dumps(_adopt), "args": pickle.dumps((overrides, plain))}
    reply = await nanny.rpc(nanny.worker_address).run(**call)
    return reply["status"] == "OK" and reply["result"]  # type: ignore[no-any-return]


async def _adopt(overrides: exports.Texts, plain: exports.Texts) -> bool:
    """Runs on a worker, and returns whether all of it is in force."""
    from numbaconf.runtime.runtime import RUNTIME  # The client and the nanny have no need of one.

    # In a thread, since it waits for any compile, and the worker must go on answering.
    return not (await asyncio.to_thread(RUNTIME.adopt, overrides, plain)).pending


_starting: Counter[str] = Counter()  # For each variable, the workers that are starting with it.


@contextmanager
def _for_children(texts: exports.Texts) -> Iterator[None]:
    """Change the environment that new processes inherit, but not this process's `os.environ`.

    A spawned worker imports the user's script, and so perhaps Numba, before it applies `nanny.env`.
    And under a LocalCluster this process is the client, whose own Numba must see no change.
    """
    for_copies = workers_variables() if sys.platform == "win32" else {}
    _starting.update(texts.keys())
    try:
        for name in texts:
            _put(name, texts[name])
        for_copies.update(texts)
        yield
    finally:
        _starting.subtract(texts.keys())
        for name in texts:
            if not _starting[name]:
                _put(name, os.environ.get(name))
                for_copies.pop(name, None)


def _put(name: str, text: str | None) -> None:
    if text is None:
        os.unsetenv(name)
    else:
        os.putenv(name, text)
