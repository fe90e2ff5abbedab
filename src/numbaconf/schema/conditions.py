"""The conditions under a profile's `when:`, and whether and why they hold."""

import operator
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from numbaconf.machine.capabilities import Version
from numbaconf.schema.target import OLDEST, Target

VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLATFORMS = {"linux": "linux", "macos": "darwin", "windows": "win32"}  # With Python's own names.
HOST = r"[A-Za-z0-9_.*?!\[\]-]+"
# A target has no patch number, so only a bound for which that makes no difference may have one.
BOUND = r" *(?:(>=|<) *(\d{1,3}\.\d{1,3})\.0|(>=|<=|==|!=|>|<)? *(\d{1,3}\.\d{1,3})(?:\.\*)?) *"

_COMPARISONS = {">=": "ge", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", "<": "lt"}


class Releases(NamedTuple):
    """A range of Numba's releases."""

    text: str
    bounds: tuple[tuple[str, Version], ...]

    def include(self, release: Version) -> bool:
        return all(getattr(operator, _COMPARISONS[sign])(release, at) for sign, at in self.bounds)

    def nearest_to(self, release: Version) -> Version | None:
        """The closest release in the range, or `None` if it has none that we support."""
        edges = (Version(at.major, at.minor + step) for _, at in self.bounds for step in (-1, 0, 1))
        inside = (each for each in (release, *edges) if each >= OLDEST and self.include(each))
        return min(
            inside,
            key=lambda it: (abs(it.major - release.major), abs(it.minor - release.minor)),
            default=None,
        )


class Condition(NamedTuple):
    """What must all hold for a profile to come on by itself."""

    env: Mapping[str, tuple[str, ...] | None] = {}  # The values allowed; `None` is any but empty.
    hosts: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    releases: Releases | None = None

    def judge(self, variables: Mapping[str, str] | None, target: Target) -> tuple[bool, str]:
        """Whether it holds, and why or why not. With no `variables`, there is no machine either."""
        if variables is None and (self.env or self.hosts or self.platforms):
            return False, "it depends on the machine"
        tests = list(self._tests(variables or {}, target))
        holds = all(passes for passes, _ in tests)
        return holds, " and ".join(reason for passes, reason in tests if passes == holds)

    def target_near(self, target: Target) -> Target:
        """The target, or else the closest release on which the profile could come on."""
        release = self.releases and self.releases.nearest_to(target.release)
        if not release or release == target.release:
            return target
        return target._replace(release=release, installed=False)

    def _tests(self, variables: Mapping[str, str], target: Target) -> Iterator[tuple[bool, str]]:
        def test(passes: bool, subject: str, what: str) -> tuple[bool, str]:
            return passes, f"{subject} is {'' if passes else 'not '}{what}"

        # A reason repeats the file's words, and never a variable's value.
        for name, allowed in self.env.items():
            text = variables.get(name, "")
            if allowed is None:
                yield test(bool(text), name, "set")
            else:
                yield test(text in allowed, name, " or ".join(map(repr, allowed)))
        if self.hosts:
            from socket import gethostname  # Few files ask.

            host = gethostname().lower()
            names = (host, host.partition(".")[0])
            passes = any(fnmatchcase(name, glob.lower()) for name in names for glob in self.hosts)
            yield test(passes, f"the host {host}", f"like {' or '.join(self.hosts)}")
        if self.platforms:
            passes = any(PLATFORMS[each] == sys.platform for each in self.platforms)
            yield test(passes, "the platform", " or ".join(self.platforms))
        if self.releases:
            passes = target.has_numba and self.releases.include(target.release)
            yield test(passes, str(target), f"in {self.releases.text}")
