"""YAML that sets variables: GitHub workflows, GitLab CI, Compose, Kubernetes and conda."""

import re
from collections.abc import Iterator

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from numbaconf.loaders.assignment import NAME, Assignment, literal, relocated
from numbaconf.loaders.config_file import quote
from numbaconf.loaders.format import Format
from numbaconf.loaders.formats.shell import load_shell
from numbaconf.loaders.text import TextFile
from numbaconf.loaders.yaml_nodes import (
    children,
    compose,
    is_null,
    pairs,
    start,
    text_of,
    value_span,
)

_ENVIRONMENTS = ("env", "environment", "variables")
_SCRIPTS = ("run", "script", "before_script", "after_script", "command", "entrypoint", "args")
_NOT_ENVIRONMENTS = ("strategy", "with", "annotations")
_TELLTALE_KEY = re.compile(
    r"^(jobs|runs|services|apiVersion|stages|dependencies|variables|  script) *:", re.M
)


def load_manifest(file: TextFile) -> Iterator[Assignment]:
    seen = set()  # An anchored block is met again at each of its aliases.
    for root in compose(file, for_numba=False):
        for assignment in _search(root, file):
            if assignment.name_at not in seen:
                seen.add(assignment.name_at)
                yield assignment


def _search(node: Node, file: TextFile) -> Iterator[Assignment]:
    if isinstance(node, SequenceNode):
        for item in node.value:
            yield from _search(item, file)
    is_config_map = (kind := _pair(node, "kind")) and text_of(kind[1]) == "ConfigMap"
    for key, value in pairs(node):
        name = text_of(key)
        if name in _ENVIRONMENTS or (name == "data" and is_config_map):
            yield from _environment(value, file)
        elif name in _SCRIPTS:
            yield from _scripts(value, file)
        if name not in _NOT_ENVIRONMENTS:
            yield from _search(value, file)


def _environment(node: Node, file: TextFile) -> Iterator[Assignment]:
    for key, value in pairs(node):
        if isinstance(value, MappingNode):  # GitLab's form with a description.
            yield from _variable(key, _pair(value, "value"), file)
        else:
            yield from _variable(key, (key, value), file)
    for item in node.value if isinstance(node, SequenceNode) else ():
        if named := _pair(item, "name"):
            yield from _variable(named[1], _pair(item, "value"), file)
        elif match := re.fullmatch(rf"({NAME})(?:=(.*))?", text_of(item)):
            name_at = max(0, file.text.find(match[1], start(item)))
            span = (name_at + len(match[1]) + 1, name_at + len(match[0]))
            is_plain = match[2] and file.text.startswith(match[0], name_at)
            yield Assignment(
                match[1],
                literal(match[2]),
                file=file,
                name_at=name_at,
                value_span=span if is_plain else None,
                quote=lambda text: text if re.fullmatch(r"[\w+./-]+", text) else None,
            )


def _variable(name: Node, pair: tuple[Node, Node] | None, file: TextFile) -> Iterator[Assignment]:
    if not re.fullmatch(NAME, text_of(name)):
        return
    if (
        pair is None
        or not isinstance(pair[1], ScalarNode)
        or is_null(pair[1])
        or pair[1].tag[0] == "!"
    ):
        yield Assignment(name.value, None, file=file, name_at=start(name))
        return
    yield Assignment(
        name.value,
        literal(pair[1].value),
        file=file,
        name_at=start(name),
        value_at=start(pair[1]),
        value_span=value_span(*pair, file.text),
        quote=quote,
    )


def _scripts(node: Node, file: TextFile) -> Iterator[Assignment]:
    if isinstance(node, ScalarNode):
        found = load_shell(TextFile(file.path, node.value))
        # The first line of a block is only its header, and perhaps a comment.
        first = file.text.find("\n", start(node)) if node.style in ("|", ">") else start(node)
        yield from relocated(found, file, first, node.end_mark.index)
    elif isinstance(node, SequenceNode):
        for item in children(node):
            yield from _scripts(item, file)


def _pair(node: Node, name: str) -> tuple[Node, Node] | None:
    return next((pair for pair in pairs(node) if text_of(pair[0]) == name), None)


def _is_manifest(file: TextFile) -> bool:
    return file.path.stem.endswith("gitlab-ci") or _TELLTALE_KEY.search(file.text) is not None


MANIFEST = Format(load_manifest, r"(?!\.numba_config\.yaml).*\.ya?ml", recognises=_is_manifest)
