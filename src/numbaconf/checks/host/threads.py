"""Whether the thread count and the threading layer suit a machine."""

import os
from collections.abc import Iterator

from numbaconf.checks.bindings import asks_for_us, found_at, is_on, value_of
from numbaconf.checks.host.trial import Trial, on_machine
from numbaconf.findings import Finding, Impact, Rule
from numbaconf.machine.layers import NEED_TBB, acceptable_layers, chosen_layer, library_path
from numbaconf.schema.numba_kinds import LAYERS
from numbaconf.schema.registry import SETTINGS

TOO_MANY_THREADS = Rule(
    "too-many-threads",
    Impact.DOUBT,
    "Numba would start more threads than the process may use. It ignores cgroup quotas, a "
    "scheduler's allocation and OMP_NUM_THREADS.",
    "A container limited to 2 CPUs on a 64-core host.",
    "Write `threads: {total: auto}`, which follows the limit, or set `num_threads`.",
)
MISSING_THREADING_LAYER = Rule(
    "missing-threading-layer",
    Impact.HOST,
    "The chosen threading layer does not load. Numba fails at the first parallel call.",
    "`threading_layer: tbb` without TBB.",
    "Install the layer, or choose one that loads.",
)
OLD_TBB = Rule(
    "old-tbb",
    Impact.DOUBT,
    "Numba finds a TBB that is older than 2021.6. It warns of that in every process that makes a "
    "parallel call, and does not use it.",
    "The `libtbb12` of Ubuntu 22.04, which is 2021.5.",
    "Install a newer TBB and set `threading_layer: tbb`, or name another layer.",
)

_THREADS, _LAYER, _NO_JIT = "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER", "NUMBA_DISABLE_JIT"
_ACTIVATE = "NUMBACONF_ACTIVATE"


@on_machine
def too_many_threads(trial: Trial) -> Iterator[Finding]:
    bindings, machine = trial.bindings, trial.machine
    cores, binding = machine.cores, bindings.get(_THREADS)
    is_auto = binding and not SETTINGS[_THREADS].kind.is_portable(binding.origin.text or "")
    if cores is None or is_auto or is_on(bindings, _NO_JIT):
        return
    threads, limit = binding.value if binding else cores.affinity, cores.usable
    if limit == cores.affinity:
        cause = f"the process's affinity allows {limit}"
    elif launcher := next((name for name, n in cores.grants.items() if n == limit), None):
        cause = f"{launcher} allocated {limit}"
    else:
        cause = f"a cgroup quota allows {cores.quota:g}"
    help = f"set {_THREADS}={limit}"
    if binding is None and machine.omp_num_threads and machine.omp_num_threads < limit:
        limit = machine.omp_num_threads
        cause = f"OMP_NUM_THREADS, which Numba ignores, asks for {limit}"
        help = (
            f"if that is to limit the whole job, set {_THREADS}={limit} too; if it is only to "
            "limit BLAS, all is well, and num_threads: auto says so"
        )
        help += "" if _is_applied(trial) else ", with activate: true"
    if threads > limit:
        message = f"Numba will start {threads} threads, but {cause}"
        yield found_at(bindings, _THREADS, TOO_MANY_THREADS, message, help)


@on_machine
def missing_layer(trial: Trial) -> Iterator[Finding]:
    bindings, machine = trial.bindings, trial.machine
    binding, loadable = bindings.get(_LAYER), machine.threading_layers
    if binding is None or loadable is None or is_on(bindings, _NO_JIT):
        return
    acceptable = acceptable_layers(binding.value, LAYERS, machine.platform)
    if set(acceptable) & set(loadable):
        return
    if machine.unlisted_tbb and binding.value in NEED_TBB:
        if trial.is_applied:
            return  # The runtime loads it.
        folder = os.path.dirname(machine.unlisted_tbb)
        message = f"TBB is installed in {folder}, but that is not on the loader's path"
        variable = library_path(machine.platform)
        help = f"{_how_to_apply(trial)}, so that numbaconf loads it, or add that to {variable}"
    else:
        needs = "" if binding.value in LAYERS else f" needs {' or '.join(acceptable)}, which"
        message = f"the threading layer {binding.value}{needs} does not load here"
        help = f"choose a layer that loads ({', '.join(loadable)})"
        for layer in (each for each in acceptable if each != "workqueue"):
            help += f"; or for {layer}, {machine.how_to_get(layer)}"
    yield MISSING_THREADING_LAYER.found(message, help, _LAYER, binding.place)


@on_machine
def old_tbb(trial: Trial) -> Iterator[Finding]:
    bindings, machine = trial.bindings, trial.machine
    old, wanted = machine.old_tbb, value_of(bindings, _LAYER, "default")
    if old is None or is_on(bindings, _NO_JIT):
        return
    loads_our_own = trial.is_applied and wanted in NEED_TBB
    is_found = not (loads_our_own and machine.unlisted_tbb) if old.is_listed else loads_our_own
    order, others = value_of(bindings, f"{_LAYER}_PRIORITY", LAYERS), machine.threading_layers or ()
    if not is_found or chosen_layer(wanted, order, ("tbb", *others), machine.platform) != "tbb":
        return
    message = (
        f"{old.path} is too old for Numba (interface {old.interface}, from before TBB 2021.6), so "
        "each process warns of it and goes without TBB"
    )
    steps = [] if machine.unlisted_tbb else [f"get a newer one with {machine.how_to_get('tbb')}"]
    steps += [] if wanted in NEED_TBB else ["set threading_layer: tbb"]
    steps += [] if _is_applied(trial) else [_how_to_apply(trial)]
    help = f"{', and '.join(steps)}, so that numbaconf loads {machine.unlisted_tbb or 'it'}"
    help += "".join(f"; or set threading_layer: {each}" for each in others[:1])
    yield found_at(bindings, _LAYER, OLD_TBB, message, help)


def _is_applied(trial: Trial) -> bool:
    """On a described machine, only the settings themselves can show that they will be applied."""
    return trial.is_applied and bool(trial.directory or asks_for_us(trial.bindings))


def _how_to_apply(trial: Trial) -> str:
    switch = trial.bindings.get(_ACTIVATE)
    is_off_by_variable = switch and not switch.value and not switch.origin.path
    return f"unset {_ACTIVATE}" if is_off_by_variable else "write activate: true"
