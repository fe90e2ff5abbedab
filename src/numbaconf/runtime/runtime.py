"""`Runtime`: the configuration in force in this process, and each way of changing it.

Every change goes the same way. `_plan` works out how much of a configuration the process can still
take, and `_put_in_force` applies that. Both run inside a step, which `steps.py` takes under the
locks.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from numbaconf.checks.running import frozen, not_applied
from numbaconf.config.config import Config
from numbaconf.config.diff import NO_CHANGES, Diff
from numbaconf.config.exports import Applied, Exports, Texts, differences, write
from numbaconf.config.resolve import as_inherited, resolve
from numbaconf.config.sources import Contents, Sources, our_variables, users_environment
from numbaconf.config.warn import warn_of
from numbaconf.findings import ConfigError, Finding, any_ends_reading
from numbaconf.runtime.block import Block, in_callers_order, overrides_of
from numbaconf.runtime.cache_start import CacheStart
from numbaconf.runtime.compiled_code import CompiledCode
from numbaconf.runtime.config_as_read import (
    as_running,
    unchanged_attributes,
    with_cudas_environment,
)
from numbaconf.runtime.fixed_code import not_reaching
from numbaconf.runtime.freezing import THREADS, applied_changes, hold_frozen, with_frozen_values
from numbaconf.runtime.log_level import LogLevel
from numbaconf.runtime.own_counts import OwnCounts
from numbaconf.runtime.plan import Plan
from numbaconf.runtime.process import Numba
from numbaconf.runtime.steps import Steps
from numbaconf.schema.registry import BY_ATTRIBUTE
from numbaconf.schema.setting import Stage
from numbaconf.threads.pools import Pools, load_tbb_if_needed
from numbaconf.threads.workers import follow_workers

if TYPE_CHECKING:
    from numbaconf.cache.options import Report
    from numbaconf.runtime.code_cache import CodeCache

# Comparing the mapping behind os.environ takes under a microsecond; decoding it, dozens.
_RAW_ENVIRON: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


class _State(NamedTuple):
    """What is in force. It is replaced whole, so that no one sees half of a change."""

    config: Config
    blocks: tuple[Block, ...]  # The open overrides. The first holds those inherited from a parent.
    stages: frozenset[Stage]  # The stages that Numba had passed when this was put in force.
    # The environment as the last reload left it. While it is the same, a reload need not parse it.
    raw_environ: dict[bytes, bytes] | None = None


class Runtime:
    """Keeps the environment and Numba in step with one `Config`. A process has one."""

    def __init__(self) -> None:
        self.numba = Numba()
        self._steps = Steps(self.numba)
        self._state: _State | None = None
        # The state, and the environment that needed no repair under it, at the last compile.
        self._last_sound: tuple[_State | None, dict[bytes, bytes] | None] = None, None
        # True while only a CUDA library's import has applied the configuration. Numba's import,
        # or the program's first call to us, then reads the sources again.
        self.is_provisional = False
        self.subscribers = self._steps.subscribers
        self.after_fork: set[Callable[[], None]] = set()  # Called in each forked child.
        self.cache_listeners: list[Callable[[Report], None]] = []
        self._pools = Pools()
        self._own_counts = OwnCounts(self.numba)
        self._log_level = LogLevel()
        self._compiled_code = CompiledCode()
        self._code_cache: CodeCache | None = None
        self._cache_start = CacheStart(lambda: self.config, self.code_cache)
        self.numba.follow(self._owns_file, self._before_numba_reads)
        follow_workers(self)

    @property
    def config(self) -> Config | None:
        """The configuration in force, or `None` before the first reload."""
        return self._state.config if self._state else None

    def code_cache(self) -> "CodeCache":
        """Return our cache. The first call installs it, and `cache.mode` then steers it."""
        from numbaconf.runtime.code_cache import CodeCache  # Not before the first decoration.

        if self._code_cache is None:
            self._code_cache = CodeCache(lambda: self.config, self.cache_listeners)
        return self._code_cache

    def current(self) -> Config:
        """Return the configuration in force, reloading first if there has been no reload yet.

        If another thread's or task's override hides one of the caller's, that is put back on top.
        """
        if self._state is None or (self.is_provisional and not self._steps.is_inside_one()):
            self.reload()
        if self._is_own_override_hidden() and not self._steps.is_inside_one():
            return self._steps.take(self._put_own_blocks_last) or self.current()
        # A signal handler may be asking, in the middle of the first reload.
        return self.config or resolve(self.gather())

    def gather(self) -> Sources:
        """Read the files and variables as they are now, and keep the overrides in force."""
        return Sources.gather(os.environ, ours=self.config.exports if self.config else None)

    def reload(
        self,
        profile: str | Sequence[str] | None = None,
        if_files_are: Mapping[str, Contents] | None = None,
        applied: Applied | None = None,
    ) -> Diff:
        """Read the sources, put them in force, and return what changed.

        The watcher passes `if_files_are`, the contents that it saw. If the files have changed again
        since then, nothing is done. `applied` replaces what an earlier `Settings` gave.
        """
        state = self._state
        is_plain = profile is None and applied is None
        may_be_current = state and is_plain and state.raw_environ == _RAW_ENVIRON
        may_be_current = may_be_current and not self._compiled_code.is_spoiled
        if state and may_be_current and state.config.sources.files_are_unchanged():
            return NO_CHANGES

        def step() -> Diff:
            sources = self.gather().choosing(profile)
            sources = sources if applied is None else replace(sources, applied=applied)
            if if_files_are not in (None, sources.files):
                return NO_CHANGES
            plan = self._plan(resolve(sources).runnable())
            warn_of(plan.new_findings)  # Now, so that a warning which is an error changes nothing.
            diff = self._put_in_force(plan)
            self.is_provisional = False
            self._steps.notices += plan.frozen_findings
            self._note_as_read(sources)
            return diff

        return self._steps.take(step) or NO_CHANGES

    def start(self, is_to_run: bool = True) -> None:
        """Do the first reload, as Numba is imported.

        An unusable configuration raises `ConfigError`. A warning never raises, even under `-W
        error`. A process that only compiles may do so for a CPU that this machine is not.
        """

        def step() -> None:
            config = resolve(self.gather())
            config = config.runnable() if is_to_run else config.usable().with_whole_paths()
            self._put_in_force_and_tell(self._plan(config))
            self.is_provisional = False

        self._steps.take(step)

    def start_leniently(self, is_provisional: bool = False) -> None:
        """Do the first reload. If the sources are unusable, warn and keep what was inherited.

        This also runs in a forkserver's worker, which may have Numba and a configuration already.
        Those are the server's, and are replaced.
        """

        def step() -> None:
            sources, inherited = Sources.gather(os.environ), users_environment(os.environ)[1]
            wanted, notices = _resolve_leniently(sources, inherited)
            if wanted:
                if self.numba.is_imported:
                    self.numba.resize_pool(wanted.values[THREADS])
                plan = self._plan(wanted, (Block(sources.overrides),), may_lower=True)
                self._put_in_force(plan)
                self.is_provisional = is_provisional
                # Drop any warning that a setting has changed: the program has only just begun.
                self._steps.notices.clear()
                notices += plan.frozen_findings
            self._steps.notices += notices

        self._steps.take(step)

    def adopt(self, overrides: Texts, variables: Texts) -> Config:
        """Take on a Dask client's settings, and return the configuration that results.

        The variables are set, and the overrides replace those that the process inherited.
        """

        def step() -> None:
            write(variables)
            self._blocks[0].texts = overrides
            self._put_in_force(self._plan(self._config_with(self._blocks).runnable()))

        self.current()
        self._steps.take(step)
        return self.current()

    def take_share(self, is_child: bool) -> None:
        """Lower this worker's thread counts to its share. It began with the whole job's."""

        def step() -> None:
            config = self.current()
            wanted = resolve(replace(config.sources, is_child=is_child)).with_whole_paths()
            if self.numba.is_imported:
                self.numba.resize_pool(min(wanted.values[THREADS], self.numba.pool_size()))
            self._put_in_force_and_tell(self._plan(wanted, may_lower=True))

        self._steps.take(step)

    def variables_in_force(self) -> dict[str, str]:
        """Return the variables that a new worker should start with."""
        with self._steps.lock:  # So that no step is half done.
            return self._wanted_variables() if self.config else {}

    def begin(self, block: Block) -> None:
        """Put an override in force. Raises `ConfigError` if one of its settings is frozen."""
        if self._steps.is_inside_one():
            raise RuntimeError("override() cannot begin while this thread is changing the settings")
        self.current()

        def step() -> None:
            block.claim(self._blocks)
            blocks = in_callers_order((*self._blocks, block))
            plan = self._plan(self._config_with(blocks).runnable(), blocks, block.sets_threads)
            if refused := [each for each in plan.new.pending if each.variable in block.texts]:
                raise ConfigError(frozen(c.variable, c.origin, c.reason) for c in refused)
            warn_of(plan.new_findings)
            block.values_before = plan.old.values
            block.attributes_before = {it: it.attributes.copy() for it in self.numba.config_modules}
            if block.sets_threads:
                inside = self._config_for_this_thread(blocks)
                self._own_counts.note(block, self._config_for_this_thread(self._blocks), inside)
            self._put_in_force(plan)
            self._steps.notices += plan.frozen_findings
            if block.sets_threads:
                self._own_counts.enter(block, inside)

        self._steps.take(step)

    def end(self, block: Block) -> None:
        """Take an override out of force, whatever went wrong inside it. It may be called twice."""

        def step() -> None:
            # Blocks in different threads need not end in reverse order.
            blocks = tuple(each for each in self._blocks if each is not block)
            if block in self._blocks:
                block.hand_counts_to(blocks)
                plan = self._plan(self._usable_config_with(blocks), blocks, block.sets_threads)
                self._put_in_force_and_tell(plan)
            if block.counts_before and block.is_this_threads:
                self._own_counts.leave(block, self._config_for_this_thread(blocks))

        self._steps.take(step)

    @property
    def _blocks(self) -> tuple[Block, ...]:
        return self._state.blocks if self._state else ()

    def _config_with(
        self, blocks: Iterable[Block], users: Mapping[str, str] | None = None
    ) -> Config:
        """Return the configuration with just these overrides, over the user's variables.

        The files are not read again, so that a bad edit cannot stop a block from beginning or
        ending.
        """
        assert self.config
        if users is None:
            users = users_environment(os.environ, self.config.exports)[0]
        sources = replace(self.config.sources, displaced=self.config.exports.displaced_by(users))
        return resolve(replace(sources, overrides=overrides_of(blocks), environ=users))

    def _usable_config_with(self, blocks: Sequence[Block]) -> Config:
        """Return the configuration with just these overrides, and never raise.

        If a bad variable has been set since the last reload, the last good variables are used.
        """
        assert self.config
        try:
            return self._config_with(blocks).runnable()
        except ConfigError:
            return self._config_with(blocks, self.config.sources.environ).with_whole_paths()

    def _config_for_this_thread(self, blocks: Iterable[Block]) -> Config:
        """Return the configuration as it would be if no other thread had an override open."""
        return self._config_with(each for each in blocks if each.is_this_threads or not each.thread)

    def _is_own_override_hidden(self) -> bool:
        """Whether the overrides are in force in another thread's or task's order."""
        blocks = self._blocks  # The first is the inherited one, so a clash takes three.
        return len(blocks) > 2 and overrides_of(in_callers_order(blocks)) != overrides_of(blocks)

    def _put_own_blocks_last(self) -> Config | None:
        """Let the caller's overrides win, and return what is then in force."""
        if self._is_own_override_hidden():
            blocks = in_callers_order(self._blocks)
            may_lower = any(each.sets_threads for each in blocks)
            plan = self._plan(self._usable_config_with(blocks), blocks, may_lower)
            self._put_in_force_and_tell(plan)
        return self.config

    def _plan(
        self, wanted: Config, blocks: tuple[Block, ...] = (), may_lower: bool = False
    ) -> Plan:
        """Work out how much of a configuration this process can still take. Nothing is changed.

        `blocks` are the overrides that will then be open; by default, those that are open now. With
        `may_lower`, a lower `num_threads` uses part of the pool instead of staying pending.
        """
        before, numba = self._state, self.numba
        old = before.config if before else as_running(numba, wanted)
        if self.is_provisional and numba.has_passed(Stage.CUDA_START):
            old = with_cudas_environment(old)
        running = with_frozen_values(old, numba, before.stages if before else ())
        new = self._pools.with_pending(hold_frozen(running, wanted, numba, may_lower))
        return Plan(old, new, blocks or self._blocks or (Block(wanted.sources.overrides),))

    def _put_in_force(self, plan: Plan) -> Diff:
        """Make the environment, Numba and the pools match a plan. An exception undoes it all."""
        before, numba, new = self._state, self.numba, plan.new
        applied = self._pools.without_pending(applied_changes(plan.old, new), new)
        self._compiled_code.begin()
        unreached, notices = not_reaching(applied, plan.old.values)
        diff = Diff(applied + unreached + plan.newly_pending)
        variables, restore_numba = our_variables(os.environ), numba.checkpoint()
        # Read afresh, so that a variable which another thread has just set is not lost.
        users = users_environment(variables, before.config.exports if before else None)[0]
        changes = differences(variables, new.exports.over(users))
        try:
            write(changes)
            self._pools.follow(new)
            self._log_level.follow(new)
            self._update_numba(plan)
            self._compiled_code.follow(new, plan.blocks)
            self._state = _State(new, plan.blocks, frozenset(numba.reads_by_stage()))
            self.subscribers.undelivered += [diff] if diff else []
        except BaseException:
            self._state = before
            write({name: variables.get(name) for name in changes})
            restore_numba()
            self._compiled_code.follow(self.config, self._blocks)
            self._log_level.follow(before.config if before else None)
            self._pools.follow(before.config if before else replace(new, pools={}))
            raise
        self._steps.notices += notices
        self._cache_start.follow()
        load_tbb_if_needed(new)
        return diff

    def _put_in_force_and_tell(self, plan: Plan) -> None:
        """Make a change and warn afterwards, so that `-W error` cannot stop the change."""
        self._put_in_force(plan)
        self._steps.notices += plan.new_findings + plan.frozen_findings

    def _note_as_read(self, sources: Sources) -> None:
        """Remember the environment, so that the next reload can return at once if it is the same.

        Nothing is remembered if another thread has set a variable since `sources` were read.
        """
        assert self._state
        raw_environ = _RAW_ENVIRON.copy()
        is_same = our_variables(os.environ) == self._state.config.exports.over(sources.environ)
        if is_same and sources.consulted_are_unchanged():
            self._state = self._state._replace(raw_environ=raw_environ)

    def _update_numba(self, plan: Plan) -> None:
        """Have Numba and numba-cuda-mlir, if they are imported, read the new environment.

        What a library assigned on `numba.config` stays, unless that very setting is changed.
        """
        numba, (old, new, blocks) = self.numba, plan
        before = self._blocks or blocks
        overridden = overrides_of(each for each in blocks if each not in before)
        numba.keep_pool_size()
        for module in numba.config_modules:
            same = unchanged_attributes(old, new, module)
            kept = [name for name in same if BY_ATTRIBUTE[name].variable not in overridden]
            module.reread_environment(kept)
            for ended in (each for each in before if each not in blocks):
                module.attributes.update(ended.attributes_to_restore(new, module))
        # When a block begins or ends, `begin` and `end` set the thread's count instead.
        if blocks == before and new.values[THREADS] != old.values[THREADS]:
            self._own_counts.set(THREADS, new.values[THREADS])

    def _owns_file(self) -> bool:
        """Whether we have read the file, in which case Numba must not read it too."""
        with self._steps.lock:  # So Numba's import waits for a step that is under way.
            return self._state is not None

    def _before_numba_reads(self) -> None:
        """Repair the environment just before Numba parses it, at the start of each compile.

        The program may have removed our exports, or another thread's override may hide one of the
        compiling thread's.
        """

        def step() -> None:
            if self._put_own_blocks_last():
                found = _RAW_ENVIRON.copy()
                write(repairs := differences(our_variables(os.environ), self._wanted_variables()))
                self._last_sound = self._state, None if repairs else found

        state, environ = self._last_sound
        if state is self._state and environ == _RAW_ENVIRON and not self._is_own_override_hidden():
            return
        if self._state and not self._steps.is_inside_one():
            self._steps.take(step)

    def _wanted_variables(self) -> dict[str, str]:
        """Return the user's variables as they are now, with our exports on top."""
        assert self.config
        exports = self.config.exports
        return exports.over(users_environment(os.environ, exports)[0])


def _resolve_leniently(
    sources: Sources, inherited: Exports | None
) -> tuple[Config | None, list[Finding]]:
    """Resolve the sources without raising. Return the configuration, and what to warn of.

    If the sources are unusable, the configuration is the one that the process inherited. It is
    `None` if nothing was inherited and stock Numba can still read the file, which is then left to
    Numba.
    """
    try:
        config = resolve(sources).runnable()
    except ConfigError as error:
        notices = [*sources.untrusted, *not_applied(error.findings)]
        is_readable = not any_ends_reading(error.findings)
        return None if is_readable and not inherited else as_inherited(sources, inherited), notices
    # A parent has already said what there is to say about the files.
    return config, [each for each in config.findings if not (inherited and each.path)]


RUNTIME = Runtime()
