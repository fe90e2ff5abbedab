"""`.numba_config.yaml` and the user's file."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.constructor import SafeConstructor

from numbaconf.findings import ConfigError, Finding, Impact, Place, Rule, quoted
from numbaconf.loaders import yaml_nodes
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.locations import FILE_NAME as FILE_NAME
from numbaconf.loaders.secrets import has_other_variables
from numbaconf.loaders.text import INVALID_SYNTAX, TextFile, double_quoted
from numbaconf.loaders.yaml_nodes import is_null, pairs, start, text_of, value_span
from numbaconf.schema.kinds import items_of, nearest
from numbaconf.schema.modules import PREFIX, is_option
from numbaconf.schema.registry import BY_KEY, OWN_SECTIONS, SECTIONS, find_setting
from numbaconf.schema.setting import Setting

if TYPE_CHECKING:
    from numbaconf.schema.conditions import Condition

DUPLICATE_KEY = Rule(
    "duplicate-key",
    Impact.FATAL,
    "A setting is given twice. Numba keeps the last without a word.",
    "debug: 1\nDEBUG: 0",
    "debug: 0",
)
INVALID_CONDITION = Rule(
    "invalid-condition",
    Impact.FATAL,
    "A profile's `when` has no single meaning, or could never hold.",
    "profiles: {ci: {when: CI}}",
    "profiles: {ci: {when: {env: CI}}}",
)
BROKEN_EXTENDS = Rule(
    "broken-extends",
    Impact.FATAL,
    "`extends` names a file that cannot be read, or one that leads back to the same file.",
    "extends: missing.yaml",
    "Write the path from the folder of the file that names it.",
    ends_reading=True,
)

MAX_EXTENDED = 32  # The files that one file may extend, directly or not.
FILES_KEPT = 2 * (MAX_EXTENDED + 1)  # Enough for the user's file, the project's, and their bases.

_HEADINGS = (*SECTIONS, "modules")
_NO = ("false", "no", "n", "off", "0")
# Only a faulty file needs these, so they are not compiled at every start.
_NOT_YAML = r"(?im)^(?:export +|set +)?(?:NUMBA_)?(\w+)(?: *= *|:(?=\S))(.*)"
_ACTIVATE_LINE = r"(?im)^activate[ \t]*:[ \t]*['\"]?(\w+)"
_HEADING = rf"(?im)^[ \t]*({'|'.join(_HEADINGS)}) *:[ \t\r]*($|[{{#])"
_OTHER_FEATURE = r"(?im)^extends *:|^[^#\n]*(\bwhen *:|\$\{)"


class Base(NamedTuple):
    """One path under `extends:`, as it is written."""

    text: str
    place: Place


@dataclass
class Document:
    """What a configuration file says, not yet judged."""

    assignments: list[Assignment] = field(default_factory=list)
    profiles: dict[str, list[Assignment]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    activates: bool | None = None  # Whether it asks to apply whenever Numba is imported.
    extends: list[Base] = field(default_factory=list)
    conditions: "dict[str, Condition]" = field(default_factory=dict)  # By profile.
    variables: set[str] = field(default_factory=set)  # Those that `when` and ${NAME} read.


def load_config(file: TextFile, form: Form) -> Document:
    """Read a file whose top-level keys have the given form. Callers share the result."""
    document = _document(file.path, file.text)
    if form is Form.KEY:
        return document
    return replace(document, assignments=[it._replace(form=form) for it in document.assignments])


@lru_cache(maxsize=FILES_KEPT)
def document_in(path: str, data: bytes) -> Document:
    """What a file's bytes say, as far as they can be read. Its encoding is judged elsewhere."""
    return load_config(TextFile.decode(Path(path), data, "replace"), Form.KEY)


