"""Finds the names that a function's bytecode reads from outside itself."""

import dis
import re
from functools import lru_cache
from types import CodeType

_READS = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "global"),
    **dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "variable"),
}
# The arguments of a call such as `getattr(a.b, "c", None)`.
_WITH_A_LITERAL = re.compile(
    r"(PUSH_NULL )?LOAD_(FAST|DEREF|GLOBAL)(_BORROW|_CHECK)? (LOAD_ATTR )*LOAD_CONST "
    r"(LOAD_(CONST|SMALL_INT|FAST|DEREF|GLOBAL)(_BORROW|_CHECK)? )?(PRECALL|CALL) "
)


@lru_cache(maxsize=4096)
def names_read_by(code: CodeType) -> list[tuple[str, ...]]:
    """The outer names that code reads or imports, as in ("global", "np", "linalg", "norm")."""
    reads: list[tuple[str, ...]] = []
    is_reading = False
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for position, each in enumerate(instructions):
        if each.opname == "IMPORT_NAME":
            dots = "." * instructions[position - 2].argval  # Those of a relative import.
            reads.append(("import", dots + each.argval))
            is_reading = False
        elif each.opname in _READS:
            reads.append((_READS[each.opname], each.argval))
            is_reading = True
        elif is_reading and each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            reads[-1] += (each.argval,)
        else:
            is_reading = False
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            reads += names_read_by(constant)
    return list(dict.fromkeys(reads))


@lru_cache(maxsize=4096)
def names_only_literals(codes: tuple[CodeType, ...], getter: str) -> bool:
    """Whether code always gives `getattr` or its like a literal. It may wrongly say no."""
    instructions = [each for code in codes for each in dis.get_instructions(code)]
    steps = [f"{each.opname} " for each in instructions]
    return all(
        _WITH_A_LITERAL.match("".join(steps[position + 1 :]))
        for position, each in enumerate(instructions)
        if each.opname in _READS and each.argval == getter
    )
