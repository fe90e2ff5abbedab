"""Each launcher's facts, as recorded from it or from its source, on a node of sixteen cores.

test_real_launchers.py runs those that can be installed.
"""

import json
import os
import socket
import sys
import types

import pytest
from support import ROOT, config, needs_fork, not_on_windows, python, write

import numbaconf
from numbaconf.machine.known_launchers import LAUNCHERS
from numbaconf.machine.launchers import find_job

HOST = socket.gethostname()
SRUN = "SLURM_NODEID=0 SLURM_PROCID=0 SLURM_STEP_TASKS_PER_NODE"
SBATCH = "SLURM_CPUS_ON_NODE=6 SLURM_CPUS_PER_TASK=6"
SNAKEMAKE = "GOTO_NUM_THREADS=3 NUMEXPR_NUM_THREADS=3"


def variables(text):
    return dict(each.replace("+", " ").split("=") for each in text.split())


def share(**environ):
    return numbaconf.load(environ=environ).settings.num_threads


@pytest.mark.parametrize(
    ("bound_to", "environ", "expected"),
    [
        (16, "", 16),
        (16, "PYTEST_XDIST_WORKER_COUNT=5", 3),
        (16, "MPI_LOCALNRANKS=4", 4),
        (16, "MPI_LOCALNRANKS=2 PYTEST_XDIST_WORKER_COUNT=4", 2),
        (4, "OMPI_COMM_WORLD_LOCAL_SIZE=4", 4),  # Affinity has divided already.
        (8, "OMPI_COMM_WORLD_LOCAL_SIZE=4", 4),  # Two ranks share each socket.
        (16, "LOCAL_WORLD_SIZE=32", 1),
        (16, "LOCAL_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4", 4),
        (16, f"LOCAL_WORLD_SIZE=4 {SRUN}=4", 4),
        (16, "LOCAL_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 TORCHELASTIC_RUN_ID=none", 4),
        (16, f"LOCAL_WORLD_SIZE=4 SLURM_CPUS_PER_TASK=8 {SRUN}=1", 2),
        (16, "OMPI_COMM_WORLD_LOCAL_SIZE=4 SLURM_CPUS_PER_TASK=3", 3),
        (16, "SLURM_STEP_TASKS_PER_NODE=2(x2),4 SLURM_NODEID=2", 4),
        (16, f"{SRUN}=2 SLURM_CPUS_ON_NODE=6", 3),
        (16, "SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2", 2),
        (16, f"{SBATCH} OMPI_COMM_WORLD_LOCAL_SIZE=2", 3),
        (16, f"{SBATCH} MPI_LOCALNRANKS=2 {SRUN}=1", 3),
        (16, f"{SRUN}=4 SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2 SLURM_PTY_PORT=45873", 8),
        (16, f"{SRUN}=8 SLURM_CPUS_ON_NODE=8 SLURM_PTY_PORT=45873 MPI_LOCALNRANKS=2", 4),
        (16, f"{SRUN}=2 SLURM_CPUS_ON_NODE=8 SLURM_PTY_PORT=45873 SLURM_PROCID=1", 4),
        (16, "PBS_JOBID=1.a NCPUS=6", 6),
        (16, "PBS_JOBID=1.a NCPUS=3 OMPI_COMM_WORLD_LOCAL_SIZE=2", 3),  # ompthreads=3
        (16, "NCPUS=6", 16),
        (16, "PBS_JOBID=1.a PBS_NUM_PPN=6 PBS_NP=12", 6),
        (16, "PBS_JOBID=1.a PBS_NUM_PPN=1 PBS_NODEFILE=nodes", 3),
        (16, f"LSB_MCPU_HOSTS=other+8+{HOST}+4+ LSB_DJOB_NUMPROC=12", 4),
        (16, "LSB_MCPU_HOSTS=other+8+another+4 LSB_DJOB_NUMPROC=12", 8),
        (16, "LSB_DJOB_NUMPROC=6 MPI_LOCALNRANKS=2", 3),
        (4, "LSB_DJOB_NUMPROC=1 LSB_BIND_CPU_LIST=0,1,2,3", 4),
        (16, "NSLOTS=5", 5),
        (16, "NSLOTS=13 PE_HOSTFILE=slots", 5),
        (16, "NSLOTS=13 PE_HOSTFILE=missing", 13),
        (16, "_CONDOR_MACHINE_AD=ad OMP_NUM_THREADS=1", 6),
        (16, "_CONDOR_SLOT=slot1 CUBACORES=2 OMP_NUM_THREADS=1", 2),
        (16, "CUBACORES=2 OMP_NUM_THREADS=1", 16),
        (16, f"{SNAKEMAKE} TEMPDIR=/tmp", 3),
        (16, SNAKEMAKE, 16),  # Someone's way to limit BLAS.
        (16, "PYTHON_CPU_COUNT=5", 5),
        (16, "PYTHON_CPU_COUNT=64", 16),
        (16, "PYTHON_CPU_COUNT=default WEB_CONCURRENCY=0 NSLOTS=-1 MPI_LOCALNRANKS=", 16),
        (16, "WEB_CONCURRENCY=4", 4),
        (8, "WEB_CONCURRENCY=4", 2),  # Under taskset.
    ],
)
def test_the_processes_of_a_node_share_its_cores_once(node, bound_to, environ, expected):
    node(bound_to)
    write("threads: {total: auto}")
    write(f"other\n{HOST}\n{HOST}\n{HOST}\n", "nodes")
    write(f"other 8 q@other UNDEFINED\n{HOST}.lab 2 q@a <NULL>\n{HOST} 3 r@a 0,0\n", "slots")
    write('TotalCpus = 64.0\nName = "slot1_1"\nCpus = 6\n', "ad")
    assert share(**variables(environ)) == expected


