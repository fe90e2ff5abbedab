"""Every rule can fire. One whose example is a whole configuration file needs no row here."""

import json
import os
import sys

import pytest
from support import FILE, IS_WINDOWS, OPENMP, ROOT, config, python, rules_in, run, write

from numbaconf.checks.registry import all_rules

NODE = json.loads((ROOT / "tests/data/released/machine-v1.json").read_text())
TWO_UNLIKE = [NODE["nvidia"]["gpus"][0] | {"index": n, "name": name} for n, name in enumerate("AB")]
READ_ONLY = [{**place, "writable": False} for place in NODE["cache"]]
ON_A_LATER_RELEASE = """
    import numba, numbaconf
    numba.__version__ = "0.99.0"
    __import__("os").environ.pop("NUMBACONF_ANY_RELEASE", None)
    numbaconf.override(cache={"mode": "all"}).__enter__()
    numba.njit(lambda: 1)
"""


def in_file(text, *arguments, name=FILE):
    return lambda: write(text, name) and rules_in(".", *arguments)


def on_node(text, **changes):
    def check():
        return in_file(text, "--machine", write(json.dumps(NODE | changes), "../node.json"))()

    return check


def in_doctor(text):
    return lambda: write(text) and config("doctor").stdout


def in_program(text, before=""):
    code = f"import numba, numbaconf\nnumbaconf.reload_config()\n{before}\n"
    code += f"open({FILE!r}, 'w').write({text!r})\nnumbaconf.reload_config()"
    return lambda: python(code).stderr


def in_trace(code, text=""):
    command = [sys.executable, "-m", "numbaconf", "trace", sys.executable, "-c"]
    return lambda: write(text) and run(*command, f"import os, numba\n{code}", check=False).stderr


def in_shared_folder():
    if os.name != "posix" or os.geteuid() != 0:
        pytest.skip("only root can give a file to another user")
    os.chmod(".", 0o1777)
    os.chown(write(""), 4003, 4003)
    return rules_in()


TRIGGERS = {
    "fork-after-openmp": in_trace("numba.get_num_threads(); os.fork()", "threading_layer: omp"),
    "fork-after-cuda": in_trace(
        "from numba.cuda.cudadrv.driver import driver\n"
        "vars(driver).update(is_initialized=True, initialization_error=None); os.fork()"
    ),
    "limited-openmp": in_trace(
        f"numba.get_num_threads(); import ctypes; ctypes.CDLL({OPENMP!r}).omp_set_dynamic(1)",
        "threading_layer: omp\nnum_threads: 2",
    ),
    "fatal-signal": in_trace("os.abort()" if IS_WINDOWS else "os.kill(os.getpid(), 9)"),
    "numba-error": in_trace("numba.njit(lambda: os)()"),
    "refused-thread-count": in_trace("numba.set_num_threads(0)"),
    "inactive-configuration": in_trace("", "activate: false\ncuda: {visible_devices: 0}"),
    "uncached-code": in_trace("numba.njit(lambda: sorted([2, 1]))()"),
    "uncacheable-code": in_trace(
        "K = type('Odd', (float,), {'_numba_type_': numba.float64})(1)\n"
        "numba.njit(lambda: sorted([2, K]))()",
        "cache: {mode: all}",
    ),
    "undone-setting": in_trace("numba.config.OPT = 2", "opt: '1'"),
    "ambiguous-device": on_node(
        "cuda: {visible_devices: 0}", nvidia=NODE["nvidia"] | {"gpus": TWO_UNLIKE}
    ),
    "bad-encoding": in_file("debug: 1".encode("utf-16")),
    "bad-path": in_doctor("cuda_driver: ."),
    "breaks-compiles": in_doctor("dump_html: missing/a.html"),
    "broken-toolkit": on_node(
        "", kernels=[{"compiler": "Numba", "nvvm": None, "load_error": "no", "errors": {}}]
    ),
    "byte-order-mark": in_file("debug: 1".encode("utf-8-sig")),
    "cache-fault": lambda: python(ON_A_LATER_RELEASE).stderr,
    "frozen-setting": in_program("num_threads: 97"),
    "unmatched-module": in_trace("numba.njit(lambda: 1)", "modules: {other: {debug: 1}}"),
    "unreached-code": in_program("boundscheck: 1", "f = numba.cfunc('i8()')(lambda: 1)"),
    "ignored-setting": in_file("enable_cudasim: 1", "--numba", "mlir"),
    "late-assignment": in_file(all_rules()["late-assignment"].example, name="a.py"),
    "lost-backslash": in_file(all_rules()["lost-backslash"].example, name="a.sh"),
    "misnamed-file": in_file("", name=".numba_config.yml"),
    "misplaced-setting": lambda: (
        write("[tool.numbaconf]\ndebug = 1", "pyproject.toml") and config("export").stderr
    ),
    "missing-device": on_node("cuda: {visible_devices: 1}"),
    "missing-name": on_node("", missing_names={"the cache": ["numba.core.types._name"]}),
    "missing-package": lambda: write("cuda_use_nvidia_binding: 1") and rules_in(),
    "missing-threading-layer": on_node("threading_layer: tbb"),
    "newer-setting": in_file("jit_coverage: 1", "--numba", "0.60"),
    "newer-toolkit": on_node("", toolkit=NODE["toolkit"] | {"version": [12, 5]}),
    "old-driver": on_node("", toolkit=NODE["toolkit"] | {"version": [13, 0]}),
    "old-tbb": on_node("", old_tbb={"path": "libtbb.so.12", "interface": 12050, "is_listed": True}),
    "probe-failed": on_node("", failures={"nvidia": "hung"}),
    "too-many-threads": on_node("num_threads: 97"),
    "unexpected-compile": in_trace("numba.njit(lambda: 1)()", "cache: {on_miss: warn}"),
    "unknown-attribute": in_file("import numba\nnumba.config.NUMBA_DEBUG = 1", name="a.py"),
    "unknown-profile": lambda: rules_in(NUMBACONF_PROFILE="cj"),
    "unknown-variable": lambda: rules_in(NUMBA_DISABLE_CACHE="1"),
    "unreadable-file": lambda: rules_in(NUMBACONF_FILE="missing.yaml"),
    "unsafe-thread-count": in_file(all_rules()["unsafe-thread-count"].example, name="a.py"),
    "unset-variable": lambda: write("cache_dir: ${NO_SUCH_NAME}") and rules_in(),
    "unsupported-capability": on_node("force_cuda_cc: '9.0'"),
    "unsupported-cpu": on_node("cpu_features: +avx512f"),
    "untrusted-path": in_shared_folder,
    "unusable-store": in_trace(
        "numba.njit(lambda: 1)()", "cache: {mode: all, read_from: [no-such://a]}"
    ),
    "unwritable-cache": on_node("", cache=READ_ONLY),
}


@pytest.mark.parametrize("name", all_rules())
def test_the_rule_can_fire(name):
    if IS_WINDOWS and name.startswith("fork-"):
        pytest.skip("Windows has no fork")
    trigger = TRIGGERS.get(name) or in_file(all_rules()[name].example, "--numba", "0.68")
    assert name in trigger()
