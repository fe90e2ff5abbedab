"""Shell and Slurm scripts: what is exported, or put in a command's environment."""

import re
import shlex
from bisect import bisect
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from numbaconf.loaders.assignment import NAME, Assignment, Form, literal
from numbaconf.loaders.format import Format
from numbaconf.loaders.text import TextFile

_MENTION = re.compile(rf"(?<![\w$])({NAME})=")
_STATEMENT = r"(?:^|[;&]|\bthen|\bdo)[ \t]*"
_ALLEXPORT = re.compile(rf"{_STATEMENT}set(?: +-\w+)*? +([-+])(?:[b-z]*a|o allexport)", re.M)
_EXPORT = re.compile(rf"{_STATEMENT}export +([^\n;&|#]*)", re.M)

# The options by which launchers pass variables on; for some, in a list with commas.
_OPTIONS = {
    **dict.fromkeys(("docker", "podman", "nerdctl", "singularity", "apptainer"), ("-e", "--env")),
    **dict.fromkeys(("srun", "sbatch", "salloc"), ("--export",)),
    **dict.fromkeys(("mpirun", "mpiexec"), ("-x",)),
}
_TAKE_LISTS = {"singularity", "apptainer", "srun", "sbatch", "salloc"}
_WRAPPER = re.compile(r"(^|[ /])(env|sudo|time|export)( -u \S+| -\S+)*$")


def load_shell(file: TextFile) -> Iterator[Assignment]:
    if mentions := list(_MENTION.finditer(file.text)):
        script = _Script(file)
        yield from filter(None, map(script.assignment, mentions))


class _Script:
    def __init__(self, file: TextFile) -> None:
        self.file, self.text = file, file.text
        self.root = _parser().parse(_for_parsing(file.text)).root_node
        self.allexport = [(match.start(), match[1]) for match in _ALLEXPORT.finditer(file.text)]
        arguments = " ".join(_EXPORT.findall(file.text)).split()
        self.exported = {argument.partition("=")[0] for argument in arguments}

    def assignment(self, mention: re.Match[str]) -> Assignment | None:
        name, name_at, value_at = mention[1], mention.start(), mention.end()
        node = self.root.descendant_for_byte_range(*mention.span(1))
        if node is None or node.parent is None or node.parent.is_error:
            return None
        if node.type == "variable_name" and node.parent.type == "variable_assignment":
            if not self.is_exported(node.parent, name):
                return None
            span = (value_at, node.parent.end_byte)
            value = _word_value(self.text[slice(*span)])
            place = (self.file, name_at, value_at, span)
            return Assignment(name, value, Form.VARIABLE, *place, shlex.quote)

        word = node
        while word.parent and word.parent.type in ("string", "concatenation"):
            word = word.parent
        lead = self.text[word.start_byte : name_at].strip("\"'")
        before = self.words_before(word)
        if not (
            re.match(r"#SBATCH\s+--export[= ]\S*$", lead) or self.passes_on(before, lead, word)
        ):
            return None
        argument = self.text[word.start_byte : word.end_byte]
        if node.type == "comment" or _TAKE_LISTS.intersection(before):
            rest = self.text[value_at : word.end_byte].rstrip("\"'")
            argument = mention[0] + re.split(r",[A-Za-z_]|\s", rest, maxsplit=1)[0]
        value = _word_value(argument)
        return Assignment(
            name, value and value.partition(mention[0])[2], file=self.file, name_at=name_at
        )

    def is_exported(self, assignment: Node, name: str) -> bool:
        parent = assignment.parent
        if parent and parent.type == "declaration_command":
            keyword, *rest = self.words_before(assignment)
            if keyword == "export" or any(re.fullmatch(r"-\w*x\w*", word) for word in rest):
                return "-n" not in rest
        if parent and (command := parent.child_by_field_name("name")) and parent.type == "command":
            # The grammar joins a line of several assignments to the command on the next.
            gap = self.text[assignment.end_byte : command.start_byte]
            if not re.search(r"(?<![\\\r])\r?\n", gap):
                return True
        latest = bisect(self.allexport, (assignment.start_byte, ""))
        return name in self.exported or (latest > 0 and self.allexport[latest - 1][1] == "-")

    def words_before(self, word: Node) -> list[str]:
        """Those of the same command, its own assignments apart."""
        if word.parent is None or word.parent.type not in ("command", "declaration_command"):
            return []
        earlier = word.parent.children[: word.parent.children.index(word)]
        words = (self.text[each.start_byte : each.end_byte] for each in earlier)
        return [each for each in words if not re.match(r"\w+=", each)]

    def passes_on(self, before: list[str], lead: str, word: Node) -> bool:
        """Whether `NAME=value`, after these words and this lead, ends up in an environment."""
        if not before:
            return False
        if before[0] in ("echo", "printf"):
            redirect = re.compile(r""" *>> *"?\$\{?GITHUB_ENV""").match(self.text, word.end_byte)
            return before == ["echo"] and not lead and redirect is not None
        option = lead.partition("=")[0] if lead.startswith("-") else before[-1]
        if any(option in _OPTIONS.get(each, ()) for each in before):
            return True
        return not lead and _WRAPPER.search(" ".join(before[-8:])) is not None


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _for_parsing(text: str) -> bytes:
    """Plain bash with one byte for each character, so that the parser's offsets are ours."""
    text = text.replace("\\\r\n", "\\\n ").replace("\r\n", " \n")
    text = re.sub(r"\$\{\{[^\n}]*\}\}", lambda expression: "$".ljust(len(expression[0]), "_"), text)
    return text.encode("ascii", "replace")


def _word_value(typed: str) -> str | None:
    """`None` if the shell or a template computes it."""
    if literal(typed) is None or re.search(r"^\(|(^|=)~", typed):
        return None
    try:
        return " ".join(shlex.split(typed))
    except ValueError:
        return None


_SUFFIXES = "sh|bash|zsh|ksh|slurm|sbatch|sl|pbs|lsf|job|envrc|bashrc|bash_profile|zshrc"
SHELL = Format(load_shell, rf".*\.({_SUFFIXES})", rb"\b(ba|z|k|da)?sh\b")
