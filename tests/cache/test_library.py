"""Under `all`, Numba's own library is cached too, so that an edit recompiles only what changed."""

import json

from support import STOCK, config, write

COUNTING = """
    from numba.core import event
    with event.install_recorder("numba:compile") as recorder:
        print(njit({options})(lambda a: {body})(np.arange(4.0)))
    print(len(recorder.buffer) // 2)
"""


def test_an_edit_compiles_one_function(start):
    first = start(COUNTING.format(options="", body="np.cumsum(a).max() + 1")).out.split()
    edited = start(COUNTING.format(options="", body="np.cumsum(a).max() + 2"))
    assert int(first[1]) > 2
    assert edited.out.split() == ["8.0", "1"]
    assert len(edited.lookups) == 1  # The library is not among the user's functions.
    report = json.loads(config("cache", "info", "--format", "json").stdout)
    assert [(each["name"], each["entries"]) for each in report["packages"]] == [("__main__", 2)]
    assert report["library"]["entries"] == report["entries"] - 2 > 0


def test_it_is_left_alone_unless_all_is_asked_for(start, store):
    code = COUNTING.format(options="cache=True", body="np.cumsum(a).max()")
    start(code, "requested")
    write("cache: {skip: [numba]}")
    assert start(code, "all").outcomes == {"hit"}
    start(code.replace("max", "min"), "all")
    assert not (store / "numba").exists()


def test_a_body_is_kept_apart_for_each_set_of_inherited_options(start):
    nansum = "A = np.array([1, np.nan])\nprint(njit({})(lambda a: np.nansum(a) + {})(A))"
    start(nansum.format("fastmath=True", 1))
    assert start(nansum.format("", 2)).out == "3.0"
    mean = "try: print(njit({})(lambda a: np.mean(a) + {})(np.ones(0)))\nexcept Exception: print(0)"
    start(mean.format("error_model='numpy'", 1))
    assert start(mean.format("", 2)).out == start(mode=STOCK).out


def test_hashes_and_random_state_are_this_processs(start):
    code = """
        @njit
        def f(text):
            np.random.seed({})
            return hash(text), np.random.randint(1000)
        print(f("a") == (hash("a"), np.random.RandomState({}).randint(1000)))
    """
    assert [start(code.format(seed, seed)).out for seed in (1, 2)] == ["True", "True"]


def test_a_loaded_body_is_inlined_as_a_fresh_one_is(start):
    code = """
        import re
        f = njit(lambda a: np.sum(a) * {})
        f(np.ones(3))
        (text,) = f.inspect_llvm().values()
        print(len(re.findall(r"call .*@_ZN5numba", text)), text.count(" fadd "))
    """
    start(code.format(2))
    assert start(code.format(3)).out == start(mode=STOCK).out


def test_a_body_compiled_under_other_settings_is_not_passed_off(start):
    run = start("""
        njit(lambda a: -np.cumsum(a)[0])(np.ones(1))
        os.environ["NUMBA_BOUNDSCHECK"] = "1"  # With no reload, so that the body keeps its code.
        njit(lambda a: np.cumsum(a)[0])(np.ones(1))
    """)
    assert "compiled under other settings" in run.reason("<lambda>")


def test_a_function_of_numbas_that_kept_its_first_callers_options_is_not_passed_off(start):
    run = start("""
        from numba.typed.typedlist import _length
        items = numba.typed.List.empty_list(numba.int8)
        njit(lambda items: _length(items), fastmath=True)(items)
        njit(lambda items: +_length(items))(items)
    """)
    assert "kept the options of an earlier caller" in run.reason("<lambda>")
