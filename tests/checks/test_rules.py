"""Every rule fires, its help names nothing that is in force, and following that help cures it.

A case is a rule, a scene that breaks it, and its cures. Each cure is the words of the help, and the
edit that a user who read them would make. With `WRITE`, that edit is to add those very words.
"""

import os
import re
import sys

import pytest
import yaml
from scenes import (
    NODE,
    PROGRAM,
    add,
    both,
    edit,
    export,
    in_doctor,
    in_export,
    in_file,
    in_force,
    in_program,
    in_shared_folder,
    in_trace,
    install,
    on_node,
    put,
    recode,
    run_with,
)
from support import FILE, IS_THOROUGH, IS_WINDOWS, OPENMP, needs_fork, only_on, thorough

from numbaconf.checks.registry import all_rules
from numbaconf.machine.cores import default_threads

WRITE = object()
DELETE = put("")
CASES = []


def case(rule, scene, cures, *marks):
    number = sum(each.values[0] == rule for each in CASES)
    CASES.append(pytest.param(rule, scene, cures, marks=marks, id=f"{rule}-{number}"))


def as_documented(rule, words, name=FILE):
    """The case that the rule's own example and fix make."""
    declared = all_rules()[rule]
    case(rule, in_file(declared.example, name=name), {words: put(declared.fix, name)})


def gpus(*capabilities):
    first = NODE["nvidia"]["gpus"][0]
    listed = [
        first | {"index": n, "name": f"Model {n}", "uuid": f"GPU-{n}aaa", "capability": each}
        for n, each in enumerate(capabilities)
    ]
    return NODE["nvidia"] | {"gpus": listed}


def toolkit(*version):
    return NODE["toolkit"] | {"version": version}


def driver(*version):
    return NODE["nvidia"] | {"runtime": version}


# Files, names and values

as_documented("conflicting-settings", "set only one")
as_documented("duplicate-key", "keep one")
as_documented("invalid-condition", "env")
as_documented("invalid-syntax", "disable_jit: 1")
as_documented("invalid-value", "did you mean omp?")
as_documented("late-assignment", "move this line above", "a.py")
as_documented("lost-backslash", "backslash", "a.sh")
as_documented("misread-key", "write boundscheck")
as_documented("misread-value", 'write opt: "2"')
as_documented("nested-settings", "move boundscheck to the top level")
as_documented("no-effect", "keep one of the two")
as_documented("surprising-value", "name a writable directory")
as_documented("unknown-capability", "8.6")
as_documented("unknown-cpu", "did you mean skylake?")
as_documented("unknown-key", "did you mean num_threads?")
as_documented("unsafe-thread-count", "NUMBA_NUM_THREADS", "a.py")
case("bad-encoding", in_file("debug: 1".encode("utf-16")), {"UTF-8": put("debug: 1")})
case("broken-extends", in_file("extends: base.yaml"), {"path": put("debug: 1", "base.yaml")})
case("byte-order-mark", in_file("debug: 1".encode("utf-8-sig")), {"without a BOM": put("debug: 1")})
STREAM = "cuda_use_nvidia_binding: 1\ncuda_per_thread_default_stream: 1"
case(
    "conflicting-settings",
    in_force(STREAM, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM="1"),
    {"delete it": edit("cuda_per_thread_default_stream: 1")},
)
LOCATOR = "cache_locator_classes: UserProvidedCacheLocator"
case(
    "conflicting-settings",
    in_file(LOCATOR),
    {"set cache_dir": add("cache_dir: a"), "another": put(f"{LOCATOR},InTreeCacheLocator")},
)
case("ignored-setting", in_file("enable_cudasim: 1", "mlir"), {"delete it": DELETE})
case(
    "misnamed-file",
    in_file("", name=".numba_config.yml"),
    {f"rename it to {FILE}": both(put(None, ".numba_config.yml"), put(""))},
)
case(
    "misplaced-setting",
    in_export("[tool.numbaconf]\ndebug = 1", "pyproject.toml"),
    {FILE: both(edit("debug = 1", "", "pyproject.toml"), put("debug: 1"))},
)
case("missing-package", in_force("cuda_use_nvidia_binding: 1"), {"delete the setting": DELETE})
case(
    "newer-setting",
    in_file("jit_coverage: 1", "0.60"),
    {"upgrade Numba": run_with("--numba", "0.68"), "delete it": DELETE},
)
case(
    "no-effect",
    in_file(f"activate: true\ncache_dir: a\n{LOCATOR}"),
    {"set cache.mode to numba": add("cache: {mode: numba}"), "delete the setting": edit(LOCATOR)},
)
case("no-effect", in_file("debug_nrt_stack_limit: 2"), {"turn debug_nrt on": add("debug_nrt: 1")})
case("refused-file", in_file("debug: &again [*again]"), {"small and plain": put("debug: 1")})
case("removed-setting", in_file("captured_errors: new_style"), {"delete it": DELETE})
case("retired-name", in_file("isolate_cache: true"), {"remove it": DELETE})
case(
    "surprising-value",
    in_file("cache_dir: /dev/null\ncache: {mode: off}"),
    {"delete the setting": edit("cache_dir: /dev/null")},
)
case("surprising-value", in_file("cpu_name: skylake"), {'cpu_features: ""': WRITE})
case(
    "surprising-value",
    in_file("cuda: {device_max_connections: 64}"),
    {"a number in that range": edit("64", "32")},
)
case(
    "unknown-attribute",
    in_file("import numba\nnumba.config.NUMBA_DEBUG = 1", name=PROGRAM),
    {"did you mean DEBUG?": recode("NUMBA_")},
)
case(
    "unknown-profile",
    in_force(NUMBACONF_PROFILE="cj"),
    {"define it under profiles:": put("profiles: {cj: {debug: 1}}")},
)
case(
    "unknown-variable",
    in_force(NUMBA_BOUNDCHECK="1"),
    {"did you mean NUMBA_BOUNDSCHECK?": export(NUMBA_BOUNDCHECK=None, NUMBA_BOUNDSCHECK="1")},
)
case("unreadable-file", in_force(NUMBACONF_FILE="a.yaml"), {"its path": put("", "a.yaml")})
case(
    "unset-variable",
    in_force("cache_dir: ${NO_SUCH_NAME}"),
    {"set ": export(NO_SUCH_NAME="{here}"), ":-": edit("}", ":-a}")},
)
case("untrusted-path", in_shared_folder(), {"NUMBACONF_TRUST": export(NUMBACONF_TRUST="{here}")})

