"""The thread budget: this process's share of a job's cores, for Numba, BLAS and OpenMP."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from numbaconf.checks.bindings import Binding, Bindings, value_of
from numbaconf.config.sources import Sources
from numbaconf.findings import Origin
from numbaconf.machine.launchers import Job, find_job
from numbaconf.schema.numba_kinds import AUTO
from numbaconf.schema.own_fields import BLAS, OPENMP, POOL_VARIABLES, TOTAL, WORKERS

NUMBA = "NUMBA_NUM_THREADS"
_SECTION = {TOTAL, WORKERS, BLAS, OPENMP}
_OLDER_NAMES = {"OPENBLAS_NUM_THREADS": "GOTO_NUM_THREADS"}  # Read if the newer is not set.


class Share(NamedTuple):
    """One process's part of the cores, and how it comes about."""

    job: Job
    total: int
    divisors: Mapping[str, int]  # Counts of processes, by who gives each.
    processes: int

    @classmethod
    def of(cls, written: Bindings, sources: Sources) -> "Share":
        job = find_job(sources.environ, sources.from_launchers)
        total = value_of(written, TOTAL) or job.cores
        workers = value_of(written, WORKERS, 1)
        if workers > job.processes and (sources.is_child or job.processes > 1):
            return cls(job, total, {"threads.workers": workers}, workers)
        return cls(job, total, job.workers, job.processes)

    @property
    def threads(self) -> int:
        return max(1, min(self.total // self.processes, self.job.own_cores or self.total))


def is_budgeted(written: Bindings) -> bool:
    """Whether any count depends on the process's share."""
    return not _SECTION.isdisjoint(written) or value_of(written, NUMBA) == AUTO


def budget(
    written: Bindings, sources: Sources
) -> tuple[Share | None, dict[str, Binding], dict[str, int]]:
    """The share, the counts that follow from it, and what each pool's variable should say."""
    if not is_budgeted(written):
        return None, {}, {}
    share = Share.of(written, sources)

    def counted(name: str, count: int, why: str) -> Binding:
        binding = written.get(name) or Binding(AUTO, "", Origin(why))
        return binding if binding.value != AUTO else binding._replace(value=count, text=str(count))

    why = "threads.total"
    if share.divisors:
        why = f"a share of {why}, among {share.processes} ({', '.join(share.divisors)})"
    bindings = {NUMBA: counted(NUMBA, share.threads, why)}
    if _SECTION.isdisjoint(written):
        return share, bindings, {}
    bindings[TOTAL] = counted(TOTAL, share.total, "the usable cores")
    pools: dict[str, int] = {}
    for name in (OPENMP, BLAS):
        binding = bindings[name] = counted(name, share.threads, why)
        # A launcher's own count is a ceiling: the budget may divide it, but not exceed it.
        divided = {each for each, grant in share.job.pool_grants.items() if grant >= binding.value}
        users = {each: text for each, text in sources.environ.items() if each not in divided}
        theirs = {} if name in sources.in_code else _users_counts(name, written, users)
        pools |= {
            variable: theirs.get(variable, binding.value) for variable in POOL_VARIABLES[name]
        }
        if count := next(iter(theirs.values()), None):
            beneath = binding.origin if name in written else None
            origin = Origin("environment", str(count), overrode=beneath)
            bindings[name] = Binding(count, str(count), origin)
    return share, bindings, pools


def count_in(text: str | None) -> int | None:
    """The count in a pool's variable. OpenMP's may list one for each level of nesting."""
    match = re.match(r"\s*(\d{1,9})", text or "")
    return int(match[1]) or None if match else None


def users_count(variable: str, users: Mapping[str, str]) -> int | None:
    """What the user has asked of the library that reads this variable, under any of its names."""
    return count_in(users.get(variable)) or count_in(users.get(_OLDER_NAMES.get(variable, "")))


def _users_counts(name: str, written: Bindings, users: Mapping[str, str]) -> dict[str, int]:
    # BLAS libraries fall back on OpenMP's variable, so many people limit them with that alone.
    fallback = None if name in written else count_in(users.get("OMP_NUM_THREADS"))
    counts = {each: users_count(each, users) or fallback for each in POOL_VARIABLES[name]}
    return {variable: count for variable, count in counts.items() if count}
