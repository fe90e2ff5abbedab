"""Puts a library's machine code into the process only when Python first needs it.

Numba emits machine code for every function that it compiles, though callers link only the bitcode.
A caller then runs its own copy of a callee. That gives the same bits, unless the callee has
`fastmath`, so such a one is emitted before any caller uses it, as in Numba.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from llvmlite.binding import Linkage
from numba import _helperlib
from numba.core import config
from numba.core.codegen import RuntimeLinker
from numba.core.compiler_lock import global_compiler_lock

from numbaconf.cache.speedups.waste import SCHEDULER, as_one_use_of_llvm

ADDRESS_PREFIX = "numba.dynamic.globals"  # Starts the name of a variable that holds an address.
# No program gives these another address, so code that needs them can be linked at any time.
_FIXED_PREFIXES = ("llvm.", "numba_", "NRT_", "nrt_", "Py", "_Py", ADDRESS_PREFIX)
_FIXED = {*vars(_helperlib)["c_helpers"], "free", "malloc", "memcmp", "printf", "snprintf"}
_FIXED |= {"get_num_threads", "get_thread_id"}
_WATCH_LLVM = ("DUMP_OPTIMIZED", "DUMP_ASSEMBLY", "LLVM_PASS_TIMINGS")

_OWNERS: WeakValueDictionary[str, Any] = WeakValueDictionary()  # Libraries, by their functions.
_ENVIRONMENTS: WeakValueDictionary[str, Any] = WeakValueDictionary()  # By their symbols.


class Symbols(NamedTuple):
    """The names in a library."""

    own: list[str]  # The functions that it was made for.
    defined: list[str]  # Those, its variables, and its copies of its callees.
    declared: list[str]

    @classmethod
    def of(cls, module: Any) -> "Symbols":
        symbols = cls([], [], [])
        for each in (*module.functions, *module.global_variables):
            if each.is_declaration:
                symbols.declared.append(each.name)
            elif (linkage := each.linkage) not in (Linkage.internal, Linkage.private):
                symbols.defined.append(each.name)
                symbols.own.extend([each.name] if linkage == Linkage.external else [])
        return symbols

    @property
    def can_wait(self) -> bool:
        """Whether the code would be the same if it were put into the process later."""
        is_fixed = (name.startswith(_FIXED_PREFIXES) or name in _FIXED for name in self.declared)
        return all(is_fixed) and not any(n.startswith(ADDRESS_PREFIX) for n in self.defined)


@dataclass(eq=False, repr=False)
class Code:
    """What we know of a library's machine code."""

    symbols: Symbols = field(default_factory=lambda: Symbols([], [], []))
    has_fastmath: bool = False
    # Code keeps its globals for good. At exit, Python finalises those only if their module is alive.
    module: ModuleType | None = None
    put: Callable[[], None] | None = None  # Puts it into the engine, until that is done.
    listeners: list[Callable[[], None]] = field(default_factory=list)  # Are told when it is.


def code_of(library: Any) -> Code:
    if "numbaconf_code" not in vars(library):
        library.numbaconf_code = Code()
    return library.numbaconf_code  # type: ignore[no-any-return]


def promise(library: Any, symbols: Symbols, put: Callable[[], None], may_wait: bool) -> None:
    """Take on a finished library, and put its code into the engine now only if that must be."""
    code = code_of(library)
    code.symbols, code.put = symbols, put
    # Numba's own cache refuses code by this list, which Numba would make only as it emits.
    names = (*symbols.defined, *symbols.declared)
    library._dynamic_globals = [each for each in names if each.startswith(ADDRESS_PREFIX)]
    _OWNERS.update(dict.fromkeys(symbols.own, library))
    is_awaited = not library.codegen._rtlinker._unresolved.keys().isdisjoint(symbols.own)
    if is_awaited or not (may_wait and symbols.can_wait):  # The first is by a recursive callee.
        emit(library)


def is_promised(symbol: str) -> bool:
    return symbol in _OWNERS or symbol in _ENVIRONMENTS


def emit(library: Any) -> None:
    """See that a library's machine code is in the engine."""
    code = code_of(library)
    with global_compiler_lock._lock:
        if code.put is None:
            return
        copied = (each for each in _owners(code.symbols.defined) if code_of(each).has_fastmath)
        # The engine gives every caller the first code that it has had for a symbol.
        needed = [name.removeprefix(RuntimeLinker.PREFIX) for name in code.symbols.declared]
        if needed != code.symbols.declared:  # Numba looks this up halfway through a recursion's.
            needed.append("nrt_unresolved_abort")
        for owner in (*_owners(needed), *copied):
            if owner is not library:
                emit(owner)
        as_one_use_of_llvm(code.put)
        for name in code.symbols.defined:
            if environment := _ENVIRONMENTS.get(name):
                library.codegen.set_env(name, environment)
        code.put = None
        while code.listeners:
            code.listeners.pop()()


def _owners(symbols: Iterable[str]) -> list[Any]:
    return list(filter(None, map(_OWNERS.get, symbols)))


def put_module(library: Any) -> None:
    """Emit machine code from a library's module. After an interrupt, it may be tried again."""
    if library._final_module._owned:
        library._finalize_specific()
    else:
        library._finalize_final_module()


# The hooks


def finalize(is_on: Callable[[], bool], original: Any, library: Any) -> None:
    """A library has been optimised, and Numba is about to emit it."""
    if library._finalized:  # This is `put_module`.
        return original(library)  # type: ignore[no-any-return]
    code = code_of(library)
    if library.name != SCHEDULER:
        code.has_fastmath |= any(code_of(it).has_fastmath for it in library._linking_libraries)
    may_wait = is_on() and not any(getattr(config, name) for name in _WATCH_LLVM)
    library._finalized = True
    promise(library, Symbols.of(library._final_module), lambda: put_module(library), may_wait)
    return None


def note_fastmath(original: Any, context: Any, module: Any, library: Any) -> None:
    code_of(library).has_fastmath |= bool(context.fastmath)
    original(context, module, library)


def module_for_linking(original: Any, library: Any) -> Any:
    """A caller is about to link a library. Emitting changes the module, so the order counts."""
    library._ensure_finalized()
    if code_of(library).has_fastmath and library._shared_module is None:
        emit(library)
    return as_one_use_of_llvm(original, library)


def with_code(original: Any, library: Any, *symbol: str, **named: str) -> Any:
    """Numba wants a library's object code, or the address of a function."""
    library._ensure_finalized()
    for each in (library, *_owners((*symbol, *named.values()))):
        emit(each)
    return original(library, *symbol, **named)


def set_environment(original: Any, codegen: Any, name: str, environment: Any) -> None:
    """Code is told where its Python objects are. So is each later copy of it."""
    _ENVIRONMENTS[name] = environment
    if codegen._engine.is_symbol_defined(name):
        original(codegen, name, environment)
