"""What each release offered still works, and the files that it wrote still open.

Each folder in data/released is named for a released commit, and holds what that commit wrote.
"""

import json
import re

import pytest
from interface import interface
from support import IS_WINDOWS, ROOT, config, rules_in, write

import numbaconf
from numbaconf.checks.retired import RETIRED_RULES, RETIRED_SETTINGS

RELEASED = ROOT / "tests/data/released"
RELEASES = ["1cbbc96", "3deedcf"]
each_release = pytest.mark.parametrize("release", RELEASES)


def portable(variables):
    """Windows gives a rooted path a drive, and its own slashes."""
    path = variables["NUMBA_CACHE_DIR"]
    path = path.replace("\\", "/").rpartition(":")[2] if IS_WINDOWS else path
    return variables | {"NUMBA_CACHE_DIR": path}


def test_the_released_interfaces_are_all_still_there():
    now = interface()
    for file in (RELEASED / release / "interface.json" for release in RELEASES):
        then = json.loads(file.read_text())
        for part in ("commands", "rules"):
            assert set(then[part]) - set(now[part]) <= RETIRED_RULES.keys(), file
        for part in ("classes", "json"):
            for name, members in then[part].items():
                gone = set(members) - set(now[part][name])
                assert gone <= RETIRED_SETTINGS.keys(), (file, name)

        for name, old in then["functions"].items():
            old = [each for each in old if not each[0].startswith("_")]
            kept, added = now["functions"][name][: len(old)], now["functions"][name][len(old) :]
            assert kept == old, (file, name)
            assert not any(is_required for _, _, is_required in added), (file, name)


@each_release
@pytest.mark.parametrize("profile", ["ci", "cluster"])
def test_a_file_that_it_wrote_means_the_same(release, profile):
    folder = RELEASED / release
    chosen = ["--config", folder / "config.yaml", "--profile", profile, "--numba", "0.68"]
    assert set(rules_in(*chosen)) <= {"retired-name"}
    exported = json.loads(config("export", "--format", "json", *chosen).stdout)
    now, then = portable(exported), json.loads((folder / f"{profile}.json").read_text())
    # Numba's own cache is now always isolated, in the folder that asking for that once gave.
    if not then.pop("NUMBACONF_ISOLATE_CACHE", None):
        then["NUMBA_CACHE_DIR"] += re.search("/isolated-.*", now["NUMBA_CACHE_DIR"])[0]
    assert now == then


@each_release
@pytest.mark.filterwarnings("ignore:warning.retired-name")
def test_a_dotenv_file_that_it_exported_means_the_same(release):
    folder = RELEASED / release
    exported = numbaconf.load(environ={"NUMBACONF_ENV_FILE": str(folder / "ci.dotenv")})
    assert exported.settings == numbaconf.load(folder / "config.yaml", profile="ci").settings


@pytest.mark.parametrize("name", ["machine-v1.json", "3deedcf/machine.json"])
def test_a_machine_that_it_described_still_judges_a_file(name):
    write("num_threads: 1")
    assert rules_in("--machine", RELEASED / name) == []
    write("num_threads: 999")
    assert rules_in("--machine", RELEASED / name) == ["too-many-threads"]
