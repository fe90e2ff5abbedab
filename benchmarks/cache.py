"""Starts with `cache.mode: all` beside starts with stock Numba, in CPU seconds.

python benchmarks/cache.py [NAME ...]

A name is a program in workloads.py, or `edit`, `hot`, `workers` or `entries`. With none, it runs
all whose packages are installed, which takes about half an hour. Install vector and awkward in
an environment of their own, since they slow every other start.
"""

import json
import os
import statistics
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from timing import project
from workloads import EDITED, HOT, PROGRAMS

from numbaconf.cache.storage.store import Address, Store

PROGRAM = """
import hashlib, json, time, numba, numpy as np
from numba.core import event
compiled, seconds = [], None
class Counter(event.Listener):
    def on_end(self, event): ...
    def on_start(self, event):
        compiled.append(event.data["dispatcher"].py_func.__module__ or "numba.")
event.register("numba:compile", Counter())
{script}
theirs = sum(not module.startswith("numba.") for module in compiled)
print(json.dumps([hashlib.sha256(np.array(answer).tobytes()).hexdigest(), theirs, seconds]))
"""
FUNCTION = """
K = {constant}
@numba.njit
def f(a):{body}
answer = f(np.random.default_rng(0).random(20))
"""
TIMED = """
a, times = np.random.default_rng(0).random(200_000), []
for _ in range(200):
    start = time.process_time()
    f(a)
    times.append(time.process_time() - start)
seconds = min(times)
"""
HUNDRED = """
times = []
for k in range(100):
    function = numba.njit((lambda k: lambda x: x + k)(k))
    start = time.process_time()
    answer = function(1)
    times.append(time.process_time() - start)
seconds = sorted(times)[50]
"""
ONE_MISS = """
numba.njit(lambda: 0)()
start = time.process_time()
answer = numba.njit(lambda: {constant})()
seconds = time.process_time() - start
"""


class Start(NamedTuple):
    cpu: float
    megabytes: float
    answer: str
    compiled: int  # How many functions, besides Numba's own.
    seconds: float | None  # Whatever the program timed by itself.


def launch(script, folder, ours, cores=None):
    """Start a script in a new process, with its cache in a folder."""
    path, text = Path("program.py"), PROGRAM.format(script=script)
    if not path.exists() or path.read_text() != text:  # Numba's own cache goes by the date.
        path.write_text(text)
    folder = os.path.abspath(f"{folder}-{ours}")
    environ = {
        **os.environ,
        "NUMBA_CACHE_DIR": folder,
        "PYTENSOR_FLAGS": f"base_compiledir={folder}",
    }
    environ |= {"NUMBACONF_ACTIVATE": "1", "NUMBACONF_CACHE_MODE": "all"} if ours else {}
    return subprocess.Popen(
        [sys.executable, "-W", "ignore", path],
        env=environ,
        stdout=subprocess.PIPE,
        preexec_fn=cores and (lambda: os.sched_setaffinity(0, cores)),
    )


def finish(process):
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return Start(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, *json.loads(output))


def start(script, folder, ours):
    return finish(launch(script, folder, ours))


def side_by_side(script, folder):
    """A stock start and one of ours. They share one core at once, so each meets the same noise."""
    core = [min(os.sched_getaffinity(0))]
    processes = [launch(script, folder, ours, core) for ours in (False, True)]
    return list(map(finish, processes))


def agreement(*starts):
    return "results equal" if len({each.answer for each in starts}) == 1 else "results DIFFER"


def pairs(make_pair, seconds=20):
    """Several (stock, ours) pairs of starts, as many as fit in the time, but at most nine."""
    done = [make_pair(0)]
    while len(done) < 9 and sum(stock.cpu for stock, _ in done) < seconds:
        done.append(make_pair(len(done)))
    return done


def compared(done):
    """The pair with the median ratio, in words."""
    by_ratio = sorted((ours.cpu / stock.cpu, stock.cpu, ours.cpu) for stock, ours in done)
    _, stock, ours = by_ratio[len(done) // 2]
    ratios = f"{ours / stock:.2f} times as long, {stock / ours:.1f} times as fast"
    return f"{stock:.2f} s stock, {ours:.2f} s ours ({ratios})"


def program(name):
    script = PROGRAMS[name][1]
    first = pairs(lambda n: side_by_side(script, f"{name}{n}"), 12)
    second = pairs(lambda _: side_by_side(script, f"{name}0"))
    memory = first[0][1].megabytes / first[0][0].megabytes
    print(f"{name}: first start {compared(first)}, {memory:.2f} of the memory")
    counts = " and ".join(str(each.compiled) for each in second[-1])
    starts = [each for pair in first + second for each in pair]
    print(f"{name}: second start {compared(second)}, compiling {counts}; {agreement(*starts)}")


def edit():
    for name, body in EDITED.items():
        if name == "linalg" and not find_spec("scipy"):
            continue

        def pair(number, name=name, body=body):
            return side_by_side(FUNCTION.format(constant=number + 1, body=body), name)

        first, edited = pair(-1), pairs(pair, 15)
        print(f"{name}: first start {compared([first])}")
        print(f"{name}: after an edit {compared(edited)}; {agreement(*edited[-1])}")


def hot():
    for name, body in HOT.items():
        start(FUNCTION.format(constant=1, body=body), name, True)
        script = FUNCTION.format(constant=2, body=body) + TIMED
        rounds = [[start(script, name, ours).seconds for ours in (False, True)] for _ in range(3)]
        fresh, loaded = map(min, zip(*rounds, strict=True))
        print(f"{name}: runs {loaded / fresh:.2f} times as long with a loaded library")


def workers():
    script = FUNCTION.format(constant=1, body=EDITED["statistics"])
    cold, warm = start(script, "alone", True), start(script, "alone", True)
    processes = [launch(script, "together", True) for _ in range(4)]
    four = list(map(finish, processes))
    total, least = sum(each.cpu for each in four), cold.cpu + 3 * warm.cpu
    print(
        f"four cold workers: {total:.1f} s, {total / least:.2f} times one cold and three warm, "
        f"{total / (4 * cold.cpu):.2f} times four cold; {agreement(cold, warm, *four)}"
    )


def entries():
    """The others are in the same package's folder as the hundred that are loaded."""
    sizes = (100, 50_000)
    for size in sizes:
        start(HUNDRED, f"entries{size}", True)
        store = Store(Path(f"entries{size}-True"))
        for number in range(size - len(store.files())):
            store.write(Address("__main__", f"{number:016x}", f"{number:040x}"), {}, b"", None)
    for what, script in (("hit", HUNDRED), ("miss", ONE_MISS)):
        rounds = [
            [start(script.format(constant=n + 1), f"entries{size}", True).seconds for size in sizes]
            for n in range(5)
        ]
        few, many = (statistics.median(side) * 1e3 for side in zip(*rounds, strict=True))
        print(f"a {what}: {few:.2f} ms among 100, {many:.2f} among 50,000 ({many / few:.2f})")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    others = {each.__name__: each for each in (edit, hot, workers, entries)}
    installed = [name for name, (module, _) in PROGRAMS.items() if find_spec(module)]
    with project():
        os.remove(".numba_config.yaml")
        for name in sys.argv[1:] or [*installed, *others]:
            others[name]() if name in others else program(name)
