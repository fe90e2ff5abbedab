"""Gets at a script's functions without running its main code.

Main code is what stands under `if __name__ == "__main__":`. In a script that has no such guard it
cannot be told from the rest, so that script is never run.
"""

import ast
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from numbaconf.warming.syntax import AS_A_MODULE, Module

MAIN = "__main__"
NO_GUARD = 'its script has no `if __name__ == "__main__":` to put its main code under'

_TESTS = {f"__name__ == {MAIN!r}", f"{MAIN!r} == __name__"}


class Missing(Exception):
    """There is no such script."""


class Outline(NamedTuple):
    """What is main code in a script, and what is not."""

    main_code: list[range]  # Its line numbers.
    names: set[str]  # Those that the rest of the script binds.


@cache
def outline_of(path: str) -> Outline:
    tree = _parsed(path)
    guards, names = _guards_in(tree), set()
    for node in (inner for each in tree.body if each not in guards for inner in ast.walk(each)):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
    return Outline([range(each.lineno, (each.end_lineno or 0) + 1) for each in guards], names)


def script_as_listed(script: ModuleType, root: Path) -> Module | None:
    """How a list in `root` names the running script, if it can."""
    if not (file := getattr(script, "__file__", None)) or not Path(file).is_file():
        return None
    if script.__spec__ and script.__spec__.name != MAIN:
        return Module(AS_A_MODULE + script.__spec__.name, is_a_script=True)
    path = Path(file).resolve()
    is_inside = path.is_relative_to(root)
    return Module(path.relative_to(root).as_posix(), is_a_script=True) if is_inside else None


def load_script(name: str, root: Path) -> ModuleType | None:
    """Run all but a script's main code, as `__main__`. Returns `None` if it has no guard.

    Under that name it gets the cache entries and the options by module of a real run. Raises
    `Missing`, or whatever the script raises.
    """
    script = ModuleType(MAIN)
    if name.startswith(AS_A_MODULE):
        spec = find_spec(name.removeprefix(AS_A_MODULE))
        if spec is None or spec.origin is None:
            raise Missing
        script.__spec__, script.__package__, path = spec, spec.parent, spec.origin
    else:
        path = str(root / name)
        if not Path(path).is_file():
            raise Missing
        sys.path.insert(0, str(Path(path).parent))
    tree = _parsed(path)
    if not (guards := _guards_in(tree)):
        return None
    for guard in guards:  # Its body stays, since an import there changes other functions' bytecode.
        guard.test = ast.copy_location(ast.Constant(False), guard.test)
    script.__file__, sys.modules[MAIN], sys.argv = path, script, [path]
    exec(compile(tree, path, "exec", dont_inherit=True), vars(script))
    return script


def _parsed(path: str) -> ast.Module:
    return ast.parse(Path(path).read_bytes(), path)


def _guards_in(tree: ast.Module) -> list[ast.If]:
    tests = (each for each in tree.body if isinstance(each, ast.If))
    return [each for each in tests if ast.unparse(each.test) in _TESTS]