# Machines

case(
    "ambiguous-device",
    on_node("cuda: {visible_devices: 0}", nvidia=gpus([7, 5], [8, 0])),
    {"PCI_BUS_ID": edit("0}", "0, device_order: PCI_BUS_ID}"), "UUID": edit("0}", "GPU-0aaa}")},
)
case("bad-path", in_doctor("cuda_driver: lib"), {"library file": put("", "lib")})
case("breaks-compiles", in_doctor("dump_html: out/a.html"), {"create it": put("", "out/empty")})
TRIAL = {"compiler": "numba-cuda", "nvvm": "a", "load_error": None, "errors": {"8.0": None}}
case(
    "broken-toolkit",
    on_node(kernels=[TRIAL | {"load_error": "no"}]),
    {"install another": install(kernels=[TRIAL])},
)
for nvvm, words in [
    ("nvidia-nvvm 13.0.1", "pip uninstall nvidia-nvvm, so that both come from CUDA 12, and pip"),
    ("nvidia-cuda-nvcc-cu12 12.9.1", "pip install 'nvidia-nvjitlink-cu12>=12.9'"),
    ("nvidia-cuda-nvcc-cu12 12.4.1", "a toolkit that supports both this GPU"),
]:
    wheels = {"a": nvvm, "b": "nvidia-nvjitlink-cu12 12.4.1"}
    failed = TRIAL | {"errors": {"8.0": "nvJitLinkError: no"}, "linker": "b", "wheels": wheels}
    case("broken-toolkit", on_node(kernels=[failed]), {words: install(kernels=[TRIAL])})
