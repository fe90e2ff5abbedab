"""Holds back each change that comes too late, because Numba or CUDA has read the old value."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from numbaconf.checks.bindings import Binding
from numbaconf.config.config import Config
from numbaconf.config.diff import Change, Diff
from numbaconf.findings import Origin
from numbaconf.runtime.config_as_read import as_read
from numbaconf.runtime.process import Numba
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.setting import Setting, Stage

THREADS = "NUMBA_NUM_THREADS"


def with_frozen_values(old: Config, numba: Numba, known: Collection[Stage]) -> Config:
    """Correct `old` to the values that Numba really read at each stage that is not yet `known`.

    They can differ from ours, if the program changed a variable after the last reload and before
    Numba read it.
    """
    reads = numba.reads_by_stage()
    for stage in reads.keys() - known:
        parsed, bindings = as_read(reads[stage], old), dict(old.bindings)
        for change in parsed.changes_from(old.values):
            setting = SETTINGS.get(change.variable)
            if setting and setting.attribute and _is_read_at(stage, setting, old):
                bindings.pop(change.variable, None)
                if binding := parsed.bindings.get(change.variable):
                    bindings[change.variable] = binding
        old = replace(old, bindings=bindings)
    return old


def hold_frozen(old: Config, wanted: Config, numba: Numba, may_lower: bool) -> Config:
    """Return `wanted` with each frozen setting kept at its old value, and listed as `pending`.

    With `may_lower`, a lower `num_threads` is not held back, but uses part of the pool.
    """
    in_force = old.values | ({THREADS: numba.pool_size()} if numba.is_imported else {})
    allowed = wanted
    pending = []
    for change in wanted.changes_from(in_force):
        name, stage = change.variable, _deadline(change, in_force, wanted, numba)
        # Holding a setting back also puts back the defaults that depend on it.
        if allowed.values.get(name) == change.old or not numba.has_passed(stage):
            continue
        if name == "NUMBA_THREADING_LAYER" and change.new == numba.layer():
            continue  # That layer is already running, whatever setting chose it.
        is_lower = name == THREADS and change.new < change.old and name in wanted.bindings
        if is_lower and (may_lower or (_is_lowered(name, old) and change.new == old.values[name])):
            # The pool keeps its size, which Numba must go on reading, and only part of it is used.
            lowered = wanted.bindings[name]._replace(text=str(change.old))
            allowed = allowed.with_written({name: lowered})
            continue
        # Report only what the user changed. A default can move by itself, as with CPU affinity.
        if name in wanted.bindings or (name in old.bindings and not old.bindings[name].is_pin):
            reason = f"it is read {stage.value}, which has already happened"
            pending.append(replace(change, applied=False, reason=reason))
        stays_lowered = _is_lowered(name, old) and not may_lower
        allowed = _with_old_value(
            replace(change, old=old.values[name]) if stays_lowered else change, old, allowed
        )
    return replace(allowed, pending=Diff(pending)) if pending else allowed


def applied_changes(old: Config, new: Config) -> list[Change]:
    """List the changes from `old` to `new`, with a caveat on a lowered thread count."""
    reach = "through set_num_threads, which reaches only the calling thread"
    return [
        replace(each, reason=reach) if _is_lowered(each.variable, new) else each
        for each in new.changes_from(old.values)
    ]


def _is_read_at(stage: Stage, setting: Setting, config: Config) -> bool:
    """Whether this stage is the one that freezes the setting."""
    if stage is Stage.MLIR_IMPORT:
        return setting.freezes_at_mlir_import
    return setting.stage_in(config.target.release) is stage


def _is_lowered(name: str, config: Config) -> bool:
    """Whether this is Numba's thread count, and only part of the pool is in use."""
    binding = config.bindings.get(name)
    return name == THREADS and binding is not None and binding.value != int(binding.text)


def _deadline(change: Change, in_force: Mapping[str, Any], wanted: Config, numba: Numba) -> Stage:
    """Return the stage after which this change comes too late."""
    if change.variable not in SETTINGS:
        return Stage.COMPILE
    if SETTINGS[change.variable].freezes_at_mlir_import and numba.has_passed(Stage.MLIR_IMPORT):
        return Stage.MLIR_IMPORT
    if change.variable == "NUMBA_OPT" and "max" in (change.old, change.new):
        return Stage.FIRST_DECORATION  # Unlike the numbered levels, in every release.
    is_jit_restored = change.variable == "NUMBA_DISABLE_JIT" and not change.new
    if is_jit_restored and numba.has_passed(Stage.TYPED_IMPORT):
        return Stage.TYPED_IMPORT  # Its own helpers were left as plain Python.
    if change.variable == "NUMBA_DEBUG_NRT" and in_force.get("NUMBA_DEBUG_NRT_STACK_LIMIT"):
        return Stage.IMPORT  # Together they fix the signature of the runtime's functions.
    return SETTINGS[change.variable].stage_in(wanted.target.release)


def _with_old_value(change: Change, old: Config, new: Config) -> Config:
    """Return `new` with one setting kept at the value that it had before the change."""
    name = change.variable
    if (kept := old.bindings.get(name)) and kept.value == change.old:
        return new.with_written({name: kept})
    unset = new.with_written({name: None})
    # A user's variable is overwritten rather than deleted, so that their deleting it shows.
    if change.old is None or (unset.values[name] == change.old and name not in new.sources.environ):
        return unset
    pin = Binding(
        change.old, SETTINGS[name].kind.format(change.old), Origin("default"), is_pin=True
    )
    return new.with_written({name: pin})
