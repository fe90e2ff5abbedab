"""Installs the speed-ups, each where `patching.table` names it."""

from collections.abc import Callable
from functools import partial

from numba.core import imputils, ir
from numba.core.typing import templates

from numbaconf.cache.speedups import entry_points, lazy_code, library, messages, shortcuts, waste
from numbaconf.patching.table import SPEEDUPS


def install(is_on: Callable[[], bool]) -> None:
    """While `is_on()` is false, new code is compiled and emitted as in Numba."""
    builtin = {imputils.builtin_registry, templates.builtin_registry}
    SPEEDUPS.install(
        {
            "finalize": partial(lazy_code.finalize, is_on),
            "note_fastmath": lazy_code.note_fastmath,
            "module_for_linking": lazy_code.module_for_linking,
            "with_code": lazy_code.with_code,
            "set_environment": lazy_code.set_environment,
            "make_entry_point": entry_points.make_entry_point,
            "use_llvm": waste.as_one_use_of_llvm,
            "optimize_definitions": waste.optimize_definitions,
            "optimize_module": waste.optimize_module,
            "variables_in": shortcuts.variables_in(ir.Var, ir.Inst),
            "values_of_flags": shortcuts.values_of_flags,
            "jit_for_overloads": partial(waste.jit_for_overloads, is_on),
            "create_wrapper": waste.create_wrapper,
            "rewrite_raises": partial(messages.rewrite_raises, is_on),
            "set_exception": messages.set_exception,
            "box": messages.box,
            "load_registries": partial(library.load_registries, builtin),
        }
    )
    library.LateSciPy(is_on).install()
