"""The signature, alignment hints and target for compiling a Triton kernel ahead of time."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from numbaconf import load
from numbaconf.machine import get_visible_gpus

__all__ = [
    "Alignment",
    "Declared",
    "GpuTarget",
    "config_of",
    "signature_of",
    "signature_to_meta",
    "target_for",
]

Arguments = Mapping[str, Any] | Iterable[Any]
IndexWidth = Literal[32, 64] | None

_TYPES = {
    "bool": "i1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2fnuz": "fp8e5b16",
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}
_KINDS = {"f": "float", "i": "int", "u": "uint"}


class Declared(NamedTuple):
    """An argument to come: its Triton type, and what divides its address or value."""

    type: str
    multiple_of: int = 1


class Alignment(NamedTuple):
    """The positions of the arguments that are provably divisible."""

    divisible_by_16: tuple[int, ...]
    divisible_by_8: tuple[int, ...]

    @property
    def attrs(self) -> dict[tuple[int], list[list[str | int]]]:
        """The hints in the form that `triton.compiler.ASTSource` takes."""
        divisors = dict.fromkeys(self.divisible_by_8, 8) | dict.fromkeys(self.divisible_by_16, 16)
        return {(position,): [["tt.divisibility", by]] for position, by in divisors.items()}


class GpuTarget(NamedTuple):
    """The arguments of `triton.backends.compiler.GPUTarget`."""

    backend: Literal["cuda", "hip"]
    arch: int | str
    warp_size: int


def signature_of(arg: Any, index_width: IndexWidth = None) -> str:
    """Triton's name for an argument's type. An `int` takes the width given, or that it needs."""
    if isinstance(arg, Declared):
        if arg.type != "constexpr" and arg.type.removeprefix("*") not in _TYPES.values():
            raise TypeError(f"{arg.type!r} is not a Triton type, such as *fp32, i64 or constexpr")
        return arg.type
    if hasattr(arg, "data_ptr"):  # A PyTorch tensor, which is a pointer wherever it lives.
        return "*" + _element_type(arg, "")
    if interface := _interface(arg):
        return "*" + _element_type(arg, interface["typestr"])
    if hasattr(arg, "dtype"):
        return _element_type(arg, "")
    if isinstance(arg, bool | float):
        return "i1" if isinstance(arg, bool) else "fp32"
    if isinstance(arg, int):
        if index_width not in (None, 32, 64):
            raise ValueError(f"the index width must be 32 or 64, not {index_width!r}")
        for bits in (index_width,) if index_width else (32, 64):
            if -(2 ** (bits - 1)) <= arg < 2 ** (bits - 1):
                return f"i{bits}"
        raise OverflowError(f"{arg} does not fit in i{index_width or 64}")
    raise TypeError(
        f"a kernel cannot take a {type(arg).__name__}; pass an array, a number or Declared"
    )


def signature_to_meta(args: Arguments, index_width: IndexWidth = None) -> dict[Any, str]:
    """The type of each argument, by name for a mapping, and otherwise by position."""
    pairs = args.items() if isinstance(args, Mapping) else enumerate(args)
    return {key: signature_of(arg, index_width) for key, arg in pairs}


def config_of(args: Arguments) -> Alignment:
    """The hints hold for these very arguments: the kernel may crash on ones less aligned."""
    numbers = [_known_multiple(arg) for arg in _values(args)]
    by_16, by_8 = (
        tuple(i for i, number in enumerate(numbers) if number % by == 0) for by in (16, 8)
    )
    return Alignment(by_16, by_8)


def target_for(args: Arguments = ()) -> GpuTarget:
    """The target that `force_cuda_cc` names, or else the visible GPU, if it can take `args`."""
    config = load()
    capability, gfx = config.settings.force_cuda_cc, None
    if capability is None:
        if not (gpus := get_visible_gpus({**os.environ, **config.texts})):
            raise ValueError('no GPU is visible; name a target, as in force_cuda_cc: "8.0"')
        capability, gfx = gpus[0].capability, gpus[0].gfx_arch
    if gfx or capability is None:
        return GpuTarget("hip", gfx or "", 64 if (gfx or "").startswith("gfx9") else 32)

    types = {signature_of(arg).removeprefix("*") for arg in _values(args)}
    if "fp8e4nv" in types and capability < (8, 9):
        raise ValueError(f"fp8e4nv needs compute capability 8.9, and the target is {capability}")
    if amd_only := types & {"fp8e4b8", "fp8e5b16"}:
        raise ValueError(f"{min(amd_only)} exists only on AMD GPUs, and the target is {capability}")
    return GpuTarget("cuda", capability.major * 10 + capability.minor, 32)


def _values(args: Arguments) -> Iterable[Any]:
    return args.values() if isinstance(args, Mapping) else args


def _interface(arg: Any) -> dict[str, Any] | None:
    on_host = hasattr(arg, "__len__")  # A NumPy scalar has the interface too, but no length.
    host = getattr(arg, "__array_interface__", None) if on_host else None
    return getattr(arg, "__cuda_array_interface__", host)


def _element_type(arg: Any, typestr: str) -> str:
    """The interface has no code for bfloat16 or float8, so a dtype's own name comes first."""
    if hasattr(arg, "dtype"):
        name = str(arg.dtype).rpartition(".")[2]
    elif typestr[1] in _KINDS and typestr[0] != ">":
        name = f"{_KINDS[typestr[1]]}{8 * int(typestr[2:])}"
    else:
        name = "bool" if typestr[1] == "b" else typestr
    if name not in _TYPES:
        raise TypeError(f"Triton has no type for {name}")
    return _TYPES[name]


def _known_multiple(arg: Any) -> int:
    """An address or an integer; 1 where nothing is known."""
    kind = signature_of(arg)
    if not kind.startswith(("*", "i", "u")) or kind == "i1":
        return 1
    if isinstance(arg, Declared):
        return arg.multiple_of or 1
    if hasattr(arg, "data_ptr"):
        return int(arg.data_ptr())
    interface = _interface(arg)
    return int(interface["data"][0] if interface else arg)
