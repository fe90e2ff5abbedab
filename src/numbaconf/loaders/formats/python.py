"""Python source, parsed and never run: writes to os.environ and to numba.config."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator

from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.format import Format, mentions_a_variable
from numbaconf.loaders.text import TextFile
from numbaconf.schema.registry import PREFIXES

_CONFIG_MODULES = ("numba.config", "numba.core.config", "numba.cuda.core.config")
_STARTS_PROCESSES = re.compile(
    r"\b(subprocess\.\w+|Popen|Pool|ProcessPoolExecutor|Process|Parallel|Client|\w+Cluster"
    r"|ray\.init|os\.(system|exec|spawn)\w*)\(|^\s*!.*python",
    re.MULTILINE,
)
_MAKES_NUMBA_NOTICE = re.compile(r"reload_config|\breload\(|config\.[A-Z_]+ *=[^=]")
_KEY_OR_KEYWORD = re.compile(rb"""(?:NUMBA|CUDA_)\w{0,99}(?:["']\s*[]:,]|=)""")
_ATTRIBUTE_WRITE = re.compile(rb"config as |(config|cfg|conf)\.\w+\s*=[^=]")


def load_python(file: TextFile) -> Iterator[Assignment]:
    return Program(file.text).read(file)


class Program(ast.NodeVisitor):
    """Follows one module, or the cells of one notebook, from top to bottom."""

    def __init__(self, whole_text: str) -> None:
        self.aliases = {"os": "os"}
        self.numba_imported = False
        self.reloads = _MAKES_NUMBA_NOTICE.search(whole_text) is not None
        # A variable set below the import may be meant for a child process.
        self.has_children = _STARTS_PROCESSES.search(whole_text) is not None

    def read(self, file: TextFile) -> Iterator[Assignment]:
        self.file = file
        self.found: list[Assignment] = []
        try:
            with warnings.catch_warnings(action="ignore"):
                self.visit(ast.parse(file.text.encode(errors="replace").decode()))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = min(getattr(error, "lineno", None) or 1, len(file.line_starts))
            message = f"this Python does not parse: {getattr(error, 'msg', type(error).__name__)}"
            raise file.syntax_error(file.line_starts[line - 1], message, "correct it") from None
        return iter(self.found)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            self.aliases[alias.asname or package] = alias.name if alias.asname else package
            self.numba_imported |= package == "numba"

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        self.aliases |= {each.asname or each.name: f"{module}.{each.name}" for each in node.names}
        self.numba_imported |= module.partition(".")[0] == "numba"

    def visit_If(self, node: ast.If) -> None:
        self.branch(node.body)
        self.branch(node.orelse)

    def visit_match_case(self, node: ast.match_case) -> None:
        self.branch(node.body)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.aliases.pop(node.id, None)

    def visit_Try(self, node: ast.Try) -> None:
        self.branch(node.handlers)
        for statement in (*node.body, *node.orelse, *node.finalbody):
            self.visit(statement)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        outer = self.aliases.copy()
        for parameter in ast.walk(node.args):
            self.aliases.pop(getattr(parameter, "arg", ""), None)
        # Any other function may be restoring a variable, or preparing one for someone else.
        imported = self.numba_imported
        self.numba_imported &= node.name == "main"
        self.branch(node.body)
        self.aliases, self.numba_imported = outer, imported

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Assign(self, node: ast.Assign) -> None:
        for target in node.targets:
            match target:
                case ast.Name(name):
                    self.aliases[name] = self.dotted(node.value)
                case ast.Subscript(owner, key) if self.dotted(owner) == "os.environ":
                    self.variable(key, node.value)
                case ast.Attribute(owner, name) if self.dotted(owner) in _CONFIG_MODULES:
                    self.attribute(target, name)
                case _:
                    self.visit(target)
        self.visit(node.value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if self.dotted(node.target) == "os.environ":
            self.variables(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        match self.dotted(node.func), node.args:
            case "os.environ.setdefault" | "os.putenv", [key, value]:
                self.variable(key, value)
            case "os.environ.update", mappings:
                for mapping in (*mappings, node):
                    self.variables(mapping)
        self.generic_visit(node)

    def branch(self, statements: Iterable[ast.AST]) -> None:
        """Visit code that may not run, so that an import in it proves nothing afterwards."""
        imported = self.numba_imported
        for statement in statements:
            self.visit(statement)
        self.numba_imported = imported

    def variables(self, mapping: ast.expr) -> None:
        if isinstance(mapping, ast.Dict):
            for key, value in zip(mapping.keys, mapping.values, strict=True):
                self.variable(key, value)
        elif isinstance(mapping, ast.Call):
            for keyword in mapping.keywords:
                self.variable(ast.copy_location(ast.Constant(keyword.arg), keyword), keyword.value)

    def variable(self, key: ast.expr | None, value: ast.expr) -> None:
        name = _text(key)
        if key and name and name.startswith(PREFIXES):
            start = self.offset(key.lineno, key.col_offset)
            self.found.append(
                Assignment(
                    name,
                    _text(value),
                    file=self.file,
                    name_at=max(start, self.file.text.find(name, start)),
                    value_at=self.offset(value.lineno, value.col_offset),
                    after_import=self.numba_imported and not self.has_children,
                    reloaded=self.reloads,
                )
            )

    def attribute(self, node: ast.expr, name: str) -> None:
        if not name.startswith("_"):
            end = self.offset(node.end_lineno or 1, node.end_col_offset or 0)
            self.found.append(Assignment(name, None, Form.ATTRIBUTE, self.file, end - len(name)))

    def dotted(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return self.aliases.get(name, "")
            case ast.Attribute(owner, name):
                return f"{self.dotted(owner)}.{name}"
        return ""

    def offset(self, line: int, utf8_column: int) -> int:
        head = self.file.lines[line - 1].encode(errors="replace")[:utf8_column]
        return self.file.line_starts[line - 1] + len(head.decode())


def _text(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def may_write_attributes(data: bytes) -> bool:
    return b"numba" in data and b"config" in data and bool(_ATTRIBUTE_WRITE.search(data))


def _may_hold_settings(data: bytes) -> bool:
    may_write = mentions_a_variable(data) and (b"environ" in data or b"putenv" in data)
    return bool(may_write and _KEY_OR_KEYWORD.search(data)) or may_write_attributes(data)


PYTHON = Format(load_python, r".*\.py", rb"\bpython", _may_hold_settings)
