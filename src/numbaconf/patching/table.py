"""Every patch that numbaconf makes to another package, and every private name that it uses.

Only names are written here, so all can be checked before anything that uses them is imported.
`tests/patching` holds the table to our source, and renames each name in Numba in turn.
"""

from importlib import import_module
from importlib.util import find_spec

from numbaconf.patching.feature import Feature, Patch

NEWEST_NUMBA = (0, 68)  # The cache stands aside on a later one.
CACHED_NUMBA_CUDA = "0.30."  # Its insides have been rearranged in nearly every release.

_CORE, _UFUNC, _CUDA = "numba.core", "numba.np.ufunc", "numba.cuda"
_MLIR = "numba_cuda_mlir.numba_cuda"
_PARALLEL = f"{_UFUNC}.parallel"
_COMPILER_LOCK = {f"{_CORE}.compiler_lock": "global_compiler_lock._lock"}
_INHERITANCE = {
    f"{_CORE}.targetconfig": "ConfigStack._stk _FlagsStack._stack",
    "numba.parfors.parfor": "sequential_parfor_lowering",
}
_TRAMPOLINES = "JITCodeLibrary.add_ir_module JITCodeLibrary.get_pointer_to_function"

# The configuration


def _parsing(package: str, *more: Patch) -> Feature:
    module = f"{package}.core.config"
    return Feature(
        "reloading",
        "numbaconf falls back to the public reload_config(), and a broken file may break a compile",
        Patch("update", module, "_env_reloader.update", "_env_reloader.old_environ _config_fname"),
        *more,
    )


NUMBAS_PARSING = _parsing("numba", Patch("cpu_name", f"{_CORE}.config", "ll.get_host_cpu_name"))
MLIRS_PARSING = _parsing(_MLIR)
AVX_ASKED_ONCE = Feature(
    "asking about AVX once",
    "a reload takes a little longer",
    Patch("has_avx", f"{_CORE}.config", "_os_supports_avx"),
)
COMPILER_LOCK = Feature(
    "reloading beside a compile",
    "a setting may change in the middle of another thread's compile",
    needs=_COMPILER_LOCK,
)
LLVM_LOCK = Feature(
    "forking beside a compile",
    "a child that is forked while another thread compiles may hang",
    needs={"llvmlite.binding.ffi": "lib._lock._lock"},
)
STAGES = Feature(
    "changing settings that freeze",
    "a setting that freezes after the import counts as frozen already",
    needs={
        f"{_CORE}.registry": "CPUTarget._toplevel_target_context",
        f"{_CORE}.runtime.nrt": "rtsys._init",
        _PARALLEL: "_is_initialized",
    },
)
THREAD_POOL = Feature(
    "sizing the thread pool",
    "a forked worker keeps the whole pool",
    needs={_PARALLEL: "NUM_THREADS _threading_layer gen_snt_check snt_check"},
)
PYTHON_UFUNCS = Feature(
    "disable_jit for ufuncs",
    "coverage misses their lines, and they cannot call an njit function",
    Patch("jit", f"{_CORE}.decorators", "_jit"),
    Patch("decorate", f"{_UFUNC}.ufuncbuilder", "UFuncDispatcher.__init__"),
    Patch("compile", f"{_UFUNC}.ufuncbuilder", "_compile_element_wise_function"),
    Patch("build_loop", f"{_UFUNC}.ufuncbuilder", "_build_element_wise_ufunc_wrapper"),
    Patch("build_builders_loop", f"{_UFUNC}.ufuncbuilder", "GUFuncBuilder.build"),
    Patch("build_builders_loop", _PARALLEL, "ParallelUFuncBuilder.build"),
    Patch("build_builders_loop", _PARALLEL, "ParallelGUFuncBuilder.build"),
    needs={
        **_COMPILER_LOCK,
        "numba": "_helperlib",
        f"{_CORE}.codegen": f"CPUCodeLibrary._get_module_for_linking {_TRAMPOLINES}",
    },
)

FIRST_DECORATION = Feature(
    "starting late",
    "importing Numba takes a little longer",
    Patch("decorate", f"{_CORE}.dispatcher", "Dispatcher.__init__"),
    Patch("decorate", f"{_CORE}.ccallback", "CFunc.__init__"),
    Patch("decorate", f"{_UFUNC}.ufuncbuilder", "UFuncDispatcher.__init__"),
    needs={f"{_CORE}.registry": "CPUTarget._toplevel_target_context"},
)

