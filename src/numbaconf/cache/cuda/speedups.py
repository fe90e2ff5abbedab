"""Gives numba-cuda's copy of the compiler those of `cache.speedups` that change no code."""

from functools import partial

from numba.cuda.core import imputils, ir
from numba.cuda.typing import templates

from numbaconf.cache.speedups import library, shortcuts
from numbaconf.patching.table import KERNEL_SPEEDUPS


def install() -> None:
    builtin = {imputils.builtin_registry, templates.builtin_registry}
    KERNEL_SPEEDUPS.install(
        {
            "variables_in": shortcuts.variables_in(ir.var_types, ir.inst_types),
            "values_of_flags": shortcuts.values_of_flags,
            "load_registries": partial(library.load_registries, builtin),
        }
    )
