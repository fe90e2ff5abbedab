"""Holds back the changes that this process is too far along to take."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from numbaconf.adapter.config_as_read import as_read
from numbaconf.adapter.process import Numba
from numbaconf.checks.entries import Entry
from numbaconf.config.config import Config
from numbaconf.config.diff import Change, Diff
from numbaconf.findings import Origin
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.setting import Setting, Stage

THREADS = "NUMBA_NUM_THREADS"


def caught_up(old: Config, numba: Numba, known: Collection[Stage]) -> Config:
    """Return `old` with the values that settings really froze with since the last reload.

    They can differ from ours, if the program changed a variable before Numba read it.
    """
    reads = numba.reads_by_stage()
    for stage in reads.keys() - known:
        parsed, entries = as_read(reads[stage], old), dict(old.entries)
        for change in parsed.changes_from(old.values):
            setting = SETTINGS.get(change.variable)
            if setting and setting.attribute and _is_read_at(stage, setting, old):
                entries.pop(change.variable, None)
                if entry := parsed.entries.get(change.variable):
                    entries[change.variable] = entry
        old = replace(old, entries=entries)
    return old


def hold_frozen(old: Config, wanted: Config, numba: Numba, may_lower: bool) -> Config:
    """What can be put in force of the wanted configuration, with the rest as its `pending`."""
    in_force = old.values | ({THREADS: numba.pool_size()} if numba.is_imported else {})
    held = wanted
    pending = []
    for change in wanted.changes_from(in_force):
        name, stage = change.variable, _stage(change, in_force, wanted, numba)
        # Once a setting is held, the defaults that follow it are back where they were too.
        if held.values.get(name) == change.old or not numba.has_passed(stage):
            continue
        if name == "NUMBA_THREADING_LAYER" and change.new == numba.layer():
            continue  # However it was chosen, that is the one which runs.
        is_lower = name == THREADS and change.new < change.old and name in wanted.entries
        if is_lower and (may_lower or (_is_lowered(name, old) and change.new == old.values[name])):
            # The pool keeps its size, which Numba must go on reading, and only part of it is used.
            held = held.with_written({name: wanted.entries[name]._replace(text=str(change.old))})
            continue
        # A default that has moved with the host, such as its affinity, is no one's change.
        if name in wanted.entries or (name in old.entries and not old.entries[name].is_pin):
            reason = f"it is read {stage.value}, which has already happened"
            pending.append(replace(change, applied=False, reason=reason))
        stays_lowered = _is_lowered(name, old) and not may_lower
        held = _keeping(
            replace(change, old=old.values[name]) if stays_lowered else change, old, held
        )
    return replace(held, pending=Diff(pending)) if pending else held


def applied_changes(old: Config, new: Config) -> list[Change]:
    reach = "through set_num_threads, which reaches only the calling thread"
    return [
        replace(each, reason=reach) if _is_lowered(each.variable, new) else each
        for each in new.changes_from(old.values)
    ]


def _is_read_at(stage: Stage, setting: Setting, config: Config) -> bool:
    if stage is Stage.MLIR_IMPORT:
        return setting.freezes_at_mlir_import
    return setting.stage_in(config.target.release) is stage


def _is_lowered(name: str, config: Config) -> bool:
    """Whether this is Numba's thread count, and only part of the pool is in use."""
    entry = config.entries.get(name)
    return name == THREADS and entry is not None and entry.value != int(entry.text)


def _stage(change: Change, in_force: Mapping[str, Any], wanted: Config, numba: Numba) -> Stage:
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


def _keeping(change: Change, old: Config, new: Config) -> Config:
    """Return `new` with one setting kept at the value that it had before the change."""
    name = change.variable
    if (kept := old.entries.get(name)) and kept.value == change.old:
        return new.with_written({name: kept})
    unset = new.with_written({name: None})
    # A user's variable is overwritten rather than deleted, so that their deleting it shows.
    if change.old is None or (unset.values[name] == change.old and name not in new.sources.environ):
        return unset
    pin = Entry(change.old, SETTINGS[name].kind.spell(change.old), Origin("default"), is_pin=True)
    return new.with_written({name: pin})
