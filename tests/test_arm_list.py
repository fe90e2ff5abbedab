"""The short list for Arm, which pytest would refuse whole for one name that has gone."""

import pytest
from support import ROOT
from systems import Arm


@pytest.mark.parametrize("listed", Arm.tests)
def test_it_names_tests_that_exist(listed):
    file, _, name = listed.partition("::")
    assert (f"def {name}(" if name else "def test_") in (ROOT / file).read_text(encoding="utf-8")
