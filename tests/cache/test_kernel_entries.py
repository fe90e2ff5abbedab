"""What the cache does with numba-cuda's kernels, besides giving the same code."""

import pytest
from support import STOCK, write
from test_kernels_differential import HEAD, device, in_full, main, parts

SOURCE = """\
#include "n.h"
extern "C" __device__ int scale(float* out, float x) { *out = x * N; return 0; }
"""
FACTORS_IN_THE_BINARY = """
(binary,) = kernel.overloads[kernel.signatures[0]].library._cubin_cache.values()
print([each for each in (700001, 700002) if np.float32(each).tobytes() in binary.code])
"""
DECLARED = "cuda.declare_device('scale', 'float32(float32)'{})"


@pytest.fixture
def starter(kernel_starter):
    return kernel_starter


def test_requested_caches_only_the_kernels_that_ask_and_a_miss_says_why(start):
    parts("N = 2\n" + device("x * N"))
    program = main("a[0] = f(a[1])", "cache=True")
    program += "@cuda.jit('void(int32[::1])')\ndef other(a): a[0] = 1\n"
    start(program, mode="requested")
    warm = start(mode="requested")
    assert [warm.outcome(each) for each in ("kernel", "f", "other")] == ["hit", "hit", "off"]
    parts("N = 3\n" + device("x * N"))
    assert start(mode="requested").reason("kernel") == "the global N of parts.f changed"


@in_full
def test_a_hit_compiles_nothing_and_is_as_useful_as_a_compiled_kernel(start):
    parts(device("math.sin(x)"))
    program = main("a[0] = f(a[1])", "shared_memory_carveout=50, extensions=[object()]")
    start(program)
    forbid = "no_gpu.dispatcher._Kernel.__init__, real = None, no_gpu.dispatcher._Kernel.__init__\n"
    after = """
(loaded,) = kernel.overloads.values()
assert loaded.extensions is kernel.extensions and loaded.shared_memory_carveout == 50
assert kernel.nopython_signatures and sum(kernel.stats.cache_hits.values()) == 1
no_gpu.dispatcher._Kernel.__init__ = real
kernel.inspect_types()
assert loaded.type_annotation.typemap["arg.a"] == float32[::1]
print(*[(each.name, each.cache) for each in numbaconf.compilations()])
"""
    warm = start(program.replace("import parts\n", forbid + "import parts\n") + after)
    assert "a = arg(0, name=a)  :: array(float32, 1d, C)" in warm.out
    assert warm.out.endswith("('f', 'hit') ('kernel', 'hit')")


@in_full
def test_a_new_kernel_may_call_device_functions_that_two_other_runs_stored(start):
    """Each was the first function of its process, with the same name and types."""
    parts("def make(n):\n    @cuda.jit\n    def scale(x): return x * n\n    return scale\n")
    first = "from parts import *\nf, g = make(2), make(3)\n{}.compile_device((float32,))"
    start(HEAD + first.format("f")), start(HEAD + first.format("g"))
    program = main("a[0] = f(a[1]) + g(a[2])").replace("@cuda", "f, g = make(2), make(3)\n@cuda")
    mixed = start(program)
    assert [outcome for name, outcome, _ in mixed.lookups if name == "scale"] == ["hit", "hit"]
    assert mixed.out == start(mode=STOCK).out


@in_full
def test_a_device_function_keeps_the_constant_that_it_was_compiled_with(twice):
    parts("N = 2\n" + device("x * N"))
    later = "parts.N = 5\n@cuda.jit('void(float32[::1])')\ndef later(a): a[0] = f(a[1]) + parts.N\n"
    warm = twice(main("a[0] = f(a[1])") + later + "print(no_gpu.code_of(later))")
    assert warm.outcomes == {"hit"}


@in_full
@pytest.mark.parametrize(
    ("declaration", "options"),
    [
        ("f = " + DECLARED.format(""), "link=['scale.cu']"),
        ("f = " + DECLARED.format(", link='scale.cu'"), ""),
        (
            "source = cuda.CUSource(open('scale.cu').read())\n"
            f"g = {DECLARED.format(', link=source')}\n{device('g(x)')}",
            "",
        ),
    ],
    ids=["kernel's", "declared", "object, through a device function"],
)
def test_linked_files_and_their_headers_count(declaration, options, twice):
    write(SOURCE, "scale.cu")
    parts("numba.config.CUDA_NVRTC_EXTRA_SEARCH_PATHS = '.'\n" + declaration)
    for number in (700001, 700002):
        write(f"#define N {number}", "n.h")
        warm = twice(main("a[0] = f(a[1])", options) + FACTORS_IN_THE_BINARY)
        assert (warm.outcomes, warm.out.split()[-1]) == ({"hit"}, f"[{number}]")