@pytest.mark.parametrize(("bound_to", "expected"), [(16, 4), (1, 1)])
def test_a_written_total_is_shared_too(node, bound_to, expected):
    node(bound_to)
    write("threads: {total: 8}")
    assert share(MPI_LOCALNRANKS="2") == expected


@not_on_windows("controlling terminals")
def test_an_srun_inside_slurms_shell_is_no_shell(node, monkeypatch):
    write("threads: {total: auto}")
    environ = variables(f"{SRUN}=2 SLURM_CPUS_ON_NODE=8 SLURM_PTY_PORT=45873")
    for terminal, expected in ((None, 4), ("/dev/pts/1", 8)):
        monkeypatch.setattr("psutil.Process.terminal", lambda task, it=terminal: it)
        assert share(**environ, SLURM_TASK_PID=str(os.getpid())) == expected


# The function of a server that is running when the application is, with the names that we read.
SERVER = """
import sys, types
from types import SimpleNamespace as Has

def under(module, function, **names):
    it = sys.modules.setdefault(module, types.ModuleType(module))
    exec(f"def run(function, {', '.join(names)}): return function()", vars(it))
    return it.run(function, **names)
"""


@pytest.fixture
def under(monkeypatch):
    def call(module, function, **names):
        monkeypatch.setitem(sys.modules, module, types.ModuleType(module))
        return defined["under"](module, function, **names)

    exec(SERVER, defined := {})
    return call


def test_a_servers_own_count_wins_over_web_concurrency(node, under, monkeypatch):
    write("threads: {total: auto}")
    has = types.SimpleNamespace

    def app():
        return share(WEB_CONCURRENCY="16")

    assert under("gunicorn.arbiter", app, self=has(num_workers=4)) == 4
    assert under("gunicorn.arbiter", app, self=has(num_workers=1)) == 16
    assert under("uvicorn._subprocess", app, config=has(workers=2, should_reload=False)) == 8
    assert under("uvicorn._subprocess", app, config=has(workers=2, should_reload=True)) == 16
    assert under("gunicorn.arbiter", app, self=has(num_workers=4, cfg=has(dirty_workers=4))) == 2
    assert under("hypercorn.asyncio.run", app, config=has(workers=2)) == 8
    assert under("celery.bin.worker", app) == 16
    monkeypatch.setattr("multiprocessing.process._current_process._name", "granian-worker")
    monkeypatch.setenv("GRANIAN_WORKERS", "2")
    assert app() == 8
    monkeypatch.setattr("multiprocessing.process._current_process._name", "ForkPoolWorker-1")
    assert under("billiard.pool", app, self=has(_processes=8)) == 2


