"""The programs that start Python processes or grant them cores, one declaration each.

To add one, put a `Launcher` in `LAUNCHERS`, and a row in the table of docs/threads.md. Check first
that its numbers are for this node: many variables count the whole job.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from numbaconf.machine.own_process import count_on_stack, siblings

PEERS = "NUMBACONF_PEERS"  # We set it ourselves for the workers of Dask and joblib.
GRANIANS_COUNT = "GRANIAN_WORKERS"  # We set it too, if granian was given its count another way.

Environ = Mapping[str, str]
# The variable that holds a number, or a function that works it out. `None` means "not under me".
Fact = str | Callable[[Environ], int | None] | None


class Level(Enum):
    """What a launcher's processes are.

    Launchers of one level describe the same processes, so only the first that answers counts.
    Levels nest, so their counts multiply: each of 2 MPI ranks may run a pool of 4.
    """

    RANK = auto()
    TRAINER = auto()
    SERVER = auto()
    TESTER = auto()
    POOL = auto()


class Launcher(NamedTuple):
    """What one launcher tells a process about its own node."""

    name: str
    source: str  # Where these facts come from.
    cores: Fact = None  # Granted to all of the job's processes here.
    cores_per_rank: Fact = None
    processes: Fact = None
    level: Level = Level.RANK
    reads: tuple[str, ...] = ()  # The variables that its functions look at.
    # It is known only by looking inside a process, so a child must be told what was found.
    is_inside: bool = False
    sets: tuple[str, ...] = ()  # The pools' variables that it sets to the cores that it grants.

    @property
    def variables(self) -> tuple[str, ...]:
        facts = (self.cores, self.cores_per_rank, self.processes)
        return (*self.reads, *(fact for fact in facts if isinstance(fact, str)))


def ask(fact: Fact, environ: Environ) -> int | None:
    """The number that a fact gives, if that is a count."""
    if isinstance(fact, str):
        return _count(environ.get(fact))
    return fact(environ) if fact else None


def _count(text: str | None) -> int | None:
    return int(text) or None if text and text.isdecimal() and len(text) < 10 else None


def _srun_tasks(environ: Environ) -> int | None:
    """This node's entry in a list such as `4(x2),3`, which only srun sets."""
    if _is_slurms_shell(environ):
        return 1
    node, listed = ask("SLURM_NODEID", environ) or 0, environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    for tasks, nodes in re.findall(r"(\d{1,9})(?:\(x(\d{1,9})\))?", listed):
        if (node := node - int(nodes or 1)) < 0:
            return _count(tasks)
    return None


def _slurm_cores_per_task(environ: Environ) -> int | None:
    return None if _is_slurms_shell(environ) else ask("SLURM_CPUS_PER_TASK", environ)


def _is_slurms_shell(environ: Environ) -> bool:
    """Whether this runs in the shell of `srun --pty`, which has the step's cores to itself.

    The step's other tasks get no input, and end at once. An srun that is typed into the shell
    passes SLURM_PTY_PORT on to its own tasks, but those have no terminal.
    """
    if "SLURM_PTY_PORT" not in environ or ask("SLURM_PROCID", environ):
        return False
    import psutil

    with suppress(psutil.Error):
        if task := ask("SLURM_TASK_PID", environ):
            return psutil.Process(task).terminal() is not None
    return True


def _pbs_threads(environ: Environ) -> int | None:
    """The chunk's `ompthreads`, which defaults to its `ncpus`. Others use the name NCPUS too."""
    return ask("NCPUS", environ) if environ.keys() & {"PBS_JOBID", "PBS_NODEFILE"} else None


def _torque_cores(environ: Environ) -> int | None:
    """The node file has a line for each core. PBS_NUM_PPN is right only for the first node."""
    if "PBS_NUM_PPN" not in environ:
        return None
    hosts = _text_of(environ.get("PBS_NODEFILE")).split()
    return _on_this_host((host, "1") for host in hosts) or ask("PBS_NUM_PPN", environ)


