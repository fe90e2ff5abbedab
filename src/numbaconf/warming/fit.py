"""Counts the cache's entries that fit an environment, and says what keeps the others out."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from numbaconf.cache.storage.disk import File
from numbaconf.cache.storage.store import header_of
from numbaconf.machine.probe import TIMEOUT_SECONDS

# Only a process that has imported Numba under the configuration knows what its keys would hold.
_COMMAND = [sys.executable, "-P", "-c", "from numbaconf.warming.fit import main; main()"]


class Fit(NamedTuple):
    """How entries compare with an environment. Whether their functions were edited is not known."""

    fitting: int
    others: list[tuple[int, list[str]]]  # How many differ in each way, the commonest first.
    error: str | None = None  # Why Numba could not be asked.


def fit_of(files: Iterable[File], environ: Mapping[str, str]) -> Fit | None:
    """Compare the entries' headers, if any has one, with a process that has these variables."""
    found = (header_of(each) for each in files if each.path.suffix == ".entry")
    kinds = Counter(json.dumps(_environment_in(each)) for each in found if each)
    kinds.pop("{}", None)
    if not kinds:
        return None
    question = json.dumps([json.loads(each) for each in kinds])
    try:
        done = subprocess.run(
            _COMMAND,
            input=question,
            env=environ,
            capture_output=True,
            errors="replace",
            timeout=3 * TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Fit(0, [], "Numba did not start in time")
    if done.returncode:
        return Fit(0, [], done.stderr.strip().rpartition("\n")[2][:200] or "Numba did not start")
    counts: Counter[tuple[str, ...]] = Counter()
    answers = json.loads(done.stdout.strip().rpartition("\n")[2])
    for count, differences in zip(kinds.values(), answers, strict=True):
        counts[tuple(differences)] += count
    return Fit(counts.pop((), 0), [(count, [*each]) for each, count in counts.most_common()])


def _environment_in(header: Mapping[str, object]) -> dict[str, str]:
    """A key's components that are written out. Those of the function are digests, with an @."""
    components = header.get("components")
    items = components.items() if isinstance(components, dict) else ()
    return {label: str(text) for label, text in items if "@[" not in str(text)}


def main() -> None:
    from numbaconf.runtime.runtime import RUNTIME

    RUNTIME.start(is_to_run=False)
    from numbaconf.cache.keys.explanation import environment_here, what_keeps_out
    from numbaconf.runtime.code_cache import options_for

    options = options_for(RUNTIME.current())
    here = environment_here(options.release)
    answers = [what_keeps_out(each, here, options.setting_names) for each in json.load(sys.stdin)]
    print("\n" + json.dumps(answers))
