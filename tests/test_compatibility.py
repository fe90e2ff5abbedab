"""What the last release offered still works, and the files that it wrote still open."""

import json

import pytest
from interface import interface
from support import ROOT, config

import numbaconf

RELEASED = ROOT / "tests/data/released"


def test_the_released_interface_is_all_still_there():
    then, now = json.loads((RELEASED / "interface.json").read_text()), interface()
    for part in ("commands", "rules"):
        assert set(then[part]) - set(now[part]) == set()
    for part in ("classes", "json"):
        for name, members in then[part].items():
            assert set(members) - set(now[part][name]) == set(), name

    for name, old in then["functions"].items():
        old = [each for each in old if not each[0].startswith("_")]
        kept, added = now["functions"][name][: len(old)], now["functions"][name][len(old) :]
        assert kept == old, name
        assert not any(is_required for _, _, is_required in added), name


@pytest.mark.parametrize("profile", ["ci", "cluster"])
def test_a_file_that_it_wrote_means_the_same(profile):
    chosen = ["--config", RELEASED / "config.yaml", "--profile", profile, "--numba", "0.68"]
    assert config("validate", "--strict", *chosen).exit_code == 0
    exported = json.loads(config("export", "--format", "json", *chosen).stdout)
    assert exported == json.loads((RELEASED / f"{profile}.json").read_text())


def test_a_dotenv_file_that_it_exported_means_the_same():
    exported = numbaconf.load(environ={"NUMBACONF_ENV_FILE": str(RELEASED / "ci.dotenv")})
    assert exported.settings == numbaconf.load(RELEASED / "config.yaml", profile="ci").settings
