"""A call that cannot be typed costs no more than its depth, and is still recorded."""

import pytest
from support import STOCK, write

DEPTH = 4
CHAIN = """
    from numba.core import event
    from numba.extending import overload, register_jitable
    def bottom(x):
        {body}
    deep = {decorator}(bottom)
    for _ in range({depth}):
        deep = {decorator}((lambda callee: lambda x: callee(x))(deep))
    def size(x): ...
    overload(size)(lambda x: lambda x: deep(x))
    overload(size)(lambda x: lambda x: -1)
    with event.install_recorder("numba:compile") as compiles:
        try: print(njit(lambda x: {call}(x))(1))
        except Exception as error: print(type(error).__name__)
    print(len(compiles.buffer) // 2)
"""


def chain(start, body, decorator="register_jitable", call="deep", mode="all"):
    """What a chain of calls gives, and how many compiles were begun for it."""
    code = CHAIN.format(body=body, decorator=decorator, depth=DEPTH, call=call)
    result, compiles = start(code, mode).out.split()
    return result, int(compiles)


@pytest.mark.parametrize(
    ("decorator", "mistake"), [("register_jitable", "return x.nope"), ("njit", "import math")]
)
def test_an_edit_that_breaks_the_bottom_of_a_chain(start, decorator, mistake):
    assert chain(start, "return x", decorator)[0] == "1"
    result, compiles = chain(start, mistake, decorator)
    assert result == chain(start, mistake, decorator, mode=STOCK)[0]
    assert compiles <= 6 * DEPTH


def test_a_chain_that_fails_before_another_overload_takes_over(start):
    stock = chain(start, "return x.nope", call="size", mode=STOCK)[1]  # Thousands in old releases.
    for _ in ("cold", "warm"):
        result, compiles = chain(start, "return x.nope", call="size")
        assert result == "-1"
        assert compiles <= max(stock, 6 * DEPTH)
    assert chain(start, "return x", call="size")[0] == "1"


def test_with_the_cache_off_numba_remembers_failures_as_it_always_has(start):
    probe = "from numba.core.typing import context\nprint(hasattr(context, '_ResolveCache'))"
    if start(probe).out == "False":
        pytest.skip("this release of Numba does not")
    assert chain(start, "return x.nope", mode="off")[1] <= 6 * DEPTH


# The code generator looks for an overload, and makes do without one.
HAS_G = """
import os, numba
from numba import njit
from numba.extending import intrinsic, overload
def g(): ...
overload(g)(lambda: (lambda: 0) if os.environ["K"] == "2" else None)
@intrinsic
def has_g(_):
    def emit(context, builder, signature, arguments):
        typer, found = context.typing_context, True
        try: typer.resolve_function_type(typer.resolve_value_type(g), (), {})
        except Exception: found = False
        return context.get_constant(signature.return_type, found)
    return numba.boolean(), emit
"""


def test_a_function_depends_on_a_failure_that_an_earlier_one_met(start):
    code = (
        HAS_G
        + """
first, second = njit(lambda: has_g()), njit(lambda: not has_g())
print(njit(lambda: (first(), second()))())
"""
    )
    assert [start(code, K=k).out for k in "12"] == ["(False, True)", "(True, False)"]


def test_a_function_depends_on_a_failure_that_a_skipped_caller_met(start):
    write(HAS_G + "inner = njit(lambda: has_g())", "stored.py")
    write("from stored import *\nouter = njit(lambda: (has_g(), inner()))", "skipped.py")
    write("cache: {skip: [skipped]}")
    code = "from skipped import outer\nprint(outer())"
    assert [start(code, K=k).out for k in "12"] == ["(False, False)", "(True, True)"]


def test_a_recursion_through_an_overload_fails_as_under_stock_numba(twice):
    code = """
        from numba.extending import register_jitable
        @register_jitable
        def odd(n): return False if n == 0 else even(n - 1)
        @njit
        def even(n): return True if n == 0 else odd(n - 1)
        try: print(even(4))
        except Exception as error: print(type(error).__name__)
    """
    twice(code, compiles=["even", "odd"])
