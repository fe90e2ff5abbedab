"""Edits its own configuration, reloads it, and sees a compiled function check its bounds."""

import os
import tempfile
from pathlib import Path

import numpy as np
from numba import njit

import numbaconf


@njit
def third(values):
    return values[2]


def report():
    first_two = np.arange(3)[:2]
    try:
        print("read past the end:", third(first_two))
    except IndexError as error:
        print("IndexError:", error)


with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, ".numba_config.yaml")
    os.environ["NUMBACONF_FILE"] = str(file)

    file.write_text("boundscheck: false\n")
    numbaconf.reload_config()
    report()

    file.write_text("boundscheck: true\n")
    print(numbaconf.reload_config())
    report()