# Settings that reach compiled code

_INTERPRETERS = f"{_CORE}.interpreter", f"{_CUDA}.core.interpreter"
SNAPSHOTS = {
    module: Feature(
        "keeping a function's globals",
        "a function that is compiled again reads its globals again",
        Patch("read_global", module, "Interpreter.get_global_value"),
        Patch("read_variable", module, "Interpreter.get_closure_value"),
    )
    for module in _INTERPRETERS
}
INLINED_GLOBALS = {
    module: Feature(
        "keeping the globals of inlined functions",
        "they are read again when their caller is compiled again",
        Patch("interpret", module, "Interpreter.interpret"),
    )
    for module in _INTERPRETERS
}


def _dispatching(module: str, kind: str) -> list[Patch]:
    names = "_clear _insert _compile_for_args _tm _types_active_call _search_new_conversions"
    names += " _explain_ambiguous _explain_matching_error"
    needs = " ".join(f"{kind}.{name}" for name in names.split())
    return [
        Patch("compile", module, f"{kind}.compile", needs),
        Patch("can_compile", module, f"{kind}._can_compile"),
        Patch("nopython_signatures", module, f"{kind}.nopython_signatures"),
    ]


VARIANTS = Feature(
    "settings for compiled code",
    "a function that is compiled already keeps its code when a setting changes",
    *_dispatching(f"{_CORE}.dispatcher", "Dispatcher"),
    Patch("find_compiled", f"{_CORE}.registry", "CPUDispatcher.compile"),
    Patch("compile_cfunc", f"{_CORE}.ccallback", "CFunc.compile"),
    Patch("compile_body", f"{_UFUNC}.ufuncbuilder", "_compile_element_wise_function"),
    Patch("build", f"{_UFUNC}.ufuncbuilder", "UFuncBuilder.build_ufunc"),
    Patch("build", f"{_UFUNC}.ufuncbuilder", "GUFuncBuilder.build_ufunc"),
    Patch("add_loop", f"{_UFUNC}.dufunc", "DUFunc._compile_for_argtys", "DUFunc._lower_me"),
    needs={
        **_COMPILER_LOCK,
        **_INHERITANCE,
        f"{_CORE}.base": """
            BaseContext.cached_internal_func BaseContext._generators BaseContext._defns
        """,
        f"{_CORE}.registry": "CPUTarget._toplevel_target_context",
        f"{_CORE}.codegen": f"CPUCodegen._engine {_TRAMPOLINES}",
        f"{_CORE}.typeinfer": "_temporary_dispatcher_map",
        f"{_CORE}.typing.context": "BaseContext._globals",
        f"{_UFUNC}.dufunc": "DUFunc._dispatcher",
        f"{_UFUNC}.ufuncbuilder": """
            _build_element_wise_ufunc_wrapper UFuncBuilder._sigs UFuncBuilder._cres
        """,
    },
)
MODULE_OPTIONS = Feature(
    "options by module",
    "modules: is ignored",
    Patch(
        "enable_boundscheck",
        f"{_CORE}.cpu",
        "CPUContext.enable_boundscheck",
        "CPUContext._boundscheck",
    ),
    Patch("find_helper", f"{_CORE}.cpu", "CPUContext.compile_subroutine"),
    Patch(
        "find_overload",
        f"{_CORE}.typing.templates",
        "_OverloadFunctionTemplate._get_impl",
        "make_overload_template._impl_cache",
    ),
    Patch("lift", f"{_CORE}.dispatcher", "LiftedLoop.__init__"),
    Patch("compile_lifted", f"{_CORE}.dispatcher", "LiftedLoop.compile"),
    needs={f"{_CORE}.dispatcher": "Dispatcher._compiler _FunctionCompiler._failed_cache"},
)
PARALLEL_ERRORS = Feature(
    "bounds checks in parallel loops",
    "a bad index in one may give a wrong answer, and no error",
    Patch("run_loop", "numba.parfors.parfor_lowering", "call_parallel_gufunc"),
    Patch("call_body", f"{_UFUNC}.wrappers", "_GufuncWrapper.gen_loop_body"),
    needs={**_COMPILER_LOCK, f"{_CORE}.callconv": "CPUCallConv._get_return_status"},
)
KERNEL_VARIANTS = Feature(
    "settings for compiled kernels",
    "a kernel that is compiled already keeps its code when a setting changes",
    *_dispatching(f"{_CUDA}.dispatcher", "CUDADispatcher"),
    Patch("compile_device", f"{_CUDA}.dispatcher", "CUDADispatcher.compile_device", "_Kernel"),
    Patch(
        "decorate", f"{_CUDA}.dispatcher", "CUDADispatcher.__init__", "CUDADispatcher._specialized"
    ),
    Patch("jit", _CUDA, "jit"),
    needs={f"{_CUDA}.descriptor": "CUDATarget._targetctx"},
)