case(
    "missing-device",
    on_node("cuda: {visible_devices: 1}"),
    {"by an index": edit("1", "0"), "write -1": edit("1", "-1")},
)
case(
    "missing-name",
    on_node(missing_names={"the cache": ["numba.core.types._name"]}),
    {"upgrade numbaconf": install(missing_names={})},
)
case(
    "missing-threading-layer",
    on_node("threading_layer: tbb"),
    {"loads (omp": edit("tbb", "omp"), "pip install -U tbb": install(threading_layers=["tbb"])},
)
case(
    "newer-toolkit",
    on_node(toolkit=toolkit(12, 5)),
    {"the driver": install(nvidia=driver(12, 5)), "toolkit 12.4": install(toolkit=toolkit(12, 4))},
)
case(
    "old-driver",
    on_node(toolkit=toolkit(13, 0)),
    {"the driver": install(nvidia=driver(13, 0)), "toolkit 12.4": install(toolkit=toolkit(12, 4))},
)
OLD_TBB = {"path": "libtbb.so.12", "interface": 12050, "is_listed": True}
USE_TBB = "threading_layer: tbb\nactivate: true"
case(
    "old-tbb",
    on_node(old_tbb=OLD_TBB, unlisted_tbb="/venv/lib/libtbb.so.12"),
    {"tbb, and write activate: true": put(USE_TBB), "threading_layer: omp": WRITE},
)
case(
    "old-tbb",
    on_node(USE_TBB, old_tbb=OLD_TBB),
    {"pip install -U tbb": install(unlisted_tbb="/venv/lib/libtbb.so.12")},
)
case("probe-failed", on_node(failures={"nvidia": "hung"}), {"the cause": install(failures={})})
case(
    "surprising-value",
    on_node("disable_performance_warnings: 1"),
    {"upgrade to Numba 0.68": install(numba="0.68.0")},
)
case("too-many-threads", on_node("num_threads: 97"), {"NUM_THREADS=16": edit("97", "16")})
case(
    "too-many-threads",
    on_node(omp_num_threads=2),
    {
        "NUM_THREADS=2": add("num_threads: 2"),
        "num_threads: auto says so, with activate: true": put("num_threads: auto\nactivate: true"),
    },
)
for written in ("9.0", "3.5"):  # Too new for the GPU, and too old for the toolkit.
    case(
        "unsupported-capability",
        on_node(f"force_cuda_cc: '{written}'"),
        {"write 8.0,": edit(written, "8.0"), "delete the setting": DELETE},
    )
case(
    "unsupported-capability",
    on_node("cuda_default_ptx_cc: '7.0'", numba_cuda="0.30.0", nvidia=gpus([7, 0])),
    {"delete the setting, and pass cc=": DELETE},
)
case("unsupported-cpu", on_node("cpu_features: +avx512f"), {"delete the setting": DELETE})
READ_ONLY = [{**place, "writable": False} for place in NODE["cache"]]
for mode in ("requested", "numba"):
    case(
        "unwritable-cache",
        on_node(f"cache: {{mode: {mode}}}", cache=READ_ONLY),
        {"point NUMBA_CACHE_DIR at": add("cache_dir: /scratch")},
    )

# Running programs

RELOAD = "numbaconf.reload_config()\n"
case(
    "cache-fault",
    in_program(
        "numba.__version__ = '0.99.0'\nos.environ.pop('NUMBACONF_ANY_RELEASE', None)\n"
        "numbaconf.override(cache={'mode': 'all'}).__enter__()\nnumba.njit(lambda: 1)"
    ),
    {"set cache.mode to numba": recode("'all'", "'numba'")},
)
case(
    "frozen-setting",
    in_program(f"{RELOAD}open({FILE!r}, 'w').write('num_threads: 97')\n{RELOAD}"),
    {"restart the process": put("num_threads: 97")},
)
case(
    "unreached-code",
    in_program(
        f"{RELOAD}f = numba.cfunc('i8()')(lambda: 1)\n"
        f"open({FILE!r}, 'w').write('boundscheck: 1')\n{RELOAD}"
    ),
    {"before it is compiled": put("boundscheck: 1")},
)
COMPILE = "numba.njit(lambda: 1)()"
WARM = (
    "import subprocess, sys\nif not sys.argv[1:]: subprocess.run([sys.executable, 'job.py', '-'],"
)
WARM += " env=os.environ | {'NUMBACONF_CACHE_ON_MISS': 'compile'})\n"
case(
    "unexpected-compile",
    in_program(COMPILE, "cache: {on_miss: warn}"),
    {
        "cache: {mode: all}, and warm": both(
            edit("}", ", mode: all}"), recode(COMPILE, WARM + COMPILE)
        ),
        "list __main__ in cache.skip": edit("}", ", skip: [__main__]}"),
    },
)
case(
    "unexpected-compile",
    in_program(COMPILE, "cache: {on_miss: warn, mode: all}"),
    {"when you warm the cache": recode(COMPILE, WARM + COMPILE)},
    thorough,
)
case(
    "unusable-store",
    in_program(COMPILE, "cache: {mode: all, read_from: [no-such://a]}"),
    {"take it out of cache.read_from": edit("no-such://a")},
)

# Traced programs

