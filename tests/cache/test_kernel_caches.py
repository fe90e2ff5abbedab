"""When a CUDA package keeps its own cache, and that it is then kept apart by settings."""

import json
import os
from pathlib import Path

import pytest
from support import PYTHONS, config, run, write

HERE = str(Path(__file__).parent)
PACKAGES = {
    "built-in": PYTHONS["newest"],
    "numba-cuda": os.environ.get("TEST_KERNEL_PYTHON") or PYTHONS.get("cuda"),
    "numba-cuda-mlir": os.environ.get("TEST_MLIR_PYTHON"),
}
# Each import of `model` stands for a new run, since its functions start with no compiled code.
PROGRAM = """
    import sys, glob, pathlib, warnings, numbaconf
    sys.path.append(sys.argv[1])
    sys.dont_write_bytecode = True
    import no_gpu

    cuda = "from numba_cuda_mlir import cuda" if no_gpu.IS_MLIR else "from numba import cuda"
    pathlib.Path("model.py").write_text(
        f"{cuda}\\nfrom parts import value\\n"
        "@cuda.jit('void(int32[::1])', cache=True, lto=False)\\n"
        "def fill(out): out[0] = value()".replace(", lto=False", ", lto=False" * no_gpu.IS_MLIR)
    )

    def is_fresh(value):
        source = f"{cuda}\\n@cuda.jit(device=True)\\ndef value(): return {value}"
        pathlib.Path("parts.py").write_text(source)
        sys.modules.pop("parts", None), sys.modules.pop("model", None)
        from model import fill
        is_fresh.stats = fill.stats
        return str(value) in fill.inspect_asm(fill.signatures[0])

    def their_files():
        return {path: pathlib.Path(path).read_bytes() for path in glob.glob("__pycache__/*.nb*")}

    with numbaconf.override(cache={"mode": "off"}):
        assert is_fresh(700001) and not pathlib.Path("__pycache__").exists()
    with numbaconf.override(cache={"mode": "numba"}):
        assert is_fresh(700002)
        assert not is_fresh(700003), "the package's own cache no longer needs to be kept away"
        with numbaconf.override(boundscheck=False):
            assert is_fresh(700003)
    before = their_files()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(message)
        assert is_fresh(700009) == (sys.argv[2] == "numba-cuda"), "by default"
    for value, mode in enumerate(["off", "all", "all"], 700004):
        with numbaconf.override(cache={"mode": mode}):
            assert is_fresh(value), mode
    with numbaconf.override(cache={"mode": "off"}):
        assert is_fresh(value) and not is_fresh.stats.cache_hits
        assert numbaconf.compilations()[-1].reason == "cache.mode is off"
    assert their_files() == before
"""


@pytest.mark.parametrize("package", PACKAGES)
def test_a_kernel_follows_its_device_function_wherever_our_cache_is_in_charge(package):
    if not PACKAGES[package]:
        pytest.skip("scripts/test.py --kernels installs it")
    done = run(PACKAGES[package], write(PROGRAM, "main.py"), HERE, package)
    assert "Cannot cache" not in done.stdout
    assert json.loads(config("cache", "info", ".", "--format", "json").stdout)["numba"]["files"]
    config("cache", "clear", ".", "--yes")
    assert not [*Path("__pycache__").iterdir()]


@pytest.mark.parametrize("package", ["built-in", "numba-cuda"])
@pytest.mark.parametrize("first", ["numbaconf.reload_config()", "import numba.cuda"])
def test_the_simulator_is_left_alone(package, first):
    if not (PACKAGES[package] and os.environ.get("TEST_KERNEL_PYTHON")):
        pytest.skip("scripts/test.py --kernels runs it")
    code = f"""
        import os, numbaconf, numpy as np
        {first}
        os.environ["NUMBACONF_CACHE_MODE"] = "all"
        numbaconf.reload_config()
        from numba import cuda
        out = np.zeros(1)
        cuda.jit(cache=True)(lambda out: out.__setitem__(0, 7))[1, 1](out)
        print(out[0])
    """
    environ = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = run(PACKAGES[package], write(code, "main.py"), env=environ)
    assert (done.stdout, done.stderr) == ("7.0\n", "")
