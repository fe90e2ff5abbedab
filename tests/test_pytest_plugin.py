"""The plugin and `numbaconf.testing`, under real pytest and unittest runs."""

import re
import sys

import pytest
from support import PYTHONS, ROOT, run, thorough, write


def run_pytest(*arguments, check=True, python=sys.executable):
    options = ["-q", "-p", "no:cacheprovider", "-o", f"pythonpath='{ROOT / 'tests'}'"]
    return run(python, "-m", "pytest", *options, *arguments, check=check)


def test_settings_hold_for_one_test():
    write(
        """
        import pytest
        from support import checks_bounds

        @pytest.mark.numba_config(boundscheck=False, show_help=True)
        class TestMarkers:
            @pytest.mark.numba_config(boundscheck=True)
            def test_the_nearest_wins(self):
                import numba
                assert checks_bounds() and numba.config.SHOW_HELP

        def test_restored():
            assert not checks_bounds()

        def test_fixture(numba_config):
            assert numba_config(boundscheck=True).settings.boundscheck
            assert checks_bounds()

        @pytest.mark.numba_config(num_threads=97)
        def test_frozen():
            assert False

        def test_freezes(numba_config):
            numba_config(threading_layer="workqueue")
            __import__("numba").get_num_threads()
        """,
        "test_it.py",
    )
    output = run_pytest(check=False).stdout
    assert "4 passed" in output
    assert "2 errors" in output
    assert "NUMBA_NUM_THREADS cannot change in this process" in output
    assert "later tests keep what froze" in output


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_profile_applies_before_conftest_imports_numba(workers):
    write("profiles: {ci: {num_threads: 5}}")
    write("import numba", "conftest.py")
    write("import numba\ndef test_pool(): assert numba.get_num_threads() == 5", "test_it.py")
    assert "1 passed" in run_pytest("--numba-profile", "ci", "-n", workers).stdout


def test_profiles_stack_and_the_variable_applies_from_the_start(monkeypatch):
    write("profiles: {a: {opt: 1, show_help: 1}, b: {opt: 2}}")
    test = "import os\ndef test(): assert os.environ['NUMBA_OPT'] + os.environ['NUMBA_SHOW_HELP']"
    write(f"{test} == '21'", "test_it.py")
    header = "numbaconf: profile a,b"
    assert header in run_pytest("-v", "--numba-profile", "a", "--numba-profile", "b").stdout
    monkeypatch.setenv("NUMBACONF_PROFILE", "a,b")
    assert header in run_pytest("-v", "-W", "error").stdout


def test_the_plugin_loads_in_a_pytest_without_the_newer_classes():
    code = "import pytest; del pytest.Parser, pytest.Config, pytest.FixtureRequest\n"
    code += "import numbaconf.pytest_plugin as plugin; print(plugin.pytest_addoption.__name__)"
    assert run(sys.executable, "-c", code).stdout == "pytest_addoption\n"


def test_an_unknown_profile_is_bad_usage():
    done = run_pytest("--numba-profile", "nope", check=False)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "unknown-profile" in done.stderr


def test_unused_it_loads_no_pydantic():
    write("import sys\ndef test_light(): assert 'pydantic' not in sys.modules", "test_it.py")
    assert "numbaconf-" in run_pytest("-v", "-v").stdout


KERNELS = """
    import numpy as np
    from numbaconf import testing

    on_simulator = testing.skip_unless_cudasim("needs the simulator")

    class TestKernels(testing.ContextResettingTestCase):
        @on_simulator
        @testing.skip_unless_cc_75
        @testing.skip_if_cudadevrt_missing
        def test_double(self):
            global cuda  # The simulator swaps it in the kernel's globals.
            from numba import config, cuda

            @cuda.jit
            def double(values):
                values[cuda.grid(1)] *= 2

            values = np.arange(4)
            double[1, 4](values)
            assert list(values) == [0, 2, 4, 6]
            assert not config.CUDA_LOW_OCCUPANCY_WARNINGS and not config.CUDA_WARN_ON_IMPLICIT_COPY
            self.tearDown()
            assert config.CUDA_LOW_OCCUPANCY_WARNINGS and config.CUDA_WARN_ON_IMPLICIT_COPY

        @testing.xfail_unless_cudasim
        def test_expected(self):
            assert testing.cc_X_or_above(99, 0)

    @testing.skip_unless_cc(5, 0)
    class TestPlainClass:
        def test_capable(self):
            pass

    @testing.xfail_unless_cudasim
    def test_plain_function():
        assert testing.cc_X_or_above(99, 0)
"""


@pytest.mark.parametrize("release", PYTHONS)
def test_kernels_run_on_the_simulator(release):
    write(KERNELS, "test_it.py")
    write("enable_cudasim: 1")
    assert "4 passed" in run_pytest(python=PYTHONS[release]).stdout


def test_without_a_driver_they_skip(nvml):
    nvml("no-driver")
    write(KERNELS, "test_it.py")
    assert "2 skipped, 2 xfailed" in run_pytest().stdout
    assert "OK (skipped=1, expected failures=1)" in run(sys.executable, "-m", "unittest").stderr


def test_each_skip_decides_as_numbas_own_does(nvml):
    nvml("one")
    write(
        "cuda_memory_manager: rmm\ncuda_enable_minor_version_compatibility: 1\ncuda: {memcheck: x}"
    )
    code = """if True:
        import inspect, types
        from numbaconf import current, testing

        assert [testing.cc_X_or_above(*cc) for cc in ((7, 5), (8, 0))] == [True, False]
        assert "libcuda" not in open("/proc/self/maps").read()
        array = types.SimpleNamespace(__cuda_array_interface__={"version": 3})
        assert testing.ForeignArray(array).__cuda_array_interface__ == {"version": 3}

        from numba.cuda import testing as numbas

        def skips(module, name):
            helper = getattr(module, name)
            decorate = helper("why") if "reason" in inspect.signature(helper).parameters else helper
            return hasattr(decorate(lambda: None), "__unittest_skip__")

        for name in testing.__all__:
            if name.startswith("skip") and "_cc" not in name:
                assert skips(testing, name) == skips(numbas, name), name
    """
    run(sys.executable, "-c", code)


@pytest.mark.parametrize("workers", ["0", pytest.param("2", marks=thorough)])
def test_a_key_under_modules_that_leads_nowhere_is_named(workers):
    wrong = {
        "src.sim": "nothing called src was imported",
        "my_sim": "nothing called my_sim was imported",
        "sim.kernel": "sim has no kernel",
        "sim.kernels.g": "sim.kernels has no g",
        "sim.f": "that function's name is sim.kernels.f",
    }
    right = ["sim", "sim.kernels.f", "sim.kernels.f.inner", "sim.later.h", "wave", "__main__.f"]
    write("modules:\n" + "".join(f"  {key}: {{boundscheck: true}}\n" for key in [*wrong, *right]))
    write("from sim.kernels import f", "sim/__init__.py"), write("", "sim/later.py")
    write("import numba\n@numba.njit\ndef f(): pass", "sim/kernels.py"), write("", "src/notes")
    write("import sim\ndef test_it(): assert sim.f", "test_it.py")
    told = re.findall(r"key (\S+) under modules: .*since (.*) \(", run_pytest("-n", workers).stdout)
    assert sorted(told) == sorted(wrong.items())
