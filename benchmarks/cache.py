"""Starts with `cache.mode: all` beside starts with stock Numba, in CPU seconds.

python benchmarks/cache.py [stumpy] [librosa] [umap] [entries]; all four take about ten minutes.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from timing import project

from numbaconf.cache.store import Address, Store

# Each leaves its result in `answer`.
SCRIPTS = {
    "stumpy": """
import stumpy
answer = stumpy.stump(np.random.default_rng(0).random(2000), 50)[:, :2].astype(float)
""",
    "librosa": """
import librosa
y = librosa.clicks(times=np.arange(0, 5, 0.5), length=110250) + librosa.tone(440, length=110250)
beats, pitch = librosa.beat.beat_track(y=y)[1], librosa.yin(y, fmin=100, fmax=1000)
parts = beats, pitch, librosa.feature.mfcc(y=y)
answer = np.concatenate([part.ravel() for part in parts])
""",
    "umap": """
import umap
points = np.random.default_rng(0).random((500, 10))
model = umap.UMAP(n_epochs=20, random_state=0, force_approximation_algorithm=True)
answer = model.fit_transform(points)
""",
}
TURN_ON = "import numbaconf; numbaconf.reload_config()"
PROGRAM = """
{turn_on}
import hashlib, json, numpy as np
from numba.core import event
compiled = []
class Counter(event.Listener):
    def on_end(self, event): ...
    def on_start(self, event):
        compiled.append(event.data["dispatcher"].py_func.__module__ or "numba.")
event.register("numba:compile", Counter())
{script}
theirs = sum(not module.startswith("numba.") for module in compiled)
print(json.dumps([hashlib.sha256(answer.tobytes()).hexdigest(), theirs]))
"""
HITS = f"""
{TURN_ON}
import numba, statistics, time
times = []
for k in range(100):
    function = numba.njit((lambda k: lambda x: x + k)(k))
    start = time.process_time()
    function(1)
    times.append(time.process_time() - start)
print([statistics.median(times), len(function.stats.cache_hits)])
"""


def run(code, folder, ours):
    """Return the CPU seconds that a new Python takes, and what it prints."""
    environ = {**os.environ, "NUMBA_CACHE_DIR": os.path.abspath(folder)}
    environ |= {"NUMBACONF_CACHE_MODE": "all"} if ours else {}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, "-c", code], env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, json.loads(done.stdout)


def starts(name):
    def start(ours):
        code = PROGRAM.format(turn_on=TURN_ON if ours else "", script=SCRIPTS[name])
        return run(code, f"{name}-{ours}", ours)

    cold = [start(False), start(True)]
    second = [(start(False), start(True))]
    while len(second) < 9 and sum(stock[0] for stock, _ in second) < 20:
        second.append((start(False), start(True)))
    stock, ours = (
        statistics.median(each[0] for each in side) for side in zip(*second, strict=True)
    )
    answers = {answer for _, (answer, _) in (*cold, *(each for pair in second for each in pair))}
    print(
        f"{name}: first start {cold[0][0]:.1f} s stock, {cold[1][0]:.1f} s ours "
        f"({cold[1][0] / cold[0][0]:.2f} times as long; target 1.1); "
        f"second start {stock:.2f} s stock, {ours:.2f} s ours ({stock / ours:.2f} times as fast), "
        f"compiling {second[0][0][1][1]} and {second[0][1][1][1]} of its functions; "
        f"results {'equal' if len(answers) == 1 else 'DIFFER'}",
        flush=True,
    )


def entries():
    """The others are in the same package's folder as the hundred that are loaded."""
    sizes = (100, 10_000)
    for size in sizes:
        run(HITS, f"entries-{size}", True)
        store = Store(Path(f"entries-{size}"))
        for number in range(size - len(store.files())):
            store.write(Address("__main__", f"{number:016x}", f"{number:040x}"), {}, b"", None)
    rounds = [[run(HITS, f"entries-{size}", True)[1] for size in sizes] for _ in range(5)]
    assert all(was_hit for each in rounds for _, was_hit in each)
    few, many = (statistics.median(time for time, _ in side) for side in zip(*rounds, strict=True))
    print(f"a hit: {few * 1e3:.2f} ms among 100, {many * 1e3:.2f} among 10,000 ({many / few:.2f})")


if __name__ == "__main__":
    with project():
        os.remove(".numba_config.yaml")
        for name in sys.argv[1:] or [*SCRIPTS, "entries"]:
            entries() if name == "entries" else starts(name)
