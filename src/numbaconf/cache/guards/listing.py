"""Writes out the LLVM IR that a code generator has emitted, in a form that each process shares.

Names depend on what came before in the function and the module, so they are numbered anew. The
functions, variables and metadata that the instructions refer to are listed after them.
"""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from llvmlite import ir

from numbaconf.cache.guards.builds import SERIAL_NUMBER
from numbaconf.cache.introspection import without_addresses

_TOKEN = re.compile(r'[%@]"[^"]*"|"[^"]*"|!\d+')
_PLACE = re.compile(r", !dbg !\d+")
_SHARED_ARRAYS_NUMBER = re.compile(r"(?<=_cudapy_smem)_\d+")
_LOCAL = ("internal", "private")
_ENVIRONMENT = "_ZN08NumbaEnv"


class Mark:
    """Where a builder's function and module stood before a generator ran."""

    def __init__(self, builder: Any) -> None:
        self._function = function = builder.function
        self._lengths = {block: len(block.instructions) for block in function.blocks}
        self._earlier = {*map(id, function.blocks[0].instructions + builder.block.instructions)}
        self._globals = len(builder.module.globals)
        target = (getattr(builder, "_in_try_block", None) or {}).get("target")
        # What it may use of the function. A scratch function has each in the same position.
        self.landmarks = [builder.block, function.blocks[0], target, *function.args]

    def instructions_since(self) -> Iterator[Any]:
        """The new instructions, after the block that they are in."""
        for block in self._function.blocks:
            if len(block.instructions) != self._lengths.get(block):
                code = [*itertools.dropwhile(self._is_earlier, block.instructions)]
                code = [
                    "earlier code" if self._is_earlier(each) else each
                    for each in code
                    if not _sets_up_try_state(each)
                    and not (self._is_earlier(each) and each is block.terminator)
                ]
                yield from (block, *code) if code or block not in self._lengths else ()

    def values_since(self) -> list[Any]:
        """The new instructions, for code that is emitted later to refer to."""
        return [each for each in self.instructions_since() if isinstance(each, ir.Instruction)]

    def _is_earlier(self, instruction: Any) -> bool:
        return id(instruction) in self._earlier

    def symbols_since(self) -> list[Any]:
        """What has been added to the module that code elsewhere could refer to."""
        new = list(self._function.module.globals.values())[self._globals :]
        return [each for each in new if each.linkage not in _LOCAL]


class Listing:
    """Collects IR as text.

    `given` are the values that the code did not make, which are known by their positions.
    `aliases` has names for the symbols that the caller describes itself.
    """

    def __init__(self, module: Any, given: Sequence[Any], aliases: Mapping[str, str]) -> None:
        self.has_static_variables = False
        self.compiled_symbols: list[str] = []  # The caller must say what each one stands for.
        self._module, self._aliases, self._numbers = module, aliases, itertools.count()
        self._names: dict[tuple[str, str], str] = {}  # By function, or "", and by token.
        self._waiting: deque[tuple[str, Any]] = deque()
        self._constants: dict[str, str] = {}  # Those given that are more than a token.
        for position, reference in ((n, v.get_reference()) for n, v in enumerate(given) if v):
            if reference.startswith("%"):
                self._names.setdefault(("", reference), f'%"given {position}"')
            else:
                self._constants.setdefault(reference, f'%"given {position}"')

    def text(self, things: Iterable[Any], symbols: Iterable[Any]) -> str:
        """List instructions, blocks and values, all that they refer to, and any other `symbols`."""
        lines = [self._renamed(self._with_constants(_line_of(each))) for each in things]
        lines += self._definitions()
        for reference in (each.get_reference() for each in symbols):
            if ("", reference) not in self._names:
                lines += [self._renamed(reference), *self._definitions()]
        return "\n".join(lines)

    def _definitions(self) -> Iterator[str]:
        while self._waiting:
            name, thing = self._waiting.popleft()
            scope = name if isinstance(thing, ir.Function) else ""
            yield name
            yield from (self._renamed(line, scope) for line in self._definition(thing))

    def _with_constants(self, line: str) -> str:
        for reference, name in self._constants.items():
            line = line.replace(reference, name)
        return line

    def _renamed(self, line: str, scope: str = "") -> str:
        def rename(match: re.Match[str]) -> str:
            token = match[0]
            if token.startswith(('"', '%"given ')):
                return token
            key = scope if token[0] == "%" else "", token
            if key not in self._names:
                self._names[key] = self._meet(token)
            return self._names[key]

        return _TOKEN.sub(rename, _PLACE.sub("", line))

    def _meet(self, token: str) -> str:
        """The name for a token that is seen for the first time. Its definition is queued."""
        name = token[2:-1].replace("\\22", '"').replace("\\5c", "\\")
        if token[0] == "@" and name in self._aliases:
            return self._aliases[name]
        number = f"{token[0]}{next(self._numbers)}"
        if token[0] == "!":
            thing = self._module.metadata[int(token[1:])]
        elif token[0] == "%":
            thing = self._module.context.identified_types.get(name)
        else:
            thing = self._module.globals[name]
            if thing.linkage not in _LOCAL:  # The linker goes by its name.
                number += self._linked_name(thing)
        if thing is not None:
            self._waiting.append((number, thing))
        return number

    def _linked_name(self, thing: Any) -> str:
        """A symbol, without the parts that differ between processes if its content is known."""
        name = _SHARED_ARRAYS_NUMBER.sub("", thing.name)
        if _is_defined(thing):
            return without_addresses(SERIAL_NUMBER.sub("", name))
        if SERIAL_NUMBER.search(name):
            self.compiled_symbols.append(name)
        return SERIAL_NUMBER.sub("", name)

    def _definition(self, thing: Any) -> Iterator[str]:
        if isinstance(thing, ir.IdentifiedStructType):
            yield thing.get_declaration()
        elif not isinstance(thing, ir.Function):
            is_a_variable = isinstance(thing, ir.GlobalVariable) and not thing.global_constant
            if is_a_variable and _is_defined(thing) and not thing.name.startswith(_ENVIRONMENT):
                self.has_static_variables = True
            yield _described(thing.descr)
        else:
            yield _described(thing.descr_prototype)
            for block in thing.blocks:
                yield from map(_line_of, (block, *block.instructions))


def _line_of(thing: Any) -> str:
    """An instruction, or any other value as an operand. `str` would stop later changes to it."""
    if isinstance(thing, ir.Instruction):
        return f"{thing.get_reference()} = {_described(thing.descr)}"
    return reference_to(thing)


def reference_to(value: Any) -> str:
    """A value as an instruction would name it, for `Listing.text`."""
    if type(value) in (tuple, list):
        return ", ".join(map(reference_to, value))
    return f"{value.type} {value.get_reference()}" if isinstance(value, ir.Value) else str(value)


def _described(describe: Any) -> str:
    pieces: list[str] = []
    describe(pieces)
    return "".join(pieces).rstrip()


def _is_defined(thing: Any) -> bool:
    return (
        not thing.is_declaration
        if isinstance(thing, ir.Function)
        else thing.initializer is not None
    )


def _sets_up_try_state(thing: Any) -> bool:
    """Numba makes that one slot for a whole function, wherever something first needs it."""
    slot = thing if isinstance(thing, ir.AllocaInstr) else _zeroed_by(thing)
    return isinstance(slot, ir.AllocaInstr) and slot.name.startswith("try_state")


def _zeroed_by(thing: Any) -> Any:
    if not isinstance(thing, ir.StoreInstr):
        return None
    value, slot = thing.operands
    return slot if type(value) is ir.Constant and value == value.type(None) else None
