"""Generated programs give the same answers from the cache as without it.

TEST_CACHE_SEEDS=3 runs three seeds on each release; by default there is one, on the newest.
"""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from programs import LINKS, NEVER_CACHED, STATE, write_program
from support import PYTHONS, needs_signals, run, write

SEEDS = int(os.environ.get("TEST_CACHE_SEEDS", 0))
CASES = [(release, seed) for release in PYTHONS for seed in range(SEEDS)] or [("newest", 0)]
INSTALLED = "site-packages"
PARTS = 2  # So that two cores can share the kinds.
MAIN = """
    import importlib, json, sys
    functions = {name: importlib.import_module(f"{name}.main").f for name in sys.argv[1:]}
    print(json.dumps({name: [f(1.5), bool(f.stats.cache_hits)] for name, f in functions.items()}))
"""


def output(python, chance, *arguments, mode=None):
    environ = {**os.environ, "PYTHONHASHSEED": str(chance.randrange(1000))}
    environ["PYTHONPATH"] = os.pathsep.join(filter(None, [INSTALLED, os.getenv("PYTHONPATH")]))
    environ |= {"NUMBACONF_CACHE_MODE": mode} if mode else {}  # Or there are none of our hooks.
    done = run(python, "-B", "main.py", *arguments, env=environ)
    assert "ConfigWarning" not in done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(("release", "seed"), CASES)
def test_an_edit_to_any_link_in_a_chain(release, seed, part):
    """Each chain is a program. Two workers start it together, and then one link in it changes."""
    chance, python = random.Random(f"{release} {seed}"), PYTHONS[release]
    kinds = chance.sample(sorted(LINKS), len(LINKS))[part::PARTS]
    chains = {}
    while kinds:
        length = chance.randint(1, 3) if SEEDS else 1  # Alone, each kind is the one that changes.
        chain, kinds = kinds[:length], kinds[length:]
        # Numba pickles all that an objmode block's function can reach, and cannot pickle a stencil.
        chains[f"program{len(chains)}"] = sorted(chain, key=lambda kind: kind != "objmode")
    numbers = {name: [chance.randrange(1, 9) for _ in chain] for name, chain in chains.items()}
    write(MAIN, "main.py")

    def write_all():
        for name, chain in chains.items():
            write_program(name, chain, numbers[name])

    write_all()
    with ThreadPoolExecutor() as pool:
        cold, beside = pool.map(lambda _: output(python, chance, *chains, mode="all"), range(2))
    warm = output(python, chance, *chains, mode="all")
    for name, chain in chains.items():
        assert warm[name] == [cold[name][0], NEVER_CACHED.isdisjoint(chain)], chain
        assert beside[name][0] == cold[name][0], chain
        numbers[name][chance.randrange(len(chain))] += 1
    write_all()
    changed, uncached = output(python, chance, *chains, mode="all"), output(python, chance, *chains)
    for name, chain in chains.items():
        assert changed[name][0] == uncached[name][0] != cold[name][0], chain


HISTORY = """\
import contextlib, importlib, json, os, numba, numbaconf
def cache_off():
    is_on = "NUMBACONF_CACHE_MODE" in os.environ
    return numbaconf.override(cache={"mode": "off"}) if is_on else contextlib.nullcontext()
caller, out = lambda f: numba.njit(lambda x: f(x)), []
"""


def history(chance, chains):
    """A script that calls links in any order, changes their state, and turns the cache off."""
    lines = [HISTORY]
    for _ in range((8 if SEEDS else 4) * len(chains)):
        name = chance.choice(sorted(chains))
        index = chance.randrange(len(chains[name]))
        lines += [f"link = importlib.import_module('{name}.link{index + 1}')"]
        call = f"out.append(caller(link.f)({chance.choice(['1.5', 'numba.float32(2)'])}))"
        change = f"k = {chance.randint(1, 2)}; {STATE[chains[name][index]]}"
        lines += chance.choices([call, change, f"with cache_off(): {call}"], [5, 4, 1])
    return "\n".join([*lines, "print(json.dumps(out))"])


@pytest.mark.parametrize(("release", "seed"), CASES)
def test_histories(release, seed):
    """Whatever has run before, in this process or in one that filled the cache.

    The chains are installed packages, and before the last round each is upgraded.
    """
    chance, python = random.Random(f"{release} {seed}"), PYTHONS[release]
    kinds = chance.sample(sorted(STATE), len(STATE))
    chains = {f"program{number}": kinds[number::4] for number in range(4)}
    scripts = [history(chance, chains) for _ in range(4 if SEEDS else 2)]
    for version, order in ((1, scripts * 2 if SEEDS else [*scripts, scripts[0]]), (3, scripts[:1])):
        for name, chain in chains.items():
            write_program(Path(INSTALLED, name), chain, [version] * len(chain))
        uncached = {}
        for script in order:
            write(script, "main.py")
            uncached[script] = uncached.get(script) or output(python, chance)
            assert output(python, chance, mode="all") == uncached[script], script


INTERRUPTED = """
    import importlib, json, random, signal, sys
    from traceback import walk_stack
    import numba
    chance, raised, caught, out = random.Random(sys.argv[1]), [], [], []
    def expire(number, frame):
        # Numba cannot always be interrupted and then go on: it may drop what it is registering.
        callers = {each.f_code.co_name for each, _ in walk_stack(frame)}
        is_ours = frame.f_globals.get("__name__", "").startswith("numbaconf.")
        if is_ours and "install_registry" not in callers:
            kinds = [TimeoutError, KeyboardInterrupt, ValueError]
            if callers & {"propagate", "get_call_type"} and numba.version_info.short < (0, 60):
                kinds = [KeyboardInterrupt]  # These releases take any error for a typing error.
            elif "resolve_value_type" in callers:
                kinds.pop()  # There Numba itself takes a ValueError for an answer.
            raised.append(chance.choice(kinds)("expired"))
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise raised[-1]
    signal.signal(signal.SIGALRM, expire)
    for name in sys.argv[2:]:
        f = importlib.import_module(f"{name}.main").f
        for _ in range(5):
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-4, 5e-3), 1e-3)
            try:
                f(1.5), signal.setitimer(signal.ITIMER_REAL, 0)
            except BaseException as error:
                caught.append(error)
        out.append(f(1.5))
    print(json.dumps([out, len(raised), len(caught)]))
"""


@needs_signals
@pytest.mark.parametrize(("release", "seed"), CASES)
def test_signals_at_random_moments_of_a_load(release, seed):
    chance, python = random.Random(f"{release} {seed}"), PYTHONS[release]
    kinds = chance.sample(sorted(LINKS.keys() - NEVER_CACHED), 24 if SEEDS else 6)
    for number, kind in enumerate(kinds):
        write_program(f"program{number}", [kind], [1])
    names = [f"program{number}" for number in range(len(kinds))]
    write(MAIN, "main.py")
    expected = [value for value, _ in output(python, chance, *names, mode="all").values()]
    write(INTERRUPTED, "main.py")
    values, raised, caught = output(python, chance, seed, *names, mode="all")
    assert (values, caught) == (expected, raised)
    assert raised
