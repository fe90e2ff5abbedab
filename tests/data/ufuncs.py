"""Prints what some ufuncs return, so that a compiled run can be compared with one in Python."""

import math
import pickle
import warnings

import numba
import numpy as np

warnings.simplefilter("ignore", RuntimeWarning)


@numba.njit
def half(x):
    return x / 2


@numba.vectorize(["uint8(uint8, uint8)", "float32(float32, float32)"], identity=0, cache=True)
def mean(a, b):
    return (a + b) // 2  # The sum of two bytes does not fit in one.


@numba.vectorize
def ramp(x):
    return 0 if x < 0 else half(x)  # Its first result is an integer, but its type is not.


@numba.vectorize
def is_steep(x):
    return ramp(x) > math.e


@numba.vectorize(["float64(float64, float64)"], target="parallel")
def divide(a, b):
    return a / b


@numba.guvectorize("float64[:], float64, float64[:], int64[:]", "(n),()->(n),()", cache=True)
def shift(values, by, out, count):
    out[:] = np.zeros(len(values)) + values + half(by)
    count[0] = len(values)


@numba.guvectorize("(n)->()")
def total(values, out):
    out[0] = values.sum()


@numba.guvectorize("int64[:], int64[:]", "(n)->()", writable_args=(0,), target="parallel")
def pop(values, out):
    if values[0] < 0:
        raise ValueError("negative")
    out[0], values[0] = values[0], 0


@numba.guvectorize("(n)->()")
def last_mass(particles, out):
    out[0] = particles[-1].mass


@numba.guvectorize(["uint8[:], float64[:]", "float32[:], float64[:]"], "(n)->()")
def running_total(values, out):
    total = 0
    for value in values[1:]:
        total += value
    out[0] = total + values[0] * values[0] * 0.1 + (values.max() > 0.1)


@numba.guvectorize("int8[:], int8[:]", "(n)->()")
def wrapped_sum(values, out):
    out[0] = values[0] + values[1]
    out[0] += 300  # Python refuses this.


@numba.vectorize("int64(int64, int64)")
def positives(x, y):
    return (x > 0) + (y > 0)


@numba.vectorize("uint8(uint8)")
def high_bits(a):
    return (~a) >> 4


@numba.vectorize("float64(float64)", target="parallel")
def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@numba.njit("float64(float64)")
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)  # Only its signature keeps it from wrapping.


@numba.njit(error_model="numpy", locals={"third": numba.float32})
def over_a_third(x):
    third = x / 3
    return 1 / third


@numba.vectorize
def with_options(n):
    return factorial(n) + over_a_third(n)


@numba.vectorize("int64(int64, int64)")
def capped_sum(total, x):
    if total > 600:
        return total  # Only a running total gets here.
    return total + x


@numba.guvectorize("float64[:, :], float64[:], float64[:]", "(m,n),(n)->(m)")
def add_product(matrix, vector, out):
    for row in range(len(out)):
        out[row] += (matrix[row] * vector).sum()


@numba.guvectorize("float64[:], float64[:]", "(n)->(n)")
def inverse(values, out):
    out[:] = 1 / values


@numba.njit
def seed(number):
    np.random.seed(number)


@numba.vectorize("float64(float64)")
def noisy(x):
    return np.random.normal(x, 1)


def warnings_of(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments)
    return [str(each.message) for each in caught]


def error_of(function, *arguments):
    try:
        function(*arguments)
    except ValueError as error:
        return error


@numba.cfunc("float64(float64)")
def callback(x):
    return ramp(x)


octets, grid = np.array([200, 250, 7], np.uint8), np.arange(6).reshape(2, 3)
frozen = np.broadcast_to(np.arange(3.0), (2, 3))
sums, masses = np.zeros(3, np.int64), np.zeros(())
total(grid.T, sums)
seed(1)
ones = np.ones((3, 4, 2))
ones[0, 0, 0] = 0
results = [
    mean(octets, octets[::-1]),
    mean.reduce(octets),
    mean.accumulate(octets),
    mean.outer(octets, np.float32([1.5])),
    mean.types,
    ramp(np.array([-1, 3])),
    pickle.loads(pickle.dumps(ramp))(np.array([-1, 5])),
    is_steep(np.array([1.0, 9.0])),
    divide(np.array([1.0, 0.0, 3.0]), np.array([0.0, 0.0, 2.0])),
    shift(frozen, [1, 2]),
    shift(grid, 1, axes=[0, (), 0, ()]),
    sums,
    (pop(grid), grid),
    (last_mass(np.array([(1, 2.5)], [("id", "i4"), ("mass", "f8")]), masses), masses),
    running_total(octets).tolist(),
    running_total(np.full(1000, 0.1, np.float32)).tolist(),
    error_of(pop, -grid - 1),
    wrapped_sum(np.int8([100, 100])),
    callback.ctypes(3.0),
    (positives(1, 1), high_bits(np.uint8(0)), high_bits(np.uint8([1, 240])), sigmoid([-1000, 0.0])),
    with_options(np.array([0, 7, 25])).tolist(),
    capped_sum.accumulate(np.full(5, 250)),
    add_product(frozen, [1, 2, 3], np.ones(2)),
    (add_product(np.ones((0, 2, 3)), [1, 2, 3]), positives(grid[:0], 1)),
    (noisy(np.zeros(3)).tolist(), noisy(np.zeros(2)).tolist()),
    warnings_of(mean, octets, octets),  # Only Python overflows.
    warnings_of(mean, np.float32(3e38), np.float32(3e38)),
    warnings_of(inverse, ones[:, :3]),  # Only in the first of NumPy's calls of the loop.
]
print(*map(repr, results), sep="\n")
