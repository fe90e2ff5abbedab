"""Whether a configuration fits a machine's GPUs, toolkit and driver."""

import re
from collections.abc import Iterator
from dataclasses import replace

from numbaconf.checks.bindings import Binding, Bindings, is_on, texts_of
from numbaconf.checks.host.trial import Trial, on_machine
from numbaconf.checks.processor import PROBE_FAILED
from numbaconf.checks.surprises import SURPRISING_VALUE
from numbaconf.findings import NOWHERE, Finding, Impact, Place, Rule
from numbaconf.machine.capabilities import CAPABILITIES, NUMBA_CUDA_FLOOR, Version, compiled_by
from numbaconf.machine.description import Machine
from numbaconf.machine.gpus import Gpu
from numbaconf.machine.kernel_trials import MLIR, NUMBA_CUDA, KernelTrial, is_link_error
from numbaconf.machine.visibility import Selection, select

MISSING_DEVICE = Rule(
    "missing-device",
    Impact.HOST,
    "CUDA_VISIBLE_DEVICES names a GPU that the machine lacks. CUDA ends the list there.",
    "`CUDA_VISIBLE_DEVICES=1` with one GPU.",
    "CUDA_VISIBLE_DEVICES=0",
)
AMBIGUOUS_DEVICE = Rule(
    "ambiguous-device",
    Impact.DOUBT,
    "The machine has unlike GPUs, which CUDA numbers fastest first and nvidia-smi in PCI order.",
    "`CUDA_VISIBLE_DEVICES=0` with a T4 and an A100.",
    "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name the GPU by its UUID.",
)
UNSUPPORTED_CAPABILITY = Rule(
    "unsupported-capability",
    Impact.HOST,
    "A compute capability is too new for a visible GPU, or outside the toolkit's range.",
    '`force_cuda_cc: "9.0"` with an A100.',
    "Choose a capability that both support, or delete the setting.",
)
OLD_DRIVER = Rule(
    "old-driver",
    Impact.HOST,
    "The driver belongs to an older major version of CUDA than the toolkit, and cannot run "
    "what it compiles.",
    "Toolkit 13.0 with a CUDA 12.4 driver.",
    "Upgrade the driver, or install an older toolkit.",
)
NEWER_TOOLKIT = Rule(
    "newer-toolkit",
    Impact.DOUBT,
    "The toolkit is a later minor version than the driver, which may reject its PTX.",
    "Toolkit 12.5 with a CUDA 12.4 driver.",
    "Upgrade the driver, or install the matching toolkit.",
)

BROKEN_TOOLKIT = Rule(
    "broken-toolkit",
    Impact.HOST,
    "In a trial by `config doctor`, the CUDA toolkit's libnvvm did not load, or a small kernel did "
    "not compile or link. Where no GPU is visible, this is only a warning.",
    "`numba-cuda[cu12]` beside `nvidia-nvvm` 13, whose code the linker of CUDA 12 cannot read.",
    "Remove or upgrade the wheel that the finding names, or install another toolkit.",
)

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_FORCED, _DEFAULT = "NUMBA_FORCE_CUDA_CC", "NUMBA_CUDA_DEFAULT_PTX_CC"


def visible(bindings: Bindings, machine: Machine) -> Selection:
    driver = machine.nvidia if machine.nvidia and machine.nvidia.gpus else machine.amd
    hip = machine.hip_visible_devices
    environ = {**texts_of(bindings), **({} if hip is None else {"HIP_VISIBLE_DEVICES": hip})}
    return select(driver.gpus if driver else (), environ)


def uses_gpus(bindings: Bindings) -> bool:
    return not is_on(bindings, "NUMBA_ENABLE_CUDASIM", "NUMBA_DISABLE_CUDA")


