"""The NUMBA_* variables. A field named `opt` is NUMBA_OPT, and `numba.config.OPT`."""

from pathlib import Path
from typing import Any, Literal, get_args

from numbaconf.machine.capabilities import Version
from numbaconf.schema import defaults
from numbaconf.schema import numba_kinds as kinds
from numbaconf.schema.cuda_fields import CudaFields
from numbaconf.schema.cuda_kinds import OnlyOneFlag, SwitchOrPath
from numbaconf.schema.kinds import (
    Choice,
    FilePath,
    Integer,
    Items,
    Number,
    Paths,
    PathText,
    PresenceFlag,
    WordFlag,
)
from numbaconf.schema.modules import ModuleOptions, PackedOptions
from numbaconf.schema.own_fields import CacheFields, ThreadFields
from numbaconf.schema.setting import Facts, Stage, TopLevelFields, flag, section, setting

ColorScheme = Literal["no_color", "dark_bg", "light_bg", "blue_bg", "jupyter_nb"]
ThreadingLayer = Literal["default", "safe", "forksafe", "threadsafe", "tbb", "omp", "workqueue"]
CompilerLogLevel = Literal["debug", "info", "warning", "error", "critical"]
LogLevel = Literal["DEBUG", "INFO", "WARNING", "WARN", "ERROR", "CRITICAL", "FATAL", "NOTSET"]

_STEERS_PASSES: Any = Facts(stage=Stage.FIRST_DECORATION, live_from=(0, 61), changes_code=True)
_NUMBA_CUDAS_OWN: Any = Facts(stage=Stage.CUDA_IMPORT, reader="numba-cuda")
_MLIRS_OWN: Any = Facts(reader="numba-cuda-mlir")


