"""Functions that take each kind of type that a list can hold, and a call of each."""

import enum
from collections import namedtuple

import numba
import numpy as np
from numba import types
from numba.experimental import jitclass, structref
from numba.typed import Dict, List

Point = namedtuple("Point", "x y")
ROW = np.dtype([("x", "f8"), ("tag", "S3"), ("name", "U2"), ("grid", "i4", (2, 3))], align=True)


class Color(enum.Enum):
    RED = 1


@structref.register
class CellType(types.StructRef):
    pass


class Cell(structref.StructRefProxy):
    pass


structref.define_proxy(Cell, CellType, ["value"])


@jitclass([("total", numba.float64)])
class Counter:
    def __init__(self, total=0.0):
        self.total = total

    def add(self, amount):
        self.total += amount

    @staticmethod
    def zero():
        return 0


@numba.njit
def take(value):
    return 0


@numba.njit
def scale(x, by=2.0, name="none"):
    return x * by


@numba.njit
def literal(x, n):
    return x + numba.literally(n)


@numba.njit
def apply(function, x):
    return function(x)


@numba.njit("float64(float64)")
def declared(x):
    return x + 1


@numba.cfunc("float64(float64)")
def callback(x):
    return x


@numba.vectorize
def double(x):
    return 2 * x


@numba.vectorize(["float64(float64)"])
def halve(x):
    return x / 2


@numba.guvectorize("(n)->(n)")
def copy(values, out):
    for i in range(len(values)):
        out[i] = values[i]


def make(step):
    return numba.njit(lambda x: x + step)


renamed = make(1)


class Tools:
    @staticmethod
    @numba.njit
    def inner(x):
        return x


def values():
    """One for each spelling, but for those that take a compile to make."""
    frozen = np.zeros((2, 2), order="F")
    frozen.flags.writeable = False
    yield from (True, 1, np.uint8(1), np.float32(1), 1j, None, "text", b"bytes", bytearray(1), ...)
    yield from (np.zeros(2), frozen, np.zeros((4, 4), "i2")[::2], np.array(1.0), slice(1))
    yield from ((), (1, 2), (1, (2.0, np.zeros(1))), Point(1, 2), Point(1, 2.0), [1], {1.0})
    yield from (
        np.zeros(1, ROW),
        np.zeros(1, ROW)[0],
        np.zeros(1, "M8[ns]"),
        np.timedelta64(1, "s"),
    )
    yield from (Color.RED, np.float32, np.dtype("i1"), types.unicode_type, callback, scale)
    yield np.random.default_rng(0)
    yield types.range_state64_type  # It has no spelling, but a module holds it in a global.


def call_the_usual():
    take((np.zeros(1, ROW), Point(1, 2.0), Color.RED))
    scale(1.0), scale(1, name="given"), literal(1.0, 3), declared(1.0), renamed(1), Tools.inner(1)
    double(np.ones(2)), halve(np.ones(2)), copy(np.ones(2), np.ones(2)), apply(renamed, 1)


def call_the_rest():
    for each in values():
        take(each)
    table = Dict()
    table["key"] = np.ones(1)
    take(table), take(List([1.0])), take(Cell(1.0))
    counter = Counter()
    counter.add(1.0), take(counter), Counter.zero(), counter.zero()
    counter.total = counter.total + 1
