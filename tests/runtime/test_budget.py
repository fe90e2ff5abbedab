"""One thread budget, observed in the pools themselves."""

import inspect
import os
import sys

import pytest
from support import PYTHONS, config, in_new_process, on_each_release, run, write

import numbaconf
from numbaconf.machine import launchers


def pools():
    import numba
    from threadpoolctl import threadpool_info

    [blas] = {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}
    return numba.get_num_threads(), blas


POOLS = inspect.getsource(pools)


def counts(**environ):
    settings = numbaconf.load(environ=environ).settings
    return settings.num_threads, settings.threads.blas, settings.threads.openmp


@pytest.fixture
def node(monkeypatch):
    """Sixteen cores and no quota; `node(n)` binds this process alone to n of them."""
    monkeypatch.setattr(launchers, "cgroup_quota", lambda: None)
    monkeypatch.setattr(launchers, "_launchers_affinity", lambda: 16)

    def bind(cores):
        monkeypatch.setattr(launchers, "default_threads", lambda: cores)

    bind(16)
    return bind


@pytest.mark.parametrize(
    ("total", "bound_to", "environ", "share"),
    [
        ("auto", 16, {}, 16),
        ("auto", 16, {"PYTEST_XDIST_WORKER_COUNT": "5"}, 3),
        ("auto", 16, {"LOCAL_WORLD_SIZE": "32"}, 1),
        ("auto", 16, {"MPI_LOCALNRANKS": "4"}, 4),
        ("auto", 4, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 4),  # Affinity has divided already.
        ("auto", 8, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 4),  # Two ranks share each socket.
        ("auto", 16, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "SLURM_CPUS_PER_TASK": "3"}, 3),
        ("auto", 16, {"LOCAL_WORLD_SIZE": "4", "SLURM_CPUS_PER_TASK": "8"}, 2),
        ("auto", 16, {"SLURM_STEP_TASKS_PER_NODE": "2(x2),4", "SLURM_NODEID": "2"}, 4),
        ("auto", 16, {"SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_CPUS_ON_NODE": "6"}, 3),
        ("8", 16, {"MPI_LOCALNRANKS": "2"}, 4),
        ("8", 1, {"MPI_LOCALNRANKS": "2"}, 1),
    ],
)
def test_a_launchers_workers_share_the_node_once(node, total, bound_to, environ, share):
    node(bound_to)
    write(f"threads: {{total: {total}}}")
    assert counts(**environ) == (share,) * 3


def test_what_is_written_or_set_wins_over_the_share(node):
    write("num_threads: 2\nthreads: {total: 8, workers: 4, blas: 3}")
    assert counts() == (2, 3, 8)
    assert counts(OPENBLAS_NUM_THREADS="5", NUMBA_NUM_THREADS="6") == (6, 5, 8)
    assert "environment" in config("show", "threads.blas", OPENBLAS_NUM_THREADS="5").stdout
    write("threads: {total: 8}")
    assert counts(OMP_NUM_THREADS="1") == (8, 1, 1)  # BLAS would have obeyed it without us.
    write("activate: true\nnum_threads: auto")
    assert counts(PYTEST_XDIST_WORKER_COUNT="2") == (8, None, None)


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

    openmp = ctypes.CDLL("libgomp.so.1")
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
    done = run(PYTHONS[release], write(POOL, "job.py"), *methods)
    assert (done.stdout, done.stderr) == ("(1, 1) (6, 6)\n" * len(methods), "")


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


def test_xdists_workers_each_take_a_share():
    write("threads: {total: 3}")
    write("import numba", "conftest.py")
    write(f"{POOLS}\ndef test_share(): assert pools() == (1, 1)", "test_it.py")
    assert "1 passed" in run(sys.executable, "-m", "pytest", "-n2").stdout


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
