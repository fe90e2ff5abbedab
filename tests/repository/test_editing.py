"""`set`, `unset`, `init` and `--fix` change what they are asked to, and nothing else."""

import difflib
import os
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import (
    FILE,
    IS_WINDOWS,
    config,
    findings,
    needs_git,
    needs_links,
    rules_in,
    run,
    thorough,
    write,
)

import numbaconf
from numbaconf.cli.edit import set_key
from numbaconf.loaders.locations import user_file_path
from numbaconf.schema.kinds import Flag
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.target import Target

BLOCKS = [
    "# caf\xe9\n",
    "\n",
    "DEBUG :  0   # keep\n",
    "'cache_dir': \"a # b\"\n",
    "opt: 2\n",
    "NUMBA_SHOW_HELP: 1\n",
    "threading_layer_priority:\n  - omp\n  - tbb\n  - workqueue\n",
    "cuda:\n    launch_blocking: 1\n    # last\n",
    "profiles:\n  ci: {opt: 1}\n  gpu:\n    debug: 1\n",
]
VALUES = {
    "opt": ("1", "1"),
    "debug": ("yes", 1),
    "force_cuda_cc": ("sm_90", "9.0"),
    "cuda.home": ("/a b", "/a b"),
}


@st.composite
def files(draw):
    text = "".join(draw(st.lists(st.sampled_from(BLOCKS), unique=True)))
    text = text.removesuffix("\n") if draw(st.booleans()) else text
    newline, encoding = draw(st.sampled_from([("\n", "utf-8"), ("\r\n", "utf-8-sig")]))
    return text.replace("\n", newline).encode(encoding)


def behind_a_link(data):
    Path(FILE).unlink(missing_ok=True)
    if IS_WINDOWS:  # An ordinary user can make no link there, and a file has no mode.
        write(data)
        return
    write(data, "real.yaml").chmod(0o640)
    Path(FILE).symlink_to("real.yaml")


def edited(*command):
    """Run an edit twice, and return the bytes that it leaves."""
    assert config(*command).exit_code == 0
    once = Path(FILE).read_bytes()
    assert config(*command).exit_code == 0
    assert Path(FILE).read_bytes() == once
    if IS_WINDOWS:
        assert os.listdir() == [FILE]
    else:
        assert Path(FILE).is_symlink()
        assert stat.S_IMODE(os.stat(FILE).st_mode) == 0o640
        assert sorted(os.listdir()) == [FILE, "real.yaml"]
    return once


def lines_lost(before, after):
    assert before.startswith(b"\xef") == after.startswith(b"\xef")
    assert b"\r" not in before or b"\n" not in after.replace(b"\r\n", b"")
    old, new = (each.decode("utf-8-sig").splitlines() for each in (before, after))
    return [line[2:] for line in difflib.ndiff(old, new) if line.startswith("- ")]


@thorough
@given(files(), st.sampled_from(sorted(VALUES)), st.sampled_from([None, "ci", "gpu", "new"]))
def test_set_and_unset(before, key, profile):
    behind_a_link(before)
    where = ["--profile", profile] if profile else []
    after = edited("set", key, VALUES[key][0], *where)
    assert len(lines_lost(before, after)) <= 1
    assert after.count(b"#") == before.count(b"#")

    def read(data):
        for name in [*(["profiles", profile] if profile else []), *key.split(".")]:
            data = {each.lower(): value for each, value in (data or {}).items()}.get(name)
        return data

    assert read(yaml.safe_load(after)) == VALUES[key][1]
    finally_ = edited("unset", key, *where)
    assert read(yaml.safe_load(finally_)) is None
    assert len(lines_lost(after, finally_)) == 1


@given(files())
def test_fix(before):
    behind_a_link(before)
    after = edited("validate", "--fix")
    assert set(rules_in()) <= {"byte-order-mark"}
    assert all(
        line.startswith(("opt", "NUMBA_", "threading", "  - "))
        for line in lines_lost(before, after)
    )


