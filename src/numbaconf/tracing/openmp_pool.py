"""Runs inside a traced process, and measures how the threads of Numba's OpenMP pool wait."""

import ctypes
import os
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from numbaconf.patching.feature import numbas_release
from numbaconf.schema.own_fields import WAIT_POLICY
from numbaconf.schema.target import NEWEST
from numbaconf.tracing.log import Event

_TASKS = "/proc/self/task"
_SPIN_TIMES = ("GOMP_SPINCOUNT", "KMP_BLOCKTIME")
# Stands in for the pool's `parallel_for`. It is machine code, since the caller may lack the GIL.
_ARGUMENTS = ", ".join([*(f"i64 %a{n}" for n in range(7)), "i32 %threads"])
_COUNTER = """
@calls = global i64 0
define void @count({arguments}) {{
  %before = atomicrmw add i64* @calls, i64 1 monotonic
  %real = inttoptr i64 {real} to void (i64, i64, i64, i64, i64, i64, i64, i32)*
  call void %real({arguments})
  ret void
}}
"""


class OpenMpPool:
    """Counts the parallel calls, and asks Linux how the pool's threads fared meanwhile."""

    def __init__(self, layer: ModuleType) -> None:
        """Begin, before Numba has taken `parallel_for` from the layer's module."""
        import llvmlite.binding as llvm

        self._pid, self._earlier = os.getpid(), set(os.listdir(_TASKS))
        is_passive = os.environ.get(WAIT_POLICY, "").strip().lower() == "passive"
        self._is_tuned = is_passive or any(name in os.environ for name in _SPIN_TIMES)
        text = _COUNTER.format(arguments=_ARGUMENTS, real=layer.parallel_for)
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
        engine.finalize_object()
        self._calls = ctypes.c_int64.from_address(engine.get_global_value_address("calls"))
        vars(layer)["parallel_for"] = engine.get_function_address("count")
        engine.detach()  # Never freed, since a daemon thread may make a call as Python ends.

    @staticmethod
    def can_be_measured() -> bool:
        """Whether the system keeps the figures, and we know the arguments of `parallel_for`."""
        is_known = sys.maxsize > 2**32 and numbas_release() <= NEWEST
        return is_known and os.path.exists("/proc/self/schedstat")

    def waiting(self) -> Event | None:
        """Describe the thread that has waited longest for a core. The times are in seconds."""
        if os.getpid() != self._pid:  # The pool does not survive a fork.
            return None
        pythons = {str(each.native_id) for each in threading.enumerate()}
        threads = []
        for name in set(os.listdir(_TASKS)) - self._earlier - pythons:
            with suppress(OSError):  # It has just ended.
                ran, waited, _ = Path(_TASKS, name, "schedstat").read_text().split()
                status = Path(_TASKS, name, "status").read_text()
                [sleeps] = re.findall(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)
                threads.append((int(waited) / 1e9, int(ran) / 1e9, int(sleeps)))
        if not threads:
            return None
        facts = dict(zip(("waited", "ran", "sleeps"), max(threads), strict=True))
        return {"calls": self._calls.value, "is_tuned": self._is_tuned, **facts}
