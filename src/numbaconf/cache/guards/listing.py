"""Writes out the LLVM IR that a code generator has emitted, in a form that each process shares.

Names depend on what came before in the function and the module, so they are numbered anew. The
functions, variables and metadata that the instructions refer to are listed after them.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from llvmlite import ir

from numbaconf.cache.guards.builds import SERIAL_NUMBER
from numbaconf.cache.introspection import without_addresses

_TOKEN = re.compile(r'[%@]"[^"]*"|"[^"]*"|!\d+')
_PLACE = re.compile(r", !dbg !\d+")
_SHARED_ARRAYS_NUMBER = re.compile(r"(?<=_cudapy_smem)_\d+")
_ENVIRONMENT = "_ZN08NumbaEnv"


class Mark:
    """Where a builder's function and module stood before a generator ran."""

    def __init__(self, builder: Any) -> None:
        self._builder, self._block = builder, builder.block
        blocks = builder.function.blocks
        self._lengths = {block: len(block.instructions) for block in blocks}
        self._earlier = {*map(id, blocks[0].instructions), *map(id, self._block.instructions)}
        self._globals = len(builder.module.globals)

    def instructions_since(self) -> list[Any]:
        """The new instructions, with each new block ahead of its own. Allocations come first."""
        allocations: list[Any] = []
        others = []
        for block in self._builder.function.blocks:
            if len(block.instructions) == self._lengths.get(block):
                continue
            others += [block] if block not in self._lengths else []
            for each in (each for each in block.instructions if id(each) not in self._earlier):
                is_setup = each.opname == "alloca" or _clears(each, allocations[-1:])
                (allocations if is_setup else others).append(each)
        return [each for each in (*allocations, *others) if not _sets_up_try_state(each)]

    def definitions_since(self) -> list[Any]:
        """What has been defined in the module that code elsewhere could refer to."""
        new = list(self._builder.module.globals.values())[self._globals :]
        return [each for each in new if _is_defined(each) and each.linkage in ("", "appending")]


class Listing:
    """Collects IR as text. `aliases` has names for the symbols that the caller describes itself."""

    def __init__(self, module: Any, operands: Iterable[Any], aliases: Mapping[str, str]) -> None:
        self.has_static_variables = False
        self.compiled_symbols: list[str] = []  # The caller must say what each one stands for.
        self._module, self._aliases = module, aliases
        self._names: dict[tuple[str, str], str] = {}  # By function, or "", and by token.
        self._waiting: deque[tuple[str, Any]] = deque()
        self._operands = {
            each.get_reference(): f'%"operand {n}"' for n, each in enumerate(operands)
        }

    def text(self, things: Iterable[Any]) -> str:
        """List instructions, blocks and values, and then all that they refer to."""
        lines = [self._renamed(self._with_operands(_line_of(each))) for each in things]
        while self._waiting:
            name, thing = self._waiting.popleft()
            scope = name if isinstance(thing, ir.Function) else ""
            lines += [name, *(self._renamed(line, scope) for line in self._definition(thing))]
        return "\n".join(lines)

    def _with_operands(self, line: str) -> str:
        for reference, name in self._operands.items():
            line = line.replace(reference, name)
        return line

    def _renamed(self, line: str, scope: str = "") -> str:
        def rename(match: re.Match[str]) -> str:
            token = match[0]
            if token.startswith(('"', '%"operand ')):
                return token
            key = scope if token[0] == "%" else "", token
            if key not in self._names:
                self._names[key] = self._meet(token, f"{token[0]}{len(self._names)}")
            return self._names[key]

        return _TOKEN.sub(rename, _PLACE.sub("", line))

    def _meet(self, token: str, number: str) -> str:
        """The name for a token that is seen for the first time. Its definition is queued."""
        name = token[2:-1].replace("\\22", '"').replace("\\5c", "\\")
        if token[0] == "!":
            thing = self._module.metadata[int(token[1:])]
        elif token[0] == "%":
            thing = self._module.context.identified_types.get(name)
        elif name in self._aliases:
            return self._aliases[name]
        else:
            thing = self._module.globals[name]
            if thing.linkage not in ("internal", "private"):  # The linker goes by its name.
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
        elif thing.is_declaration:
            yield str(thing.ftype)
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


def _clears(instruction: Any, allocations: list[Any]) -> bool:
    """Whether an instruction is the store of zero with which Numba follows an allocation."""
    slot = _zeroed_by(instruction)
    return any(slot is each and each.parent is instruction.parent for each in allocations)


def _sets_up_try_state(thing: Any) -> bool:
    """Numba makes that one slot for a whole function, wherever something first needs it."""
    slot = thing if isinstance(thing, ir.AllocaInstr) else _zeroed_by(thing)
    return isinstance(slot, ir.AllocaInstr) and slot.name.startswith("try_state")


def _zeroed_by(thing: Any) -> Any:
    if not isinstance(thing, ir.StoreInstr):
        return None
    value, slot = thing.operands
    return slot if type(value) is ir.Constant and value == value.type(None) else None