FORK = "os.fork() or os._exit(0)"
SPAWN = "import multiprocessing as m\nif __name__ == '__main__': "
SPAWN += "(child := m.get_context('spawn').Process()).start(); child.join()"
LAUNCH = "numba.get_num_threads()\n"
case(
    "fatal-signal",
    in_trace("import numpy\nnumba.njit(lambda a: a[2**44])(numpy.zeros(1))"),
    # The crash becomes an IndexError, which has a case of its own.
    {"boundscheck: true": WRITE},
)
case(
    "fork-after-cuda",
    in_trace(
        "from numba.cuda.cudadrv.driver import driver\n"
        f"vars(driver).update(is_initialized=True, initialization_error=None)\n{FORK}"
    ),
    {"with spawn": recode(FORK, SPAWN)},
    needs_fork,
)
ON_LINUX = only_on("linux", "GNU OpenMP")
case(
    "fork-after-openmp",
    in_trace(LAUNCH + FORK, "threading_layer: omp\nnum_threads: 1"),
    {"threading_layer: forksafe": edit("omp", "forksafe"), "with spawn": recode(FORK, SPAWN)},
    ON_LINUX,
)
case(
    "fork-after-openmp",
    in_trace(LAUNCH + FORK, "threading_layer: forksafe", NUMBA_THREADING_LAYER="omp"),
    {"NUMBA_THREADING_LAYER=forksafe": export(NUMBA_THREADING_LAYER="forksafe")},
    ON_LINUX,
    thorough,
)
case(
    "inactive-configuration",
    in_trace("", "activate: false\ncuda: {visible_devices: 0}"),
    {"write activate: true": edit("false", "true")},
)
# Stock Numba cannot cache this for its address. The file has the cure, so that is not advised.
ADDRESS = "import numpy\nA = numpy.zeros(10**6)\n@numba.njit(cache=True)\n"
ADDRESS += "def f(): return sorted([A[0], 1.0])\nf(), numba.njit(lambda: sorted([2, 1]))()"
case(
    "inactive-configuration",
    in_trace(ADDRESS, "activate: true\ncache: {mode: all}", NUMBACONF_ACTIVATE="0"),
    {"unset NUMBACONF_ACTIVATE": export(NUMBACONF_ACTIVATE=None)},
    thorough,
)
LATE = "os.environ['NUMBA_NUM_THREADS'] = '1'"
case(
    "late-assignment",
    in_trace(LATE),
    {
        "move this line above the import": put(f"import os\n{LATE}\nimport numba", PROGRAM),
        "replace it with num_threads": both(recode(LATE), add("num_threads: 1")),
    },
    thorough,
)
OMP = "threading_layer: omp\nnum_threads: 2"
case(
    "limited-openmp",
    in_trace(f"{LAUNCH}import ctypes; ctypes.CDLL({OPENMP!r}).omp_set_dynamic(1)", OMP),
    {"choose another threading_layer": edit("omp", "workqueue")},
)
case(
    "limited-openmp",
    in_trace(LAUNCH, OMP, OMP_DYNAMIC="true"),
    {"unset OMP_DYNAMIC": export(OMP_DYNAMIC=None)},
    thorough,
)
case(
    "limited-openmp",
    in_trace(LAUNCH, OMP, OMP_THREAD_LIMIT="1"),
    {"unset it": export(OMP_THREAD_LIMIT=None), "num_threads: 1": edit("2", "1")},
    ON_LINUX,
    thorough,
)
case("numba-error", in_trace("numba.njit(lambda: open)()"), {"disable_jit: true": WRITE})
FIXED = "import numbaconf, numpy\nfrom numba.np.unsafe.ndarray import to_fixed_tuple\n"
FIXED += "f = lambda a: to_fixed_tuple(a, 1)\n"
case(
    "numba-error",
    in_trace(FIXED + "with numbaconf.override(disable_jit=True): numba.njit(f)(numpy.zeros(1))"),
    {"disable_jit: false": recode("True", "False")},
    thorough,
)
IN_POOL = "max(1, min(n, numba.config.NUMBA_NUM_THREADS))"
case(
    "refused-thread-count",
    in_trace("n = 0\nnumba.set_num_threads(n)"),
    {IN_POOL: recode("(n)", f"({IN_POOL})")},
)
case(
    "refused-thread-count",
    in_trace("numba.set_num_threads(2)", "num_threads: 1"),
    {"raise num_threads": edit("1", "2")},
    thorough,
)
# Both of the pool's threads are put on one core, so that each is the other's competition.
SPIN = f"""{LAUNCH}import time, numpy
f = numba.njit(lambda a: a.sum(), parallel=True)
f(a := numpy.ones(100))
core = min(os.sched_getaffinity(0))
for thread in os.listdir("/proc/self/task"): os.sched_setaffinity(int(thread), [core])
for _ in range(200):
    f(a); end = time.thread_time() + 0.002
    while time.thread_time() < end: pass
"""
SPINS = pytest.mark.skipif(
    default_threads() < 2 or IS_WINDOWS or not os.path.exists("/proc/self/schedstat"),
    reason="needs two cores, and Linux's figures on waiting",
)
case("spinning-threads", in_trace(SPIN, OMP), {"threads: {wait_policy: passive}": WRITE}, SPINS)
CONFIG_RUN = (sys.executable, "-m", "numbaconf", "run", sys.executable, PROGRAM)
case(
    "spinning-threads",
    recode("import os", f"import ctypes; ctypes.CDLL({OPENMP!r})\nimport os")(
        in_trace(SPIN, OMP + "\nthreads: {wait_policy: passive}")
    ),
    {"with config run": run_with(*CONFIG_RUN)},
    SPINS,
    thorough,
)
case(
    "too-many-threads",
    in_trace(LAUNCH, "num_threads: 97"),
    {"threads: {total: auto}, and remove num_threads": put("threads: {total: auto}")},
    thorough,
)
SLOW = "numba.njit(lambda: sorted([2, 1]))()"
case("uncached-code", in_trace(SLOW), {"cache: {mode: all}": WRITE})
case(
    "uncached-code",
    in_trace(SLOW, "cache: {mode: all}", NUMBACONF_CACHE_MODE="requested"),
    {"NUMBACONF_CACHE_MODE=all": export(NUMBACONF_CACHE_MODE="all")},
    thorough,
)
ODD = "type('Odd', (float,), {'_numba_type_': numba.float64})(1)"
case(
    "uncacheable-code",
    in_trace(f"K = {ODD}\nnumba.njit(lambda: sorted([2, K]))()", "cache: {mode: all}"),
    {"make it a plain number": recode(ODD, "1.0")},
)
case("uncacheable-code", in_trace(ADDRESS), {"cache: {mode: all}": WRITE}, thorough)
case(
    "undone-setting",
    in_trace("numba.config.OPT = 2", "opt: '1'"),
    {"keep one of the two": recode("numba.config.OPT = 2")},
)
NUMBA = (sys.executable, "-m", "numba")
case(
    "undone-setting",
    in_trace("", "dump_llvm: 1", (*NUMBA, PROGRAM)),
    {"--dump-llvm": run_with(*NUMBA, "--dump-llvm", PROGRAM), "with python": run_with()},
    thorough,
)
case(
    "undone-setting",
    in_program(
        "from numba.misc.numba_entry import main, sys\nsys.argv += ['absent.py']\nmain()",
        "activate: true\ndump_assembly: 1",
    ),
    {"--dump-assembly": recode("['absent", "['--dump-assembly', 'absent")},
)
case(
    "unmatched-module",
    in_trace("numba.njit(lambda: 1)", "modules: {other: {debug: 1}}"),
    {"delete it": DELETE},
)


