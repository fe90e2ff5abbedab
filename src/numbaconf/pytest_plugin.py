"""The pytest plugin. Where nothing asks for numbaconf, it imports no more than the first look."""

from __future__ import annotations  # pytest 6 lacks the classes that we name.

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

import numbaconf

_PROFILE = "NUMBACONF_PROFILE"
_FROM_WORKERS = "_numbaconf_compilations"  # An attribute of pytest's config.
_UNKNOWN_MODULES = "_numbaconf_unknown_modules"  # Another.


def pytest_addoption(parser: pytest.Parser) -> None:
    help = "apply this numbaconf profile before any test module imports Numba; may be repeated"
    parser.addoption("--numba-profile", action="append", metavar="NAME", help=help)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "numba_config(**settings): Numba's settings for this test")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This runs before conftest.py, which may import Numba. xdist's workers inherit the result."""
    if profiles := early_config.known_args_namespace.numba_profile:
        os.environ[_PROFILE] = ",".join(profiles)
    elif not _profile_in_environment() or "PYTEST_XDIST_WORKER" in os.environ:
        return
    try:
        numbaconf.reload_config()
    except numbaconf.ConfigError as error:
        raise pytest.UsageError(str(error)) from None
    if pending := numbaconf.current().pending:
        raise pytest.UsageError(f"another plugin imported Numba before the profile:\n{pending}")


def pytest_report_header(config: pytest.Config) -> list[str]:
    is_named = config.getoption("numba_profile") or _profile_in_environment()
    named = [f"{repr(os.environ[_PROFILE])[1:-1]}, chosen by name"] if is_named else []
    return [f"numbaconf: profile {each}" for each in (*_chosen_by_when(bool(is_named)), *named)]


def pytest_sessionfinish(session: pytest.Session) -> None:
    """In one of xdist's workers, hand what was compiled to the process that reports."""
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput[_FROM_WORKERS] = list(map(tuple, _compilations()))
        session.config.workeroutput[_UNKNOWN_MODULES] = _unknown_modules()


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if (rows := getattr(node, "workeroutput", {}).get(_FROM_WORKERS)) is not None:
        vars(node.config).setdefault(_FROM_WORKERS, []).extend(rows)
        unknown = node.workeroutput[_UNKNOWN_MODULES]  # Only what no worker has found counts.
        vars(node.config).setdefault(_UNKNOWN_MODULES, {*unknown}).intersection_update(unknown)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """Name the `modules:` that lead nowhere, and count hits and misses. -v lists the misses."""
    unknown = getattr(config, _UNKNOWN_MODULES, None)
    for remark in sorted(_unknown_modules() if unknown is None else unknown):
        terminalreporter.write_line(f"numbaconf: {remark}", yellow=True)
    of_workers = (numbaconf.Compilation(*row) for row in getattr(config, _FROM_WORKERS, ()))
    done = [*_compilations(), *of_workers]
    if all(each.cache == "off" for each in done):
        return
    misses = [each for each in done if each.cache != "hit"]
    if config.getoption("verbose") > 0:
        for each in misses:
            terminalreporter.write_line(f"numbaconf: {each}")
    hits, seconds = len(done) - len(misses), sum(each.seconds for each in done)
    terminalreporter.write_line(
        f"numbaconf: {hits} cache {'hit' if hits == 1 else 'hits'}, "
        f"{len(misses)} {'miss' if len(misses) == 1 else 'misses'}, "
        f"{seconds:.2f} s loading and compiling"
    )


def _compilations() -> list[numbaconf.Compilation]:
    """What this process has compiled or loaded, without importing anything to find out."""
    return numbaconf.compilations() if "numbaconf.runtime.compilations" in sys.modules else []


def _unknown_modules() -> list[str]:
    runtime = sys.modules.get("numbaconf.runtime.runtime")
    if not ("numba" in sys.modules and runtime and runtime.RUNTIME.config):
        return []
    from numbaconf.runtime.unknown_modules import unknown_modules

    return unknown_modules(runtime.RUNTIME.config)


def _chosen_by_when(is_applied: bool) -> list[str]:
    """Each profile that `when:` turns on as Numba is imported, with the reason."""
    from numbaconf.runtime.first_look import may_be_asked

    if not may_be_asked():
        return []
    from numbaconf.config.activation import activation
    from numbaconf.config.resolve import resolve
    from numbaconf.config.sources import Sources
    from numbaconf.config.stack import BY_NAME
    from numbaconf.findings import printable

    sources = Sources.gather(os.environ)
    if not (is_applied or activation(sources, os.environ).is_on):
        return []
    verdicts = resolve(sources).profiles.items()
    on = {name: each.reason for name, each in verdicts if each.is_on and each != BY_NAME}
    return [printable(f"{name}, since {reason}") for name, reason in on.items()]


def _profile_in_environment() -> bool:
    if not os.environ.get(_PROFILE, "").strip():
        return False
    from numbaconf.config.activation import activation
    from numbaconf.config.sources import Sources

    return activation(Sources.gather(os.environ), os.environ).is_on


@pytest.fixture
def numba_config() -> Iterator[Callable[..., numbaconf.Config]]:
    """A function that puts settings in force until the test ends."""
    overridden: set[str] = set()

    def apply(**settings: Any) -> numbaconf.Config:
        from numbaconf.config.stack import texts_for

        try:
            variables = texts_for(settings).keys()
            blocks.enter_context(numbaconf.override(**settings))
        except numbaconf.ConfigError as error:
            message = "\n".join(f"{each.message}; {each.help}" for each in error.findings)
            if any(each.rule == "frozen-setting" for each in error.findings):
                message += "\nTo set it for the whole run, use --numba-profile."
            raise pytest.fail.Exception(message, pytrace=False) from None
        overridden.update(variables)
        return numbaconf.current()

    with ExitStack() as blocks:
        yield apply
    pending = numbaconf.current().pending if overridden else ()
    if stuck := [str(change) for change in pending if change.variable in overridden]:
        pytest.fail(
            "\n".join(["later tests keep what froze during this one:", *stuck]), pytrace=False
        )


@pytest.fixture(autouse=True)
def _numba_config_marker(request: pytest.FixtureRequest) -> None:
    # From the module down to the test, so that the nearest marker wins.
    markers = list(request.node.iter_markers("numba_config"))[::-1]
    if any(marker.args for marker in markers):
        pytest.fail("numba_config takes only keywords, such as boundscheck=True", pytrace=False)
    if settings := {name: value for marker in markers for name, value in marker.kwargs.items()}:
        request.getfixturevalue("numba_config")(**settings)