@lru_cache(maxsize=FILES_KEPT)  # The search, activation and the checks each ask for the same text.
def _document(path: Path, text: str) -> Document:
    reader = _Reader(file := TextFile(path, text))
    try:
        reader.read(parse_root(file))
    except ConfigError as error:
        return Document(findings=list(error.findings), activates=_seems_to_activate(file.text))
    document = reader.document
    document.activates = _activates(document, reader.needs_us)
    if document.activates:
        document.assignments = list(map(_read_by_us_if_need_be, document.assignments))
    return document


def _activates(document: Document, needs_us: bool) -> bool | None:
    for each in document.assignments:
        if each.name.lower() == "activate" and not each.section and each.written:
            return str(each.written).lower() not in _NO
    # A heading of the same name with other keys, as in `cache: {enabled: 1}`, asks nothing of us.
    overlays = (document.assignments, *document.profiles.values())
    return needs_us or any(_asks_for_us(each) for it in overlays for each in it) or None


def _asks_for_us(assignment: Assignment) -> bool:
    """Whether it is a setting that activates its file, or a near miss under one of our headings."""
    if is_option(assignment.name):
        return True
    if not assignment.section:
        setting = BY_KEY.get(assignment.name.lower())
        return bool(setting and setting.activates and assignment.written)
    keys = [each.key for each in BY_KEY.values() if each.section == assignment.section]
    key = assignment.name.lower().removeprefix(f"{assignment.section}_")
    return key in keys or bool(nearest(key, keys))


def _seems_to_activate(text: str) -> bool | None:
    """Guess from its lines whether a file that does not parse asks to be applied."""
    if line := re.search(_ACTIVATE_LINE, text):
        return line[1].lower() not in _NO
    return bool(re.search(_HEADING, text) or re.search(_OTHER_FEATURE, text)) or None


def _read_by_us_if_need_be(assignment: Assignment) -> Assignment:
    """Mark a key of an activated file as ours, if stock Numba could not read it in any spelling."""
    setting = find_setting(assignment.name)
    if setting and has_references(assignment, setting):
        return assignment._replace(form=Form.OWN_KEY)
    if not setting or setting.section or not isinstance(assignment.written, str):
        return assignment
    is_stock = setting.attribute and setting.kind.is_portable(assignment.written)
    return assignment if is_stock else assignment._replace(form=Form.OWN_KEY)


def has_references(assignment: Assignment, setting: Setting) -> bool:
    """Whether it gives a path that has `${` in it."""
    return setting.kind.holds_paths and "${" in "\n".join(items_of(assignment.written))


def parse_root(file: TextFile) -> MappingNode | None:
    """The file's one mapping, or `None` if it is empty."""
    try:
        roots = yaml_nodes.compose(file)
    except ConfigError as error:
        if error.findings[0].rule == INVALID_SYNTAX.name and (clearer := _other_syntax(file)):
            raise clearer from None
        raise ConfigError(_with_quoting_help(each, file) for each in error.findings) from None
    if len(roots) > 1:
        separator = max(0, file.text.rfind("---", 0, start(roots[1])))
        message = "a second document starts here, and Numba reads only files with one"
        raise file.syntax_error(separator, message, "delete the --- line")
    if not roots or is_null(roots[0]):
        return None
    if not isinstance(roots[0], MappingNode):
        raise _other_syntax(file) or file.syntax_error(
            start(roots[0]),
            "the file is not a mapping of keys to values",
            "write one `key: value` on each line, with no dash in front",
        )
    return roots[0]


def quote(value: str | int) -> str:
    """A number or text as YAML that reads back the same."""
    return double_quoted(value) if isinstance(value, str) else str(value)


def _with_quoting_help(finding: Finding, file: TextFile) -> Finding:
    """Recognise the values of ours that YAML takes for its own syntax."""
    line = file.line(finding.line or 0) if finding.rule == INVALID_SYNTAX.name else ""
    if re.search(r"""[{\[][^"']*\$\{""", line):
        return replace(finding, help="between brackets, put a path that has ${ in quotes")
    if re.search(r"\b(numba: +[>!]|host: +\*)", line):
        return replace(finding, help="put the range or the glob in quotes")
    return finding


