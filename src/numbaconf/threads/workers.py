"""Brings the worker processes that a program starts into step with its configuration.

A worker that starts as a new Python reads the configuration for itself. One that is forked begins
as a copy, with the whole job's thread counts, and must be told to lower them to its share.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Protocol

from numbaconf.config.config import Config
from numbaconf.machine.launchers import has_server_started
from numbaconf.startup import keep_worker_limits
from numbaconf.threads import forkserver
from numbaconf.threads.worker_limits import before_a_server_spawns


class Runtime(Protocol):
    """What is needed of the object that keeps a process in step with its configuration."""

    is_provisional: bool
    after_fork: set[Callable[[], None]]

    @property
    def config(self) -> Config | None: ...

    def variables_in_force(self) -> dict[str, str]: ...

    def start_leniently(self, is_provisional: bool) -> None: ...

    def take_share(self, is_child: bool) -> None: ...


def follow_workers(runtime: Runtime) -> None:
    """Hook each way of starting a worker: a fork, a forkserver, servers, and other libraries."""
    keep_worker_limits()
    before_a_server_spawns(partial(_share_in_server, runtime))
    forkserver.send_to_workers(runtime.variables_in_force)
    forkserver.in_each_worker.append(partial(_catch_up_with_parent, runtime))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=partial(_after_fork, runtime))


def _after_fork(runtime: Runtime) -> None:
    """In a forked child, restart the watchers, and take a share if the child is a worker."""
    for callback in list(runtime.after_fork):
        callback()
    if util := sys.modules.get("multiprocessing.util"):  # It calls back in its own children.
        util.register_after_fork(runtime, _share_in_pool)
    _share_in_server(runtime)


def _catch_up_with_parent(runtime: Runtime) -> None:
    """In a forkserver's worker, replace the server's configuration with the parent's."""
    if runtime.config:  # Otherwise the import hook will do it.
        runtime.start_leniently(runtime.is_provisional)


def _share_in_pool(runtime: Runtime) -> None:
    """Take one worker's share of the threads, in a child that multiprocessing has forked."""
    if (config := runtime.config) and config.share and not config.sources.is_child:
        runtime.take_share(is_child=True)


def _share_in_server(runtime: Runtime) -> None:
    """Take one worker's share of the threads, if a server has started since the last reload."""
    if (config := runtime.config) and config.share and has_server_started(config.share.job):
        runtime.take_share(config.sources.is_child)