def _lsf_slots(environ: Environ) -> int | None:
    """From `hostA 4 hostB 2`. LSB_DJOB_NUMPROC counts the whole job, so is only a last resort."""
    if environ.get("LSB_BIND_CPU_LIST"):
        return None  # A slot may then be several cores, and the CPU affinity tells how many.
    words = environ.get("LSB_MCPU_HOSTS", "").split()
    slots = zip(words[::2], words[1::2], strict=False)
    return _on_this_host(slots) or ask("LSB_DJOB_NUMPROC", environ)


def _grid_engine_slots(environ: Environ) -> int | None:
    """From lines of `host slots queue`. NSLOTS counts the whole job, so is only a last resort."""
    slots = re.findall(r"(?m)^(\S+) +(\d+)", _text_of(environ.get("PE_HOSTFILE")))
    return _on_this_host(slots) or ask("NSLOTS", environ)


def _htcondor_cpus(environ: Environ) -> int | None:
    """From the slot's description, or else from the variables that HTCondor sets to that count."""
    if not environ.keys() & {"_CONDOR_MACHINE_AD", "_CONDOR_SLOT", "_CONDOR_SCRATCH_DIR"}:
        return None
    if cpus := re.search(r"(?mi)^Cpus *= *(\d+)", _text_of(environ.get("_CONDOR_MACHINE_AD"))):
        return _count(cpus[1])
    return ask("CUBACORES", environ) or ask("OMP_NUM_THREADS", environ)


def _snakemake_threads(environ: Environ) -> int | None:
    """A rule's `threads`.

    Snakemake sets no variable of its own. It is known by three that it sets for every command, and
    that people hardly ever set together. A `run:` block is called in Snakemake's own process.
    """
    threads = ask("GOTO_NUM_THREADS", environ)
    if threads and threads == ask("NUMEXPR_NUM_THREADS", environ) and "TEMPDIR" in environ:
        return threads
    return count_on_stack("snakemake.executors.local", "threads")


def is_ray_worker() -> bool:
    return os.path.basename(sys.argv[0] if sys.argv else "") == "default_worker.py"


def _ray_cpus(environ: Environ) -> int | None:
    """The `num_cpus` of the running task or actor, rounded down, and at least 1."""
    ray = sys.modules.get("ray")
    if ray is None or not is_ray_worker():
        return None
    if not ray.is_initialized():  # Asking any more would start a cluster.
        return 1
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))


def _spark_cpus(environ: Environ) -> int | None:
    """The running task's cores. Before a worker's first task, Spark's count for OpenMP tells."""
    tasks = sys.modules.get("pyspark.taskcontext")
    task = tasks.TaskContext.get() if tasks and hasattr(tasks, "TaskContext") else None
    if task and hasattr(task, "cpus"):  # From Spark 3.4.
        return int(task.cpus())
    is_worker = "PYTHON_WORKER_FACTORY_SECRET" in os.environ
    return ask("OMP_NUM_THREADS", environ) if is_worker else None


def _trainers(environ: Environ) -> int | None:
    """LOCAL_WORLD_SIZE, unless it only repeats what another launcher has said.

    Wrappers copy it from MPI or Slurm, and Ray sets it in workers that have their own cores.
    torchrun itself always starts new processes, and also sets TORCHELASTIC_RUN_ID.
    """
    size = ask("LOCAL_WORLD_SIZE", environ)
    if size is None or "TORCHELASTIC_RUN_ID" in environ:
        return size
    ranks = (ask(each.processes, environ) for each in LAUNCHERS if each.level is Level.RANK)
    return None if is_ray_worker() or size == next(filter(None, ranks), None) else size


def _gunicorn_workers(environ: Environ) -> int | None:
    """Its workers of both kinds.

    The master counts too, since under --preload it sizes the pools that its workers inherit.
    """
    workers = count_on_stack("gunicorn.arbiter", "self.num_workers")
    return workers and workers + (count_on_stack("gunicorn.arbiter", "self.cfg.dirty_workers") or 0)


