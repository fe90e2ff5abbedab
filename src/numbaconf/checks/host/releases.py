"""Settings that the machine's release of Numba obeys only in part.

These are no faults of the file, so only `doctor` and `validate --machine` speak of them.
"""

import re
from collections.abc import Iterator

from numbaconf.checks.bindings import found_at, is_on
from numbaconf.checks.host.trial import Trial, on_machine
from numbaconf.checks.surprises import SURPRISING_VALUE
from numbaconf.findings import Finding

_QUIET = "NUMBA_DISABLE_PERFORMANCE_WARNINGS"


@on_machine
def warning_that_stays(trial: Trial) -> Iterator[Finding]:
    release = re.match(r"0\.(\d\d)\b", trial.machine.numba or "")
    if release and int(release[1]) < 68 and is_on(trial.bindings, _QUIET):
        message = (
            f"Numba {release[0]} does not look at this setting when it warns that @, np.dot or "
            "np.vdot is faster on contiguous arrays, so that warning stays"
        )
        help = "upgrade to Numba 0.68, or replace it with a filter for NumbaPerformanceWarning"
        yield found_at(trial.bindings, _QUIET, SURPRISING_VALUE, message, help)
