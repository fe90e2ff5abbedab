"""Any YAML but the configuration file: workflows, Compose, Kubernetes, Helm values and the rest."""

import yaml

from numbaconf.loaders.assignment import Assignment
from numbaconf.loaders.format import Format
from numbaconf.loaders.formats.data import Branch, Scalar, load_data
from numbaconf.loaders.text import TextFile

_MAX_DEPTH = 100  # PyYAML's time grows with the square of the depth.


def load_yaml(file: TextFile) -> list[Assignment]:
    try:
        return load_data(_tree(file), file)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        message = f"this is not valid YAML: {getattr(error, 'problem', None) or error}"[:200]
        raise file.syntax_error(mark.index if mark else 0, message, "correct it") from None


def _tree(file: TextFile) -> Branch:
    """Build the file's tree from YAML's events, so that aliases are free and anchors may repeat."""
    anchors: dict[str | None, Scalar | Branch] = {}
    open_: list[tuple[Branch, list[Scalar | Branch] | None]] = [([], None)]  # With a waiting key.
    for event in yaml.parse(file.text, yaml.SafeLoader):
        node: Scalar | Branch
        if isinstance(event, yaml.AliasEvent):
            node = anchors.get(event.anchor, [])
        elif isinstance(event, yaml.NodeEvent):
            node = _scalar(event, file) if isinstance(event, yaml.ScalarEvent) else []
            anchors[event.anchor] = node
        else:
            if isinstance(event, yaml.CollectionEndEvent):
                open_.pop()
            continue

        branch, waiting = open_[-1]
        if waiting is None:
            branch.append((None, node))
        elif not waiting:
            waiting.append(node)
        elif isinstance(key := waiting.pop(), Scalar):
            branch.append((key, node))
        elif key:  # A mapping as a key is what YAML makes of a template's {{ braces }}.
            branch.append((None, key))
        if isinstance(event, yaml.CollectionStartEvent) and isinstance(node, list):
            open_.append((node, [] if isinstance(event, yaml.MappingStartEvent) else None))
            if len(open_) > _MAX_DEPTH:
                raise ValueError(f"it is nested deeper than {_MAX_DEPTH} levels")
    return open_[0][0]


def _scalar(event: yaml.ScalarEvent, file: TextFile) -> Scalar:
    start, end = (mark.index if mark else 0 for mark in (event.start_mark, event.end_mark))
    is_block = event.style in ("|", ">")
    if is_block:  # Its first line is only a header, and perhaps a comment.
        start = max(start, file.text.find("\n", start, end))
    is_null = event.style is None and event.value in ("", "~", "null", "Null", "NULL")
    text = None if is_null or (event.tag or "").startswith("!") else event.value
    return Scalar(text, start, end, not (is_block or event.anchor or event.tag))


YAML = Format(load_yaml, r"(?!\.numba_config\.yaml$).*\.ya?ml", may_be_configuration=True)
