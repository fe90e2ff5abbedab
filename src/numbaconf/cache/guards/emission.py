"""Captures all that one run of a third-party code generator puts into a function.

The same code captures the run in a real compile and the run for a guard, so an entry is checked
against what was really emitted. Besides IR, a generator may hand Numba Python objects, helpers to
compile and libraries to link. The hooks of `cache.hooks.generators` report those here.

| The generator | What is compared |
|---|---|
| uses a value that it did not make | Its position among the operands and the function's arguments |
| adds a symbol to the module | Its declaration or definition, even if only other code uses it |
| calls a compiled function | The identity of that code, or for a helper, its source |
| pickles or keeps an object | Its fingerprint. A hit uses the pickle that the guard's run made |
| links a library or a module of IR | Its identity, or its text |

A call of code that the cache never saw made is not stored. A guard does not compile the helper of
`compile_internal` or `call_jit_code`, since the generator never gets the result. It does compile
that of `compile_subroutine`.

The real run is never repeated, so a first start runs each generator as often as stock Numba does. A
generator that behaves otherwise in a scratch function only ever misses.
"""

from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

from llvmlite import ir

from numbaconf.cache import backends
from numbaconf.cache.frames import FRAMES
from numbaconf.cache.guards.builds import BUILDS, library_of
from numbaconf.cache.guards.host import watching
from numbaconf.cache.guards.listing import Listing, Mark, reference_to
from numbaconf.cache.introspection import ByReference, Contents, source_of
from numbaconf.cache.keys.fingerprint import digest_of, fingerprint
from numbaconf.cache.serialize.constants import Frozen, freeze, is_a_copy
from numbaconf.cache.serialize.machine_code import LinkedLibrary, contents_of
from numbaconf.cache.serialize.relocations import symbols_in
from numbaconf.patching.provenance import cells_of, is_numbas

FAILS = "it raises an exception"


class CleanUp:
    """Emits the clean-up after unboxing, which may use whatever the unboxing has emitted."""

    def __init__(self, emit: Callable[[], Any], earlier: list[Any]) -> None:
        self._emit, self.earlier = emit, earlier

    def __call__(self) -> Any:
        return self._emit()


