"""A running program, observed by what its compiled code does."""

import os
import platform
import shutil
import sys
import warnings
from pathlib import Path

import pytest
from support import (
    FILE,
    checks_bounds,
    in_new_process,
    needs_to_delete_cwd,
    on_each_release,
    only_on,
    release,
    write,
)

import numbaconf
from numbaconf import current, reload_config


def edit(text):
    write(text)
    return {each.variable: each.applied for each in reload_config()}


def pending():
    return [each.variable for each in current().pending]


def run_in_parallel():
    import numba

    @numba.njit(parallel=True)
    def threads():
        total = 0
        for index in numba.prange(8):
            total += index
        return total, numba.get_num_threads()

    return threads()[1]


def vectorises():
    import numba
    import numpy as np

    @numba.njit
    def total(values):
        result = 0
        for index in range(len(values)):
            result += values[index] * values[index]
        return result

    total(np.arange(3))
    return "vector.body" in total.inspect_llvm(total.signatures[0])


@on_each_release
def test_edits_and_removals_reach_new_functions_and_a_bad_file_reaches_none():
    write("boundscheck: 1")
    assert checks_bounds()
    assert not reload_config()  # Stock Numba had read it already.

    write("boundscheck: 0\ncache_dir: 'half")
    assert checks_bounds()
    before, environ = current(), dict(os.environ)
    with pytest.raises(numbaconf.ConfigError):
        reload_config()
    assert (current(), os.environ) == (before, environ)

    os.remove(FILE)
    assert checks_bounds()
    [change] = reload_config()
    assert (change.variable, change.old, change.new) == ("NUMBA_BOUNDSCHECK", True, None)
    assert not checks_bounds()

    assert edit("NUMBA_BOUNDSCHECK: 'yes'") == {"NUMBA_BOUNDSCHECK": True}
    os.chdir("..")
    assert not reload_config()
    assert checks_bounds()


@on_each_release
def test_a_file_that_breaks_between_our_reload_and_numbas_import_does_no_harm():
    write("boundscheck: 1\nnum_threads: 3\nenable_cudasim: 1")
    assert len(reload_config()) == 3
    assert "numba" not in sys.modules
    write("boundscheck: [")
    from numba import cuda

    assert cuda.is_available()
    assert checks_bounds()
    assert run_in_parallel() == 3


@on_each_release
def test_thread_settings_wait_once_they_are_frozen():
    import numba

    size = numba.config.NUMBA_NUM_THREADS
    changes = edit(f"num_threads: {size + 1}\nthreading_layer: workqueue")
    assert changes == {"NUMBA_NUM_THREADS": False, "NUMBA_THREADING_LAYER": True}
    assert run_in_parallel() == size == current().settings.num_threads
    assert numba.threading_layer() == "workqueue"
    assert "Numba is imported" in current().pending[0].reason

    os.environ["NUMBA_NUM_THREADS"] = str(size + 2)  # Stock Numba would now fail every compile.
    changes = edit("threading_layer: omp\nboundscheck: 1")
    assert changes == {
        "NUMBA_NUM_THREADS": False,
        "NUMBA_THREADING_LAYER": False,
        "NUMBA_BOUNDSCHECK": True,
    }
    assert checks_bounds()
    assert numba.config.THREADING_LAYER == os.environ["NUMBA_THREADING_LAYER"] == "workqueue"

    del os.environ["NUMBA_NUM_THREADS"]
    assert edit("threading_layer: workqueue\nboundscheck: 1") == {}
    assert pending() == []


@only_on("linux", "sched_setaffinity")
@in_new_process
def test_a_narrower_affinity_does_not_break_compiles():
    size = run_in_parallel()
    os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
    edit("boundscheck: 1")
    assert checks_bounds()
    assert run_in_parallel() == size
    assert edit("") == {"NUMBA_BOUNDSCHECK": True}
    assert pending() == []


