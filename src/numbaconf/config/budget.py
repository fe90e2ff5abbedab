"""The thread budget: this process's share of a job's cores, for Numba, BLAS and OpenMP."""

import re
from collections.abc import Mapping

from numbaconf.checks.entries import Entries, Entry, value_of
from numbaconf.config.sources import Sources
from numbaconf.findings import Origin
from numbaconf.machine.launchers import find_job
from numbaconf.schema.numba_kinds import AUTO
from numbaconf.schema.own_fields import BLAS, OPENMP, POOL_VARIABLES, TOTAL, WORKERS

NUMBA = "NUMBA_NUM_THREADS"
_SECTION = {TOTAL, WORKERS, BLAS, OPENMP}


def is_budgeted(written: Entries) -> bool:
    """Whether any count depends on the process's share."""
    return not _SECTION.isdisjoint(written) or value_of(written, NUMBA) == AUTO


def budget(written: Entries, sources: Sources) -> tuple[dict[str, Entry], dict[str, int]]:
    """The counts that follow from what is written, and what each pool's variable should say."""
    if not is_budgeted(written):
        return {}, {}
    job = find_job(sources.environ)
    total = value_of(written, TOTAL) or job.cores
    is_worker = sources.is_child or job.processes > 1
    workers = max(job.processes, value_of(written, WORKERS, 1)) if is_worker else 1
    share = max(1, min(total // workers, job.own_cores or total))

    def counted(name: str, count: int, why: str) -> Entry:
        entry = written.get(name) or Entry(AUTO, "", Origin(why))
        return entry if entry.value != AUTO else entry._replace(value=count, text=str(count))

    why = f"a share of threads.total, among {workers}" if workers > 1 else "threads.total"
    entries = {NUMBA: counted(NUMBA, share, why)}
    if _SECTION.isdisjoint(written):
        return entries, {}
    entries[TOTAL] = counted(TOTAL, total, "the usable cores")
    pools: dict[str, int] = {}
    for name in (OPENMP, BLAS):
        entry = entries[name] = counted(name, share, why)
        theirs = {} if name in sources.overrides else _users_counts(name, written, sources.environ)
        pools |= {variable: theirs.get(variable, entry.value) for variable in POOL_VARIABLES[name]}
        if count := next(iter(theirs.values()), None):
            beneath = entry.origin if name in written else None
            origin = Origin("environment", str(count), overrode=beneath)
            entries[name] = Entry(count, str(count), origin)
    return entries, pools


def count_in(text: str | None) -> int | None:
    """The count in a pool's variable. OpenMP's may list one for each level of nesting."""
    match = re.match(r"\s*(\d{1,9})", text or "")
    return int(match[1]) or None if match else None


def _users_counts(name: str, written: Entries, users: Mapping[str, str]) -> dict[str, int]:
    # BLAS libraries fall back on OpenMP's variable, so many people limit them with that alone.
    fallback = None if name in written else count_in(users.get("OMP_NUM_THREADS"))
    counts = {each: count_in(users.get(each)) or fallback for each in POOL_VARIABLES[name]}
    return {variable: count for variable, count in counts.items() if count}