@in_full
def test_the_callbacks_of_linked_code_are_this_runs(twice):
    write("#define N 2", "n.h")
    parts(
        "numba.config.CUDA_NVRTC_EXTRA_SEARCH_PATHS = '.'\n"
        f"source = cuda.CUSource({SOURCE!r}, setup_callback=lambda module: None)\n"
        f"g = {DECLARED.format(', link=source')}\n{device('g(x)')}"
    )
    check = "print({*kernel.overloads[kernel.signatures[0]].library._setup_functions}"
    warm = twice(main("a[0] = f(a[1])") + check + " == {source.setup_callback})")
    assert (warm.outcomes, warm.out.split()[-1]) == ({"hit"}, "True")


@in_full
def test_numba_cudas_runtime_is_linked_again(twice):
    parts("numba.config.CUDA_ENABLE_NRT = True")
    program = main("a[0] = np.ones(int(a[0])).sum()")
    check = "print(len(kernel.overloads[kernel.signatures[0]].library._linking_files))"
    warm = twice(program + check)
    assert (warm.outcomes, warm.out.split()[-1]) == ({"hit"}, "1")


@in_full
def test_a_kernel_raises_this_runs_exception(twice):
    parts("class Mine(Exception): pass")
    program = main("raise Mine('no')", "debug=True, opt=False")
    check = "print(kernel.overloads[kernel.signatures[0]].call_helper.get_exception(1)[0] is Mine)"
    warm = twice(program + check)
    assert (warm.outcomes, warm.out.split()[-1]) == ({"hit"}, "True")


@in_full
def test_another_toolkit_or_option_of_the_linker_is_a_miss(start):
    parts("")
    start(program := main("a[0] = 1"))
    other = "no_gpu.part('cudadrv.nvvm').LibDevice._cache_ = b'other'\n"
    stop = start(
        program.replace("import parts\n", other), NUMBACONF_CACHE_ON_MISS="error", status=1
    )
    assert "the CUDA toolkit" in stop.err
    assert start(main("a[0] = 1", "max_registers=32")).outcome("kernel") == "miss"


DEVICE_ARRAY = """
class OnTheGpu:
    data = os.getpid() * 256, False
    __cuda_array_interface__ = dict(shape=(4,), typestr="<f4", data=data, version=3)
TABLE = OnTheGpu()
"""
SEES_THE_LAUNCH = """
from numba.cuda import launchconfig
launch = type("Launch", (), dict(_kernel_launch_config_sensitive=None, pre_launch_callbacks=[]))()
launch._is_kernel_launch_config_sensitive = lambda: launch._kernel_launch_config_sensitive
launchconfig.current_launch_config = lambda: launch
def f(x): pass
@overload(f)
def _(x):
    launch._kernel_launch_config_sensitive = not os.environ.get("BLIND")
    return lambda x: x
"""


@in_full
@pytest.mark.parametrize(
    ("module", "body", "reason"),
    [
        (DEVICE_ARRAY, "a[0] = TABLE[0]", "not a constant"),
        (SEES_THE_LAUNCH, "a[0] = f(a[1])", "how it is launched"),
        ("from numba.cuda.bf16 import bfloat16", "a[0] = bfloat16(a[1]) * bfloat16(a[2])", "links"),
    ],
    ids=["array on the GPU", "launch", "generated source"],
)
def test_what_cannot_be_checked_is_compiled_with_a_reason(module, body, reason, start):
    parts(module)
    start(main(body))
    again = start()
    assert (again.outcome("kernel"), again.err) == ("off", "")
    assert reason in again.reason("kernel")


@in_full
def test_an_entry_is_not_used_once_an_overload_looks_at_the_launch(start):
    parts(SEES_THE_LAUNCH)
    start(main("a[0] = f(a[1])"), BLIND="1")
    assert start(BLIND="1").outcome("kernel") == "hit"
    assert start().outcome("kernel") == "off"


@in_full
def test_one_function_serves_the_cpu_and_a_kernel(twice):
    parts("@njit\ndef f(x): return x * 2\nprint(f(float32(1)))")
    twice(main("a[0] = f(a[1])") + "print(f(2))")


