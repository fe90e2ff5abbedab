"""`config tune`, on commands whose time, failure or hang depends on the settings."""

import itertools
import os
from pathlib import Path

import psutil
import pytest
import yaml
from support import FILE, config, eventually, findings, needs_sh, thorough, write

from numbaconf.tracing.tuning import Candidate, Race, candidates


def tune(script, *options):
    return config("tune", *options, "--", "sh", write(script, "job.sh"))


def winner(present, *others):
    runners = [
        Candidate({"n": n} if n else {}, times) for n, times in enumerate([present, *others])
    ]
    found = Race([], None, runners, 0, print).winner()
    return found and runners.index(found)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([[4, 4.1, 9], [1, 1.1, 1], [3, 3, 3]], 1),
        ([[4, 4.1, 4], [1, 1.01, 1], [0.99, 0.99, 0.99]], 1),  # As good, and it changes less.
        ([[1, 1.01, 1], [0.95, 0.95, 0.95]], None),  # Real, but too small.
        ([[1, 2, 1.5], [0.5, 1.2, 0.6]], None),  # Within the noise.
        ([[10, 14, 14], [8, 9.8, 9.9]], None),  # Every run won, but by less than the scatter.
        ([[10] * 5, [2, 2, 2, 2, 10.5]], None),  # Far beyond the scatter, but one run lost.
        ([[4], [1]], None),  # Too few runs to tell.
    ],
)
def test_only_a_clear_gain_wins(times, expected):
    assert winner(*times) == expected


def race(monkeypatch, seconds):
    """Race three candidates, where `seconds(run, index)` is each run's time. Run 0 warms up."""
    runners, runs = [Candidate({}), Candidate({"n": 1}), Candidate({"n": 2})], itertools.count()

    def time(self, candidate, limit):
        candidate.times.append(seconds(next(runs), runners.index(candidate)))

    monkeypatch.setattr(Race, "_time", time)
    finished = Race([], None, runners, 1000, print)
    finished.run()
    return finished


def test_a_busy_spell_that_recurs_once_a_round_is_no_gain(monkeypatch):
    assert race(monkeypatch, lambda run, index: 1.2 if run % 3 == 1 else 1).winner() is None


def test_one_unlucky_run_does_not_drop_the_fastest(monkeypatch):
    def seconds(run, index):
        return 1.5 if run == 2 else (2, 0.5, 1)[index]

    assert race(monkeypatch, seconds).winner().settings == {"n": 1}


def test_the_race_ends_at_the_first_run_that_would_outlast_the_budget(monkeypatch):
    finished = race(monkeypatch, lambda run, index: (900, 1100, 900)[index])
    assert [len(each.times) for each in finished.runners] == [2, 1, 1]


def test_no_candidate_changes_code():
    keys = {key for each in candidates(64, ["tbb"]) for key in each.settings}
    assert keys == {"num_threads", "threads.blas", "threads.openmp", "threading_layer"}


@thorough
@needs_sh
def test_it_saves_the_fastest_and_discards_what_fails_or_hangs():
    script = """
        if [ "$NUMBA_THREADING_LAYER" ] && [ "$OMP_NUM_THREADS" ]; then echo broken; exit 3; fi
        if [ "$NUMBA_THREADING_LAYER" ]; then setsid sleep 100 & echo $! > child; wait; fi
        [ "$NUMBA_NUM_THREADS$OPENBLAS_NUM_THREADS" = 11 ] || sleep 0.4
    """
    result = tune(script, "--save", "fast")
    assert result.stderr.startswith("This runs the command many times")
    assert "failed with status 3: broken" in result.stdout
    assert "was stopped after" in result.stdout
    saved = {"num_threads": 1, "threads": {"blas": 1, "openmp": 1}}
    assert (yaml.safe_load(Path(FILE).read_text()), findings()) == (
        {"activate": True, "profiles": {"fast": saved}},
        [],
    )
    child = int(Path("child").read_text())
    eventually(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie")


@needs_sh
def test_without_a_gain_nothing_is_written():
    result = tune('[ "$NUMBA_NUM_THREADS$NUMBA_THREADING_LAYER" = "" ] || sleep 0.2', "--save", "p")
    assert "The present settings are fine" in result.stdout
    assert not os.path.exists(FILE)


@needs_sh
def test_a_command_that_fails_anyway_or_outlasts_the_budget_is_an_error():
    assert "status 4: why" in tune("echo why; exit 4").stderr
    assert "stopped after 0.2 s" in tune("sleep 100", "--budget", "0.2").stderr
