"""Real Numba is the oracle, on every release that is installed, and so is numba-cuda-mlir."""

import os
import random
import re
import subprocess
import sys
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from support import FILE, PYTHONS, in_new_process, on_each_release, write

import numbaconf
from numbaconf.schema.mistaken_names import is_foreign
from numbaconf.schema.mlir import USED
from numbaconf.schema.registry import BY_ATTRIBUTE, SETTINGS
from numbaconf.schema.target import Target

READS = re.compile(
    r"""(?:_readenv\(|_env_int\(|environ\.get\(|getenv\(|environ\[)\s*["']((?:NUMBA|CUDA)_\w+)"""
)

# Right, nearly right and wrong, as they would be typed after `key: ` or `NAME=`.
SPELLINGS = {
    "Flag": ["0", "1", "2", "true", "False", "yes", "'1'", "'on'", "1.0", "maybe"],
    "Integer": ["0", "2", "'3'", "0x2", "2.0", "2.7", "010", "1_0", "-1"],
    "ThreadCount": ["1", "3", "'2'", "4.0", "0", "auto"],
    "Number": ["0.5", "1", "'0.25'", "1e-1", "2"],
    "OptLevel": ["0", "2", "'1'", "max", "MAX", "O2", "4"],
    "Capability": ["8.6", "'7.5'", "sm_90", "9.0a", "8.10", "86", "[8, 0]"],
    "LayerPriority": ["omp tbb workqueue", "[workqueue, omp, tbb]", "tbb,omp,workqueue", "omp"],
    "CpuName": ["generic", "GENERIC", "nocona", "ivybridge", "haswell"],
    "CpuFeatures": ["+avx", "'+avx,-fma'", "[+avx, +sse2]", "+AVX", "''"],
    "PassNames": ["all", "none", "ALL", "parfor_pass, strip_phis", "[strip_phis]"],
    "CacheLocators": ["InTreeCacheLocator", "my.Locator", "[UserWideCacheLocator]"],
    "ModuleName": ["default", "rmm.allocators.numba"],
    "Items": ["all", "Diamond, fanout", "[per_bb]"],
    "FilePath": ["/tmp/x", "relative/", "~/x", "123", "010"],
    "SwitchOrPath": ["1", "stderr", "'off'", "dumps/", "True", "'No'", "'on'", "~/x"],
    "AbsolutePath": ["out.html", "~/out.html", "5"],
    "Program": ["sh", "/no/gdb", "gdb", "5"],
}


def on_each_compiler(function):
    return in_new_process(function, [*PYTHONS, "mlir"])


def config_module():
    package = "numba" if Target.named(None).has_numba else "numba_cuda_mlir.numba_cuda"
    return import_module(f"{package}.core.config")


def spellings(setting):
    if choices := getattr(setting.kind, "values", None):
        return [*choices, choices[0].swapcase()]
    return SPELLINGS[type(setting.kind).__name__]


def numba_reads(lines, environ):
    """What stock Numba makes of a file and variables."""
    config = config_module()
    if not Target.named(None).has_numba:
        del config.NUMBA_NUM_THREADS  # It fails on any change of that, unless we are active.
    write("".join(f"{key}: {text}\n" for key, text in lines.items()))
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    os.environ.update(environ)
    config._env_reloader.update(force=True)
    return {name: value for name, value in vars(config).items() if name.isupper()}


def differing(ours, theirs):
    return {name: (value, theirs[name]) for name, value in ours.items() if value != theirs[name]}


def verdict():
    try:
        config = numbaconf.load()
    except numbaconf.ConfigError:
        return None, "refused"
    return config, "misread" if any(f.severity == "error" for f in config.findings) else "silent"


def readable():
    target = Target.named(None)
    return [
        it for it in BY_ATTRIBUTE.values() if it.is_read_by(target) and it.is_attribute_in(target)
    ]


@on_each_compiler
def test_the_schema_has_exactly_the_variables_that_numba_reads():
    target, read = Target.named(None), set()
    for package in filter(find_spec, ["numba", "numba_cuda", "numba_cuda_mlir"]):
        folder = Path(find_spec(package).submodule_search_locations[0])
        for path in folder.rglob("*.py"):
            if not {"tests", "testing"} & set(path.relative_to(folder).parts):
                read.update(READS.findall(path.read_text("utf-8")))
    ours = {name: each for name, each in SETTINGS.items() if each.is_read_by(target)}
    assert {name for name in read - ours.keys() if not is_foreign(name)} == set()
    if target.has_numba:
        expected = {name for name, each in ours.items() if each.reader == "Numba"}
    else:
        expected = {n for n, it in ours.items() if "umba" in it.reader and n.startswith("NUMBA_")}
        expected = {name for name in expected if not ours[name].is_ignored_by_mlir}
    assert expected - read == set()


