"""One thread budget, observed in the pools themselves."""

import inspect
import os
import sys

import pytest
from support import (
    IS_WINDOWS,
    OPENMP,
    PYTHONS,
    config,
    in_new_process,
    needs_fork,
    on_each_release,
    run,
    thorough,
    write,
)

import numbaconf


def pools():
    import numba
    from threadpoolctl import threadpool_info

    [blas] = {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}
    return numba.get_num_threads(), blas


POOLS = inspect.getsource(pools)


def counts(**environ):
    settings = numbaconf.load(environ=environ).settings
    return settings.num_threads, settings.threads.blas, settings.threads.openmp


def test_what_is_written_or_set_wins_over_the_share(node):
    write("num_threads: 2\nthreads: {total: 8, workers: 4, blas: 3}")
    assert counts() == (2, 3, 8)
    assert counts(OPENBLAS_NUM_THREADS="5", NUMBA_NUM_THREADS="6") == (6, 5, 8)
    assert "environment" in config("show", "threads.blas", OPENBLAS_NUM_THREADS="5").stdout
    write("threads: {total: 8}")
    assert counts(OMP_NUM_THREADS="1") == (8, 1, 1)  # BLAS would have obeyed it without us.
    write("activate: true\nnum_threads: auto")
    assert counts(PYTEST_XDIST_WORKER_COUNT="2") == (8, None, None)


def granting(cores, names):
    return {f"{name}_THREADS": str(cores) for name in names.split()}


SNAKEMAKE = {"TEMPDIR": "tmp"} | granting(
    8, "OMP_NUM GOTO_NUM OPENBLAS_NUM MKL_NUM VECLIB_MAXIMUM NUMEXPR_NUM"
)
HTCONDOR = {"_CONDOR_SLOT": "slot1"} | granting(8, "OMP_NUM OPENBLAS_NUM MKL_NUM")
PBS = {"PBS_JOBID": "1.a", "NCPUS": "8"} | granting(8, "OMP_NUM")


@pytest.mark.parametrize("job", [SNAKEMAKE, HTCONDOR, PBS])
def test_a_launchers_own_counts_are_a_grant_that_the_file_divides(node, job):
    write("threads: {workers: 2, blas: 1}")
    assert counts(**job) == (8, 1, 8)
    assert counts(**job | {"OPENBLAS_NUM_THREADS": "3"})[1] == 3  # Not the grant, so the user's.
    write("threads: {total: auto}")
    assert counts(**job, PYTEST_XDIST_WORKER_COUNT="2") == (4, 4, 4)
    write("threads: {total: 16}")
    assert counts(**job) == (16, 8, 8)


@thorough
def test_a_pools_workers_divide_a_launchers_grant():
    write("threads: {total: 8, workers: 2, blas: 1}")
    code = """
import multiprocessing, os, numba
def report(): print(*pools(), os.environ["OMP_NUM_THREADS"], os.environ["MKL_NUM_THREADS"])
if __name__ == "__main__":
    multiprocessing.Process(target=report).start()
"""
    write(POOLS + code, "job.py")
    assert run(sys.executable, "job.py", env=os.environ | SNAKEMAKE).stdout == "4 1 4 1\n"


def test_openblas_older_variable_is_the_users_too():
    write("threads: {blas: 2}")
    code = f"{POOLS}\nimport numba\nprint(pools()[1])"
    done = run(sys.executable, "-c", code, env=os.environ | {"GOTO_NUM_THREADS": "1"})
    assert done.stdout == "1\n"
    assert counts(GOTO_NUM_THREADS="1", OPENBLAS_NUM_THREADS="3")[1] == 3


@in_new_process
def test_other_threads_can_still_size_blas():
    from concurrent.futures import ThreadPoolExecutor

    import numpy  # noqa: F401
    from threadpoolctl import threadpool_limits

    write("threads: {blas: 1}")
    numbaconf.reload_config()
    ThreadPoolExecutor().submit(threadpool_limits, 2).result()
    assert pools()[1] == 2


@on_each_release
def test_numbas_openmp_layer_leaves_the_budgets_count_to_other_libraries():
    import ctypes

    write("threading_layer: omp\nnum_threads: 3\nthreads: {openmp: 1}")
    import numba

    assert numba.get_num_threads() == 3
    openmp = ctypes.CDLL(OPENMP if IS_WINDOWS else numba.np.ufunc.omppool.__file__)
    assert openmp.omp_get_max_threads() == 1


@in_new_process
def test_a_count_that_accelerate_has_missed_is_pending():
    """It stands in for macOS: NumPy is loaded, and threadpoolctl sees no BLAS."""
    from unittest import mock

    from numbaconf.threads import pools

    write("threads: {blas: 3}")
    with mock.patch.object(pools, "sys", mock.Mock(platform="darwin", modules={})) as system:
        pools._libraries = list
        assert all(each.applied for each in numbaconf.reload_config())
        system.modules["numpy"] = ...
        write("threads: {blas: 1}")
        with pytest.warns(numbaconf.ConfigWarning, match="Accelerate"):
            [change] = numbaconf.reload_config()
        assert (change.old, change.new, change.applied) == (3, 1, False)
        assert numbaconf.current().pending == (change,)
        write("threads: {blas: 3}")
        numbaconf.reload_config()
        assert numbaconf.current().pending == ()


