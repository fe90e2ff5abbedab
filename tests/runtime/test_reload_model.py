"""Edits, variables, overrides and reloads in any order, against a model and a real Numba."""

import logging
import os
import warnings
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import at_step, in_new_process, interrupt, write

import numbaconf

DEFAULTS = {"parfor_max_tuple_size": 100, "debug_array_opt": 0, "function_cache_size": 128}
FROZEN = "function_cache_size"
KEYS = st.sampled_from(sorted(DEFAULTS))
# Each source has its own values: setting a variable to what we exported cannot be seen.
IN_FILE, IN_ENVIRONMENT, IN_OVERRIDE = (st.integers(low, low + 1) for low in (1, 3, 5))
STEPS = st.integers(0, 2500)


class Process(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.file, self.loaded, self.environ, self.blocks = {}, {}, {}, []
        self.expected, self.saved = dict(DEFAULTS), None
        self.applied_environ = {}
        write("")
        numbaconf.reload_config()

    def teardown(self):
        while self.blocks:
            self.leave()
        for key in list(self.environ):
            self.unset(key)

    def apply(self):
        wanted = DEFAULTS | self.loaded | self.environ
        for _, overridden in self.blocks:
            wanted |= overridden
        waiting = [wanted[FROZEN]] if wanted[FROZEN] != DEFAULTS[FROZEN] else []
        assert [each.new for each in numbaconf.current().pending] == waiting
        self.expected = wanted | {FROZEN: DEFAULTS[FROZEN]}
        self.applied_environ = dict(self.environ)

    @rule(contents=st.none() | st.dictionaries(KEYS, IN_FILE))
    def edit(self, contents):
        self.file = contents
        write("half: [" if contents is None else str(contents))

    @rule(key=KEYS, value=IN_ENVIRONMENT)
    def set(self, key, value):
        self.environ[key] = value
        os.environ[f"NUMBA_{key.upper()}"] = str(value)

    @rule(key=KEYS)
    def unset(self, key):
        self.environ.pop(key, None)
        os.environ.pop(f"NUMBA_{key.upper()}", None)

    @rule()
    def reload(self):
        if self.file is None:
            with pytest.raises(numbaconf.ConfigError):
                numbaconf.reload_config()
            return
        before, diff, self.loaded = self.expected, numbaconf.reload_config(), self.file
        self.apply()
        changed = {f"NUMBA_{key.upper()}" for key in before if before[key] != self.expected[key]}
        assert {each.variable for each in diff if each.applied} == changed

    @precondition(lambda self: self.file is not None)
    @rule(step=STEPS, action=st.sampled_from([interrupt, numbaconf.reload_config]))
    def disturbed_reload(self, step, action):
        before = numbaconf.current()
        with suppress(KeyboardInterrupt), at_step(step, action):
            numbaconf.reload_config()
        if numbaconf.current() is not before:
            self.loaded = self.file
            self.apply()

    @rule()
    def save_environment(self):
        self.saved = dict(os.environ), dict(self.environ)

    @precondition(lambda self: self.saved)
    @rule()
    def restore_environment(self):
        """As mock.patch.dict does. Numba then reads it, as it does at each compile."""
        from numba import config

        os.environ.clear()
        os.environ.update(self.saved[0])
        self.environ = dict(self.saved[1])
        if self.environ == self.applied_environ and FROZEN not in self.environ:
            config.reload_config()

    @precondition(lambda self: self.blocks)
    @rule(step=STEPS)
    def disturbed_leave(self, step):
        os.environ["NUMBA_NO_SUCH_THING"] = "1"
        block = self.blocks.pop()[0]
        errors = warnings.catch_warnings(action="error")
        with errors, suppress(KeyboardInterrupt), at_step(step, interrupt):
            block.__exit__(None, None, None)
        del os.environ["NUMBA_NO_SUCH_THING"]
        self.apply()

    @rule(key=KEYS.filter(lambda key: key != FROZEN), value=IN_OVERRIDE)
    def enter(self, key, value):
        block = numbaconf.override(**{key: value})
        block.__enter__()
        self.blocks.append((block, {key: value}))
        self.apply()

    @precondition(lambda self: self.blocks)
    @rule()
    def leave(self):
        self.blocks.pop()[0].__exit__(None, None, None)
        self.apply()

    @invariant()
    def numba_and_we_agree_with_the_model(self):
        from numba import config

        for key, value in self.expected.items():
            assert (
                getattr(numbaconf.current().settings, key) == getattr(config, key.upper()) == value
            )


@in_new_process
def test_any_sequence():
    import numba  # noqa: F401

    warnings.simplefilter("ignore")
    logging.disable()
    seeded = settings(
        max_examples=60, stateful_step_count=30, derandomize=True, database=None, deadline=None
    )
    run_state_machine_as_test(Process, settings=seeded)
