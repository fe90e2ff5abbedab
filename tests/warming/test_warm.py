"""`config cache record` and `warm`. The oracle is a real run, in which nothing may compile."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    IS_WINDOWS,
    PYTHONS,
    ROOT,
    config,
    needs_modes,
    needs_signals,
    not_on_windows,
    run,
    thorough,
    write,
)

from numbaconf.cache.keys.explanation import what_keeps_out
from numbaconf.machine.cpu import probe_cpu
from numbaconf.warming.list_file import FILE_NAME, HEADER

ALL = "cache_dir: kept\ncache: {mode: all}\n"
ADD = "import numba\n@numba.njit\ndef add(x): return x + 1\n"
LIST = Path(FILE_NAME)


def record(*arguments, options=(), python=sys.executable):
    return run(python, "-m", "numbaconf", "cache", "record", *options, "--", python, *arguments)


def warm(*arguments, **environ):
    return config("cache", "warm", "-j1", *arguments, **environ)


def listing(*lines):
    write("\n".join([HEADER, *lines, ""]), FILE_NAME)


def lines(path=LIST):
    return [each for each in path.read_text().splitlines()[1:] if not each.startswith("path ")]


def without_compiling(*arguments, python=sys.executable, **environ):
    strict = {"NUMBACONF_CACHE_ON_MISS": "error", **environ}
    return run(python, *arguments, env=os.environ | strict).stdout


def only_warm_is_left(*arguments):
    """Empty the cache that the recorded run filled, and warm it."""
    shutil.rmtree("kept")
    done = warm(*arguments)
    assert done.exit_code == 0, done.output
    return done


def files_under(folder):
    return {
        path: (path.stat().st_mtime_ns, path.stat().st_size) for path in Path(folder).rglob("*")
    }


@pytest.fixture
def sample():
    write(ALL)
    shutil.copy(ROOT / "tests/data/signatures.py", ".")


def test_after_warm_the_recorded_run_compiles_nothing(sample):
    program = "-c", "import signatures; signatures.call_the_usual()"
    assert "is not listed" not in record(*program).stderr
    assert {
        "import signatures",
        "signatures:apply(Dispatcher(signatures:renamed), int64)",
        "signatures:literal(float64, Literal(3))",
        "signatures:scale(int64, omitted, unicode_type)",
    } <= {*lines()}
    assert lines() == sorted(lines())
    assert (
        "Compiled 12 functions; 0 already there; 0 lines failed" in only_warm_is_left("-j2").output
    )
    without_compiling(*program)


@thorough
@pytest.mark.parametrize("other", [each for each in PYTHONS if each not in ("cuda", "mlir")])
@pytest.mark.parametrize("is_upgrade", [True, False])
def test_every_kind_of_type_outlives_a_change_of_release(sample, other, is_upgrade):
    old, new = (PYTHONS[other], sys.executable)[:: 1 if is_upgrade else -1]
    program = """
        import numbaconf, signatures
        signatures.call_the_usual(), signatures.call_the_rest()
        print(*(each.name for each in numbaconf.compilations() if each.cache == "miss"))
    """
    told = record(write(program, "main.py"), python=old).stderr
    # The constructor of a StructRef is a closure of Numba's.
    assert re.findall(r"(\S+) is not listed", told) == ["StructRefProxy.__new__.<locals>.ctor"]
    shutil.rmtree("kept")
    # The helpers of Numba's typed containers are its own, and change with it.
    told = run(new, "-m", "numbaconf", "cache", "warm", "--prune").stderr
    assert all(name.startswith("_") for name in re.findall(r"dropped: (\S+)", told)), told
    assert {*run(new, "main.py").stdout.split()} <= {"ctor.<locals>.impl"}


def test_warm_leaves_no_machine_code_for_a_first_call_to_emit():
    write(ALL)
    write('import numba\n@numba.njit("i8(i8)")\ndef add(x): return x + 1\n', "lib.py")
    listing('path "."', "import lib")
    assert warm().exit_code == 0
    before = files_under("kept").keys()
    assert without_compiling("-c", "import lib; print(lib.add(1))") == "2\n"
    assert files_under("kept").keys() == before


@thorough
def test_a_callee_gets_the_options_of_the_caller_that_came_first_in_the_run():
    write(ALL)
    code = """
        from numba import njit
        @njit
        def shared(x): return 1 / x
        @njit
        def between(x): return shared(x)
        @njit(fastmath=True, error_model="numpy")
        def z_first(x): return shared(x)
        @njit
        def a_second(x): return between(x)
        @njit
        def b_third(x): return between(x)
        @njit
        def c_plain(x): return shared(x)
        @njit(fastmath=True)
        def d_fast(x): return shared(x)
    """
    write(code, "m.py")
    calls = "z_first(1.0), a_second(1.0), b_third(1.0), c_plain(1), d_fast(1)"
    first, second = (f"from m import *; {each}" for each in (calls, "b_third(1.0)"))
    record("-c", first), record("-c", second)
    assert lines() == [
        "m:a_second(float64) after m:z_first(float64)",
        "m:b_third(float64)",
        "m:b_third(float64) after m:z_first(float64)",
        "m:c_plain(int64)",
        "m:d_fast(int64) after m:c_plain(int64)",
        "m:z_first(float64)",
    ]
    only_warm_is_left()
    without_compiling("-c", first), without_compiling("-c", second)


SCRIPT = """
import multiprocessing, numba
from helper import add

