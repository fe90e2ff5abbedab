"""The budget under real launchers. `scripts/test.py --launchers` runs these.

Each command runs in a network namespace of its own, which has only the loopback interface. A test
skips if its launcher is not installed. `total: 12` makes every share distinct on a small machine.
"""

import ctypes.util
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from loopback import run_on_loopback
from support import run, write

pytestmark = pytest.mark.skipif(
    not os.environ.get("TEST_LAUNCHERS"), reason="needs scripts/test.py --launchers"
)

REPORT = """
import os
import numba
from threadpoolctl import threadpool_info

def report():
    [blas] = {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}
    with open("counts", "a") as counts:
        print(numba.get_num_threads(), blas, file=counts)

if __name__ == "__main__":
    report()
"""
WAIT = "for i in $(seq 600); do [ $(wc -l < counts) -ge {} ] && break; sleep 0.1; done"
# OpenBLAS starts no more threads than there are cores, whatever its variable says.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


@pytest.fixture(autouse=True)
def job(project, monkeypatch):
    write("threading_layer: workqueue\nthreads: {total: 12}")
    write(REPORT, "job.py")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def shares(script, *needs):
    """Run a script, and give Numba's count in each process that reported."""
    for each in needs:
        if not (shutil.which(each) or find_spec(each)):
            pytest.skip(f"needs {each}")
    write("", "counts")
    done = run_on_loopback(script, check=False)
    counts = [tuple(map(int, line.split())) for line in Path("counts").read_text().splitlines()]
    assert counts, done.stdout + done.stderr
    assert all(blas in (numba, min(numba, CORES)) for numba, blas in counts), counts
    assert "ConfigWarning" not in done.stderr
    return [numba for numba, _ in counts]


WSGI = """
{first}
def app(environ, start):
    from job import report
    report()
    start("200 OK", [])
    return []
"""
GET = """
import time, urllib.request
for attempt in range(600):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:8000")
        break
    except OSError:
        time.sleep(0.1)
"""


@pytest.mark.parametrize(
    ("command", "first", "expected"),
    [
        ("gunicorn -w 3", "import job", 4),
        ("gunicorn -w 3 --preload", "import job", 4),
        ("gunicorn -w 3 --preload --threads 2", "import job; job.numba.get_num_threads()", 4),
        ("gunicorn -w 3 --threads 2", "", 4),
        ("gunicorn -w 3 -k gevent", "", 4),
        ("gunicorn -c settings.py", "", 6),
        ("WEB_CONCURRENCY=2 gunicorn", "", 6),
        ("WEB_CONCURRENCY=6 gunicorn -w 1", "", 12),
        ("config run -- gunicorn -w 3", "import numpy", 4),
    ],
)
def test_gunicorn(command, first, expected):
    write(WSGI.format(first=first), "service.py")
    write("import job\nworkers = 2", "settings.py")
    write(GET, "get.py")
    needs = ["gunicorn", *["gevent"] * ("gevent" in command)]
    assert shares(f"HOME=$PWD {command} service:app & python get.py", *needs) == [expected]


DIRTY = """
from gunicorn.dirty import DirtyApp
from job import report

class Model(DirtyApp):
    def init(self):
        report()

def app(environ, start): ...
"""


@pytest.mark.parametrize("options", ["", "--preload"])
def test_gunicorns_second_pool(options):
    write(DIRTY, "service.py")
    command = f"gunicorn -w 2 --dirty-workers 4 --dirty-app service:Model {options} service:app"
    assert shares(f"HOME=$PWD {command} & {WAIT.format(4)}", "gunicorn") == [2] * 4


ASGI = """
import asyncio, job, uvicorn
{first}
async def app(scope, receive, send):
    await asyncio.to_thread(job.report)

if __name__ == "__main__":
    uvicorn.run("service:app", workers=2)
"""


@pytest.mark.parametrize(
    ("command", "first", "expected"),
    [
        ("uvicorn service:app", "", [12]),
        ("uvicorn service:app --workers 3", "", [4] * 3),
        ("WEB_CONCURRENCY=2 uvicorn service:app", "", [6] * 2),
        ("uvicorn service:app --workers 3 --reload", "", [12]),
        ("python service.py", "job.numba.get_num_threads()", [6] * 2),
        ("WEB_CONCURRENCY=2 gunicorn -k uvicorn.workers.UvicornWorker service:app", "", [6] * 2),
    ],
)
def test_uvicorn(command, first, expected):
    write(ASGI.format(first=first), "service.py")  # It reports as each worker starts.
    script = f"HOME=$PWD {command} & {WAIT.format(len(expected))}"
    assert shares(script, "uvicorn", "gunicorn") == expected


