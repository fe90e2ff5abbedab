import logging
import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from support import (
    FILE,
    IS_WINDOWS,
    checks_bounds,
    eventually,
    in_new_process,
    needs_fork,
    thorough,
    write,
)

import numbaconf
from numbaconf import current
from numbaconf.config.sources import Sources
from numbaconf.runtime.watcher import Settling


def rename_over(new):
    """Windows refuses this for the instant in which the watcher reads the file."""

    def succeeds():
        with suppress(PermissionError):
            return new.replace(FILE)

    eventually(succeeds)


def sees(size):
    eventually(lambda: current().settings.parfor_max_tuple_size == size)


@in_new_process
def test_every_way_of_saving_is_seen_and_a_bad_edit_is_logged_once():
    errors = []
    logging.getLogger("numbaconf").addFilter(errors.append)
    with numbaconf.watch(0.01):
        write("parfor_max_tuple_size: 1")
        sees(1)
        rename_over(write("parfor_max_tuple_size: 2", "new"))
        sees(2)

        # As Kubernetes mounts a ConfigMap. On Windows, an ordinary user can make no links.
        for size in () if IS_WINDOWS else (3, 4):
            write(f"parfor_max_tuple_size: {size}", f"..{size}/{FILE}")
            Path("..next").symlink_to(f"..{size}")
            Path("..next").replace("..data")
            if size == 3:
                Path("link").symlink_to(f"..data/{FILE}")
                Path("link").replace(FILE)
            sees(size)

        rename_over(write("parfor_max_tuple_size: [", "new"))
        eventually(lambda: errors)
        os.environ["NUMBA_SHOW_HELP"] = "1"
        time.sleep(0.2)
        assert (len(errors), current().settings.parfor_max_tuple_size) == (
            1,
            2 if IS_WINDOWS else 4,
        )
        write("parfor_max_tuple_size: 5")
        sees(5)

        write("parfor_max_tuple_size: 6")
        numbaconf.reload_config()
        write("parfor_max_tuple_size: 5")  # Back to the last bytes that the watcher saw.
        sees(5)
    assert threading.active_count() == 1


def test_a_save_in_progress_is_not_taken():
    write("opt: '1'")
    settling = Settling(lambda: Sources.gather({}))
    settling.poll()
    for text in ("", "opt: '2'", "opt: '2'\ndebug: 1"):
        write(text)
        assert settling.poll() is None
    assert b"opt: '2'\ndebug: 1" in settling.poll().files.values()


@needs_fork
@in_new_process
def test_a_forked_child_keeps_watching_and_compiling():
    checks_bounds()
    with numbaconf.watch(0.001):
        for size in range(5):
            write(f"parfor_max_tuple_size: {size}")  # So that the fork meets a reload under way.
            time.sleep(0.002)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                write(f"boundscheck: 1\nparfor_max_tuple_size: {size + 10}")
                sees(size + 10)
                os._exit(0 if checks_bounds() else 1)
            assert os.waitpid(child, 0)[1] == 0


@thorough
@in_new_process
def test_under_stress_no_compile_fails_and_no_read_is_torn():
    import numba
    from numba.extending import overload

    warnings.simplefilter("ignore")
    logging.disable()
    rng, done, seen = random.Random(7), threading.Event(), set()

    def good(size):
        return f"{{parfor_max_tuple_size: {size}, cuda_log_size: {size}, boundscheck: 1}}"

    def writer():
        while not done.wait(0.004):
            text = good(rng.randrange(1, 999))
            bad = [text[: rng.randrange(1, len(text))], text.replace("1}", "1, num_threads: 0}")]
            rename_over(write(rng.choice([text, text, *bad]), "next"))

    def reader():
        while not done.wait(0.001):
            settings = current().settings
            assert settings.parfor_max_tuple_size == settings.cuda_log_size
            seen.add(settings.cuda_log_size)

    def compile_sees_one_configuration(_):
        def sizes():
            pass

        @overload(sizes)
        def _while_compiling():
            first = numba.config.PARFOR_MAX_TUPLE_SIZE
            time.sleep(0.01)
            second = numba.config.CUDA_LOG_SIZE
            return lambda: first == second

        return numba.njit(lambda: sizes())() and checks_bounds()

    write(good(1))
    with numbaconf.watch(0.001), ThreadPoolExecutor(4) as pool:
        background = [pool.submit(writer), pool.submit(reader)]
        try:
            deadline = time.monotonic() + 60
            while len(seen) < 10 and time.monotonic() < deadline:
                assert all(pool.map(compile_sees_one_configuration, range(4)))
                time.sleep(0.02)
        finally:
            done.set()
        for each in background:
            each.result()
    assert len(seen) >= 10


def test_config_watch_prints_diffs_and_findings():
    write("opt: '1'")
    command = [sys.executable, "-m", "numbaconf", "watch", "--interval", "0.02"]
    with open("../log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            for expected, text in (
                ("Watching", "opt: 9"),
                ("invalid-value", "opt: '2'"),
                ("opt: 1 -> 2", ""),
            ):
                eventually(lambda: expected in Path("../log").read_text())  # noqa: B023
                rename_over(write(text, "next"))
        finally:
            process.terminate()
