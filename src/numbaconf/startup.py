"""The import hook, which applies the configuration as Numba or a CUDA library is imported.

Every Python of the environment runs this module as it starts, so it imports nothing new.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Callback = Callable[[ModuleType], object]

VERSION = "0.3.0"

# Importing any of these applies the configuration first, if something asks for it.
COMPILERS = ("numba", "numba_cuda_mlir")  # These read the file, so a fault in it may stop them.
CUDA_LIBRARIES = ("torch", "cupy", "jax", "triton", "tensorflow", "cuda.bindings", "pycuda")
ACTIVATING_MODULES = (*COMPILERS, *CUDA_LIBRARIES)
NUMBAS_COMMAND = "numba.misc.numba_entry"

FROM_DRIVER = "NUMBACONF_FROM_DRIVER"  # A Spark worker starts with its configuration in this.
# By module, our function that patches a package whose workers cannot learn enough by themselves.
_PARENTS = {
    "pyspark": ("numbaconf.runtime.spark", "send_to_executors"),
    "granian.server": ("numbaconf.threads.worker_limits", "tell_granians_workers"),
}


def _load(name: str) -> "ModuleType":
    """`importlib.import_module`, without the cost of importing importlib."""
    return __import__(name, fromlist=["__name__"])


def without_collections(function: "Callable[..., Any]", *arguments: object) -> "Any":
    """Call a function that makes many objects and no garbage, as an import does.

    Counting them would set off a full collection, which costs as much as all our imports. They then
    go straight to the oldest generation, where two more collections would have put them.
    """
    gc = _load("gc")
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        return function(*arguments)
    finally:
        if was_enabled:
            if not gc.get_freeze_count():  # Or the program's own frozen objects would thaw.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


def on_first_use(package: "dict[str, Any]", names_by_module: dict[str, str]) -> None:
    """Give a package's namespace public names, each imported when it is first asked for."""
    homes = {name: module for module, names in names_by_module.items() for name in names.split()}

    def fetch(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        module = _load(f"{package['__name__']}.{homes[name]}")
        return package.setdefault(name, getattr(module, name))

    package.update(__all__=sorted(homes), __getattr__=fetch, __dir__=lambda: sorted(homes))


class ImportHook:
    """Calls back as a module is imported. Finding and loading stay with the other finders."""

    def __init__(self) -> None:
        self._callbacks: dict[str, tuple[list[Callback], list[Callback]]] = {}
        self._searching: set[str] = set()

    def before_import(self, name: str, callback: "Callback") -> None:
        """Pass the module, still empty, to `callback` just before its code runs."""
        self._callbacks_for(name)[0].append(callback)

    def after_import(self, name: str, callback: "Callback") -> None:
        """Pass the module to `callback` once it has been imported, which may be now."""
        if name in sys.modules:
            callback(__import__(name, fromlist=["__name__"]))  # Waits for another thread's import.
        else:
            self._callbacks_for(name)[1].append(callback)

    def waits_for(self, name: str) -> bool:
        return name in self._callbacks

    def find_spec(self, name: str, *arguments: "Any", **more: "Any") -> "ModuleSpec | None":
        if name not in self._callbacks or name in self._searching:
            return None
        self._searching.add(name)  # We are among the finders, and others may ask them all again.
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            specs = (finder.find_spec(name, *arguments, **more) for finder in finders)
            spec: Any = next(filter(None, specs), None)
        finally:
            self._searching.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, *self._callbacks[name])
        return spec  # type: ignore[no-any-return]

    def _callbacks_for(self, name: str) -> "tuple[list[Callback], list[Callback]]":
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return self._callbacks.setdefault(name, ([], []))


class _Loader:
    """Stands in for a module's loader until the module runs.

    Programs also get it from `find_spec`, so it compares, copies and pickles as the real one.
    """

    def __init__(self, loader: "Any", before: "list[Callback]", after: "list[Callback]") -> None:
        self._loader, self._before, self._after = loader, before, after

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._loader.__class__  # type: ignore[no-any-return]

    def __reduce_ex__(self, protocol: "Any") -> "Any":
        return self._loader.__reduce_ex__(protocol)

    def __eq__(self, other: object) -> bool:
        return bool(self._loader == (other._loader if type(other) is _Loader else other))

    def __hash__(self) -> int:
        return hash(self._loader)

    def __repr__(self) -> str:
        return repr(self._loader)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        for callback in self._before:
            callback(module)
        if module.__name__ == "numba" and "NUMBACONF_EXPORTS" in os.environ:  # We are applied.
            without_collections(self._loader.exec_module, module)
        else:
            self._loader.exec_module(module)
        for callback in self._after:
            callback(module)


