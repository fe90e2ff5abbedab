"""numba-cuda-mlir obeys the file as Numba does. Programs run on a stand-in, and the real one."""

import json
import sys
import textwrap

import pytest
from support import FILE, MLIR, config, findings, needs_fork, rules_in, run, write

from numbaconf.schema.target import Target

STAND_IN = """
import os, yaml
_config_fname = ".numba_config.yaml"

class _EnvReloader:
    def update(self, force=False):
        raw = {}
        if os.path.isfile(_config_fname):
            keys = yaml.safe_load(open(_config_fname)) or {}
            raw = {f"NUMBA_{key.upper()}": value for key, value in keys.items()}
        raw |= {name: text for name, text in os.environ.items() if name.startswith("NUMBA_")}
        if force or raw != self.old_environ:
            threads = int(raw.get("NUMBA_NUM_THREADS", 1))
            if globals().get("NUMBA_NUM_THREADS", threads) != threads:
                raise ImportError("cannot import name 'parallel'")
            globals().update(
                NUMBA_NUM_THREADS=threads,
                OPT=int(raw.get("NUMBA_OPT", 3)),
                SHOW_HELP=int(raw.get("NUMBA_SHOW_HELP", 0)),
                DISABLE_CUDA=int(raw.get("NUMBA_DISABLE_CUDA", 0)),
                CUDA_DISABLE_LTO_OPT=int(raw.get("NUMBA_CUDA_MLIR_DISABLE_LTO_OPT", 0)),
            )
            self.old_environ = raw

_env_reloader = _EnvReloader()
_env_reloader.update(force=True)

def reload_config():
    _env_reloader.update()
"""
LOCK = (
    "import threading, types\nglobal_compiler_lock = types.SimpleNamespace(_lock=threading.RLock())"
)
START = """
import os, sys, numbaconf
from numba_cuda_mlir.numba_cuda.core import compiler_lock, config
def edit(text):
    open(".numba_config.yaml", "w").write(text)
"""


@pytest.fixture(params=["stand-in", "real"])
def program(request):
    """Runs code after importing numba-cuda-mlir. Each compile calls `config.reload_config()`."""
    python = sys.executable
    if request.param == "real":
        python = MLIR or pytest.skip("needs TEST_MLIR_PYTHON")
    else:
        write("", "numba_cuda_mlir/__init__.py")
        write(STAND_IN, "numba_cuda_mlir/numba_cuda/core/config.py")
        write(LOCK, "numba_cuda_mlir/numba_cuda/core/compiler_lock.py")
    return lambda code, **options: run(python, "-c", START + textwrap.dedent(code), **options)


def test_profiles_overrides_and_reloads_reach_it(program, monkeypatch):
    write("activate: true\nprofiles: {ci: {opt: 1, cuda_mlir_disable_lto_opt: true}}")
    monkeypatch.setenv("NUMBACONF_PROFILE", "ci")
    code = """
        print(+config.OPT, config.CUDA_DISABLE_LTO_OPT)
        config.SHOW_HELP = 5  # As a library might.
        with numbaconf.override(opt=0, show_help=False):
            print(+config.OPT, config.SHOW_HELP)
        print(+config.OPT, config.SHOW_HELP)
        edit("profiles: {ci: {opt: 2}}")
        numbaconf.reload_config()
        print(+config.OPT, config.CUDA_DISABLE_LTO_OPT)
        edit("opt: [")
        del os.environ["NUMBA_OPT"]
        config.reload_config()
        print(+config.OPT, "numba" in sys.modules)
    """
    assert program(code).stdout == "1 1\n0 0\n1 5\n2 0\n2 False\n"


def test_a_fault_fails_its_import(program):
    write("activate: true\nopd: 1")
    assert f"ConfigError: {FILE}:2" in program("", check=False).stderr


