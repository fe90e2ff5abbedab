"""Keeps this process's addresses out of machine code, so that another process can load it.

Numba puts the address of a C function, a large array, a jitted function or a jitclass's proxy in a
variable, which the code reads as it runs. Under the cache that variable is outside the code, and
the linker finds it by its symbol. An entry stores whose address each symbol stands for.

A symbol has one meaning for the life of a process. If an entry needs one that has another owner,
as the second closure from one factory does, a copy is loaded in which every symbol is renamed.

The instructions are those of stock Numba, and nothing is patched after a load:

1. `cache.hooks.addresses` matches each address with its owner, which is the constant that is being
   lowered or the type that is being boxed. Any other address is left to Numba.
2. The entry stores a reference to the owner of each variable that LLVM has kept, its callees'
   included. If one variable has no owner, the code is not stored.
3. A load asks each owner for its address now, and defines the symbol before the code is linked.
"""

import ctypes
import hashlib
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from llvmlite import binding as llvm
from numba.core.codegen import CPUCodeLibrary

from numbaconf.cache.errors import Uncacheable, Unusable
from numbaconf.cache.introspection import is_type
from numbaconf.cache.serialize.pickling import Known, is_found_by_name
from numbaconf.cache.speedups.lazy_code import ADDRESS_PREFIX
from numbaconf.patching.symbols import random_start

_SERIAL_NUMBER = re.compile(rb"(?<=v)\d{9,}")  # That of a function, or of one of our symbols.
_KEPT, _EXPORTED = "numbaconf_relocations", "numbaconf_owners"  # Attributes of a library.

Finder = Callable[[Any], Any]  # Gives the address that code holds for an owner.


@dataclass(eq=False, repr=False)
class Relocation:
    """The address that a symbol stands for. Each library that uses it keeps the owner alive."""

    symbol: str
    find: Finder
    owner: Any
    address: int
    construct: str = "an object"  # What the user wrote, and where.

    @property
    def meaning(self) -> tuple[int, int, int]:
        return id(self.find), id(self.owner), self.address


_VARIABLES: dict[str, ctypes.c_void_p] = {}  # Machine code is never unloaded, so these stay.
_BY_SYMBOL: WeakValueDictionary[str, Relocation] = WeakValueDictionary()
_BY_MEANING: WeakValueDictionary[tuple[int, int, int], Relocation] = WeakValueDictionary()
_UNOWNED: dict[str, str] = {}  # The construct behind each variable that is left to Numba.
_COPIES = itertools.count()


def symbol_for(library: Any, find: Finder, owner: Any, address: int, construct: str) -> str:
    """The variable that holds an owner's address, for a library that is being compiled.

    All code shares one for each owner, as it does Numba's, so that LLVM can merge their reads.
    """
    symbol = f"{ADDRESS_PREFIX}.v{random_start():020}.address"
    new = Relocation(symbol, find, owner, address, construct)
    relocation = _BY_MEANING.get(new.meaning) or _define(new)
    vars(library).setdefault(_KEPT, set()).add(relocation)
    return relocation.symbol


def note_unowned(address: int, construct: str) -> None:
    """Remember where an address came from that Numba compiles in, to say why it is not cached."""
    _UNOWNED[f"{ADDRESS_PREFIX}.{address:x}"] = construct


def _define(relocation: Relocation) -> Relocation:
    """Give the linker a symbol, unless it has it with this meaning. Returns the one in force."""
    if known := _BY_SYMBOL.get(relocation.symbol):
        return known
    variable = _VARIABLES[relocation.symbol] = ctypes.c_void_p(relocation.address)
    llvm.add_symbol(relocation.symbol, ctypes.addressof(variable))
    _BY_SYMBOL[relocation.symbol] = relocation
    _BY_MEANING.setdefault(relocation.meaning, relocation)
    return relocation


def _is_taken(relocation: Relocation) -> bool:
    known = _BY_SYMBOL.get(relocation.symbol)
    return known.meaning != relocation.meaning if known else relocation.symbol in _VARIABLES


