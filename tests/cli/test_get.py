"""`config get` prints a value that a script can use as it is."""

import os

import pytest
from support import config, write

TEXT = """
opt: max
boundscheck: true
cache_dir: jit
threads: {total: 2}
cache: {max_size: 1 KiB}
cuda: {visible_devices: [1, 0]}
modules: {mysim: {fastmath: [nnan]}}
profiles: {ci: {opt: 1}}
"""


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["opt"], "max"),
        (["NUMBA_OPT", "--profile", "ci"], "1"),
        (["opt", "--env-file", "a.env"], "0"),
        (["opt", "--config", "other.yaml"], "2"),
        (["boundscheck"], "true"),
        (["debug"], "false"),
        (["num_threads"], "2"),
        (["cache.max_size"], "1024"),
        (["cache.skip"], ""),
        (["cuda.visible_devices"], "1,0"),
        (["modules.mysim.fastmath"], "nnan"),
        (["modules"], '{"mysim":{"fastmath":["nnan"]}}'),
        (["captured_errors", "--numba", "0.58"], "old_style"),
    ],
)
def test_it_prints_just_the_value(node, arguments, printed):
    write(TEXT)
    write("NUMBA_OPT=0", "a.env")
    write("opt: '2'", "other.yaml")
    result = config("get", *arguments)
    assert (result.exit_code, result.stdout, result.stderr) == (0, f"{printed}\n", "")


def test_a_path_from_the_file_is_whole():
    write(TEXT)
    assert config("get", "cache_dir").stdout == os.path.abspath("jit") + "\n"


@pytest.mark.parametrize(
    ("text", "key", "status", "message"),
    [
        ("", "cache_dir", 3, ""),
        ("", "modules", 3, ""),
        ("", "modules.mysim.nogil", 3, ""),
        ("", "boundschek", 2, "did you mean boundscheck?"),
        ("", "cache", 2, "config show cache"),
        ("", "captured_errors", 2, "does not read"),
        ("opt: 9", "debug", 1, "invalid-value"),
    ],
)
def test_the_status_says_why_there_is_no_value(text, key, status, message):
    write(text)
    result = config("get", key)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr if message else not result.stderr
