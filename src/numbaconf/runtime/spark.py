"""Gives the Python workers of Spark's executors the configuration of their driver.

PySpark sends `SparkContext.environment` along with each function, and runs the function in a worker
that was started with just those variables. We add one that holds the configuration. So a reused
worker never has stale settings, and nothing enters the `SparkConf`, which Spark's UI and logs show.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numbaconf.checks.running import not_applied
from numbaconf.config.activation import activation
from numbaconf.config.exports import RECORD, Exports
from numbaconf.config.gpu_limit import VISIBLE
from numbaconf.config.portable import Portable, portable, texts_here
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import ENV_FILE, FILE, PROFILE, Sources, our_variables
from numbaconf.config.warn import mention
from numbaconf.findings import ConfigError
from numbaconf.patching.table import SPARK_WORKERS
from numbaconf.schema.own_fields import BLAS, OPENMP
from numbaconf.startup import FROM_DRIVER


def send_to_executors() -> None:
    """From now on, have every SparkContext send the configuration that is in force."""

    def read(context: Any) -> dict[str, str]:
        environment: dict[str, str] = vars(context).setdefault("environment", {})
        if message := _message(environment):
            environment[FROM_DRIVER] = message
        else:
            environment.pop(FROM_DRIVER, None)
        return environment

    def assign(context: Any, environment: Mapping[str, str]) -> None:
        # A copy, since the caller's own may go into the SparkConf of a later context.
        vars(context)["environment"] = dict(environment)

    if hasattr(sys.modules["pyspark"], "SparkContext"):  # Spark Connect's client has none.
        SPARK_WORKERS.install({"environment": property(read, assign)})


def _message(executors_own: Mapping[str, str]) -> str | None:
    """Write what to send, if anything. `executors_own` has the values of `spark.executorEnv`."""
    if FILE in executors_own or not (sources := _drivers_sources()):
        return None
    if PROFILE in executors_own:  # It may name variables that only the executors have.
        sources = replace(sources.choosing(executors_own[PROFILE]), consulted=None)
    try:
        config = resolve(sources).usable()
    except ConfigError as error:  # The job may not even use Numba, so it goes on.
        outcome = "; meanwhile, Spark's executors get none of the configuration"
        errors = (each for each in error.findings if each.severity == "error")
        mention(replace(each, help=each.help + outcome) for each in errors)
        return None
    defaults = {name: Portable(None) for name, text in sources.in_code.items() if text is None}
    own = sorted(our_variables(executors_own).keys() - {FROM_DRIVER})
    settings = {name: it for name, it in (defaults | portable(config)).items() if name not in own}
    return json.dumps([settings, own], sort_keys=True)


def _drivers_sources() -> Sources | None:
    """Return the sources in force, or else those that an import of Numba would apply."""
    runtime = getattr(sys.modules.get("numbaconf.runtime.runtime"), "RUNTIME", None)
    if runtime and runtime.config and not runtime.is_provisional:
        sources: Sources = runtime.current().sources
        return sources
    sources = Sources.gather(os.environ)
    return sources if activation(sources, os.environ).is_on else None


def receive_from_driver() -> None:
    """As a worker starts, record the driver's settings as overrides that it has inherited."""
    settings, own = json.loads(os.environ.pop(FROM_DRIVER))
    # A local executor has the driver's environment, and so the driver's own thread counts.
    if drivers := Exports.recorded_in(os.environ):
        kept = (*own, "OMP_NUM_THREADS")  # Spark sets that one for each worker.
        replaced = {name: each for name, each in drivers.replaced.items() if name not in kept}
        drivers._replace(replaced=replaced).undo(os.environ)
    for name in (FILE, ENV_FILE):  # They may be relative to the driver's folder.
        if not os.path.exists(os.path.expanduser(os.environ.get(name, ""))):
            os.environ.pop(name, None)
    if VISIBLE in os.environ:
        settings.pop(VISIBLE, None)
    overrides: dict[str, str | None] = {}
    for name, fields in settings.items():
        try:
            overrides |= texts_here({name: Portable(*fields)}, os.environ)
        except ConfigError as error:
            mention(not_applied(error.findings))
    for name in (BLAS, OPENMP):  # As overrides, these would exceed the task's grant.
        if count := overrides.get(name):
            os.environ[name] = count
            del overrides[name]
    os.environ[RECORD] = Exports("", {}, overrides, profile="").over({})[RECORD]