@on_each_release
def test_what_the_first_decoration_freezes():
    import numba

    assert edit("cpu_name: generic")["NUMBA_CPU_NAME"]
    decorated = numba.njit(lambda: sum([1, 2]))
    assert edit("cpu_name: generic\nnrt_stats: 1") == {"NUMBA_NRT_STATS": True}
    assert edit("disable_jit: 1\nnrt_stats: 1") == {
        "NUMBA_DISABLE_JIT": False,
        "NUMBA_CPU_NAME": False,
    }
    assert decorated() == 3
    assert decorated.targetctx.codegen().magic_tuple()[1:] == ("generic", "")
    assert numba.core.runtime.rtsys.get_allocation_stats().alloc > 0
    assert edit("cpu_name: generic") == {"NUMBA_NRT_STATS": False}


@on_each_release
def test_optimisation_settings_are_applied_exactly_where_they_are_live():
    reload_config()
    assert vectorises()
    is_live = release() >= (0, 61)
    for text, variable in (("opt: 0", "NUMBA_OPT"), ("loop_vectorize: 0", "NUMBA_LOOP_VECTORIZE")):
        assert edit(text)[variable] == is_live
        assert vectorises() != is_live
    if release() >= (0, 58):
        assert edit("opt: max")["NUMBA_OPT"] is False
    if not is_live:  # Stock Numba really cannot take it.
        os.environ["NUMBA_OPT"] = "0"
        assert vectorises()


@on_each_release
def test_the_simulator_and_what_libraries_assigned():
    import numba

    assert edit("enable_cudasim: 1") == {"NUMBA_ENABLE_CUDASIM": True}
    from numba import cuda

    assert cuda.is_available()
    numba.config.BOUNDSCHECK = 1
    floor = numba.config.CUDA_DEFAULT_PTX_CC
    assert edit("show_help: 1") == {"NUMBA_SHOW_HELP": True, "NUMBA_ENABLE_CUDASIM": False}
    assert checks_bounds()
    assert (1, floor) == (numba.config.ENABLE_CUDASIM, numba.config.CUDA_DEFAULT_PTX_CC)

    edit("boundscheck: 0\ncuda_default_ptx_cc: '8.0'")
    assert not checks_bounds()
    edit("")
    assert floor == numba.config.CUDA_DEFAULT_PTX_CC


@in_new_process
def test_cudas_variables_wait_once_the_driver_has_started():
    import numba  # noqa: F401

    assert edit("cuda: {visible_devices: -1}") == {"CUDA_VISIBLE_DEVICES": True}
    from numba import cuda

    assert not cuda.is_available()
    assert edit("cuda: {visible_devices: 0}") == {"CUDA_VISIBLE_DEVICES": False}
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "-1"


@in_new_process
def test_the_users_own_variables_come_back_from_under_ours():
    os.environ["NUMBA_SHOW_HELP"] = "true"
    with pytest.warns(numbaconf.ConfigWarning, match="misread-value"):
        edit("show_help: 0\nopt: '1'")
    assert os.environ["NUMBA_SHOW_HELP"] == "1"
    with warnings.catch_warnings(action="error"):  # Once is enough.
        assert edit("# moved\nshow_help: 0") == {"NUMBA_OPT": True}
    assert "NUMBA_OPT" not in os.environ
    assert current().origin("show_help").text == "true"
    del os.environ["NUMBA_SHOW_HELP"]
    assert [each.new for each in reload_config()] == [False]


