"""However odd its surroundings, `import numba` works; and who asks for nothing sees nothing."""

import copy
import json
import os
import pickle
import re
import shutil
import sys
import sysconfig
from importlib.machinery import PathFinder

import pytest
from support import FILE, IS_THOROUGH, ROOT, python, run, thorough, write

from numbaconf import startup
from numbaconf.runtime.first_look import may_ask, may_harm_numba
from numbaconf.schema.registry import ACTIVATING_KEYS

NOBODY = 54321  # Has no entry in passwd.
STATE = """
import gc, json, logging, os, sys, threading, warnings
sys.modules["coverage"] = None  # Numba would import it, and it needs a working directory.
exec(sys.argv[1])
import numba
print(json.dumps({
    "config": {name: repr(each) for name, each in vars(numba.config).items() if name.isupper()},
    "names in config": sorted(vars(numba.config)),
    "environ": dict(os.environ),
    "loader": type(numba.__spec__.loader).__name__,
    "warnings": repr(warnings.filters),
    "loggers": sorted(logging.root.manager.loggerDict),
    "rest": [gc.isenabled(), gc.get_threshold(), threading.active_count()],
    "modules": sorted(name for name in sys.modules if name.startswith("numbaconf")),
}))
"""
# Options for Python, changes to the environment, and what the program does first.
PLACES = {
    "no home or passwd entry, and nothing writable": ([], {"HOME": None}, ""),
    "a closed home": ([], {"HOME": "{top}/closed"}, ""),
    "a deleted working directory": ([], {}, "os.chdir('../mine'); os.rmdir('../mine')"),
    "a closed working directory": ([], {}, "os.chdir('../mine'); os.chmod('.', 0)"),
    "a closed folder above": ([], {}, "os.chmod('../..', 0)"),
    "-E": (["-E"], {}, ""),
    "-I, and warnings as errors": (["-I", "-W", "error"], {}, ""),
    "several at once": (["-I", "-W", "error"], {"HOME": None}, "os.chmod('../..', 0)"),
}
TRIED = PLACES if IS_THOROUGH else ["several at once"]


@pytest.fixture(scope="module")
def pythons(open_folder):
    """Two environments that anyone can run, with the hook and without it."""
    if os.name != "posix" or os.geteuid() != 0:
        pytest.skip("only root can run a program as another user")
    packages = sysconfig.get_path("purelib")
    hook = (ROOT / "src/numbaconf.pth").read_text()
    name = f"python3.{sys.version_info.minor}"
    for base in filter(None, [sys.executable, shutil.which(name, path=os.defpath)]):
        found = {}
        for kind, lines in (("stock", ""), ("ours", f"{ROOT / 'src'}\n{hook}")):
            folder = open_folder / kind
            run(base, "-m", "venv", "--clear", "--without-pip", folder)
            write(f"{packages}\n{lines}", next(folder.glob("lib/*/site-packages")) / "lent.pth")
            found[kind] = folder / "bin/python"
        try:
            command = [found["ours"], "-c", "import yaml, numbaconf"]
            if not run(*command, check=False, cwd="/", user=NOBODY).returncode:
                return found
        except PermissionError:
            continue
    pytest.skip("other users can run neither this Python nor the system's")


def start(interpreter, place, text, open_folder):
    """Run as a user who owns nothing but the folder above the project, and one folder in it."""
    options, changes, prelude = PLACES[place]
    top = open_folder / "top"
    shutil.rmtree(top, ignore_errors=True)
    for folder in ("repo/.git", "repo/sub", "repo/mine", "closed", "home"):
        (top / folder).mkdir(parents=True)
    write(text, top / "repo" / FILE)
    (top / "closed").chmod(0o700)
    for path in (top, top / "repo/mine", *[top / "repo"] * ("rmdir" in prelude)):
        os.chown(path, NOBODY, NOBODY)
    environ = {"PATH": os.defpath, "HOME": "{top}/home"} | changes
    return run(
        *(interpreter, *options, "-c", STATE, prelude),
        env={name: value.format(top=top) for name, value in environ.items() if value},
        cwd=top / "repo/sub",
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
    )


