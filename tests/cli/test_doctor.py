"""A configuration against a machine: this one, a described one, or another process's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import (
    FILE,
    PYTHONS,
    ROOT,
    config,
    findings,
    needs_pips_tbb,
    only_on,
    python,
    rules_in,
    run,
    write,
)

from numbaconf.machine.cores import default_threads
from numbaconf.machine.description import Machine

SAVED = (ROOT / "tests/data/released/machine-v1.json").read_text()
NODE = json.loads(SAVED)
READ_ONLY = [{**place, "writable": False} for place in NODE["cache"]]


def cores(**limits):
    return {"cores": NODE["cores"] | limits}


def toolkit(*version):
    return {"toolkit": NODE["toolkit"] | {"version": version}}


def doctor(*arguments, **environ):
    return json.loads(config("doctor", "--format", "json", *arguments, **environ).stdout)


@pytest.mark.parametrize(
    ("text", "changes", "rule", "told"),
    [
        ("", {"cache": READ_ONLY}, "unwritable-cache", "/app/__pycache__, /cache/numba"),
        ("", cores(quota=2.5), "too-many-threads", "NUMBA_NUM_THREADS=2"),
        ("num_threads: 8", cores(slurm=4), "too-many-threads", "Slurm allocated 4"),
        ("", cores(other_launchers={"LSF": 3}), "too-many-threads", "LSF allocated 3"),
        ("", {"omp_num_threads": 3}, "too-many-threads", "NUMBA_NUM_THREADS=3"),
        ("", {"omp_num_threads": 3}, "too-many-threads", "only to limit BLAS"),
        ("threading_layer: safe", {}, "missing-threading-layer", "omp, workqueue"),
        ("cpu_features: +avx512f", {}, "unsupported-cpu", "SIGILL"),
        ("cpu_name: neoverse-n1\ncpu_features: ''", {}, "unsupported-cpu", "x86_64"),
        ("cuda: {visible_devices: [0, 1]}", {}, "missing-device", "left with GPU 0 (NVIDIA A30)"),
        ("cuda: {visible_devices: 1}", {}, "missing-device", "left with no GPU"),
        ("force_cuda_cc: '9.0'", {}, "unsupported-capability", "write 8.0"),
        ("cuda_default_ptx_cc: '3.5'", {}, "unsupported-capability", "toolkit 12.4"),
        ("cuda_default_ptx_cc: '8.0'", toolkit(13, 0), "old-driver", "12.4"),
        ("", toolkit(12, 5), "newer-toolkit", "12.5"),
        ("cuda: {visible_devices: 3}", {"failures": {"nvidia": "hung"}}, "probe-failed", "hung"),
        ("jit_coverage: 1", {}, "newer-setting", "Numba 0.60"),
        ("disable_performance_warnings: 1", {}, "surprising-value", "that warning stays"),
    ],
)
def test_a_described_machine(text, changes, rule, told):
    write(text)
    node = write(json.dumps(NODE | changes), "node.json")
    [found] = findings("--machine", node)
    assert found["rule"] == rule
    assert told in found["message"] + found["help"]
    assert rules_in("--machine", node, FILE) == [rule]


def test_what_suits_the_machine_gets_no_finding():
    write(
        "threading_layer: threadsafe\nforce_cuda_cc: '7.5'\ncache_dir: /c\n"
        "profiles: {a: {num_threads: auto}}"
    )
    node = write(json.dumps(NODE | cores(quota=1) | {"cache": READ_ONLY}), "node.json")
    assert findings("--machine", node, "--profile", "a") == []


@pytest.mark.parametrize(("value", "numba"), [(1, "0.68.0"), (0, "0.60.0")])
def test_nothing_is_said_of_a_warning_that_goes_or_is_wanted(value, numba):
    write(f"disable_performance_warnings: {value}")
    assert findings("--machine", write(json.dumps(NODE | {"numba": numba}), "node.json")) == []


def test_format_version_1_opens_whole():
    assert json.loads(json.dumps(Machine.from_json(SAVED).to_json())) == NODE


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[", "line 1 column 2"),
        ("{}", "not a file that"),
        (SAVED.replace(": 1,", ": 2,"), "reads only 1"),
        (SAVED.replace("16,", '"x",'), "cores.logical"),
    ],
    ids=["broken", "other", "newer", "edited"],
)
def test_a_bad_description_is_bad_usage(text, told):
    result = config("validate", "--machine", write(text, "node.json"))
    assert result.exit_code == 2
    assert told in result.stderr


def test_doctor_shows_and_saves_what_validate_then_checks(nvml):
    write("cuda: {visible_devices: 0}")
    screen = config("doctor", "--save", "node.json").stdout
    assert "NVIDIA A100-SXM4-40GB, capability 8.0, 16 GiB, GPU-aaaa2222, device 0" in screen
    assert "1555 GB/s" in screen
    assert "[ambiguous-device]" in screen
    assert "ambiguous-device" in rules_in("--machine", "node.json")


def test_a_crashing_probe_and_a_broken_file_cost_only_their_own_lines(nvml):
    nvml("crash")
    write("opt: [")
    report = doctor(NUMBA_NUM_THREADS="0")
    assert {"invalid-syntax", "invalid-value", "probe-failed"} <= {
        each["rule"] for each in report["findings"]
    }
    assert list(report["machine"]["failures"]) == ["nvidia"]
    assert "workqueue" in report["machine"]["threading_layers"]


@pytest.mark.skipif(default_threads() < 2, reason="needs two cores")
def test_any_schedulers_allocation_limits_the_threads():
    write("num_threads: 2")
    screen = config("doctor", PBS_JOBID="1", NCPUS="1").stdout
    assert "PBS 1)" in screen
    assert "will start 2 threads, but PBS allocated 1" in screen


def test_paths_are_tried_on_the_machine_itself():
    write("cuda_driver: .\ncache_dir: .numba_config.yaml/cache\ncuda: {home: .}")
    found = [(each["line"], each["rule"]) for each in doctor()["findings"] if each["line"]]
    assert found == [(1, "bad-path"), (2, "unwritable-cache"), (3, "bad-path")]


def test_the_layers_that_we_list_are_those_that_numba_launches(monkeypatch):
    listed = doctor()["machine"]["threading_layers"]
    for layer in ("tbb", "omp", "workqueue"):
        monkeypatch.setenv("NUMBA_THREADING_LAYER", layer)
        launch = python("import numba; numba.get_num_threads()", check=False)
        assert (launch.returncode == 0) == (layer in listed)


@needs_pips_tbb
@pytest.mark.parametrize("layer", ["default", "forksafe", "threadsafe", "tbb"])
def test_the_layer_that_we_name_is_the_one_that_numba_chooses(layer):
    write(f"activate: true\nthreading_layer: {layer}")
    chosen = python("import numba; numba.get_num_threads(); print(numba.threading_layer())")
    screen = config("doctor").stdout
    assert f"Numba will choose {chosen.stdout}" in screen
    assert ("avoids that" in screen) == (chosen.stdout != "tbb\n")
    assert "missing-threading-layer" not in screen


@needs_pips_tbb
def test_pips_tbb_is_not_called_missing():
    write("threading_layer: tbb")
    if python("import numba; numba.get_num_threads()", check=False).returncode == 0:
        pytest.skip("the system has a TBB of its own")
    [found] = [each for each in doctor()["findings"] if each["rule"] == "missing-threading-layer"]
    assert "not on the loader's path" in found["message"]
    assert "activate: true" in found["help"]


def test_every_pool_is_shown_as_a_program_gets_it():
    write("threads: {total: 2, workers: 2, blas: 1}")
    code = "import numba, threadpoolctl; print(threadpoolctl.threadpool_info()[0]['num_threads'])"
    screen = config("doctor").stdout
    assert f"numba 2, openblas {python(code).stdout.strip()}, openmp 2" in screen
    assert "in each worker: numba 1, BLAS 1, OpenMP 1" in screen


@only_on("linux", "LD_LIBRARY_PATH")
@pytest.mark.parametrize("release", PYTHONS)
def test_the_toolkit_is_the_one_that_numba_loads(release):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    for name, version in {"named": 12020, "listed": 12060}.items():
        write(f"#define CUDA_VERSION {version}", f"{name}/include/cuda.h")
        Path(name, "nvvm/lib64").mkdir(parents=True)
        run("cc", "-shared", "-xc", os.devnull, "-o", f"{name}/nvvm/lib64/libnvvm.so.4")
    write("cuda: {home: named}")
    environ = os.environ | {"LD_LIBRARY_PATH": os.path.abspath("listed/nvvm/lib64")}
    command = [PYTHONS[release], "-m", "numbaconf", "doctor", "--format", "json"]
    report = json.loads(run(*command, env=environ, check=False).stdout)
    told = [each["message"] for each in report["findings"] if each["variable"] == "CUDA_HOME"]
    toolkit = report["machine"]["toolkit"]
    if release == "cuda":
        assert (toolkit["source"], toolkit["version"]) == ("system", [12, 6])
        assert "on the loader's path" in told[0]
    else:
        assert (toolkit["source"], toolkit["version"], told) == ("CUDA_HOME", [12, 2], [])


@only_on("linux", "sched_setaffinity")
def test_another_process(monkeypatch):
    write("debug: 1", f"theirs/{FILE}")
    environ = {**os.environ, "NUMBA_NUM_THREADS": "7", "API_TOKEN": "hunter2"}
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, env=environ, cwd="theirs", stdin=subprocess.PIPE) as process:
        os.sched_setaffinity(process.pid, list(os.sched_getaffinity(0))[:1])
        report, screen = doctor("--pid", process.pid), config("doctor", "--pid", process.pid).output
        process.kill()
    assert report["settings"] == {"NUMBA_DEBUG": "1", "NUMBA_NUM_THREADS": "7"}
    assert "will start 7 threads, but the process's affinity allows 1" in screen
    assert "hunter2" not in screen + json.dumps(report)
    assert "no process" in config("doctor", "--pid", process.pid).stderr

    def denied(self):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "environ", denied)
    assert "another user" in config("doctor", "--pid", os.getpid()).stderr
