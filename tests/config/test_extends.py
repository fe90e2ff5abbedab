"""`extends:` builds one file on others."""

import json
import os
from pathlib import Path

import pytest
from support import FILE, config, findings, needs_fifos, needs_links, rules_in, write

import numbaconf
from numbaconf.config import trust
from numbaconf.config.sources import user_file_path


def stack(**environ):
    return [each.file.path.stem for each in numbaconf.load(environ=environ).documents]


def faults(*arguments, **environ):
    return [(it["rule"], it["path"], it["line"]) for it in findings(*arguments, **environ)]


def test_extended_files_are_weaker_and_keep_their_own_origins(project):
    write("opt: 1\ndebug: 1\nshow_help: 1\ncache_dir: jit", "../lab/a.yaml")
    write("debug: 0\nshow_help: 0", "b.yaml")
    write("extends: [../lab/a.yaml, b.yaml]\nshow_help: 1")
    loaded, lab = numbaconf.load(), project.parent / "lab"
    assert (loaded.settings.opt, loaded.settings.debug, loaded.settings.show_help) == (1, 0, 1)
    assert loaded.settings.cache_dir == lab / "jit"
    origin = loaded.origin("debug").overrode
    assert (origin.source, origin.path, origin.line) == ("extended file", lab / "a.yaml", 2)
    assert json.loads(config("export", "--format", "json").stdout)["NUMBA_OPT"] == "1"


def test_profiles_of_one_name_add_up():
    write("profiles: {p: {when: {env: A}, opt: 1, debug: 1}}", "lab.yaml")
    write("extends: lab.yaml\nprofiles: {p: {opt: 2}}")
    settings = numbaconf.load(environ={"A": "1"}).settings
    assert (settings.opt, settings.debug) == (2, True)


def test_the_users_file_extends_too_and_only_it_can_give_trust():
    write("opt: 1\ntrust: '*'", Path(user_file_path()).with_name("site.yaml"))
    write("extends: site.yaml", user_file_path())
    with pytest.warns(numbaconf.ConfigWarning, match="trust counts only"):
        settings = numbaconf.load().settings
    assert (settings.opt, settings.trust) == (1, ())


def test_a_path_may_have_a_home_or_a_variable(project, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(project / "home"))
    write("", "home/a.yaml")
    write("extends: ${MORE:-}", "site/b.yaml")
    write("", "site/c.yaml")
    write("extends: [~/a.yaml, '${SITE}/b.yaml']")
    assert stack(SITE="site")[:-1] == ["a", "b"]
    assert stack(SITE="site", MORE="c.yaml")[:-1] == ["a", "c", "b"]
    assert faults() == [("broken-extends", FILE, 1)]
    unjudged = config("validate", ".", "--profile", "of-the-site")
    assert (unjudged.exit_code, "it needs a variable" in unjudged.stderr) == (0, True)


def test_a_ladder_of_diamonds_reads_each_file_once(monkeypatch):
    for step in range(15):
        for side in "ab":
            write(f"extends: [a{step + 1}.yaml, b{step + 1}.yaml]", f"{side}{step}.yaml")
    write("", "a15.yaml"), write("", "b15.yaml"), write("extends: [a0.yaml, b0.yaml]")
    read, contents = [], trust.contents
    monkeypatch.setattr(trust, "contents", lambda path: read.append(path) or contents(path))
    assert stack()[:-1] == [f"{side}{step}" for step in range(15, -1, -1) for side in "ab"]
    assert len(read) == 33


@pytest.mark.parametrize("arguments", [(), (".",), (FILE,)])
@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("missing.yaml", "no such file"),
        ("folder", "not a regular file"),
        (FILE, "a circle"),
        (f"folder/../{FILE}", "a circle"),
        ("https://example.org/a.yaml", "on this machine"),
        ("{a: b}", "on this machine"),
        ('"a\\0b"', "on this machine"),
        ("${A", "not a path"),
    ],
)
def test_a_fault_is_an_error_on_its_line(text, says, arguments):
    os.mkdir("folder")
    write(f"debug: 1\nextends: {text}")
    assert faults(*arguments) == [("broken-extends", FILE, 2)]
    assert says in findings(*arguments)[0]["message"]
    with pytest.raises(numbaconf.ConfigError, match=says):
        numbaconf.load()