@in_new_process
def test_blas_follows_though_numpy_came_first_and_is_left_alone_without_the_section():
    import numba  # noqa: F401
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_limits

    threadpool_limits(3)
    write("opt: '1'")
    numbaconf.reload_config()
    assert (pools()[1], "OMP_NUM_THREADS" in os.environ) == (3, False)
    for text, expected in (("blas: 1", 1), ("blas: 2", 2), ("", 3)):
        write(f"threads: {{{text}}}")
        numbaconf.reload_config()
        assert pools()[1] == expected
    with numbaconf.override(threads={"blas": 1}):
        assert (pools()[1], os.environ["MKL_NUM_THREADS"]) == (1, "1")
    assert (pools()[1], "MKL_NUM_THREADS" in os.environ) == (3, False)


@in_new_process
def test_an_openmp_library_that_is_loaded_follows():
    import ctypes

    openmp = ctypes.CDLL(OPENMP)
    for count in (3, 1):
        write(f"threads: {{openmp: {count}}}")
        numbaconf.reload_config()
        assert openmp.omp_get_max_threads() == count


POOL = f"""{POOLS}
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
import numpy, numba

if __name__ == "__main__":
    for method in sys.argv[1:]:
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            print(pool.submit(pools).result(), pools())
"""


@pytest.mark.parametrize("release", PYTHONS)
def test_a_child_takes_a_share_and_the_parent_keeps_the_total(release):
    write("threading_layer: workqueue\nthreads: {total: 6, workers: 4}")
    # The first fork comes before the pool has started, and the second after.
    methods = ["fork", "fork", *(["spawn", "forkserver"] if release == "newest" else [])]
    methods = ["spawn"] if IS_WINDOWS else methods
    done = run(PYTHONS[release], write(POOL, "job.py"), *methods)
    assert (done.stdout, done.stderr) == ("(1, 1) (6, 6)\n" * len(methods), "")


@needs_fork
@pytest.mark.parametrize("release", PYTHONS)
def test_compiled_code_can_set_the_count_in_a_forked_worker(release):
    write("threading_layer: workqueue\nthreads: {total: 6, workers: 3}")
    code = """if True:
        import multiprocessing, numba

        def set_count(count):
            try:
                numba.njit(lambda n: numba.set_num_threads(n))(count)
            except ValueError as error:
                return str(error)
            return numba.get_num_threads()

        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(*pool.map(set_count, [1, 3]))
    """
    expected = "1 The number of threads must be between 1 and 2\n"
    assert run(PYTHONS[release], "-c", code).stdout == expected


@pytest.mark.parametrize(
    ("text", "launcher", "parent"),
    [
        ("num_threads: 64", [], "import numba"),
        ("threads: {total: 64}", [], "import numba"),
        ("num_threads: 64", [sys.executable, "-m", "numbaconf", "run"], ""),
    ],
)
def test_joblibs_workers_get_joblibs_count(text, launcher, parent):
    import joblib

    write(f"activate: true\n{text}")
    code = f"{POOLS}\n{parent}\nimport joblib\n"
    code += "print(*joblib.Parallel(2)([joblib.delayed(pools)()]))"
    count = max(joblib.cpu_count() // 2, 1)
    assert run(*launcher, sys.executable, "-c", code).stdout == f"{(count, count)}\n"


@thorough
def test_xdists_workers_each_take_a_share():
    write("threads: {total: 3}")
    write("import numba", "conftest.py")
    write(f"{POOLS}\ndef test_share(): assert pools() == (1, 1)", "test_it.py")
    assert "1 passed" in run(sys.executable, "-m", "pytest", "-n2").stdout


@thorough
@pytest.mark.parametrize("first", ["", "import numba"])
def test_dasks_workers_count_themselves_and_keep_dasks_limit_on_blas(first):
    write("threads: {total: 6}")
    code = f"""{first}
{POOLS}
from distributed import Client
from numbaconf.dask import drift

if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
        print(*client.run(pools).values(), drift(client))
"""
    assert run(sys.executable, write(code, "job.py")).stdout == "(3, 1) (3, 1) {}\n"


@on_each_release
def test_an_override_lowers_the_count_for_the_calling_thread():
    from concurrent.futures import ThreadPoolExecutor

    write("activate: true\nnum_threads: 4")
    import numba

    heard = []
    numbaconf.subscribe(heard.extend)
    in_parallel = numba.njit(lambda: numba.get_num_threads())
    with numbaconf.override(num_threads=2):
        assert "only the calling thread" in str(heard[0])
        write("activate: true\nnum_threads: 4\nshow_help: 1")
        numbaconf.reload_config()
        with numbaconf.override(num_threads=1):
            assert in_parallel() == numbaconf.current().settings.num_threads == 1
        assert in_parallel() == numbaconf.current().settings.num_threads == 2
        assert ThreadPoolExecutor().submit(in_parallel).result() == 4
    assert (in_parallel(), numbaconf.current().pending) == (4, ())

    numba.set_num_threads(3)
    with numbaconf.override(num_threads=1):
        pass
    assert in_parallel() == 3
