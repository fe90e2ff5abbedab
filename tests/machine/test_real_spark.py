"""Real PySpark, with executors in processes of their own. `scripts/test.py --spark` runs these.

Each cluster runs in a network namespace that has only the loopback interface.
"""

import json
import os
import shutil
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from loopback import run_on_loopback
from support import FILE, config, run, write

pytestmark = pytest.mark.skipif(
    not os.environ.get("TEST_SPARK"), reason="needs scripts/test.py --spark"
)

DRIVER = """
import json, os
from pyspark.sql import SparkSession

def start(master="local-cluster[1,2,1024]", **options):
    global spark
    options |= {"ui.enabled": "false", "driver.host": "127.0.0.1", "driver.memory": "512m"}
    builder = SparkSession.builder.master(master)
    for name, value in options.items():
        builder = builder.config("spark." + name.replace("__", "."), value)
    spark = builder.getOrCreate()

def in_a_task(function):
    return spark.sparkContext.parallelize([0], 1).map(lambda _: function()).collect()[0]

def state():
    import numba, numbaconf
    from threadpoolctl import threadpool_info
    share = numbaconf.current().share
    return {
        "boundscheck": bool(numba.config.BOUNDSCHECK),
        "cache_dir": numba.config.CACHE_DIR,
        "threads": numba.get_num_threads(),
        "blas": max(each["num_threads"] for each in threadpool_info()),
        "granted": share and share.job.limits["Spark"],
    }

def report(**found):
    with open("report.json", "w") as file:
        json.dump(found, file)
    spark.stop()
"""


@pytest.fixture(autouse=True)
def cluster(project, monkeypatch):
    # Executors write their logs below SPARK_HOME, so each test gets a home of its own.
    home = project.parent / "spark"
    home.mkdir()
    for each in ("bin", "jars", "python"):
        (home / each).symlink_to(Path(find_spec("pyspark").origin).with_name(each))
    monkeypatch.setenv("SPARK_HOME", str(home))
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(home / "local"))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def drive(code, command="python driver.py"):
    write(DRIVER + textwrap.dedent(code), "driver.py")
    done = run_on_loopback(command)
    assert "ConfigWarning" not in done.stdout + done.stderr
    return json.loads(Path("report.json").read_text())


def test_executors_follow_the_driver_with_no_step(project):
    write("boundscheck: true\ncache_dir: kept\nthreads: {total: auto}")
    found = drive("""
        start()
        before_numba = in_a_task(state)
        import numba, numbaconf, numpy as np, pandas as pd
        from pyspark.sql.functions import pandas_udf, udf

        past_the_end = numba.njit(lambda values: values[2])  # It is pickled into each task.

        def is_checked():
            try:
                past_the_end(np.arange(3)[:2])
            except IndexError:
                return True
            return False

        def each_kind():
            plain = udf(lambda _: is_checked(), "boolean")
            batched = pandas_udf(lambda ids: pd.Series([is_checked()] * len(ids)), "boolean")
            row = spark.range(1, numPartitions=1).select(plain("id"), batched("id")).first()
            return [in_a_task(is_checked), *row]

        is_checked()
        first = each_kind()
        with numbaconf.override(boundscheck=None):
            overridden = each_kind()
        workers = {in_a_task(os.getpid) for _ in range(4)}
        report(before_numba=before_numba, checks=[first, overridden, each_kind()], n=len(workers))
    """)
    expected = {"boundscheck": True, "threads": 1, "blas": 1, "granted": 1}
    assert found["before_numba"] == expected | {"cache_dir": str(project / "kept")}
    assert found["checks"] == [[True] * 3, [False] * 3, [True] * 3]
    assert found["n"] < 4  # Workers are still reused.


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_file_that_comes_by_spark_files_follows_the_tasks_cores(cpus):
    write("boundscheck: true\nthreads: {total: auto, blas: 1, openmp: 1}", f"elsewhere/{FILE}")
    found = drive(f"""
        start(files="elsewhere/{FILE}", task__cpus={cpus})
        report(**in_a_task(state))
    """)
    threads = min(cpus, len(os.sched_getaffinity(0)))
    expected = {"boundscheck": True, "threads": threads, "blas": 1, "granted": cpus}
    assert found == expected | {"cache_dir": ""}


def test_a_local_executor_does_not_keep_the_counts_that_it_inherits_from_the_driver():
    write("threads: {total: auto}")
    found = drive("""
        import numba
        start("local[2]")
        report(**in_a_task(state))
    """)
    assert (found["threads"], found["blas"]) == (1, 1)


def test_executors_with_empty_caches_compile_nothing_and_show_no_secret(project):
    file = """
        cache: {mode: all}
        profiles:
          cluster:
            cache_dir: ${SCRATCH}/numba
            cache: {read_from: [store, "https://127.0.0.1:9/numba?sig=hush-hush"]}
    """
    write(file)
    write("import numba\n@numba.njit\ndef double(x): return 2 * x", "model.py")
    code = """
        import sys, numba, numbaconf, model

        @numba.njit
        def score(x):  # In the main script, so it is pickled by value.
            return model.double(x) + 1

        def task():
            return score(20), [each.cache for each in numbaconf.compilations()]

        if "--warm" in sys.argv:
            sys.exit(task()[0] != 41)
        options = {"executorEnv.SCRATCH": os.path.abspath("../scratch")}
        start(eventLog__enabled=True, eventLog__compress=False, eventLog__dir="events", **options)
        spark.sparkContext.addPyFile("model.py")
        report(task=in_a_task(task), conf=spark.sparkContext.getConf().getAll())
    """
    write(DRIVER + textwrap.dedent(code), "driver.py")
    run(sys.executable, "driver.py", "--warm", env=os.environ | {"NUMBA_CACHE_DIR": "built"})
    assert config("cache", "push", "store", NUMBA_CACHE_DIR="built").exit_code == 0
    shutil.rmtree("built")
    Path("events").mkdir()

    submit = "$SPARK_HOME/bin/spark-submit --conf spark.executorEnv.NUMBACONF_PROFILE=cluster"
    found = drive(code, f"{submit} driver.py")
    assert found["task"] == [41, ["hit", "hit"]]
    assert list(project.glob("../scratch/numba/**/*.entry"))
    logs = [*project.glob("events/**/*app-*"), *project.glob("../spark/work/*/*/stderr")]
    shown = [
        str(found["conf"]),
        *(each.read_text(errors="replace") for each in logs if each.is_file()),
    ]
    assert any("SparkListenerTaskEnd" in each for each in shown)
    assert not any("hush-hush" in each for each in shown)


def test_trace_finds_that_every_process_has_the_file():
    write("activate: true\nboundscheck: true\nthreads: {total: auto}")
    trace = "config trace --format json --output trace.json -- python driver.py"
    code = """
        start()
        report(checks=in_a_task(lambda: bool(__import__("numba").config.BOUNDSCHECK)))
    """
    assert drive(code, trace) == {"checks": True}
    traced = json.loads(Path("trace.json").read_text())
    assert traced["findings"] == []
    assert any(each["numba"] for each in traced["processes"])
