"""Smooths a series of numbers."""

import numba
import numpy as np


@numba.njit(cache=True)
def moving_average(values, width=3):
    out = np.empty(len(values) - width + 1)
    for i in range(len(out)):
        out[i] = values[i : i + width].mean()
    return out


@numba.njit(cache=True)
def exponential(values, weight):
    out = values.astype(np.float64)
    for i in range(1, len(out)):
        out[i] = weight * out[i] + (1 - weight) * out[i - 1]
    return out
