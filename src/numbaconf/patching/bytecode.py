"""Finds the names that a function's bytecode reads from outside itself."""

import dis
from functools import lru_cache
from types import CodeType

_READS = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "global"),
    **dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "variable"),
}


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
        elif each.opname == "IMPORT_FROM":
            module = next(read[1] for read in reversed(reads) if read[0] == "import")
            reads.append(("import", module, each.argval))
        else:
            is_reading = False
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            reads += names_read_by(constant)
    return list(dict.fromkeys(reads))
