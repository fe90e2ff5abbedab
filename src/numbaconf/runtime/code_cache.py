"""Steers the cache by the configuration in force, and tells the user of what it does."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from numbaconf.cache.errors import StoreError, UnknownRelease
from numbaconf.cache.installation import install
from numbaconf.cache.options import Options, Report
from numbaconf.cache.policy import Policy
from numbaconf.checks.running import (
    cache_fault,
    unexpected_compile,
    unknown_release,
    unusable_store,
)
from numbaconf.config.config import Config
from numbaconf.config.isolation import CACHE_DIR
from numbaconf.config.warn import mention
from numbaconf.findings import CacheMissError
from numbaconf.patching.events import Compile, Compiles, format_call, format_signature
from numbaconf.patching.provenance import home_of
from numbaconf.runtime.compilations import keep
from numbaconf.runtime.module_keys import describe_options
from numbaconf.schema.own_fields import CACHE_MODE, READ_FROM
from numbaconf.schema.registry import BY_ATTRIBUTE
from numbaconf.startup import VERSION

_SETTING_NAMES = {attribute: each.key for attribute, each in BY_ATTRIBUTE.items()}


class CodeCache:
    """Installs the cache, which is in charge unless `cache.mode` is `numba`."""

    def __init__(
        self, in_force: Callable[[], Config | None], listeners: list[Callable[[Report], None]]
    ) -> None:
        self._in_force, self.listeners = in_force, listeners
        self.options_for = options_for  # `config cache warm --check` puts in its own.
        self._latest: tuple[Config | None, Options] = None, Options()
        compiles = Compiles(lambda: None, self._compiled)
        listeners.append(lambda each: compiles.note(each.function, each.outcome, each.reason))
        self._policy = Policy(self._options, self._on_report, self._on_fault)
        install(self._policy)

    def _options(self) -> Options:
        if (config := self._in_force()) and config is not self._latest[0]:
            self._latest = config, self.options_for(config)
        return self._latest[1]

    def _value(self, variable: str) -> object:
        config = self._in_force()
        return config.values[variable] if config else None

    def _compiled(self, done: Compile) -> None:
        if self._policy.mode and (config := self._in_force()):
            # A program that has not thought about the cache should not have its log filled.
            is_news = CACHE_MODE in config.bindings or not done.is_unasked
            keep(done, describe_options(done.compiler, config), is_news)

    def _on_report(self, report: Report) -> None:
        """Tell the listeners, and do what `cache.on_miss` asks."""
        for listener in self.listeners:
            listener(report)
        action, function = self._value("NUMBACONF_CACHE_ON_MISS"), report.function
        is_unexpected = report.is_about_to_compile and action in ("warn", "error")
        if is_unexpected and not self._options().skips(home := home_of(function, report.signature)):
            call = format_call(function.__qualname__, format_signature(report.signature))
            finding = unexpected_compile(function.__code__, call, str(report.reason), home)
            if action == "error":
                raise CacheMissError(replace(finding, severity="error"))
            mention([finding])

    def _on_fault(self, error: Exception) -> None:
        if config := self._in_force():
            origin, folder = config.origin(CACHE_MODE), self._options().store.folder
            if isinstance(error, UnknownRelease):
                mention([unknown_release(origin, str(error))])
            elif isinstance(error, StoreError):
                mention([unusable_store(config.origin(READ_FROM), str(error))])
            else:
                mention([cache_fault(origin, folder, error)])


def options_for(config: Config) -> Options:
    """What a configuration asks of the cache."""
    values, here = config.values, config.sources.directory
    return Options(
        mode=None if values[CACHE_MODE] == "numba" else values[CACHE_MODE],
        cache_dir=Path(here, values[CACHE_DIR]) if values[CACHE_DIR] else None,
        read_from=tuple(
            each if isinstance(each, str) else Path(here, each) for each in values[READ_FROM] or ()
        ),
        max_size=values["NUMBACONF_CACHE_MAX_SIZE"],
        skip=values["NUMBACONF_CACHE_SKIP"] or (),
        tries_any_release=config.sources.environ.get("NUMBACONF_ANY_RELEASE") == "1",
        release=VERSION,
        setting_names=_SETTING_NAMES,
    )
