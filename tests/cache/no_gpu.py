"""Stands in for a GPU, so that a CUDA package compiles kernels. Import it before the first one.

Where the toolkit is installed it is used, and only the device is faked. Without it, the LLVM IR
that the toolkit would be given passes for both PTX and binary.
"""

import hashlib
import os
import re
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

HAS_TOOLKIT = bool(find_spec("nvidia") and find_spec("nvidia.cuda_nvcc"))
IS_MLIR = bool(find_spec("numba_cuda_mlir"))
PACKAGE = "numba_cuda_mlir.numba_cuda" if IS_MLIR else "numba.cuda"


class Device:
    id = 0

    @property
    def compute_capability(self):
        return tuple(map(int, os.environ.get("FAKE_CAPABILITY", "8.0").split(".")))


class Nvvm:
    data_layout = (
        "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-"
        "f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
    )

    def get_ir_version(self):
        return 2, 0, 3, 1

    def get_version(self):
        return 2, 0


def compile_ir(modules, **options):
    modules = [modules] if isinstance(modules, str) else modules
    return "\n".join([f"// {sorted(options.items())}", *modules]).encode()


def part(name):
    return import_module(f"{PACKAGE}.{name}")


device = Device()
dispatcher = part("dispatcher")
dispatcher.get_current_device = part("api").get_current_device = lambda: device
part("cudadrv.devices").get_context = lambda *_: SimpleNamespace(device=device)
dispatcher._Kernel.bind = lambda kernel: HAS_TOOLKIT and kernel._codelibrary.get_cubin()

if not HAS_TOOLKIT:
    nvvm, nvrtc = part("cudadrv.nvvm"), part("cudadrv.nvrtc")
    nvvm.NVVM, nvvm.LibDevice = Nvvm, lambda: SimpleNamespace(get=lambda: b"")
    nvvm.compile_ir = nvvm.llvm_to_ptx = compile_ir
    nvvm.get_arch_option = nvrtc.get_arch_option = lambda *capability: f"compute_{capability}"
    part("cudadrv.runtime").Runtime.get_version = lambda _: (12, 9)
    driver = part("cudadrv.driver")
    part("decorators")._have_nvjitlink = driver._have_nvjitlink = lambda: False
    driver.Driver.get_version = lambda _: (12, 9)


def code_of(kernel):
    """A digest of each signature's PTX, without the numbers that tell one process from another."""
    texts = [kernel.inspect_asm(each) for each in kernel.signatures]
    return [hashlib.sha256(_canonical(text).encode()).hexdigest()[:12] for text in texts]


def _canonical(text):
    text = re.sub(r"(?<=_cudapy_smem_)\d+|(?<=0x)[0-9a-f]{12}", "", text)
    text = re.sub(r"B\d+v\d+|\$\d+\"$", "", text, flags=re.MULTILINE)
    # numba-cuda keeps modules in a set, so their order differs between equal compiles.
    if HAS_TOOLKIT:
        text = re.sub(r"\.section\s+\.debug.*?}", "", text, flags=re.DOTALL)  # It spells symbols.
        starts = r"^(\.common .*|\.extern \.func[^;]*;|//\n// Generated.*)"
        parts = re.split(starts, text, flags=re.MULTILINE)
        return "\n".join(sorted({each.strip() for each in parts}))
    modules = (_renumbered(each.strip()) for each in text.split("; ModuleID"))
    return "".join(sorted(set(modules)))


def _renumbered(module):
    numbers = {}
    return re.sub(r'%"[^"]*"', lambda name: f"%{numbers.setdefault(name[0], len(numbers))}", module)
