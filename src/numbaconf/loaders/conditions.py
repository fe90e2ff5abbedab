"""Reads a profile's `when:`, and says whether it holds and why."""

import operator
import re
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from numbaconf.findings import quoted
from numbaconf.loaders.yaml_nodes import is_null, pairs, text_of
from numbaconf.machine.capabilities import Version
from numbaconf.schema.kinds import Choice, Invalid, nearest
from numbaconf.schema.target import NEWEST, OLDEST, Target

VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLATFORMS = {"linux": "linux", "macos": "darwin", "windows": "win32"}  # With Python's own names.
HOST = r"[A-Za-z0-9_.*?!\[\]-]+"
# A target has no patch number, so only a bound for which that makes no difference may have one.
BOUND = r" *(?:(>=|<) *(\d{1,3}\.\d{1,3})\.0|(>=|<=|==|!=|>|<)? *(\d{1,3}\.\d{1,3})(?:\.\*)?) *"

_KEYS = ("env", "host", "platform", "numba")
_COMPARISONS = {">=": "ge", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", "<": "lt"}


class Unreadable(Exception):
    """A condition has no single meaning."""

    def __init__(self, node: Node, message: str, help: str) -> None:
        self.node, self.message, self.help = node, message, help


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
                yield test(text in allowed, name, " or ".join(map(quoted, allowed)))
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


def read_condition(node: Node) -> Condition:
    """Read the value of `when:`. Raises `Unreadable`."""
    if not pairs(node):
        help = f"write when: {{env: CI}}, with any of {', '.join(_KEYS)}"
        raise Unreadable(node, "when must hold at least one condition", help)
    given: dict[str, Node] = {}
    for key, value in pairs(node):
        name = text_of(key).lower()
        if name not in _KEYS:
            meant = nearest(name, _KEYS, 0.6)
            help = f"did you mean {meant}?" if meant else f"write one of {', '.join(_KEYS)}"
            raise Unreadable(key, f"{quoted(text_of(key))} is not a condition", help)
        if name in given:
            raise Unreadable(key, f"{name} is given twice", "join the two")
        given[name] = value
    return Condition(
        _env(given["env"]) if "env" in given else {},
        tuple(map(_host, _one_or_more(given["host"]))) if "host" in given else (),
        tuple(map(_platform, _one_or_more(given["platform"]))) if "platform" in given else (),
        _releases(given["numba"]) if "numba" in given else None,
    )


def _one_or_more(node: Node) -> list[Node]:
    items = node.value if isinstance(node, SequenceNode) else [node]
    if not items or any(is_null(each) or not isinstance(each, ScalarNode) for each in items):
        raise Unreadable(node, "this condition needs a value", "write one, or a list of them")
    return list(items)


def _env(node: Node) -> dict[str, tuple[str, ...] | None]:
    if not (isinstance(node, MappingNode) and node.value):
        return dict.fromkeys(map(_name, _one_or_more(node)))
    allowed: dict[str, tuple[str, ...] | None] = {}
    for key, value in pairs(node):
        if (name := _name(key)) in allowed:
            raise Unreadable(key, f"{name} is given twice", "list its values, as in [a, b]")
        allowed[name] = tuple(map(text_of, _one_or_more(value)))
    return allowed


def _name(node: Node) -> str:
    if not re.fullmatch(VARIABLE_NAME, text_of(node)):
        help = "write env: NAME, with no $, or env: {NAME: value}"
        raise Unreadable(node, "this is not the name of a variable", help)
    return text_of(node)


def _host(node: Node) -> str:
    if not re.fullmatch(HOST, text_of(node)):
        help = 'write a name or a glob, such as "gpu-*", or a list of them'
        raise Unreadable(node, f"{quoted(text_of(node))} matches no host's name", help)
    return text_of(node)


def _platform(node: Node) -> str:
    text = text_of(node).lower()
    try:
        mistakes = {"osx": "macos", "mac": "macos", "win": "windows"}
        ours = {pythons: name for name, pythons in PLATFORMS.items()}
        return str(Choice(*PLATFORMS, mistakes=mistakes).parse(ours.get(text, text)))
    except Invalid as error:
        raise Unreadable(node, f"{quoted(text_of(node))} is not a platform", str(error)) from None


def _releases(node: Node) -> Releases:
    text, bounds = text_of(node).strip(), []
    help = f'write a range such as ">=0.60,<{NEWEST}", with two numbers in each release'
    for part in text.split(",", 20):
        if not (match := re.fullmatch(BOUND, part, re.ASCII)):
            raise Unreadable(node, f"{quoted(text)} is not a range of releases", help)
        release = Version(*map(int, (match[2] or match[4]).split(".")))
        bounds.append((match[1] or match[3] or "==", release))
    releases = Releases(text, tuple(bounds))
    if not releases.nearest_to(NEWEST):
        raise Unreadable(node, f"no release from {OLDEST} on is in {quoted(text)}", help)
    return releases
