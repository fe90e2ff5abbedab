"""Whether the installed Numba has the insides that numbaconf patches."""

from collections.abc import Iterator

from numbaconf.checks.host.trial import Trial, on_machine
from numbaconf.findings import Finding, Impact, Rule

MISSING_NAME = Rule(
    "missing-name",
    Impact.DOUBT,
    "numbaconf patches some of Numba's private functions, and this Numba lacks a name that one "
    "feature needs. That feature is off as a whole. Programs still give the right results.",
    "A development build of Numba in which a private attribute was renamed.",
    "Upgrade numbaconf, or install a release of Numba that it knows.",
)


@on_machine
def missing_names(trial: Trial) -> Iterator[Finding]:
    for feature, names in (trial.machine.missing_names or {}).items():
        message = f"{feature} is off, since this Numba has no {names[0]}"
        yield MISSING_NAME.found(message, "upgrade numbaconf")
