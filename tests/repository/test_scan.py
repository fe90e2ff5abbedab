"""What a scan looks at, what it leaves, and how it reports."""

import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import (
    FILE,
    IS_WINDOWS,
    config,
    findings,
    needs_git,
    needs_sh,
    not_on_windows,
    python,
    rules_in,
    run,
    write,
)

from numbaconf.checks.registry import all_rules
from numbaconf.cli.report import print_sarif

BAD = "export NUMBA_OPT=9\n"


def paths(*arguments):
    return sorted(each["path"] for each in findings(*arguments))


def test_the_scan_skips_what_is_not_the_projects_own(tmp_path):
    Path(".git").mkdir()
    write("/build/\n*.local.sh\n", ".gitignore")
    write("!keep.local.sh\n", "sub/.gitignore")
    write("", "env/pyvenv.cfg")
    for name in (
        "build/a.sh",
        "a.local.sh",
        "sub/b.local.sh",
        "env/a.sh",
        "../outside/a.sh",
        "notes.md",
    ):
        write(BAD, name)
    write(b"\0" + BAD.encode(), "binary.sh")
    write("opt: 9", f"../outside/{FILE}")
    if not IS_WINDOWS:
        Path("link").symlink_to("../outside")
        Path(FILE).symlink_to(f"../outside/{FILE}")
        os.mkfifo("pipe.sh")

    kept = ["sub/build/a.sh", "sub/keep.local.sh"]
    for name in kept:
        write(BAD, name)
    assert paths(".") == paths("sub") == kept
    assert paths("build", "a.local.sh") == ["a.local.sh", "build/a.sh"]


def test_an_unparsable_file_costs_only_itself():
    write("print 'x'; os.environ['NUMBA_OPT'] = '9'", "old.py")
    write("apiVersion: v1\nenv: {{ NUMBA_OPT }} [", "chart.yaml")
    write(BAD, "a.sh")
    assert paths(".") == ["a.sh", "old.py"]
    assert config("validate", ".").stderr.count("only searched") == 2
    assert rules_in("old.py") == ["invalid-value"]


def test_paths_ignore_the_environment_and_exit_statuses_follow_severity():
    write("captured_errors: new_style")
    assert config("validate", FILE, NUMBA_OPT="9").exit_code == 0
    assert config("validate", NUMBA_OPT="9").exit_code == 1
    assert config("validate", "--strict", FILE).exit_code == 1
    assert config("validate", "missing.yaml").exit_code == 2
    assert config("validate", "--numba", "0.12").exit_code == 2


def test_pyproject_options():
    write("export NUMBA_MY_TOOL=1 NUMBA_WARNINGS=1 NUMBA_JIT_COVERAGE=1", "a.sh")
    write(BAD, "vendor/a.sh")
    assert len(findings(".")) == 3
    options = """
        [tool.numbaconf]
        ignore = ["removed-setting"]
        exclude = ["vendor/"]
        own-variables = ["NUMBA_MY_*"]
        numba = ["0.60", "0.68"]
    """
    write(options, "pyproject.toml")
    assert rules_in(".") == ["newer-setting"]


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("ignored = []", "only ignore"),
        ("ignore = ['no-efect']", "no-effect"),
        ("numba = 0.60", "quoted"),
    ],
)
def test_a_wrong_option_is_bad_usage(line, told):
    write(f"[tool.numbaconf]\n{line}", "pyproject.toml")
    result = config("validate", ".")
    assert result.exit_code == 2
    assert told in result.stderr


def test_github_annotations_stay_on_their_line():
    folder, escaped = ("a,b", "a%2Cb") if IS_WINDOWS else ("a,b:c", "a%2Cb%3Ac")
    write('"a%\\n::error::x": 1', f"{folder}/{FILE}")
    [line] = config("validate", ".", "--format", "github").stdout.splitlines()
    assert line.startswith(f"::error file={escaped}/{FILE},line=1,col=2,title=unknown-key::'a%25")


def test_sarif():
    write('"[a](b){0}": 1', f"a b/{FILE}")
    log = json.loads(config("validate", ".", "--format", "sarif").stdout)
    [result], driver = log["runs"][0]["results"], log["runs"][0]["tool"]["driver"]
    assert (log["version"], result["level"], driver["rules"][0]["id"]) == (
        "2.1.0",
        "error",
        result["ruleId"],
    )
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == f"a%20b/{FILE}"
    assert result["message"]["text"].startswith("'\\[a\\](b){{0}}'")


