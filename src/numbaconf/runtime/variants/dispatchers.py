"""Sends each call of a jitted function to the caller's variant.

A dispatcher has a table in C, from argument types to code. After the first change, that table is
only a memo: a call that misses it comes here, and a change empties it. While blocks disagree it
stays empty. So a call costs what it does in Numba, unless it is the first or they disagree.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from numba.core import sigutils, typeinfer
from numba.core.compiler_lock import global_compiler_lock

from numbaconf.runtime.variants import origins
from numbaconf.runtime.variants.overloads import Declared, Overloads, compile_variant
from numbaconf.runtime.variants.python_calls import runs_as_python
from numbaconf.runtime.variants.switch import Switch


class Dispatchers:
    """Follows the dispatchers of the CPU. `kernels` has the differences for those of CUDA."""

    def __init__(self, switch: Switch) -> None:
        self.switch = switch

    def compile(self, dispatcher: Any, signature: Any, compile: Callable[[Any], Any]) -> Any:
        """Do a dispatcher's `compile(signature)` for the caller's variant."""
        key = tuple(self._normalize(signature)[0])
        is_decorating = typeinfer._temporary_dispatcher_map.get(dispatcher.__name__) is dispatcher
        if is_decorating and runs_as_python(dispatcher) and not origins.is_compiling():
            self.withdraw(dispatcher)  # Only a compiled caller would need the code.
            dispatcher.overloads.firsts.setdefault(key, Declared(dispatcher, signature))
            return None
        return compile_variant(self.switch, self.withdraw, dispatcher, key, signature, compile)

    def withdraw(self, dispatcher: Any) -> None:
        """Empty a dispatcher's table, so that its next call comes to us."""
        if not isinstance(dispatcher.overloads, Overloads):
            compile = partial(self._compile_key, dispatcher)
            vars(dispatcher).update(  # All at once, in case of an interrupt.
                overloads=Overloads(dispatcher, self.switch, compile),
                numbaconf_can_compile=dispatcher._can_compile,
                _compile_for_args=partial(self._code_for, dispatcher),
                _insert=lambda *_, **__: None,
            )
        _flag_in_c(dispatcher.__class__).__set__(dispatcher, True)  # Or else a miss is an error.
        dispatcher._clear()
        vars(dispatcher)["numbaconf_memo"] = set()

    def _code_for(self, dispatcher: Any, *values: Any) -> Any:
        """Stands in for `_compile_for_args`, which is given a call that the table lacks."""
        types = key = tuple(map(dispatcher.typeof_pyval, values))
        overloads = dispatcher.overloads
        if not dispatcher._can_compile:
            key = _best_declared(dispatcher, types, values)
        dispatcher._types_active_call.clear()
        if key not in overloads:
            return type(dispatcher)._compile_for_args(dispatcher, *values)
        if self.switch.is_divided:
            return self._code_of(overloads[key])
        with global_compiler_lock._lock:
            code, memo = self._code_of(overloads[key]), dispatcher.numbaconf_memo
            if not self.switch.is_divided and types not in memo:
                self.switch.until_next_change(dispatcher, self.withdraw)
                self._insert(dispatcher, [each._code for each in types], code)
                memo.add(types)
                if memo is not dispatcher.numbaconf_memo:  # A signal handler has just reloaded.
                    self.withdraw(dispatcher)
            return code

    _normalize = staticmethod(sigutils.normalize_signature)

    def _compile_key(self, dispatcher: Any, key: Any) -> None:
        dispatcher.compile(key)

    def _code_of(self, result: Any) -> Any:
        return result.entry_point

    def _insert(self, dispatcher: Any, type_codes: list[int], code: Any) -> None:
        type(dispatcher)._insert(dispatcher, type_codes, code)


def _best_declared(dispatcher: Any, types: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
    """Choose among a function's declared signatures, or raise, as Numba's table would."""
    declared = dispatcher.overloads.firsts
    keys = [*declared]
    for is_retry in (False, True):
        with suppress(TypeError):  # None fits, or several fit equally.
            if not is_retry or dispatcher._search_new_conversions(*values):
                return keys[dispatcher._tm.select_overload(types, keys, True, False)]
    dispatcher._explain_ambiguous(*values)
    in_object_mode = [key for key in keys if declared[key].objectmode]
    return in_object_mode[0] if in_object_mode else dispatcher._explain_matching_error(*values)


@cache
def _flag_in_c(kind: Any) -> Any:
    return next(
        vars(each)["_can_compile"] for each in kind.__mro__[::-1] if hasattr(each, "_insert")
    )


def _can_compile(dispatcher: Any) -> bool:
    if not isinstance(dispatcher.overloads, Overloads):
        return bool(_flag_in_c(dispatcher.__class__).__get__(dispatcher))
    return bool(dispatcher.numbaconf_can_compile or dispatcher.overloads.is_compiling_again)


def _set_can_compile(dispatcher: Any, can_compile: bool) -> None:
    if not isinstance(dispatcher.overloads, Overloads):
        _flag_in_c(dispatcher.__class__).__set__(dispatcher, can_compile)
    else:
        dispatcher.numbaconf_can_compile = can_compile
        dispatcher._clear()  # The memo may hold a choice among the declared signatures.
        dispatcher.numbaconf_memo = set()


def _nopython_signatures(dispatcher: Any) -> list[Any]:
    """List a dispatcher's signatures without compiling a variant of each.

    Numba reads this list to type every call, and most of them may never be called.
    """
    results = overloads = dispatcher.overloads
    if isinstance(overloads, Overloads):
        known = overloads.firsts | overloads.compiled
        results = {k: overloads[k] if type(known[k]) is Declared else known[k] for k in overloads}
    return [each.signature for each in results.values() if not each.objectmode]


PROPERTIES = {
    "can_compile": property(_can_compile, _set_can_compile),
    "nopython_signatures": property(_nopython_signatures),
}
