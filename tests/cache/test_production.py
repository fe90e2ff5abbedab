"""Layers that are only read, a miss as an error, and the record of what was compiled."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import config, run, write

FUNCTIONS = """
    @njit
    def g(x): return x + 1
    @njit
    def f(x): return g(x) * 2
"""


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


class TestLayers:
    @pytest.fixture
    def layers(self, start):
        """Two, filled apart. Each has its own build of `g`, and only the second has `f`."""
        start(FUNCTIONS + "    g(1)", NUMBA_CACHE_DIR="image")
        start(FUNCTIONS + "    f(1)", NUMBA_CACHE_DIR="lab")
        for path in Path().rglob("*.entry"):
            os.utime(path, (0, 0))
        write("cache_dir: own\ncache: {mode: all, read_from: [gone, image, lab], max_size: 1 MB}")
        return lambda: [state_of(Path(name)) for name in ("image", "lab")]

    def test_they_serve_and_are_never_changed(self, start, layers):
        before = layers()
        run = start(FUNCTIONS + "    print(f(1), f(1.0))")
        assert (run.out, run.err) == ("4 4.0", "")
        assert [outcome for _, outcome, _ in run.lookups] == ["hit", "hit", "miss", "miss"]
        assert len(list(Path("own").rglob("*.entry"))) == 2
        for command in (["prune", "--older-than", "0"], ["clear"], ["clear", "."]):
            config("cache", *command, "--yes")
        assert layers() == before
        assert not list(Path("own").rglob("*.entry"))

    def test_info_and_doctor_show_them(self, layers):
        report = json.loads(config("cache", "info", "--format", "json").stdout)
        rows = [(each["exists"], each["entries"]) for each in report["layers"]]
        assert rows == [(False, 0), (True, 1), (True, 2)]
        assert "is missing" in config("cache", "info").stdout
        assert config("doctor").stdout.count("read_from: ") == 3

    @pytest.mark.skipif(os.name != "posix", reason="needs modes")
    def test_one_that_anyone_may_write_to_is_not_used(self, start, layers):
        Path("lab/numbaconf").chmod(0o777)
        run = start(FUNCTIONS + "    f(1)")
        assert (run.outcome("g"), run.outcome("f")) == ("hit", "miss")
        assert "anyone may write" in run.err
        [found] = json.loads(config("doctor", "--format", "json").stdout)["findings"]
        assert "nothing is loaded from" in found["message"]


class TestOnMiss:
    SERVICE = """
    f(1)
    with numbaconf.override(cache={"on_miss": "error"}):
        print(f(2))
        try:
            f(1.0)
        except numbaconf.CacheMissError as error:
            print(error.finding.line, error.finding.message, f.signatures == g.signatures)
    print(f(1.0))
    """

    def test_error_forbids_what_was_not_warmed_up(self, start):
        assert start(FUNCTIONS + self.SERVICE).out.splitlines() == [
            "6",
            "5 f(float64) is about to be compiled: the signature (float64) is new True",
            "4.0",
        ]
        assert start(FUNCTIONS + "    f(1.0)", NUMBACONF_CACHE_ON_MISS="error").outcomes == {"hit"}

    def test_a_changed_callee_is_the_one_that_is_named(self, start):
        start(FUNCTIONS + "    f(1)")
        edited = FUNCTIONS.replace("+ 1", "+ 2") + "    f(1)"
        run = start(edited, status=1, NUMBACONF_CACHE_ON_MISS="error")
        assert "g(int64) is about to be compiled: the code of __main__.g changed" in run.err

    @pytest.mark.parametrize("mode", ["all", "off", None])
    def test_warn_names_each_and_goes_on(self, start, mode):
        run = start(FUNCTIONS + "    print(f(1))", mode, NUMBACONF_CACHE_ON_MISS="warn")
        assert (run.out, run.err.count("[unexpected-compile]")) == ("4", 2)
        assert "main.py:5" in run.err

    def test_an_attempt_that_numba_abandons_is_no_miss_unless_it_now_compiles(self, start):
        code = """
            def g(n): ...
            @numba.extending.overload(g, prefer_literal=True)
            def _(n):
                is_plain = os.environ["LITERAL"] == "0" or isinstance(n, numba.types.Literal)
                return (lambda n: n) if is_plain else (lambda n: numba.literally(n))
            print(njit(lambda n: g(n))(3))
        """
        start(code, LITERAL="1")
        assert start(LITERAL="1", NUMBACONF_CACHE_ON_MISS="error").out == "3"
        run = start(LITERAL="0", NUMBACONF_CACHE_ON_MISS="warn")
        assert "did not compile when it was last tried" in run.err

    def test_a_skipped_module_and_numbas_library_are_exempt(self, start):
        write("cache: {skip: [__main__], on_miss: error}")
        assert start("print(njit(lambda n: np.ones(n).sum())(2))").out == "2.0"

    def test_a_skipped_jitclass_is_exempt_with_all_that_numba_writes_for_it(self, start):
        write("cache: {skip: [__main__], on_miss: error}")
        code = """
            @numba.experimental.jitclass([("a", numba.int64)])
            class C:
                def __init__(self): self.a = 1
                def get(self): return self.a
            c = C()
            c.a += 1
            print(c.get())
        """
        assert start(code).out == "2"

    @pytest.mark.parametrize("mode", ["off", "requested"])
    def test_warming_alone_is_not_advised_where_nothing_is_stored(self, start, mode):
        run = start(FUNCTIONS + "    g(1)", mode, status=1, NUMBACONF_CACHE_ON_MISS="error")
        assert "write cache: {mode: all}, and warm the cache; or list __main__ in" in run.err

    def test_nor_for_code_that_the_warm_up_of_a_layer_could_not_store(self, start):
        code = "A = np.ones(1).view(type('Odd', (np.ndarray,), {}))\nnjit(lambda: A[0])()"
        start(code, NUMBA_CACHE_DIR="image")
        run = start(status=1, NUMBACONF_CACHE_READ_FROM="image", NUMBACONF_CACHE_ON_MISS="error")
        assert "the global A holds a Odd" in run.err
        assert ("pass it as an argument" in run.err, "warm" in run.err) == (True, False)


def test_compilations_and_the_log(start):
    code = """
    import logging, sys
    logging.getLogger("numbaconf.cache").addHandler(logging.StreamHandler(sys.stderr))
    logging.getLogger("numbaconf.cache").setLevel("INFO")
    f(1), njit(lambda: 1)()
    done = numbaconf.compilations()
    print([(each.name, each.line, each.signature, each.cache, each.seconds > 0) for each in done])
    print(done._repr_html_().count("<tr>"), "<lambda>" in done._repr_html_())
    """
    start(FUNCTIONS + "    g(1)")
    run = start(FUNCTIONS + code)
    rows = [("g", 3, "(int64)", "hit", True), ("f", 5, "(int64)", "miss", True)]
    assert run.out.splitlines() == [str([*rows, ("<lambda>", 11, "()", "miss", True)]), "4 False"]
    loaded, compiled, _ = run.err.splitlines()
    assert loaded.startswith("loaded g(int64) in 0.")
    assert compiled.endswith("main.py:5): it is compiled for the first time")


def test_pytest_ends_with_a_line_that_counts_its_workers():
    write("activate: true\ncache: {mode: all}")
    test = "import numba\ndef test_{0}():\n    assert numba.njit(lambda: {0})() == {0}\n"
    write(test.format(1) + test.format(2), "test_it.py")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
    cold = run(*command, "-v", "-n", "2").stdout
    assert "numbaconf: 0 cache hits, 2 misses" in cold
    assert cold.count("numbaconf: compiled test_") == 2
    warm = run(*command, "-q").stdout
    assert ("numbaconf: 2 cache hits, 0 misses" in warm, warm.count("numbaconf:")) == (True, 1)