@needs_git
def test_diff_previews_and_writes_nothing():
    file = write("opt: 2\n")
    result = config("validate", "--diff")
    assert (result.exit_code, file.read_text()) == (1, "opt: 2\n")
    assert result.stdout.endswith('-opt: 2\n+opt: "2"\n')

    write(b"debug: 0\r\nopt: 2")
    write(config("validate", "--diff").stdout_bytes, "patch")
    run("git", "apply", "-p0", "patch")
    assert file.read_bytes() == b'debug: 0\r\nopt: "2"'


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("", ["num_threads", "0"]),
        ("", ["num_thread", "1"]),
        ("", ["captured_errors", "new_style"]),
        ("", ["num_threads", "auto"]),
        ("", ["cuda_enable_nrt", "1"]),
        ("opt: [", ["opt", "1"]),
        ("opt: 1\nopt: 2", ["opt", "3"]),
        ("profiles: {a: &a {debug: 1}, b: *a}", ["opt", "1", "--profile", "a"]),
    ],
)
def test_set_refuses_and_leaves_the_file(text, arguments):
    file = write(text)
    assert config("set", *arguments).exit_code == 1
    assert file.read_text() == text


def test_a_failed_write_leaves_the_file_whole(monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    file = write("opt: '1'\n")
    monkeypatch.setattr(os, "fsync", disk_full)
    assert config("set", "opt", "2").exit_code == 2
    assert (file.read_text(), os.listdir()) == ("opt: '1'\n", [FILE])


def test_init_then_set():
    for command in (
        ["init"],
        ["set", "cuda.visible_devices", "-1"],
        ["set", "num_threads", "auto", "--profile", "no"],
        ["init"],
    ):
        assert config(*command).exit_code == 0
    text = Path(FILE).read_text()
    assert text.count("$schema=.numba_config.schema.json") == 1
    assert Path(".numba_config.schema.json").read_text() == config("schema").stdout
    assert yaml.safe_load(text) == {
        "activate": True,
        "cuda": {"visible_devices": []},
        "profiles": {"no": {"num_threads": "auto"}},
    }
    assert findings() == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (FILE, "NUMBA_BOUNDSCHECK: 1\nboundscheck: 0"),
        ("a.sh", 'export NUMBA_DISABLE_JIT=true\n[ "$NUMBA_DISABLE_JIT" = true ] && slow'),
    ],
)
def test_fix_holds_back_where_it_could_change_the_meaning(name, text):
    file = write(text, name)
    assert config("validate", "--fix", file).exit_code == 1
    assert file.read_text() == text


def test_init_does_not_hide_the_repositorys_file(monkeypatch):
    write("debug: 1")
    for folder in (".git", "sub"):
        os.mkdir(folder)
    monkeypatch.chdir("sub")
    assert (config("init").exit_code, os.listdir()) == (1, [])


def test_init_keeps_what_an_existing_file_means():
    write("debug: 1\n")
    assert "config set activate true" in config("init").stderr
    assert yaml.safe_load(Path(FILE).read_text()) == {"debug": 1}


def test_the_templates_examples_are_right():
    config("init")
    head, examples = Path(FILE).read_text().split("#\n")
    write(head + re.sub(r"(?m)^# ", "", examples))
    assert {"activate", "threads", "cache", "profiles"} < set(
        yaml.safe_load(Path(FILE).read_text())
    )
    assert findings() == []


@needs_links
def test_init_writes_through_no_link_out_of_the_tree():
    outside = write("precious", "../outside.json")
    Path(".numba_config.schema.json").symlink_to(outside)
    assert (config("init").exit_code, outside.read_text()) == (1, "precious")
    assert not os.path.exists(FILE)


@pytest.mark.parametrize(
    ("key", "value", "stored"),
    [
        ("activate", "yes", {"activate": True}),
        ("cache.mode", "off", {"cache": {"mode": "off"}}),
        ("cache.skip", "a,b.c", {"cache": {"skip": ["a", "b.c"]}}),
        ("threads.blas", "auto", {"threads": {"blas": "auto"}}),
        ("NUMBACONF_THREADS_WORKERS", "4", {"threads": {"workers": 4}}),
    ],
)
def test_every_section_can_be_set_and_unset(key, value, stored):
    assert config("set", key, value).exit_code == 0
    assert (yaml.safe_load(Path(FILE).read_text()), findings()) == (stored, [])
    assert config("unset", key).exit_code == 0
    assert (config("show").stdout.count(FILE + ":"), findings()) == (0, [])


