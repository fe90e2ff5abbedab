"""Sets and unsets one key of a configuration file, by splicing its text.

A round-trip YAML library would rewrite lines that the edit does not touch.
"""

import re
from typing import Any

import yaml
from yaml import MappingNode, Node

from numbaconf.findings import ConfigError, Edit
from numbaconf.loaders.assignment import Form
from numbaconf.loaders.config_file import load_config, parse_root
from numbaconf.loaders.text import LINE_BREAK, TextFile
from numbaconf.loaders.yaml_nodes import end, is_null, start, text_of, value_span
from numbaconf.repository.edits import CannotEdit, spliced
from numbaconf.schema.registry import SECTIONS, find_setting

Keys = tuple[str, ...]  # From the top level down, such as ("profiles", "ci", "opt").


def split_profile(dotted_key: str) -> tuple[str | None, str]:
    """The profile that a key such as `profiles.ci.opt` names, if any, and the rest of the key."""
    heading, *parts = dotted_key.split(".")
    if heading.lower() != "profiles" or len(parts) < 2:
        return None, dotted_key
    # A profile's name may hold a dot, as py3.12 does.
    splits = [(".".join(parts[:at]), ".".join(parts[at:])) for at in range(1, len(parts))]
    return next((each for each in splits if find_setting(each[1])), splits[0])


def _refusal(file: TextFile, keys: Keys) -> CannotEdit:
    return CannotEdit(
        file.path,
        f"{'.'.join(keys)} cannot be changed on its own here, perhaps because of an anchor, a "
        "comment or a repeated key; edit the file by hand",
    )


def with_key(file: TextFile, keys: Keys, spelling: str) -> TextFile:
    root = parse_root(file)
    trail = _trail(root, keys)
    if len(trail) == len(keys):
        edits = _replacement(file, *trail[-1], keys, spelling)
    else:
        key, node = trail[-1] if trail else (None, root)
        edits = _insertion(file, key, node, keys[len(trail) :], spelling)
    return _verified(file, edits, keys, yaml.safe_load(spelling))


def without_key(file: TextFile, keys: Keys) -> TextFile:
    root = parse_root(file)
    trail = _trail(root, keys)
    if len(trail) < len(keys):
        return _verified(file, [], keys, None)
    (key, value), parent = trail[-1], trail[-2][1] if len(trail) > 1 else root
    first, last = start(key), end(value, file.text)
    is_heading = len(keys) % 2 and keys[-1].lower() in ("profiles", "modules", *SECTIONS)
    if is_heading and isinstance(value, MappingNode) and value.value:
        raise CannotEdit(file.path, f"{keys[-1]} holds other keys; unset those one by one")
    spans_lines = LINE_BREAK.search(file.text, first, last)
    if spans_lines and re.search(r"\s#", file.text[first : _next_line(file, last)]):
        raise _refusal(file, keys)
    if getattr(parent, "flow_style", False):
        comma = re.compile(r"\s*, *").match(file.text, last)
        last = comma.end() if comma else last
    else:
        first, last = first - key.start_mark.column, _next_line(file, last)
    return _verified(file, [Edit(first, last, "")], keys, None)


def _trail(node: Node | None, keys: Keys) -> list[tuple[Node, Node]]:
    """The key and value at each level, as far down as they exist."""
    trail = []
    for depth in range(len(keys)):
        pairs = node.value if isinstance(node, MappingNode) else ()
        found = [pair for pair in pairs if _matches(text_of(pair[0]), keys, depth)]
        if not found:
            break
        trail.append(found[-1])
        node = found[-1][1]
    return trail


def _matches(written: str, keys: Keys, depth: int) -> bool:
    parent = keys[depth - 1] if depth else None
    is_a_module = parent == "modules" and keys[: depth - 1] != ("profiles",)
    if is_a_module or (depth == 1 and parent == "profiles"):
        return written == keys[depth]
    section = parent if parent in SECTIONS and keys[: depth - 1] != ("profiles",) else None
    spellings = [written.lower(), keys[depth].lower()]
    if section:
        spellings = [f"{section}.{each.removeprefix(f'{section}_')}" for each in spellings]
    found, wanted = (find_setting(each) or each for each in spellings)
    return found == wanted


def _replacement(file: TextFile, key: Node, value: Node, keys: Keys, spelling: str) -> list[Edit]:
    if (span := value_span(key, value, file.text)) is None:
        raise _refusal(file, keys)
    edits = [Edit(*span, file.spaced(span[0], spelling))]
    if text_of(key).lower() != keys[-1]:
        edits.append(Edit(start(key), end(key, file.text), keys[-1]))
    return edits


def _insertion(
    file: TextFile, parent_key: Node | None, node: Node | None, keys: Keys, spelling: str
) -> list[Edit]:
    text = file.text
    names = [yaml.safe_dump(key).partition("\n")[0] for key in keys]
    if isinstance(node, MappingNode) and node.flow_style:
        entry = ": {".join(names) + f": {spelling}" + "}" * (len(keys) - 1)
        inside = text.index("{", start(node)) + 1
        return [Edit(inside, inside, f"{entry}, " if node.value else entry)]

    edits = []
    if isinstance(node, MappingNode):
        indent = node.value[0][0].start_mark.column
        position = _next_line(file, end(node, text))
    elif node and parent_key and is_null(node):
        indent = parent_key.start_mark.column + 2
        position = _next_line(file, end(node, text))
        edits.append(Edit(start(node), end(node, text), ""))
    else:
        indent, position = 0, len(text)

    newline = file.newline
    lines = [f"{' ' * (indent + 2 * depth)}{name}:" for depth, name in enumerate(names)]
    lead = newline if position and text[position - 1] not in "\r\n" else ""
    return [*edits, Edit(position, position, f"{lead}{newline.join(lines)} {spelling}{newline}")]


def _next_line(file: TextFile, offset: int) -> int:
    match = LINE_BREAK.search(file.text, offset)
    return match.end() if match else len(file.text)


def _verified(file: TextFile, edits: list[Edit], keys: Keys, value: object) -> TextFile:
    """Parse the result, and accept it only if that one key has changed."""
    edited = spliced(file, edits)
    try:
        before = _leaves(yaml.safe_load(file.text) or {})
    except Exception:  # PyYAML raises whatever a tag's own conversion does.
        raise ConfigError(load_config(file, Form.KEY).findings) from None
    try:
        parse_root(edited)
        after = _leaves(yaml.safe_load(edited.text) or {})
    except (ConfigError, yaml.YAMLError, ValueError):
        raise _refusal(file, keys) from None

    def is_the_key(path: tuple[str, ...]) -> bool:
        pairs = zip(range(len(keys)), path, strict=False)
        return len(path) >= len(keys) and all(_matches(name, keys, depth) for depth, name in pairs)

    others = [
        {path: leaf for path, leaf in each.items() if not is_the_key(path)}
        for each in (before, after)
    ]
    now = {leaf for path, leaf in after.items() if is_the_key(path)}
    if others[0] != others[1] or now != ({repr(value)} if value is not None else set()):
        raise _refusal(file, keys)
    return edited


def _leaves(data: Any, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], str]:
    if not isinstance(data, dict):
        return {} if data is None else {path: repr(data)}
    return {at: leaf for key in data for at, leaf in _leaves(data[key], (*path, str(key))).items()}
