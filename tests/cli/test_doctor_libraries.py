"""What `doctor` says of TBB, OpenMP and SVML."""

import json
import os
import shutil

import pytest
from support import PYTHONS, ROOT, config, findings, needs_pips_tbb, python, run, thorough, write

import numbaconf
from numbaconf.checks.host.threads import missing_layer
from numbaconf.checks.host.trial import Trial
from numbaconf.machine import numba_choices
from numbaconf.machine.description import Machine
from numbaconf.machine.layers import own_tbb

NODE = json.loads((ROOT / "tests/data/released/machine-v1.json").read_text())
LAUNCH = "import numba; numba.get_num_threads(); print(numba.threading_layer())"


def library(name, source=""):
    """Build a stand-in in the folder `lib`, and return its path."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source = write(source, "lib/source.c")
    run("cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", f"lib/{name}", source)
    return os.path.abspath(f"lib/{name}")


@needs_pips_tbb
@pytest.mark.parametrize("layer", ["threadsafe", "forksafe"])
def test_a_safe_layer_gets_pips_tbb(layer):
    write(f"activate: true\nthreading_layer: {layer}")
    assert python(LAUNCH).stdout == "tbb\n"


@needs_pips_tbb
@pytest.mark.parametrize("layer", ["default", "tbb", "omp"])
@thorough
def test_an_old_tbb_is_named_exactly_when_numba_warns_of_it(monkeypatch, layer):
    old = library("libtbb.so.12", "int TBB_runtime_interface_version(void) { return 12050; }")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.path.dirname(old))
    write(f"activate: true\nthreading_layer: {layer}")
    warns = "TBB_INTERFACE_VERSION" in python(LAUNCH).stderr
    report = json.loads(config("doctor", "--format", "json").stdout)
    told = [each for each in report["findings"] if "tbb" in each["rule"] + each["message"]]
    assert len(told) == warns == (layer == "default")
    assert all(old in each["message"] and own_tbb() in each["help"] for each in told)


@pytest.mark.parametrize(
    ("platform", "triple", "layer", "advice"),
    [
        ("linux", "x86_64-unknown-linux-gnu", "tbb", "pip install"),
        ("linux", "aarch64-unknown-linux-gnu", "tbb", "conda-forge numba tbb"),
        ("darwin", "x86_64-apple-darwin", "tbb", "conda-forge numba tbb"),
        ("darwin", "arm64-apple-darwin", "threadsafe", "brew install libomp"),
        ("linux", "aarch64-unknown-linux-gnu", "omp", "libgomp1"),
    ],
)
def test_the_advice_for_a_missing_layer_suits_the_system(platform, triple, layer, advice):
    write(f"threading_layer: {layer}")
    changes = {"platform": platform, "threading_layers": ["workqueue"]}
    node = NODE | changes | {"cpu": NODE["cpu"] | {"triple": triple}}
    [found] = findings("--machine", write(json.dumps(node), "node.json"))
    assert advice in found["help"]
    assert ("pip install" in found["help"]) == (advice == "pip install")


@pytest.mark.parametrize(
    ("platform", "variable"),
    [("linux", "LD_LIBRARY_PATH"), ("darwin", "DYLD_LIBRARY_PATH"), ("win32", "PATH")],
)
def test_the_loaders_variable_suits_the_system(platform, variable):
    write("threading_layer: tbb")
    node = NODE | {"platform": platform, "threading_layers": [], "unlisted_tbb": "/env/lib/tbb"}
    machine = Machine.from_json(json.dumps(node))
    [found] = missing_layer(Trial(numbaconf.load().bindings, machine, ".", is_applied=False))
    assert found.help.endswith(f" {variable}")


@pytest.mark.parametrize("release", PYTHONS)
@thorough
def test_svml_is_reported_as_numba_treats_it(monkeypatch, release):
    monkeypatch.setenv("LD_LIBRARY_PATH", os.path.dirname(library("libsvml.so")))
    is_used = run(PYTHONS[release], "-c", "import numba; print(numba.config.USING_SVML)").stdout
    screen = run(PYTHONS[release], "-m", "numbaconf", "doctor", check=False).stdout
    told = "in use" if is_used == "True\n" else "not used: this llvmlite was built without it"
    assert told in next(line for line in screen.splitlines() if line.startswith("SVML"))


@thorough
def test_svml_off_the_loaders_path(monkeypatch):
    assert "SVML" not in config("doctor").stdout
    monkeypatch.setattr(numba_choices, "own_svml", lambda: library("libsvml.so"))
    write("import llvmlite.binding as b\nb.targets.has_svml = lambda: True", "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", os.getcwd())  # As before Numba 0.62.
    assert f"add {os.path.abspath('lib')} to LD_LIBRARY_PATH" in config("doctor").stdout
