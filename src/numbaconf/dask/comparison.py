"""Finds the workers whose settings or Numba release differ."""

import os
import pickle
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from distributed import Client

from numbaconf import startup
from numbaconf.config.activation import activation
from numbaconf.config.portable import ABOUT_ONE_HOST
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources, our_variables
from numbaconf.dask.plugin import ConfigPlugin
from numbaconf.runtime.config_as_read import as_read, as_running, strays_from
from numbaconf.runtime.process import Numba


class Difference(NamedTuple):
    actual: Any
    expected: Any


class _Report(NamedTuple):
    in_force: dict[str, Any]
    given: dict[str, Any]  # By the plugin, or by this worker's share of its host.
    chosen: set[str]  # By anyone, as opposed to left at a default.
    pending: dict[str, Difference]  # The changes that wait for a restart.


def drift(client: Client) -> dict[str, dict[str, Difference]]:
    """By worker's address, the variables and the `numba` release that are not as expected.

    Expected is what the plugin gave that worker, or else what most workers have.
    """
    registered = client.run_on_scheduler(_registered)  # type: ignore[no-untyped-call]
    reports: Mapping[str, _Report] = client.run(_report, registered)
    # Defaults that follow the host, and each worker's own GPUs, are meant to differ.
    names = {"numba"}.union(*(each.chosen for each in reports.values()))
    tie_breaker = _report(None).in_force
    found = {address: each.pending for address, each in reports.items() if each.pending}
    for name in sorted(names.difference(ABOUT_ONE_HOST)):
        votes = Counter(each.in_force.get(name) for each in reports.values())
        usual = max(
            votes, key=lambda value: (votes[value], value == tie_breaker.get(name)), default=None
        )
        for address, report in reports.items():
            difference = Difference(report.in_force.get(name), report.given.get(name, usual))
            if difference.actual != difference.expected:
                found.setdefault(address, {})[name] = difference
    return found


def _registered(dask_scheduler: Any) -> bytes | None:
    return dask_scheduler.nanny_plugins.get(ConfigPlugin.name)  # type: ignore[no-any-return]


def _report(pickled_plugin: bytes | None) -> _Report:
    """What this process runs with, found without importing Numba or freezing anything."""
    registered = pickle.loads(pickled_plugin)._texts_here() if pickled_plugin else {}
    wanted, numba = resolve(Sources.gather(os.environ)), Numba()
    expected = resolve(replace(wanted.sources, overrides=registered))
    derived = (
        name for name, each in expected.bindings.items() if each != expected.written.get(name)
    )
    given = {name: expected.values.get(name) for name in (*registered, *derived)}
    if numba.compiler_lock() and numba.look():
        config = as_running(numba, wanted)
        strays = strays_from(config, numba).items()
        assigned = {name: tuple(each) if isinstance(each, list) else each for name, each in strays}
    elif startup.is_installed() and activation(wanted.sources, os.environ).is_on:
        config, assigned = wanted, {}
    else:
        native = {
            name: each.text for name, each in wanted.bindings.items() if wanted.is_native(name)
        }
        config, assigned = as_read(native | our_variables(os.environ), wanted), {}
    in_force = {"numba": str(config.target.release), **config.values, **assigned}
    return _Report(in_force, given, {*config.bindings, *assigned, *given}, _pending())


def _pending() -> dict[str, Difference]:
    runtime = getattr(sys.modules.get("numbaconf.runtime.runtime"), "RUNTIME", None)
    changes = runtime.config.pending if runtime and runtime.config else ()
    return {each.variable: Difference(each.old, each.new) for each in changes}
