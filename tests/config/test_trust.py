"""What a stranger has put in a shared folder is not used; what a colleague or root put there is."""

import os
import sys
from pathlib import Path

import pytest
from support import FILE, config, findings, python, rules_in, run, thorough, write

from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources, user_file_path

pytestmark = pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="only root can give a file to another user"
)

ROOT, ME, COLLEAGUE, STRANGER, LAB = 0, 4001, 4002, 4003, 4100
SETTINGS = "activate: true\nopt: '1'"
LEVEL = "import numba; print(+numba.config.OPT)"


def make(path, owner, mode=None, group=None, text=None):
    """A folder, or a file if it has text."""
    if text is None:
        os.mkdir(path)
    else:
        write(text, path)
    os.chown(path, owner, owner if group is None else group)
    os.chmod(path, mode or (0o755 if text is None else 0o644))
    return Path(os.path.abspath(path))


def link(path, target, owner):
    os.symlink(target, path)
    os.lchown(path, owner, owner)


def become(monkeypatch, user):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    monkeypatch.setattr(os, "getegid", lambda: user)
    monkeypatch.setattr(os, "getgroups", lambda: [LAB])


def here():
    loaded = resolve(Sources.gather(os.environ))
    return loaded.values["NUMBA_OPT"], [each.rule for each in loaded.findings]


APPLIES, REFUSED = (1, []), (3, ["untrusted-path"])


@pytest.fixture
def planted(monkeypatch):
    """A shared folder with a stranger's file and .git, and a working directory below it."""
    shared = make("shared", ROOT, 0o1777)
    make(shared / ".git", STRANGER)
    monkeypatch.chdir(make(shared / "work", ROOT))
    return make(shared / FILE, STRANGER, text=SETTINGS)


