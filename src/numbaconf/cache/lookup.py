"""Looks one function up: loads its entry if the guards hold, or else stores what Numba compiles.

`Lookup.run` is the whole sequence. docs/cache-internals.md says why a hit is right.
"""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numbaconf.cache.errors import Damaged, Uncacheable, Unusable
from numbaconf.cache.frames import FRAMES, Circular, Frame, Refusal
from numbaconf.cache.guards.builds import BUILDS, Build, note_symbols, store_callees
from numbaconf.cache.guards.call_stack import as_the_caller
from numbaconf.cache.guards.extensions import EXTENSIONS
from numbaconf.cache.guards.kinds import Source
from numbaconf.cache.guards.manifest import Changed, Manifest
from numbaconf.cache.guards.record import Record, record_of
from numbaconf.cache.hooks.slots import Slot
from numbaconf.cache.keys import compilers
from numbaconf.cache.keys.explanation import header_for, why_missed
from numbaconf.cache.keys.fingerprint import Watch, digest_of, fingerprint
from numbaconf.cache.keys.key import Key, check_source, key_for
from numbaconf.cache.options import Outcome
from numbaconf.cache.policy import Policy
from numbaconf.cache.serialize import machine_code
from numbaconf.cache.serialize.pickling import Known
from numbaconf.cache.speedups.lazy_code import code_of
from numbaconf.cache.storage import locks
from numbaconf.cache.storage.store import KEY_LENGTH, Address, Store, platform_in
from numbaconf.patching.events import NEVER_ASKED, format_signature
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.provenance import home_of, is_numbas, module_of
from numbaconf.patching.snapshots import Snapshot, keep_snapshot

# With one of these on, the user is waiting for something that only a compile gives.
_WATCH_THE_COMPILER = (
    *("JIT_COVERAGE", "ALWAYS_WARN_UNINIT_VAR", "PARALLEL_DIAGNOSTICS", "LLVM_PASS_TIMINGS"),
    *("DEBUG", "DEBUG_FRONTEND", "DEBUG_TYPEINFER", "DEBUG_INLINE_CLOSURE", "DEBUG_ARRAY_OPT"),
    *("DEBUG_ARRAY_OPT_STATS", "DEBUG_PRINT_AFTER", "DEBUG_PRINT_BEFORE", "DEBUG_PRINT_WRAP"),
    *("DUMP_BYTECODE", "DUMP_CFG", "DUMP_IR", "DUMP_SSA", "DUMP_LLVM", "DUMP_FUNC_OPT"),
    *("DUMP_OPTIMIZED", "DUMP_ASSEMBLY", "ANNOTATE", "HTML", "DIFF_IR", "TRACE"),
)
_SCRIPT = "__main__"
_UFUNC_COUNTS: Counter[str] = Counter()  # How many ufuncs in this process have had each key.
_STATIC_VARIABLES: set[str] = set()  # Those that belong to some function already.


