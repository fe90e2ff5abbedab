"""The values that the sources come to, which `Config` and `Settings` are both made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from numbaconf.checks.bindings import Binding, Bindings, when_merged
from numbaconf.checks.files import CheckedFile, unsilenced
from numbaconf.checks.overlay import merge
from numbaconf.checks.unknown_names import is_about_own_variable
from numbaconf.config.budget import Share, budget
from numbaconf.config.gpu_limit import within_gpu_limit
from numbaconf.config.isolation import without_isolation
from numbaconf.config.paths import beside_their_files, masked, without_untrusted
from numbaconf.config.sources import Sources
from numbaconf.config.stack import Stack, Verdict
from numbaconf.findings import ConfigError, Finding, any_fatal, place_of
from numbaconf.schema.modules import MODULES, is_option
from numbaconf.schema.registry import with_defaults
from numbaconf.schema.target import Target


@dataclass(frozen=True, eq=False, repr=False)
class Merged:
    """The winning binding of each variable, and all that was found on the way."""

    sources: Sources
    target: Target
    written: Bindings  # What the sources say.
    bindings: Bindings  # That, and what we work out from it.
    findings: tuple[Finding, ...] = ()
    documents: tuple[CheckedFile, ...] = ()
    pools: Mapping[str, int] = field(default_factory=dict)  # By BLAS's or OpenMP's variable.
    share: Share | None = None  # Of the cores, if any count depends on it.
    profiles: Mapping[str, Verdict] = field(default_factory=dict)  # Those named, or with a `when`.

    @classmethod
    def of(cls, sources: Sources, target: Target | None = None, strict: bool = False) -> Self:
        """Merge the sources, as `resolve` says."""
        stack = Stack(sources, target or Target.named(None), strict)
        dropped = {name for name, text in sources.in_code.items() if text is None}
        overlays = (replace(it, bindings=without_isolation(it.bindings)) for it in stack.overlays)
        written = merge(overlays)
        if MODULES in dropped:
            dropped |= set(filter(is_option, written)) - sources.in_code.keys()
        written = {name: each for name, each in written.items() if name not in dropped}
        unfilled = [each for each in stack.unfilled if _is_in_force(each, written)]
        for each in unfilled:
            written.pop(each.variable or "", None)
        written |= beside_their_files(written, sources.directory)
        kept, untrusted = without_untrusted(written, sources.trust)
        untrusted = masked(untrusted, written, sources)
        written = kept
        gpus, refused = within_gpu_limit(written, sources.gpu_limit)
        written |= gpus
        found = [*sources.untrusted, *stack.findings, *unfilled, *untrusted, *refused]
        found += (*sources.misplaced, *masked(when_merged.run(written), written, sources))
        found = unsilenced(found, *stack.files)
        own = (*sources.own_variables, *sources.applied.own_variables)
        found = [each for each in found if not is_about_own_variable(each, own)]
        findings = tuple(dict.fromkeys(found))
        merged = cls(
            sources, stack.target, {}, {}, findings, stack.documents, profiles=stack.profiles
        )
        return merged.with_written(written)

    @cached_property
    def given(self) -> dict[str, Any]:
        """The values that are not defaults, by variable."""
        return {variable: binding.value for variable, binding in self.bindings.items()}

    @cached_property
    def values(self) -> dict[str, Any]:
        """The value of every setting that the target reads, by variable."""
        return with_defaults(self.given, self.target, self.sources.environ)

    def with_written(self, written: Mapping[str, Binding | None]) -> Self:
        """Return a copy with these bindings changed, and the thread budget worked out again.

        A binding of `None` unsets its variable.
        """
        bindings = without_isolation(
            {name: binding for name, binding in {**self.written, **written}.items() if binding}
        )
        share, counts, pools = budget(bindings, self.sources)
        return replace(self, written=bindings, bindings=bindings | counts, pools=pools, share=share)

    def usable(self) -> Self:
        """Raise `ConfigError` if something has no single meaning."""
        if any_fatal(self.findings):
            raise ConfigError(self.findings)
        return self


def _is_in_force(finding: Finding, written: Bindings) -> bool:
    """Whether the value that a finding is about has won."""
    winner = written.get(finding.variable or "")
    return winner is not None and winner.place == place_of(finding)