def _uvicorn_workers(environ: Environ) -> int | None:
    for module in ("uvicorn._subprocess", "uvicorn.main"):
        if workers := count_on_stack(module, "config.workers"):
            return 1 if count_on_stack(module, "config.should_reload") else workers
    return None


def _hypercorn_workers(environ: Environ) -> int | None:
    modules = ("hypercorn.asyncio.run", "hypercorn.trio.run", "hypercorn.run")
    return next(filter(None, (count_on_stack(each, "config.workers") for each in modules)), None)


def _granian_workers(environ: Environ) -> int | None:
    """The variable is missing if only the worker sees a configuration, as with --env-files."""
    if _process_name() != "granian-worker":
        return None
    return ask(GRANIANS_COUNT, os.environ) or siblings()


def _celery_children(environ: Environ) -> int | None:
    """The size of the prefork pool, or the most that it may grow to under --autoscale."""
    if "--billiard-fork" in sys.orig_argv:  # Spawned, as on macOS, so the pool is out of sight.
        return siblings()
    if "PoolWorker" in _process_name() and (
        size := count_on_stack("billiard.pool", "self._processes")
    ):
        return max(size, count_on_stack("celery.worker.worker", "self.max_concurrency") or 0)
    return 1 if "celery.bin.worker" in sys.modules else None


def _dask_workers(environ: Environ) -> int | None:
    """Dask tells a worker no count, so it counts the processes that were started as it was."""
    return siblings() if _process_name().startswith("Dask Worker") else None


def _process_name() -> str:
    process = sys.modules.get("multiprocessing.process")
    return process.current_process().name if process else ""


def _on_this_host(slots: Iterable[tuple[str, str]]) -> int | None:
    """Add up this host's slots. If it goes by another name there, take the most that any has."""
    import socket  # It takes several milliseconds, and few programs get here.

    by_host: dict[str, int] = {}
    for host, count in slots:
        by_host[_short(host)] = by_host.get(_short(host), 0) + (_count(count) or 0)
    return by_host.get(_short(socket.gethostname())) or max(by_host.values(), default=None)


def _short(host: str) -> str:
    return host if host[:1].isdigit() else host.partition(".")[0].lower()


def _text_of(path: str | None) -> str:
    if path and os.path.isfile(path):
        with suppress(OSError), open(path, errors="replace") as file:
            return file.read()
    return ""