SHARED = (ROOT, 0o1777)
LAYOUTS = {  # Who runs; then each folder on the way, and the file, as owner, mode and group.
    "my own, in a shared folder": (ME, [SHARED, (ME,)], APPLIES),
    "an image that root built": (ME, [(ROOT,), (ROOT,)], APPLIES),
    "the same after chmod -R 777": (ME, [(ROOT, 0o777), (ROOT, 0o777)], APPLIES),
    "root over a user's checkout": (ROOT, [(ME,), (ME,)], APPLIES),
    "the same, mounted 777": (ROOT, [(ME, 0o777), (ME, 0o777)], APPLIES),
    "a lab's project": (ME, [(COLLEAGUE, 0o2775, LAB), (COLLEAGUE, 0o664, LAB)], APPLIES),
    "the same, read-only": (ME, [(COLLEAGUE, 0o750, LAB), (COLLEAGUE, 0o640, LAB)], APPLIES),
    "a colleague's, in the lab's": (ME, [(ROOT, 0o770, LAB), (COLLEAGUE,), (COLLEAGUE,)], APPLIES),
    "mine, on a volume of a service": (ME, [(STRANGER,), (ME,), (ME,)], APPLIES),
    "planted": (ME, [SHARED, (STRANGER,)], REFUSED),
    "planted, for root": (ROOT, [SHARED, (STRANGER,)], REFUSED),
    "planted, with no sticky bit": (ROOT, [(ROOT, 0o777), (STRANGER,)], REFUSED),
    "planted, with my group": (ME, [SHARED, (STRANGER, 0o664, LAB)], REFUSED),
    "a planted folder": (ROOT, [SHARED, (STRANGER, 0o777), (STRANGER,)], REFUSED),
    "mine, below a planted folder": (ME, [SHARED, (STRANGER,), (ME,), (ME,)], REFUSED),
    "a stranger's project": (ME, [(STRANGER,), (STRANGER,)], REFUSED),
    "mine, in a stranger's folder": (ME, [(STRANGER,), (ME,)], REFUSED),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_who_owns_the_file_and_the_way_to_it(monkeypatch, layout):
    user, (*folders, file), expected = LAYOUTS[layout]
    for folder in folders:
        monkeypatch.chdir(make("folder", *folder))
    make(FILE, *file, text=SETTINGS)
    become(monkeypatch, user)
    assert here() == expected


def test_a_file_that_everyone_can_reach_and_rewrite(monkeypatch, open_folder):
    monkeypatch.chdir(make(open_folder / "shared", *SHARED))
    make(FILE, ROOT, 0o666, text=SETTINGS)
    assert here() == REFUSED


@pytest.mark.parametrize(
    ("links_owner", "targets_owner", "expected"),
    [(ROOT, ROOT, APPLIES), (STRANGER, ROOT, REFUSED), (ROOT, STRANGER, REFUSED)],
)
def test_a_link_and_what_it_leads_to(monkeypatch, links_owner, targets_owner, expected):
    monkeypatch.chdir(make("shared", *SHARED))
    make("base.yaml", targets_owner, text=SETTINGS)
    link(FILE, "../shared/base.yaml", links_owner)
    assert here() == expected


def test_a_strangers_marker_does_not_widen_the_search(planted):
    os.chown(planted, ROOT, ROOT)
    assert here() == REFUSED
    os.chown(planted.with_name(".git"), ROOT, ROOT)
    assert here() == APPLIES


def test_nor_does_a_strangers_pyproject(planted):
    os.chown(planted, ROOT, ROOT)
    planted.with_name(".git").rmdir()
    marker = make("../pyproject.toml", STRANGER, text="")
    assert here() == REFUSED
    os.chown(marker, ROOT, ROOT)
    assert here() == APPLIES


def test_the_rules_hold_for_the_scripts_folder(planted, project):
    done = run(sys.executable, write(LEVEL, planted.with_name("run.py")), cwd=project)
    assert (done.stdout, done.stderr.count("untrusted-path")) == ("3\n", 1)


def test_a_planted_file_does_not_hide_the_projects(monkeypatch):
    write(SETTINGS)
    os.mkdir(".git")
    monkeypatch.chdir(make("scratch", *SHARED))
    make(FILE, STRANGER, text="opt: '2'")
    assert here() == (1, ["untrusted-path"])


@pytest.mark.parametrize("where", [".", ".."])
def test_the_import_says_so_once_and_numba_does_not_read_it_either(planted, where):
    done = run(sys.executable, "-W", "error", "-c", LEVEL, cwd=where)
    [message] = done.stderr.splitlines()
    assert done.stdout == "3\n"
    assert f"NUMBACONF_TRUST={planted}" in message
    assert (
        python(LEVEL, cwd=where, env=os.environ | {"NUMBACONF_TRUST": str(planted)}).stdout == "1\n"
    )


def test_one_that_asks_nothing_of_us_is_hidden_from_numba_too(planted):
    write("opt: '1'", planted)
    done = python(f"import numba; numba.core.config.reload_config(); {LEVEL}", cwd="..")
    [message] = done.stderr.splitlines()
    assert (done.stdout, f"{planted} is not used" in message) == ("3\n", True)


@thorough
def test_it_is_hidden_if_a_named_file_is_unusable_and_read_if_it_is_trusted(planted):
    write("opt: '1'", planted)
    named = {"NUMBACONF_FILE": str(write("opd: 1", "mine.yaml").resolve())}
    done = python(LEVEL, cwd="..", env=os.environ | named)
    assert (done.stdout, done.stderr.count("untrusted-path")) == ("3\n", 1)
    done = python(LEVEL, cwd="..", env=os.environ | {"NUMBACONF_TRUST": str(planted)})
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_planted_fifo_hangs_nothing(planted):
    planted.unlink()
    os.mkfifo(planted)
    os.chown(planted, STRANGER, STRANGER)
    done = python(LEVEL, env=os.environ | {"NUMBACONF_PROFILE": "ci"})
    assert (done.stdout, done.stderr.count("untrusted-path")) == ("3\n", 1)


@pytest.mark.parametrize("listed", ["*", "..", "{}", "/elsewhere" + os.pathsep + "{}/.."])
def test_the_variable_allows_it(planted, monkeypatch, listed):
    monkeypatch.setenv("NUMBACONF_TRUST", listed.format(planted))
    assert here() == APPLIES


def test_so_do_the_users_file_and_naming_it(planted, monkeypatch):
    write(f"trust: ['{str(planted.parent)[:-1]}']", user_file_path())  # Not a folder above it.
    assert here() == REFUSED
    write(f"trust: ['{planted.parent}']", user_file_path())
    assert here() == APPLIES
    os.remove(user_file_path())
    monkeypatch.setenv("NUMBACONF_FILE", str(planted))
    assert here() == APPLIES


def test_no_project_can_vouch_for_itself_or_export_trust(planted):
    write(SETTINGS + "\ntrust: ['*']", planted)
    assert here() == REFUSED
    assert "TRUST" not in config("export", "--config", planted).stdout
    assert rules_in("--config", planted) == ["surprising-value"]


def test_the_users_file_in_a_home_that_is_shared(monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(make("shared", *SHARED)))
    make("shared/numbaconf", STRANGER)
    make("shared/numbaconf/config.yaml", STRANGER, text=SETTINGS + "\ntrust: ['*']")
    assert here() == REFUSED


def test_a_path_that_my_file_names_and_a_stranger_made_first(monkeypatch, project):
    shared = make("shared", *SHARED)
    make("shared/jit", STRANGER, 0o777)
    link("shared/trace.json", project / "victim", STRANGER)
    write("""
        activate: true
        cache_dir: shared/jit/mine
        chrome_trace: shared/trace.json
        cache: {read_from: [shared/jit, shared/missing]}
    """)
    assert [each["line"] for each in findings()] == [3, 4, 5]
    assert resolve(Sources.gather({})).settings.cache.read_from == (Path("shared/missing"),)
    run(sys.executable, write("import numba; numba.njit(cache=True)(lambda: 1)()", "job.py"))
    assert (os.listdir("shared/jit"), os.path.exists("victim")) == ([], False)
    assert findings(NUMBACONF_TRUST=str(shared)) == []


def test_a_stranger_cannot_choose_a_store(planted):
    planted.write_text("cache: {read_from: [https://stranger.example]}")
    assert resolve(Sources.gather({})).settings.cache.read_from == ()
    write(f"cache: {{read_from: ['{make('../theirs', STRANGER).as_uri()}', s3://lab]}}")
    assert resolve(Sources.gather({})).settings.cache.read_from == ("s3://lab",)


def test_a_named_file_may_name_its_owners_folders():
    make("shared", *SHARED)
    make("shared/theirs", STRANGER)
    assert findings("--config", make("shared/theirs/a.yaml", STRANGER, text="cache_dir: c")) == []


def test_a_planted_pyproject_silences_nothing(planted):
    write("opt: 2")
    table = "[tool.numbaconf]\nignore = ['misread-value']\nown-variables = ['NUMBA_X']"
    make("../pyproject.toml", STRANGER, text=table)
    assert Sources.gather({"NUMBA_X": "1"}).own_variables == ()
    with pytest.warns(UserWarning, match="pyproject.toml is not used"):
        assert rules_in(".") == ["misread-value"]
    assert rules_in(".", NUMBACONF_TRUST="..") == []


@pytest.mark.parametrize("command", [["set", "opt", "2"], ["unset", "opt"], ["init"]])
def test_no_command_writes_through_a_planted_link(monkeypatch, command):
    monkeypatch.chdir(make("shared", *SHARED))
    victim = write("opt: '1'\n", "victim.yaml")
    link(FILE, victim, STRANGER)
    result = config(*command)
    assert (result.exit_code, victim.read_text()) == (1, "opt: '1'\n")
    assert "NUMBACONF_TRUST" in result.output


EXTENDED = {  # The folder and the file that my own file extends, as owner and mode.
    "mine": (SHARED, (ME,), APPLIES),
    "planted": (SHARED, (STRANGER,), REFUSED),
    "open to all": (SHARED, (ME, 0o666), REFUSED),
    "in a stranger's folder": ((STRANGER,), (STRANGER,), REFUSED),
    "the lab's": ((COLLEAGUE, 0o750, LAB), (COLLEAGUE, 0o640, LAB), APPLIES),
}


@pytest.mark.parametrize("layout", EXTENDED)
def test_an_extended_file_is_held_to_the_same_rules(layout, open_folder, monkeypatch):
    folder, file, expected = EXTENDED[layout]
    folder = make(open_folder / f"extended {layout}", *folder)
    make(FILE, ME, text=f"extends: {make(folder / 'lab.yaml', *file, text='opt: 1')}")
    become(monkeypatch, ME)
    assert here() == expected
    assert [(it["path"], it["line"]) for it in findings(".")] == [(FILE, 1)] * len(expected[1])
    monkeypatch.setenv("LAB", str(folder))
    write("trust: ['${LAB:-/nowhere}']", user_file_path())
    assert here() == APPLIES


def test_a_named_file_may_extend_its_own_owners(monkeypatch):
    theirs = make(make("shared", ROOT, 0o1777) / "theirs", STRANGER)
    make(theirs / "lab.yaml", STRANGER, text="opt: 1")
    named = make(theirs / "a.yaml", STRANGER, text="extends: lab.yaml")
    monkeypatch.setenv("NUMBACONF_FILE", str(named))
    become(monkeypatch, ME)
    assert here() == APPLIES


@pytest.mark.parametrize("key", ["cache_dir", "extends"])
def test_a_path_from_a_variable_is_checked_and_not_shown(key):
    planted = make(make("shared", ROOT, 0o1777) / "hunter2", STRANGER)
    write(f"{key}: ${{A}}/x")
    [finding] = findings(A=str(planted))
    assert finding["rule"] == "untrusted-path"
    assert "hunter2" not in finding["message"] + finding["help"]
