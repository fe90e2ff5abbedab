"""Whatever else the program does meanwhile, Numba and `current()` end up agreeing."""

import logging
import os
import shutil
import signal
import sys
import time
import warnings
from contextlib import suppress
from itertools import count
from unittest import mock

import pytest
from support import (
    FILE,
    at_step,
    checks_bounds,
    eventually,
    in_new_process,
    interrupt,
    needs_signals,
    needs_to_delete_cwd,
    thorough,
    write,
)

import numbaconf
from numbaconf import current, override, reload_config


def size():
    """As `current()`, Numba and the environment all have it, before and after Numba's own read."""
    from numba import config

    ours = current().settings.parfor_max_tuple_size
    assert ours == config.PARFOR_MAX_TUPLE_SIZE == int(os.environ["NUMBA_PARFOR_MAX_TUPLE_SIZE"])
    config.reload_config()
    assert ours == config.PARFOR_MAX_TUPLE_SIZE
    return ours


def set_size(number):
    write(f"parfor_max_tuple_size: {number}")


def each_step(action):
    """Yields blocks that run the action at ever later points, until one ends before its point."""
    import numba  # noqa: F401

    set_size(1)
    reload_config()
    for step in count(0, 7):
        block = at_step(step, action)
        yield block
        if not block.has_acted:
            assert step > 100
            return


@thorough
@in_new_process
def test_an_interrupt_at_any_point_leaves_all_or_nothing():
    heard = []
    numbaconf.subscribe(heard.append)
    for number, block in enumerate(each_step(interrupt), start=2):
        set_size(number)
        with suppress(KeyboardInterrupt), block:
            reload_config()
        assert size() in (number - 1, number)
        reload_config()
        assert size() == number
    assert heard[-1][0].new == number


@thorough
@in_new_process
def test_an_interrupted_override_never_outlives_its_block():
    for block in each_step(interrupt):
        with suppress(KeyboardInterrupt), block, override(parfor_max_tuple_size=0):
            pass
        assert size() == 1


@thorough
@in_new_process
def test_a_reload_from_a_signal_handler_waits_its_turn():
    numbers = count(2)

    def edit_and_reload():
        set_size(next(numbers))
        reload_config()

    for block in each_step(edit_and_reload):
        before = size()
        with block, override(parfor_max_tuple_size=0):
            assert current().settings.parfor_max_tuple_size == 0
        assert size() == before + block.has_acted


@needs_signals
@in_new_process
def test_real_signals_beside_overrides():
    import numba  # noqa: F401

    set_size(1)
    signal.signal(signal.SIGALRM, lambda *_: reload_config())
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.007)
    for _ in range(200):
        with override(parfor_max_tuple_size=0):
            pass
    signal.setitimer(signal.ITIMER_REAL, 0)
    set_size(2)
    reload_config()
    assert size() == 2


@in_new_process
def test_our_exports_are_put_back_when_someone_restores_the_environment():
    warnings.simplefilter("ignore")
    assert not checks_bounds()
    with numbaconf.watch(0.01):
        with mock.patch.dict(os.environ):
            write("boundscheck: 1")
            eventually(lambda: current().settings.boundscheck)
        eventually(lambda: os.environ.get("NUMBA_BOUNDSCHECK") == "1")
    with mock.patch.dict(os.environ, clear=True):
        assert checks_bounds()  # With no watcher, and no reload.
    del os.environ["NUMBACONF_EXPORTS"]
    write("")
    reload_config()
    assert not checks_bounds()


@in_new_process
def test_a_block_ends_though_warnings_are_errors():
    assert not checks_bounds()
    warnings.simplefilter("error")
    with override(boundscheck=True):
        os.environ["NUMBA_NO_SUCH_THING"] = "1"
    assert not checks_bounds()


@in_new_process
def test_a_dotenv_file_expands_the_users_variables_and_not_ours():
    os.environ["NUMBACONF_ENV_FILE"] = str(write("NUMBA_OPT=${NUMBA_OPT:-1}", "a.env"))
    with override(opt=0):
        reload_config()
    assert current().settings.opt == 1
    write("NUMBA_OPT=${NUMBA_OPT:-2}", "a.env")
    assert [each.new for each in reload_config()] == [2]


@in_new_process
def test_the_watcher_outlives_a_subscriber_that_exits():
    errors = []
    logging.getLogger("numbaconf").addFilter(errors.append)
    numbaconf.subscribe(sys.exit)
    with numbaconf.watch(0.01):
        for number in (1, 2):
            set_size(number)
            eventually(lambda: len(errors) == number)  # noqa: B023
    assert current().settings.parfor_max_tuple_size == 2


@in_new_process
def test_the_watcher_never_takes_a_file_that_is_being_rewritten_in_place():
    set_size(1)
    with numbaconf.watch(0.001):
        heard = []
        numbaconf.subscribe(heard.append)
        for _ in range(40):
            with open(FILE, "w") as file:
                time.sleep(0.01)
                file.write("parfor_max_tuple_size: 1")
        assert heard == []
        write("")  # Left empty, it is meant.
        eventually(lambda: heard)


@needs_to_delete_cwd
@in_new_process
def test_without_a_working_directory_no_file_is_found():
    shutil.rmtree(os.getcwd())
    os.environ["NUMBA_OPT"] = "1"
    assert [each.new for each in reload_config()] == [1]
    assert numbaconf.load().settings.opt == 1
    with pytest.raises(numbaconf.ConfigError, match="unreadable-file"):
        numbaconf.load("relative.yaml")