# Threads and workers

OPENMP_START = Feature(
    "keeping OpenMP's count",
    "Numba's omp layer may reset threads.openmp",
    Patch("load", _PARALLEL, "_load_threading_functions"),
)
JOBLIB_LIMITS = Feature(
    "joblib's thread limits",
    "joblib may take our thread counts for yours",
    Patch("prepare", "joblib._parallel_backends", "ParallelBackendBase._prepare_worker_env"),
)
DASK_LIMITS = Feature(
    "Dask's thread limits",
    "Dask may take our thread counts for yours",
    Patch("read", "distributed.nanny", "_get_env_variables"),
)
UVICORN_WORKERS = Feature(
    "uvicorn's workers",
    "they may not get their share of the threads",
    Patch("run", "uvicorn.supervisors", "Multiprocess.run"),
)
HYPERCORN_WORKERS = Feature(
    "hypercorn's workers",
    "they may not get their share of the threads",
    Patch("run", "hypercorn.run", "_populate"),
)
GRANIAN_WORKERS = Feature(
    "granian's workers",
    "they may not get their share of the threads",
    Patch("spawn", "granian.server", "MPServer._spawn_worker", needs="MPServer.workers"),
)
SPARK_WORKERS = Feature(
    "Spark's workers",
    "executors do not get the driver's configuration",
    Patch("environment", "pyspark", "SparkContext.environment"),
)
FORKSERVER_WORKERS = Feature(
    "a forkserver's workers",
    "they get the settings that their server started with",
    Patch("prepare", "multiprocessing.popen_forkserver", "spawn.get_preparation_data"),
)
WINDOWS_WORKERS = Feature(
    "workers on Windows",
    "Dask's workers do not get the settings that freeze early",
    Patch("create", "multiprocessing.popen_spawn_win32", "_winapi.CreateProcess"),
)

# Reports of what a program does

_UNREPORTED = "compilations() and config trace leave some functions out"
COMPILES = Feature(
    "reporting compiles",
    _UNREPORTED,
    Patch("compile", f"{_CORE}.dispatcher", "Dispatcher.compile"),
    Patch("compile", f"{_CORE}.ccallback", "CFunc.compile", "CFunc._sig"),
    Patch("compile", f"{_UFUNC}.ufuncbuilder", "UFuncDispatcher._compile_core"),
    needs=_COMPILER_LOCK,
)
KERNEL_COMPILES = Feature(
    "reporting kernels",
    _UNREPORTED,
    Patch("compile", f"{_CUDA}.dispatcher", "CUDADispatcher.compile"),
    needs=_COMPILER_LOCK,
)
DEVICE_FUNCTION_COMPILES = Feature(
    "reporting device functions",
    _UNREPORTED,
    Patch("compile", f"{_CUDA}.dispatcher", "CUDADispatcher.compile_device"),
    needs=_COMPILER_LOCK,
)
MLIR_COMPILES = Feature(
    "reporting kernels",
    _UNREPORTED,
    Patch("compile", "numba_cuda_mlir.descriptor", "MLIRDispatcher._compile_public"),
    Patch("compile", "numba_cuda_mlir.descriptor", "MLIRDispatcher._compile_impl"),
)
_INDEX = "Cache._py_func Cache._cache_file IndexDataCacheFile._index_path"
STOCK_CACHES = {
    module: Feature(
        "reporting on Numba's own cache",
        "its hits are reported as compiles",
        Patch("load", module, "Cache.load_overload", f"{_INDEX} IndexDataCacheFile._load_index"),
        Patch("save", module, "Cache.save_overload"),
    )
    for module in (f"{_CORE}.caching", f"{_CUDA}.core.caching", f"{_MLIR}.core.caching")
}
INDEX_KEYS = {
    module: Feature(
        "adding the settings to the keys of Numba's own cache",
        "that cache may serve code which was compiled under other settings",
        Patch("index_key", module, "Cache._index_key", "config"),
        needs={module.replace("caching", "bytecode"): "FunctionIdentity._unique_ids"},
    )
    for module in STOCK_CACHES
}
THREAD_REQUESTS = Feature(
    "tracing set_num_threads",
    "config trace cannot name a refused thread count",
    Patch("launch", _PARALLEL, "_launch_threads"),
)
SIGNATURE_LISTS = Feature(
    "signature lists",
    "config cache record lists nothing",
    *COMPILES.patches,
    needs={
        **_COMPILER_LOCK,
        **_INHERITANCE,
        f"{_CORE}.dispatcher": "Dispatcher._can_compile Dispatcher._cache",
        f"{_UFUNC}.dufunc": "DUFunc._dispatcher",
        "numba.experimental.jitclass.base": "JitClassType._ctor",
        "numba.experimental.jitclass.boxing": "_specialize_box",
    },
)
_UNTRACED = "config trace sees less"
DECORATIONS = Feature("tracing decorations", _UNTRACED, *FIRST_DECORATION.patches)
VARIABLES = Feature("tracing variables", _UNTRACED, Patch("putenv", "os", "putenv"))
POOL_RESULTS = Feature(
    "tracing a pool's workers", _UNTRACED, Patch("put", "multiprocessing.queues", "SimpleQueue.put")
)

