"""The processor, as LLVM and the operating system see it."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile


@dataclass(frozen=True)
class Cpu:
    name: str
    triple: str
    features: dict[str, bool]
    os_supports_avx: bool


@cache
def probe_cpu() -> Cpu:
    import llvmlite.binding as llvm  # Slow to load, and most checks never need it.

    features = {}
    with suppress(RuntimeError):  # LLVM cannot tell on every platform.
        features = dict(llvm.get_host_cpu_features())
    return Cpu(llvm.get_host_cpu_name(), llvm.get_process_triple(), features, os_supports_avx())


def host_cpu_name() -> str:
    return probe_cpu().name


def os_supports_avx() -> bool:
    """As Numba judges it: only an x86 Linux kernel that hides the flag counts as a no."""
    return not _x86_facts() or "avx" in _x86_facts().get("flags", ())


def is_recent_x86() -> bool:
    """Whether it is Haswell or later. Emulators report family 15, and LLVM believes them."""
    return "avx2" in _x86_facts().get("flags", ()) and _x86_facts().get("cpu family") != ["15"]


@cache
def _x86_facts() -> dict[str, list[str]]:
    """What Linux says of the first x86 processor."""
    if sys.platform == "linux" and os.uname().machine in ("i386", "i586", "i686", "x86_64"):
        with suppress(OSError), open("/proc/cpuinfo") as file:
            fields = (line.partition(":") for line in takewhile(str.strip, file))
            return {name.strip(): text.split() for name, _, text in fields}
    return {}
