"""Turns what Numba compiled into bytes, and back again in another process."""

import copy
import io
import pickle
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba import cloudpickle
from numba.core import compiler, environment, funcdesc, registry, serialize, types
from numba.core.codegen import RuntimeLinker
from numba.core.runtime import rtsys
from numba.np.ufunc.parallel import _launch_threads

from numbaconf.adapter.anatomy import Uncacheable

# cloudpickle gives a random token to each class that it copies, such as one in a script. Compiled
# code holds the token, by which it finds the real class.
_CLASSES_BY_TOKEN = import_module("numba.cloudpickle.cloudpickle")._DYNAMIC_CLASS_TRACKER_BY_ID
_UNRESOLVED = RuntimeLinker.PREFIX
_NEED_THREADS = {
    *("numba_parallel_for", "do_scheduling_signed", "do_scheduling_unsigned", "get_sched_size"),
    *("allocate_sched", "deallocate_sched", "get_parallel_chunksize", "set_parallel_chunksize"),
    *("get_num_threads", "set_num_threads", "get_thread_id"),
}


class Unusable(Exception):
    """An entry is sound, but not for this process. The message says why."""


class Library(NamedTuple):
    """Machine code, and what it needs from the process that loads it."""

    state: Any
    symbols: list[str]
    is_recursive: bool
    classes: dict[str, type]

    @classmethod
    def of(cls, library: Any, known: Sequence[Any], stored: Sequence[Any]) -> "Library":
        """The key covers the `known` objects, and the `stored` callees have their own entries."""
        if library.has_dynamic_globals:
            raise Uncacheable(
                "its code holds an address, as of a C function, a jitclass or a very large array"
            )
        module = library._final_module
        values = [*module.functions, *module.global_variables]
        declared = {each.name for each in values if each.is_declaration}
        targets = {
            name.removeprefix(_UNRESOLVED) for name in declared if name.startswith(_UNRESOLVED)
        }
        partners = targets - {each.name for each in values}
        if not partners <= {result.fndesc.mangled_name for result in stored}:
            raise Uncacheable("it depends on a recursion between functions that are not cached")
        needed = partners | {name for name in declared if not name.startswith(_UNRESOLVED)}
        state = library.serialize_using_object_code()
        code = state[2][0]
        if serialize.custom_rebuild.__name__.encode() in code:
            raise Uncacheable("its code holds a copy of a compiled function or a jitclass")
        if b"debug_line" in code:
            raise Uncacheable("it has debug info, which is tied to its files")
        ids = set(map(id, known))
        classes = {
            token: each
            for token, each in list(_CLASSES_BY_TOKEN.items())
            if id(each) in ids and token.encode() in code
        }
        return cls(state, sorted(filter(_is_defined, needed)), bool(targets), classes)

    @property
    def code(self) -> bytes:
        return bytes(self.state[2][0])

    def load(self) -> Any:
        if _NEED_THREADS.intersection(self.symbols):
            _launch_threads()
        for name in self.symbols:
            if not _is_defined(name):
                raise Unusable(f"it needs the symbol {name}, which is not loaded yet")
        for token, each in self.classes.items():
            if _CLASSES_BY_TOKEN.setdefault(token, each) is not each:
                raise Unusable(f"it is already in use for another class {each.__name__}")
        codegen = _context().codegen()
        # A recursive call goes through a pointer, which Numba fills in only after a compile.
        linker = codegen._rtlinker
        if self.is_recursive:
            linker.scan_unresolved_symbols(llvm.parse_bitcode(self.state[2][1]), codegen._engine)
        library = codegen.unserialize_library(self.state)
        linker.scan_defined_symbols(library._shared_module)
        linker.resolve(codegen._engine)
        # The bitcode that is kept for linking also lets inspect_llvm() and inspect_asm() answer.
        library._final_module, library._disable_inspection = library._shared_module, False
        return library