def test_auto_becomes_the_default_once_the_file_is_active():
    file = write("# Ours.\n")
    refused = config("set", "num_threads", "auto")
    assert (refused.exit_code, file.read_text()) == (1, "# Ours.\n")
    assert "config set activate true" in refused.stderr
    for command in (["activate", "true"], ["num_threads", "auto"]):
        assert config("set", *command).exit_code == 0
    assert findings() == []


@settings(max_examples=50)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8))
@example("😀")
def test_any_text_that_is_set_reads_back(text):
    write("debug: 1  # é\n")
    assert config("set", "cache_dir", f"~/{text}x", "--profile", "p").exit_code == 0
    loaded = yaml.safe_load(Path(FILE).read_bytes())
    assert loaded == {"debug": 1, "profiles": {"p": {"cache_dir": f"~/{text}x"}}}
    assert config("validate").exit_code == 0


@pytest.mark.parametrize(
    ("text", "key", "status"),
    [
        ("debug: 1\n", "nosuch", 2),
        ("debug: 1\n", "cache.nosuch", 2),
        ("debug: 1\n", "opt", 0),
        ("profiles:\n  ci: {debug: 1}\n", "profiles", 1),
        ("cuda:\n  home: /a\n", "cuda", 1),
        ("threading_layer_priority:\n  - omp\n  # why\n  - tbb\n", "threading_layer_priority", 1),
    ],
)
def test_unset_removes_no_more_than_it_was_asked_to(text, key, status):
    file = write(text)
    assert (config("unset", key).exit_code, file.read_text()) == (status, text)


def test_unset_removes_a_misspelt_key():
    file = write("nosuch: 1\ndebug: 1\n")
    assert (config("unset", "nosuch").exit_code, file.read_text()) == (0, "debug: 1\n")


@pytest.mark.parametrize("command", [["set", "opt", "1"], ["unset", "debug"]])
@pytest.mark.parametrize("text", ["debug: !!bool 1", "debug: 2024-13-45", "debug: !!int x"])
def test_a_value_that_yaml_cannot_make_is_a_finding(command, text):
    file = write(text)
    result = config(*command)
    assert (result.exit_code, file.read_text()) == (1, text)
    assert "invalid-syntax" in result.stderr


def test_a_first_set_that_fails_leaves_nothing(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.stat("missing"))
    assert (config("set", "opt", "1").exit_code, os.listdir()) == (2, [])


def test_edits_at_the_same_moment_all_land():
    def edit_five_times(name):
        for number in range(5):
            set_key.main(["debug", "1", "--profile", f"{name}{number}"], standalone_mode=False)

    with ThreadPoolExecutor(4) as pool:  # The lock is the system's, so threads meet it too.
        list(pool.map(edit_five_times, "abcd"))
    assert len(yaml.safe_load(Path(FILE).read_text())["profiles"]) == 20


@pytest.mark.parametrize(
    ("key", "value", "line"),
    [
        ("boundscheck", "true", "boundscheck: true"),
        ("boundscheck", "0", "boundscheck: false"),
        ("cuda.visible_devices", "[0, 1]", "visible_devices: [0, 1]"),
        ("cuda.visible_devices", "0,1", "visible_devices: [0, 1]"),
        ("modules.mysim.fastmath", "[nnan, arcp]", "fastmath: [arcp, nnan]"),
        ("modules.mysim.fastmath", "yes", "fastmath: true"),
        ("cache.skip", "[no, a.b]", 'skip: ["no", a.b]'),
        ("cache.read_from", "[~/a, 'b, c', '*']", 'read_from: ["~/a", "b, c", "*"]'),
        ("cache_dir", "[a]", 'cache_dir: "[a]"'),
        # Stock Numba reads these from the top level, and only as text.
        ("cpu_features", "[+avx2, -avx512f]", 'cpu_features: "+avx2,-avx512f"'),
        ("profiles.ci.cpu_features", "[+avx2, -avx512f]", 'cpu_features: ["+avx2", "-avx512f"]'),
        ("profiles.ci.force_cuda_cc", "8.6", 'force_cuda_cc: "8.6"'),
    ],
)
def test_set_writes_a_value_as_the_manual_does(key, value, line):
    for _ in range(2):  # The second time, it replaces its own spelling.
        assert config("set", key, value).exit_code == 0
    assert Path(FILE).read_text().splitlines()[-1].strip() == line
    assert config("validate").exit_code == 0


