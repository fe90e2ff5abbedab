"""What LLVM knows about CPUs. Whatever could abort the process runs in a child."""

import json
import re
from functools import cache, lru_cache
from typing import NamedTuple

from numbaconf.machine.probe import ProbeError, run_script

# The architectures that Numba runs on.
TRIPLES = ("x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "powerpc64le-unknown-linux-gnu")


class Names(NamedTuple):
    cpus: frozenset[str]
    features: frozenset[str]


@cache
def known_names(triple: str) -> Names:
    listing = run_script("llvm_names", triple).stderr
    cpus, _, features = listing.partition("Available features")
    entry = re.compile(r"^  (\S+) +- ", re.MULTILINE)
    return Names(frozenset(entry.findall(cpus)), frozenset(entry.findall(features)))


@lru_cache(maxsize=32)
def trial_failure(name: str | None, features: str | None) -> str | None:
    """How code for this CPU name and these features dies here, or `None` if it runs."""
    try:
        run_script("llvm_trial", json.dumps([name, features]))
    except ProbeError as error:
        run_script("llvm_trial", "[null, null]")  # Raises if the trial itself is at fault.
        return str(error)
    return None
