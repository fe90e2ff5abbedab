"""Follows the compiles that Python asks for, and finds which earlier ones each depends on.

A function is compiled once for a signature, and takes options such as `fastmath` from whichever
caller comes first. A later caller that would have passed on others gets that code even so. Its
cache entry is then of use only in a process where the first caller also came first.
"""

import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.provenance import is_numbas
from numbaconf.patching.table import SIGNATURE_LISTS
from numbaconf.startup import HOOK


@dataclass(eq=False)
class Outermost:
    """A compile that no other compile set off."""

    label: Hashable
    number: int = field(default_factory=count().__next__)
    needs: set["Outermost"] = field(default_factory=set)


class _Made(NamedTuple):
    """How one signature of a function came to be compiled."""

    options: Hashable
    by: Outermost
    needs: set[Outermost]


class Order:
    """Make one before Numba is imported, so that it sees the options that a compile really has.

    `label(compiler, signature)` is asked as each outermost compile begins. `on_need(labels)` is
    told as soon as that turns out to depend on others, and `on_end(labels)` once it has succeeded.
    """

    def __init__(
        self,
        label: Callable[[Any, Any], Hashable],
        on_need: Callable[[list[Any]], None] = lambda labels: None,
        on_end: Callable[[list[Any]], None] = lambda labels: None,
    ) -> None:
        self._label, self._on_need, self._on_end = label, on_need, on_end
        self._made: WeakKeyDictionary[Any, dict[Hashable, _Made]] = WeakKeyDictionary()
        self._outermost = Outermost(None)
        self._needs: list[set[Outermost]] = []  # Of each compile that is under way.
        hooks = {"compile": self._compile}
        HOOK.after_import("numba.experimental", lambda _: SIGNATURE_LISTS.install(hooks))

    def _compile(self, original: Any, compiler: Any, *given: Any, **keywords: Any) -> Any:
        with sys.modules["numba.core.compiler_lock"].global_compiler_lock._lock:
            signature = given[0] if given else keywords.get("sig") or compiler._sig
            is_of_interest = not self._needs or not is_numbas(function_in(compiler))
            if not is_of_interest or not (described := _describe(compiler, signature)):
                return original(compiler, *given, **keywords)
            arguments, options = described
            if made := self._made.get(compiler, {}).get(arguments):
                self._depend_on(made.needs if options == made.options else {made.by})
                return original(compiler, *given, **keywords)
            needs = set() if self._needs else self._begin(compiler, signature)
            depth = len(self._needs)
            try:
                self._needs.append(needs)
                result = original(compiler, *given, **keywords)
            except sys.modules["numba.core.errors"].ForceLiteralArg:
                self._end(depth)  # The attempt is a part of the call, and has an entry of its own.
                raise
            finally:
                del self._needs[depth:]
            self._made.setdefault(compiler, {})[arguments] = _Made(options, self._outermost, needs)
            self._end(depth)
            return result

    def _begin(self, compiler: Any, signature: Any) -> set[Outermost]:
        self._outermost = Outermost(self._label(compiler, signature))
        return self._outermost.needs

    def _depend_on(self, others: set[Outermost]) -> None:
        for needs in self._needs:
            needs |= others
        if others:
            self._on_need(_labels_of(others))

    def _end(self, depth: int) -> None:
        if not depth:
            self._on_end(_labels_of(self._outermost.needs - {self._outermost}))


def function_in(compiler: Any) -> Any:
    return getattr(compiler, "py_func", None) or compiler.__wrapped__


def _describe(compiler: Any, signature: Any) -> tuple[Hashable, Hashable] | None:
    """The argument types, and the options that a compile would have now, unless Numba objects."""
    from numbaconf.cache.errors import Uncacheable
    from numbaconf.cache.keys import compilers
    from numbaconf.patching.inheritance import Inheritance

    with tolerating(Uncacheable):
        arguments, view = compilers.split_signature(signature)[0], compilers.Compiler(compiler)
        if view.is_a_ufunc:  # It inherits nothing.
            return arguments, None
        flags = view.flags()
        flags.discard("auto_parallel")  # It is never inherited, and reading it may change it.
        return arguments, (compilers.format_flags(flags), Inheritance.now().is_in_a_parallel_loop)
    return None


def _labels_of(compiles: Iterable[Outermost]) -> list[Any]:
    """Those of these compiles and of all that they need, in the order that they ran."""
    found, waiting = set(), [*compiles]
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += each.needs
    return [*dict.fromkeys(each.label for each in sorted(found, key=lambda each: each.number))]
