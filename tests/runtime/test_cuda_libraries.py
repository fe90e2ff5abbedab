"""The file applies before the first CUDA library is imported, and never fails that import."""

import os
import sys

import pytest
from support import FILE, needs_fork, python, run, write

ACTIVE = "activate: true\ncuda: {visible_devices: [1]}\nprofiles: {ci: {opt: 1}}\n"
LIBRARIES = ["torch", "cupy", "jax", "triton", "tensorflow", "cuda.bindings", "pycuda"]
STAND_IN = """
import ctypes, os
at_import = os.environ.get("CUDA_VISIBLE_DEVICES")
def start():
    ctypes.CDLL("libcuda.so.1").cuInit(0)
"""

REAL = os.environ.get("TEST_CUDA_LIBRARIES_PYTHON")
real = pytest.mark.skipif(not REAL, reason="scripts/test.py --libraries runs it")


@pytest.fixture
def stand_ins():
    write("", "cuda/__init__.py")
    for name in LIBRARIES:
        write(STAND_IN, name.replace(".", "/") + "/__init__.py")


@pytest.mark.parametrize("name", LIBRARIES)
def test_it_applies_before_each_library_and_without_numba(stand_ins, name):
    write(ACTIVE + "cache: {mode: all}\nthreads: {total: 1}\ndisable_jit: 1")
    done = python(f"import sys, {name}; print({name}.at_import, 'numba' in sys.modules)")
    assert (done.stdout, done.stderr) == ("1 False\n", "")


def test_a_file_that_asks_for_nothing_is_only_glanced_at(stand_ins):
    write("cuda_visible_devices: [1]")
    code = "import sys, torch; print(torch.at_import, 'numbaconf.config' in sys.modules)"
    assert python(code).stdout == "None False\n"


@pytest.mark.parametrize("fault", ["opd: 1", "opt: ["])
def test_a_fault_warns_once_and_still_fails_numbas_import(stand_ins, fault):
    write(ACTIVE + fault)
    code = "import torch, jax; print(jax.at_import, flush=True); import numba"
    done = run(sys.executable, "-W", "error", "-c", code, check=False)
    assert done.stdout == "None\n"
    assert done.stderr.count("keeps the settings that it inherited") == 1
    assert f"ConfigError: {FILE}:" in done.stderr


@needs_fork
def test_a_forked_worker_outlives_a_half_saved_file(stand_ins):
    write(ACTIVE)
    code = f"""
        import os, torch
        open({FILE!r}, "w").write("activate: true\\nopt: [")
        if not os.fork():
            import numba
            print(os.environ["CUDA_VISIBLE_DEVICES"])
        else:
            os.wait()
    """
    assert python(code).stdout == "1\n"


def test_the_platforms_variable_wins(stand_ins, monkeypatch):
    write(ACTIVE)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert python("import torch; print(torch.at_import)").stdout == "3\n"


@pytest.mark.parametrize(
    "later", ["import numba", "import cupy", "with numbaconf.override(opt=1): pass"]
)
def test_a_variable_set_before_the_first_use_of_cuda_stays(stand_ins, nvml, later):
    write(ACTIVE)
    code = f"""
        import os, numbaconf, torch
        os.environ["CUDA_VISIBLE_DEVICES"] = "2"
        torch.start()
        {later}
        print(os.environ["CUDA_VISIBLE_DEVICES"], numbaconf.current().pending)
    """
    done = python(code)
    assert (done.stdout, done.stderr) == ("2 no changes\n", "")


def test_an_edit_after_the_driver_started_is_pending(stand_ins, nvml):
    write(ACTIVE)
    code = f"""
        import os, numbaconf, torch
        torch.start()
        open({FILE!r}, "w").write("activate: true\\ncuda: {{visible_devices: 0}}")
        [change] = numbaconf.reload_config()
        print(os.environ["CUDA_VISIBLE_DEVICES"], change.applied)
    """
    assert python(code).stdout == "1 False\n"


def test_a_profile_chosen_between_the_two_imports_reaches_numba(stand_ins):
    write(ACTIVE)
    code = """
        import os, torch
        os.environ["NUMBACONF_PROFILE"] = "ci"
        import numba
        print(+numba.config.OPT)
    """
    assert python(code).stdout == "1\n"


def test_a_broken_installation_does_not_break_the_library(stand_ins):
    write(ACTIVE)
    write("raise ImportError('no yaml')", "yaml.py")
    assert "torch runs without it" in python("import torch").stderr


@real
@pytest.mark.parametrize("name", ["torch", "jax", "cupy"])
def test_the_real_libraries(name):
    write(ACTIVE)
    code = f"import os, {name}; print(os.environ['CUDA_VISIBLE_DEVICES'])"
    assert run(REAL, "-c", code).stdout == "1\n"
    write(ACTIVE + "opt: [")
    assert "[invalid-syntax]" in run(REAL, "-c", f"import {name}").stderr


@needs_fork
@real
def test_the_budget_reaches_pytorch_and_its_forked_workers():
    write("threads: {total: 2, workers: 2}")
    code = """if True:
        import multiprocessing, numbaconf, torch
        from concurrent.futures import ThreadPoolExecutor

        def counts():  # A new thread takes MKL's count, not OpenMP's.
            in_a_new_thread = ThreadPoolExecutor().submit(torch.get_num_threads).result()
            return torch.get_num_threads(), in_a_new_thread

        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(counts(), pool.apply(counts))
        with numbaconf.override(threads={"total": 1}):
            print(counts())
        print(counts())
    """
    assert run(REAL, "-c", code).stdout == "(2, 2) (1, 1)\n(1, 1)\n(2, 2)\n"
    write("threads: {total: 1}")
    assert run(REAL, "-c", "import torch; print(torch.get_num_threads())").stdout == "1\n"
