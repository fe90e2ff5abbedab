"""YAML as a tree of nodes, which keep the positions, quoting and duplicates that loading loses."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from numbaconf.findings import ConfigError
from numbaconf.loaders.text import BAD_ENCODING, REFUSED_FILE, TextFile

MAX_DEPTH = 20
MAX_NODES = 10_000
MAX_SCALAR = 16_384

_MERGE = "tag:yaml.org,2002:merge"


class _BoundedLoader(yaml.SafeLoader):
    """The pure loader, as Numba uses: the one in C accepts tabs that crash Numba."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(file.text)
        self.file = file
        self.depth = self.nodes = 0

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        self.depth += 1
        self.count(self.depth, offset := event.start_mark.index)
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            self.count_expansion(node, self.depth, offset)
        self.depth -= 1
        return node

    def count_expansion(self, node: Node, depth: int, offset: int) -> None:
        if node.end_mark is None:
            raise too_much(self.file, offset, "this alias contains itself")
        for child in children(node):
            self.count(depth + 1, offset)
            self.count_expansion(child, depth + 1, offset)

    def count(self, depth: int, offset: int) -> None:
        self.nodes += 1
        if depth > MAX_DEPTH:
            raise too_much(self.file, offset, f"the file is nested deeper than {MAX_DEPTH} levels")
        if self.nodes > MAX_NODES:
            message = f"with its aliases expanded, the file has over {MAX_NODES:,} values"
            raise too_much(self.file, offset, message)


def compose(file: TextFile) -> list[Node]:
    """The root of each document in the file."""
    try:
        loader = _BoundedLoader(file)
        roots = []
        while loader.check_node():
            roots.append(loader.get_node())
        return [root for root in roots if root]
    except yaml.reader.ReaderError as error:
        if error.character == 0:
            message = "the file has NUL bytes, as UTF-16 does, and Numba cannot read it"
            place = file.place(error.position)
            finding = BAD_ENCODING.found(message, "save it as UTF-8", place=place)
            raise ConfigError([finding]) from None
        message = f"YAML does not allow the character U+{error.character:04X}"
        raise file.syntax_error(error.position, message, "delete it") from None
    except yaml.MarkedYAMLError as error:
        raise explain(error, file) from None
    except (ValueError, OverflowError) as error:  # An escape such as "\UFFFFFFFF".
        raise file.syntax_error(loader.index, str(error), "use single quotes") from None


def explain(error: yaml.MarkedYAMLError, file: TextFile) -> ConfigError:
    context = error.context or ""
    unfinished = context in ("while scanning a simple key", "while scanning a quoted scalar")
    mark = error.context_mark if unfinished else error.problem_mark
    offset = mark.index if mark else 0
    if file.text[offset : offset + 1] == "\t":
        return file.syntax_error(offset, "YAML does not allow a tab here", "use spaces")
    help = "write one `key: value` on each line, with a space after the colon"
    if "double-quoted" in context:
        help = "put a path with backslashes in single quotes"
    elif "quoted" in context or "flow" in context:
        help = "close the quote or bracket"
    problem = ", ".join(filter(None, (context, error.problem)))
    return file.syntax_error(offset, f"this is not valid YAML: {problem[:200]}", help)


def too_much(file: TextFile, offset: int, message: str) -> ConfigError:
    help = "keep the file small and plain"
    return ConfigError([REFUSED_FILE.found(message, help, place=file.place(offset))])


def children(node: Node) -> Iterator[Node]:
    if isinstance(node, SequenceNode):
        yield from node.value
    elif isinstance(node, MappingNode):
        for pair in node.value:
            yield from pair


def pairs(node: Node | None) -> list[tuple[Node, Node]]:
    """A mapping's keys and values with `<<` merged in, its own duplicates kept."""
    if not isinstance(node, MappingNode):
        return []
    groups = [[(key, value) for key, value in node.value if key.tag != _MERGE]]
    taken: set[str] = set()
    for merged in (value for key, value in node.value if key.tag == _MERGE):
        for source in merged.value if isinstance(merged, SequenceNode) else [merged]:
            taken.update(text_of(key).lower() for key, _ in groups[-1])
            groups.append([pair for pair in pairs(source) if text_of(pair[0]).lower() not in taken])
    return [pair for group in reversed(groups) for pair in group]


def text_of(node: Node) -> str:
    return node.value if isinstance(node, ScalarNode) else ""


def is_null(node: Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def start(node: Node) -> int:
    return int(node.start_mark.index)


def end(node: Node, text: str) -> int:
    """Where a node's own text ends; the mark of a block lies beyond the comments after it."""
    if not isinstance(node, ScalarNode) and not getattr(node, "flow_style", True):
        return max(end(child, text) for child in children(node))
    return start(node) + len(text[start(node) : node.end_mark.index].rstrip())


def value_span(key: Node, value: Node, text: str) -> tuple[int, int] | None:
    """The text that a new value replaces, unless an anchor, alias or comment would be lost."""
    first, last = start(value), end(value, text)
    if first < start(key) or text.startswith(("&", "!"), first):
        return None
    if isinstance(value, ScalarNode) and value.style not in ("|", ">"):
        return first, last
    if not getattr(value, "flow_style", False):  # The new value moves up, beside its key.
        first = text.index(":", end(key, text)) + 1
    unquoted = re.sub(r'(?<=[ \[])"[^"\\\n]*"', "", text[first : max(first, last) + 1])
    return None if re.search("[#&*]", unquoted) else (first, last)
