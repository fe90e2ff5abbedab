"""Both readings of a value: its author's, and stock Numba's."""

import os
import warnings
from pathlib import Path

import pytest
from support import config, findings, python, rules_in, write

import numbaconf


def settings(**environ):
    with warnings.catch_warnings(action="ignore"):
        return numbaconf.load(environ=environ).settings


@pytest.mark.parametrize(
    ("text", "fixed", "value"),
    [
        ("opt: 2", 'opt: "2"', 2),
        ("opt: MAX", 'opt: "max"', "max"),
        ("force_cuda_cc: 8.6", 'force_cuda_cc: "8.6"', (8, 6)),
        ("force_cuda_cc: 8.10", 'force_cuda_cc: "8.10"', (8, 10)),
        ("force_cuda_cc: sm_86", 'force_cuda_cc: "8.6"', (8, 6)),
        ("force_cuda_cc: compute_100", 'force_cuda_cc: "10.0"', (10, 0)),
        ("disable_jit: 'true'", "disable_jit: 1", True),
        ("color_scheme: Dark_BG", 'color_scheme: "dark_bg"', "dark_bg"),
        ("cpu_name: GENERIC", 'cpu_name: "generic"', "generic"),
        ("cpu_features: +avx, -fma", 'cpu_features: "+avx,-fma"', ("+avx", "-fma")),
        ("llvm_refprune_flags: [diamond]", 'llvm_refprune_flags: "diamond"', ("diamond",)),
        (
            "threading_layer_priority:\n- omp\n- tbb\n- workqueue",
            'threading_layer_priority: "omp tbb workqueue"',
            ("omp", "tbb", "workqueue"),
        ),
    ],
)
def test_a_misread_value_is_used_as_meant_and_fixed(text, fixed, value):
    file = write(f"{text}  # why\n")
    assert ("misread-value", True) in [(each["rule"], each["fixable"]) for each in findings()]
    assert getattr(settings(), text.partition(":")[0]) == value
    assert config("validate", "--fix").exit_code == 0
    assert file.read_text() == f"{fixed}  # why\n"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("num_threads: 0", "at least 1"),
        ("num_threads: 2.7", "would read 2"),
        ("num_threads: 010", "would read 8"),
        ("num_threads: 1:30", "would read 90"),
        ("num_threads: true", "not a switch"),
        ("num_threads: .inf", "whole number"),
        ("opt: 4", "0, 1, 2, 3 or max"),
        ("debug: maybe", "1 or 0"),
        ("debug: {level: 1}", "1 or 0"),
        ("debug: [1]", "1 or 0"),
        ("cache_dir: false", "not a switch"),
        ('cache_dir: "a\\0b"', "cannot hold"),
        ("threading_layer: openmp", "did you mean omp"),
        ("threading_layer_priority: [omp, tbb]", "each once"),
        ("cpu_name: host", "leave it unset"),
        ("cpu_name: skylak", "did you mean skylake"),
        ("cpu_features: avx2", "+avx2 or -avx2"),
        ("cpu_features: +avx22", "did you mean avx2"),
        ("cpu_features: -64bit", "aborts"),
        ("force_cuda_cc: sm_80a", "no a variant"),
        ("force_cuda_cc: 12", "such as"),
        ("llvm_refprune_flags: diamnd", "did you mean diamond"),
        ("debug_print_after: all,parfor_pass", "all alone"),
        ("cuda_max_pending_deallocs_ratio: .nan", "from 0 to 1"),
        ("cuda: {visible_devices: all}", "leave it unset"),
        ("cuda: {visible_devices: 0-3}", "0,1,2,3"),
        ("cuda: {visible_devices: [0, 0]}", "once"),
        ("cuda: {visible_devices: [0, GPU-ab]}", "only indices"),
        ("cuda: {home: ':/opt/cuda'}", "one directory"),
    ],
)
def test_a_value_with_no_single_meaning_is_refused(text, told):
    write(text)
    [found] = findings()
    assert (found["severity"], found["fixable"], found["line"]) == ("error", False, 1)
    assert told in found["message"] + found["help"]
    with pytest.raises(numbaconf.ConfigError):
        numbaconf.load()


