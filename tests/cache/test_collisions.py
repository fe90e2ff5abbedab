"""Numba takes some types for older ones that look like them. No later process may inherit that."""

import pytest
from support import thorough

POINTS = """
from numba import typed
def make(fields):
    Point = collections.namedtuple("Point", fields)
    @njit(cache=True)
    def first_x():
        point = Point(x=1.0, y=2.0)
        {body}
    return first_x
if os.environ["EARLIER"]:
    earlier = make("x y")
    earlier()
print(make("y x")())
"""
BODIES = [
    "for each in typed.List([point]): return each.x",
    pytest.param("for each in {1: point}.values(): return each.x", marks=thorough),
    pytest.param("for _, each in {1: point}.items(): return each.x", marks=thorough),
    pytest.param("for each in {point: 1}: return each.x", marks=thorough),
    pytest.param("return list(typed.List([point]))[0].x", marks=thorough),
]


@pytest.mark.parametrize("body", BODIES)
def test_a_restart_cures_the_confusion_of_two_classes_with_one_name(start, body):
    code = POINTS.replace("{body}", body)
    confused = start(code, EARLIER="yes")
    assert "two types named" in confused.reason("first_x")
    cold, warm = start(EARLIER=""), start(EARLIER="")
    assert cold.out == warm.out == "1.0"
    assert warm.outcomes == {"hit"}


def test_two_classes_with_one_name_are_cached_where_numba_tells_them_apart(twice):
    code = """
        A, B = collections.namedtuple("Point", "x y"), collections.namedtuple("Point", "y x")
        print(njit(lambda: A(1, 2).x + 10 * B(1, 2).x)())
    """
    warm = twice(code)
    assert (warm.out, warm.outcomes) == ("21", {"hit"})


def test_a_restart_cures_the_confusion_of_a_default_with_one_of_numbas(start):
    code = """
        if os.environ["EARLIER"]:
            earlier = njit(lambda zero=-0.0: zero)
            earlier()
        print(njit(lambda: np.nan_to_num(np.nan))())
    """
    assert start(code, EARLIER="yes").out == "-0.0"
    assert start(EARLIER="").out == "0.0"


@thorough
def test_a_restart_cures_the_confusion_of_a_dict_that_repeats_a_key(start):
    code = """
        if os.environ["EARLIER"]:
            earlier = njit(lambda: {"tol": 2.5, "name": "x"}["tol"])
            earlier()
        print(njit(lambda: {"tol": 1.0, "name": "x", "tol": 2.5}["tol"])())
    """
    assert start(code, EARLIER="yes").out == "1.0"
    assert start(EARLIER="").out == "2.5"
    assert start(EARLIER="").outcomes == {"hit"}
