"""The documented CUDA_* run-time variables. A field named `home` is CUDA_HOME."""

from pathlib import Path
from typing import Literal, get_args

from numbaconf.schema.cuda_kinds import Devices, Documented, MemoryLimits, OneDirectory
from numbaconf.schema.kinds import Choice, FilePath, Integer, Items, Kind, Number, PathPattern
from numbaconf.schema.setting import Fields, Stage, flag, setting

DeviceOrder = Literal["FASTEST_FIRST", "PCI_BUS_ID"]
Loading = Literal["DEFAULT", "LAZY", "EAGER"]
QueueScale = Literal["0.25x", "0.5x", "1x", "2x", "4x"]

_DUMP_FLAG = Choice(
    "skip_nonrelocated_elf_images",
    "skip_global_memory",
    "skip_shared_memory",
    "skip_local_memory",
    "skip_constbank_memory",
    "skip_abort",
    "gzip_compress",
    "faulted_contexts_only",
    "no_errbar_at_exit",
    "log_only",
)


class CudaFields(Fields):
    # Devices
    visible_devices: tuple[int | str, ...] | None = setting(
        Devices(), None, "The GPUs that the process sees, in order; unset is all."
    )
    device_order: DeviceOrder = setting(
        Choice(*get_args(DeviceOrder)), "FASTEST_FIRST", "How GPUs are numbered."
    )
    managed_force_device_alloc: bool = flag("Keep managed memory on the GPU.")
    disable_perf_boost: bool = flag("Do not raise the GPU's performance state.")
    auto_boost: bool | None = flag("Let the GPU boost its clocks (deprecated).", None)
    device_default_persisting_l2_cache_percentage_limit: float = setting(
        Number(100), 0.0, "The percentage of L2 cache kept for persisting data under MPS."
    )

    # The toolkit
    home: Path | None = setting(
        OneDirectory(),
        None,
        "The toolkit's directory; Numba tries it before CUDA_PATH.",
        stage=Stage.CUDA_IMPORT,
    )
    path: Path | None = setting(
        OneDirectory(),
        None,
        "The toolkit's directory; cuda-pathfinder tries it before CUDA_HOME.",
        stage=Stage.CUDA_IMPORT,
    )

    # Launching
    launch_blocking: bool = flag("Wait for each kernel to finish.")
    device_max_connections: int = setting(
        Documented(1, 32), 8, "The number of work queues to each GPU."
    )
    device_max_copy_connections: int = setting(
        Documented(1, 32), 8, "The number of queues for copies."
    )
    scale_launch_queues: QueueScale = setting(
        Choice(*get_args(QueueScale)), "1x", "Scales the queue of launches."
    )
    graphs_use_node_priority: bool = flag("Honour the priority of each node in a graph.")

    # The driver's compiler and loader
    cache_disable: bool = flag("Do not cache what the driver compiles.")
    cache_path: Path | None = setting(FilePath(), None, "Where the driver caches what it compiles.")
    cache_maxsize: int | None = setting(
        Documented(0, 2**32), None, "The size of that cache, in bytes."
    )
    force_ptx_jit: bool = flag("Compile PTX even where a binary is embedded.")
    force_jit: bool = flag("Like force_ptx_jit, which wins over it.")
    disable_ptx_jit: bool = flag("Never compile PTX.")
    disable_jit: bool = flag("Like disable_ptx_jit, which wins over it.")
    force_preload_libraries: bool = flag("Load the compiler's libraries when the driver starts.")
    module_loading: Loading = setting(
        Choice(*get_args(Loading)), "DEFAULT", "When kernels are loaded."
    )
    module_data_loading: Loading | None = setting(
        Choice(*get_args(Loading)),
        None,
        "When a module's data is loaded; unset follows module_loading.",
    )
    binary_loader_thread_count: int = setting(
        Integer(), 0, "The threads that load binaries; 0 is one."
    )

    # Debugging
    log_file: Path | None = setting(
        FilePath("stdout", "stderr"),
        None,
        "Where the driver explains errors: stdout, stderr or a file.",
    )
    device_waits_on_exception: bool = flag("Halt on a GPU exception, for a debugger to attach.")
    memcheck: str | None = setting(
        Kind(), None, "Marks a run under a memory checker, for tests to skip.", stage=Stage.USE
    )
    enable_coredump_on_exception: bool = flag("Write a GPU core dump on an exception.")
    enable_cpu_coredump_on_exception: bool = flag(
        "Write a CPU core dump with it (deprecated).", True
    )
    enable_user_triggered_coredump: bool = flag("Write a core dump when a pipe is written to.")
    coredump_show_progress: bool = flag("Print the progress of a core dump.")
    coredump_file: str | None = setting(
        PathPattern(), None, "The dump's file name; CUDA runs one that starts with | as a command."
    )
    coredump_pipe: str | None = setting(
        PathPattern(), None, "The name of the pipe that triggers a dump."
    )
    coredump_generation_flags: tuple[str, ...] = setting(
        Items(_DUMP_FLAG), (), "What a dump leaves out or changes."
    )

    # The Multi-Process Service
    mps_pipe_directory: Path | None = setting(
        FilePath(), None, "Where the MPS daemon and its clients meet."
    )
    mps_log_directory: Path | None = setting(FilePath(), None, "Where MPS writes its logs.")
    mps_active_thread_percentage: float | None = setting(
        Number(100), None, "The percentage of the GPU's threads that a client may use."
    )
    mps_enable_per_ctx_device_multiprocessor_partitioning: bool = flag(
        "Allow a different share of threads for each context."
    )
    mps_pinned_device_mem_limit: tuple[str, ...] = setting(
        MemoryLimits(), (), "The memory that a client may allocate on each GPU."
    )
    mps_client_priority: int = setting(Documented(0, 1), 0, "0 is normal priority, and 1 is lower.")

    # NVIDIA's Python packages
    python_cuda_per_thread_default_stream: bool = flag(
        "Give each thread a default stream of its own in cuda-bindings."
    )
    python_disable_major_version_warning: bool = flag(
        "Do not warn when cuda-bindings and the driver differ."
    )
    core_dont_fix_tab_completion: bool = flag(
        "Keep cuda.core from patching tab completion.", stage=Stage.CUDA_IMPORT
    )
