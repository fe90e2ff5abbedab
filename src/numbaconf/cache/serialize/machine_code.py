"""Takes machine code out of Numba, and puts it back in another process."""

import copy
import ctypes
from collections.abc import Callable, Iterable
from functools import cached_property, singledispatch
from inspect import isgeneratorfunction
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm
from numba.core import compiler, environment, registry, types
from numba.core.codegen import CodeLibrary, JITCodeLibrary, RuntimeLinker
from numba.core.runtime import rtsys
from numba.np.ufunc.parallel import _launch_threads

from numbaconf.cache.errors import Uncacheable, Unusable
from numbaconf.cache.speedups.lazy_code import (
    ADDRESS_PREFIX,
    Symbols,
    code_of,
    is_promised,
    promise,
    put_module,
)

_UNRESOLVED = RuntimeLinker.PREFIX
_NEED_THREADS = {
    *("numba_parallel_for", "do_scheduling_signed", "do_scheduling_unsigned", "get_sched_size"),
    *("allocate_sched", "deallocate_sched", "get_parallel_chunksize", "set_parallel_chunksize"),
    *("get_num_threads", "set_num_threads", "get_thread_id"),
}
_ADDRESSES: dict[int, list[int | None]] = {}  # What each library in this process is linked to.
_REGISTERED: set[str] = set()  # Symbols that LLVM is known to have. It never forgets one.
CompileResult = compiler.CompileResult


class LinkedLibrary(NamedTuple):
    """A function's compiled code, where only its library is at hand, as with a generator."""

    library: Any


class Library(NamedTuple):
    """Machine code, and what it needs from the process that loads it."""

    name: str
    object_code: bytes  # Empty until Python has needed it.
    bitcode: bytes  # For callers to inline and, until then, to emit the object code from.
    symbols: Symbols
    needed: list[str]
    has_fastmath: bool

    @classmethod
    def of(cls, library: Any) -> "Library":
        """Raises `Uncacheable` if the code would be wrong in any other process."""
        library._ensure_finalized()
        code = code_of(library)
        symbols = code.symbols
        if any(each.startswith(ADDRESS_PREFIX) for each in symbols.defined):  # Not a relocation.
            raise Uncacheable("its code holds an address")
        recursive = {name for name in symbols.declared if name.startswith(_UNRESOLVED)}
        partners = {name.removeprefix(_UNRESOLVED) for name in recursive}
        needed = partners - {*symbols.defined, *symbols.declared}
        needed |= set(filter(_is_defined, {*symbols.declared} - recursive))
        if code.put:
            parts = b"", library._final_module.as_bitcode()
        else:
            parts = library.serialize_using_object_code()[2]
        stored = cls(library.name, *parts, symbols, sorted(needed), code.has_fastmath)
        stored._is_linked_as_before()
        return stored

    def load(self) -> Any:
        """Raises `Unusable`, with nothing loaded, if the code needs a symbol that is missing."""
        if needs_threads := not _NEED_THREADS.isdisjoint(self.needed):
            _launch_threads()
        for name in self.needed:
            if not _is_defined(name):
                raise Unusable(f"it needs the symbol {name}, which is not loaded yet")
        if not self._is_linked_as_before():
            raise Unusable("its code is already in use, and a symbol that it needs has moved")
        library = LoadedLibrary(_context().codegen(), self)
        if needs_threads:  # For Numba's own cache, should it store a caller.
            library._reload_init = {_launch_threads}
        return library

    def _is_linked_as_before(self) -> bool:
        """Note where the needed symbols are, and tell whether this code has known no other place.

        A second copy of the code shares its parallel loops with the first, links and all.
        """
        if self.symbols.can_wait:
            return True
        addresses = list(map(llvm.address_of_symbol, self.needed))
        return _ADDRESSES.setdefault(hash(self.object_code), addresses) == addresses


class LoadedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A library from an entry. Its bitcode is parsed, and its code put in place, only on demand."""

    def __init__(self, codegen: Any, stored: Library) -> None:
        CodeLibrary.__init__(self, codegen, stored.name)  # Its subclass makes an empty module.
        self._linking_libraries: list[Any] = []
        self.stored, self._finalized = stored, True
        # Looks for the same library with object code, which another process may have added.
        self.find_emitted: Callable[[], Library | None] = lambda: None
        code_of(self).has_fastmath = stored.has_fastmath
        promise(self, stored.symbols, self._put, may_wait=True)

    @cached_property
    def _shared_module(self) -> Any:
        """What callers link. `None` has Numba derive it from the final module."""
        stored = self._emitted() if self.stored.has_fastmath else self.stored
        return llvm.parse_bitcode(stored.bitcode) if stored.object_code else None

    @cached_property
    def _final_module(self) -> Any:
        """What `inspect_llvm()` and `inspect_asm()` show."""
        return llvm.parse_bitcode(self.stored.bitcode)

    def _emitted(self) -> Library:
        if not self.stored.object_code:
            self.stored = self.find_emitted() or self.stored
        return self.stored

    def _put(self) -> None:
        stored, engine, linker = self._emitted(), self.codegen._engine, self.codegen._rtlinker
        if not stored.object_code:
            self.enable_object_caching()
            return put_module(self)
        # A recursive call goes through a pointer, which Numba fills in only after a compile.
        if any(name.startswith(_UNRESOLVED) for name in stored.symbols.declared):
            linker.scan_unresolved_symbols(self._final_module, engine)
        # Not through LLVM's object cache, as Numba does. That calls back into Python, where an
        # interrupt is lost, and LLVM goes on without the code.
        self._object_file = llvm.ObjectFileRef.from_data(stored.object_code)
        engine._ee.add_object_file(self._object_file)
        engine.finalize_object()
        engine._defined_symbols.update(stored.symbols.defined)
        linker._defined.update(stored.symbols.defined)
        linker.resolve(engine)
        return None


class Function(NamedTuple):
    """One signature of a function, compiled."""

    library: Library
    descriptor: Any
    signature: Any
    environments: list[Any]  # Its own comes first.
    generator: Any
    is_object_mode: bool

    @classmethod
    def of(cls, result: Any) -> "Function":
        if not all(each.can_cache for each in result.lifted if each):  # A `with` may leave a None.
            raise Uncacheable("its loops are compiled as it runs, in object mode")
        library = Library.of(result.library)
        others = filter(None, map(environment.lookup_environment, library.symbols.defined))
        returned = result.signature.return_type
        is_generator = returned in _context()._generators
        return cls(
            library,
            result.fndesc,
            result.signature,
            [result.environment, *(each for each in others if each is not result.environment)],
            _context().get_generator_desc(returned) if is_generator else None,
            bool(result.objectmode),
        )

    def load(self, function: FunctionType) -> Any:
        context, (own, *others) = _context(), self.environments
        if self.is_object_mode and own.globals is not function.__globals__:
            raise Unusable("it runs in object mode, and was stored for another module")
        objects = (value for each in self.environments for value in each.consts)
        holds_objects = self.is_object_mode or not all(map(_is_a_fixed_dtype, objects))
        if holds_objects and _is_defined(own.env_name):  # A second copy would share them.
            raise Unusable("it holds Python objects, and its code is already in use")
        library = self.library.load()
        # Numba imports the module that a function was compiled in, which may have been a script.
        here = copy.copy(self.descriptor)
        here.modname = function.__module__ or "__main__"
        entry_point = context.get_executable(library, here, own)
        unset = [each for each in others if not _is_set(each)]
        _KEPT_ALIVE.extend([own, *unset])
        for each in unset:
            library.codegen.set_env(each.env_name, each)
        returned = self.signature.return_type
        # A function that only passes on a generator must not displace the one that made it.
        if self.generator and (
            isgeneratorfunction(function) or returned not in context._generators
        ):
            context.insert_generator(returned, self.generator, [library])
        return compiler.compile_result(
            typing_context=context.typing_context,
            target_context=context,
            entry_point=entry_point,
            library=library,
            fndesc=self.descriptor,
            signature=self.signature,
            environment=own,
            type_annotation="# Loaded from numbaconf's cache.",
            objectmode=self.is_object_mode,
            lifted=(),
            reload_init=[],
        )


_KEPT_ALIVE: list[Any] = []  # Machine code is never unloaded, and points at these environments.


def define_deferred_types(known: Iterable[Any]) -> None:
    """Give each deferred type its layout, as a compile would. Without one, a later one aborts."""
    for each in known:
        if isinstance(each, types.deferred_type) and each._define is not None:
            _context().data_model_manager[each]._define()


@singledispatch
def linked_into(library: Any) -> list[Any]:
    """The libraries whose code went straight into this one, but for Numba's fixed runtime."""
    return [each for each in dict.fromkeys(library._linking_libraries) if each is not rtsys.library]


@singledispatch
def contents_of(library: Any) -> Any:
    """All that a library holds, if an extension has built it without Numba's compiler."""
    if library is rtsys.library or "NumbaEnv" in (text := library.get_llvm_str()):
        return None
    return text


@singledispatch
def objects_linked_by(result: Any) -> tuple[Any, ...] | None:
    """The Python objects that a caller links in with a compiled function; `None` if it is none."""
    return () if isinstance(result, CompileResult | LinkedLibrary) else None


def _is_set(env: Any) -> bool:
    """Whether loaded code has been told where an environment of this name is."""
    if is_promised(env.env_name):
        return True
    address = _context().codegen()._engine.get_global_value_address(env.env_name)
    return bool(address and ctypes.c_void_p.from_address(address).value)


def _is_a_fixed_dtype(value: object) -> bool:
    """Whether it is a dtype that nobody can change, as code that returns an array holds."""
    return isinstance(value, np.dtype) and value.names is None


def _context() -> Any:
    return registry.cpu_target.target_context


def _is_defined(symbol: str) -> bool:
    """Whether this process has a symbol. LLVM ends it if given code that needs one it has not."""
    if symbol not in _REGISTERED and llvm.address_of_symbol(symbol):
        _REGISTERED.add(symbol)
    engine = _context().codegen()._engine
    return symbol in _REGISTERED or is_promised(symbol) or engine.is_symbol_defined(symbol)