@in_new_process
def test_an_edit_of_the_same_size_and_time_is_seen():
    edit("opt: '1'")
    status = os.stat(FILE)
    write("opt: '2'")
    os.utime(FILE, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [each.new for each in reload_config()] == [2]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 CPUs")
@in_new_process
def test_what_would_kill_the_process_is_refused():
    from numbaconf.machine.cpu import probe_cpu

    lacking = next(name for name, present in probe_cpu().features.items() if not present)
    fatal = [
        f"cpu_features: +{lacking}",
        "cpu_name: neoverse-n1",
        "cpu_name: i686\ncpu_features: ''",
    ]
    if not probe_cpu().features["avx512f"]:
        fatal.append("cpu_name: skylake-avx512\ncpu_features: ''")
    for text in fatal:
        with pytest.raises(numbaconf.ConfigError, match="unsupported-cpu"):
            edit(text)
    assert edit("cpu_name: x86-64\ncpu_features: +sse2")
    assert not checks_bounds()


@in_new_process
def test_a_failure_inside_numba_undoes_the_reload():
    import numba

    reload_config()
    reloader, before, environ = numba.config._env_reloader, current(), dict(os.environ)
    reloader.validate = lambda: 1 / 0  # It runs after every attribute has been written.
    with pytest.raises(ZeroDivisionError):
        edit("boundscheck: 1")
    del reloader.validate
    assert (current(), os.environ, checks_bounds()) == (before, environ, False)
    assert reload_config()
    assert checks_bounds()


@in_new_process
def test_subscribers_hear_every_diff_in_order_whatever_one_of_them_does():
    def reloads(diff):
        if diff[0].new == 1:
            edit("opt: '2'")

    heard = []
    numbaconf.subscribe(lambda diff: 1 / 0)
    numbaconf.subscribe(reloads)
    unsubscribe = numbaconf.subscribe(lambda diff: heard.append(diff[0].new))
    edit("opt: '1'")
    reload_config()
    unsubscribe()
    edit("opt: '0'")
    assert heard == [1, 2]


@in_new_process
def test_memory_stays_flat():
    import gc

    import numba  # noqa: F401

    def blocks_after(reloads):
        for number in range(reloads):
            Path(FILE).write_text(f"parfor_max_tuple_size: {number}")
            assert reload_config()
        gc.collect()
        sys._clear_type_cache()  # It is bounded, but slow to fill.
        return sys.getallocatedblocks()

    assert blocks_after(200) + 200 > blocks_after(800)


@on_each_release
def test_what_the_program_set_in_time_is_in_force_and_what_it_set_late_is_pending():
    reload_config()
    os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_ENABLE_CUDASIM="1")
    import numba.cuda

    numba.config.THREADING_LAYER = "workqueue"
    run_in_parallel()
    assert edit("threading_layer: workqueue")["NUMBA_THREADING_LAYER"]
    os.environ["NUMBA_NRT_STATS"] = "1"
    checks_bounds()  # Stock Numba now reports the late value.
    reload_config()
    assert pending() == ["NUMBA_NRT_STATS"]
    config = numba.config
    assert (config.CPU_NAME, config.ENABLE_CUDASIM, config.NRT_STATS) == ("generic", 1, 0)


@on_each_release
def test_a_late_variable_is_pending_though_a_compile_has_made_numba_report_it():
    reload_config()
    checks_bounds()
    os.environ["NUMBA_CPU_NAME"] = "generic"
    checks_bounds()
    reload_config()
    assert (pending(), sys.modules["numba"].config.CPU_NAME) == (["NUMBA_CPU_NAME"], None)


@on_each_release
def test_the_jit_comes_back_unless_numbas_own_helpers_were_left_as_python():
    import numba

    with numbaconf.override(disable_jit=True):
        assert numba.njit(pending) is pending
    assert edit("disable_jit: 1") == {"NUMBA_DISABLE_JIT": True}
    from numba.typed import List

    assert edit("") == {"NUMBA_DISABLE_JIT": False}
    assert list(List([1])) == [1]


@needs_to_delete_cwd
@in_new_process
def test_a_deployment_may_delete_and_recreate_the_directory():
    directory = os.getcwd()
    edit("opt: '1'")
    shutil.rmtree(directory)
    reload_config()
    write("opt: '2'", f"{directory}/{FILE}")
    assert [each.new for each in reload_config()] == [2]


@in_new_process
def test_what_would_break_every_compile_is_refused():
    for text in ("dump_html: missing/a.html", "cache_locator_classes: no_such.Locator"):
        with pytest.raises(numbaconf.ConfigError, match="breaks-compiles"):
            edit(text)


@in_new_process
def test_a_reload_that_raises_has_changed_nothing_even_if_warnings_are_errors():
    import numba  # noqa: F401

    warnings.simplefilter("error", numbaconf.ConfigWarning)
    with pytest.raises(numbaconf.ConfigWarning):
        edit("NUMBA_BOUNDSCHECK: 1")
    assert not checks_bounds()
    assert edit("boundscheck: 1\nnum_threads: 97")["NUMBA_BOUNDSCHECK"]
