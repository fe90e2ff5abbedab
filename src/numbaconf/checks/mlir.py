"""Settings that do nothing in numba-cuda-mlir."""

from collections.abc import Iterator

from numbaconf.checks.bindings import Given, each_value
from numbaconf.findings import Finding, Impact, Rule

IGNORED_SETTING = Rule(
    "ignored-setting",
    Impact.DOUBT,
    "numba-cuda-mlir does not act on this setting. Where Numba is installed beside it, only the "
    "settings for kernels are reported, since Numba's CPU code obeys the others.",
    "`enable_cudasim: 1` with numba-cuda-mlir.",
    "Delete it, unless you also run Numba with this configuration.",
)

_INSTEAD = {
    "enable_cudasim": "it has no simulator",
    "force_cuda_cc": 'pass chip="sm_80", or the like, to the decorator',
    "cuda_default_ptx_cc": "pass cc= to compile_ptx()",
    "debuginfo": "set cuda_debuginfo",
    "dump_llvm": "set cuda_mlir_dump_nvvm",
    "cuda_per_thread_default_stream": "set cuda.python_cuda_per_thread_default_stream",
}


@each_value
def ignored_by_mlir(given: Given) -> Iterator[Finding]:
    setting, target = given.setting, given.target
    if not (target.mlir and setting.is_ignored_by_mlir):
        return
    if target.has_numba and "cuda" not in setting.key:
        return
    # A template that lists a key with its default, or off, asks for nothing.
    is_default = given.value == setting.default and not setting.derived
    if is_default or (not given.value and setting.default is None):
        return
    message = f"numba-cuda-mlir {target.mlir} ignores {setting.variable}"
    help = "delete it, unless you also run Numba with this configuration"
    if instead := _INSTEAD.get(setting.key):
        help = f"{instead}; {help}"
    yield given.breaks(IGNORED_SETTING, message, help)
