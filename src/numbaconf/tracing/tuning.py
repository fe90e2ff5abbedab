"""Races thread settings against each other on a real command."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from numbaconf.config.config import Config
from numbaconf.config.resolve import resolve
from numbaconf.schema.registry import BY_KEY
from numbaconf.tracing.supervised import run_folder, run_supervised

ROUNDS = 5
REMATCHES = 3  # Extra pairs of runs, which confirm a winner against the present settings.
LEAST_GAIN = 0.1  # As a share of the present time. A smaller gain is not worth a setting.


class CommandFailed(Exception):
    """The command does not work even with the present settings."""


@dataclass(eq=False)
class Candidate:
    """One choice of settings, and the seconds that each run with it took."""

    settings: Mapping[str, object]  # By key; empty for the present ones.
    times: list[float] = field(default_factory=list)
    dropped: str | None = None  # Why it is out of the race, if it is.

    def __str__(self) -> str:
        return ", ".join(f"{k}: {v}" for k, v in self.settings.items()) or "the present settings"

    @property
    def typical(self) -> float:
        return statistics.median(self.times)


def candidates(cores: int, other_layers: Iterable[str]) -> list[Candidate]:
    """List the settings to try, starting with the present ones.

    The likeliest winners come next, so that they have been tried if time runs out.
    """

    def counts(numba: int, others: int) -> dict[str, object]:
        return {"num_threads": numba, "threads.blas": others, "threads.openmp": others}

    parts = [count for count in (cores // 2, cores // 4) if count]
    pairs = [(cores, 1), (1, 1), (1, cores), *((n, m) for n in parts for m in (1, n))]
    found = [counts(*pair) for pair in dict.fromkeys(pairs)]
    for layer in other_layers:
        found += ({"threading_layer": layer} | each for each in ({}, counts(cores, 1)))
    return list(map(Candidate, [{}, *found]))


@dataclass
class Race:
    """Times each candidate several times, within a budget."""

    command: Sequence[str]
    config: Config
    runners: list[Candidate]  # The first has the present settings.
    budget: float  # Seconds.
    on_run: Callable[[str], None]  # Told what is about to run.

    def run(self) -> None:
        """Run the command once to warm up, and then with each candidate in turn.

        Taking turns means that a busy spell on the machine slows them all alike.
        """
        deadline = time.monotonic() + self.budget
        present = self.runners[0]
        self.on_run("warming up")
        self._time(present, self.budget)
        if present.dropped:
            raise CommandFailed(f"with the present settings, the command {present.dropped}")
        expected = present.times.pop()
        for stage, each in self._turns():
            best = min(min(other.times, default=expected) for other in self.runners)
            left = deadline - time.monotonic()
            if left < (each.typical if each.times else best):
                return
            self.on_run(f"{stage}: {each}")
            self._time(each, left if each is present else min(left, 2 * best + 2))
            if present.dropped and time.monotonic() < deadline:
                raise CommandFailed(f"on a later run, the command {present.dropped}")

    def winner(self) -> Candidate | None:
        """Return the fastest candidate, or `None` if its gain is small or could be chance.

        Each of its runs must beat each run with the present settings. With few runs that happens by
        luck, so the gain must also exceed the scatter of the times.
        """
        present, *others = self.runners
        finishers = [each for each in others if len(each.times) > 1 and not each.dropped]
        if len(present.times) < 2 or not finishers:
            return None
        fastest = min(each.typical for each in finishers)
        # Among equals, the first is the one that changes least.
        best = next(each for each in finishers if each.typical <= fastest * 1.03)
        gain = present.typical - best.typical
        noise = statistics.stdev(best.times) + (present.typical - min(present.times))
        is_clear = max(best.times) < min(present.times) and gain > noise
        return best if is_clear and gain > LEAST_GAIN * present.typical else None

    def _turns(self) -> Iterator[tuple[str, Candidate]]:
        """Yield the stage and the candidate for each next run, chosen from the times so far."""
        for round in range(1, ROUNDS + 1):
            for each in self.runners:
                if not each.dropped:
                    yield f"round {round} of {ROUNDS}", each
            self._drop_losers()
        # Background load that recurs once a round hits the same candidate each time, and can pass
        # for a gain. Running just the two in turn breaks that rhythm.
        for _ in range(REMATCHES):
            if winner := self.winner():
                yield "confirming", winner
                yield "confirming", self.runners[0]

    def _drop_losers(self) -> None:
        """Drop the candidates that are far slower than the best, except the present settings."""
        timed = [each for each in self.runners if each.times and not each.dropped]
        for each in timed:
            margin = 1.3 if len(each.times) > 1 else 2  # One slow run may be bad luck.
            if each.settings and min(each.times) > margin * min(min(o.times) for o in timed):
                each.dropped = "was slower"

    def _time(self, candidate: Candidate, limit: float) -> None:
        """Run the command once, and give the candidate either a time or a reason to drop it."""
        sources = self.config.sources
        texts = {BY_KEY[key].variable: str(value) for key, value in candidate.settings.items()}
        config = resolve(replace(sources, overrides={**sources.overrides, **texts}))
        variables = config.variables_to_change(os.environ)
        with run_folder() as folder, open(folder / "output", "w+b") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            ending = run_supervised(
                self.command, variables, folder, limit=limit, in_background=True, **streams
            )
            output.seek(max(0, output.seek(0, os.SEEK_END) - 1000))
            last_words = output.read().decode(errors="replace").strip().rpartition("\n")[2]
        if ending.our_signal:
            raise SystemExit(128 + ending.our_signal)
        if ending.was_stopped:
            candidate.dropped = f"was stopped after {limit:.1f} s"
        elif ending.status:
            candidate.dropped = f"failed with status {ending.status}"
            candidate.dropped += last_words and f": {last_words}"
        else:
            candidate.times.append(ending.seconds)
