"""Lets compiled code draw from the generators that `njit` functions use under `disable_jit`."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

helpers = import_module("numba._helperlib")


@contextmanager
def shared_generators() -> Iterator[Callable[[], None]]:
    """Give a function that copies the present state of `np.random` and `random` to Numba's own.

    After that, Numba's state is copied back as the block ends, which undoes any draw by Python.
    """
    numpys: Any = np.random.get_state()
    version, (*key, index), spare = random.getstate()
    lent = {
        helpers.rnd_get_np_state_ptr(): (numpys[2], numpys[1].tolist()),
        helpers.rnd_get_py_state_ptr(): (index, key),
    }

    def lend() -> None:
        for generator, state in lent.items():
            if helpers.rnd_get_state(generator) != state:  # Setting it drops a spare normal draw.
                helpers.rnd_set_state(generator, state)

    lend()
    try:
        yield lend
    finally:
        (numpys_index, numpys_key), (index, key) = map(helpers.rnd_get_state, lent)
        np.random.set_state((numpys[0], numpys_key, numpys_index, *numpys[3:]))
        random.setstate((version, (*key, index), spare))