def _other_syntax(file: TextFile) -> ConfigError | None:
    """Recognise what only looks like `key: value`, and show its spelling in YAML."""
    if pasted := re.search(r"^[^#\n]*:(\xa0)", file.text, re.MULTILINE):
        message = "a no-break space follows this colon, and YAML needs a plain one"
        return file.syntax_error(pasted.start(1), message, "retype the space")
    if not (match := re.search(_NOT_YAML, file.text)):
        return None
    line, value = match[0].strip(), match[2].strip()[:80]
    if not find_setting(match[1]) or has_other_variables(value):
        line, value = f"{file.text[match.start() : match.start(2)]}...", "..."
    message = f"{quoted(line)} is not a YAML `key: value`, and Numba fails on import"
    help = f"write {match[1].lower()}: {value}"
    return file.syntax_error(match.start(), message, help)


class _Reader:
    def __init__(self, file: TextFile) -> None:
        self.file = file
        self.document = Document()
        self.needs_us = False  # Whether it has `extends`, `when` or ${NAME}, even a faulty one.

    def read(self, root: MappingNode | None) -> None:
        if root is None:
            return
        self.check_scalars(root)
        headings = {*_HEADINGS, "profiles", "extends"}
        self.document.assignments = list(self.section(root, Form.KEY, headings))
        self.construct(root)  # Numba loads all of it, even the parts that it then ignores.

    def section(
        self, node: Node, form: Form, headings: Collection[str] = (), under: str = ""
    ) -> Iterator[Assignment]:
        """Yield a mapping's assignments. `under` is the heading or profile that it belongs to."""
        seen: set[str] = set()
        for key, value in pairs(node):
            name = text_of(key).lower()
            if key.tag != "tag:yaml.org,2002:str":
                self.complain(key, "YAML does not read this key as text", "write a setting's name")
            elif name.startswith("x-"):
                continue  # It holds an anchor, or is another program's.
            elif name not in headings or (name in OWN_SECTIONS and not _holds_keys(value)):
                yield self.assignment(key, value, form, "" if headings else under)
            elif not self.is_new(key, name, seen):
                continue
            elif name == "extends":
                self.read_extends(value)
            elif name == "when":
                self.read_when(under, value)
            elif self.is_mapping(key, value):
                if name in SECTIONS:
                    yield from self.section(value, Form.OWN_KEY, under=name)
                elif name == "modules":
                    yield from self.module_options(value)
                else:
                    self.read_profiles(value)

    def module_options(self, node: Node) -> Iterator[Assignment]:
        seen: set[str] = set()
        for name, options in pairs(node):
            if self.is_new(name, text_of(name), seen) and self.is_mapping(name, options):
                for key, value in pairs(options):
                    assignment = self.assignment(key, value, Form.OWN_KEY, "")
                    yield assignment._replace(name=f"{PREFIX}{text_of(name)}.{text_of(key)}")

    def read_profiles(self, node: Node) -> None:
        seen: set[str] = set()
        for key, value in pairs(node):
            if self.is_new(key, text_of(key), seen) and self.is_mapping(key, value):
                assignments = self.section(value, Form.OWN_KEY, (*_HEADINGS, "when"), text_of(key))
                self.document.profiles[text_of(key)] = list(assignments)

    def read_extends(self, node: Node) -> None:
        items = node.value if isinstance(node, SequenceNode) else [] if is_null(node) else [node]
        for item in items:
            self.needs_us = True
            text, place = text_of(item), self.file.place(start(item))
            if is_null(item) or not text.strip() or not text.isprintable() or "://" in text:
                message, help = "extends takes files on this machine", "write a path, or a list"
                self.document.findings.append(BROKEN_EXTENDS.found(message, help, place=place))
            else:
                self.document.extends.append(Base(text, place))
                self.note_references(text)

    def read_when(self, profile: str, node: Node) -> None:
        from numbaconf.loaders.conditions import Unreadable, read_condition  # Few files have one.

        if is_null(node):
            return
        self.needs_us = True
        try:
            self.document.conditions[profile] = condition = read_condition(node)
            self.document.variables.update(condition.env)
        except Unreadable as error:
            place = self.file.place(start(error.node))
            finding = INVALID_CONDITION.found(error.message, error.help, place=place)
            self.document.findings.append(finding)

    def note_references(self, text: str) -> None:
        if "${" in text:
            from numbaconf.loaders.references import names_in  # Few files have one.

            self.needs_us = True
            self.document.variables |= names_in(text)

    def assignment(self, key: Node, value: Node, form: Form, section: str) -> Assignment:
        written: str | tuple[str, ...] | None = None
        if isinstance(value, SequenceNode):
            written = tuple(map(text_of, value.value))
        elif isinstance(value, ScalarNode) and not is_null(value):
            written = value.value
        if "${" in (text := "\n".join(items_of(written))):
            name = key.value.lower()
            name = f"{section}.{name.removeprefix(f'{section}_')}" if section else name
            if (setting := find_setting(name)) and setting.kind.holds_paths:
                self.note_references(text)
        is_quoted = int(self.file.text[start(key)] in "'\"")
        return Assignment(
            key.value,
            written,
            form,
            self.file,
            name_at=start(key) + is_quoted,
            value_at=start(value),
            value_span=value_span(key, value, self.file.text),
            quote=quote,
            loaded=self.construct(value),
            section=section,
            is_removable=True,
        )

    def construct(self, node: Node) -> object:
        try:
            return SafeConstructor().construct_document(_copy(node))
        except yaml.MarkedYAMLError as error:
            raise yaml_nodes.explain(error, self.file) from None
        except Exception as error:  # A date like 2024-13-45, or a tag that does not fit its text.
            message = f"YAML cannot make a value of this: {str(error)[:80]}"
            raise self.file.syntax_error(start(node), message, "put it in quotes") from None

    def check_scalars(self, node: Node) -> None:
        if len(text_of(node)) > yaml_nodes.MAX_SCALAR:
            message = f"this value is over {yaml_nodes.MAX_SCALAR:,} characters long"
            raise yaml_nodes.too_much(self.file, start(node), message)
        for child in yaml_nodes.children(node):
            self.check_scalars(child)

    def is_new(self, key: Node, name: str, seen: set[str]) -> bool:
        if name in seen:
            message, place = f"{quoted(name)} is given twice", self.file.place(start(key))
            finding = DUPLICATE_KEY.found(message, "join the two", place=place)
            self.document.findings.append(finding)
            return False
        seen.add(name)
        return True

    def is_mapping(self, key: Node, value: Node) -> bool:
        if _holds_keys(value):
            return True
        message = f"{quoted(text_of(key))} must hold keys and values"
        self.complain(value, message, "write them below it, indented")
        return False

    def complain(self, node: Node, message: str, help: str) -> None:
        self.document.findings += self.file.syntax_error(start(node), message, help).findings


def _holds_keys(node: Node) -> bool:
    return isinstance(node, MappingNode) or is_null(node)


def _copy(node: Node) -> Node:
    """Copy a tree of nodes, since PyYAML rewrites `<<` in place as it constructs a value.

    The merged keys would then look like duplicates.
    """
    if isinstance(node, MappingNode):
        copied = [(_copy(key), _copy(value)) for key, value in node.value]
        return MappingNode(node.tag, copied, node.start_mark, node.end_mark)
    if isinstance(node, SequenceNode):
        return SequenceNode(node.tag, list(map(_copy, node.value)), node.start_mark, node.end_mark)
    return node