LIFESPAN = """
import job

async def app(scope, receive, send):
    job.report()
    for step in ("startup", "shutdown"):
        await receive()
        await send({"type": f"lifespan.{step}.complete"})
"""
MAIN = {
    "hypercorn": """
        from hypercorn.config import Config
        from hypercorn.run import run
        import job
        job.numba.get_num_threads()
        if __name__ == "__main__":
            run(Config.from_mapping(application_path="service:app", workers=2))
    """,
    "granian": """
        from granian import Granian
        import job
        job.numba.get_num_threads()
        if __name__ == "__main__":
            Granian("service:app", interface="asgi", workers=2).serve()
    """,
}
GRANIAN = "granian --interface asgi service:app"


@pytest.mark.parametrize(
    ("server", "command", "expected"),
    [
        ("hypercorn", "WEB_CONCURRENCY=6 hypercorn service:app", [12]),
        ("hypercorn", "hypercorn service:app --workers 2", [6] * 2),
        ("hypercorn", "hypercorn service:app --workers 3 -k trio", [4] * 3),
        ("hypercorn", "config run -- hypercorn service:app --workers 2", [6] * 2),
        ("hypercorn", "python main.py", [6] * 2),
        ("granian", f"WEB_CONCURRENCY=6 {GRANIAN}", [12]),
        ("granian", f"{GRANIAN} --workers 2", [6] * 2),
        ("granian", f"GRANIAN_WORKERS=6 {GRANIAN} --workers 3", [4] * 3),
        ("granian", f"mv .numba_config.yaml a; {GRANIAN} --workers 2 --env-files env", [6] * 2),
        ("granian", "python main.py", [6] * 2),
    ],
)
def test_hypercorn_and_granian(server, command, expected):
    write(LIFESPAN, "service.py")
    write(MAIN[server], "main.py")
    write("NUMBACONF_FILE=a", "env")
    needs = [server, *["trio"] * ("trio" in command)]
    assert shares(f"{command} & {WAIT.format(len(expected))}", *needs) == expected


def test_granians_new_workers_do_not_count_those_that_they_replace():
    write(LIFESPAN, "service.py")
    script = f"{GRANIAN} --workers 2 & {WAIT.format(2)}; kill -HUP $!; {WAIT.format(4)}"
    assert shares(script, "granian") == [6] * 4


TASKS = """
{first}
from celery import Celery

app = Celery("tasks", broker="filesystem://")
folders = ("data_folder_in", "data_folder_out", "control_folder")
app.conf.broker_transport_options = dict(zip(folders, ("queue", "queue", "control")))

@app.task
def task():
    from job import report
    report()
"""


@pytest.mark.parametrize(
    ("options", "first", "expected"),
    [
        ("-c 3", "import job", 4),
        ("-c 3", "", 4),
        ("--autoscale 4,1", "import job", 3),
        ("-c 2", "import job, billiard; billiard.set_start_method('spawn', force=True)", 6),
        ("-P solo", "import job", 12),
    ],
)
def test_celery(options, first, expected):
    write(TASKS.format(first=first), "tasks.py")
    script = f"""
        mkdir queue; python -c 'import tasks; tasks.task.delay()'
        PYTHONPATH=. WEB_CONCURRENCY=12 celery -A tasks worker {options} & {WAIT.format(1)}
    """
    assert shares(script, "celery") == [expected]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "action",
    [
        "shell: 'python job.py'",
        "script: 'job.py'",
        "run:\n        sys.path.append('.'); import job; job.report()",
    ],
)
def test_snakemake(action, threads):
    write("threads: {total: auto}")
    write(f"import sys\nrule all:\n    threads: {threads}\n    {action}\n", "Snakefile")
    assert shares("snakemake --cores 2", "snakemake") == [min(threads, CORES)]


def test_a_pool_divides_the_counts_that_snakemake_sets():
    write("threads: {workers: 2}")
    code = """
        import multiprocessing, os, job
        def report():
            assert {os.environ[f"{name}_NUM_THREADS"] for name in ("OMP", "MKL")} == {"1"}
            job.report()
        multiprocessing.get_context("fork").Process(target=report).start()
    """
    write(code, "pool.py")
    write("rule all:\n    threads: 2\n    shell: 'python pool.py'\n", "Snakefile")
    assert shares("snakemake --cores 2", "snakemake") == [1]


