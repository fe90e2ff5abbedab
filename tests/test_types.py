"""Type checkers accept what runs, and refuse what would fail."""

import re
import sys

import pytest
from support import ROOT, python, run, thorough

PROGRAM = ROOT / "tests/data/typed_program.py"


@thorough
@pytest.mark.parametrize(
    "command",
    [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]],
    ids=lambda command: command[0],
)
def test_a_checker_reports_just_the_wrong_lines(command):
    pytest.importorskip(command[0])
    report = run(sys.executable, "-m", *command, PROGRAM, check=False).stdout
    reported = set(map(int, re.findall(r"typed_program\.py:(\d+):.*error", report)))
    lines = enumerate(PROGRAM.read_text().splitlines(), 1)
    assert reported == {number for number, line in lines if line.endswith("# wrong")}, report


def test_the_types_cost_nothing_at_run_time():
    code = """
        import sys, numbaconf
        with numbaconf.override(opt=1):
            print("pydantic" in sys.modules)
        numbaconf.Settings()
        print("numbaconf.schema.keywords" in sys.modules)
        """
    assert python(code).stdout.split() == ["False", "False"]
