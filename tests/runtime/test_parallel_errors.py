"""A failed bounds check in a parallel loop reaches the caller, whichever thread meets it."""

import os

import pytest
from support import PYTHONS, in_new_process, run, thorough, write

LOOP = """
    import numba, numpy as np, numbaconf, pytest

    @numba.njit
    def at(values, index):
        if index == -99:
            raise ValueError("no such place", index)
        return values[index]

    @numba.njit(parallel=True)
    def total(values, indices):
        result = 0.0
        for i in numba.prange(len(indices)):
            result += at(values, indices[i])
        return result

    @numba.njit
    def or_else(values, indices):
        try:
            return total(values, indices)
        except Exception:
            return -1.0

    values = np.ones(4)
    for wrong in ([4, 0, 0, 0], [0, 0, 0, 4], [4, 4, 4, 4]):
        with pytest.raises(IndexError, match="out of bounds"):
            total(values, np.array(wrong))
    with pytest.raises(ValueError, match="no such place', -99"):
        total(values, np.array([0, 0, 0, -99]))
    assert or_else(values, np.array([0, 0, 0, 4])) == -1
    assert total(values, np.arange(4)) == 4
    print(*{each.cache for each in numbaconf.compilations()})
"""


@in_new_process
def test_a_loop_that_was_compiled_earlier_raises_inside_a_block():
    os.environ["NUMBA_NUM_THREADS"] = "2"
    import numba
    import numpy as np

    @numba.njit(parallel=True)
    def shifted(values):
        result = 0.0
        for i in numba.prange(len(values)):
            result += values[i + 1]  # Only the last thread goes too far.
        return result

    values = np.ones(11)[:10]
    assert shifted(values) == 10
    import numbaconf

    with numbaconf.override(boundscheck=True), pytest.raises(IndexError):
        shifted(values)
    assert shifted(values) == 10


@thorough
@pytest.mark.parametrize("release", PYTHONS)
def test_a_packages_checks_raise_cold_and_warm_on_each_layer(release):
    write("num_threads: 2\ncache: {mode: all}\nmodules: {__main__: {boundscheck: true}}")
    write(LOOP, "job.py")
    for layer, outcome in [("workqueue", "miss"), ("default", "hit")]:
        done = run(PYTHONS[release], "job.py", env=os.environ | {"NUMBA_THREADING_LAYER": layer})
        assert done.stdout.split() == [outcome]
