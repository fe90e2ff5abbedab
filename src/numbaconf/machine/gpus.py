"""The GPUs that NVIDIA's and AMD's drivers report. Nothing here starts CUDA in this process."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from numbaconf.machine.capabilities import Version
from numbaconf.machine.probe import ProbeError, ask_script, run


@dataclass(frozen=True)
class Gpu:
    """`index` is as nvidia-smi or rocminfo counts. With an `error`, the rest is unknown."""

    vendor: Literal["nvidia", "amd"]
    index: int
    name: str = ""
    uuid: str = ""
    capability: Version | None = None
    gfx_arch: str | None = None
    compute_units: int | None = None
    memory_bytes: int | None = None
    mig_uuids: tuple[str, ...] = ()
    error: str | None = None
    mig_memory_bytes: tuple[int, ...] | None = None  # Of each of those instances.


@dataclass(frozen=True)
class Driver:
    gpus: tuple[Gpu, ...]
    version: str | None = None
    runtime: Version | None = None  # The newest CUDA that it supports, or the version of ROCm.


def probe_nvidia() -> Driver | None:
    """`None` without a driver; raises `ProbeError` if there is one but it does not answer."""
    answer = ask_script("nvml")
    if answer == {}:
        return None
    try:
        gpus = []
        for index, fields in enumerate(answer["gpus"]):
            if "error" not in fields:
                fields["capability"] = Version(*fields["capability"])
                instances = fields.pop("instances")
                fields["mig_uuids"] = tuple(instances)
                fields["mig_memory_bytes"] = tuple(instances.values()) or None
            gpus.append(Gpu("nvidia", index, **fields))
        return Driver(tuple(gpus), answer["driver"], cuda_version(answer["cuda"]))
    except (LookupError, TypeError):
        raise ProbeError(f"unreadable answer {str(answer)[:80]!r}") from None


def cuda_version(number: int) -> Version:
    """NVIDIA writes 12.4 as 12040."""
    return Version(number // 1000, number % 1000 // 10)


def probe_amd() -> Driver | None:
    root = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    program = shutil.which("rocminfo") or shutil.which(root / "bin" / "rocminfo")
    if program is None:
        return None
    try:
        # rocminfo itself obeys ROCR_VISIBLE_DEVICES, so it lists only what that leaves.
        report = run([str(program)]).stdout
    except ProbeError as error:
        if "NOT loaded" in str(error):  # The tools are installed, but there is no GPU driver.
            return None
        raise
    agents = re.split(r"^Agent \d+\s*$", report, flags=re.MULTILINE)[1:]
    if not agents:
        raise ProbeError("rocminfo listed no agents")
    cards = [agent for agent in agents if re.match(r"gfx\d+[0-9a-f]{2}$", _field(agent, "Name"))]
    gpus = tuple(_amd_gpu(index, agent) for index, agent in enumerate(cards))
    return Driver(gpus, runtime=_rocm_version(Path(program).resolve().parents[1], root))


def _amd_gpu(index: int, agent: str) -> Gpu:
    arch, units = _field(agent, "Name"), _field(agent, "Compute Unit")
    return Gpu(
        "amd",
        index,
        name=_field(agent, "Marketing Name") or arch,
        uuid=_field(agent, "Uuid"),
        capability=Version(int(arch[3:-2]), int(arch[-2], 16)),
        gfx_arch=arch,
        compute_units=int(units) if units.isdecimal() else None,
    )


def _field(agent: str, name: str) -> str:
    match = re.search(rf"^\s*{name}:(.*)", agent, re.MULTILINE)
    return match[1].strip() if match else ""


def _rocm_version(*roots: Path) -> Version | None:
    for file in (root / ".info" / "version" for root in roots):
        if file.is_file() and (match := re.match(rb"(\d+)\.(\d+)", file.read_bytes())):
            return Version(int(match[1]), int(match[2]))
    return None
