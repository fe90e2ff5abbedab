"""A change that has been worked out, and not yet made."""

from typing import NamedTuple

from numbaconf.checks.running import frozen
from numbaconf.config.config import Config
from numbaconf.config.diff import Change
from numbaconf.findings import Finding
from numbaconf.runtime.block import Block


class Plan(NamedTuple):
    """What a change would do, so that a caller can refuse it or warn of it beforehand."""

    old: Config
    new: Config  # As much of what was wanted as this process can still take.
    blocks: tuple[Block, ...]  # The overrides that will then be open.

    @property
    def new_findings(self) -> list[Finding]:
        """The findings that the old configuration did not have."""
        known = {(each.rule, each.message) for each in self.old.findings}
        return [each for each in self.new.findings if (each.rule, each.message) not in known]

    @property
    def newly_pending(self) -> list[Change]:
        """The changes that come too late, and were not pending already."""
        waiting = [(each.variable, each.new) for each in self.old.pending]
        return [each for each in self.new.pending if (each.variable, each.new) not in waiting]

    @property
    def frozen_findings(self) -> list[Finding]:
        """A warning for each change that is newly pending."""
        return [frozen(each.variable, each.origin, each.reason) for each in self.newly_pending]