def test_sarif_describes_every_rule_as_github_requires(capsys):
    print_sarif([rule.found("message", "help") for rule in all_rules().values()])
    rules = json.loads(capsys.readouterr().out)["runs"][0]["tool"]["driver"]["rules"]
    assert len(rules) == len(all_rules())
    for rule in rules:
        short, full = rule["shortDescription"]["text"], rule["fullDescription"]["text"]
        assert 0 < len(short) <= len(full) <= 1000
        assert rule["help"]["text"]


@needs_sh
@pytest.mark.parametrize(("words", "offered"), [("va", "validate"), ("set bounds", "boundscheck")])
def test_completion_in_bash(words, offered):
    script = f"""
        eval "$(config completion bash)"
        COMP_WORDS=(config {words}); COMP_CWORD={len(words.split())}
        _config_completion config; echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert run("bash", "-c", script, env={**os.environ, "PATH": path}).stdout == f"{offered}\n"


@not_on_windows("pseudo-terminals")
def test_progress_shows_only_on_a_terminal():
    code = "from numbaconf.cli.terminal import progress\nwith progress(0) as tick: tick()"
    assert python(code).stderr == ""
    ours, theirs = os.openpty()
    python(f"import os; os.dup2({theirs}, 2)\n{code}", pass_fds=[theirs])
    assert b"scanning: 1 file" in os.read(ours, 100)


def test_show_marks_what_stock_numba_does_not_get():
    write("debug: 1\nopt: '1'\nprofiles: {ci: {opt: 2}}")
    lines = [
        " ".join(line.split()) for line in config("show", "--profile", "ci").stdout.splitlines()
    ]
    assert lines[:3] == [
        f"opt * 2 profile ci, {FILE}:3:22",
        f"overrides '1' from project file, {FILE}:2:6",
        f"debug true project file, {FILE}:1:8",
    ]
    assert "following NUMBA_DEBUG" in config("show", "--all").stdout


def test_diff_of_files_profiles_and_releases():
    write("opt: '1'\njit_coverage: 1\nprofiles: {ci: {opt: 2}}")
    write("jit_coverage: 1", "other.yaml")
    assert config("diff", FILE, "other.yaml").stdout == "opt: 1 -> 3 (default)\n"
    assert config("diff", ":", ":ci").stdout.startswith("opt: 1 -> 2")
    across = config("diff", "@0.61", "@0.59").stdout
    assert "jit_coverage: true -> unset (not read by Numba 0.59)" in across
    assert "old_style -> new_style" in config("diff", "@0.59", "@0.60").stdout


def test_names_that_the_project_itself_reads_are_its_own():
    write("export NUMBA_FASTMATH=1 NUMBA_NUM_THREAD=2; echo $NUMBA_NUM_THREAD", "job.sh")
    write("from numba import config\nconfig.MY_PLUGIN = 1", "setup_plugin.py")
    assert len(findings(".")) == 3
    write("import os, numba\nuse(os.getenv('NUMBA_FASTMATH'), numba.config.MY_PLUGIN)", "use.py")
    assert [each["variable"] for each in findings(".")] == ["NUMBA_NUM_THREAD"]


def test_a_misnamed_file_is_pointed_out():
    write("debug: 1", ".numba_config.yml")
    assert rules_in() == rules_in(".") == ["misnamed-file"]
    assert rules_in("--config", ".numba_config.yml") == []


GLOBS = st.lists(
    st.sampled_from(["*", "**", "d", "e", "a.sh", "*.sh", "[^a].sh", "?"]), min_size=1, max_size=3
)
PATTERNS = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]), GLOBS.map("/".join), st.sampled_from(["", "/"])
)
IGNORE_FILES = st.lists(PATTERNS.map("".join), max_size=4).map("\n".join)


@needs_git
@given(IGNORE_FILES, IGNORE_FILES)
@example("*\n!*/\n!*.sh", "")
def test_we_ignore_what_git_ignores(top, below):
    if not os.path.exists(".git"):
        run("git", "init", "-q")
        for folder in (".", "d", "e", "d/e", "d/e/d"):
            write(BAD, f"{folder}/a.sh")
            write(BAD, f"{folder}/b.sh")
    write(top, ".gitignore")
    write(below, "d/.gitignore")
    listed = run("git", "ls-files", "--others", "--exclude-standard", "*.sh").stdout.split()
    assert paths(".") == sorted(listed)


def test_a_sarif_result_from_the_environment_has_a_location():
    log = json.loads(config("validate", "--format", "sarif", NUMBA_OPT="9").stdout)
    [location] = log["runs"][0]["results"][0]["locations"]
    assert location["physicalLocation"]["artifactLocation"]["uri"] == "environment"
