"""Generated programs give the same answers from the cache as without it, before and after a change.

TEST_CACHE_SEEDS=3 runs three seeds on each release, each with every kind of link.
"""

import json
import os
import random

import pytest
from programs import AMBIENT, LINKS, NEVER_CACHED, write_program
from support import PYTHONS, run, write

SEEDS = int(os.environ.get("TEST_CACHE_SEEDS", 0))
CASES = [(release, seed) for release in PYTHONS for seed in range(SEEDS)] or [("newest", 0)]
MAIN = """
    import importlib, json, sys
    import numbaconf
    numbaconf.reload_config()
    functions = {name: importlib.import_module(f"{name}.main").f for name in sys.argv[1:]}
    print(json.dumps({name: [f(1.5), bool(f.stats.cache_hits)] for name, f in functions.items()}))
"""


def compare(python, chains, chance):
    """Each chain is a program. In each, one link changes."""
    chains = {f"program{number}": chain for number, chain in enumerate(chains)}
    numbers = {name: [chance.randrange(1, 9) for _ in chain] for name, chain in chains.items()}
    write(MAIN, "main.py")

    def answers(**variables):
        for name, chain in chains.items():
            write_program(name, chain, numbers[name])
        seed = str(chance.randrange(1000))
        environ = {**os.environ, **variables, "PYTHONHASHSEED": seed}
        done = run(python, "-B", "main.py", *chains, env=environ)
        assert "ConfigWarning" not in done.stderr
        return json.loads(done.stdout)

    cold, warm = answers(NUMBACONF_CACHE_MODE="all"), answers(NUMBACONF_CACHE_MODE="all")
    for name, chain in chains.items():
        assert warm[name] == [cold[name][0], NEVER_CACHED.isdisjoint(chain)], chain
        numbers[name][chance.randrange(len(chain))] += 1
    changed, uncached = answers(NUMBACONF_CACHE_MODE="all"), answers()
    for name, chain in chains.items():
        assert changed[name][0] == uncached[name][0] != cold[name][0], chain


@pytest.mark.parametrize(("release", "seed"), CASES)
def test_chains_of_modules(release, seed):
    chance = random.Random(f"{release} {seed}")
    kinds = sorted(LINKS.keys() - AMBIENT)
    chance.shuffle(kinds)
    kinds = kinds if SEEDS else kinds[:14]
    chains = []
    while kinds:
        length = chance.randint(1, 3)
        chains.append(kinds[:length])
        del kinds[:length]
    compare(PYTHONS[release], chains, chance)


@pytest.mark.skipif(not SEEDS, reason="set TEST_CACHE_SEEDS")
@pytest.mark.parametrize("release", PYTHONS)
@pytest.mark.parametrize("kind", sorted(AMBIENT))
def test_extensions_that_no_global_names(release, kind):
    compare(PYTHONS[release], [[kind]], random.Random(release))