@needs_links
def test_links_hide_neither_a_circle_nor_a_second_visit():
    os.symlink(".", "here")
    write("extends: a.yaml"), write("\nextends: here/a.yaml", "a.yaml")
    assert faults() == [("broken-extends", "a.yaml", 2)]
    assert "a.yaml -> here/a.yaml" in findings()[0]["message"]
    write("extends: [a.yaml, b.yaml, here/a.yaml]"), write("", "a.yaml"), write("", "b.yaml")
    assert stack()[:-1] == ["a", "b"]


@needs_links
def test_two_dots_after_a_link_lead_where_the_system_says():
    write("opt: 1", "real/lab.yaml"), write("opt: 2", "lab.yaml")
    write("extends: ../lab.yaml", "real/project/a.yaml")
    os.symlink("real/project", "link")
    assert numbaconf.load("link/a.yaml").settings.opt == 1


@needs_fifos
def test_a_fifo_is_not_waited_for():
    os.mkfifo("pipe")
    write("extends: pipe")
    assert rules_in() == ["broken-extends"]


def test_the_limits():
    for number in range(33):
        write(f"extends: {number + 1}.yaml" if number < 32 else "", f"{number}.yaml")
    write("extends: 1.yaml")
    assert len(stack()) == 33
    write("extends: [0.yaml, a.yaml, b.yaml]")
    assert faults() == [("refused-file", "31.yaml", 1)]
    write("#" * 600_000, "a.yaml"), write("#" * 600_000, "b.yaml")
    write("extends:\n- a.yaml\n- b.yaml")
    assert faults() == [("refused-file", FILE, 3)]


@pytest.mark.parametrize("arguments", [(), (".",), (FILE,), ("lab.yaml",), ("lab.yaml", FILE)])
def test_a_file_that_is_only_extended_is_not_numbas_to_read(arguments):
    write("opt: 2\nnum_threads: auto\nNUMBA_DEBUG: 0".encode("utf-8-sig"), "lab.yaml")
    write("extends: lab.yaml")
    assert findings(*arguments) == []
    write("opt: 9\nother: 1\nkeys: 2\nhere: 3", "lab.yaml")
    assert faults(*arguments)[:2] == [
        ("invalid-value", "lab.yaml", 1),
        ("unknown-key", "lab.yaml", 2),
    ]


def test_the_order_of_the_paths_does_not_matter():
    write("opt: 2", "a/lab.yaml"), write("extends: lab.yaml", f"a/{FILE}")
    assert rules_in("a/lab.yaml") == ["misread-value"]
    assert rules_in("a/lab.yaml", "a") == []
    assert "in 2 files" in config("validate", "a").stdout


def test_one_that_numba_reads_too_is_judged_both_ways():
    write("opt: 2"), write(f"extends: ../{FILE}", f"sub/{FILE}")
    assert faults(".") == [("misread-value", FILE, 1)]


@pytest.mark.parametrize("arguments", [(), (".",)])
def test_clashes_comments_and_repairs_reach_extended_files(arguments):
    lab = write(
        "isolate_cache: true\nprofiles:\n  p: {cuda: {disable_ptx_jit: 1}}\n", "../lab.yaml"
    )
    write("extends: ../lab.yaml\ncuda: {force_ptx_jit: 1}")
    assert sorted(rules_in(*arguments)) == ["conflicting-settings", "retired-name"]
    config("validate", "--fix", *arguments)
    assert lab.read_text() == "profiles:\n  p: {cuda: {disable_ptx_jit: 1}}\n"
    write(f"{lab.read_text().rstrip()}  # numbaconf: ignore[conflicting-settings]", lab)
    assert rules_in(*arguments) == []


@pytest.mark.parametrize("path", [".", "job.sh"])
def test_a_script_may_choose_a_profile_of_an_extended_file(path):
    write("profiles: {big: {opt: 3}}", "../lab.yaml"), write("extends: ../lab.yaml")
    write("export NUMBACONF_PROFILE=big", "job.sh")
    assert rules_in(path) == []
    write("export NUMBACONF_PROFILE=bog", "job.sh")
    assert rules_in(path) == ["unknown-profile"]


def test_a_badly_encoded_one_is_named():
    write("opt: 1".encode("utf-16"), "lab.yaml"), write("extends: lab.yaml")
    assert faults() == faults(FILE) == [("bad-encoding", "lab.yaml", 1)]
