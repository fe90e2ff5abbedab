"""What the names in Python code stand for, as far as imports and plain assignments show."""

import ast
import re
from collections import ChainMap
from enum import Enum, auto

from numbaconf.schema.setting import Stage

ENVIRONMENT_NAME = re.compile(r"(?i)(.*[._])?env(iron(ment)?)?(s|_?var(iable)?s)?(\.copy)?")

_CONFIG_MODULE = re.compile(r"numba(\.cuda)?(\.core)?\.config")
_CPU_COUNT = re.compile(r"(os|multiprocessing|psutil)\.(\w*cpu_count|sched_getaffinity)")
_PART_OF_THE_CPUS = "os.part_of_cpu_count"  # No real name, but one that _CPU_COUNT matches.


class Environment(Enum):
    """Which environment a mapping in the code stands for."""

    OURS = auto()  # os.environ itself.
    ANOTHER = auto()  # A copy, or a mapping that is called an environment.


class Scope:
    def __init__(self, follows_cpu_counts: bool) -> None:
        self.aliases = ChainMap({"os": "os"})
        self.passed: dict[Stage, str] = {}  # The stages that have surely passed, and where.
        self._strings: dict[str, list[ast.expr]] = {}
        self._follows_cpu_counts = follows_cpu_counts

    def strings_in(self, node: ast.expr) -> list[ast.expr]:
        """The literals that a name, or a list, may hold."""
        if isinstance(node, ast.Name):
            return self._strings.get(node.id, [])
        return list(node.elts) if isinstance(node, ast.List | ast.Tuple | ast.Set) else [node]

    def knows_any(self, names: set[str]) -> bool:
        """Whether one of these names may hold a string, or stand for something of Numba's."""
        strings = (each for name in names & self._strings.keys() for each in self._strings[name])
        aliases = (each[name] for each in self.aliases.maps for name in names & each.keys())
        return any(map(text_of, strings)) or any(each.startswith("numba") for each in aliases)

    def forget_strings(self) -> None:
        """Forget the string literals, whose positions mean nothing in a notebook's next cell."""
        self._strings.clear()

    def draws_from(self, target: ast.expr, source: ast.expr) -> None:
        """Note that a name is given a value, or each of its items in turn."""
        if isinstance(target, ast.Name):
            self._strings[target.id] = self.strings_in(source)

    def bind(self, name: str, value: ast.expr) -> None:
        if self.counts_cpus(value):
            self.aliases[name] = _PART_OF_THE_CPUS if self.may_be_no_cpus(value) else "os.cpu_count"
        elif isinstance(value, ast.Call) and last_name(value.func) in ("copy", "deepcopy", "dict"):
            is_copy = self.environment(value.args[0] if value.args else value.func)
            self.aliases[name] = "env" if is_copy else ""
        else:
            self.aliases[name] = self.dotted(value)

    def dotted(self, node: ast.expr) -> str:
        """Return the full name of something imported, or empty text for anything else."""
        first, dot, rest = spelt(node).partition(".")
        known = "" if isinstance(node, ast.Constant) else self.aliases.get(first, "")
        return known and f"{known}{dot}{rest}"[:200]

    def environment(self, node: ast.expr) -> Environment | None:
        if (dotted := self.dotted(node)) == "os.environ":
            return Environment.OURS
        names = (dotted, spelt(node.slice if isinstance(node, ast.Subscript) else node))
        return Environment.ANOTHER if any(map(ENVIRONMENT_NAME.fullmatch, names)) else None

    def is_numba_config(self, node: ast.expr) -> bool:
        return _CONFIG_MODULE.fullmatch(self.dotted(node)) is not None

    def counts_cpus(self, node: ast.expr) -> bool:
        """Whether it may come to the number of CPUs, with no regard to Numba's own limit."""
        if not self._follows_cpu_counts:
            return False
        parts = [each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute)]
        is_limited = any(re.search("NUMBA_|get_num_threads", last_name(each)) for each in parts)
        return not is_limited and any(_CPU_COUNT.fullmatch(self.dotted(each)) for each in parts)

    def may_be_no_cpus(self, node: ast.expr) -> bool:
        """Whether it divides or lowers the number of CPUs, with nothing to keep it above zero."""
        match node:
            case ast.Call(ast.Name("int" | "round"), [inner]):
                return self.may_be_no_cpus(inner)
            case ast.BinOp(left, ast.FloorDiv() | ast.Div() | ast.Sub() | ast.RShift()):
                return self.counts_cpus(left)
        return self.dotted(node) == _PART_OF_THE_CPUS


def text_of(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def spelt(node: ast.expr) -> str:
    """Return a dotted name or a string as it is written. Of a very long one, only the end."""
    names: list[str] = []
    while isinstance(node, ast.Attribute) and len(names) < 8:
        names.append(node.attr)
        node = node.value
    first = node.id if isinstance(node, ast.Name) else "" if names else text_of(node) or ""
    return ".".join([first, *reversed(names)])[-100:]


def last_name(node: ast.expr) -> str:
    return spelt(node).rpartition(".")[2]