HOOK = ImportHook()


def install() -> None:
    """Wait for the imports that activate. Every Python calls this as it starts.

    The call is in numbaconf.pth. A .start file (PEP 829) would have Python import pkgutil and re at
    every start, so there is none until a release stops running the imports of .pth files.
    """
    if not is_installed():  # Some environments read their .pth files twice.
        for name in ACTIVATING_MODULES:
            HOOK.before_import(name, lambda module: _activate(module.__name__))
        for name in _PARENTS:  # The process that starts the workers may never import Numba.
            HOOK.after_import(name, _patch_parent_if_asked)
        if FROM_DRIVER in os.environ:
            _load("numbaconf.runtime.spark").receive_from_driver()
        if "NUMBACONF_EXPORTS" in os.environ:  # Under `config run`, only workers may import Numba.
            keep_worker_limits()
        if folder := os.environ.get("NUMBACONF_TRACE"):
            _load("numbaconf.tracing.recorder").Recorder(folder)
        else:  # A trace tells of this in its report.
            HOOK.after_import(NUMBAS_COMMAND, _watch_numbas_command)
        if folder := os.environ.get("NUMBACONF_RECORD"):
            _load("numbaconf.warming.recorder").Recorder(folder)


def _watch_numbas_command(module: "ModuleType") -> None:
    if "NUMBACONF_EXPORTS" in os.environ:  # We are applied.
        _load("numbaconf.tracing.numbas_command").warn_of_resets()


def is_installed() -> bool:
    return HOOK.waits_for("numba")


def keep_worker_limits() -> None:
    """Patch the packages that start workers, as each is imported, so that those get their part."""
    limits = "numbaconf.threads.worker_limits"
    HOOK.after_import("joblib._parallel_backends", lambda _: _load(limits).let_joblib_cap())
    HOOK.after_import("distributed.nanny", lambda _: _load(limits).let_dask_cap())
    HOOK.before_import("ray", lambda _: _load(limits).let_ray_cap())
    for name in _PARENTS:
        HOOK.after_import(name, _patch_parent)


def _patch_parent(module: "ModuleType") -> None:
    ours, function = _PARENTS[module.__name__]
    getattr(_load(ours), function)()


def _patch_parent_if_asked(module: "ModuleType") -> None:
    try:
        is_off = os.environ.get("NUMBACONF_ACTIVATE") == "0"
        if not is_off and _load("numbaconf.runtime.first_look").may_be_asked():
            _patch_parent(module)
    except Exception as error:
        print(f"numbaconf failed, so {module.__name__} runs without it: {error!r}", file=sys.stderr)


def activate_if_late() -> None:
    """Do now what the hook would, if the import that it waits for has already happened."""
    if name := next(filter(sys.modules.__contains__, ACTIVATING_MODULES), None):
        _activate(name)


def _activate(importing: str) -> None:
    """Apply the configuration, if something asks for it, just before a module runs."""
    is_compiler = importing in COMPILERS
    if not is_compiler and any(name in sys.modules for name in COMPILERS):
        return  # That import has decided already, and may still be under way.
    if os.environ.get("NUMBACONF_ACTIVATE") == "0" and "NUMBACONF_EXPORTS" not in os.environ:
        return  # Before importing anything, so that it also gets round a broken installation.
    try:
        first_look = _load("numbaconf.runtime.first_look")
        if first_look.may_be_asked() or (is_compiler and first_look.may_harm_numba()):
            activation = without_collections(_load, "numbaconf.runtime.activation")
            apply = activation.before_compiler if is_compiler else activation.before_cuda_library
            without_collections(apply)
    except Exception as error:
        if is_compiler and type(error).__module__ == "numbaconf.findings":
            raise error.with_traceback(None) from None  # Our frames would only bury the message.
        name = "Numba" if importing == "numba" else importing
        print(f"numbaconf failed, so {name} runs without it: {error!r}", file=sys.stderr)