def test_every_rule_has_a_case():
    assert {each.values[0] for each in CASES} == set(all_rules())


@pytest.mark.parametrize(("rule", "scene", "cures"), CASES)
def test_following_the_help_ends_the_finding(rule, scene, cures):
    before = scene.findings()
    helps = [each["help"] for each in before if each["rule"] == rule]
    assert helps, before
    for each in before:
        assert not [text for text in written_in(scene) if advises(each["help"], text)], each
    for words, follow in cures.items():
        assert words in helps[0]
        if IS_THOROUGH or not scene.is_slow:
            after = (add(words) if follow is WRITE else follow)(scene).findings()
            assert rule not in [each["rule"] for each in after], words
            assert errors_in(after) <= errors_in(before) | {"numba-error"}, words


def written_in(scene):
    """List what the scene sets, in each of the ways that a help might spell it."""
    texts = [f"{name}={text}" for name, text in scene.environ.items()]
    try:
        settings = yaml.load(scene.files.get(FILE) or "{}", yaml.BaseLoader)
    except yaml.YAMLError:
        return texts
    for key, value in settings.items() if isinstance(settings, dict) else ():
        for inner, text in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(text, str):
                name = f"{key}.{inner}" if inner else key
                texts += [f"{inner or key}: {text}", f"{name} to {text}"]
    return texts


def advises(help, text):
    return re.search(rf"(?<![\w-]){re.escape(text)}(?![\w.])", help)


def errors_in(findings):
    return {each["rule"] for each in findings if each["severity"] == "error"}
