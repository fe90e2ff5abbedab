"""Overrides that overlap in several threads, and the workers of a forkserver."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest
from support import (
    OPENMP,
    checks_bounds,
    in_new_process,
    needs_fork,
    not_on_windows,
    only_on,
    run,
    write,
)

import numbaconf
from numbaconf import override


def overlap(settings, observe):
    """For each order of ending, yield what two threads see inside their blocks, and afterwards."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads = first, second
        for order in permutations(range(2)):
            blocks = [override(**each) for each in settings]
            for thread, block in zip(threads, blocks, strict=True):
                thread.submit(block.__enter__).result()
            inside = [thread.submit(observe).result() for thread in threads]
            for index in order:
                assert threads[index].submit(observe).result() == inside[index]
                threads[index].submit(blocks[index].__exit__).result()
            yield inside, [thread.submit(observe).result() for thread in threads]


@in_new_process
def test_each_thread_has_its_own_count_of_threads():
    os.environ["NUMBA_NUM_THREADS"] = "4"
    import numba

    for counts in ([1, 1], [1, 2], [2, 1], [1, 4]):
        for seen in overlap([{"num_threads": n} for n in counts], numba.get_num_threads):
            assert seen == (counts, [4, 4])
    assert (numba.get_num_threads(), numbaconf.current().settings.num_threads) == (4, 4)


@not_on_windows("count of OpenMP threads for each thread")
@in_new_process
def test_each_thread_has_its_own_count_for_openmp():
    os.environ["OMP_NUM_THREADS"] = "4"
    from threadpoolctl import threadpool_info

    pytest.importorskip("numba.np.ufunc.omppool")

    def count():
        return next(i["num_threads"] for i in threadpool_info() if i["user_api"] == "openmp")

    for counts in ([1, 1], [2, 1]):
        for seen in overlap([{"threads": {"openmp": n}} for n in counts], count):
            assert seen == (counts, [4, 4])


@only_on("win32", "one count of OpenMP threads for the whole process")
@in_new_process
def test_openmps_shared_count_is_restored_by_the_last_block_to_end():
    openmp = ctypes.CDLL(OPENMP)
    openmp.omp_set_num_threads(4)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads, counts = (first, second), (2, 1)
        for early, late in permutations(range(2)):
            blocks = [override(threads={"openmp": n}) for n in counts]
            for thread, block in zip(threads, blocks, strict=True):
                thread.submit(block.__enter__).result()
            threads[early].submit(blocks[early].__exit__).result()
            assert openmp.omp_get_max_threads() == counts[late]
            threads[late].submit(blocks[late].__exit__).result()
            assert openmp.omp_get_max_threads() == 4


@in_new_process
def test_each_thread_compiles_under_its_own_settings():
    settings = [{"boundscheck": True}, {"boundscheck": False}]
    for seen in overlap(settings, checks_bounds):
        assert seen == ([True, False], [False, False])
    for seen in overlap(settings, lambda: numbaconf.current().settings.boundscheck):
        assert seen == ([True, False], [None, None])
    assert "NUMBA_BOUNDSCHECK" not in os.environ


@in_new_process
def test_blocks_of_one_thread_that_end_out_of_order_leave_no_count_behind():
    os.environ["NUMBA_NUM_THREADS"] = "4"
    import numba

    numba.set_num_threads(3)
    first, second = override(num_threads=2), override(num_threads=1)
    first.__enter__()
    second.__enter__()
    first.__exit__()
    assert numba.get_num_threads() == 1
    second.__exit__()
    assert numba.get_num_threads() == 3


FORKSERVER = """
import multiprocessing, os, sys
import numba

def state():
    print(numba.config.BOUNDSCHECK, numba.get_num_threads(), os.environ.get("NUMBA_BOUNDSCHECK"))

def ask(target=state):
    worker = context.Process(target=target)
    worker.start()
    worker.join()

if __name__ == "__main__":
    import numbaconf

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(sys.argv[2:])
    if sys.argv[1] == "before":
        ask(None)
    with numbaconf.override(boundscheck=True, num_threads=1):
        ask()
    ask()
"""


@needs_fork
@pytest.mark.parametrize("server", [["inside"], ["inside", "numba"], ["before", "numba"]])
def test_a_forkservers_workers_get_what_is_in_force_as_they_start(server):
    environ = os.environ | {"NUMBA_NUM_THREADS": "3"}
    done = run(sys.executable, write(FORKSERVER, "parent.py"), *server, env=environ)
    assert done.stdout == "1 1 1\nNone 3 None\n"
    assert done.stderr == ""