class Emission:
    """One run of a generator, with any others that it calls.

    A run for a guard is given the `slots` that the real run's objects had in its environment.
    """

    def __init__(self, slots: Sequence[int] | None = None) -> None:
        self.is_real, self.slots = slots is None, list(slots or ())
        self.value: Any = FAILS  # The guard's value, once the generator has returned.
        self.refusal: str | None = None  # Why no guard can stand for it.
        self.has_static_variables = False
        self.is_calling_a_helper = False
        self.raw_libraries: list[Any] = []  # Those that it links and no compile of Numba's made.
        self.marks: list[tuple[int, str]] = []  # The attributes that it gave the host's arguments.
        self._inputs: list[Any] = []  # What it gave Numba, in order.
        self._linked: list[Any] = []
        self._aliases: dict[str, str] = {}
        self._helpers: dict[Any, str] = {}
        self._objects = 0
        self._pickles: dict[Frozen, str] = {}

    def run(
        self, context: Any, builder: Any, operands: Sequence[Any], emit: Callable[[], Any]
    ) -> Any:
        """Call `emit`, and return what it does. `operands` are the values that it works on."""
        frame, mark = FRAMES.stack[-1], builder and Mark(builder)  # A constant needs no builder.
        host = [builder.function, *mark.landmarks] if mark else []
        try:
            frame.emission = self
            with watching([context.fndesc, *host, *operands]):
                result = emit()
        finally:
            frame.emission = None
        parts = (result.value, result.is_error) if hasattr(result, "is_error") else (result,)
        things = [*map(reference_to, parts), bool(getattr(result, "cleanup", None))]
        given = [*operands, *(emit.earlier if isinstance(emit, CleanUp) else ())]
        if mark:
            things += [*mark.instructions_since(), builder.block]
            given += mark.landmarks
        listing = Listing(builder.module if mark else ir.Module(), given, self._aliases)
        digest = digest_of(listing.text(things, mark.symbols_since() if mark else ()))
        callees = [*map(self._code_behind, listing.compiled_symbols)]
        self.value = digest, self.refusal, tuple(self.marks), *self._inputs, *callees
        self.has_static_variables = listing.has_static_variables
        return result

    def _code_behind(self, symbol: str) -> Any:
        """What stands for a compiled function, however the generator came by its symbol."""
        if (library := library_of(symbol)) is None:
            self.refusal = "an extension calls code that was compiled outside the cache"
            return None
        if symbols_in(library) and library not in self._linked:  # A copy may have that symbol.
            self.refusal = "an extension calls code that holds an address, without linking it"
        build = BUILDS[library]
        return LinkedLibrary(library) if build.record is None else _with_source(*build.origin)

    def pickle(self, value: Any, serialize_object: Callable[[Any], Any]) -> Any:
        """An object is pickled into the code."""
        variable = serialize_object(value if self.is_real else None)
        frozen, found = freeze(value), fingerprint(Contents(value))
        alias = self._pickles.setdefault(frozen, f"pickle {len(self._pickles)}")
        if not self.is_real:  # An empty variable of that type is quicker to make.
            module = variable.parent
            variable = ir.GlobalVariable(module, variable.value_type, module.get_unique_name(alias))
            variable.linkage = "internal"
        self._aliases.setdefault(variable.name, f"@{alias}")
        data = frozen.meaning.data  # A copy's bytes vary, and a hit uses this run's anyway.
        content = digest_of(data) if found.opaque and not is_a_copy(data) else found.digest
        self._inputs.append((content, ByReference((*found.links, frozen))))
        return variable

    def keep(self, value: Any, add_to_environment: Callable[[Any], int]) -> int:
        """An object is kept for the code to use as it runs. Returns its slot."""
        if self._objects == len(self.slots):  # For a guard, it is one more than was expected.
            self.slots.append(add_to_environment(value))
        self._inputs.append((Contents(value), ByReference((value,))))
        self._objects += 1
        return self.slots[self._objects - 1]

    def helper(self, context: Any, origin: tuple[Any, ...], compile: Callable[[], Any]) -> Any:
        """Numba compiles a Python function to call it. For a guard, a symbol is enough."""
        function, signature, *options = origin
        self._inputs.append(_with_source(*origin))
        # As in Numba's own table of helpers, so that two calls share a symbol in both runs.
        key = function.__code__, signature, *options, *cells_of(function).values()
        alias = self._helpers.setdefault(key, f"helper {len(self._helpers)}")
        if self.is_real or signature.return_type is None:
            result = compile()
        else:
            context.typing_context.refresh()  # As its compile would, for any new overload.
            descriptor = backends.current().declare(context, alias, signature)
            result = SimpleNamespace(fndesc=descriptor, signature=signature)
        self._aliases[result.fndesc.mangled_name] = f"@{alias}"
        return result

    def link(self, library: Any) -> None:
        """A library is linked in. The record of one of Numba's own reaches ours by itself."""
        self._linked.append(library)
        if (build := BUILDS.get(library)) is None and (contents := contents_of(library)):
            self.raw_libraries.append(library)
            self._inputs.append(contents)
        elif build and build.record is None:
            self._inputs.append(LinkedLibrary(library))

    def note(self, value: Any) -> None:
        """Anything else goes into the code, such as a file to link or a module of IR."""
        self._inputs.append(value)


def _with_source(function: FunctionType, *rest: Any) -> tuple[Any, ...]:
    """The origin of a helper, or of one of Numba's functions. Its record has its other guards."""
    return function, () if is_numbas(function) else tuple(source_of(function).items()), *rest
