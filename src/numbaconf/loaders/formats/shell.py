"""Shell and Slurm scripts: what is exported, or put in a command's environment."""

from __future__ import annotations

import re
import shlex
from bisect import bisect
from collections.abc import Iterator
from functools import cache, partial
from typing import TYPE_CHECKING

from numbaconf.findings import Impact, Rule
from numbaconf.loaders.assignment import NAME, Assignment, Form, Garbled, literal, unsure
from numbaconf.loaders.format import Format, format_by_name
from numbaconf.loaders.shapes import load_shapes, writes_a_script
from numbaconf.loaders.snippets import embedded
from numbaconf.loaders.text import TextFile, refusal
from numbaconf.schema.registry import SETTINGS

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

LOST_BACKSLASH = Rule(
    "lost-backslash",
    Impact.DOUBT,
    "A variable stands in front of a command, but a broken line keeps it from that command.",
    "CUDA_VISIBLE_DEVICES=0 \\\nRANKS=2\npython train.py",
    "CUDA_VISIBLE_DEVICES=0 \\\nRANKS=2 \\\npython train.py",
)

_MAX_PIPES = 3000

_SETS = re.compile(rf"({NAME})=")
_SETS_DEFAULT = re.compile(rf"\$\{{({NAME}):?=.*")
_STATEMENT = r"(?:^|[;&]|\bthen|\bdo)[ \t]*"
_ALLEXPORT = re.compile(rf"{_STATEMENT}set(?: +-\w+)*? +([-+])(?:[b-z]*a|o allexport)", re.M)
_EXPORT = re.compile(rf"{_STATEMENT}export +((?:\\\n|[^\n;&|#])*)", re.M)
_GAP = re.compile(r"(?:[ \t]|\\\n)*+")
_LINE_END = re.compile(r"[\n#]|\\[ \t]+[\n#]")  # A space after a backslash undoes it.
_DIRECTIVE = re.compile(r"""#SBATCH\s[^#]*?--export[= ] *((?:"[^"]*"|'[^']*'|\S)+)""")
_WRITTEN_FILE = re.compile(r"""(?:>|\btee(?: -a)? ) *["']?(?!/dev/)(?:\S*/)?([\w.-]+)["']?(?!\S)""")

# The options by which launchers pass variables on.
_OPTIONS = {
    **dict.fromkeys(("docker", "podman", "nerdctl", "singularity", "apptainer"), ("-e", "--env")),
    **dict.fromkeys(("srun", "sbatch", "salloc"), ("--export",)),
    **dict.fromkeys(("mpirun", "mpiexec"), ("-x",)),
}
_TAKE_LISTS = {"singularity", "apptainer"}
_WRAPPER = re.compile(r"(^|[ /])(env|sudo|time|export)( -u \S+| -\S+)*$")


def load_shell(file: TextFile) -> Iterator[Assignment]:
    """Parse a script for assignments, and then search what is left for their common shapes.

    The search finds those inside strings, and those in the syntax of other shells.
    """
    rest, found = file.text, {}
    if _SETS.search(file.text) or _SETS_DEFAULT.search(file.text):
        script = _Script(file)
        found = {each.name_at: each for each in script.assignments()}
        rest = script.unexplained.decode()
    for each in load_shapes(TextFile(file.path, rest), 0, len(rest)):
        found.setdefault(each.name_at, each._replace(file=file))
    return (found[offset] for offset in sorted(found))


def unquoted(word: str, escape: str = "\\") -> str:
    """A word without its quotes and escapes."""
    mark = re.escape(escape)

    def content(piece: re.Match[str]) -> str:
        single, double, escaped = piece.groups("")
        return single + re.sub(rf'{mark}(?:\r?\n|(["$`{mark}]))', r"\1", double) + escaped

    return re.sub(rf"""'([^']*)'|"((?:{mark}[\s\S]|[^"])*+)"?|{mark}(?:\r?\n|(.))""", content, word)


