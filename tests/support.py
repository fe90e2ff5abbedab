"""Helpers that the tests share."""

import json
import os
import platform
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FILE = ".numba_config.yaml"
STOCK = "stock"  # A mode for the cache's tests: a process that has none of our hooks.

# scripts/test.py installs the other releases, and names their interpreters here.
_OTHERS = filter(None, os.environ.get("TEST_NUMBA_PYTHONS", "").split(os.pathsep))
PYTHONS = {"newest": sys.executable} | dict(each.split("=", 1) for each in _OTHERS)

MLIR = os.environ.get("TEST_MLIR_PYTHON")  # One with numba-cuda-mlir, and no Numba.

IS_THOROUGH = bool(os.environ.get("TEST_THOROUGH"))
thorough = pytest.mark.skipif(not IS_THOROUGH, reason="slow; scripts/test.py --thorough runs it")

IS_WINDOWS = sys.platform == "win32"
OPENMP = {"win32": "vcomp140", "darwin": "libomp.dylib"}.get(sys.platform, "libgomp.so.1")
IS_WINE = IS_WINDOWS and "WINECONFIGDIR" in os.environ


def not_on_windows(reason):
    """Skip a test of something that Windows does not have."""
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {reason}")


def only_on(system, reason):
    return pytest.mark.skipif(sys.platform != system, reason=f"only {system} has {reason}")


needs_access_times = pytest.mark.skipif(IS_WINE, reason="Wine cannot set the time of access")
needs_pips_tbb = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="the tests install TBB only on x86 Linux",
)
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
needs_fork = not_on_windows("fork")
needs_sh = not_on_windows("POSIX shell")
needs_signals = not_on_windows("POSIX signals")
needs_modes = not_on_windows("POSIX owners and modes")
needs_fifos = not_on_windows("FIFOs")
needs_to_delete_cwd = not_on_windows("way to delete the working directory")
needs_links = not_on_windows("symbolic links for an ordinary user")


def write(text, name=FILE):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return path


def config(*arguments, **environ):
    """Run the command in this process."""
    from click.testing import CliRunner

    from numbaconf.cli import main

    return CliRunner().invoke(main, list(map(str, arguments)), env=environ, catch_exceptions=False)


def findings(*arguments, **environ):
    """Those of `config validate`, with the same slashes in their paths on every system."""
    report = json.loads(config("validate", "--format", "json", *arguments, **environ).stdout)
    return [
        each | {"path": each["path"] and each["path"].replace(os.sep, "/")}
        for each in report["findings"]
    ]


def rules_in(*arguments, **environ):
    return [each["rule"] for each in findings(*arguments, **environ)]


def run(*command, check=True, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=300, **options
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def python(code, *arguments, **options):
    return run(sys.executable, "-c", textwrap.dedent(code), *arguments, **options)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def in_new_process(function, pythons=("newest",)):
    """Run a test's body in an interpreter of its own, since Numba's state cannot be reset."""
    file, name = Path(function.__code__.co_filename), function.__name__
    module, folders = file.stem, [str(file.parent), str(ROOT / "tests")]
    code = f"import sys; sys.path += {folders!r}\n"
    code += f"import {module}; {module}.{name}.body()"

    @pytest.mark.parametrize("release", pythons)
    def test(release):
        python = MLIR if release == "mlir" else PYTHONS[release]
        run(python or pytest.skip("needs TEST_MLIR_PYTHON"), "-c", code)

    test.body = function
    return test


def on_each_release(function):
    return in_new_process(function, list(PYTHONS))


def release():
    import numba

    return numba.version_info.short


def checks_bounds(**options):
    """Whether a function compiled now raises on an index past the end."""
    import numba
    import numpy as np

    try:
        numba.njit(lambda values: values[2], **options)(np.arange(3)[:2])
    except IndexError:
        return True
    return False


def interrupt():
    raise KeyboardInterrupt


class at_step:
    """Inside the block, run an action once, as a signal handler would, at the n-th call."""

    def __init__(self, step, action):
        self.left, self.action, self.has_acted = step, action, False

    def __enter__(self):
        sys.setprofile(self.count)

    def __exit__(self, *exception):
        sys.setprofile(None)

    def count(self, frame, event, argument):
        # No code can guard the very entry of its own __exit__.
        is_guardable = event == "c_return" or frame.f_code.co_name != "__exit__"
        if event in ("call", "c_return") and is_guardable and frame.f_globals is not globals():
            self.left -= 1
            if self.left < 0 and not self.has_acted:
                self.has_acted = True
                self.action()
