"""What a driver sends to Spark's workers, with a stand-in for PySpark's context.

machine/test_real_spark.py runs real clusters.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import FILE, python, run, write

PYSPARK = """
class SparkContext:
    def __init__(self, environment):
        self.environment = environment
"""
WORKER = """
import json, os, numbaconf
print(json.dumps({**numbaconf.current().texts, "OMP": os.environ.get("OMP_NUM_THREADS")}))
"""


@pytest.fixture(autouse=True)
def pyspark():
    write(PYSPARK, "pyspark.py")


def sent(first="", **executors_own):
    """The variables that a task takes along, and what the driver has warned of."""
    code = f"import json, pyspark\ncontext = pyspark.SparkContext({executors_own!r})\n{first}\n"
    done = python(code + "print(json.dumps(context.environment))")
    return json.loads(done.stdout), done.stderr


def in_worker(variables):
    Path("../executor").mkdir(exist_ok=True)
    done = run(sys.executable, "-c", WORKER, env=os.environ | variables, cwd="../executor")
    return json.loads(done.stdout), done.stderr


def test_nothing_is_sent_unless_something_asks():
    write("boundscheck: 1")
    assert sent("assert 'environment' not in vars(pyspark.SparkContext)") == ({}, "")
    variables = sent("import numbaconf; numbaconf.reload_config()")[0]
    assert in_worker(variables)[0]["NUMBA_BOUNDSCHECK"] == "1"


def test_a_worker_has_its_own_paths_and_variables(project, monkeypatch):
    file = """
        opt: "1"
        cache_dir: kept
        cache: {read_from: ["${SCRATCH}/store", near]}
        threads: {total: auto, openmp: 4}
    """
    write(file, "job/settings.yaml")
    monkeypatch.setenv("NUMBACONF_FILE", "job/settings.yaml")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("SCRATCH", "drivers-secret")
    variables = sent(NUMBA_OPT="2", SCRATCH="scratch")[0]
    assert "drivers-secret" not in str(variables)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    shutil.rmtree("job")
    spark = {"PYTHON_WORKER_FACTORY_SECRET": "made-up", "OMP_NUM_THREADS": "1"}

    texts, warned = in_worker(variables | spark)
    assert (texts["NUMBA_OPT"], texts["NUMBA_NUM_THREADS"], warned) == ("2", "1", "")
    assert (texts["NUMBA_CACHE_DIR"], texts["OMP"]) == ("kept", "1")
    assert texts["NUMBACONF_CACHE_READ_FROM"].split(os.pathsep) == ["scratch/store", "near"]
    assert "CUDA_VISIBLE_DEVICES" not in texts

    texts, warned = in_worker(variables | {"SCRATCH": ""})
    assert "needs SCRATCH" in warned
    assert ("NUMBACONF_CACHE_READ_FROM" in texts, texts["NUMBA_CACHE_DIR"]) == (False, "kept")


def test_a_local_worker_drops_the_drivers_exports_but_not_sparks_count():
    write("threads: {total: 3}")
    inherited = python("import json, os, numba; print(json.dumps(dict(os.environ)))").stdout
    write("activate: true")
    texts = in_worker(json.loads(inherited) | sent()[0])[0]
    assert texts == {"NUMBACONF_ACTIVATE": texts["NUMBACONF_ACTIVATE"], "OMP": "3"}


def test_executors_can_opt_out():
    write("activate: true\nboundscheck: true")
    code = "import numba; print(numba.config.BOUNDSCHECK)"
    Path("../executor").mkdir()
    environ = os.environ | sent(NUMBACONF_ACTIVATE="0")[0]
    assert python(code, env=environ, cwd="../executor").stdout == "None\n"


def test_a_faulty_file_is_reported_and_stops_no_job():
    write("activate: true\nboundscheck: maybe")
    variables, warned = sent("context.environment")
    assert (variables, warned.count("Spark's executors get none")) == ({}, 1)
    assert sent(NUMBACONF_FILE="theirs.yaml") == ({"NUMBACONF_FILE": "theirs.yaml"}, "")

    write("", "torch.py")  # Its import applies the file only until the next look.
    first = f"import torch; print('boundscheck: maybe', file=open({FILE!r}, 'a'), flush=True)"
    write("activate: true\n")
    assert "Spark's executors get none" in sent(first)[1]
