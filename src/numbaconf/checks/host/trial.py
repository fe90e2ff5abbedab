"""A configuration beside a machine, which is this one or one that a file describes."""

from typing import NamedTuple

from numbaconf.checks.bindings import Bindings, before_running
from numbaconf.checks.processor import PROBE_FAILED, unsupported_cpu
from numbaconf.checks.registry import Checks
from numbaconf.findings import Finding
from numbaconf.machine.description import Machine


class Trial(NamedTuple):
    bindings: Bindings
    machine: Machine
    directory: str | None = None  # With a working directory, the machine is this one.
    is_applied: bool = True  # Whether numbaconf will apply it, or Numba is left to itself.

    def findings(self) -> list[Finding]:
        bindings, machine, directory, _ = self
        parts_by_cause: dict[str, list[str]] = {}
        for part, cause in machine.failures.items():
            parts_by_cause.setdefault(cause, []).append(part)
        help = "deal with the cause; the checks that need this probe were skipped"
        found = [
            PROBE_FAILED.found(f"the {', '.join(parts)} probe failed: {cause}", help)
            for cause, parts in parts_by_cause.items()
        ]
        if directory is not None:
            found += before_running.run(bindings)
        elif machine.cpu:
            found += unsupported_cpu(bindings, machine.cpu)
        return found + on_machine.run(self)


on_machine: Checks[Trial] = Checks("numbaconf.checks.host")