@pytest.mark.parametrize(
    "text",
    [
        "Disable_Jit: yes",
        "debug: 2",
        "num_threads: 0x10",
        "threading_layer: OMP",
        "cuda_log_level: debug",
        "cpu_name: generic\ncpu_features: ''",
        "cpu_name: neoverse-n1\ncpu_features: +neon",
        "opt:\nboundscheck: ~\ncuda:\nprofiles:",
        "cuda: {home: 'C:\\CUDA', visible_devices: []}",
        "profiles: {a: {opt: 2, cache_dir: ~/c, num_threads: auto, force_cuda_cc: sm_90}}",
        "x-base: &base {opt: 1, debug: 1}\nprofiles: {a: {<<: *base, OPT: 2}}",
        "disable_jit: 1\nboundscheck: 0\nopt: '3'",
        "opt: '1'\nprofiles: {debug: {disable_jit: true}}",
    ],
)
def test_a_file_that_works_gets_no_finding(text):
    write(text)
    assert findings() == []


@pytest.mark.parametrize(
    ("variable", "text", "expected"),
    [
        ("NUMBA_DISABLE_JIT", "True", ["misread-value"]),
        ("NUMBA_DISABLE_JIT", " 1 ", []),
        ("NUMBA_DISABLE_JIT", "", []),
        ("NUMBA_THREADING_LAYER", "", ["misread-value"]),
        ("NUMBA_NUM_THREADS", "010", []),
        ("NUMBA_NUM_THREADS", "auto", ["misread-value"]),
        ("NUMBA_CACHE_DIR", "/dev/null", ["surprising-value"]),
        ("NUMBA_CACHE_DIR", "", ["surprising-value"]),
        ("NUMBA_CACHE_DIR", "$SCRATCH/numba", ["surprising-value"]),
        ("NUMBA_DUMP_HTML", "1", ["surprising-value"]),
        ("NUMBA_FORCE_CUDA_CC", "9.0a", ["surprising-value"]),
        ("NUMBA_FORCE_CUDA_CC", "8.5", ["unknown-capability"]),
        ("NUMBA_CUDA_ENABLE_NRT", "true", []),
        ("NUMBA_CUDA_ENABLE_NRT", "yes", ["misread-value"]),
        ("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "0", ["misread-value"]),
        *(
            ("CUDA_VISIBLE_DEVICES", text, [])
            for text in (
                "-1",
                "",
                "NoDevFiles",
                "0, 1",
                "0,2,-1,1",
                "GPU-8932f937",
                "MIG-GPU-ab/1/0",
            )
        ),
    ],
)
def test_the_environment(variable, text, expected):
    assert rules_in(**{variable: text}) == expected


def test_a_tilde_is_expanded_though_numba_would_not():
    write("cache_dir: ~/jit")
    assert [(each["rule"], each["fixable"]) for each in findings()] == [("misread-value", False)]
    assert settings().cache_dir == Path(os.path.expanduser("~/jit"))


def test_an_empty_variable_is_unset_but_hides_the_file_from_stock_numba():
    write("debug: 1")
    assert rules_in(NUMBA_DEBUG="") == ["misread-value"]
    assert settings(NUMBA_DEBUG="").debug is True


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("disable_jit: 1\nboundscheck: 1", "no-effect"),
        ("threading_layer: omp\nthreading_layer_priority: omp tbb workqueue", "no-effect"),
        ("debug_nrt_stack_limit: 3", "no-effect"),
        ("cpu_name: haswell", "surprising-value"),
        ("cuda: {device_max_connections: 128}", "surprising-value"),
        ("profiles: {a: {cuda: {cache_disable: 1, cache_path: /c}}}", "no-effect"),
        ("cuda_use_nvidia_binding: 1\ncuda_per_thread_default_stream: 1", "conflicting-settings"),
        ("cuda: {force_ptx_jit: 1, disable_ptx_jit: 1}", "conflicting-settings"),
        ("cache_locator_classes: UserProvidedCacheLocator", "conflicting-settings"),
        ("cache_locator_classes: InTreeCacheLocator\ncache_dir: c", "conflicting-settings"),
    ],
)
def test_settings_that_work_against_each_other(text, rule):
    file = write(text)
    assert rules_in("--numba", "0.68") == rules_in("--numba", "0.68", file) == [rule]


@pytest.mark.parametrize(("version", "is_told"), [("7.16.2", False), ("7.17.0", True)])
def test_jit_coverage_beside_a_coverage_that_it_crashes(version, is_told):
    write(f"Name: coverage\nVersion: {version}\n", f"coverage-{version}.dist-info/METADATA")
    write("activate: true\njit_coverage: 1")
    assert ("coverage<7.17" in python("import numba").stderr) == is_told