def test_stock_numba_reads_each_switch_that_is_set():
    target = Target.named(None)
    stock = (each for each in SETTINGS.values() if each.attribute and each.is_read_by(target))
    one_of_each = {type(each.kind): each for each in stock if isinstance(each.kind, Flag)}
    for setting in one_of_each.values():
        for meant in (True, False):
            file = write("# Ours.\n")
            assert config("set", setting.key, meant).exit_code == 0, (setting.key, meant)
            stored = yaml.safe_load(file.read_text())[setting.key]
            assert setting.understood(stored, target.release) == meant


@pytest.mark.parametrize(
    ("key", "profile"),
    [
        ("profiles.ci.opt", "ci"),
        ("profiles.py3.12.opt", "py3.12"),
        ("profiles.ci.cuda.device_max_connections", "ci"),
        ("profiles.ci.modules.a.b.debug", "ci"),
    ],
)
def test_a_key_may_name_its_profile(key, profile):
    assert config("set", key, "1").exit_code == 0
    rest = key.removeprefix(f"profiles.{profile}.")
    assert config("get", rest, "--profile", profile).stdout in ("1\n", "true\n")
    assert config("get", key).stdout == config("get", rest, "--profile", profile).stdout
    assert config("unset", key).exit_code == 0
    assert config("get", key).stdout == config("get", rest).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["cache.skip", "[a"],
        ["cache.skip", "[[a]]"],
        ["cache.skip", "[a]: b"],
        ["profiles.ci.opt", "1", "--profile", "other"],
        ["opt", "1", "--user", "--config", FILE],
        ["trust", "/data"],
        ["trust", "/data", "--user", "--profile", "ci"],
    ],
)
def test_bad_usage_of_set_writes_nothing(arguments, tmp_path):
    assert config("set", *arguments).exit_code == 2
    assert (os.listdir(), os.listdir(tmp_path)) == ([], ["project"])


def test_an_emptied_module_is_left_as_any_heading_is_and_can_be_filled_again():
    file = write("cache:\n  mode: all\nmodules:\n  librosa:\n    parallel: false\n")
    for key in ("cache.mode", "modules.librosa.parallel"):
        assert config("unset", key).exit_code == 0
    assert (file.read_text(), findings()) == ("cache:\nmodules:\n  librosa:\n", [])
    assert config("set", "modules.librosa.nogil", "1").exit_code == 0
    assert file.read_text() == "cache:\nmodules:\n  librosa:\n    nogil: true\n"


def test_user_edits_the_users_own_file():
    own, file = Path(user_file_path()), write("debug: 0\n")
    assert (config("unset", "opt", "--user").exit_code, own.parent.exists()) == (0, False)
    assert "activate: true" in config("set", "num_threads", "auto", "--user").stderr
    assert own.read_text().splitlines() == ["activate: true", 'num_threads: "auto"']
    assert numbaconf.load().origin("num_threads").source == "user file"
    assert config("unset", "num_threads", "--user").exit_code == 0
    assert (own.read_text().strip(), file.read_text()) == ("activate: true", "debug: 0\n")


def test_trusting_a_folder_activates_nothing():
    assert config("set", "trust", "*", "--user").exit_code == 0
    assert yaml.safe_load(Path(user_file_path()).read_text()) == {"trust": ["*"]}
    assert "config set --user activate true" in config("set", "opt", "1", "--user").stderr


def test_user_needs_a_home(monkeypatch):
    monkeypatch.setattr("numbaconf.cli.edit.user_file_path", lambda: "")
    assert (config("set", "opt", "1", "--user").exit_code, os.listdir()) == (2, [])
