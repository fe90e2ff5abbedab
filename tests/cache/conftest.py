import itertools
import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from platformdirs import user_cache_path
from support import PYTHONS, STOCK, write

IMPORTS = "import collections, enum, os, numba, numbaconf, numpy as np; from numba import njit\n"


class Run(NamedTuple):
    out: str
    err: str
    lookups: list

    def outcome(self, name):
        """What last became of a function."""
        return [outcome for each, outcome, _ in self.lookups if each == name][-1]

    def reason(self, name):
        return [reason for each, _, reason in self.lookups if each == name][-1]

    @property
    def outcomes(self):
        return {outcome for _, outcome, _ in self.lookups}


@contextmanager
def starting(python, script, folder):
    with subprocess.Popen(
        [python, Path(__file__).with_name(script)],
        cwd=folder,
        env={name: text for name, text in os.environ.items() if not name.startswith("NUMBA")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process


@pytest.fixture(scope="session")
def starter(tmp_path_factory):
    python = os.environ.get("TEST_CACHE_PYTHON", sys.executable)
    with starting(python, "starter.py", tmp_path_factory.mktemp("starter")) as process:
        yield process


@pytest.fixture(scope="session")
def kernel_starter(tmp_path_factory):
    if not (python := os.environ.get("TEST_KERNEL_PYTHON") or PYTHONS.get("cuda")):
        pytest.skip("needs numba-cuda, which scripts/test.py installs")
    with starting(python, "kernel_starter.py", tmp_path_factory.mktemp("starter")) as process:
        yield process


@pytest.fixture
def start(starter, tmp_path):
    """Run main.py, after writing any code that is given to it, and tell what the cache did."""
    reports = (tmp_path / f"report-{number}" for number in itertools.count())

    def start(code=None, mode="all", early=True, status=0, **variables):
        if code:
            write(IMPORTS + textwrap.dedent(code), "main.py")
        environ, report = {**os.environ, **variables}, next(reports)
        if mode == STOCK:
            environ, early = environ | {"NUMBA_CACHE_DIR": f"{report}.cache"}, False
        elif mode:
            environ = {"NUMBACONF_CACHE_MODE": mode} | environ
        request = {"script": "main.py", "directory": os.getcwd(), "report": str(report)}
        print(json.dumps({**request, "environ": environ, "early": early}), file=starter.stdin)
        starter.stdin.flush()
        ended = int(starter.stdout.readline())
        out, err, lookups = (Path(f"{report}.{end}").read_text() for end in Run._fields)
        assert ended == status, (out + err)[-2000:]
        return Run(out.strip(), err, [json.loads(line) for line in lookups.splitlines()])

    return start


@pytest.fixture
def twice(start):
    """Check that a program prints the same with stock Numba, cold and warm. Returns the warm run.

    All of that run must hit, but for the functions that `compiles` names.
    """

    def twice(code, compiles=(), **options):
        stock = start(code, **{**options, "mode": STOCK})
        cold, warm = start(**options), start(**options)
        assert stock.out
        assert (cold.out, cold.err) == (warm.out, warm.err) == (stock.out, stock.err)
        compiled = {name for name, outcome, _ in warm.lookups if outcome != "hit"}
        assert (bool(warm.lookups), compiled) == (True, {*compiles}), warm.lookups
        return warm

    return twice


@pytest.fixture
def store(project):
    """Where entries are when there is no cache_dir."""
    return user_cache_path("numbaconf", appauthor=False) / "compiled"
