"""What can go wrong only in a program that is running."""

from collections.abc import Iterable
from dataclasses import replace

from numbaconf.findings import Finding, Impact, Origin, Rule, place_of

FROZEN_SETTING = Rule(
    "frozen-setting",
    Impact.DOUBT,
    "The process is past the point where this setting is read. A reload leaves the change "
    "pending; override() raises.",
    "Changing `num_threads` after `import numba`.",
    "Restart the process, or call reload_config() earlier.",
)
STALE_CACHE = Rule(
    "stale-cache",
    Impact.DOUBT,
    "A setting that changes generated code was changed. Numba's cache ignores such settings, so "
    "a `cache=True` function may load code that was compiled under the old value.",
    "Turning `boundscheck` on in a running program.",
    "isolate_cache: true",
)


def frozen(variable: str, origin: Origin, reason: str | None) -> Finding:
    message = f"{variable} cannot change in this process: {reason}"
    help = "set it before that point, or restart the process"
    return FROZEN_SETTING.found(message, help, variable, place_of(origin))


def stale_cache(variable: str, origin: Origin, risk: str) -> Finding:
    help = "set isolate_cache: true"
    return STALE_CACHE.found(f"{variable} {risk}", help, variable, place_of(origin))


def not_applied(findings: Iterable[Finding]) -> list[Finding]:
    """The findings that kept a configuration from a process which runs on without it."""
    outcome = "; meanwhile, this process keeps the settings that it inherited"
    return [
        replace(each, help=each.help + outcome) for each in findings if each.severity == "error"
    ]
