"""Answers Numba when it asks for a function's compiled code, and stores what it then compiles."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from numbaconf.adapter import compilers, machine_code
from numbaconf.adapter.anatomy import Uncacheable, without_addresses
from numbaconf.adapter.cache_slots import Answer, Slot, load_with_numba
from numbaconf.adapter.compilers import Compiler
from numbaconf.adapter.homes import home_of, is_numbas, is_released
from numbaconf.adapter.machine_code import Function, Library, MovedFiles, Unusable
from numbaconf.cache.code_cache import CodeCache, Outcome
from numbaconf.cache.fingerprint import digest_of, name_of
from numbaconf.cache.keys import Key, Keys
from numbaconf.cache.store import Address, Damaged

_UNASKED = "caching was never asked for"
# With one of these on, the user is waiting for something that only a compile gives.
_WATCH_THE_COMPILER = (
    *("JIT_COVERAGE", "ALWAYS_WARN_UNINIT_VAR", "PARALLEL_DIAGNOSTICS", "LLVM_PASS_TIMINGS"),
    *("DEBUG", "DEBUG_FRONTEND", "DEBUG_TYPEINFER", "DEBUG_INLINE_CLOSURE", "DEBUG_ARRAY_OPT"),
    *("DEBUG_ARRAY_OPT_STATS", "DEBUG_PRINT_AFTER", "DEBUG_PRINT_BEFORE", "DEBUG_PRINT_WRAP"),
    *("DUMP_BYTECODE", "DUMP_CFG", "DUMP_IR", "DUMP_SSA", "DUMP_LLVM", "DUMP_FUNC_OPT"),
    *("DUMP_OPTIMIZED", "DUMP_ASSEMBLY", "ANNOTATE", "HTML", "DIFF_IR", "TRACE"),
)


class Lookups:
    """Every method runs under Numba's compiler lock."""

    def __init__(self, cache: CodeCache) -> None:
        self.cache, self.keys, self.moved = cache, Keys(), MovedFiles()
        self.kernels: Counter[str] = Counter()

    def is_in_charge(self) -> bool:
        return self.cache.mode is not None

    def folder(self) -> str:
        return str(self.cache.store.folder)

    def library_created(self, library: Any) -> None:
        self.keys.note(library)

    def loaded_as(self, library: Any) -> tuple[Any, ...]:
        build = self.keys.builds.get(library)
        return compilers.split_signature(build.signature) if build and build.was_loaded else ()

    def look_up(self, slot: Slot, signature: Any) -> Answer:
        if self.cache.mode and not is_numbas(home_of(slot.function)):
            compilers.prepare()
            with self.guarded():
                return _Lookup(self, slot.compiler, signature).answer(slot)
        if self.cache.mode is None or is_numbas(home_of(slot.function)):
            return self._leave_to_numba(slot, signature)
        return None, lambda result: self.keys.disown(result.library)

    def look_up_wrapper(self, kernel: Any, layout: object) -> Answer:
        """A ufunc's loop calls its kernel by a symbol, so it is filed under that symbol."""
        build = self.keys.builds.get(kernel)
        if build is None or build.address is None or self.cache.mode in (None, "off"):
            return None, None
        address = build.address._replace(
            function=digest_of(f"loop {build.address.function}"),
            key=digest_of(ascii((build.address.key, layout))),
        )

        def save(library: Any) -> None:
            with self.guarded():
                self.write(address, {}, machine_code.dumps(Library.of(library, [], []), []))

        with self.guarded():
            if entry := self.cache.store.read(address):
                return machine_code.loads(entry[1], []).load(), None
        return None, save

    def write(self, address: Address, header: dict[str, Any], payload: bytes) -> None:
        self.cache.store.write(address, header, payload, self.cache.max_size)
        _log("saved to", self.cache.store.path(address))

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault of the cache's is never the program's."""
        try:
            yield
        except (Uncacheable, Unusable, Damaged):
            pass
        except Exception as error:
            self.cache.fault(error)

    def _leave_to_numba(self, slot: Slot, signature: Any) -> Answer:
        loaded = load_with_numba(slot, signature)
        function = slot.function
        is_internal = is_numbas(home_of(function))

        def save(result: Any) -> None:
            if not is_internal:
                self.keys.disown(result.library)
            slot.numbas.save_overload(signature, result)

        if loaded is not None:
            self.keys.disown(loaded.library)
        if not is_internal and loaded is not None:
            self.cache.tell(function, signature, "hit", None)
        elif not is_internal and slot.is_requested:
            self.cache.tell(function, signature, "miss", "Numba's own cache has no entry for it")
        elif not is_internal:
            self.cache.tell(function, signature, "off", _UNASKED)
        return loaded, save if loaded is None else None


class _Lookup:
    """One signature of one function, from the question until what was compiled is stored."""

    key: Key
    address: Address

    def __init__(self, lookups: Lookups, compiler: Compiler, signature: Any) -> None:
        self._lookups, self._compiler, self._signature = lookups, compiler, signature
        self._cache, self._keys = lookups.cache, lookups.keys

    def answer(self, slot: Slot) -> Answer:
        compiler = self._compiler
        if reason := self._why_not_keyed():
            self._tell("off", reason)
            return None, self._disown
        if compiler.is_an_overload and not slot.is_requested:
            self._tell("off", "it is stored as a part of its callers")
            return None, None
        is_wanted = self._cache.mode == "all" or slot.is_requested
        try:
            self.key = self._keys.make(compiler, self._signature)
        except Uncacheable as error:
            self._tell("off", f"it cannot be cached because {error}" if is_wanted else _UNASKED)
            return None, self._disown
        if reason := self._why_not_stored() if is_wanted else _UNASKED:
            self._tell("off", reason)
            return None, self._note
        self.address = self._address()
        reason = "recompile() was called"
        try:
            if not slot.is_recompiling:
                result = self._load()
                self._tell("hit", None)
                return result, None
        except Unusable as error:
            reason = str(error)
        except Damaged:
            reason = "its entry was damaged"
        except Exception as error:
            self._cache.fault(error)
            reason = f"its entry could not be loaded: {error}"
        self._tell("miss", reason)
        return None, self._save

    def _why_not_keyed(self) -> str | None:
        if self._cache.mode == "off":
            return "cache.mode is off"
        settings = compilers.settings()
        for name in _WATCH_THE_COMPILER:
            if settings.get(name) and settings[name] != "none":
                return f"numba.config.{name} is on, which needs a compile"
        return None

    def _why_not_stored(self) -> str | None:
        if self._cache.skips(home_of(self._compiler.function)):
            return "its module is in cache.skip"
        for module in sorted(filter(self._cache.skips, self.key.modules)):
            return f"it uses {module}, which is in cache.skip"
        for name in self.key.recursion:
            return f"it cannot be cached because it is part of a recursion that begins in {name}"
        return None

    def _address(self) -> Address:
        function, digest = self._compiler.function, self.key.fingerprint.digest()
        if self._compiler.kind == "ufunc":
            # Loops are named after their kernel, so two ufuncs must not share one.
            self._lookups.kernels[digest] += 1
            digest = digest_of(f"{digest} {self._lookups.kernels[digest]}")
        arguments = without_addresses(compilers.split_signature(self._signature))
        package = home_of(function).partition(".")[0]
        return Address(package, digest_of(ascii((name_of(function), arguments))), digest)

    def _load(self) -> Any:
        entry = self._cache.store.read(self.address)
        if entry is None:
            raise Unusable(self._what_changed() if self._cache.listeners else "")
        header, payload = entry
        objects = self.key.fingerprint.objects
        moves = []
        for position, lines, paths in header["places"]:
            code = objects[position].__code__
            if lines != _lines(code):
                raise Unusable(f"the lines of {name_of(objects[position])} moved")
            moves += [(path, code.co_filename) for path in paths if path != code.co_filename]
        function, callees = machine_code.loads(payload, objects)
        machine_code.define_deferred_types(objects)
        # A compile would have compiled these too, and so have fixed their globals and flags.
        for position, signature, inherited in callees:
            self.key.callees[position].compile(signature, inherited)
        result = function.load()
        for move in moves:
            self._lookups.moved.add(*move)
        self.key.build.address, self.key.build.was_loaded = self.address, True
        self._note(result)
        _log("loaded from", self._cache.store.path(self.address))
        return result

    def _save(self, result: Any) -> None:
        self._note(result)
        with self._lookups.guarded():
            try:
                self._keys.confirm(self.key, self._compiler, result.library)
                objects = self.key.fingerprint.objects
                function = Function.of(result, objects, self._stored_callees())
                payload = machine_code.dumps((function, self._callees_of(result)), objects)
            except Uncacheable as error:
                self._tell("off", f"it cannot be cached because {error}")
                raise
            self._lookups.write(self.address, self._header(function.library.code), payload)
            self.key.build.address = self.address

    def _note(self, result: Any) -> None:
        self._keys.builds[result.library] = self.key.build

    def _disown(self, result: Any) -> None:
        self._keys.disown(result.library)

    def _stored_callees(self) -> list[Any]:
        results = (result for callee in self.key.callees for result in callee.results)
        builds = self._keys.builds
        return [each for each in results if each.library in builds and builds[each.library].address]

    def _callees_of(self, caller: Any) -> list[tuple[int, Any, dict[str, Any]]]:
        """Those that its compile leads to, in order. Which loops a ufunc has changes results."""
        linked = set(machine_code.linked_into(caller.library))
        builds = [
            (build, position)
            for position, callee in enumerate(self.key.callees)
            for result in callee.results
            if (build := self._keys.builds.get(result.library))
            and (build.serial > self.key.build.serial or result.library in linked)
            and (build.address or callee.kind == "ufunc")
        ]
        builds.sort(key=lambda each: each[0].serial)
        return [(position, build.signature, build.inherited) for build, position in builds]

    def _header(self, code: bytes) -> dict[str, Any]:
        """Exceptions hold their files and lines, which the key leaves out."""
        places = []
        for position, each in enumerate(self.key.fingerprint.objects):
            if isinstance(each, FunctionType) and not is_released(home_of(each)):
                names = self._lookups.moved.names_of(each.__code__.co_filename)
                paths = [name for name in names if name.encode(errors="surrogatepass") in code]
                places += [(position, _lines(each.__code__), paths)] if paths else []
        return {"places": places, "facts": self._facts()}

    def _facts(self) -> dict[str, str]:
        facts: dict[str, str] = {}
        for fact in self.key.fingerprint.facts:
            facts[fact.label] = facts.get(fact.label, "") + (fact.digest or "")[:8]
        return facts

    def _what_changed(self) -> str:
        """Compare with the likest of the earlier entries for this function and signature."""
        now, comparisons = self._facts(), []
        for header in self._cache.store.siblings(self.address):
            then = header["facts"]
            changed = [label for label in now if then.get(label, now[label]) != now[label]]
            comparisons.append(
                changed or [label for label in now | then if (label in now) != (label in then)]
            )
        if not comparisons:
            return "it is compiled for the first time"
        labels = min(comparisons, key=len) or ["which function or type a name stands for"]
        more = f" and {len(labels) - 3} more" if len(labels) > 3 else ""
        return f"{', '.join(labels[:3])}{more} changed"

    def _tell(self, outcome: Outcome, reason: str | None) -> None:
        self._cache.tell(self._compiler.function, self._signature, outcome, reason)


def _lines(code: CodeType) -> str:
    inner = [_lines(each) for each in code.co_consts if isinstance(each, CodeType)]
    return digest_of(ascii((code.co_firstlineno, list(code.co_lines()), inner)))


def _log(event: str, path: object) -> None:
    """The lines that Numba's own cache prints under `debug_cache`."""
    if compilers.settings().get("DEBUG_CACHE"):
        print(f"[cache] data {event} {str(path)!r}")