@numba.njit
def own(x): return add(x) * 2

@numba.njit("int64(int64)")
def declared(x): return x

def work(x): return own(x)

if __name__ == "__main__":
    open("ran", "w").close()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(work, [1]))
"""


@thorough
def test_a_scripts_functions_are_compiled_without_its_main_code():
    write(ALL + "profiles: {fast: {opt: '1', modules: {__main__: {fastmath: true}}}}")
    write(ADD, "tools/helper.py")
    record(script := write(SCRIPT, "tools/my job.py"))
    assert lines() == ['"tools/my job.py":own(int64)', 'import "tools/my job.py"']
    os.remove("ran")
    only_warm_is_left("--profile", "fast")
    assert not Path("ran").exists()
    write(SCRIPT.replace("pool.apply(work, [1])", "work(1)"), script)  # A list outlives an edit.
    assert without_compiling(script, NUMBACONF_PROFILE="fast") == "4\n"


@thorough
def test_a_module_that_is_run_as_a_script():
    write(ALL), write(ADD, "pkg/helper.py")
    own = "import numba\nfrom .helper import add\n@numba.njit\ndef own(x): return add(x)\n"
    write(f"{own}if __name__ == '__main__': print(own(1), open('ran', 'x').close())", "pkg/tool.py")
    record("-m", "pkg.tool"), os.remove("ran")
    assert lines() == ['"-m pkg.tool":own(int64)']
    only_warm_is_left()
    assert without_compiling("-m", "pkg.tool") == "2 None\n"


def test_what_has_no_name_is_reported_and_the_commands_status_is_kept():
    code = """
        import numba, helper
        def make(): return numba.njit(lambda x: helper.add(x), fastmath=True)
        @numba.njit
        def unguarded(): return 1
        deep = 0
        for _ in range(40): deep = (deep,)
        make()(1), unguarded(), helper.twice(1), helper.take(deep)
        raise SystemExit(7)
    """
    write(code, "main.py")
    write(
        ADD + "@numba.njit\ndef twice(x): return add(add(x))\ntake = numba.njit(lambda x: 0)",
        "helper.py",
    )
    done = run(
        sys.executable, "-m", "numbaconf", "cache", "record", sys.executable, "main.py", check=False
    )
    assert (done.returncode, lines()) == (7, ["helper:twice(int64)"])
    assert "main.py:3: make.<locals>.<lambda> is not listed: " in done.stderr
    assert "main.py:4: unguarded is not listed: its script has no `if __name__" in done.stderr
    assert "nested more than 32 deep" in done.stderr
    assert "helper.py:4: twice may be compiled even after warm" in done.stderr


def test_lines_that_no_longer_fit_do_not_stop_the_rest_and_are_pruned():
    declared = "".join(f"{n} = numba.{n}(['i8(i8)'])(lambda x: x)\n" for n in ("njit", "vectorize"))
    write(ALL), write(ADD + declared + "def plain(x): open('ran', 'w')", "m.py")
    for name in ("unguarded.py", "pkg/__main__.py"):
        write("open('ran', 'w')", name)
    write("import absent_dependency", "needy.py")
    write("raise SystemExit('\\x1b[31mred')", "leaving.py")
    stale = {
        "m:gone(int64)": "m has no gone",
        "gone:f(int64)": "there is no module gone",
        '"gone.py":f()': "there is no script",
        '"unguarded.py":f()': "its script has no `if __name__",
        "import pkg.__main__": "would run its main code",
        "m:plain(int64)": "not a function that Numba compiles",
        "m:add(int64, int64)": "the function takes (x)",
        "m:njit(float64)": "declares its signatures",
        "m:vectorize(float64)": "declares its signatures",
        "m:add()": "no type for the parameter x",
        "m:add(none)": "Numba cannot compile it",
        "m:add(quaternion)": "not a type that is known here",
        'm:add(StructRef(m:plain, field("x", int64)))': "expected a StructRef",
        "m:add(m:plain)": "is not a type",
        "m:add(": "cannot be read",
    }
    kept = ["import leaving", "m:add(int64)", "needy:f()"]
    listing('path "."', *stale, kept[0], "m:add(int64) after m:gone(int64)", kept[2])
    done = warm()
    told = dict(re.findall(rf"{FILE_NAME}:(\d+): error: (.*)", done.output))
    for number, reason in enumerate(stale.values(), 3):
        assert reason in told[str(number)]
    assert done.exit_code == 1
    assert "Compiled 3 functions; 0 already there; 17 lines failed" in done.output
    assert r"SystemExit: \x1b[31mred" in done.output
    assert not Path("ran").exists()
    assert "3 already there; 2 lines failed" in warm("--prune").output
    assert lines() == kept


@needs_signals
def test_a_module_that_is_not_on_the_path_is_given_its_line_and_is_not_pruned():
    write(ALL), write("", "model.py"), write("", "src/lib/__init__.py")
    listing("import lib", "import model")
    told = warm("--prune").output
    assert 'model is not on the path; add the line `path "."` to the list' in told
    assert 'lib is not on the path; add the line `path "src"` to the list' in told
    listing('path "."', 'path "src"', *lines())
    assert (lines(), warm().exit_code) == (["import lib", "import model"], 0)


def test_a_worker_that_crashes_does_not_stop_the_rest():
    write(ALL), write("print('noise'); input()", "asks.py"), write(ADD, "m.py")
    write("import os; open('tries', 'a').write('x'); os.kill(os.getpid(), 9)", "dies.py")
    listing('path "."', "dies:f()", "dies:g()", "import asks", "m:add(int64)")
    done = warm("--prune")
    assert done.output.count("ended with status 9" if IS_WINDOWS else "died (Killed") == 2
    assert "EOFError" in done.output
    assert "Compiled 1 function; 0 already there; 3 lines failed" in done.output
    assert (Path("tries").read_text(), len(lines())) == ("x", 4)


@thorough
def test_a_worker_that_hangs_is_ended():
    write(ALL), write("import time; time.sleep(600)", "hangs.py"), write(ADD, "m.py")
    listing('path "."', "import hangs", "m:add(int64)")
    done = warm("--timeout", "12")
    assert "import hangs failed: it took over 12 s" in done.output
    assert "Compiled 1 function; 0 already there; 1 line failed" in done.output


def test_check_says_why_and_changes_nothing(tmp_path):
    write("cache: {mode: all}"), write(ADD, "m.py"), listing('path "."', "m:add(int64)")
    assert warm().exit_code == 0
    before = files_under(tmp_path / "XDG_CACHE_HOME") | files_under(tmp_path / "XDG_CONFIG_HOME")
    assert (done := warm("--check")).exit_code == 0, done.output
    write(ADD.replace("1", "2"), "m.py")
    done = warm("--check")
    assert done.exit_code == 1
    assert "m.py:2: add(int64) would be compiled: the code of m.add changed" in done.output
    assert before == {path: each for path, each in files_under(tmp_path).items() if path in before}
    assert len([*tmp_path.rglob("*.entry")]) == 1


@thorough
def test_the_user_is_told_the_line_that_makes_a_run_load_what_was_compiled():
    write(ADD + "@numba.njit(cache=True)\ndef asks(x): return x", "m.py")
    write("cache_dir: kept\nactivate: true")
    listing('path "."', "m:add(int64)", "m:asks(int64)")
    told = warm().stderr
    assert (
        "add has no cache=True, and will be loaded only after `config set cache.mode all`" in told
    )
    without_compiling("-c", "import m; m.asks(1)")
    config("set", "cache.mode", "all")
    without_compiling("-c", "import m; m.asks(1), m.add(1)")


def test_differences_are_given_in_a_users_words():
    cpu = "x86_64-unknown-linux-gnu", "znver3"
    pairs = {
        "the release of Python": (("cpython-311", (3, 11, 2)), ("cpython-312", (3, 12, 0))),
        "the release of numbaconf": (("0.3.0", "digest"), ("0.3.0", "another")),
        "the CPU": ((*cpu, "+avx2,-fma"), (*cpu, "+avx2,+fma")),
        "the setting OPT": ("_OptLevel(3)", "_OptLevel(2)"),
        "the release of Numba": ("0.68.1", "0.68.1"),
    }
    then, here = ({label: ascii(pair[n]) for label, pair in pairs.items()} for n in (0, 1))
    assert what_keeps_out(then, here, {"OPT": "opt"}) == [
        "Python 3.11.2, here 3.12.0",
        "numbaconf 0.3.0, here another build",
        "the CPU features -fma, here +fma",
        "opt 3, here 2",
    ]


def test_the_user_is_told_if_no_configuration_applies():
    listing()
    assert "does not use this cache" in warm().stderr
    assert (warm().exit_code, warm("--check").exit_code) == (0, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cache: {mode: numba}", "cache.mode is numba"),
        ("disable_jit: 1", "disable_jit is on"),
        ("cache_dir: file/below", "is not writable"),
    ],
)
def test_warm_refuses_where_nothing_could_be_kept(text, message):
    write(text), write("", "file"), listing("m:add(int64)")
    done = warm("--prune")
    assert (done.exit_code, message in done.output, lines()) == (1, True, ["m:add(int64)"])


@thorough
def test_an_entry_that_cannot_be_written_is_a_failure():
    write(ALL), write(ADD, "m.py"), listing('path "."', "m:add(int64)")
    write("In the way.", "kept/numbaconf/m")
    done = warm()
    assert (done.exit_code, "unwritable-cache" in done.output) == (1, True)


@needs_modes
def test_a_list_that_anyone_could_have_written_is_not_used(open_folder, monkeypatch):
    monkeypatch.chdir(open_folder)
    listing("import planted")
    LIST.chmod(0o666), open_folder.chmod(0o1777)
    assert "error[untrusted-path]" in warm().output


@thorough
def test_a_function_that_cannot_be_cached_is_reported():
    write(ALL), listing('path "."', "m:even(int64)")
    code = """
        from numba import njit
        @njit
        def even(n): return True if n == 0 else odd(n - 1)
        @njit
        def odd(n): return False if n == 0 else even(n - 1)
    """
    write(code, "m.py")
    done = warm()
    assert re.search(r"even\(int64\) is compiled on each start: it cannot be cached", done.output)
    assert (done.exit_code, warm("--check").exit_code) == (0, 1)


@thorough
def test_it_compiles_for_a_cpu_that_this_machine_lacks_and_info_says_so():
    if not (lacking := sorted(name for name, has in probe_cpu().features.items() if not has)):
        pytest.skip("this CPU has every feature")
    feature = "xop" if "xop" in lacking else lacking[0]
    write(ALL + f"profiles: {{node: {{cpu_name: generic, cpu_features: '+{feature}'}}}}")
    write(ADD, "m.py"), listing('path "."', "m:add(int64)")
    assert "Compiled 1 function" in warm("--profile", "node").output
    there = json.loads(config("cache", "info", "--profile", "node", "--format", "json").stdout)
    assert there["fit"] == {"entries": 1, "others": [], "error": None}
    here = config("cache", "info").stdout
    assert re.search(r"Fit here +0 of 1 compiled function\n +1 had the CPU generic, here \w+", here)


@thorough
def test_doctor_says_what_keeps_entries_out():
    write(ALL)
    for lie in ("", "numpy.__version__ = '2.0.1'"):
        run(sys.executable, "-c", f"import numba, numpy; {lie}\n{ADD}add(1)")
    report = config("doctor").stdout
    assert re.search(r"Fit here +1 of 2 compiled functions\n +1 had NumPy 2.0.1, here 2\.", report)
    report = json.loads(config("doctor", "--format", "json", NUMBA_BOUNDSCHECK="1").stdout)
    assert {"entries": 1, "differences": ["boundscheck unset, here 1"]} in report["cache_fit"][
        "others"
    ]


@thorough
@not_on_windows("pseudo-terminals")
def test_progress_shows_on_a_terminal():
    write(ALL), write(ADD, "m.py"), listing('path "."', "m:add(int64)")
    ours, theirs = os.openpty()
    subprocess.run([sys.executable, "-m", "numbaconf", "cache", "warm"], stderr=theirs, check=True)
    assert b"compiling: 1 of 1 line\r\033[K" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)


def test_a_packages_list_cannot_name_a_script_or_a_folder(monkeypatch):
    write(ALL), write("", "site/lib/__init__.py")
    write("open('ran', 'w')\nif __name__ == '__main__': pass", "site/lib/job.py")
    write(f'{HEADER}\npath "."\nimport "job.py"\nimport job', f"site/lib/{FILE_NAME}")
    monkeypatch.syspath_prepend("site")
    told = warm("lib").output
    assert "2 lines failed" in told
    assert "there is no module job" in told
    assert not Path("ran").exists()
    assert "ships no" in warm("json").output
    assert "is installed" in warm("absent.inner").output


@thorough
def test_the_example_package_ships_its_list_in_its_wheel(monkeypatch):
    write(ALL)
    shutil.copytree(ROOT / "examples/shipped", "source")
    shipped = Path("source/smoothing", FILE_NAME)
    committed = shipped.read_text()
    shipped.unlink()
    record("source/usage.py", options=["--package", "source/smoothing"])
    assert shipped.read_text() == committed
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source")
    run(sys.executable, "-m", "zipfile", "-e", *Path().glob("*.whl"), "site")
    shutil.copy("source/usage.py", "."), shutil.rmtree("source"), shutil.rmtree("kept")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    run(sys.executable, "-m", "numbaconf", "cache", "warm", "smoothing")
    without_compiling("usage.py")
