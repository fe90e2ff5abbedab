"""The places in a Python expression where a name meets a value."""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate

from numbaconf.findings import Impact, Rule
from numbaconf.loaders.assignment import NAME, PROFILE_VARIABLE, Assignment, Form, unsure
from numbaconf.loaders.python.scope import (
    ENVIRONMENT_NAME,
    Environment,
    Scope,
    last_name,
    spelt,
    text_of,
)
from numbaconf.loaders.shapes import FORWARDING_KEY, load_shapes
from numbaconf.loaders.text import TextFile, quoted_like
from numbaconf.schema.kinds import as_written
from numbaconf.schema.modules import PREFIX
from numbaconf.schema.registry import SECTIONS
from numbaconf.schema.setting import Stage

UNSAFE_THREAD_COUNT = Rule(
    "unsafe-thread-count",
    Impact.DOUBT,
    "`set_num_threads` is given the machine's count of CPUs. It raises wherever Numba has fewer "
    "threads: under a scheduler's affinity mask, or with a lower `num_threads`. A part of that "
    "count is zero on one core, which raises too.",
    "import numba, os\nnumba.set_num_threads(os.cpu_count())",
    "import numba\nnumba.set_num_threads(numba.config.NUMBA_NUM_THREADS)",
)

HOLDS_PROSE = re.compile(
    r"(?i)(.*_)?(help|msg|message|reason|description|usage|epilog|doc|expected)_*"
)
_TAKES_PROSE = re.compile(
    r"(?i)print\w*|warn\w*|debug|info\w*|error|critical|exception|log|exit|echo|skip\w*|x?fail"
    r"|assert\w*|\w+(Error|Exception|Warning)|compile|search|match|sub|(starts|ends)with"
)
_SETTER = re.compile(r"(?i)(?!.*(get|read|del|pop|unset)).*(set|put|override|add|with|temp).*env.*")
_STORES = re.compile(r"conf|set|put")  # The second argument of a `get` is only a default.
_OVERRIDE_CONFIG = re.compile(r"numba\.[\w.]*\.override_config")  # From Numba's own test support.
_DEVICE_QUERY = re.compile(
    r"(torch|numba|numba_cuda_mlir)\.cuda\.(is_available|init|detect|list_devices|current_context"
    r"|(current|set|select|get_current)_device|get_device_\w+|to_device)"
    r"|cupy\.cuda\.runtime\.getDevice\w*|jax\.(local_)?(devices|device_count)"
    r"|tensorflow\.config\.(experimental\.)?list_physical_devices"
)
_LOOKUPS = ("os.getenv", "os.environ.get")
_NAME = re.compile(NAME)

_Pairs = list[tuple[ast.expr | None, ast.expr]]
_Children = Iterable[tuple[ast.AST, Environment | None]]  # Each with the environment it goes to.