@on_machine
def unfit_devices(trial: Trial) -> Iterator[Finding]:
    bindings, machine = trial.bindings, trial.machine
    if not uses_gpus(bindings):
        return
    selection = visible(bindings, machine)
    for gpu in selection.gpus:
        if gpu.error:
            message = f"GPU {gpu.index} did not answer: {gpu.error}"
            yield PROBE_FAILED.found(message, "check it with nvidia-smi")
    is_known = not machine.failures.keys() & {"nvidia", "amd"}
    if machine.amd and machine.hip_visible_devices is not None and not machine.nvidia:
        if selection.stopped_at is not None:
            yield _missing_device("HIP", selection)
    elif _VISIBLE in bindings and is_known:
        yield from _selection(bindings[_VISIBLE], selection)
    gpus = [gpu for gpu in selection.gpus if gpu.vendor == "nvidia" and gpu.capability]
    yield from _capabilities(bindings, machine, gpus)
    yield from _kernel_trials(bindings, machine, gpus)
    if gpus:
        yield from _driver(bindings, machine)


def _selection(binding: Binding, selection: Selection) -> Iterator[Finding]:
    if selection.stopped_at is not None:
        yield _missing_device("CUDA", selection, binding.place)
    if selection.is_guess and selection.gpus:
        yield AMBIGUOUS_DEVICE.found(
            f"CUDA numbers unlike GPUs fastest first, not as nvidia-smi does; {binding.text} is "
            f"probably {_remaining(selection)}",
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID, or use UUIDs",
            _VISIBLE,
            binding.place,
        )


def _missing_device(runtime: str, selection: Selection, place: Place = NOWHERE) -> Finding:
    remaining = _remaining(selection)
    return MISSING_DEVICE.found(
        f"{selection.stopped_at} is not a GPU here, so {runtime} is left with {remaining}",
        "name each GPU once, by an index or a unique UUID prefix, or write -1 for none",
        f"{runtime}_VISIBLE_DEVICES",
        place,
    )


def _remaining(selection: Selection) -> str:
    return ", ".join(map(_named, selection.gpus)) or "no GPU"


def _capabilities(bindings: Bindings, machine: Machine, gpus: list[Gpu]) -> Iterator[Finding]:
    toolkit = machine.toolkit.version if machine.toolkit else None
    supported = compiled_by(toolkit) if toolkit else []
    for variable in filter(bindings.__contains__, (_FORCED, _DEFAULT)):
        wanted = bindings[variable].value
        has_floor = variable == _DEFAULT and not _has_numbas_own_cuda(machine)
        floor = NUMBA_CUDA_FLOOR if has_floor else Version(0, 0)
        wanted = max(wanted, floor)
        if too_old := [gpu for gpu in gpus if gpu.capability and gpu.capability < wanted]:
            message = f"code for {wanted} cannot run on {', '.join(map(_named, too_old))}"
        elif supported and wanted not in supported:
            message = f"toolkit {toolkit} does not compile for {wanted}"
        else:
            continue
        ceiling = min((gpu.capability for gpu in gpus if gpu.capability), default=CAPABILITIES[-1])
        fitting = [each for each in supported or CAPABILITIES if floor <= each <= ceiling]
        help = "delete the setting"
        if fitting:
            choice = fitting[-1] if gpus else f"one of {', '.join(map(str, fitting))}"
            help = f"write {choice}, or {help}"
        elif has_floor:
            help += f", and pass cc= to compile_ptx(), since numba-cuda raises it to {floor}"
        yield UNSUPPORTED_CAPABILITY.found(message, help, variable, bindings[variable].place)

    if not supported or not gpus:
        return
    if too_old := [gpu for gpu in gpus if gpu.capability and gpu.capability < supported[0]]:
        message = f"toolkit {toolkit} no longer compiles for {', '.join(map(_named, too_old))}"
        yield UNSUPPORTED_CAPABILITY.found(message, "install an older toolkit")
    elif _DEFAULT not in bindings and _has_numbas_own_cuda(machine) and supported[0] > (5, 0):
        message = f"compile_ptx() assumes 5.0, which toolkit {toolkit} does not compile for"
        help = f"set {_DEFAULT}={supported[0]}, or install numba-cuda"
        yield SURPRISING_VALUE.found(message, help, _DEFAULT)


