"""What can go wrong only in a program that is running."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import CodeType

from numbaconf.checks.cures import cure_for
from numbaconf.findings import Finding, Impact, Origin, Place, Rule, place_of

FROZEN_SETTING = Rule(
    "frozen-setting",
    Impact.DOUBT,
    "The process is past the point where this setting is read. A reload leaves the change "
    "pending; override() raises.",
    "Changing `num_threads` after `import numba`.",
    "Restart the process, or call reload_config() earlier.",
)
UNREACHED_CODE = Rule(
    "unreached-code",
    Impact.DOUBT,
    "A setting that changes compiled code has changed, and some code cannot follow it: a `cfunc`, "
    "whose address may have been handed out, a kernel of numba-cuda-mlir, or a parallel ufunc "
    "that was made before the first call of numbaconf. Each is named once.",
    "Turning on `boundscheck` after a `cfunc` was compiled.",
    "Decorate the function again, or set the setting before it is compiled.",
)
UNWRITABLE_CACHE = Rule(
    "unwritable-cache",
    Impact.DOUBT,
    "A cache location cannot be written, or is not safe to load from. Numba's own cache moves on "
    'to the next without a word, and fails with "no locator available" after the last. With '
    "numbaconf's cache the program still runs, but compiles whatever is not stored already.",
    "A container with a read-only file system and no home directory.",
    "Point NUMBA_CACHE_DIR at a writable directory, or warm numbaconf's cache before it becomes "
    "read-only.",
)
CACHE_FAULT = Rule(
    "cache-fault",
    Impact.DOUBT,
    "numbaconf's cache met something that it cannot handle. The program's "
    "results are not affected. Only the first fault in a process is reported.",
    "A release of Numba that is newer than this numbaconf.",
    "Upgrade numbaconf, or list the module in `cache.skip`.",
)
UNUSABLE_STORE = Rule(
    "unusable-store",
    Impact.DOUBT,
    "A remote store in `cache.read_from` is down, slow, damaged or too large, or its back end is "
    "not installed. The program compiles what it lacks. Only the process that asked gives this "
    "warning, and the store is then left alone for five minutes.",
    "`read_from: [s3://lab/numba]` on a node that has no credentials.",
    "Mend what the message names, or take the store out of `cache.read_from`.",
)
UNEXPECTED_COMPILE = Rule(
    "unexpected-compile",
    Impact.DOUBT,
    "A function was about to be compiled while `cache.on_miss` was `warn` or `error`. Under "
    "`error`, it is raised as `CacheMissError` and the function is not compiled.",
    "A service calls a function with a type that its warm-up did not use.",
    "Make the same call when you warm the cache, or list the module in `cache.skip`.",
)


def unexpected_compile(code: CodeType, call: str, reason: str, module: str) -> Finding:
    message = f"{call} is about to be compiled: {reason}"
    help = cure_for(reason) + (f"; or list {module} in cache.skip" if module else "")
    place = Place(Path(code.co_filename), code.co_firstlineno, None)
    return UNEXPECTED_COMPILE.found(message, help, "NUMBACONF_CACHE_ON_MISS", place)


def frozen(variable: str, origin: Origin, reason: str | None) -> Finding:
    message = f"{variable} cannot change in this process: {reason}"
    help = "set it before that point, or restart the process"
    return FROZEN_SETTING.found(message, help, variable, place_of(origin))


def unreached_code(variable: str, origin: Origin, reason: str) -> Finding:
    help = "decorate that again, or set the setting before it is compiled"
    return UNREACHED_CODE.found(
        f"{variable} changed, but {reason}", help, variable, place_of(origin)
    )


def not_applied(findings: Iterable[Finding]) -> list[Finding]:
    """The findings that kept a configuration from a process which runs on without it."""
    outcome = "; meanwhile, this process keeps the settings that it inherited"
    return [
        replace(each, help=each.help + outcome) for each in findings if each.severity == "error"
    ]


def unknown_release(origin: Origin, release: str) -> Finding:
    message = f"the cache does not know Numba {release}, so Numba's own stays in charge"
    help = "upgrade numbaconf, or set cache.mode to numba"
    return CACHE_FAULT.found(message, help, "NUMBACONF_CACHE_MODE", place_of(origin))


def unusable_store(origin: Origin, message: str) -> Finding:
    help = "mend that, or take it out of cache.read_from; it is asked again in five minutes"
    return UNUSABLE_STORE.found(message, help, "NUMBACONF_CACHE_READ_FROM", place_of(origin))


def cache_fault(origin: Origin, folder: Path, error: Exception) -> Finding:
    rule, help = CACHE_FAULT, "upgrade numbaconf"
    if isinstance(error, OSError):
        rule, help = UNWRITABLE_CACHE, "point cache_dir at a directory that only you can write to"
        message = f"some code is compiled on every start, since {folder} cannot be used: {error}"
    else:
        message = f"some code is compiled instead of being cached, because of {error!r}"
    return rule.found(message, help, "NUMBACONF_CACHE_MODE", place_of(origin))