class Expressions:
    """Collects what the expressions of one file set."""

    def __init__(self, file: TextFile, scope: Scope) -> None:
        self.file, self.scope = file, scope
        self.found: list[Assignment] = []
        self._character_ends: dict[int, list[int]] = {}  # In bytes, for each line beyond ASCII.

    def search(self, root: ast.expr, within: Environment | None = None) -> None:
        stack: list[tuple[ast.AST, Environment | None]] = [(root, within)]
        while stack:
            node, within = stack.pop()
            match node:
                case ast.Name(name, ast.Store()):
                    self.scope.aliases[name] = ""
                case ast.Constant(str()) | ast.JoinedStr():
                    self._command(node)
                case ast.Name() | ast.Constant():
                    pass
                case ast.Compare(left):
                    stack += [(left, None)] if isinstance(left, ast.Call) else []
                case ast.Call():
                    stack += self._call(node, within)
                case ast.Dict(keys, values):
                    stack += self._mapping(list(zip(keys, values, strict=True)), within)
                case ast.DictComp(key, value, [first, *_]) if within:
                    self.scope.draws_from(first.target, first.iter)
                    self.variable(key, value, within)
                    stack += [(value, None), (first, None)]
                case ast.Tuple([key, value]) if within and _is_name(key) and not _is_name(value):
                    self.variable(key, value, within)
                case _:
                    stack += ((child, within) for child in ast.iter_child_nodes(node))

    def variable(self, key: ast.expr, value: ast.expr, within: Environment | None) -> None:
        if within and isinstance(key, ast.Name):
            self._names_in(key)
        if not _is_name(key):
            return
        name, name_at = self._name_and_place(key)
        match value:
            case ast.Call(function, [_, default]) if self.scope.dotted(function) in _LOOKUPS:
                value = default  # It is what most runs will get.
        if within is None:
            self.found.append(unsure(name, text_of(value), self.file, name_at))
            return
        missed = tuple(self.scope.passed.items()) if within is Environment.OURS else ()
        found = Assignment(name, text_of(value), file=self.file, name_at=name_at, missed=missed)
        if within is Environment.OURS and (number := _number(value)) is not None:
            found = found._replace(written=str(number), loaded=number)
        self._add(found, value)

    def attribute(self, name: str, name_at: int, value: ast.expr) -> None:
        if not name.startswith("_"):
            given = value.value if isinstance(value, ast.Constant) else None
            given = int(given) if isinstance(given, bool) else given
            written = str(given) if isinstance(given, int | str) and given != "" else None
            found = Assignment(name, written, Form.ATTRIBUTE, self.file, name_at, loaded=given)
            self._add(found, value)

    def source(self, node: ast.expr | ast.stmt) -> str:
        return self.file.text[slice(*self.span(node))]

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        end = (node.end_lineno or 1, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), self._offset(*end)

    def _names_in(self, keys: ast.expr) -> None:
        """Collect the names that a computed key may stand for, as in a loop over a list of them.

        Each is collected only once.
        """
        strings = self.scope.strings_in(keys)
        for name, name_at in map(self._name_and_place, filter(_is_name, strings)):
            self.found.append(unsure(name, None, self.file, name_at))
        strings.clear()

    def _name_and_place(self, key: ast.expr) -> tuple[str, int]:
        name, (start, end) = text_of(key) or "", self.span(key)
        return name, max(start, self.file.text.find(name, start, end))

    def _add(self, found: Assignment, value: ast.expr) -> None:
        start, end = self.span(value)
        is_simple = found.written is not None and value.lineno == value.end_lineno
        span, quote = (start, end) if is_simple else None, partial(_quote, self.file.text[start])
        self.found.append(found._replace(value_at=start, value_span=span, quote=quote))

    def _mapping(self, pairs: _Pairs, within: Environment | None) -> _Children:
        """Collect the variables among a dictionary's pairs or a call's keywords."""
        if not within and any(not key and self.scope.environment(value) for key, value in pairs):
            within = Environment.ANOTHER
        fields = {spelt(key): value for key, value in pairs if key}
        if "name" in fields and "value" in fields:
            self.variable(fields["name"], fields["value"], within)
        for key, value in pairs:
            if key is None:
                yield value, within
            elif _is_name(key):
                self.variable(key, value, within)
                yield value, None
            elif forwarded := self._forwarded(key, value):
                self.found.append(forwarded)
                yield value, None
            elif not HOLDS_PROSE.fullmatch(spelt(key)):
                self.variable(key, value, within)
                yield key, None
                yield value, Environment.ANOTHER if ENVIRONMENT_NAME.fullmatch(spelt(key)) else None

    def _call(self, node: ast.Call, within: Environment | None) -> _Children:
        dotted, method, arguments = self.scope.dotted(node.func), last_name(node.func), node.args
        files = (last_name(each.value) for each in node.keywords if each.arg == "file")
        if _TAKES_PROSE.fullmatch(method) and all("std" in each for each in files):
            yield from ((each, None) for each in arguments if isinstance(each, ast.Call))
            return
        keywords = [(_as_key(each), each.value) for each in node.keywords]
        if dotted == "numbaconf.override" or method == "numba_config":
            self.found += self._settings(keywords)
            return
        self._note_effect(dotted, node)

        if method in ("update", "setdefault", "set") and isinstance(node.func, ast.Attribute):
            within = self.scope.environment(node.func.value)
        elif method in ("dict", "setitem") and arguments and self.scope.environment(arguments[0]):
            within, arguments = Environment.ANOTHER, arguments[1:]
        elif _SETTER.fullmatch(method):
            within = Environment.OURS if dotted == "os.putenv" else Environment.ANOTHER
        elif method == "fromkeys" and arguments and within:
            self._names_in(arguments[0])
        elif method != "dict":
            within = None
        match arguments:
            case [key, value] if _STORES.match(method) and (found := self._forwarded(key, value)):
                self.found.append(found)
                arguments = [value]
            case [key, value, *_] if within or method == "setdefault":
                self.variable(key, value, within)
            case [owner, ast.Constant(str(name)) as key, value] if method in ("setattr", "object"):
                if self.scope.is_numba_config(owner):
                    self.attribute(name, self.span(key)[0] + 1, value)
        match arguments:
            case [ast.Constant(str(name)) as key, value] if _OVERRIDE_CONFIG.fullmatch(dotted):
                self.attribute(name, self.span(key)[0] + 1, value)
        yield from ((each, within) for each in arguments)
        yield from self._mapping(keywords, within)
        yield node.func, None

    def _note_effect(self, dotted: str, node: ast.Call) -> None:
        """Note a call that starts CUDA, sets the thread count or chooses a profile."""
        keywords = {each.arg: each.value for each in node.keywords}
        if _DEVICE_QUERY.fullmatch(dotted):
            self.scope.passed.setdefault(Stage.CUDA_START, f"the call of {dotted}")
        elif dotted.startswith("numba.") and dotted.endswith(".set_num_threads"):
            for count in filter(self.scope.counts_cpus, [*node.args, *keywords.values()]):
                self._thread_count(count, self.span(node)[0])
        elif dotted == "numbaconf.reload_config":
            self._profiles([*node.args, *(keywords[k] for k in keywords.keys() & {"profile"})])
        elif dotted == "numbaconf.Settings" and "_profile" in keywords:
            self._profiles([keywords["_profile"]])
        elif dotted == "numbaconf.load" and not node.args and keywords.keys() == {"profile"}:
            self._profiles([keywords["profile"]])

    def _thread_count(self, count: ast.expr, call_at: int) -> None:
        if self.scope.may_be_no_cpus(count):
            message = "this count is zero where there is only one core, and set_num_threads raises"
            help = "wrap it in max(1, ...), and start from numba.config.NUMBA_NUM_THREADS"
        else:
            message = "set_num_threads raises if Numba has fewer threads than there are CPUs"
            help = "pass at most numba.config.NUMBA_NUM_THREADS"
        call = unsure("NUMBA_NUM_THREADS", None, self.file, call_at)
        self.found.append(call._replace(flaw=UNSAFE_THREAD_COUNT.found(message, help, call.name)))

    def _profiles(self, arguments: list[ast.expr]) -> None:
        for argument in arguments:
            for each in getattr(argument, "elts", [argument]):
                name_at = self.span(each)[0] + 1
                self.found.append(unsure(PROFILE_VARIABLE, text_of(each), self.file, name_at))

    def _forwarded(self, key: ast.expr, value: ast.expr | None = None) -> Assignment | None:
        """The variable that a key such as `spark.executorEnv.NAME` passes on, if it is one."""
        if not (match := FORWARDING_KEY.fullmatch(text_of(key) or "")):
            return None
        start, end = self.span(key)
        name_at = max(start, self.file.text.find(match[1], start, end))
        return unsure(match[1], text_of(value) if value else None, self.file, name_at)

    def _command(self, string: ast.expr) -> None:
        start, end = self.span(string)
        if forwarded := self._forwarded(string):
            self.found.append(forwarded)
        elif any(self.file.text.find(mark, start, end) > 0 for mark in ("=", "-profile")):
            self.found += load_shapes(self.file, start, end)

    def _settings(self, pairs: _Pairs, section: str = "") -> Iterator[Assignment]:
        """Yield the settings in the keywords of `override()`, or of pytest's marker or fixture."""
        for key, value in pairs:
            if not key or not (name := text_of(key)):
                continue
            if name == "modules" and not section and isinstance(value, ast.Dict):
                yield from self._module_options(value)
            elif section or name not in SECTIONS:
                given = None
                with suppress(ValueError, TypeError):
                    given = ast.literal_eval(value)
                written = None if given is None else as_written(given)
                place = (self.file, self.span(key)[0] + bool(section), self.span(value)[0])
                yield Assignment(name, written, Form.OWN_KEY, *place, section=section, loaded=given)
            elif isinstance(value, ast.Dict):
                yield from self._settings(_pairs(value), name)

    def _module_options(self, modules: ast.Dict) -> Iterator[Assignment]:
        """Each option under `modules=`, at its own line, even beside one that is computed."""
        for key, options in _pairs(modules):
            if key is None:
                continue
            name = text_of(key) or "_"  # A computed name's options can be checked all the same.
            if isinstance(options, ast.Dict):
                for each in self._settings(_pairs(options), section="modules"):
                    yield each._replace(name=f"{PREFIX}{name}.{each.name}", section="")
            elif isinstance(options, ast.Constant) and options.value is not None:
                given, at = {name: options.value}, self.span(key)[0]
                yield Assignment("modules", str(given), Form.OWN_KEY, self.file, at, loaded=given)

    def _offset(self, line: int, utf8_column: int) -> int:
        if self.file.text.isascii():
            return self.file.line_starts[line - 1] + utf8_column
        if line not in self._character_ends:
            text = self.file.line(line)
            widths = () if text.isascii() else (len(c.encode(errors="replace")) for c in text)
            self._character_ends[line] = list(accumulate(widths))
        ends = self._character_ends[line]
        column = bisect_left(ends, utf8_column + 1) if ends else utf8_column
        return self.file.line_starts[line - 1] + column


def _is_name(node: ast.expr) -> bool:
    return _NAME.fullmatch(text_of(node) or "") is not None


def _pairs(node: ast.Dict) -> _Pairs:
    return list(zip(node.keys, node.values, strict=True))


def _number(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
    return None


def _as_key(keyword: ast.keyword) -> ast.expr | None:
    return ast.copy_location(ast.Constant(keyword.arg), keyword) if keyword.arg else None


def _quote(old: str, value: str | int) -> str:
    return quoted_like(old, value) if isinstance(value, str) else str(value)
