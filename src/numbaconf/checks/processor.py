"""Whether LLVM knows the configured CPU name and features, and their code can run."""

from collections.abc import Iterator

from numbaconf.checks.bindings import (
    Bindings,
    Given,
    before_running,
    each_value,
    found_at,
    value_of,
)
from numbaconf.checks.surprises import SURPRISING_VALUE
from numbaconf.findings import Finding, Impact, Rule
from numbaconf.machine import llvm
from numbaconf.machine.cpu import Cpu, probe_cpu
from numbaconf.machine.probe import ProbeError, is_frozen
from numbaconf.schema.kinds import nearest

UNKNOWN_CPU = Rule(
    "unknown-cpu",
    Impact.FATAL,
    "The installed llvmlite knows no such CPU or feature. LLVM ignores it, or aborts the process.",
    "cpu_name: skylak",
    "cpu_name: skylake",
)
UNSUPPORTED_CPU = Rule(
    "unsupported-cpu",
    Impact.HOST,
    "Code for this CPU name or these features would abort or die of SIGILL on the machine. "
    "reload_config() and `config run` refuse it.",
    "`cpu_features: +avx512f` on a CPU without AVX-512.",
    "Delete the setting, and Numba compiles for the CPU it runs on.",
)
PROBE_FAILED = Rule(
    "probe-failed",
    Impact.DOUBT,
    "Part of the machine could not be examined, so the checks that need it did not run.",
    "NVML reports a driver/library version mismatch.",
    "Deal with the cause that the finding names.",
)

_NAME, _FEATURES = "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"
# LLVM has dropped these, so turning one off is right for every release.
_RETIRED = {"-3dnow", "-3dnowa", "-avx512er", "-avx512pf", "-prefetchwt1", "-mpx", "-amx-transpose"}


@each_value
def unknown_cpu(given: Given) -> Iterator[Finding]:
    """Any architecture's name will do: the file may be meant for another machine."""
    if given.setting.key == "cpu_name" and given.value not in (None, "generic"):
        what, unknown = "cpus", {given.value}
    elif given.setting.key == "cpu_features" and given.value:
        what, unknown = "features", {feature[1:] for feature in set(given.value) - _RETIRED}
    else:
        return
    if is_frozen():
        return
    known: set[str] = set()
    try:
        for triple in llvm.TRIPLES:
            known |= getattr(llvm.known_names(triple), what)
            if unknown <= known:
                return
    except ProbeError as error:
        yield given.breaks(
            PROBE_FAILED, f"LLVM did not list its {what}: {error}", "reinstall llvmlite"
        )
        return
    for name in sorted(unknown - known)[:10]:
        meant = nearest(name, known)
        help = f"did you mean {meant}?" if meant else "delete it, or upgrade llvmlite and Numba"
        # LLVM only warns of a feature that it is asked to leave out.
        is_harmless = what == "features" and f"+{name}" not in given.value
        rule = SURPRISING_VALUE if is_harmless else UNKNOWN_CPU
        yield given.breaks(rule, f"{name[:80]!r} is not among LLVM's {what}", help)


@before_running
def unsupported_here(bindings: Bindings) -> list[Finding]:
    return unsupported_cpu(bindings, None)


def unsupported_cpu(bindings: Bindings, cpu: Cpu | None) -> list[Finding]:
    """Check against a described processor, or else against this one, with a trial run."""
    if (_NAME not in bindings and _FEATURES not in bindings) or is_frozen():
        return []
    try:
        problems = list(_mismatches(bindings, cpu or probe_cpu()))
        if cpu is None and not problems:
            problems += _failed_trial(bindings)
    except ProbeError as error:
        return [PROBE_FAILED.found(f"LLVM did not answer: {error}", "reinstall llvmlite")]
    help = "delete the setting, and Numba compiles for the CPU it runs on"
    return [found_at(bindings, name, UNSUPPORTED_CPU, message, help) for name, message in problems]


def _mismatches(bindings: Bindings, cpu: Cpu) -> Iterator[tuple[str, str]]:
    architecture = cpu.triple.partition("-")[0]
    name = value_of(bindings, _NAME, "generic")
    if name != "generic" and name not in llvm.known_names(cpu.triple).cpus:
        yield _NAME, f"{name} is not a CPU of this machine's architecture, {architecture}"
    features = value_of(bindings, _FEATURES, ())
    signs = {feature[1:]: feature[0] for feature in features}  # The last mention wins.
    if lacking := [f for f, sign in signs.items() if sign == "+" and cpu.features.get(f) is False]:
        yield _FEATURES, f"this {cpu.name} lacks {', '.join(lacking)}: the code would die of SIGILL"
    wanted = {feature for feature, sign in signs.items() if sign == "+"}
    if wanted and (foreign := sorted(wanted - llvm.known_names(cpu.triple).features)):
        yield _FEATURES, f"{architecture} has no feature called {', '.join(foreign)}"


def _failed_trial(bindings: Bindings) -> Iterator[tuple[str, str]]:
    """A name implies features that LLVM does not list, and some combinations abort it."""
    name, features = (
        bindings[each].text if each in bindings else None for each in (_NAME, _FEATURES)
    )
    if name == "generic" and features is None:
        return
    if failure := llvm.trial_failure(name, features):
        yield _NAME if name else _FEATURES, f"a trial of code for this CPU died: {failure}"