class _Script:
    def __init__(self, file: TextFile) -> None:
        self.file = file
        source = _for_parsing(file.text)
        self.root, self.text = _parse(source, file), source.decode()
        self.unexplained = bytearray(source)
        self.allexport = [(match.start(), match[1]) for match in _ALLEXPORT.finditer(self.text)]
        arguments = " ".join(_EXPORT.findall(self.text)).split()
        self.exported = {argument.partition("=")[0] for argument in arguments}
        self.expanded = set(re.findall(rf"\$\{{?({NAME})", self.text))

    def assignments(self) -> Iterator[Assignment]:
        undeclared: dict[int, int] = {}  # Where each starts and ends.
        stack = [(self.root, "")]  # With where the node's output goes.
        while stack:
            node, output = stack.pop()
            children = node.children
            match node.type:
                case "comment" if directive := _DIRECTIVE.match(self.text, *node.byte_range):
                    yield from self.passed_on(*directive.span(1), "#SBATCH")
                    self.explain(*node.byte_range)
                case "redirected_statement" | "pipeline":
                    last = children[-1].start_byte
                    output = self.text[children[0].end_byte : last + 200][:400].partition("\n")[0]
                    output = self.text[node.start_byte : children[0].end_byte][-40:] + output
                case "command":
                    yield from self.command(node, children, output)
                case "heredoc_body" if re.search(r"\bcat\b", output):
                    if not (writes_a_script(output) or _writes_a_scanned_file(output)):
                        self.explain(*node.byte_range)
                case "declaration_command" if self.exports(children):
                    yield from filter(None, (self.given(*each.byte_range) for each in children))
                case "expansion" if default := _SETS_DEFAULT.fullmatch(self.text, *node.byte_range):
                    if default[1] in self.exported:
                        yield unsure(default[1], unquoted(default[0]), self.file, default.start(1))
                case "variable_assignment":
                    undeclared[node.start_byte] = node.end_byte
            stack += ((child, output) for child in children)
        yield from self.before_commands(undeclared)

    def exports(self, words: list[Node]) -> bool:
        keyword, *flags = (self.typed(each) for each in words if "assignment" not in each.type)
        is_export = keyword == "export" or any(re.fullmatch(r"-\w*x\w*", each) for each in flags)
        return is_export and "-n" not in flags

    def before_commands(self, spans: dict[int, int]) -> Iterator[Assignment]:
        """The `NAME=value` words that reach a command's environment.

        The text decides, since the grammar joins a line of assignments to the next command.
        """
        run_ends: dict[int, int] = {}  # What follows the run of assignments that starts here.
        for start in sorted(spans, reverse=True):
            gap = _GAP.match(self.text, spans[start])
            following = gap.end() if gap else spans[start]
            end = run_ends[start] = run_ends.get(following, following)
            if self.text[start - 1 : start] == ":" or not (each := self.given(start, spans[start])):
                continue  # PowerShell's $env:NAME is left to the shapes.
            ends_line = _LINE_END.match(self.text, end)
            latest = bisect(self.allexport, (start, ""))
            if (
                not (ends_line or self.text[end : end + 1] in ";&|)")
                or each.name in self.exported
                or (latest > 0 and self.allexport[latest - 1][1] == "-")
            ):
                yield each
            elif ends_line and each.name not in self.expanded and self.is_broken(start, end):
                message = f"{each.name} reaches no command, since nothing joins its line to one"
                help = "end each line above the command with a backslash, or export the variable"
                flaw = LOST_BACKSLASH.found(message, help, each.name)
                lost = unsure(each.name, None, self.file, start)
                yield lost._replace(flaw=flaw) if each.name in SETTINGS else lost

    def is_broken(self, start: int, end: int) -> bool:
        """Whether a backslash continues one of these lines, the line above or the line below."""
        around = self.text[max(0, start - 80) : start].rstrip(" \t")[-2:]
        around += self.text[start : min(end, start + 400)]
        around += "\n".join(self.text[end : end + 400].split("\n")[:2]) + "\n"
        return re.search(r"\\[ \t]*[\n#]", around) is not None

    def command(self, node: Node, children: list[Node], output: str) -> Iterator[Assignment]:
        words = [each for each in children if each.type != "variable_assignment"]
        if words and self.typed(words[0]) in ("echo", "printf") and not node.has_error:
            if "GITHUB_ENV" in output:
                for word in words[1:]:
                    if "\\n" not in self.typed(word):
                        yield from self.passed_on(*word.byte_range, "echo")
            elif not writes_a_script(output):
                self.explain(words[0].start_byte, node.end_byte)
            return
        launcher, options, earlier = "", set[str](), [""]
        for word in words:
            typed = self.typed(word)
            option = typed.partition("=")[0] if typed.startswith("-") else earlier[-1]
            if option in options and "=" in typed:
                start = word.start_byte + (len(option) + 1 if typed.startswith("-") else 0)
                yield from self.passed_on(start, word.end_byte, launcher, option)
            elif _SETS.match(typed.lstrip("\"'")) and _WRAPPER.search(" ".join(earlier[-8:])):
                yield from self.passed_on(*word.byte_range, "env")
            if typed in _OPTIONS:
                launcher = typed
                options.update(_OPTIONS[typed])
            if not re.match(r"\w+=", typed):
                earlier.append(typed[-80:])

    def passed_on(self, start: int, end: int, by: str, option: str = "") -> Iterator[Assignment]:
        """Yield the variables that one argument passes on, as that of `docker run -e` does."""
        is_slurm = by == "#SBATCH" or option == "--export"
        if not (is_slurm or by in _TAKE_LISTS) and (whole := self.given(start, end)):
            yield whole
        elif _SETS.search(self.text, start, end):
            argument = unquoted(self.file.text[start:end])
            load = partial(_items, is_slurm or by in _TAKE_LISTS, is_slurm, by != "#SBATCH")
            yield from embedded(load, argument, self.file, start, end)
            self.explain(start, end)

    def given(self, start: int, end: int) -> Assignment | None:
        """Read a word of the form `NAME=value`, or return `None` for any other word."""
        if not (head := _SETS.match(self.text, start, end)):
            return None
        self.explain(*head.span())
        typed = self.file.text[head.end() : end]
        is_computed = re.search(r"^\(|(^|[:-])~", typed)
        place = (self.file, start, head.end(), (head.end(), end))
        written = None if is_computed else literal(unquoted(typed))
        return Assignment(head[1], written, Form.VARIABLE, *place, shlex.quote)

    def explain(self, start: int, end: int) -> None:
        """Mark a stretch of text as understood, so that the search for shapes passes over it."""
        self.unexplained[start:end] = b"x" * (end - start)

    def typed(self, node: Node) -> str:
        """Return the start of a word's text, which is enough to recognise it."""
        return self.text[node.start_byte : min(node.end_byte, node.start_byte + 200)]