@on_each_compiler
def test_the_defaults_are_numbas():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
    os.environ["VS_PROFILER"] = "1"
    theirs, ours = numba_reads({}, {}), numbaconf.load().as_numba()
    assert differing(ours, theirs) == {}
    facts_of_the_build = {
        "IS_WIN32",
        "IS_OSX",
        "MACHINE_BITS",
        "IS_32BITS",
        "PYVERSION",
        "USING_SVML",
    }
    # numba-cuda-mlir's other modules put these there.
    facts_of_the_build |= {"CUDA_ENABLE_NRT", "CUDA_NRT_STATS", "CUDA_NVRTC_EXTRA_SEARCH_PATHS"}
    facts_of_the_build |= {"CUDA_DEBUG_POLY", "CUDA_DEBUG_POLY_USE_TYPED_CONST"}
    assert {name for name in theirs.keys() - ours.keys() if name[0] != "_"} <= facts_of_the_build


@on_each_compiler
def test_each_spelling_is_misread_exactly_when_we_say_so():
    warnings.simplefilter("ignore")
    seen = set()
    for setting in readable():
        for text in spellings(setting):
            for lines, environ in (
                ({setting.key: text}, {}),
                ({}, {setting.variable: text.strip("'")}),
            ):
                with warnings.catch_warnings(record=True, action="always") as complaints:
                    theirs = numba_reads(lines, environ)
                config, said = verdict()
                seen.add(said)
                if config is None:
                    continue
                wrong = differing(config.as_numba(), theirs)
                dropped = any(each.category is RuntimeWarning for each in complaints)
                assert (said == "misread") == bool(wrong or dropped), (lines, environ, wrong)
                # And what we would hand over, Numba takes without complaint.
                texts = {name: binding.text for name, binding in config.bindings.items()}
                with warnings.catch_warnings(action="error", category=RuntimeWarning):
                    assert differing(config.as_numba(), numba_reads({}, texts)) == {}, texts
    assert seen == {"refused", "misread", "silent"}


@on_each_compiler
def test_as_numba_equals_numba_config_on_generated_configurations():
    warnings.simplefilter("ignore")
    rng, compared = random.Random(2024), 0
    while compared < 150:
        lines, environ = {}, {}
        for setting in rng.sample(readable(), 6):
            if rng.random() < 0.7:
                key = rng.choice([str.lower, str.upper, str.title])(setting.key)
                lines[key] = rng.choice(spellings(setting)[:4])
            if rng.random() < 0.4:
                environ[setting.variable] = rng.choice(spellings(setting)[:3]).strip("'")
        theirs = numba_reads(lines, environ)
        config, said = verdict()
        if said == "silent":
            compared += 1
            assert differing(config.as_numba(), theirs) == {}, (lines, environ)


@on_each_compiler
def test_files_that_we_call_broken_break_numba():
    config = config_module()
    for data in (
        b"debug:1",
        b"NUMBA_DEBUG=1",
        b"debug:\t1",
        b"a: 1\n---\nb: 1",
        b"5: 1",
        b"\xff\xfed\0",
    ):
        Path(FILE).write_bytes(data)
        assert verdict()[1] == "refused"
        try:
            config.reload_config()
        except Exception:
            continue
        raise AssertionError(data)


@on_each_release
def test_a_missing_nvidia_binding_is_reported_when_numba_turns_it_off():
    warnings.simplefilter("ignore")
    theirs = numba_reads({"cuda_use_nvidia_binding": 1}, {})
    reported = "missing-package" in [each.rule for each in numbaconf.load().findings]
    assert reported == (not theirs["CUDA_USE_NVIDIA_BINDING"])


def test_the_assignments_that_we_call_late_are_missed():
    code = """if True:
        import os, numba
        os.environ.update(NUMBA_NUM_THREADS="97", NUMBA_DISABLE_JIT="1", NUMBA_ENABLE_CUDASIM="1")
        from numba import cuda
        assert hasattr(numba.njit(lambda: 1), "py_func")
        assert "numba.cuda.simulator_init" not in __import__("sys").modules
        print(numba.get_num_threads())
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) != "97\n"


@partial(in_new_process, pythons=["mlir"])
def test_mlir_ignores_just_the_settings_that_we_say():
    folder = Path(find_spec("numba_cuda_mlir").submodule_search_locations[0])
    paths = (path for path in folder.rglob("*.py") if "tests" not in path.relative_to(folder).parts)
    source = "".join(
        path.read_text() for path in paths if path.parent.name + path.stem != "coreconfig"
    )
    looked_at = {*re.findall(r"config\.([A-Z_]+)", source), *READS.findall(source)}
    numbas = [each for each in SETTINGS.values() if each.reader in ("Numba", "numba-cuda")]
    named = {each.key for each in numbas if (each.attribute or each.variable) in looked_at}
    leaders = {key for each in numbas if each.key in named for key in each.follows}
    # These are named only in code that it inherited and never runs.
    dead = {
        "boundscheck": 1,
        "force_cuda_cc": "'9.0'",
        "cuda_default_ptx_cc": "'9.0'",
        "jit_coverage": 1,
    }
    assert (named | leaders) - dead.keys() == USED

    from numba_cuda_mlir import cuda, tools, types

    def ptx():
        def kernel(values):
            values[5] = 1

        return cuda.compile_ptx(kernel, (types.float32[:],))[0]

    tools.get_gpu_compute_capability = lambda kind=str: (8, 0) if kind is tuple else "sm_80"
    plain = ptx()
    assert numba_reads(dead, {})["FORCE_CUDA_CC"] == (9, 0)
    assert ptx() == plain
