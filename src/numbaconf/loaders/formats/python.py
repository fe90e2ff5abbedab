"""Python source, parsed and never run."""

import ast
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from numbaconf.loaders.assignment import Assignment
from numbaconf.loaders.format import Format
from numbaconf.loaders.python.expressions import HOLDS_PROSE, Expressions
from numbaconf.loaders.python.own_modules import OwnModules, imported_from
from numbaconf.loaders.python.scope import Scope, last_name
from numbaconf.loaders.text import LINE_BREAK, TextFile
from numbaconf.schema.registry import PREFIXES, find_setting
from numbaconf.schema.setting import Stage

_STARTS_PROCESSES = re.compile(
    r"\b(subprocess\.\w+|Popen|Pool|ProcessPoolExecutor|Process|Parallel|Client|\w+Cluster"
    r"|ray\.init|spawn|os\.(system|exec|spawn)\w*)\(|^[ \t]*!.*python",
    re.MULTILINE,
)
_MAKES_NUMBA_NOTICE = re.compile(r"reload_config|\breload\(|config\.[A-Z_]+ *=[^=]")
_IMPORTS_RELATIVELY = re.compile(r"^[ \t]*from +\.", re.MULTILINE)
_EXPECTS_FAILURE = re.compile(r"(?i)raises|warns|invalid")
_MENTION = re.compile("|".join([*PREFIXES, "numba", "-profile"]))
_WORD = re.compile(r"\w+")
_KEY_OR_KEYWORD = re.compile(rb"""(?:NUMBA|CUDA_)\w{0,99}(?:\\?["']|\s*=)""")
_USES_NUMBA = re.compile(
    rb"config as |_config\(|(config|cfg|conf)(\.\w+\s*=[^=]|, *[\"'])"
    rb"|set_num_threads|numba_?conf|-profile"
)


def load_python(file: TextFile) -> list[Assignment]:
    return Program(file.path, file.text).read(file)