def _writes_a_scanned_file(redirection: str) -> bool:
    """Whether output goes to a file that the scan would read, such as a systemd unit."""
    return any(format_by_name(name) for name in _WRITTEN_FILE.findall(redirection))


def _items(is_list: bool, is_slurm: bool, expands: bool, word: TextFile) -> Iterator[Assignment]:
    """Yield the assignments in a word that is `NAME=value`, or a list of those with commas."""
    item = rf"(?:^|,)({NAME})=((?:(?!,[A-Za-z_]\w*+(?:[=,]|$)).)*)"
    for match in re.finditer(item if is_list else rf"(?s)^({NAME})=(.*)", word.text):
        name, value, garbled = match[1], match[2], None
        written = None if re.search("['\"]|^~", value) else literal(value)
        if not expands and "$" in value:
            because = "nothing expands a variable in an #SBATCH line"
            written, garbled = value, Garbled(value, because, "export it in the script's body")
        elif is_slurm and "," in value:
            because, help = "Slurm splits --export at commas", "export it in the script's body"
            garbled = Garbled(value.partition(",")[0], because, help)
        place = (word, match.start(1), None, None if is_list else match.span(2))
        yield Assignment(name, written, Form.VARIABLE, *place, shlex.quote, garbled=garbled)


def _parse(source: bytes, file: TextFile) -> Node:
    """Parse a script, or raise `ConfigError` if that would take too long.

    The parser's time grows with the square of a pipeline's length, and of a stretch of errors.
    """
    reads = iter(range(2000 + len(source) // 4))

    def read(offset: int, point: object) -> bytes:
        return b"" if next(reads, None) is None else source[offset : offset + 256]

    if source.count(b"|") - 2 * source.count(b"||") > _MAX_PIPES:
        raise refusal(file.path, f"the script has over {_MAX_PIPES:,} pipes", "split it")
    if (parser := _parser()) is None:
        message = "the parser for shell code is not installed; pip install 'numbaconf[shell]'"
        raise refusal(file.path, message, "it may need a C compiler")
    root = parser.parse(read).root_node
    if next(reads, None) is None:
        raise file.syntax_error(0, "this does not parse as a shell script", "correct it")
    return root


@cache
def _parser() -> Parser | None:
    """Make a parser for bash, or return `None` if the optional tree-sitter is not installed."""
    try:
        import tree_sitter_bash
        from tree_sitter import Language, Parser
    except ImportError:
        return None
    return Parser(Language(tree_sitter_bash.language()))


def _for_parsing(text: str) -> bytes:
    """Plain bash with one byte for each character, so that the parser's offsets are ours."""
    text = text.replace("\\\r\n", "\\\n ").replace("\r\n", " \n")
    placeholder = r"\$?\{\{[^\n{}]*\}\}|<[A-Za-z][\w ./-]{0,80}(?<! )>"
    text = re.sub(placeholder, lambda match: "$".ljust(len(match[0]), "_"), text)
    return re.sub(r"[^\0-\x7f]", "x", text).encode()


_SUFFIXES = "sh|bash|zsh|ksh|slurm|sbatch|sl|pbs|lsf|job|envrc|bashrc|bash_profile|zshrc"
SHELL = Format(load_shell, rf".*\.({_SUFFIXES})", rb"\b(ba|z|k|da)?sh\b")
