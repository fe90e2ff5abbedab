import os
import warnings

import pytest
from support import checks_bounds, in_new_process, write

import numbaconf
from numbaconf import current, override


@in_new_process
def test_blocks_nest_and_are_restored_on_exceptions():
    @override(boundscheck=False)
    def unchecked():
        assert not checks_bounds()
        raise KeyError

    with override(boundscheck=True, cuda={"visible_devices": [1, 0]}):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "1,0"
        for _ in range(2):
            with pytest.raises(KeyError):
                unchecked()
        with override(boundscheck=None):
            assert not checks_bounds()
        write("boundscheck: 0")
        numbaconf.reload_config()
        assert checks_bounds()
        assert current().origin("boundscheck").source == "override"
    assert not checks_bounds()
    assert "CUDA_VISIBLE_DEVICES" not in os.environ


@in_new_process
def test_an_invalid_or_frozen_setting_raises_and_changes_nothing():
    import numba

    frozen = numba.config.NUMBA_NUM_THREADS + 1
    for wrong, rule in (
        ({"opt": 7}, "invalid-value"),
        ({"opd": 1}, "unknown-key"),
        ({"num_threads": frozen}, "frozen-setting"),
    ):
        with pytest.raises(numbaconf.ConfigError, match=rule), override(boundscheck=True, **wrong):
            raise AssertionError
        assert not current().pending
    assert not checks_bounds()


@in_new_process
def test_a_block_ends_whatever_broke_inside_it():
    warnings.simplefilter("ignore")
    import numba

    numba.config.SHOW_HELP = 7
    with override(boundscheck=True, show_help=False):
        assert numba.config.SHOW_HELP == 0
        write("broken: [")
        os.environ["NUMBA_OPT"] = "9"
    assert not checks_bounds()
    assert (numba.config.SHOW_HELP, os.environ["NUMBA_OPT"]) == (7, "9")


@in_new_process
def test_blocks_may_end_in_any_order():
    first, second = override(opt=1, show_help=True), override(opt=2)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert (current().settings.opt, current().settings.show_help) == (2, False)
    second.__exit__(None, None, None)
    assert current().settings.opt == 3


@in_new_process
def test_a_block_does_not_hide_a_new_choice_of_file_from_the_next_reload():
    numbaconf.reload_config()
    os.environ["NUMBACONF_FILE"] = str(write("opt: '1'", "other.yaml"))
    with override(show_help=True):
        pass
    assert [each.new for each in numbaconf.reload_config()] == [1]


def test_a_function_whose_body_runs_later_cannot_be_decorated():
    async def later():
        pass

    with pytest.raises(TypeError, match="with override"):
        override(boundscheck=True)(later)
