"""What has a retired name still works, draws one warning, and is mended by --fix."""

import os

import pytest
from support import FILE, config, python, rules_in, write

IGNORE = "[tool.numbaconf]\nignore = {}\n"


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (FILE, "debug: 0\nisolate_cache: true  # Why.\nopt: '1'\n", "debug: 0\nopt: '1'\n"),
        (FILE, "debug: 0\r\n'isolate_cache': 1", "debug: 0\r\n"),
        (FILE, "profiles:\n  ci:\n    isolate_cache: 1\n", "profiles:\n  ci:\n"),
        (FILE, "profiles: {ci: {isolate_cache: 1, opt: 1}}", "profiles: {ci: {opt: 1}}"),
        (FILE, "profiles: {ci: {opt: 1, isolate_cache: 1}}", "profiles: {ci: {opt: 1}}"),
        (FILE, "profiles: {ci: {isolate_cache: 1}}", "profiles: {ci: {}}"),
        (FILE, "debug: 0  # numbaconf: ignore[stale-cache]\n", "debug: 0\n"),
        (FILE, "# numbaconf: ignore[stale-cache]\ndebug: 0\n", "debug: 0\n"),
        (FILE, "# numbaconf: ignore[stale-cache, no-effect]\n", "# numbaconf: ignore[no-effect]\n"),
        (".env", "A=1\nexport NUMBACONF_ISOLATE_CACHE=1\nNUMBA_OPT=1\n", "A=1\nNUMBA_OPT=1\n"),
        (
            "pyproject.toml",
            IGNORE.format('["stale-cache", "no-effect"]'),
            IGNORE.format('["no-effect"]'),
        ),
        ("pyproject.toml", IGNORE.format('"stale-cache"'), IGNORE.format("[]")),
    ],
)
@pytest.mark.parametrize("by_path", [False, True])
def test_fix_removes_it(name, before, after, by_path):
    file = write(before.encode(), name)
    where = ["."] if by_path else ["--env-file", name] if name == ".env" else []
    assert rules_in(*where) == ["retired-name"]
    assert config("validate", "--fix", "--strict", *where).exit_code == 0
    assert file.read_bytes().decode() == after


def test_a_script_is_left_for_its_author_to_mend():
    text = "if true; then\n  export NUMBACONF_ISOLATE_CACHE=1\nfi\n"
    script = write(text, "job.sh")
    config("validate", "--fix", ".")
    assert (rules_in("."), script.read_text()) == (["retired-name"], text)


@pytest.mark.parametrize(
    ("file", "action", "warnings"),
    [("", "always", 1), ("isolate_cache: 1", "always", 1), ("isolate_cache: 1", "error", 0)],
)
def test_a_program_runs_with_at_most_one_warning(file, action, warnings):
    write(file)
    code = f"""
        import numbaconf, warnings
        warnings.simplefilter("{action}", numbaconf.ConfigWarning)
        for _ in range(2):
            with numbaconf.override(isolate_cache=True, boundscheck=True):
                assert numbaconf.current().values["NUMBA_BOUNDSCHECK"]
    """
    done = python(code, env=os.environ | ({"NUMBACONF_ISOLATE_CACHE": "1"} if file else {}))
    assert done.stderr.count("; remove it") == warnings
