"""Settings that Numba accepts, and that then make every compile on this machine fail."""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from numbaconf.checks.bindings import Bindings, before_running, found_at, is_on, value_of
from numbaconf.checks.surprises import MISSING_PACKAGE
from numbaconf.findings import Finding, Impact, Rule
from numbaconf.schema.target import Target, installed_version

BREAKS_COMPILES = Rule(
    "breaks-compiles",
    Impact.HOST,
    "The setting needs a package or a directory that the machine lacks, and Numba fails as it "
    "compiles. reload_config() and `config run` refuse it.",
    "`dump_html: report.html` without jinja2.",
    "Provide what is missing, or delete the setting.",
)

_HTML, _HIGHLIGHT = "NUMBA_DUMP_HTML", "NUMBA_HIGHLIGHT_DUMPS"
_RVSDG, _LOCATORS = "NUMBA_USE_RVSDG_FRONTEND", "NUMBA_CACHE_LOCATOR_CLASSES"
_COVERAGE = "NUMBA_JIT_COVERAGE"
_DUMPS = ("IR", "LLVM", "FUNC_OPT", "OPTIMIZED", "ASSEMBLY")
_HIGHLIGHTED = ("NUMBA_DEBUG", "NUMBA_DEBUG_FRONTEND", *(f"NUMBA_DUMP_{each}" for each in _DUMPS))


@before_running
def broken_compiles(bindings: Bindings) -> Iterator[Finding]:
    # Without Numba here, the job runs in another Python, whose packages we cannot see.
    for variable, package in _packages_needed(bindings) if Target.named(None).installed else ():
        if package not in sys.modules and not (package and find_spec(package)):
            message = f"{variable} makes compiles fail, since {package!r} cannot be imported"
            help = "install it, or delete the setting"
            yield found_at(bindings, variable, BREAKS_COMPILES, message, help)
    if (html := bindings.get(_HTML)) and not os.path.isdir(html.value.parent):
        message = f"{_HTML} makes compiles fail, since {html.value.parent} is not a directory"
        yield BREAKS_COMPILES.found(message, "create it", _HTML, html.place)


@before_running
def unfit_coverage(bindings: Bindings) -> Iterator[Finding]:
    """Numba reaches into coverage's collector, and 7.17 removed what it uses there."""
    if is_on(bindings, _COVERAGE) and (0, 62) <= Target.named(None).release <= (0, 68):
        version = installed_version("coverage")
        if version and version >= (7, 17):
            message = f"while coverage {version} is measuring, jit_coverage makes compiles crash"
            help = "install 'coverage<7.17', or measure with disable_jit instead"
            yield found_at(bindings, _COVERAGE, MISSING_PACKAGE, message, help)


def _packages_needed(bindings: Bindings) -> Iterator[tuple[str, str]]:
    if _HTML in bindings:
        yield _HTML, "jinja2"
    if is_on(bindings, _RVSDG):
        yield _RVSDG, "numba_rvsdg"
    if is_on(bindings, _HIGHLIGHT) and is_on(bindings, *_HIGHLIGHTED):
        yield _HIGHLIGHT, "pygments"
    for locator in value_of(bindings, _LOCATORS, ()):
        if "." in locator:  # Only the top package, since looking deeper would run its code.
            yield _LOCATORS, locator.partition(".")[0]
