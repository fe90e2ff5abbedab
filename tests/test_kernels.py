from types import SimpleNamespace

import numpy as np
import pytest
from support import python, write

from numbaconf.kernels import Declared, config_of, signature_of, signature_to_meta, target_for


def on_gpu(address, typestr, **more):
    return SimpleNamespace(
        __cuda_array_interface__={"data": (address, False), "typestr": typestr}, **more
    )


@pytest.mark.parametrize(
    ("arg", "expected"),
    [
        (np.zeros(2, np.float32), "*fp32"),
        (np.zeros(2, bool), "*i1"),
        (on_gpu(0, "<u2"), "*u16"),
        (on_gpu(0, "<V2", dtype="torch.bfloat16"), "*bf16"),
        (on_gpu(0, "|V1", dtype="float8_e4m3fn"), "*fp8e4nv"),
        (SimpleNamespace(data_ptr=lambda: 64, dtype="torch.float32"), "*fp32"),
        (Declared("*bf16"), "*bf16"),
        (1.5, "fp32"),
        (np.float64(1.5), "fp64"),
        (True, "i1"),
        (-(2**31), "i32"),
        (2**31, "i64"),
    ],
)
def test_signature(arg, expected):
    assert signature_of(arg) == expected


@pytest.mark.parametrize(
    "arg",
    ["text", None, np.zeros(1, complex), np.zeros(1, ">f4"), on_gpu(0, "<V2"), Declared("float")],
)
def test_what_triton_cannot_take(arg):
    with pytest.raises(TypeError):
        signature_of(arg)


def test_the_index_width():
    assert signature_to_meta({"x": 1.0, "n": 3}, index_width=64) == {"x": "fp32", "n": "i64"}
    assert signature_to_meta([1.0, 3]) == {0: "fp32", 1: "i32"}
    with pytest.raises(OverflowError):
        signature_of(2**31, index_width=32)


def test_alignment_follows_real_addresses():
    data = np.zeros(64, np.uint8)
    aligned = data[-data.ctypes.data % 16 :]
    args = [aligned, aligned[8:], aligned[1:], on_gpu(32, "<f4"), 48, np.int64(24), 16.0, False]
    assert config_of([*args, Declared("i32", 32), Declared("*fp32")]) == (
        (0, 3, 4, 8),
        (0, 1, 3, 4, 5, 8),
    )


def test_the_target_is_the_forced_capability_or_the_visible_gpu(nvml):
    code = "from numbaconf.kernels import *; print(*target_for())"
    write("cuda: {visible_devices: GPU-b}")
    assert python(code).stdout == "cuda 70 32\n"
    write("cuda: {visible_devices: -1}")
    assert "no GPU is visible" in python(code, check=False).stderr
    write("force_cuda_cc: '8.6'")
    with pytest.raises(ValueError, match=r"fp8e4nv needs compute capability 8\.9"):
        target_for([Declared("*fp8e4nv")])


@pytest.fixture
def compile_copy(monkeypatch, tmp_path):
    triton = pytest.importorskip("triton")
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setitem(globals(), "tl", tl)

    @triton.jit
    def copy(source, target, n, BLOCK: tl.constexpr):
        offsets = tl.arange(0, BLOCK)
        tl.store(
            target + offsets, tl.load(source + offsets, offsets < n).to(tl.float32), offsets < n
        )

    def compile(source, n, target):
        args = {
            "source": source,
            "target": on_gpu(64, "<f4"),
            "n": n,
            "BLOCK": Declared("constexpr"),
        }
        code = triton.compiler.ASTSource(
            copy, signature_to_meta(args), {"BLOCK": 1024}, config_of(args).attrs
        )
        return triton.compile(code, target=GPUTarget(*target)).asm["ptx"]

    return compile


@pytest.mark.parametrize(
    ("address", "n", "wide"), [(32, 1024, True), (36, 1024, False), (32, 1023, False)]
)
def test_triton_vectorises_exactly_when_hinted(compile_copy, address, n, wide):
    write("force_cuda_cc: '8.0'")
    assert ("ld.global.v4" in compile_copy(on_gpu(address, "<f4"), n, target_for())) == wide


@pytest.mark.parametrize("arch", [75, 86, 89])
@pytest.mark.parametrize(
    "dtype", ["*bf16", "*fp8e4nv", "*fp8e5", "*fp8e4b8", "*fp8e5b16", "*i1", "*u64"]
)
def test_we_refuse_exactly_the_types_that_triton_does(compile_copy, dtype, arch):
    def succeeds(attempt, *arguments):
        try:
            return bool(attempt(*arguments))
        except Exception:
            return False

    write(f"force_cuda_cc: '{arch / 10}'")
    source = Declared(dtype)
    assert succeeds(target_for, [source]) == succeeds(compile_copy, source, 16, ("cuda", arch, 32))