def mpirun(kind):
    """The command of that MPI. Several may be on the PATH, each in a folder of its own."""
    for folder in os.get_exec_path():
        path = shutil.which("mpirun", path=folder)
        if path and kind in run(path, "--version").stdout:
            return path + " --allow-run-as-root --oversubscribe" * (kind == "Open MPI")
    return pytest.skip(f"needs the mpirun of {kind}")


@pytest.mark.parametrize("kind", ["Open MPI", "HYDRA"])
def test_mpi(kind):
    command = mpirun(kind)
    assert shares(f"{command} -n 3 --bind-to none python job.py") == [4] * 3
    assert shares(f"LOCAL_WORLD_SIZE=2 {command} -n 2 --bind-to none python job.py") == [6] * 2
    assert shares(f"{command} -n 2 --bind-to hwthread python job.py") == [1] * 2


SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes={host} Default=YES State=UP
"""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("srun -n2 -c3 python job.py", [3] * 2),
        ("sbatch -W -c6 --wrap 'python job.py'", [6]),
        ("script -qec 'srun -n8 --pty sh shell.sh' /dev/null", [8]),
        ("script -qec 'srun -n8 --pty sh nested.sh' /dev/null", [4] * 2),
        ("sbatch -W -c6 --wrap '{Open MPI} -n 2 --bind-to none python job.py'", [3] * 2),
        ("sbatch -W -c6 --wrap '{HYDRA} -n 2 python job.py'", [3] * 2),
    ],
)
def test_slurm(project, monkeypatch, command, expected):
    """Slurm is told that the node has sixteen cores, and so is the job."""
    if os.getuid():
        pytest.skip("Slurm's daemons need root")
    write("threads: {total: auto}")
    write(f"import os; os.sched_getaffinity = lambda pid: set(range(16))\n{REPORT}", "job.py")
    write("if [ -t 0 ]; then python job.py; fi", "shell.sh")
    write("if [ -t 0 ]; then srun --overlap -n2 python job.py; fi", "nested.sh")
    host = os.uname().nodename.partition(".")[0]
    write(SLURM.format(host=host, folder=project), "slurm.conf")
    monkeypatch.setenv("SLURM_CONF", str(project / "slurm.conf"))
    command = command.format_map({k: mpirun(k) for k in ("Open MPI", "HYDRA") if k in command})
    wait = "for i in $(seq 60); do sinfo | grep -q idle && break; sleep 0.5; done"
    script = f"slurmctld -D & slurmd -D & {wait}; timeout 60 {command}"
    assert shares(script, "slurmd", "slurmctld", "srun") == expected


OPENBLAS = """
import ctypes, os, sys
sys.path.insert(0, "stand_in")
{}
size, one = 400, ctypes.c_double(1)
matrix, product = ((ctypes.c_double * size**2)() for _ in range(2))
before = len(os.listdir("/proc/self/task"))
blas.cblas_dgemm(101, 111, 111, *[size] * 3, one, matrix, size, matrix, size, one, product, size)
print(len(os.listdir("/proc/self/task")) - before + 1)
"""


@pytest.mark.parametrize(
    "steps",
    [
        "blas = {load}; import numba",
        "blas = {load}; import numba; numba.get_num_threads()",
        "import numbaconf; numbaconf.reload_config(); from numpy import blas",
    ],
)
def test_an_openblas_that_is_built_on_openmp(steps):
    """It counts the threads that a matrix product starts."""
    library = os.environ.get("TEST_OPENMP_OPENBLAS") or ctypes.util.find_library("openblas")
    if not library or ctypes.CDLL(library).openblas_get_parallel() != 2 or CORES < 2:
        pytest.skip("needs an OpenBLAS that is built on OpenMP, and two cores")
    load = f"ctypes.CDLL({library!r})"
    if "numpy" in steps:  # A NumPy that is linked to it.
        write(f"import ctypes; blas = {load}", "stand_in/numpy.py")
    for count in (1, 2):
        write(f"threading_layer: omp\nthreads: {{total: 2, blas: {count}}}")
        done = run(sys.executable, "-c", OPENBLAS.format(steps.format(load=load)))
        assert done.stdout == f"{count}\n"