class Lookup:
    """One signature of one function, from Numba's request until its code is loaded or stored."""

    key: Key
    flags: Any
    _watch: Watch

    def __init__(self, policy: Policy, slot: Slot, signature: Any, frame: Frame) -> None:
        self._policy = policy
        self._slot, self._signature, self._frame = slot, signature, frame
        self._compiler = slot.compiler
        self._function = self._compiler.function
        self._build = Build()
        self._decorator: tuple[Any, ...] = ()
        self._will_store = False
        self._has_negative_entry = False  # Whether Numba has tried this key before, and moved on.
        self._tried: set[Address] = set()
        self._failure: str | None = None  # Why the likeliest entry was of no use.
        self._lock: locks.CompileLock | None = None
        frame.is_numbas = is_numbas(self._function)
        frame.is_wanted |= slot.is_requested
        self._is_wanted = frame.is_wanted or self._policy.mode == "all"
        # A hit loads none of Numba's own functions, but for those that a generator calls.
        is_for_a_generator = any(each.emission for each in FRAMES.stack[-2:])
        self._keeps_numbas = self._policy.mode == "all" or is_for_a_generator

    def run(self) -> Any:
        """The compiled function from an entry, or `None` with all in place for Numba's compile."""
        if reason := self._why_off():
            return self._announce("off", reason)
        if (result := self._look_up()) is None:
            self._watch = Watch([*EXTENSIONS.unrunnable_code(), *self._decorator])
        return result

    def _look_up(self) -> Any:
        EXTENSIONS.refresh()
        self._frame.steps, self._frame.on_compiled = [], self._finish
        try:
            self._choose_key()
        except Uncacheable as error:
            self._build.refusal = error.with_traceback(None)
            self._warn_of_refusal()
            reason = f"it cannot be cached because {error}"
            return self._announce("off", reason if self._is_wanted else NEVER_ASKED)
        if self._frame.is_numbas and not self._will_store:
            return None
        if self._slot.is_recompiling:
            return self._announce("miss", "recompile() was called")
        result = self._load_any()
        if result is None and not self._is_wanted:
            return self._announce("off", NEVER_ASKED)
        skipped: list[str] = []
        if result is None and not self._has_negative_entry and self._wait_for_lock():
            skipped = self._fetch()
            result = self._load_any()
        if result is None and self._has_negative_entry:
            return None  # If it compiles after all, `_finish` says so.
        if result is None:
            self._frame.cleanup.push(self._write_negative_entry)
            return self._announce("miss", "; ".join([self._why_missed(), *skipped]))
        self._tell("hit", None)
        return result

    def _why_off(self) -> str | None:
        if self._policy.mode == "off":
            return "cache.mode is off"
        settings = compilers.settings()
        for name in _WATCH_THE_COMPILER:
            if settings.get(name) and settings[name] != "none":
                return f"numba.config.{name} is on, which needs a compile"
        home = home_of(self._function, self._signature)
        if not self._frame.is_numbas and self._policy.options.skips(home):
            self._frame.on_compiled = self._refuse_callers
            return "its module is in cache.skip"
        return None

    def _refuse_callers(self, result: Any) -> None:
        BUILDS[result.library] = Build(refusal=Uncacheable("its module is in cache.skip"))

    def _choose_key(self) -> None:
        """Work out the key, and whether there is to be an entry. Raises `Uncacheable`."""
        frame = self._frame
        signature = compilers.split_signature(self._signature)
        frame.arguments = signature[0]
        self.flags = self._compiler.flags()
        self._build.flags = compilers.format_flags(self.flags)
        if frame.is_numbas:
            self._build.origin = self._function, signature, self._build.flags
        if frame.is_numbas and (not self._keeps_numbas or self._policy.options.skips("numba")):
            return
        self.key = key_for(
            self._compiler, self._signature, self.flags, self._policy.options.release
        )
        self._build.header = {"platform": platform_in(self.key.components)}
        self._decorator = self._compiler.decorator()
        if self._compiler.is_a_ufunc:
            # Loops are named after their kernel, so two ufuncs must not share one.
            _UFUNC_COUNTS[self.key.digest] += 1
            count = _UFUNC_COUNTS[self.key.digest]
            self.key = self.key._replace(digest=digest_of(f"{self.key.digest} {count}"))
        # No guard covers what Numba's own Python does with an opaque value in a closure.
        is_covered = not (frame.is_numbas and any(self.key.opaque.values()))
        self._will_store = is_covered and self._is_wanted

    def _address(self, package: str | None = None, identity: str = "") -> Address:
        """Where an entry with this identity is filed. Without one, the start that all share."""
        own = module_of(self._function).partition(".")[0].replace("__mp_main__", _SCRIPT)
        key = (self.key.digest[:KEY_LENGTH] + identity)[:40]
        # What did not ask to be cached is kept apart, and is loaded only if a caller had it stored.
        apart = self._compiler.filed_under + ("" if self._is_wanted else " for a caller")
        function = digest_of(self._function.__qualname__ + apart)
        return Address(package or own, function, key)

    def _places(self) -> Iterator[tuple[Store, Address]]:
        """Where to look. A script's function is filed as `__main__`, and may later be imported."""
        own = self._address()
        script = (
            Path(self._function.__code__.co_filename).stem if own.package == _SCRIPT else _SCRIPT
        )
        for store in self._policy.options.stores:
            yield store, own
            if not self._frame.is_numbas:
                yield store, self._address(script)

    def _load_any(self) -> Any:
        """Load the first entry with this key whose guards all have their expected values."""
        for frame in FRAMES.stack[:-1]:
            if frame.is_evaluating and (frame.owner, frame.arguments) == self._request:
                raise Circular(frame)
        locks.show_progress()
        for store, start in self._places():
            for address in store.with_key(start):
                if address not in self._tried and (result := self._try(store, address)):
                    return result
        return None

    @property
    def _request(self) -> tuple[Any, ...]:
        return self._frame.owner, self._frame.arguments

    def _try(self, store: Store, address: Address) -> Any:
        """Load one entry, or note why it is of no use."""
        try:
            return self._load(store, address)
        except Changed as error:
            self._tried.add(address)
            failure = self._build.change = self._build.change or str(error)
        except Unusable as error:
            failure = str(error)
        except Damaged:
            failure = "its entry was damaged"
        except Circular as error:
            if error.frame is not self._frame:
                raise
            failure = "something that it calls needs its types, as a recursion does"
        except Exception as error:
            self._policy.fault(error)
            failure = f"its entry could not be loaded: {error}"
        self._failure = self._failure or failure
        return None

    def _load(self, store: Store, address: Address) -> Any:
        if (entry := store.read(address)) is None:
            return None
        if not entry[1]:
            self._has_negative_entry = True
            return None
        manifest, code = pickle.loads(entry[1])
        if not _STATIC_VARIABLES.isdisjoint(manifest.static_variables):
            raise Unusable("its shared or static memory belongs to an identical function")
        known = Known(self.key.links)
        with self._frame.evaluating(), as_the_caller(self._function, self._frame):
            record = manifest.replay(known, self.flags, with_resolutions=self._frame.is_numbas)
        manifest.warnings.replay(self._function.__code__)
        manifest.translate_pickles(record, known)
        machine_code.define_deferred_types(known.objects)
        result = manifest.relocations.load(code, known, self._function)
        self._compiler.read_options()
        note_symbols(result)
        self._register(result, record, manifest)
        self._build.address, self._build.change = address, None
        keep_late_code(self._policy, address, result.library)
        self._build.loaded_as = compilers.split_signature(self._signature)
        if not self._frame.is_numbas:
            inlined = (each.function for each in record.expected if isinstance(each, Source))
            keep_snapshot(result.library, Snapshot([self._function, *inlined]))
        _log("loaded from", store.path(address))
        return result

    def _wait_for_lock(self) -> bool:
        """Wait while another process compiles this. Returns whether it is worth looking again."""
        with tolerating(OSError):  # Writing the entry will report it.
            path = self._policy.options.store.lock_path(self._address())
            self._lock = self._frame.cleanup.enter_context(locks.CompileLock(path))
        return self._lock is not None

    def _fetch(self) -> list[str]:
        """Ask the remote stores, unless this code is known to be of a kind that none can have."""
        if self._lock and not self._lock.refusal:
            with self._policy.containing_faults():
                return self._policy.fetch(self.key.components)
        return []

    def _write_negative_entry(
        self, _kind: object, error: BaseException | None, _traceback: object
    ) -> None:
        """Leave an empty entry if the compile was one that Numba tries, and then does without.

        It fails again on each start, as when it first tries a literal argument as a plain one.
        Nothing is compiled then, so nobody should be told of a miss.
        """
        if not self._frame.is_numbas and compilers.is_a_failed_attempt(
            error, len(FRAMES.stack) > 1
        ):
            with guarded(self._policy):
                write_entry(self._policy, self._address(identity="0" * 40), self._build.header, b"")

    def _why_missed(self) -> str:
        if self._frame.is_numbas or self._failure:
            return self._failure or ""
        if refusal := self._earlier_refusal():
            return f"last time, it could not be cached because {refusal}"
        headers = (header for store, start in self._places() for header in store.siblings(start))
        why = why_missed(
            self._function,
            self.key,
            format_signature(self._signature),
            headers,
            self._policy.options.setting_names,
        )
        self._build.change = why.text if why.is_a_change else None
        return why.text

    def _earlier_refusal(self) -> str | None:
        """Why this key was not stored before, also in a folder that we cannot write to."""
        found = [self._lock.refusal if self._lock else None]
        for store, address in self._places():
            with tolerating(OSError):
                found.append(locks.refusal_in(store.lock_file(address)))
        return next(filter(None, found), None)

    def _announce(self, outcome: Outcome, reason: str) -> None:
        """Say that Numba is left to compile the function, and why."""
        if not self._frame.is_numbas:
            self._policy.announce(self._function, self._signature, outcome, reason)

    def _finish(self, result: Any) -> None:
        """Make a record of the compile that has just ended, and store its entry."""
        BUILDS[result.library] = build = self._build
        note_symbols(result)
        if build.refusal and not self._frame.is_numbas:
            return
        build.refusal = None
        with guarded(self._policy, build):
            self._save(result)
        if build.refusal and self._will_store:
            self._tell("off", f"it cannot be cached because {build.refusal}")
            self._warn_of_refusal()
            if self._lock:
                self._lock.refusal = str(build.refusal)
        elif self._lock:
            self._lock.refusal = None
        if self._has_negative_entry:
            self._announce("miss", self._failure or "it did not compile when it was last tried")

    def _save(self, result: Any) -> None:
        self._watch.check()
        steps = self._frame.steps or []
        if self._frame.is_numbas:  # Its callers trust Numba's release for all that we refuse.
            links = self.key.links if self._will_store else fingerprint(self._frame.arguments).links
            trusting = [s for s in steps if type(s) is not Refusal or s.is_for_numbas_too]
            record = self._build.record = record_of(trusting, result.library, links, {})
            if not self._will_store or len(trusting) < len(steps):
                return
        else:
            record = record_of(steps, result.library, self.key.links, self.key.opaque)
        check_source(self.key, self._function, self.flags)
        known, statics = Known(self.key.links), self._compiler.static_variables(result)
        if self._frame.has_static_variables:
            statics.append(f"those of {result.fndesc.mangled_name}")
        names = fingerprint(self._decorator).names
        manifest = Manifest.of(record, result.library, known, statics, names)

        def store() -> Iterable[Any]:
            if manifest.relocations.refusal:
                raise Uncacheable(manifest.relocations.refusal)
            code = known.dumps(self._compiler.pack(result, known))
            address = self._address(identity=manifest.identity(self.key.digest))
            header = header_for(self.key, format_signature(self._signature))
            write_entry(self._policy, address, header, pickle.dumps((manifest, code)))
            self._build.address = address
            keep_late_code(self._policy, address, result.library)
            return record.callees

        self._register(result, record, manifest)
        if self._will_store:
            store_callees(record.callees)
            store()
        elif manifest.is_unrepeatable or any(BUILDS[c].store_for_caller for c in record.callees):
            # Compiled again it would have another identity, so a caller's entry is no use alone.
            self._build.store_for_caller = store

    def _register(self, result: Any, record: Record, manifest: Manifest) -> None:
        """Give callers what they need of this function: its record, or its identity."""
        BUILDS[result.library] = self._build
        _STATIC_VARIABLES.update(manifest.static_variables)
        if self._frame.is_numbas:
            self._build.record = record
        else:
            self._build.identity = manifest.identity(self.key.digest)

    def _warn_of_refusal(self) -> None:
        if self._slot.is_requested and not self._frame.is_numbas:
            self._policy.warn_of_refusal(self._function, self._build.refusal)

    def _tell(self, outcome: Outcome, reason: str | None) -> None:
        if not self._frame.is_numbas:
            self._policy.tell(self._function, self._signature, outcome, reason)


