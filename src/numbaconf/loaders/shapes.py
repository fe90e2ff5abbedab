"""The common shapes of setting a variable, in text that no parser has understood.

This reads Makefiles, batch files and templates, commands inside strings, and any file whose own
parser gives up. It looks only at the surroundings of each name, so all that it finds is unsure.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from numbaconf.loaders.assignment import NAME, PROFILE_VARIABLE, Assignment, unsure
from numbaconf.loaders.text import TextFile

_REACH = 300  # How far to look on either side of a name.

_MENTION = re.compile(NAME)
# What passes a variable on to a container or a worker, which gets it without this prefix.
_PREFIX = r"(?:APPTAINER|SINGULARITY)ENV_|(?i:docker_env_)"
_FORWARDS = re.compile(rf"(?:{_PREFIX})\Z")
# A key that holds a variable's name. The dotted form is Spark's and Dask's.
FORWARDING_KEY = re.compile(rf"(?:{_PREFIX}|[\w.-]*\.\w{{0,20}}[Ee]nv(?:iron)?\.)({NAME})")
_PROFILE_OPTION = re.compile(
    r"(?:--numba-profile|\b(?:numbaconf|config) (?:run|export|get|show|validate|doctor|watch)\b"
    r"(?:(?! -- |--config)[^\n;&|]){0,200}? --profile)"
    r"""(?:=|["']?,? +)["']?(\w[\w.,-]*+)(?![$%{]|[^\n;&|]{0,200}--config)"""
)
_COMMENT = re.compile(
    r"""^\s*@?(#(?!(SBATCH|PBS|BSUB|\$) )|//|::|;|/?\*|<!--|\{\{-? */\*|(?i:rem)\s|%\s|--\s)"""
    r"|\S\s+(#|//)\s"
)
_SPEAKS = re.compile(
    r"(?i)(?<![\w/.-])(\w+\.)?(echo|print\w*|puts|cat\(|log(ger)?|warn\w*|error|info|debug|die"
    r"|message|raise|throw|assert\w*|write-\w+|[ef]?grep|sed|awk)(?=[\s(.])((?!&&)[^;|])*$"
)
_WRITES_A_SCRIPT = re.compile(r"(?i)(>|\btee |Out-File|Add-Content).*(env|rc\b|profile|sh\b)")
# Other variables and placeholders may stand between a keyword and a name.
_NEIGHBOUR = re.compile(
    r"""(?<![\w-])(?![Ee]nv)\w+=(?:"[^"]*"|'[^']*'|\$\([^)]*\)|[^\s"'])*+["']?,?[ \t]+"""
    r"|\$?[{(][\w.]+[})][ \t]+"
)
_OPENER = re.compile(r"^[ \t]*+[%[}].*|^.*(?:[:={[(][ \t]*+\r?$|<<.*)", re.MULTILINE)

_START = r"""(?:^|[;&|({["':!]|\\[nt]|=\s|\b(?:then|do|else|time|sudo|RUN)\s)\s*[@-]?\s*"""
_VALUE = r"""(?P<value>"[^"\n]*"|'[^'\n]*'|(?:(?!\\n)[^\s;&|"'()])*+)"""
_GIVEN = rf"""(?:["'}}][ \t]*|[ \t]*[:?]|[ \t]+)=(?!=)[ \t]*{_VALUE}"""
_GLUED = rf"=(?!=){_VALUE}"
_ENGLISH = (
    r"(?i:is|are|was|has|to|and|or|but|not|if|in|on|for|when|with|as|so|will|would|can|may|must"
    r"|should|does|means|makes|disables|enables|before|instead|set|here|the|environment)\b"
)
_KEYWORD = (
    rf"(?:{_START}(?:export|set|SET|setx|ENV|(?:declare|typeset|local) -\w*x)\s+"
    r"|\b(?:(?:cross-)?env(?: -\S+)*\s+|(?i:environment|env)\s*=\s*)"
    r"|\b(?:vars set|set env \S+)\s+|(?i:set_?env)\([^()]*,\s*"
    r"|\s(?:-[exv]|--?(?:set-?|g|\w+_)?env[\w-]*|--export)[ =](?:\S*,)?"
    rf"""|(?:\b(?i:env)|Env)[:.])["']?|{_START}(?:if |for ).*\bset\s+"?"""
)


class _Shape(NamedTuple):
    before: re.Pattern[str]
    after: re.Pattern[str]
    takes_words: bool  # Whether a value without quotes is text, as in a shell, or an expression.


def _shape(before: str, after: str, takes_words: bool = False) -> _Shape:
    return _Shape(re.compile(rf"(?:{before})\Z"), re.compile(after), takes_words)


_SHAPES = (
    _shape(_KEYWORD, _GLUED, True),  # export NAME=1
    _shape(_KEYWORD, _GIVEN),  # $env:NAME = "1"
    _shape(_START, rf"""{_GLUED}[ \t]+(?!{_ENGLISH})[\w$%./{{"'~\\]""", True),  # NAME=1 command
    _shape(  # "NAME=1"
        r"""["'](?:\w+=[^\s;]*(?:;|\\n))*|^\s*- |echo\s+""",
        rf"""{_GLUED}[ \t]*(?:["'>]|;\w+=|\\n|\r?$)""",
        True,
    ),
    _shape(  # setenv("NAME", "1")
        r"""(?i:set_?env\w*|putenv|env\w*\.setdefault|setEnvironmentVariable|set_var)[ (]\s*["']?"""
        r"""|(?:\.env\(|(?i:env\w*)(?:\(\))?\.(?:set|put)\(|\benvironment[ (])["']"""
        r"""|^spark\.[\w.]*Env\.|(?i:(?:set|new)-item (?:-path )?["']?env:\\?)"""
        rf"|{_START}(?:setx|ENV|set -\w*x\w*)\s+|[($]ENV\{{['\"]?",
        rf"""["']?\}}?(?:\s*[,=](?![=~])|[ \t]+-Value|[ \t](?=[-\w"'$]))\s*{_VALUE}""",
    ),
    _shape(r"""(?i:env\w*)\[["':]""", rf"""["']?\]\s*=(?!=)\s*{_VALUE}"""),  # env["NAME"] = "1"
    _shape(r"""(?:^\s+|[{,]\s*)["']?|^["']""", rf"""["']?[ \t]*(?::|=>)[ \t]+{_VALUE}"""),  # A key.
    _shape(  # name: NAME, value: "1"
        r"""\b(?i:(?:env)?name|key)["']?\s*[:=]\s*["']?""",
        rf"""["']?,?\s+["']?(?i:(?:env)?value(?:From)?)["']?\s*[:=][ \t]*{_VALUE}""",
    ),
    _shape(r"\.setvariable variable=", r"""[^]\n]*\](?P<value>[^\s"']*)""", True),  # Azure's.
    _shape(r'<env\w* name="', r'">(?P<value>[^<]*)', True),  # <env name="NAME">1</env>
)
_BARE = (_shape(r"(?:^|[{,])\s*", _GLUED, True), _shape(r"(?:^|[{,])\s*", _GIVEN))


def load_shapes(file: TextFile, start: int = 0, end: int | None = None) -> Iterator[Assignment]:
    """Search a file, or one stretch of it."""
    search = _Search(file.text[start:end], file.path.name if end is None else "")
    for mention in _MENTION.finditer(search.text):
        if found := search.value_of(mention):
            yield unsure(mention[0], found[0], file, start + mention.start())
    for option in _PROFILE_OPTION.finditer(search.text if "-profile" in search.text else ""):
        if search.code_before(option.start()) is not None:
            yield unsure(PROFILE_VARIABLE, option[1], file, start + option.start(1))


def writes_a_script(redirection: str) -> bool:
    """Whether printed text goes where it will later set variables."""
    return _WRITES_A_SCRIPT.search(redirection[:_REACH]) is not None


class _Search:
    def __init__(self, text: str, file_name: str) -> None:
        self.text, self.file_name = text, file_name

    def value_of(self, mention: re.Match[str]) -> tuple[str | None] | None:
        """The value, if the name is being set there."""
        if (before := self.code_before(mention.start())) is None:
            return None
        before = _FORWARDS.sub("", before)
        if re.search(r"(?<!\\)[nt]\Z|[^\Wnt]\Z|[$%]\Z", before[-2:]):
            return None  # It ends a longer name, or is being expanded.
        after = self.text[mention.end() : mention.end() + _REACH]
        line = after.partition("\n")[0]
        for shape in (*_SHAPES, *_BARE):
            given = shape.after.match(line) or shape.after.match(after)
            if given and shape.before.search(before):
                if shape in _BARE and not self.is_in_an_environment(mention, before):
                    return None
                return (_text(given, shape),)
        return None

    def code_before(self, offset: int) -> str | None:
        """The line up to an offset, or `None` in a comment or a message."""
        before = self.text[max(0, offset - _REACH) : offset].rpartition("\n")[2]
        if _COMMENT.search(before):
            return None
        rest = self.text[offset : offset + _REACH].partition("\n")[0]
        if _SPEAKS.search(before) and not (writes_a_script(rest) or "##vso[" in before):
            return None
        return _NEIGHBOUR.sub("", before)

    def is_in_an_environment(self, mention: re.Match[str], before: str) -> bool:
        """Whether a bare `NAME = value` sets a variable here, and not a project's constant."""
        earlier = self.text[max(0, mention.start() - _REACH) : mention.start()]
        block = bisect(self.openers, (mention.start(), False)) - 1
        return (
            re.search("(?i)env|cron", f"{self.file_name} {before}") is not None
            or earlier.rstrip().endswith("\\")
            or mention[0] in self.exported
            or (block >= 0 and self.openers[block][1])
        )

    @cached_property
    def openers(self) -> list[tuple[int, bool]]:
        """List the offsets where blocks about an environment start (true) and end (false)."""
        changes: list[tuple[int, bool]] = []
        for opener in _OPENER.finditer(self.text):
            is_environment = re.search("(?i)env|variables|mkShell", opener[0]) is not None
            if is_environment != (changes[-1][1] if changes else False):
                changes.append((opener.end(), is_environment))
        return changes

    @cached_property
    def exported(self) -> set[str]:
        lines = re.findall(r"^export[ \t]+([\w \t]+)\r?$", self.text, re.MULTILINE)
        return {name for line in lines for name in line.split()}


def _text(given: re.Match[str], shape: _Shape) -> str | None:
    value = given["value"]
    if re.match(r"""\(|["'][$\w]""", given.string[given.end("value") :]):
        return None  # It goes on.
    if value.startswith(("'", '"')):
        return value[1:-1]
    value = value.rstrip(",")
    is_constant = re.fullmatch(r"(?i)-?\d+|true|false", value)
    return value if shape.takes_words or is_constant else None