_OPENMP = ("OMP_NUM_THREADS",)
_OPENMP_AND_BLAS = (*_OPENMP, "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

LAUNCHERS = (
    # MPI comes before Slurm, whose one task on a node may be only the proxy that starts the ranks.
    Launcher("Open MPI", "mpirun, as run", processes="OMPI_COMM_WORLD_LOCAL_SIZE"),
    Launcher("MPICH or Intel MPI", "Hydra, as run", processes="MPI_LOCALNRANKS"),
    Launcher("MVAPICH", "Its use by Accelerate", processes="MV2_COMM_WORLD_LOCAL_SIZE"),
    Launcher("Cray PALS", "Its use by other programs", processes="PALS_LOCAL_SIZE"),
    Launcher(
        "Slurm",
        "srun and sbatch, as run; srun(1), on its output variables",
        cores="SLURM_CPUS_ON_NODE",
        cores_per_rank=_slurm_cores_per_task,
        processes=_srun_tasks,
        reads=(
            *("SLURM_CPUS_PER_TASK", "SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID"),
            *("SLURM_PTY_PORT", "SLURM_PROCID", "SLURM_TASK_PID"),
        ),
    ),
    Launcher(
        "PBS",
        "OpenPBS's src/resmom/start_exec.c",
        cores_per_rank=_pbs_threads,
        reads=("NCPUS", "PBS_JOBID", "PBS_NODEFILE"),
        sets=_OPENMP,
    ),
    Launcher(
        "Torque",
        "Its src/resmom/start_exec.c",
        cores=_torque_cores,
        reads=("PBS_NUM_PPN", "PBS_NODEFILE"),
    ),
    Launcher(
        "LSF",
        "Administering Platform LSF, on how it runs parallel jobs",
        cores=_lsf_slots,
        reads=("LSB_MCPU_HOSTS", "LSB_DJOB_NUMPROC", "LSB_BIND_CPU_LIST"),
    ),
    Launcher(
        "Grid Engine",
        "sge_pe(5), on $pe_hostfile",
        cores=_grid_engine_slots,
        reads=("PE_HOSTFILE", "NSLOTS"),
    ),
    Launcher(
        "HTCondor",
        "Its users' manual, and STARTER_NUM_THREADS_ENV_VARS in src/condor_utils/param_info.in",
        cores=_htcondor_cpus,
        reads=("_CONDOR_MACHINE_AD", "_CONDOR_SLOT", "_CONDOR_SCRATCH_DIR", "CUBACORES"),
        sets=_OPENMP_AND_BLAS,
    ),
    Launcher(
        "Snakemake",
        "snakemake/shell.py, and run_wrapper in snakemake/executors/local.py",
        cores=_snakemake_threads,
        reads=("GOTO_NUM_THREADS", "NUMEXPR_NUM_THREADS", "TEMPDIR"),
        is_inside=True,
        sets=(*_OPENMP_AND_BLAS, "GOTO_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    ),
    Launcher(
        "Ray",
        "ray/_private/utils.py, on OMP_NUM_THREADS",
        cores=_ray_cpus,
        is_inside=True,
        sets=_OPENMP,
    ),
    Launcher(
        "Spark",
        "pyspark/taskcontext.py, and PythonRunner.scala on OMP_NUM_THREADS",
        cores=_spark_cpus,
        is_inside=True,
        sets=_OPENMP,
    ),
    Launcher("PYTHON_CPU_COUNT", "Python's manual, on os.cpu_count", cores="PYTHON_CPU_COUNT"),
    Launcher(
        "torchrun",
        "torch/distributed/elastic/agent/server/local_elastic_agent.py",
        processes=_trainers,
        level=Level.TRAINER,
        reads=("LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"),
    ),
    Launcher(
        "gunicorn",
        "Arbiter in gunicorn/arbiter.py",
        processes=_gunicorn_workers,
        level=Level.SERVER,
        is_inside=True,
    ),
    Launcher(
        "uvicorn",
        "uvicorn/main.py and uvicorn/_subprocess.py",
        processes=_uvicorn_workers,
        level=Level.SERVER,
        is_inside=True,
    ),
    Launcher(
        "hypercorn",
        "hypercorn/run.py, and the run.py of each worker class",
        processes=_hypercorn_workers,
        level=Level.SERVER,
        is_inside=True,
    ),
    Launcher(
        "granian",
        "granian/server/mp.py",
        processes=_granian_workers,
        level=Level.SERVER,
        is_inside=True,
    ),
    Launcher(
        "Celery",
        "billiard/pool.py and celery/worker/components.py",
        processes=_celery_children,
        level=Level.SERVER,
        is_inside=True,
    ),
    Launcher(
        "WEB_CONCURRENCY",
        "The default of --workers in gunicorn and uvicorn",
        processes="WEB_CONCURRENCY",
        level=Level.SERVER,
    ),
    Launcher(
        "pytest-xdist",
        "xdist/remote.py",
        processes="PYTEST_XDIST_WORKER_COUNT",
        level=Level.TESTER,
    ),
    Launcher(
        "joblib or Dask",
        "Our own threads/worker_limits.py and dask/plugin.py",
        processes=PEERS,
        level=Level.POOL,
    ),
    Launcher(
        "Dask", "distributed/nanny.py", processes=_dask_workers, level=Level.POOL, is_inside=True
    ),
)