@pytest.mark.parametrize("place", TRIED)
def test_who_asks_for_nothing_gets_stock_numba(pythons, open_folder, place):
    text = "# cache: {mode: all}\nnum_threads: 1\ncache_dir: .cache\nprofiles: {ci: {opt: 1}}"
    stock, ours = (start(pythons[kind], place, text, open_folder) for kind in ("stock", "ours"))
    state = json.loads(ours.stdout)
    assert "numbaconf.findings" not in state["modules"]  # Nor, then, anything that is slow to load.
    assert (state | {"modules": []}, ours.stderr) == (json.loads(stock.stdout), stock.stderr)


@pytest.mark.parametrize("place", dict.fromkeys([*TRIED, "a closed home"]))
def test_the_projects_file_applies_wherever_it_can_be_read(pythons, open_folder, place):
    text = "activate: true\nopt: 1"  # The unquoted 1 draws a warning.
    done = start(pythons["ours"], place, text, open_folder)
    can_be_read = "deleted" not in place
    assert ("1" in json.loads(done.stdout)["config"]["OPT"]) == can_be_read
    assert (done.stderr.count("]: "), "misread-value" in done.stderr) == (can_be_read, can_be_read)
    assert "failed" not in done.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((f"{key}: x", True) for key in ("activate", "extends", "when", *ACTIVATING_KEYS)),
        ('{"Threads" : {"total": 1}}', True),
        ("profiles:\n  ci:\n    cache:\n      mode: all", True),
        ("# a comment\ractivate: true\r", True),
        ("activate: false\ncache: {mode: all}", False),
        ("  # cache: {mode: all}\nnum_threads: 1\ncache_dir: cache\ndebug_cache: 1", False),
    ],
)
def test_the_first_look_misses_nothing_that_asks(text, expected):
    assert may_ask(str(write(text.encode()))) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("word", "not a mapping"),
        ("opt: '1'".encode("utf-16"), "UTF-16"),
        pytest.param("opt: '1'\n2: 3", "does not read this key as text", marks=thorough),
        pytest.param("opt: [", "not valid YAML", marks=thorough),
    ],
)
def test_a_file_that_would_stop_numba_is_named_and_left_out(text, cause):
    write(text)
    done = run(sys.executable, "-W", "error", "-c", "import numba; print(+numba.config.OPT)")
    [message] = done.stderr.splitlines()
    assert done.stdout == "3\n"
    assert FILE in message
    assert cause in message


def test_an_ordinary_file_beside_numba_needs_no_more_than_the_first_look():
    assert not may_harm_numba()
    for text in ("", "# Nothing yet.", "opt: 2\nunknown: [1]"):
        write(text)
        assert not may_harm_numba()


def test_a_heading_with_its_first_settings_value_is_told():
    write("threads: 1\ncache: all")
    done = python("import os, numba; print([n for n in os.environ if n.startswith('NUMBA')])")
    assert done.stdout == "[]\n"
    assert "write threads: {total: 1}" in done.stderr
    assert "write cache: {mode: all}" in done.stderr


def test_numbas_spec_copies_pickles_and_compares_as_without_us():
    stock, hook = PathFinder.find_spec("numba"), startup.ImportHook()
    hook.before_import("numba", print)
    try:
        ours = hook.find_spec("numba", None)
    finally:
        sys.meta_path.remove(hook)
    assert type(ours.loader) is not type(stock.loader)
    assert isinstance(ours.loader, type(stock.loader))
    assert ours == stock == copy.deepcopy(ours) == pickle.loads(pickle.dumps(ours))
    assert pickle.dumps(ours) == pickle.dumps(stock)


def test_every_python_that_we_list_runs_the_pth_file():
    """From 3.18 on it is ignored (PEP 829), and only a .start file can call the hook."""
    minors = re.findall(r'Python :: 3\.(\d+)"', (ROOT / "pyproject.toml").read_text())
    assert max(map(int, minors)) < 18
