import multiprocessing.process
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import ROOT, run

from numbaconf.machine import launchers

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class OnlyQuickTests:
    """Skips each test at the moment that it would start a process, so none needs a mark."""

    EVENTS = ("subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system")
    REASON = "it starts a process"

    def __init__(self):
        self.is_testing = self.has_refused = False
        sys.addaudithook(lambda event, _: event in self.EVENTS and self.refuse())
        multiprocessing.process.BaseProcess.start = self.refuse

    def refuse(self):
        if self.is_testing:
            self.has_refused = True
            pytest.skip(self.REASON)

    def pytest_runtest_logstart(self):
        self.is_testing, self.has_refused = True, False

    def pytest_runtest_logfinish(self):
        self.is_testing = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if self.has_refused and report.failed:  # The skip was raised in another thread.
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, self.REASON)
        return report


def pytest_configure(config):
    if os.environ.get("TEST_QUICK"):
        config.pluginmanager.register(OnlyQuickTests())


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty working directory, with none of the developer's own configuration in reach."""
    for name in list(os.environ):
        prefixes = ("NUMBA", "CUDA_", "SLURM_", "OMP", "HIP_", "ROCM_", "PYTEST_X", "MPI_")
        is_a_count = name.endswith("_THREADS") or name in launchers.VARIABLES
        if name.upper().startswith(prefixes) or is_a_count:
            monkeypatch.delenv(name)
    if os.environ.get("TEST_ANY_RELEASE"):  # Or the cache would stand aside on a pre-release.
        monkeypatch.setenv("NUMBACONF_ANY_RELEASE", "1")
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path / "XDG_CONFIG_HOME"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture(scope="module")
def open_folder():
    """A temporary folder that other users can enter, which they cannot pytest's own."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def stand_in_libraries(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs a C compiler, and Linux's way of finding a driver")
    folder = tmp_path_factory.mktemp("libraries")
    for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
        run("cc", "-shared", "-fPIC", "-o", folder / name, ROOT / "tests/data/nvml.c")
    return folder


@pytest.fixture
def nvml(stand_in_libraries, monkeypatch):
    """Gives child processes a T4, an A100 and a V100, or one of the other modes in nvml.c."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in_libraries))
    return lambda mode: monkeypatch.setenv("FAKE_NVML", mode)


@pytest.fixture
def node(monkeypatch):
    """Sixteen cores and no quota; `node(n)` binds this process alone to n of them."""
    monkeypatch.setattr(launchers, "cgroup_quota", lambda: None)
    monkeypatch.setattr(launchers, "_launchers_affinity", lambda: 16)

    def bind(cores):
        monkeypatch.setattr(launchers, "default_threads", lambda: cores)

    bind(16)
    return bind