@needs_fork
def test_a_forked_worker_takes_its_share_and_hands_it_down():
    write("threads: {total: 6}")
    code = """
import os, subprocess, numba

def worker():
    if os.fork() == 0:
        print(numba.get_num_threads(), os.environ["OPENBLAS_NUM_THREADS"], flush=True)
        subprocess.run([sys.executable, "-c", "import numba; print(numba.get_num_threads())"])
        os._exit(0)
    os.wait()

under("gunicorn.arbiter", worker, self=Has(num_workers=3))
"""
    assert python(SERVER + code).stdout == "2 2\n2\n"


def test_a_parents_count_does_not_follow_a_job_to_another_host(node):
    assert find_job({}, {f"gunicorn on {HOST}": 4}).processes == 4
    assert find_job({}, {"gunicorn on portal": 4}).processes == 1


@pytest.mark.parametrize(("resources", "expected"), [({"CPU": 3.0}, 3), ({"CPU": 0.5}, 1), ({}, 1)])
def test_a_ray_worker_has_its_tasks_cpus(node, monkeypatch, resources, expected):
    context = types.SimpleNamespace(get_assigned_resources=lambda: resources)
    ray = types.SimpleNamespace(is_initialized=lambda: True, get_runtime_context=lambda: context)
    monkeypatch.setitem(sys.modules, "ray", ray)
    write("threads: {total: auto}")
    assert share() == 16  # The driver.
    monkeypatch.setattr(sys, "argv", ["ray/_private/workers/default_worker.py"])
    assert share() == share(LOCAL_WORLD_SIZE="4") == expected


def test_a_spark_worker_has_its_tasks_cpus(node, monkeypatch):
    write("threads: {total: auto}")
    assert share(OMP_NUM_THREADS="2") == 16  # The driver.
    monkeypatch.setenv("PYTHON_WORKER_FACTORY_SECRET", "made-up")
    assert share(OMP_NUM_THREADS="2") == 2
    has = types.SimpleNamespace
    tasks = has(TaskContext=has(get=lambda: has(cpus=lambda: 3)))
    monkeypatch.setitem(sys.modules, "pyspark.taskcontext", tasks)
    assert share(OMP_NUM_THREADS="1") == 3


def test_ray_finds_no_count_of_the_drivers_in_the_way_of_its_own():
    write("threads: {total: 6}")
    write("import os; print(os.environ.get('OMP_NUM_THREADS'))", "ray.py")
    for script, expected in (("driver.py", "6\n"), ("default_worker.py", "None\n")):
        command = ["run", "--", sys.executable, write("import ray", script)]
        assert python("from numbaconf.cli import main; main()", *command).stdout == expected


def test_show_names_the_launchers_and_the_arithmetic(node):
    assert "No pool follows this" in config("show", "threads").stdout
    write("threads: {total: auto}")
    environ = variables("SLURM_CPUS_ON_NODE=12 MPI_LOCALNRANKS=2 PYTEST_XDIST_WORKER_COUNT=3")
    assert config("show", "threads", **environ).stdout.splitlines()[-3:] == [
        "Cores: 12 (the least of 12 from Slurm, 16 from CPU affinity)",
        "Processes: 6 (2 from MPICH or Intel MPI x 3 from pytest-xdist)",
        "Share: 12 // 6 = 2",
    ]
    shown = json.loads(config("show", "threads", "--format", "json", **environ).stdout)["share"]
    assert (shown["limits"]["Slurm"], shown["threads"]) == (12, 2)
    node(2)
    assert "= 8, lowered to the 2" in config("show", "threads", MPI_LOCALNRANKS="2").stdout


def test_the_guide_lists_every_launcher():
    rows = [each for each in (ROOT / "docs/threads.md").read_text().split("\n") if each[:1] == "|"]
    for launcher in LAUNCHERS:
        for name in launcher.name.split(" or "):
            assert any(name in row.split("|")[1] for row in rows), name