class Relocations(NamedTuple):
    """The addresses that some code holds, its callees' included, as an entry stores them."""

    symbols: dict[bytes, list[str]]  # By a pickle of the finder and the owner, in their order.
    refusal: str | None  # Why the code cannot be stored. A caller may drop that part of it.

    @classmethod
    def of(cls, library: Any, known: Known) -> "Relocations":
        """Those of a library that has just been compiled, which its callers can now ask for."""
        symbols: dict[bytes, list[str]] = {}
        refusal = None
        is_for_the_cpu = isinstance(library, CPUCodeLibrary)
        for name in symbols_in(library) if is_for_the_cpu and library.has_dynamic_globals else ():
            relocation = _BY_SYMBOL.get(name)
            if relocation and (reference := _reference_to(relocation, known)):
                symbols.setdefault(reference, []).append(name)
            else:
                construct = relocation.construct if relocation else _UNOWNED.get(name, "an object")
                refusal = f"its code holds an address with no known owner, from {construct}"
        symbols = dict(sorted(symbols.items()))
        vars(library)[_EXPORTED] = [_BY_SYMBOL[names[0]] for names in symbols.values()]
        return cls(symbols, refusal)

    def load(self, code: bytes, known: Known, function: Any) -> Any:
        """Define the symbols for this process's owners, and then load the code that needs them."""
        stored, groups = known.loads(code), []
        for reference, names in self.symbols.items():
            find, owner = known.loads(reference)
            if (address := find(owner)) is None:
                raise Unusable("a ctypes function that it uses is null")  # Numba rejects that.
            groups.append([Relocation(name, find, owner, address) for name in names])
        wanted = [each for group in groups for each in group]
        while any(map(_is_taken, wanted)):
            rename = _renamer([*stored.library.symbols.defined, *(each.symbol for each in wanted)])
            stored = known.loads(code := rename(code))
            for each in wanted:
                each.symbol = rename(each.symbol.encode()).decode()
        kept = set(map(_define, wanted))
        result = stored.load(function)
        exported = [_BY_SYMBOL[group[0].symbol] for group in groups]
        vars(result.library).update({_KEPT: kept, _EXPORTED: exported})
        return result


def _reference_to(relocation: Relocation, known: Known) -> bytes | None:
    """How another process finds an owner, if it can. A copy would not do."""
    owner = relocation.owner
    if not (owner in known or is_type(owner) or is_found_by_name(owner)):
        return None
    try:
        return known.dumps((relocation.find, owner))
    except Uncacheable:
        return None


def _renamer(symbols: Iterable[str]) -> Callable[[bytes], bytes]:
    """A function that gives these symbols new serial numbers, wherever they are in some bytes.

    Object code, bitcode and pickles all hold a name as plain text, so one of equal length fits.
    """
    copy, new = next(_COPIES), {}
    for old in _SERIAL_NUMBER.findall(" ".join(symbols).encode()):
        number = int.from_bytes(hashlib.sha256(b"%d %s" % (copy, old)).digest())
        new[old] = str(number).encode()[-len(old) :]
    return lambda data: _SERIAL_NUMBER.sub(lambda found: new.get(found[0], found[0]), data)


def symbols_in(library: Any) -> list[str]:
    """Numba's own list of the variables with an address that a finished library still reads."""
    return sorted({*getattr(library, "_dynamic_globals", ())})


def owners_in(library: Any) -> tuple[Any, ...]:
    """The finders and owners that a caller links in, in an order that the identity fixes."""
    relocations: list[Relocation] = vars(library).get(_EXPORTED, [])
    for each in relocations:
        if each.find(each.owner) != each.address:
            raise Uncacheable(f"it uses {library.name}, which holds an address that has changed")
    return tuple(part for each in relocations for part in (each.find, each.owner))


def definitions_for(library: Any) -> str:
    """LLVM IR that defines a library's variables as Numba would have, for use outside the JIT."""
    names = (name for name in symbols_in(library) if name in _VARIABLES)
    kind = f"i{8 * ctypes.sizeof(ctypes.c_void_p)}"
    return "\n".join(f'@"{n}" = weak global {kind} {_VARIABLES[n].value or 0}' for n in names)
