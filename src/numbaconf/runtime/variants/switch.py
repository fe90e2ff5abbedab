"""Knows which variant of the code is in force, and takes the others out of use when it changes."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from numbaconf.config.isolation import CODE_CHANGING
from numbaconf.runtime.block import Block, disagree_on, in_callers_order
from numbaconf.runtime.module_keys import options_for
from numbaconf.schema.modules import ModuleOptions, is_option

Result = TypeVar("Result")


class Variant:
    """One combination of the settings that change compiled code."""

    def __init__(self, values: tuple[object, ...], modules: ModuleOptions) -> None:
        self.values, self.modules = values, modules
        self.key = values, ascii(modules)
        # What a target context had compiled for itself, when this was last in force.
        self.helpers: dict[Any, Any] = {}
        self.generators: dict[Any, Any] = {}
        self.private_memos: dict[str, Any] = {}  # The same, for functions with options by module.
        self._options: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()

    def options_for(self, compiler: Any) -> dict[str, Any]:
        """The options that `modules:` gives to a dispatcher or a cfunc."""
        if (options := self._options.get(compiler)) is None:
            options = self._options[compiler] = options_for(compiler, self.modules)
        return options


class Switch:
    """The variant in force for one target: the CPU, or CUDA."""

    def __init__(self, context: Callable[[], Any], is_for_kernels: bool = False) -> None:
        """`context()` gives the target's context, or `None` until it has one."""
        self._context, self._is_for_kernels = context, is_for_kernels
        self._attributes = {
            variable: each.attribute
            for variable, each in CODE_CHANGING.items()
            if each.attribute and (is_for_kernels or "CUDA" not in variable)
        }
        self.in_force = Variant(self._values_now(), {})
        self.is_divided = False  # Whether open blocks disagree, so that it depends on who calls.
        self._variants = {self.in_force.key: self.in_force}
        self._blocks: tuple[Block, ...] = ()
        self._by_order: dict[tuple[Block, ...], Variant] = {}
        self._in_use: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()

    @property
    def is_spoiled(self) -> bool:
        """Whether code was compiled under other settings than ours, as after a bare `setenv`."""
        return self._variants.get(self.in_force.key) is not self.in_force

    def for_caller(self) -> Variant:
        """The variant that the calling thread or task is to run."""
        if not self.is_divided:
            return self.in_force
        if variant := self._by_order.get(in_callers_order(self._blocks)):
            return variant
        with global_compiler_lock._lock:
            config.reload_config()  # This puts the caller's blocks on top.
            self._by_order[in_callers_order(self._blocks)] = self.in_force
            return self.in_force

    def until_next_change(self, code: Any, withdraw: Callable[[Any], None]) -> None:
        """Note that calls reach some code directly, and how to end that once it is out of date.

        The caller holds the compiler's lock.
        """
        if self.is_divided:
            withdraw(code)
        else:
            self._in_use[code] = withdraw

    def follow(self, blocks: tuple[Block, ...], modules: ModuleOptions) -> None:
        """Put in force the variant that `numba.config` now describes, under these open blocks."""
        variant = Variant(self._values_now(), {} if self._is_for_kernels else modules)
        variant = self._variants.setdefault(variant.key, variant)
        is_divided = disagree_on(self._changes_code, blocks)
        if variant is not self.in_force or is_divided:
            for code, withdraw in list(self._in_use.items()):
                withdraw(code)
            self._in_use.clear()
        if variant is not self.in_force:
            self._swap_memos(variant)
        if self.is_spoiled or not _is_reordering(self._blocks, blocks):
            self._by_order = {}
        self.in_force, self.is_divided, self._blocks = variant, is_divided, blocks

    def compile(self, compile: Callable[[], Result]) -> Result:
        """Run a compile. If it was not wholly under the variant in force, spoil that variant."""
        variant = self.in_force
        try:
            return compile()
        finally:
            if self._values_now() != variant.values:
                self._spoil(variant)
            if self.in_force is not variant:  # As when a signal handler has reloaded.
                self._spoil(self.in_force)
                self.follow(self._blocks, self.in_force.modules)

    def _spoil(self, variant: Variant) -> None:
        """See that a variant's code is not used again after the next `follow`."""
        self._variants = {key: each for key, each in self._variants.items() if each is not variant}

    def _swap_memos(self, variant: Variant) -> None:
        if context := self._context():
            helpers, generators = context.cached_internal_func, context._generators
            self.in_force.helpers.update(helpers)
            self.in_force.generators.update(generators)
            helpers.clear()  # In place, since copies of the context share these.
            helpers.update(variant.helpers)
            generators.update(variant.generators)  # One that another variant made may be passed in.

    def _changes_code(self, variable: str) -> bool:
        return variable in self._attributes or (is_option(variable) and not self._is_for_kernels)

    def _values_now(self) -> tuple[object, ...]:
        return tuple(getattr(config, name, None) for name in self._attributes.values())


def _is_reordering(before: tuple[Block, ...], after: Iterable[Block]) -> bool:
    return before != after and set(before) == set(after)


CPU = Switch(lambda: vars(cpu_target).get("_toplevel_target_context"))
