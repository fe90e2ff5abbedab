"""A configuration beside a machine, which is this one or one that a file describes."""

from typing import NamedTuple

from numbaconf.checks.entries import Entries, before_running
from numbaconf.checks.processor import PROBE_FAILED, unsupported_cpu
from numbaconf.checks.registry import Checks
from numbaconf.findings import Finding
from numbaconf.machine.description import Machine


class Trial(NamedTuple):
    entries: Entries
    machine: Machine
    directory: str | None = None  # With a working directory, the machine is this one.

    def findings(self) -> list[Finding]:
        entries, machine, directory = self
        help = "deal with the cause; the checks that need this probe were skipped"
        found = [
            PROBE_FAILED.found(f"the {part} probe failed: {cause}", help)
            for part, cause in machine.failures.items()
        ]
        if directory is not None:
            found += before_running.run(entries)
        elif machine.cpu:
            found += unsupported_cpu(entries, machine.cpu)
        return found + on_machine.run(self)


on_machine: Checks[Trial] = Checks("numbaconf.checks.host")