# The cache. Its hooks are the functions of these names in `cache.hooks` and `cache.cuda`.


def _recording(core: str, typing: str) -> list[Patch]:
    """The patches in those of Numba's modules that numba-cuda has its own copies of."""
    base, context, templates = f"{core}.base", f"{typing}.context", f"{typing}.templates"
    overload = "make_overload_template._overload_func make_overload_template._inline"
    overload += " make_overload_template._jit_options _OverloadFunctionTemplate._build_impl"
    intrinsic = "make_intrinsic_template._definition_func"
    attribute = "make_overload_attribute_template._attr _OverloadAttributeTemplate._init_once"
    found = "_wrap_impl._callable _wrap_impl._context _wrap_impl._sig _wrap_missing_loc.func"
    return [
        Patch("on_template_won", templates, "FunctionTemplate.get_impl_key"),
        Patch("on_template_won", templates, "_IntrinsicTemplate.get_impl_key", intrinsic),
        Patch("on_template_won", templates, "_OverloadFunctionTemplate.get_impl_key", attribute),
        Patch("on_overload_body", templates, "_OverloadFunctionTemplate._get_impl", overload),
        Patch("on_intrinsic_typer", templates, "_IntrinsicTemplate.generic"),
        Patch(
            "on_builtin_call",
            context,
            "BaseContext._resolve_builtin_function_type",
            "BaseContext._functions BaseContext._lookup_global BaseContext._registries",
        ),
        Patch(
            "on_attribute",
            context,
            "BaseContext.find_matching_getattr_template",
            "BaseContext._get_attribute_templates",
        ),
        Patch("on_assigned_attribute", context, "BaseContext.resolve_setattr"),
        Patch("on_module_value", context, "BaseContext.resolve_module_constants"),
        Patch("on_value", context, "BaseContext.resolve_value_type"),
        Patch("on_recursive_call", context, "CallFrame.add_return_type"),
        Patch("on_bytecode", f"{core}.interpreter", "Interpreter.interpret"),
        Patch("on_inferred_attribute", f"{core}.consts", "ConstantInference._infer_getattr"),
        Patch("on_lowering", base, "BaseContext.get_function", "BaseContext._registries"),
        Patch("on_call", base, "_wrap_impl.__call__", found),
        Patch("on_cast", base, "BaseContext.cast", "BaseContext._casts BaseContext._boundscheck"),
        Patch(
            "on_constant", base, "BaseContext.get_constant_generic", "BaseContext._get_constants"
        ),
        Patch("on_attribute_lowering", base, "BaseContext.get_getattr"),
        Patch("on_assignment_lowering", base, "BaseContext.get_setattr"),
    ]


