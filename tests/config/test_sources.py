"""Finding and merging the sources, and the library's read-only half."""

import os
import pickle
from pathlib import Path

import pytest
from platformdirs import user_config_path
from support import FILE, findings, python, rules_in, write

import numbaconf
from numbaconf.config.sources import user_file_path
from numbaconf.machine.cpu import is_recent_x86


def test_each_source_overrides_those_before_it_and_remembers_them():
    write("num_threads: 1\nopt: 1\n", user_file_path())
    write("num_threads: 2\nprofiles:\n  ci: {num_threads: 3}\n")
    write("N=4\nNUMBA_NUM_THREADS=${N}\n", "local.env")
    loaded = numbaconf.load(
        profile="ci", environ={"NUMBACONF_ENV_FILE": "local.env", "NUMBA_NUM_THREADS": "5"}
    )

    assert (loaded.settings.num_threads, loaded.settings.opt, loaded.findings) == (5, 1, ())
    origin, history = loaded.origin("NUMBA_NUM_THREADS"), []
    while origin:
        history.append((origin.source, origin.text, origin.line, origin.column))
        origin = origin.overrode
    assert history == [
        ("environment", "5", None, None),
        ("env file", "4", 2, 19),
        ("profile ci", "3", 3, 21),
        ("project file", "2", 1, 14),
        ("user file", "1", 1, 14),
    ]


def test_an_override_never_hides_a_bad_value_beneath_it():
    write("num_threads: 0\nprofiles: {unused: {opt: 9}}")
    with pytest.raises(numbaconf.ConfigError) as caught:
        numbaconf.load(environ={"NUMBA_NUM_THREADS": "2", "NUMBA_FASTMATH": "1"})
    assert [each.line for each in caught.value.findings] == [1, 2, None]
    assert pickle.loads(pickle.dumps(caught.value)).findings == caught.value.findings


def test_the_search_climbs_to_the_repositorys_root_and_no_further(monkeypatch):
    write("opt: '0'")
    Path("repo/a/b").mkdir(parents=True)
    monkeypatch.chdir("repo/a/b")
    assert numbaconf.load().settings.opt == 3
    Path("../../.git").mkdir()
    assert numbaconf.load().settings.opt == 3
    write("opt: '1'", f"../../{FILE}")
    assert numbaconf.load().settings.opt == 1
    write("opt: '2'", f"../{FILE}")
    assert numbaconf.load().settings.opt == 2


def test_a_named_file_or_profile_must_exist():
    write("profiles: {ci: {}}")
    assert rules_in(NUMBACONF_FILE="missing.yaml") == ["unreadable-file"]
    assert "ci" in findings("--profile", "cj")[0]["help"]
    assert rules_in("--profile", "cj", FILE) == ["unknown-profile"]


def test_defaults_follow_their_leaders():
    loaded = numbaconf.load(
        environ={"NUMBA_DEBUG": "1", "NUMBA_DUMP_LLVM": "0", "NUMBA_CPU_NAME": "generic"}
    )
    settings = loaded.settings
    assert (settings.dump_assembly, settings.dump_llvm, settings.cpu_features) == (True, False, ())
    assert loaded.origin("dump_assembly").source == "default, following NUMBA_DEBUG"


def test_load_warns_and_leaves_the_environment_alone():
    write("opt: 2\ncuda: {visible_devices: [1, 0]}")
    before = dict(os.environ)
    with pytest.warns(numbaconf.ConfigWarning, match="misread-value"):
        assert numbaconf.load().settings.cuda.visible_devices == (1, 0)
    assert os.environ == before


def test_a_users_line_cannot_steer_the_terminal_through_a_warning():
    write("NUMBA_DEBUG=yes # \x1b[2J", "a.env")
    shown = python("import numbaconf; numbaconf.load(environ={'NUMBACONF_ENV_FILE': 'a.env'})")
    assert "a.env>:1" in shown.stderr
    assert "\x1b" not in shown.stderr


def test_a_first_reload_loads_only_what_it_needs():
    write("opt: '1'\nnum_threads: 2\ncuda: {visible_devices: 0}")
    loaded = python("import numbaconf, sys; numbaconf.reload_config(); print(*sys.modules)").stdout
    unwanted = {"pydantic", "dotenv", "psutil", "click", "numbaconf.machine.gpus"}
    assert unwanted.intersection(loaded.split()) == set()
    assert "llvmlite" not in loaded or not is_recent_x86()


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import numbaconf, numbaconf.pytest_plugin, numbaconf.machine", "pydantic"),
        ("from numbaconf.cli import main; main(['--help'], standalone_mode=False)", "pydantic"),
        ("import numbaconf; numbaconf.reload_config(); numbaconf.current().as_numba()", "numba"),
        ("import numbaconf.testing, numbaconf.kernels, numbaconf.cli.validate", "numba"),
    ],
)
def test_imports_stay_light(code, unwanted):
    assert python(f"{code}\nimport sys; print({unwanted!r} in sys.modules)").stdout.endswith(
        "False\n"
    )


@pytest.mark.parametrize("config_home", ["/etc/mine/", "", " ", "relative"])
def test_the_users_file_is_where_platformdirs_puts_it(monkeypatch, config_home):
    monkeypatch.setenv("XDG_CONFIG_HOME", config_home)
    path = user_config_path("numbaconf", appauthor=False) / "config.yaml"
    # Older releases of platformdirs pass a relative folder on, which would follow every chdir.
    assert user_file_path() == (str(path) if path.is_absolute() else "")