class NumbaFields(TopLevelFields):
    activate: bool | None = flag(
        "Apply the configuration whenever Numba or a CUDA library is imported. Unset, it is on in "
        "a file that has a key which only numbaconf reads, such as cache: or threads:.",
        None,
        stage=Stage.USE,
        reader="numbaconf",
    )
    trust: tuple[Path, ...] = setting(
        Paths("*"),
        (),
        "Other users' files and folders that may be used, with all below them; * is everything. "
        "It counts only at the top of your own file, and in the environment.",
        stage=Stage.USE,
        reader="numbaconf",
    )
    compiler_log_level: CompilerLogLevel | None = setting(
        Choice(*get_args(CompilerLogLevel), mistakes={"warn": "warning", "off": "critical"}),
        None,
        "The level of Numba's own loggers; unset leaves them to the program.",
        stage=Stage.USE,
        reader="numbaconf",
        activates=True,
    )
    modules: ModuleOptions = setting(
        PackedOptions(),
        {},
        "Options for the functions of a package, module or class, by its dotted name.",
        reader="numbaconf",
        activates=True,
    )

    # Generated code
    disable_jit: bool = flag(
        "Run decorated functions as plain Python. Ufuncs and gufuncs are still compiled, but when "
        "numbaconf applies the configuration, coverage and debuggers see their lines.",
        stage=Stage.FIRST_DECORATION,
    )
    boundscheck: bool | None = flag(
        "Check array indices; unset leaves it to each decorator.", None, changes_code=True
    )
    opt: Literal[0, 1, 2, 3, "max"] = setting(
        kinds.OptLevel(), 3, "LLVM's optimisation level; max needs 0.58.", **_STEERS_PASSES
    )
    loop_vectorize: bool = flag("Let LLVM vectorise loops.", True, **_STEERS_PASSES)
    slp_vectorize: bool = flag("Let LLVM vectorise straight-line code.", **_STEERS_PASSES)
    cpu_name: str | None = setting(
        kinds.CpuName(),
        None,
        "The CPU to compile for, instead of the host's.",
        stage=Stage.FIRST_DECORATION,
    )
    cpu_features: tuple[str, ...] | None = setting(
        kinds.CpuFeatures(),
        None,
        "The CPU features to compile for.",
        stage=Stage.FIRST_DECORATION,
        derived=defaults.CPU_FEATURES,
    )
    enable_avx: bool = flag(
        "Keep AVX among the host's features.",
        True,
        stage=Stage.FIRST_DECORATION,
        derived=defaults.AVX,
    )
    disable_intel_svml: bool = flag(
        "Do not use Intel's vector maths library.",
        defaults.IS_32_BIT,
        stage=Stage.IMPORT,
        changes_code=True,
    )
    llvm_refprune_pass: bool = flag(
        "Remove needless reference counting with LLVM's pass instead of the older one.",
        True,
        **_STEERS_PASSES,
    )
    llvm_refprune_flags: tuple[str, ...] = setting(
        Items(Choice("per_bb", "diamond", "fanout", "fanout_raise", "all", any_case=True)),
        ("all",),
        "The patterns of reference counting to remove.",
        **_STEERS_PASSES,
        derived=defaults.REFPRUNE_FLAGS,
    )
    use_llvmlite_memory_manager: bool | None = flag(
        "Place code with llvmlite's memory manager; unset leaves the choice to llvmlite.",
        None,
        stage=Stage.FIRST_DECORATION,
        since=(0, 59),
    )
    use_rvsdg_frontend: bool = flag(
        "Use the experimental bytecode front end.", changes_code=True, since=(0, 58), until=(0, 60)
    )
    use_legacy_type_system: bool = flag(
        "Use the established type system instead of the experimental one.",
        True,
        stage=Stage.IMPORT,
        changes_code=True,
        since=(0, 61),
        until=(0, 64),
    )

    # Threads
    num_threads: int = setting(
        kinds.ThreadCount(),
        1,
        "The size of the thread pool; override() can still lower it, for the calling thread only.",
        stage=Stage.IMPORT,
        derived=defaults.THREADS,
        attribute="NUMBA_NUM_THREADS",
    )
    threading_layer: ThreadingLayer = setting(
        Choice(*get_args(ThreadingLayer), any_case=True, mistakes={"openmp": "omp"}),
        "default",
        "The library that runs parallel code, or the safety it must offer.",
        stage=Stage.THREAD_LAUNCH,
    )
    threading_layer_priority: tuple[str, ...] = setting(
        kinds.LayerPriority(),
        kinds.LAYERS,
        "The order in which the default tries the layers.",
        stage=Stage.THREAD_LAUNCH,
    )
    parfor_max_tuple_size: int = setting(
        Integer(), 100, "The longest tuple that a parallel region may use."
    )
    dyld_workaround: bool = flag(
        "Start the thread pool on import.", stage=Stage.IMPORT, attribute=None
    )

    # Caching
    cache_dir: Path | None = setting(
        FilePath(),
        None,
        "The folder for cached code, both numbaconf's and Numba's own.",
        stage=Stage.DECORATION,
    )
    cache_locator_classes: tuple[str, ...] = setting(
        kinds.CacheLocators(),
        (),
        "The classes that choose a place for Numba's own cache, in order.",
        stage=Stage.DECORATION,
        since=(0, 62),
    )
    function_cache_size: int = setting(
        Integer(), 128, "How many unpickled functions to keep alive.", stage=Stage.IMPORT
    )

    # Errors and warnings
    developer_mode: bool = flag("Show the detail that Numba's developers need in errors.")
    full_tracebacks: bool = flag(
        "Keep Numba's own frames in tracebacks.", follows=("developer_mode",)
    )
    show_help: bool = flag("Add links for getting help to errors.")
    captured_errors: Literal["old_style", "new_style", "default"] = setting(
        kinds.ErrorStyle(),
        "new_style",
        "Whether typing swallows (old_style) or raises errors that are not Numba's.",
        derived=defaults.ERROR_STYLE,
        until=(0, 60),
    )
    color_scheme: ColorScheme = setting(
        Choice(*get_args(ColorScheme)),
        "no_color",
        "The colours of errors and dumps.",
        stage=Stage.IMPORT,
    )
    disable_error_message_highlighting: bool = setting(
        PresenceFlag(),
        False,
        "Print errors without bold or colour.",
        stage=Stage.IMPORT,
        attribute=None,
    )
    disable_performance_warnings: bool = flag(
        "Silence NumbaPerformanceWarning. Before Numba 0.68, @, np.dot and np.vdot ignore this, "
        "and still warn of an array that is not contiguous."
    )
    always_warn_uninit_var: bool = flag("Warn whenever a variable might be used before it is set.")

    # Debuggers and profilers
    enable_profiling: bool = flag(
        "Tell profilers about compiled code.",
        stage=Stage.FIRST_DECORATION,
        changes_code=True,
        derived=defaults.PROFILING,
    )
    debuginfo: bool = flag(
        "Compile with debug information, as debug=True does.",
        changes_code=True,
        follows=("enable_profiling",),
        attribute="DEBUGINFO_DEFAULT",
    )
    extend_variable_lifetimes: bool = flag(
        "Keep variables alive to the end of their block, for a debugger.", changes_code=True
    )
    gdb_binary: Path = setting(
        kinds.Program(), Path("gdb"), "The debugger that numba.gdb() starts.", changes_code=True
    )
    enable_sys_monitoring: bool = flag(
        "Report calls of compiled functions to sys.monitoring.",
        stage=Stage.DECORATION,
        since=(0, 61),
    )
    jit_coverage: bool = flag("Report compiled lines to coverage tools.", since=(0, 61))
    chrome_trace: Path | None = setting(
        FilePath(), None, "A file to write the compiler's timeline to at exit.", stage=Stage.IMPORT
    )
    llvm_pass_timings: bool = flag("Record how long each LLVM pass takes.")
    nrt_stats: bool = flag("Count the runtime's allocations.", stage=Stage.FIRST_COMPILE)
    parallel_diagnostics: int = setting(
        Integer(0, 4), 0, "How much to report about each parallel=True function."
    )

    # The compiler's own debugging
    debug: bool = flag("Print the compiler's work at every step.")
    debug_frontend: bool = flag("Print the steps from bytecode to Numba's IR.")
    debug_typeinfer: bool = flag("Print the steps of type inference.")
    debug_cache: bool = flag(
        "Print what the cache loads and saves.", stage=Stage.USE, follows=("debug",)
    )
    debug_jit: bool = flag(
        "Make compiled code print each instruction that it runs.", changes_code=True
    )
    debug_nrt: bool = flag(
        "Make compiled code print its reference counting.",
        stage=Stage.FIRST_COMPILE,
        changes_code=True,
    )
    debug_nrt_stack_limit: int = setting(
        Integer(),
        0,
        "How many stack frames debug_nrt prints.",
        stage=Stage.IMPORT,
        changes_code=True,
        since=(0, 66),
    )
    debug_array_opt: int = setting(
        Integer(), 0, "How much to print about array optimisation; 3 is the most."
    )
    debug_array_opt_runtime: bool = flag(
        "Make parallel regions print as they run.", changes_code=True
    )
    debug_array_opt_stats: bool = flag("Print how many loops were parallelised and fused.")
    debug_inline_closure: bool = flag("Print the steps of inlining closures.")
    debug_print_after: tuple[str, ...] = setting(
        kinds.PassNames(), ("none",), "Print the IR after these passes."
    )
    debug_print_before: tuple[str, ...] = setting(
        kinds.PassNames(), ("none",), "Print the IR before these passes."
    )
    debug_print_wrap: tuple[str, ...] = setting(
        kinds.PassNames(), ("none",), "Print the IR before and after these passes."
    )
    disable_typeinfer_fail_cache: bool = flag(
        "Retry type inference that has already failed.", since=(0, 62)
    )
    trace: bool = flag("Log calls inside the compiler.", stage=Stage.IMPORT)

    # Dumps
    dump_bytecode: bool = flag("Print Python's bytecode.", follows=("debug_frontend",))
    dump_cfg: bool = flag("Print the control-flow graph.", follows=("debug_frontend",))
    dump_ir: bool = flag("Print Numba's IR.", follows=("debug_frontend",))
    dump_ssa: bool = flag(
        "Print Numba's IR in SSA form.", follows=("debug_frontend", "debug_typeinfer")
    )
    dump_llvm: bool = flag("Print LLVM's IR before optimisation.", follows=("debug",))
    dump_func_opt: bool = flag("Print LLVM's IR after the function passes.", follows=("debug",))
    dump_optimized: bool = flag("Print LLVM's IR after all passes.", follows=("debug",))
    dump_assembly: bool = flag("Print the machine code.", follows=("debug",))
    dump_annotation: bool = flag("Print the source with its inferred types.", attribute="ANNOTATE")
    dump_html: Path | None = setting(
        kinds.AbsolutePath(), None, "A file to write the annotated source to.", attribute="HTML"
    )
    diff_ir: bool = flag("Print IR in a stable order, for comparing.")
    highlight_dumps: bool = flag("Colour the dumps.")

    # The CUDA target
    disable_cuda: bool = flag(
        "Behave as if there were no GPU.", defaults.IS_32_BIT, stage=Stage.CUDA_IMPORT
    )
    enable_cudasim: bool = flag("Run kernels on the simulator, in Python.", stage=Stage.CUDA_IMPORT)
    force_cuda_cc: Version | None = setting(
        kinds.Capability(),
        None,
        "Compile for this capability instead of the GPU's.",
        changes_code=True,
    )
    cuda_default_ptx_cc: Version = setting(
        kinds.Capability(),
        Version(5, 0),
        "The capability that compile_ptx() assumes; numba-cuda raises it to 7.5.",
        changes_code=True,
    )
    cuda_debuginfo: bool = flag(
        "Compile kernels with debug information.",
        stage=Stage.DECORATION,
        changes_code=True,
        attribute="CUDA_DEBUGINFO_DEFAULT",
    )
    cuda_low_occupancy_warnings: bool = flag(
        "Warn when a grid is too small to fill the GPU.", True, stage=Stage.USE
    )
    cuda_warn_on_implicit_copy: bool = flag(
        "Warn when a launch copies a host array.", True, stage=Stage.USE
    )
    cuda_array_interface_sync: bool = flag(
        "Wait for the stream of an array from another library.", True, stage=Stage.USE
    )
    cuda_max_pending_deallocs_count: int = setting(
        Integer(),
        10,
        "How many frees may wait to be done together.",
        stage=Stage.USE,
        attribute="CUDA_DEALLOCS_COUNT",
    )
    cuda_max_pending_deallocs_ratio: float = setting(
        Number(1),
        0.2,
        "The share of GPU memory that may wait to be freed.",
        stage=Stage.USE,
        attribute="CUDA_DEALLOCS_RATIO",
    )
    cuda_memory_manager: str = setting(
        kinds.ModuleName(), "default", "The module that manages GPU memory.", stage=Stage.CUDA_START
    )
    cuda_log_level: LogLevel | None = setting(
        Choice(*get_args(LogLevel), any_case=True),
        None,
        "Log driver calls at this level, unless logging is already set up.",
        stage=Stage.CUDA_START,
    )
    cuda_log_api_args: bool = flag("Log the arguments of driver calls too.", stage=Stage.CUDA_START)
    cuda_include_path: Path = setting(
        FilePath(),
        Path(),
        "The toolkit's headers, for linking CUDA C++.",
        derived=defaults.CUDA_INCLUDES,
    )
    cuda_driver: Path | None = setting(
        FilePath("0"),
        None,
        "The driver's library file (not its directory).",
        stage=Stage.CUDA_IMPORT,
        unused_by_numba_cuda=(0, 20),
    )
    cuda_use_nvidia_binding: bool = flag(
        "Call the driver through NVIDIA's binding instead of ctypes.",
        stage=Stage.CUDA_IMPORT,
        unused_by_numba_cuda=(0, 21),
    )
    cuda_per_thread_default_stream: bool = flag(
        "Give each thread a default stream of its own.",
        stage=Stage.CUDA_START,
        unused_by_numba_cuda=(0, 21),
    )
    cuda_enable_minor_version_compatibility: bool = flag(
        "Link so that an older driver of the same major version can run the code.",
        unused_by_numba_cuda=(0, 24),
    )
    cuda_log_size: int = setting(
        Integer(1), 1024, "The size of the linker's log, in bytes.", unused_by_numba_cuda=(0, 30)
    )
    cuda_verbose_jit_log: bool = flag(
        "Ask the linker for a detailed log.", True, unused_by_numba_cuda=(0, 30)
    )

    # Read by numba-cuda alone, and only from the environment
    cuda_enable_nrt: bool = setting(
        WordFlag(), False, "Let kernels allocate arrays.", changes_code=True, **_NUMBA_CUDAS_OWN
    )
    cuda_nrt_stats: bool = setting(
        WordFlag(), False, "Count the allocations of kernels.", **_NUMBA_CUDAS_OWN
    )
    cuda_nvrtc_extra_search_paths: tuple[str, ...] = setting(
        Items(PathText(), ":"), (), "More directories of headers for NVRTC.", **_NUMBA_CUDAS_OWN
    )
    cuda_enable_pynvjitlink: bool = setting(
        WordFlag(),
        False,
        "Link with pynvjitlink.",
        **_NUMBA_CUDAS_OWN,
        unused_by_numba_cuda=(0, 21),
    )

    # Read by numba-cuda-mlir alone
    cuda_mlir_cache_dir: Path | None = setting(
        FilePath(),
        None,
        "Where numba-cuda-mlir keeps its compiled allocator; kernels go to cache_dir.",
        stage=Stage.USE,
        **_MLIRS_OWN,
    )
    cuda_mlir_disable_lto_opt: bool = flag(
        "Turn the optimiser off in links with LTO, where it can erase float16 stores.",
        attribute="CUDA_DISABLE_LTO_OPT",
        changes_code=True,
        **_MLIRS_OWN,
    )
    cuda_mlir_dump_nvvm: Path | None = setting(
        SwitchOrPath(),
        None,
        "Where to write the IR that libnvvm is given: stderr, a file or a folder.",
        attribute="CUDA_DUMP_NVVM",
        **_MLIRS_OWN,
    )
    cuda_mlir_ice_full_tb: bool = setting(
        OnlyOneFlag(), False, "Show the whole traceback of an internal error.", **_MLIRS_OWN
    )
    cuda_mlir_old_dispatcher_retain_limit: int = setting(
        Integer(),
        1024,
        "How many replaced launchers each kernel keeps alive.",
        stage=Stage.MLIR_IMPORT,
        **_MLIRS_OWN,
    )

    # The other families
    cuda: CudaFields = section(CudaFields, "CUDA_* variables.", "CUDA_", "CUDA", Stage.CUDA_START)
    cache: CacheFields = section(
        CacheFields, "The cache of compiled code.", "NUMBACONF_CACHE_", "numbaconf", Stage.COMPILE
    )
    threads: ThreadFields = section(
        ThreadFields, "One budget for every pool.", "NUMBACONF_THREADS_", "numbaconf", Stage.USE
    )