_TYPES, _DISPATCHER = f"{_CORE}.types", f"{_CORE}.dispatcher"
_BUILDER, _CALLBACK = f"{_UFUNC}.ufuncbuilder", f"{_CORE}.ccallback"
_PYTHON = f"{_CORE}.pythonapi"
_INSPECTORS = "inspect_types inspect_disasm_cfg get_annotation_info get_metadata"
_INSPECTORS += " parallel_diagnostics"
CACHE = Feature(
    "the cache",
    "Numba's own cache stays in charge",
    # Where Numba asks for its cache
    Patch("compile_in_frame", _DISPATCHER, "Dispatcher.compile"),
    Patch("compile_in_frame", _BUILDER, "UFuncDispatcher._compile_core"),
    Patch("compile_in_frame", _CALLBACK, "CFunc.compile"),
    Patch("slot", f"{_CORE}.registry", "CPUDispatcher._cache"),
    Patch("slot", _CALLBACK, "CFunc._cache"),
    Patch("ufunc_slot", _BUILDER, "UFuncDispatcher.cache"),
    Patch("enable_caching", f"{_CORE}.registry", "CPUDispatcher.enable_caching"),
    Patch("enable_caching", _CALLBACK, "CFunc.enable_caching"),
    Patch("enable_caching", _BUILDER, "UFuncDispatcher.enable_caching"),
    Patch("make_gufunc_wrapper", f"{_UFUNC}.wrappers", "_GufuncWrapper.__init__", "_wrapper_info"),
    Patch("build_ufunc_wrapper", _BUILDER, "build_ufunc_wrapper"),
    Patch("find_helper", f"{_CORE}.cpu", "CPUContext.compile_subroutine"),
    Patch("compile_helper", f"{_CORE}.base", "BaseContext._compile_subroutine_no_cache"),
    Patch("module_for_linking", f"{_CORE}.codegen", "CPUCodeLibrary._get_module_for_linking"),
    Patch("unpickle", f"{_CORE}.serialize", "cloudpickle.loads"),
    *(Patch("show", f"{_CORE}.registry", f"CPUDispatcher.{n}") for n in _INSPECTORS.split()),
    # What a compile is seen to do
    *_recording(_CORE, f"{_CORE}.typing"),
    Patch(
        "on_any_call",
        f"{_CORE}.typing.context",
        "BaseContext.resolve_function_type",
        "CallStack.lookup_resolve_cache",
        since=(0, 62),
    ),
    Patch("on_function_call", _TYPES, "BaseFunction.get_call_type", "BaseFunction._impl_keys"),
    Patch("on_implementation", _TYPES, "BaseFunction.get_impl_key"),
    Patch("on_method_call", _TYPES, "BoundFunction.get_call_type"),
    Patch("on_jitted_call", _TYPES, "Dispatcher.get_call_type"),
    Patch("on_call_of_a_choice", _TYPES, "UndefinedFunctionType.get_call_type"),
    Patch("on_type_of_a_choice", _TYPES, "UndefinedFunctionType.get_precise"),
    Patch("on_jitted_value", _DISPATCHER, "Dispatcher.get_compile_result"),
    Patch("on_choice", _DISPATCHER, "Dispatcher.get_function_type"),
    Patch("on_ufunc_loop", f"{_UFUNC}.dufunc", "DUFunc.find_ewise_function", "DUFunc._dispatcher"),
    Patch("on_ufunc_loop", f"{_UFUNC}.gufunc", "GUFunc.find_ewise_function", since=(0, 60)),
    Patch("on_unboxing", _PYTHON, "PythonAPI.to_native_value", "_unboxers"),
    Patch("on_boxing", _PYTHON, "PythonAPI.from_native_value", "_boxers"),
    Patch("on_reflection", _PYTHON, "PythonAPI.reflect_native_value", "_reflectors"),
    Patch("on_pickled_object", _PYTHON, "PythonAPI.serialize_object"),
    Patch("on_kept_object", _PYTHON, "EnvironmentManager.add_const"),
    Patch("on_helper_call", _PYTHON, "PythonAPI.call_jit_code"),
    Patch("on_helper_call", f"{_CORE}.cpu", "CPUContext.compile_internal"),
    Patch("on_helper", f"{_CORE}.cpu", "CPUContext.compile_subroutine"),
    Patch("on_linked_library", f"{_CORE}.codegen", "CPUCodeLibrary.add_linking_library"),
    Patch("on_linked_code", f"{_CORE}.codegen", "CPUCodeLibrary.add_llvm_module"),
    Patch("on_warning", f"{_CORE}.errors", "NumbaWarning.__init__", "WarningsFixer.flush"),
    Patch("on_pickle", f"{_CORE}.serialize", "dumps"),
    Patch("on_python_type", f"{_CORE}.typing.asnumbatype", "AsNumbaTypeRegistry.try_infer"),
    Patch("on_type_name", f"{_CORE}.sigutils", "_parse_signature_string"),
    Patch("on_types_inferred", f"{_CORE}.typeinfer", "TypeInferer.unify"),
    Patch("on_inner_function", f"{_CORE}.untyped_passes", "convert_code_obj_to_function"),
    Patch("on_library", f"{_CORE}.codegen", "CPUCodeLibrary.__init__"),
    Patch("on_address", f"{_CORE}.cpu", "CPUContext.add_dynamic_addr"),
    Patch("finish_ahead_of_time", f"{_CORE}.codegen", "AOTCodeLibrary._finalize_specific"),
    Patch(
        "on_generator", f"{_CORE}.base", "BaseContext.get_generator_impl", "BaseContext._generators"
    ),
    Patch("on_inner_stencil", "numba.stencils.stencil", "StencilFunc.__init__"),
    Patch("on_serial_stencil", "numba.stencils.stencil", "StencilFunc._stencil_wrapper"),
    Patch("index_stencil", "numba.stencils.stencil", "StencilFunc.add_indices_to_kernel"),
    Patch(
        "on_parallel_stencil",
        "numba.stencils.stencilparfor",
        "StencilPass._replace_stencil_accesses",
    ),
    needs={
        "numba": "_helperlib",
        f"{_CORE}.bytecode": "FunctionIdentity._unique_ids",
        f"{_CORE}.caching": "Cache._enabled",
        f"{_CORE}.codegen": """
            CPUCodeLibrary._final_module CPUCodeLibrary._shared_module CodeLibrary._finalized
            CPUCodeLibrary._linking_libraries CPUCodegen._engine CPUCodegen._rtlinker
            JitEngine._ee JitEngine._defined_symbols RuntimeLinker._defined
            CodeLibrary._dynamic_globals
        """,
        **_COMPILER_LOCK,
        **_INHERITANCE,
        f"{_CORE}.compiler_machinery": "_pass_registry CompilerPass._analysis",
        f"{_CORE}.datamodel": """
            DataModelManager._handlers models.DeferredStructModel._define models.StructModel._fields
        """,
        _DISPATCHER: """
            Dispatcher._compiler _FunctionCompiler._customize_flags LiftedCode._reduce_extras
        """,
        f"{_CORE}.environment": "Environment._memo",
        f"{_CORE}.extending": "_Intrinsic._defn",
        f"{_CORE}.lowering": "Lower._in_try_block",
        f"{_CORE}.typeconv.typeconv": "TypeManager._types",
        _TYPES: "deferred_type._define",
        f"{_TYPES}.abstract": "_typecache",
        f"{_CORE}.typing.templates": """
            make_overload_template._impl_cache make_overload_template._compiled_overloads
            make_overload_template._inline_overloads make_intrinsic_template._overload_cache
        """,
        _PARALLEL: "_launch_threads snt_check",
        "numba.experimental.jitclass.boxing": "_specialize_box _cache_specialized_box",
    },
)
LATE_SCIPY = Feature(
    "importing SciPy only for code that needs it",
    "the first compile imports SciPy",
    Patch("check", "numba.np.linalg", "ensure_blas"),
)
USES_OF_SCIPY = Feature(
    "seeing which code needs SciPy",
    "installing SciPy makes every function compile again",
    Patch("on_use_of_scipy", "numba.np.linalg", "ensure_blas"),
    Patch("on_use_of_scipy", "numba.np.linalg", "ensure_lapack"),
    Patch("on_use_of_scipy", "numba.np.arraymath", "_get_inner_prod", "_HAVE_BLAS"),
)
_CODEGEN = f"{_CORE}.codegen"
SPEEDUPS = Feature(
    "the cache's speed-ups",
    "Numba's own cache stays in charge",
    Patch(
        "finalize",
        _CODEGEN,
        "JITCodeLibrary._finalize_final_module",
        "JITCodeLibrary._finalize_specific",
    ),
    Patch(
        "module_for_linking",
        _CODEGEN,
        "CPUCodeLibrary._get_module_for_linking",
        "CodeLibrary._ensure_finalized",
    ),
    Patch("with_code", _CODEGEN, "JITCodeLibrary.get_pointer_to_function"),
    Patch("with_code", _CODEGEN, "JITCodeLibrary._get_compiled_object"),
    Patch("set_environment", _CODEGEN, "JITCPUCodegen.set_env", "RuntimeLinker._unresolved"),
    Patch("use_llvm", _CODEGEN, "CPUCodeLibrary.finalize"),
    Patch("use_llvm", _CODEGEN, "CPUCodeLibrary.add_ir_module"),
    Patch(
        "optimize_definitions",
        _CODEGEN,
        "CPUCodeLibrary._optimize_functions",
        "CPUCodegen._data_layout",
        since=(0, 62),
    ),
    Patch("optimize_module", _CODEGEN, "CPUCodeLibrary._optimize_final_module"),
    Patch("variables_in", f"{_CORE}.ir", "Inst._rec_list_vars"),
    Patch(
        "values_of_flags", f"{_CORE}.targetconfig", "TargetConfig.values", "TargetConfig._values"
    ),
    Patch("note_fastmath", f"{_CORE}.cpu", "CPUContext.post_lowering"),
    Patch("make_entry_point", f"{_CORE}.cpu", "CPUContext.get_executable", "CPUContext._defns"),
    Patch("create_wrapper", f"{_CORE}.cpu", "CPUContext.create_cpython_wrapper"),
    Patch("create_wrapper", f"{_CORE}.cpu", "CPUContext.create_cfunc_wrapper"),
    Patch(
        "jit_for_overloads",
        f"{_CORE}.typing.templates",
        "_OverloadFunctionTemplate._get_jit_decorator",
    ),
    Patch(
        "rewrite_raises",
        f"{_CORE}.untyped_passes",
        "RewriteDynamicRaises.run_pass",
        "ir.FunctionIR._definitions",
    ),
    Patch("set_exception", f"{_CORE}.callconv", "CPUCallConv.set_dynamic_user_exc"),
    Patch("box", f"{_CORE}.pythonapi", "PythonAPI.from_native_value"),
    Patch(
        "load_registries",
        f"{_CORE}.cpu",
        "CPUContext.load_additional_registries",
        "CPUContext._registries",
    ),
    Patch(
        "load_registries",
        f"{_CORE}.typing.context",
        "Context.load_additional_registries",
        "Context._registries",
    ),
    needs={
        "llvmlite.binding.ffi": "lib._lock._lock lib._lock._cblist ObjectRef._owned",
        f"{_CORE}.typeinfer": "_temporary_dispatcher_map",
    },
)
KERNEL_CACHE = Feature(
    "the cache of kernels",
    "kernels are compiled on each start",
    Patch("compile_kernel", f"{_CUDA}.dispatcher", "CUDADispatcher.compile"),
    Patch("compile_device_function", f"{_CUDA}.dispatcher", "CUDADispatcher.compile_device"),
    Patch("load_or_compile", f"{_CUDA}.dispatcher", "compile_cuda"),
    Patch("specialize", f"{_CUDA}.dispatcher", "CUDADispatcher.specialize"),
    Patch("find_helper", f"{_CUDA}.target", "CUDATargetContext.compile_subroutine"),
    Patch("compile_helper", f"{_CUDA}.target", "CUDATargetContext._compile_subroutine_no_cache"),
    Patch("on_device_copy", f"{_CUDA}.target", "CUDATypingContext.resolve_value_type"),
    Patch("on_library", f"{_CUDA}.codegen", "CUDACodeLibrary.__init__"),
    Patch("on_helper_call", f"{_CUDA}.target", "CUDATargetContext.compile_internal"),
    Patch("on_helper", f"{_CUDA}.target", "CUDATargetContext.compile_subroutine"),
    Patch("on_linked_library", f"{_CUDA}.codegen", "CUDACodeLibrary.add_linking_library"),
    Patch("on_linked_code", f"{_CUDA}.codegen", "CUDACodeLibrary.add_linking_file"),
    *_recording(f"{_CUDA}.core", f"{_CUDA}.typing"),
    needs={
        f"{_CUDA}.codegen": """
            CUDACodeLibrary._module CUDACodeLibrary._llvm_strs CUDACodeLibrary._nvvm_options
            CUDACodeLibrary._cubin_cache CUDACodeLibrary._ltoir_cache
            CUDACodeLibrary._linkerinfo_cache CUDACodeLibrary._finalized
            CUDACodeLibrary._linking_files CUDACodeLibrary._linking_libraries
            CUDACodeLibrary._setup_functions CUDACodeLibrary._teardown_functions
            CUDACodeLibrary._reduce_states CUDACodeLibrary._rebuild
        """,
        f"{_CUDA}.core.base": "BaseContext._defns",
        f"{_CUDA}.core.bytecode": "FunctionIdentity._unique_ids",
        f"{_CUDA}.cudadrv.driver": "_have_nvjitlink",
        f"{_CUDA}.cudaimpl": "_unique_smem_id cuda_shared_array_integer._cudapy_smem",
        f"{_CUDA}.dispatcher": """
            _Kernel._reduce_states _Kernel._rebuild _Kernel._type_annotation
            _LaunchConfiguration._kernel_launch_config_sensitive
        """,
        f"{_CUDA}.extending": "_Intrinsic._defn",
    },
)
KERNEL_SPEEDUPS = Feature(
    "the speed-ups for kernels",
    "a kernel's first compile takes longer",
    Patch("variables_in", f"{_CUDA}.core.ir", "Inst._rec_list_vars"),
    Patch(
        "values_of_flags",
        f"{_CUDA}.core.targetconfig",
        "TargetConfig.values",
        "TargetConfig._values",
    ),
    *(
        Patch(
            "load_registries",
            f"{_CUDA}.target",
            f"{context}.load_additional_registries",
            f"{context}._registries",
        )
        for context in ("CUDATypingContext", "CUDATargetContext")
    ),
)
KERNEL_SLOTS = {
    module: Feature(
        "keeping the kernels' own cache away",
        "that package's own cache stays in charge of its kernels",
        Patch("slot", module, f"{kind}._cache"),
        Patch("enable_caching", module, f"{kind}.enable_caching"),
    )
    for module, kind in {
        f"{_CUDA}.dispatcher": "CUDADispatcher",  # numba-cuda's, or else Numba's built-in one.
        "numba_cuda_mlir.descriptor": "MLIRDispatcher",
        f"{_MLIR}.dispatcher": "CUDADispatcher",
    }.items()
}

