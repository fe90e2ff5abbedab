"""A dispatcher's compiled signatures, with a result for each variant that has been asked for."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from functools import partial
from threading import get_ident
from types import SimpleNamespace
from typing import Any

from numba.core import config, utils
from numba.core.compiler_lock import global_compiler_lock

from numbaconf.runtime.variants import module_options, origins
from numbaconf.runtime.variants.switch import Switch, Variant


class Declared:
    """A placeholder for the result of a declared signature that has not been compiled yet."""

    objectmode, entry_point = False, None

    def __init__(self, dispatcher: Any, signature: Any) -> None:
        self.library = SimpleNamespace()
        origins.keep_origin(self, origins.new_origin(dispatcher, signature), dispatcher)


class Overloads(MutableMapping[Any, Any]):
    """Takes the place of a dispatcher's `overloads`, once a setting has changed under it.

    It has every signature that was ever compiled. Reading one gives the caller's variant of it,
    which is compiled then if need be.
    """

    def __init__(self, dispatcher: Any, switch: Switch, compile: Callable[[Any], object]) -> None:
        """File the dispatcher's results under the variant in force. `compile` takes a key."""
        self.switch, self._compile = switch, compile
        self.firsts: dict[Any, Any] = dispatcher.overloads  # Each key's first result.
        self._tables: dict[Variant, dict[Any, Any]] = defaultdict(dict)
        self._tables[switch.in_force].update(self.firsts)
        self._hidden: frozenset[tuple[int, Any]] = frozenset()  # Threads, and what they compile.
        context = dispatcher.targetdescr.target_context
        weakref.finalize(dispatcher, _unregister, context, self._tables)

    @property
    def compiled(self) -> dict[Any, Any]:
        """The results that the caller's variant has already."""
        return self._tables[self.switch.for_caller()]

    @property
    def is_compiling_again(self) -> bool:
        return any(thread == get_ident() for thread, _ in self._hidden)

    def hiding(self, key: Any, compile: Callable[[], Any]) -> Any:
        """Run a compile with its key out of sight, or else Numba would take it for done."""
        with global_compiler_lock._lock:
            before = self._hidden
            try:
                self._hidden = before | {(get_ident(), key)}
                return compile()
            finally:
                self._hidden = before

    def __getitem__(self, key: Any) -> Any:
        while (result := self.compiled.get(key)) is None:
            if key not in self:
                raise KeyError(key)
            self.hiding(key, partial(self._compile, key))
        return result

    def __contains__(self, key: object) -> bool:
        return key in self.firsts and (
            (get_ident(), key) not in self._hidden or key in self.compiled
        )

    def __iter__(self) -> Iterator[Any]:
        return iter([key for key in list(self.firsts) if key in self])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __setitem__(self, key: Any, result: Any) -> None:
        self.compiled[key] = result
        self.firsts.setdefault(key, result)

    def __delitem__(self, key: Any) -> None:
        del self.firsts[key]
        for table in self._tables.values():
            table.pop(key, None)

    def clear(self) -> None:
        for key in list(self.firsts):
            del self[key]


def compile_variant(
    switch: Switch,
    withdraw: Callable[[Any], None],
    dispatcher: Any,
    key: Any,
    signature: Any,
    compile: Callable[[Any], Any],
) -> Any:
    """Do a dispatcher's `compile(signature)` for the caller's variant, and keep its origin.

    If another variant has the key already, it is compiled as it was then. `withdraw(dispatcher)`
    must give the dispatcher its `Overloads`, and is called when the variant next changes.
    """
    with global_compiler_lock._lock:
        if not origins.is_compiling():
            config.reload_config()  # The compile would do it, but we must know the variant first.
        switch.until_next_change(dispatcher, withdraw)
        run = partial(_compile, switch, dispatcher, key, signature)
        if not switch.in_force.modules:
            return run(compile)
        compile = partial(module_options.with_own_options, switch.in_force, dispatcher, compile)
        return module_options.without_callers_options(dispatcher, run, compile)


def _compile(
    switch: Switch, dispatcher: Any, key: Any, signature: Any, compile: Callable[[Any], Any]
) -> Any:
    overloads = dispatcher.overloads
    firsts = getattr(overloads, "firsts", overloads)
    if key in firsts:
        origin = origins.origin_of(firsts[key])
        origins.note_callee(dispatcher.py_func, origin)
        if key in getattr(overloads, "compiled", overloads):
            return compile(signature)
        again = partial(origins.compile_again, origin, dispatcher, compile)
        return overloads.hiding(key, partial(switch.compile, again))
    origin, known = origins.new_origin(dispatcher, signature), len(firsts)
    returned = switch.compile(partial(origins.compile_from, origin, compile))
    if len(firsts) > known:
        origins.keep_origin(next(reversed(firsts.values())), origin, dispatcher)
        origins.note_callee(dispatcher.py_func, origin)
    return returned


def _unregister(context: Any, tables: dict[Variant, dict[Any, Any]]) -> None:
    """Have the target forget a dispatcher's results, as Numba does for the first of each."""
    for table in () if utils.shutting_down() else tables.values():
        for result in table.values():
            context._defns.pop(result.entry_point, None)
