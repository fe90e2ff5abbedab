"""Charged particles in a tabulated field, written as a scientist would write it. It needs SciPy.

It has a large table, a solver that takes a function, a Bessel function from SciPy's Cython API,
a jitclass, and a buffer for each thread. Numba's own cache can keep none of those. The second of
these runs would fail if anything were compiled:

    NUMBACONF_CACHE_MODE=all config run -- python simulation.py
    NUMBACONF_CACHE_MODE=all NUMBACONF_CACHE_ON_MISS=error config run -- python simulation.py
"""

import ctypes

import numpy as np
from numba import float64, get_num_threads, get_thread_id, njit, prange
from numba.experimental import jitclass
from numba.extending import get_cython_function_address

RADII = np.linspace(0.0, 20.0, 200_000)
FIELD = RADII * np.exp(-RADII / 4)  # 1.6 MB.

j0 = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(
    get_cython_function_address("scipy.special.cython_special", "j0")
)


@jitclass([("states", float64[:, ::1]), ("time", float64)])
class Swarm:
    """Each row is a particle's position and then its velocity."""

    def __init__(self, count, seed):
        np.random.seed(seed)
        self.states = np.random.normal(0.0, 1.0, (count, 6))
        self.time = 0.0

    @property
    def radii(self):
        return np.sqrt((self.states[:, :3] ** 2).sum(axis=1))

    def kinetic_energy(self):
        return 0.5 * np.sum(self.states[:, 3:] ** 2)


@njit
def field(radius):
    place = min(radius / RADII[1], len(FIELD) - 2)
    below = int(place)
    return FIELD[below] + (place - below) * (FIELD[below + 1] - FIELD[below])


@njit
def motion(time, state):
    position, velocity = state[:3], state[3:]
    radius = np.linalg.norm(position)
    magnetic = np.array([0.0, 0.0, j0(radius) * np.cos(time)])
    force = np.cross(velocity, magnetic) - field(radius) * position / radius
    return np.concatenate((velocity, force))


@njit
def rk4(rhs, time, y, step):
    k1 = rhs(time, y)
    k2 = rhs(time + step / 2, y + step / 2 * k1)
    k3 = rhs(time + step / 2, y + step / 2 * k2)
    k4 = rhs(time + step, y + step * k3)
    return y + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@njit
def advance(swarm, step, steps):
    for _ in range(steps):
        for index in range(len(swarm.states)):
            swarm.states[index] = rk4(motion, swarm.time, swarm.states[index], step)
        swarm.time += step
    return swarm


@njit(parallel=True)
def shell_counts(radii, shells):
    counts = np.zeros((get_num_threads(), shells), np.int64)
    for index in prange(len(radii)):
        counts[get_thread_id(), min(int(radii[index]), shells - 1)] += 1
    return counts.sum(axis=0)


@njit
def summary(swarm):
    radii = swarm.radii
    return np.array([swarm.kinetic_energy(), np.median(radii), radii.std()])


def simulate():
    swarm = advance(Swarm(200, 0), 0.01, 50)
    return np.concatenate([summary(swarm), shell_counts(swarm.radii, 5)])


if __name__ == "__main__":
    energy, median, spread, *shells = simulate()
    print(f"energy {energy:.3f}, radius {median:.3f} (spread {spread:.3f}), by shell:", *shells)
