"""Names the compiled code that a changed setting cannot reach, such as a `cfunc`."""

import gc
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from numbaconf.checks.running import unreached_code
from numbaconf.config.diff import Change
from numbaconf.config.isolation import CODE_CHANGING
from numbaconf.findings import Finding
from numbaconf.runtime.module_keys import keys_for
from numbaconf.schema.modules import is_option, split


@dataclass(eq=False, repr=False)
class FixedCode:
    name: str
    is_a_kernel: bool = False
    values: Mapping[str, Any] | None = None  # Those that it has, once they are no longer in force.
    has_had_a_warning: bool = False

    def misses(self, change: Change, owner: object) -> bool:
        if is_option(change.variable):
            name, option = split(change.variable)
            is_concerned = bool(keys_for(owner, {name: {option: None}}))
        else:
            is_concerned = self.is_a_kernel or "CUDA" not in change.variable
        return is_concerned and (self.values or {}).get(change.variable) != change.new


FIXED: WeakKeyDictionary[Any, FixedCode] = WeakKeyDictionary()  # By what keeps the code in use.


def not_reaching(
    changes: Iterable[Change], old: Mapping[str, Any]
) -> tuple[list[Change], list[Finding]]:
    """Find the compiled code that these changes cannot reach.

    Returns a second, unapplied change that names such code for each, and the warnings that are new.
    """
    changes = [
        each for each in changes if each.variable in CODE_CHANGING or is_option(each.variable)
    ]
    fixed = _all_fixed() if changes else {}
    for each in fixed.values():
        each.values = each.values or old
    not_applied, findings = [], []
    for change in changes:
        if missed := [each for owner, each in fixed.items() if each.misses(change, owner)]:
            names = ", ".join(dict.fromkeys(each.name for each in missed))
            reason = f"it does not reach {names}, whose compiled code cannot be replaced"
            not_applied.append(replace(change, applied=False, reason=reason))
            if not all(each.has_had_a_warning for each in missed):
                findings.append(unreached_code(change.variable, change.origin, reason))
            for each in missed:
                each.has_had_a_warning = True
    return not_applied, findings


def _all_fixed() -> dict[Any, FixedCode]:
    if mlir := getattr(sys.modules.get("numba_cuda_mlir.descriptor"), "MLIRDispatcher", None):
        for each in gc.get_objects():
            if type(each) is mlir and getattr(each, "overloads", None):
                FIXED.setdefault(each, FixedCode(each.py_func.__qualname__, is_a_kernel=True))
    return dict(FIXED.items())