OF_NUMBA = (
    *(NUMBAS_PARSING, COMPILER_LOCK, STAGES, THREAD_POOL, PYTHON_UFUNCS, OPENMP_START, COMPILES),
    *(STOCK_CACHES[f"{_CORE}.caching"], THREAD_REQUESTS, FIRST_DECORATION, VARIANTS, CACHE),
    *(MODULE_OPTIONS, SPEEDUPS, LLVM_LOCK, LATE_SCIPY, USES_OF_SCIPY, SIGNATURE_LISTS),
    *(PARALLEL_ERRORS, AVX_ASKED_ONCE),
    *(
        INDEX_KEYS[f"{_CORE}.caching"],
        SNAPSHOTS[_INTERPRETERS[0]],
        INLINED_GLOBALS[_INTERPRETERS[0]],
    ),
)
OF_NUMBA_CUDA = (
    *(KERNEL_COMPILES, DEVICE_FUNCTION_COMPILES, STOCK_CACHES[f"{_CUDA}.core.caching"]),
    *(KERNEL_SLOTS[f"{_CUDA}.dispatcher"], INDEX_KEYS[f"{_CUDA}.core.caching"], KERNEL_CACHE),
    *(KERNEL_VARIANTS, SNAPSHOTS[_INTERPRETERS[1]], INLINED_GLOBALS[_INTERPRETERS[1]]),
    KERNEL_SPEEDUPS,
)


def missing_here() -> dict[str, list[str]]:
    """The names that the installed Numba and numba-cuda lack, by feature. This imports both."""
    import_module("numba")
    cuda = import_module("numba_cuda").__version__ if find_spec("numba_cuda") else ""
    features = (*OF_NUMBA, *(OF_NUMBA_CUDA if cuda.startswith(CACHED_NUMBA_CUDA) else ()))
    return {each.name: missing for each in features if (missing := each.missing())}