def test_what_it_read_at_import_is_pending(program):
    write("disable_cuda: 1")
    code = """
        edit("disable_cuda: 0\\nprofiles: {a: {opt: 1, cuda_mlir_old_dispatcher_retain_limit: 5}}")
        numbaconf.reload_config("a")
        pending = [each.variable for each in numbaconf.current().pending]
        print(+config.OPT, config.DISABLE_CUDA, *pending)
    """
    done = program(code)
    assert done.stdout == "1 1 NUMBA_DISABLE_CUDA NUMBA_CUDA_MLIR_OLD_DISPATCHER_RETAIN_LIMIT\n"
    assert "read when numba-cuda-mlir is imported" in done.stderr


@needs_fork
def test_a_workers_share_of_the_threads_does_not_break_its_compiles(program):
    write("threads: {total: 6, workers: 3}")
    code = """
        import multiprocessing
        def count():
            config.reload_config()
            return config.NUMBA_NUM_THREADS
        print(count(), multiprocessing.get_context("fork").Pool(1).apply(count))
    """
    assert program(code).stdout == "6 2\n"


@needs_fork
def test_a_reload_waits_for_its_compile_but_a_forked_child_does_not(program):
    write("activate: true")
    code = """
        import signal, threading
        lock = compiler_lock.global_compiler_lock._lock
        def hold():
            with lock:
                held.set(), end.wait()
        compile = threading.Thread(target=hold)
        held, end = threading.Event(), threading.Event()
        compile.start(), held.wait()
        edit("opt: '1'")
        if not os.fork():
            signal.alarm(20)
            numbaconf.reload_config()
            os._exit(+config.OPT)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        reload = threading.Thread(target=numbaconf.reload_config)
        reload.start(), reload.join(0.5)
        print(+config.OPT)
        end.set(), reload.join()
        print(+config.OPT)
    """
    assert program(code).stdout == "1\n3\n1\n"


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("enable_cudasim: 1", "mlir0.6", ["ignored-setting"]),
        ("enable_cudasim: 1", "0.68+mlir", ["ignored-setting"]),
        ("enable_cudasim: 1", "0.68+cuda", []),
        ("enable_cudasim: 0\nboundscheck: 0\nopt: '1'", "mlir", []),
        ("boundscheck: 1", "mlir", ["ignored-setting"]),
        ("boundscheck: 1", "0.68+cuda0.30+mlir0.6.1", []),
        ("cuda_mlir_dump_nvvm: true\ncuda_mlir_disable_lto_opt: 1", "mlir", []),
        ("cuda_mlir_cache_dir: /c", "mlir", ["misread-key"]),
    ],
)
def test_findings(text, target, expected):
    write(text)
    assert rules_in("--numba", target) == expected


def test_its_variables_are_typed():
    [found] = findings(NUMBA_CUDA_MLIR_DUMP_NVM="1")
    assert found["help"] == "did you mean NUMBA_CUDA_MLIR_DUMP_NVVM?"
    [found] = findings(NUMBA_CUDA_MLIR_ICE_FULL_TB="true")
    assert found["message"] == "numba-cuda-mlir takes NUMBA_CUDA_MLIR_ICE_FULL_TB to be off"
    assert rules_in(NUMBA_CUDA_MLIR_OLD_DISPATCHER_RETAIN_LIMIT="many") == ["invalid-value"]


@pytest.mark.parametrize("name", ["", "+mlir", "0.68mlir", "cuda+mlir", "0.50+mlir", "mlir6"])
def test_a_bad_name_for_a_target(name):
    with pytest.raises(ValueError, match="or mlir"):
        Target.named(name)


def test_diff_shows_what_a_migration_changes():
    write("enable_cudasim: 1\nopt: '1'")
    changes = json.loads(config("diff", "@0.68+cuda", "@mlir", "--format", "json").stdout)[
        "changes"
    ]
    rows = {each["variable"]: (each["old"], each["new"]) for each in changes}
    assert rows.pop("NUMBA_ENABLE_CUDASIM") == (True, None)
    assert len(rows) == 5
    assert all(name.startswith("NUMBA_CUDA_MLIR_") for name in rows)
    assert "it has no simulator" in config("diff", "@0.68+cuda", "@mlir").stdout
