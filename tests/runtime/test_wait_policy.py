"""`threads.wait_policy` reaches OpenMP, which is asked what it has read."""

import os

import pytest
from support import only_on, python, write

import numbaconf

pytestmark = only_on("linux", "GNU OpenMP")
PASSIVE = "threading_layer: omp\nthreads: {wait_policy: passive}"


def test_openmp_gets_it_and_a_later_change_is_pending():
    write(PASSIVE)
    code = """
        import numba, numbaconf, os
        numba.get_num_threads()
        assert not numbaconf.current().pools  # It is no budget.
        open(".numba_config.yaml", "w").write("threading_layer: omp\\nactivate: true")
        numbaconf.reload_config()
        print(*[each.variable for each in numbaconf.current().pending])
    """
    done = python(code, env=os.environ | {"OMP_DISPLAY_ENV": "verbose"})
    assert "GOMP_SPINCOUNT = '0'" in done.stderr
    assert done.stdout.strip() == "OMP_WAIT_POLICY"


def test_the_users_variable_wins_and_a_wrong_one_stops_nothing():
    write(PASSIVE)
    config = numbaconf.load(environ={"OMP_WAIT_POLICY": "ACTIVE"})
    assert (config.settings.threads.wait_policy, config.findings) == ("active", ())
    with pytest.warns(numbaconf.ConfigWarning, match="OpenMP gets it unchanged"):
        config = numbaconf.load(environ={"OMP_WAIT_POLICY": "sleep"})
    assert config.texts["OMP_WAIT_POLICY"] == "sleep"
