"""Reads a profile's `when:`."""

import re

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from numbaconf.findings import quoted
from numbaconf.loaders.yaml_nodes import is_null, pairs, text_of
from numbaconf.machine.capabilities import Version
from numbaconf.schema.conditions import BOUND, HOST, PLATFORMS, VARIABLE_NAME, Condition, Releases
from numbaconf.schema.kinds import Choice, Invalid, nearest
from numbaconf.schema.target import NEWEST, OLDEST

_KEYS = ("env", "host", "platform", "numba")


class Unreadable(Exception):
    """A condition has no single meaning."""

    def __init__(self, node: Node, message: str, help: str) -> None:
        self.node, self.message, self.help = node, message, help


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