@contextmanager
def guarded(policy: Policy, build: Build | None = None) -> Iterator[None]:
    """Keep a fault of the cache's from the program, and note it on the build that it spoils."""
    try:
        yield
    except (Uncacheable, Unusable, Damaged) as error:
        if build:
            build.refusal = error.with_traceback(None)
    except Exception as error:
        policy.fault(error)


def keep_late_code(policy: Policy, address: Address, library: Any) -> None:
    """If an entry has no object code yet, keep that beside it once Python has needed it."""
    code = code_of(library)
    stored = library.stored if isinstance(library, machine_code.LoadedLibrary) else None
    if code.put is None or (stored and stored.object_code):
        return
    # Its symbols tell it from another compile of the same function.
    key = digest_of(ascii((address.key, code.symbols.own)))
    address = address._replace(function=digest_of(f"code {address.function}"), key=key)

    def find() -> Any:
        for store in policy.options.stores:
            with guarded(policy):
                if entry := store.read(address):
                    code.listeners.clear()
                    return pickle.loads(entry[1])
        return None

    def save() -> None:
        if policy.mode not in (None, "off"):
            with guarded(policy):
                payload = pickle.dumps(machine_code.Library.of(library))
                write_entry(policy, address, BUILDS[library].header, payload)

    library.find_emitted = find
    code.listeners.append(save)


def write_entry(
    policy: Policy, address: Address, header: Mapping[str, Any], payload: bytes
) -> None:
    policy.options.store.write(address, header, payload, policy.options.max_size)
    _log("saved to", policy.options.store.path(address))


def _log(event: str, path: object) -> None:
    """Print the line that Numba's own cache would under `debug_cache`."""
    if compilers.settings().get("DEBUG_CACHE"):
        print(f"[cache] data {event} {str(path)!r}")