class Function(NamedTuple):
    """One signature of a function, compiled."""

    library: Library
    descriptor: Any
    signature: Any
    environments: list[Any]  # Its own comes first.
    generator: Any

    @classmethod
    def of(cls, result: Any, known: Sequence[Any], stored: Sequence[Any]) -> "Function":
        if result.objectmode or result.lifted:
            raise Uncacheable("it runs in object mode")
        names = (each.name for each in result.library._final_module.global_variables)
        environments = [
            result.environment,
            *filter(None, map(environment.lookup_environment, names)),
        ]
        returned = result.signature.return_type
        is_generator = returned in _context()._generators
        generator = _context().get_generator_desc(returned) if is_generator else None
        library = Library.of(result.library, known, stored)
        return cls(library, result.fndesc, result.signature, environments, generator)

    def load(self) -> Any:
        context, library, (own, *others) = _context(), self.library.load(), self.environments
        entry_point = context.get_executable(library, self.descriptor, own)
        for each in others:
            library.codegen.set_env(each.env_name, each)
        if self.generator:
            context.insert_generator(self.signature.return_type, self.generator, [library])
        return compiler.compile_result(
            typing_context=context.typing_context,
            target_context=context,
            entry_point=entry_point,
            library=library,
            fndesc=self.descriptor,
            signature=self.signature,
            environment=own,
            referenced_envs=others,
            type_annotation="# Loaded from numbaconf's cache.",
            objectmode=False,
            lifted=(),
            reload_init=[],
        )


class MovedFiles:
    """Makes the exceptions of compiled code name the place where their source file is now."""

    def __init__(self) -> None:
        self._places: dict[str, str] = {}

    def add(self, old: str, new: str) -> None:
        if not self._places:
            loads = cloudpickle.loads
            cloudpickle.loads = lambda *args, **kwargs: self._corrected(loads(*args, **kwargs))
        self._places[old] = new

    def names_of(self, path: str) -> list[str]:
        """Those by which code in this process may know a file."""
        return [path, *(old for old, new in self._places.items() if new == path)]

    def _corrected(self, value: Any) -> Any:
        match value:
            case tuple([type() as kind, arguments, tuple([name, str(path), line])]):
                if issubclass(kind, BaseException) and path in self._places:
                    return kind, arguments, (name, self._places[path], line)
        return value


def define_deferred_types(known: Sequence[Any]) -> None:
    """Compiling code that uses one gives it a layout, without which a later compile aborts."""
    for each in known:
        if isinstance(each, types.deferred_type) and each._define is not None:
            _context().data_model_manager[each]._define()


def linked_into(library: Any) -> Iterator[Any]:
    """Every library whose code went into this one, but for Numba's fixed runtime."""
    seen, waiting = {library, rtsys.library}, [library]
    while waiting:
        for each in waiting.pop()._linking_libraries:
            if each not in seen:
                seen.add(each)
                waiting.append(each)
                yield each


def dumps(value: object, known: Sequence[Any]) -> bytes:
    """Pickle a value. The `known` objects, which the key covers, are stored as their positions."""
    positions = {id(each): position for position, each in enumerate(known)}

    class Pickler(serialize.NumbaPickler):  # type: ignore[misc]
        def persistent_id(self, each: object) -> int | None:
            return positions.get(id(each))

        def reducer_override(self, each: Any) -> Any:
            if isinstance(each, environment.Environment):
                return _environment, (each.globals.get("__name__"), each.consts, each.env_name)
            if isinstance(each, funcdesc.FunctionDescriptor):
                bare = copy.copy(each)
                bare.typemap = bare.calltypes = bare.global_dict = None
                return bare.__reduce_ex__(4)
            if isinstance(each, serialize.ReduceMixin):
                raise Uncacheable("its types name a function that was made while compiling")
            return super().reducer_override(each)

    buffer = io.BytesIO()
    try:
        Pickler(buffer, protocol=4).dump(value)
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise Uncacheable(f"its types or constants cannot be stored: {error}") from None
    return buffer.getvalue()


def loads(data: bytes, known: Sequence[Any]) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.known = known
    return unpickler.load()


class _Unpickler(pickle.Unpickler):
    known: Sequence[Any]

    def persistent_load(self, position: int) -> Any:
        return self.known[position]


def _environment(module: str, constants: list[Any], name: str) -> Any:
    """Unlike Numba's own, this imports nothing: only object mode reads the module's globals."""
    if (found := environment.lookup_environment(name)) is None:
        found = environment.Environment(getattr(sys.modules.get(module), "__dict__", {}))
        found.consts[:], found.env_name = constants, name
        environment.Environment._memo[name] = found
    return found


def _context() -> Any:
    return registry.cpu_target.target_context


def _is_defined(symbol: str) -> bool:
    """LLVM ends the process if it is given code that needs a symbol which is not."""
    return bool(
        llvm.address_of_symbol(symbol) or _context().codegen()._engine.is_symbol_defined(symbol)
    )
