"""`doctor` tries the CUDA toolkit, by loading its libnvvm, and compiling and linking a kernel."""

import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from support import MLIR, PYTHONS, ROOT, config, findings, run, write

from numbaconf.machine.description import Machine

NODE = json.loads((ROOT / "tests/data/released/machine-v1.json").read_text())
TOOLKITS = {"numba-cuda": os.environ.get("TEST_KERNEL_PYTHON"), "numba-cuda-mlir": MLIR}


def node_with(*capabilities, **changes):
    first = NODE["nvidia"]["gpus"][0]
    gpus = [first | {"index": n, "capability": each} for n, each in enumerate(capabilities)]
    return write(json.dumps(NODE | {"nvidia": NODE["nvidia"] | {"gpus": gpus}} | changes), "n.json")


def doctor(python, *arguments):
    done = run(python, "-m", "numbaconf", "doctor", "--format", "json", *arguments, check=False)
    report = json.loads(done.stdout)
    return report["machine"], [it for it in report["findings"] if it["rule"] == "broken-toolkit"]


@pytest.fixture
def libnvvm():
    """A toolkit whose libnvvm has no functions. It needs libgone.so, which is returned."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    folder = Path("toolkit/nvvm/lib64").resolve()
    folder.mkdir(parents=True)
    write("cuda: {home: toolkit}")
    build = ["cc", "-shared", "-xc", os.devnull, f"-L{folder}", f"-Wl,-rpath,{folder}", "-o"]
    run(*build, folder / "libgone.so")
    run(*build, folder / "libnvvm.so.4", "-Wl,--no-as-needed", "-lgone")
    return folder / "libgone.so"


@pytest.mark.parametrize(
    "release", [name for name in PYTHONS if name in ("newest", "0.57", "cuda")]
)
def test_a_libnvvm_that_cannot_load_is_named_with_the_loaders_error(libnvvm, release, monkeypatch):
    if release == "cuda":  # It prefers a toolkit of the system's to CUDA_HOME, but not to conda's.
        monkeypatch.setenv("CONDA_PREFIX", os.path.abspath("toolkit"))
    libnvvm.unlink()
    [found] = doctor(PYTHONS[release], "--machine", node_with([8, 0]))[1]
    assert "libgone.so: cannot open shared object file" in found["message"]
    assert found["severity"] == "error"


def test_without_a_gpu_that_is_a_warning(libnvvm, nvml):
    nvml("no-driver")
    libnvvm.unlink()
    result = config("doctor")
    assert "Numba CANNOT load libnvvm" in result.stdout
    assert "warning[broken-toolkit]" in result.stdout
    assert result.exit_code == 0


def test_a_libnvvm_that_only_the_loader_finds_is_named(libnvvm, monkeypatch):
    library = libnvvm.parents[2] / "lib/libnvvm.so"
    library.parent.mkdir()
    libnvvm.with_name("libnvvm.so.4").rename(library)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent))
    assert f"Numba loads {library}" in config("doctor").stdout


@pytest.mark.parametrize("compiler", TOOLKITS)
def test_wheels_from_two_releases_of_cuda_are_named(compiler, monkeypatch):
    python = TOOLKITS[compiler] or pytest.skip("scripts/test.py --kernels runs it")
    run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", "more", "nvidia-nvvm==13.*"
    )
    # cuda-pathfinder looks only in the folders that `site` knows.
    write(f"import site; site.PREFIXES.insert(0, {os.getcwd()!r})", "more/sitecustomize.py")
    packages = Path(sysconfig.get_path("purelib", vars={"base": os.getcwd()}))
    packages.parent.mkdir(parents=True)
    Path("more").rename(packages)
    monkeypatch.setenv("PYTHONPATH", str(packages), prepend=os.pathsep)
    for gpus, severity in [([[8, 0]], "error"), ([], "warning")]:
        [found] = doctor(python, "--machine", node_with(*gpus))[1]
        assert re.search(
            r"from nvidia-nvvm 13\..* from nvidia-nvjitlink-cu12 12\.", found["message"]
        )
        assert found["help"] == "pip uninstall nvidia-nvvm, so that both come from CUDA 12"
        assert found["severity"] == severity


def test_a_failed_compile_is_saved_and_counts_only_for_the_visible_gpus(libnvvm, nvml):
    screen = config("doctor", "--save", "saved.json").stdout
    assert "FAILS for 7.0, FAILS for 7.5, FAILS for 8.0" in screen

    def told(text):
        write(text)
        found = findings("--machine", "saved.json")
        return [each["message"] for each in found if each["rule"] == "broken-toolkit"]

    [message] = told("cuda: {visible_devices: GPU-aaaa2222}")
    assert "a kernel for GPU 1 (NVIDIA A100-SXM4-40GB): " in message
    assert told("cuda: {visible_devices: []}") == told("enable_cudasim: 1") == []


@pytest.mark.parametrize("compiler", TOOLKITS)
def test_the_real_toolkit(compiler):
    python = TOOLKITS[compiler] or pytest.skip("scripts/test.py --kernels runs it")
    machine, found = doctor(python, "--machine", node_with([8, 0], [3, 5]))
    [trial] = machine["kernels"]
    assert (trial["compiler"], machine["toolkit"]["source"]) == (compiler, "wheel")
    assert trial["nvvm"].startswith(machine["toolkit"]["path"])
    assert trial["errors"]["8.0"] is None
    assert "nvJitLink" in trial["linker"]
    assert trial["errors"]["3.5"]
    assert found == []  # unsupported-capability names that GPU, and once is enough.


@pytest.mark.parametrize(("numba", "release"), [(None, "mlir0.6"), ("0.68.1", "0.68+mlir0.6")])
def test_a_description_names_its_numba_cuda_mlir(numba, release):
    node = node_with([8, 0], numba=numba, numba_cuda_mlir="0.6.1")
    assert Machine.from_json(node.read_text()).release == release
    write("enable_cudasim: 1")
    assert [each["rule"] for each in findings("--machine", node)] == ["ignored-setting"]


def test_a_mix_of_two_machines_is_not_saved():
    assert config("doctor", "--machine", node_with(), "--save", "mixed.json").exit_code == 2
