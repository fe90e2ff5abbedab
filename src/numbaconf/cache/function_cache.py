"""Serves Numba's requests for compiled code, from our entries or else from its own cache."""

import pickle
from typing import Any

from numbaconf.cache.frames import Frame
from numbaconf.cache.guards.builds import BUILDS, Build
from numbaconf.cache.guards.record import record_of
from numbaconf.cache.hooks.slots import Loaded, Slot, load_with_numba
from numbaconf.cache.keys.fingerprint import digest_of
from numbaconf.cache.lookup import Lookup, guarded, write_entry
from numbaconf.cache.policy import Policy
from numbaconf.cache.serialize.machine_code import Library
from numbaconf.cache.speedups.lazy_code import emit
from numbaconf.patching.events import NEVER_ASKED
from numbaconf.patching.provenance import is_numbas


class FunctionCache:
    """The cache as `cache.hooks.slots` sees it. Each method runs under Numba's compiler lock."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def is_in_charge(self) -> bool:
        return self.policy.mode is not None

    def folder(self) -> str:
        return str(self.policy.options.store.folder)

    def fault(self, error: Exception) -> None:
        self.policy.fault(error)

    def loaded_as(self, library: Any) -> tuple[Any, ...]:
        return BUILDS.get(library, Build()).loaded_as

    def look_up(self, slot: Slot, signature: Any, frame: Frame) -> Any:
        if self.policy.mode is None:
            return self._leave_to_numba(slot, signature, frame)
        slot.compiler.prepare()
        with guarded(self.policy):
            return Lookup(self.policy, slot, signature, frame).run()
        frame.steps = frame.on_compiled = None  # After a fault, Numba just compiles.
        return None

    def look_up_wrapper(self, kernel: Any, layout: object) -> Loaded:
        """Load the loop around a ufunc's kernel. It calls a symbol, so it is filed under that."""
        build = BUILDS.get(kernel)
        if build is None or build.address is None or self.policy.mode in (None, "off"):
            return None, None
        address = build.address._replace(
            function=digest_of(f"loop {build.address.function}"),
            key=digest_of(ascii((build.address.key, layout))),
        )

        def save(library: Any) -> None:
            library._ensure_finalized()
            emit(library)
            with guarded(self.policy):
                write_entry(self.policy, address, build.header, pickle.dumps(Library.of(library)))

        for store in self.policy.options.stores:
            with guarded(self.policy):
                if entry := store.read(address):
                    return pickle.loads(entry[1]).load(), None
        return None, save

    def helper_compiled(self, frame: Frame, library: Any) -> None:
        BUILDS[library] = build = Build()
        with guarded(self.policy, build):
            build.record = record_of(frame.steps or [], library, (), {})

    def _leave_to_numba(self, slot: Slot, signature: Any, frame: Frame) -> Any:
        """Use Numba's own cache, and tell of what it does."""
        loaded = load_with_numba(slot, signature)
        frame.on_compiled = lambda result: slot.stock_cache.save_overload(signature, result)
        if is_numbas(slot.function):
            return loaded
        if loaded is not None:
            self.policy.tell(slot.function, signature, "hit", None)
        elif slot.is_requested:
            reason = "Numba's own cache has no entry for it"
            self.policy.announce(slot.function, signature, "miss", reason)
        else:
            self.policy.announce(slot.function, signature, "off", NEVER_ASKED)
        return loaded