def _kernel_trials(bindings: Bindings, machine: Machine, gpus: list[Gpu]) -> Iterator[Finding]:
    toolkit = machine.toolkit.version if machine.toolkit else None
    lowest = min(compiled_by(toolkit), default=None) if toolkit else None
    # `_capabilities` has already named the GPUs that the toolkit is known to have dropped.
    gpus_left = [gpu for gpu in gpus if not (lowest and gpu.capability and gpu.capability < lowest)]
    for trial in machine.kernels or ():
        if trial.load_error:
            message = f"{trial.compiler} cannot load {trial.nvvm or 'libnvvm'}: {trial.load_error}"
            found = BROKEN_TOOLKIT.found(message, "repair that toolkit, or install another")
            yield found if gpus else replace(found, severity="warning")
        if clash := _clash(trial):
            yield clash if gpus else replace(clash, severity="warning")
            continue
        if _FORCED in bindings and trial.compiler != MLIR:
            continue  # Then it does not compile for the GPU's own capability.
        by_error: dict[str, list[str]] = {}
        for gpu in gpus_left:
            if error := trial.errors.get(str(gpu.capability)):
                by_error.setdefault(error, []).append(_named(gpu))
        for error, names in by_error.items():
            step = "link" if is_link_error(error) else "compile"
            message = f"{trial.compiler} cannot {step} a kernel for {', '.join(names)}: {error}"
            help = "install a toolkit that supports both this GPU and this compiler"
            if trial.nvvm is None:
                package = MLIR if trial.compiler == MLIR else NUMBA_CUDA
                help = f"install a toolkit, as pip install '{package}[cu12]' does"
            yield BROKEN_TOOLKIT.found(message, help)


def _clash(trial: KernelTrial) -> Finding | None:
    """If no link worked, report the libnvvm and the linker as a pair that do not go together."""
    error = next(filter(is_link_error, trial.errors.values()), None)
    if error is None or not all(trial.errors.values()):
        return None
    wheels = trial.wheels or {}
    nvvm, linker = (wheels.get(path or "", path) for path in (trial.nvvm, trial.linker))
    message = (
        f"{trial.compiler} cannot link a kernel with libnvvm from {nvvm} and nvJitLink from "
        f"{linker}: {error}"
    )
    help = "take both from one release of the toolkit"
    pair = re.fullmatch(r"(\S+) (\d+)\.(\d+)\S* (\S+) (\d+)\.(\d+)\S*", f"{nvvm} {linker}")
    if pair and (int(pair[2]), int(pair[3])) <= (int(pair[5]), int(pair[6])):
        return None  # A linker reads the code of its own release, and of earlier ones.
    if pair and pair[2] == pair[5]:
        help = f"pip install '{pair[4]}>={pair[2]}.{pair[3]}'"
    elif pair:
        help = f"pip uninstall {pair[1]}, so that both come from CUDA {pair[5]}"
        if not any(f" {pair[5]}." in it and it != linker for it in wheels.values()):
            help += f", and pip install '{trial.compiler}[cu{pair[5]}]'"
    return BROKEN_TOOLKIT.found(message, help)


def _has_numbas_own_cuda(machine: Machine) -> bool:
    """Whether kernels are compiled by the target that is built into Numba."""
    return not machine.numba_cuda and bool(machine.numba or not machine.numba_cuda_mlir)


def _driver(bindings: Bindings, machine: Machine) -> Iterator[Finding]:
    toolkit = machine.toolkit.version if machine.toolkit else None
    driver = machine.nvidia.runtime if machine.nvidia else None
    if toolkit is None or driver is None or toolkit <= driver:
        return
    message = f"the toolkit is CUDA {toolkit}, but the driver supports only up to {driver}"
    help = f"upgrade the driver, or install toolkit {driver}"
    compatible = is_on(bindings, "NUMBA_CUDA_ENABLE_MINOR_VERSION_COMPATIBILITY")
    if toolkit.major > driver.major:
        yield OLD_DRIVER.found(message, help)
    elif _has_numbas_own_cuda(machine) and not compatible:
        yield NEWER_TOOLKIT.found(message, help)  # numba-cuda links without the driver.


def _named(gpu: Gpu) -> str:
    return f"GPU {gpu.index} ({gpu.name or gpu.error})"