class Program:
    """Follows the statements of one module, or of one notebook's cells, from top to bottom."""

    def __init__(self, path: Path, whole_text: str) -> None:
        self.scope = Scope(follows_cpu_counts="set_num_threads" in whole_text)
        # For each compiler's package, the stages that its import passes.
        self.stages_of_import = {"numba": [Stage.IMPORT]}
        if not _MAKES_NUMBA_NOTICE.search(whole_text):
            self.stages_of_import = {
                "numba": [
                    Stage.IMPORT,
                    Stage.FIRST_DECORATION,
                    Stage.DECORATION,
                    Stage.CUDA_IMPORT,
                ],
                "numba_cuda_mlir": [Stage.MLIR_IMPORT],
            }
        # A variable that is set late may be meant for a child process.
        self.has_children = _STARTS_PROCESSES.search(whole_text) is not None
        self.own_modules = OwnModules(path, _IMPORTS_RELATIVELY.search(whole_text) is None)
        # Following an import reads other files, and is no use below the last variable.
        last_variable = 0 if self.has_children else max(0, whole_text.rfind("NUMBA_"))
        self.lines_to_follow = len(LINE_BREAK.findall(whole_text, 0, last_variable))

    def read(self, file: TextFile) -> list[Assignment]:
        self.expressions = Expressions(file, self.scope)
        self.scope.forget_strings()
        try:
            with warnings.catch_warnings(action="ignore"):
                self.block(ast.parse(file.text.encode(errors="replace").decode()).body)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = min(getattr(error, "lineno", None) or 1, len(file.line_starts))
            message = f"this Python does not parse: {getattr(error, 'msg', type(error).__name__)}"
            raise file.syntax_error(file.line_starts[line - 1], message, "correct it") from None
        self.lines_to_follow -= len(file.line_starts)
        found = sorted(self.expressions.found, key=lambda each: each.name_at)
        return [each._replace(missed=()) for each in found] if self.has_children else found

    def block(self, statements: Iterable[ast.AST]) -> None:
        for statement in statements:
            self.statement(statement)

    def branch(self, statements: Iterable[ast.AST]) -> None:
        """Visit code that may not run, so that an import in it proves nothing afterwards."""
        passed = self.scope.passed.copy()
        self.block(statements)
        self.scope.passed = passed

    def statement(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names):
                for alias in names:
                    package = alias.name.partition(".")[0]
                    bound = alias.name if alias.asname else package
                    self.scope.aliases[alias.asname or package] = bound
                    self.imports(alias.name, [alias.name], node.lineno)
            case ast.ImportFrom(module, names, level):
                package = "." * level + (module or "")
                modules = imported_from(package, [alias.name for alias in names])
                for alias, dotted in zip(names, modules, strict=True):
                    self.scope.aliases[alias.asname or alias.name] = dotted
                self.imports(package if module else modules[0], modules, node.lineno)
            case ast.If():
                self.conditional(node)
            case ast.Try(body, handlers, orelse, finalbody):
                self.branch(handlers)
                self.block([*body, *orelse, *finalbody])
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if self.may_set_something(node):
                    self.function(node)
            case ast.Assign(targets, value):
                self.assignment(targets, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assignment([target], value)
            case ast.AugAssign(target, ast.BitOr(), value):
                self.expressions.search(value, self.scope.environment(target))
            case ast.With([ast.withitem(ast.Call(function)), *_]) if _expects_failure(function):
                pass  # What it holds is wrong on purpose.
            case ast.Raise() | ast.Assert() | ast.Expr(ast.Constant() | ast.JoinedStr()):
                pass  # Messages and docstrings.
            case ast.expr():
                self.expressions.search(node)
            case ast.For(target, source):
                self.scope.draws_from(target, source)
                self.branch(ast.iter_child_nodes(node))
            case ast.match_case() | ast.While():
                self.branch(ast.iter_child_nodes(node))
            case _:
                self.block(ast.iter_child_nodes(node))

    def imports(self, what: str, modules: list[str], line: int) -> None:
        for package, stages in self.stages_of_import.items():
            if stages[0] in self.scope.passed:
                continue
            name = "Numba" if package == "numba" else package
            if what.partition(".")[0] == package:
                where = f"the import of {name}"
            elif line <= self.lines_to_follow + 1 and self.own_modules.lead_to(package, modules):
                where = f"the import of {what[:80]}, which imports {name}"
            else:
                continue
            self.scope.passed |= dict.fromkeys(stages, where)

    def conditional(self, node: ast.If) -> None:
        found, tests_release = self.expressions.found, False
        first, rest = len(found), list[ast.stmt]([node])
        while len(rest) == 1 and isinstance(arm := rest[0], ast.If):  # Each elif nests deeper.
            test = self.expressions.source(arm.test).lower()
            tests_release |= "version" in test or "numba" in test
            self.expressions.search(arm.test)
            self.branch(arm.body)
            rest = arm.orelse
        self.branch(rest)
        if tests_release:
            found[first:] = (each for each in found[first:] if not _is_for_some_releases(each))

    def may_set_something(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        """Whether a function is worth a visit. Even in a file that sets something, few are."""
        text = "\n".join(map(self.expressions.source, [*node.decorator_list, node]))
        return bool(_MENTION.search(text)) or self.scope.knows_any(set(_WORD.findall(text)))

    def function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        scope = self.scope
        aliases, passed = scope.aliases, scope.passed
        # Any other function may be restoring a variable, or preparing one for someone else.
        scope.passed = passed.copy() if node.name == "main" else {}
        found = self.expressions.found
        first = len(found)
        self.block([*node.decorator_list, *node.args.defaults])
        parameters = (each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg))
        scope.aliases = aliases.new_child(dict.fromkeys(parameters, ""))
        self.block(node.body)
        scope.aliases, scope.passed = aliases, passed
        is_test = found[first:] and node.name.startswith("test")
        if is_test and _EXPECTS_FAILURE.search(self.expressions.source(node)):  # Wrong on purpose.
            found[first:] = (each._replace(written=None) for each in found[first:])

    def assignment(self, targets: list[ast.expr], value: ast.expr) -> None:
        expressions, scope, found = self.expressions, self.scope, self.expressions.found
        first = len(found)
        if not HOLDS_PROSE.fullmatch(last_name(targets[0])):
            expressions.search(value, scope.environment(targets[0]))
        for target in targets:
            match target:
                case ast.Name(name):
                    scope.bind(name, value)
                    scope.draws_from(target, value)
                case ast.Subscript(owner, key):
                    expressions.variable(key, value, scope.environment(owner))
                case ast.Attribute(owner, name) if scope.is_numba_config(owner):
                    expressions.attribute(name, expressions.span(target)[1] - len(name), value)
                case ast.Tuple():
                    expressions.search(target)
        if len(targets) > 1:  # A new value would reach them all.
            found[first:] = (each._replace(value_span=None) for each in found[first:])


def _expects_failure(function: ast.expr) -> bool:
    return _EXPECTS_FAILURE.search(last_name(function)) is not None


def _is_for_some_releases(assignment: Assignment) -> bool:
    setting = find_setting(assignment.name)
    return bool(setting and (setting.since or setting.until or setting.unused_by_numba_cuda))


def may_hold_settings(data: bytes) -> bool:
    if (b"NUMBA" in data or b"CUDA_" in data) and _KEY_OR_KEYWORD.search(data):
        return True
    if b"numba" not in data:
        return False
    is_worth_a_search = b"conf" in data or b"set_num_threads" in data or b"-profile" in data
    return is_worth_a_search and _USES_NUMBA.search(data) is not None


PYTHON = Format(load_python, r".*\.pyw?", rb"\bpython", may_hold_settings)
