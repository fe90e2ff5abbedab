"""An entry of format 1, as commit 3deedcf wrote it for the main.py beside it, which prints 42."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import ROOT, config, write

from numbaconf.cache.storage.store import Address, Store

RELEASED = ROOT / "tests/data/released/3deedcf"


@pytest.fixture
def old_entry():
    shutil.copytree(RELEASED / "cache", "cache")
    write("cache_dir: cache")
    [path] = Path("cache").rglob("*.entry")
    return path


def test_it_is_never_loaded_even_from_where_a_new_entry_belongs(start, old_entry):
    old = old_entry.read_bytes()
    write((RELEASED / "main.py").read_text().replace("42", "43"), "main.py")
    first = start()
    assert (first.out, first.err, first.outcome("answer")) == ("43", "", "miss")
    assert old_entry.read_bytes() == old

    # With a good seal, so that only its format can give it away.
    [new] = set(Path("cache").rglob("*.entry")) - {old_entry}
    address = Address(new.parents[1].name, *new.stem.split("-"))
    header, _, payload = old.partition(b"\n")[2][32:].partition(b"\n")
    Store(Path("cache")).write(address, json.loads(header), payload, None)
    assert payload in new.read_bytes()
    second = start()
    assert (second.out, "hit" in second.outcomes) == ("43", False)


@pytest.mark.parametrize("command", ["prune", "clear"])
def test_it_is_counted_and_deleted(old_entry, command):
    os.utime(old_entry, (0, 0))
    assert json.loads(config("cache", "info", "--format", "json").stdout)["entries"] == 1
    assert config("cache", command, "--yes").exit_code == 0
    assert not old_entry.exists()