@in_full
def test_cuda_ufuncs_reductions_and_forall_are_cached(twice):
    program = """
        from numba import cuda, float32; import no_gpu
        @numba.vectorize(["float32(float32, float32)"], target="cuda")
        def add(a, b): return a + b
        @cuda.jit
        def fill(a): a[0] = 1
        ((_, kernel),) = add.functions.values()
        kernel.compile((float32[::1],) * 3)
        special = fill.specialize(np.zeros(2))
        print(no_gpu.code_of(kernel), no_gpu.code_of(special))
    """
    twice(program)


@in_full
def test_compile_ptx_takes_in_a_loaded_device_function(twice):
    parts(device("math.cos(x)"))
    ptx = "cuda.compile_ptx(lambda x: f(x) + 1, (float32,), device=True)[0]"
    twice(HEAD + f"from parts import f\nprint(no_gpu._canonical({ptx}))")


@in_full
def test_a_device_function_that_was_compiled_before_the_mode_was_set_is_not_trusted(start):
    parts("N = int(os.environ['N'])\n" + device("x * N", "'float32(float32)', device=True"))
    program = main("a[0] = f(a[1])").replace("@cuda", "turn_on()\n@cuda")
    first, second = (start(program, early=False, N=number) for number in "23")
    assert first.out != second.out
    assert "compiled outside the cache" in second.reason("kernel")


@in_full
def test_recompile_compiles(start):
    parts("")
    start(program := main("a[0] = 1"))
    again = start(program + "kernel._specialized = False\nkernel.recompile()")
    assert again.reason("kernel") == "recompile() was called"


@in_full
def test_an_overload_that_is_tried_in_vain_is_no_miss(start):
    overloads = "".join(f"@overload(f)\ndef _(x): return lambda x: {x}\n" for x in ("x.no", "x"))
    parts("def f(x): pass\n" + overloads)
    start(main("a[0] = f(a[1])"))
    assert start(NUMBACONF_CACHE_ON_MISS="error").outcomes == {"hit"}


SHARED = """
def make():
    @cuda.jit{}
    def scratch(x):
        s = cuda.shared.array(32, float32)
        s[cuda.threadIdx.x] += x
        return s[0]
    return scratch
f, g = make(), make()
first, second = (cuda.jit((lambda h: lambda x: h(x))(make())) for _ in range(2))
N = int(os.environ["N"])
"""
SHARED_ARRAYS = """
import re
text = "".join(kernel.inspect_llvm().values())
print(len({*re.findall(r"_cudapy_smem_\\d+", text)}))
"""


@pytest.mark.parametrize(
    "body",
    [
        "s = cuda.shared.array(0, float32); s[0] = N; a[0] = f(a[1]) + s[1]",
        "a[0] = f(a[1]) + g(a[2]) + N",
        pytest.param("s = cuda.shared.array(8, float32); a[0] = f(s[N])", marks=in_full),
        pytest.param("a[0] = first(a[1]) + second(a[2]) + N", marks=in_full),
    ],
    ids=["dynamic", "twin functions", "fixed", "twin callers"],
)
def test_shared_arrays_stay_apart(start, body):
    parts(SHARED.format(""))
    runs = [start(main(body) + SHARED_ARRAYS, N=number) for number in "122"]
    assert [each.out.split()[-1] for each in runs] == ["2"] * 3
    assert "hit" in runs[1].outcomes


@in_full
def test_a_declared_function_with_a_shared_array_is_stored_for_its_caller(start):
    parts(SHARED.format("('float32(float32)', device=True)"))
    start(main("a[0] = f(a[1])", "cache=True"), "requested", N="1")
    assert start(mode="requested", N="1").outcome("kernel") == "hit"


def test_forall_keeps_a_kernels_request_to_be_cached(start):
    program = """
        from numba import cuda; import no_gpu
        @cuda.jit(cache=True)
        def fill(a): a[0] = 1
        fill.specialize(np.zeros(2))  # As `forall` does, before it launches the copy.
    """
    start(program, "requested")
    assert start(mode="requested").outcomes == {"hit"}


@in_full
def test_a_lowering_that_joins_a_registry_after_the_first_kernel_is_found(twice):
    """Numba's own registry is among those that a refresh of numba-cuda's contexts loads."""
    parts("")
    later = """
def seven(x): ...
cuda.extending.type_callable(seven)(lambda context: lambda x: float32)
numba.extending.lower_builtin(seven, float32)(lambda c, *_: c.get_constant(float32, 7))
@cuda.jit('void(float32[::1])')
def later(a): a[0] = seven(a[1])
print(no_gpu.code_of(later))
"""
    twice(main("a[0] = a[1]") + later)
