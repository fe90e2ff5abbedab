"""Takes a kernel or a device function out of numba-cuda, and puts it back in another process.

A binary is stored only if nothing from outside was linked into it. Otherwise a hit links the stored
code with the files as they are now, so an edit to one, or to a header of theirs, takes effect.
"""

import copy
import os
import re
from collections.abc import Iterable
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple

from numba import cuda
from numba.cuda import codegen, compiler, dispatcher, launchconfig
from numba.cuda.descriptor import cuda_target
from numba.cuda.memory_management.nrt import NRT_LIBRARY

from numbaconf.cache.errors import Uncacheable, Unusable
from numbaconf.cache.frames import Frame, run_in
from numbaconf.cache.serialize import machine_code
from numbaconf.cache.serialize.pickling import Known

_OWN_FOLDER = os.path.dirname(cuda.__file__) + os.sep
_NRT = "<the runtime>"
_DEFINITION = re.compile(r"^define (?:linkonce_odr |weak_odr |internal |private )?", re.MULTILINE)
_SEES_THE_LAUNCH = "an extension makes it depend on how it is launched"


class _Own(NamedTuple):
    """A file of numba-cuda's own, by a name that survives a move of the environment."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _own_file, tuple(self)


def _own_file(name: str) -> Any:
    return NRT_LIBRARY if name == _NRT else _OWN_FOLDER + name


class _Links(NamedTuple):
    """What is linked with a library's code. Each file is a path, or an object of the program's."""

    files: list[Any]
    set_up: list[Any]  # The objects whose callbacks run as the module is loaded, in order.
    torn_down: list[Any]
    is_cooperative: bool

    @classmethod
    def of(cls, library: Any, known: Known) -> "_Links":
        """Raises `Uncacheable` if the code would be wrong in any other process."""
        if library.referenced_objects or "numba.dynamic.globals" in _text_of(library):
            raise Uncacheable("its code holds an address, as of a global array on the GPU")
        if _sees_the_launch():
            raise Uncacheable(_SEES_THE_LAUNCH)
        files = in_order(library._linking_files)

        def owners(callbacks: list[Any], name: str) -> list[Any]:
            by_callback = {id(getattr(each, name, None)): each for each in files}
            if any(id(each) not in by_callback for each in callbacks):
                raise Uncacheable("an extension gave it a callback")
            return [by_callback[id(each)] for each in callbacks]

        return cls(
            [_portable(each, known) for each in files],
            owners(library._setup_functions, "setup_callback"),
            owners(library._teardown_functions, "teardown_callback"),
            library.use_cooperative,
        )

    def add_to(self, library: Any) -> None:
        if _sees_the_launch():
            raise Unusable(_SEES_THE_LAUNCH)
        library._linking_files, library.use_cooperative = set(self.files), self.is_cooperative
        library._setup_functions = [each.setup_callback for each in self.set_up]
        library._teardown_functions = [each.teardown_callback for each in self.torn_down]


class Kernel(NamedTuple):
    """One signature of a kernel, compiled."""

    owner: Any  # The dispatcher, which is stored as a reference.
    state: dict[str, Any]  # As numba-cuda pickles a kernel, and its library.
    library: dict[str, Any]
    optimised_at_link: dict[Any, bytes]  # LTO-IR, by compute capability.
    links: _Links

    @classmethod
    def of(cls, kernel: Any, owner: Any, known: Known) -> "Kernel":
        links, bare = _Links.of(kernel.library, known), object.__new__(type(kernel.library))
        vars(bare).update(vars(kernel.library))  # copy() would go through pickling, and refuse.
        if links.files or bare.needs_cudadevrt:
            bare._linking_files, bare._cubin_cache, bare._linkerinfo_cache = set(), {}, {}
        state = {**kernel._reduce_states(), "codelibrary": None, "extensions": None}
        if not kernel.debug:  # Only then are exceptions reported, and their files in the key.
            state["call_helper"] = None
        return cls(owner, state, bare._reduce_states(), bare._ltoir_cache, links)

    def load(self, function: FunctionType) -> Any:
        context, options = cuda_target.target_context, self.owner.targetoptions
        library = codegen.CUDACodeLibrary._rebuild(**{**self.library, "codegen": context.codegen()})
        library._ltoir_cache = self.optimised_at_link
        self.links.add_to(library)
        own = {"codelibrary": library, "extensions": options.get("extensions") or []}
        kernel = dispatcher._Kernel._rebuild(**{**self.state, **own})
        # numba-cuda leaves these out, and so fails where a compiled kernel would not.
        kernel.py_func, kernel.argtypes = function, kernel.argument_types
        kernel.objectmode, kernel.lifted, kernel.target_context = False, [], context
        kernel.launch_bounds = options.get("launch_bounds")
        kernel._type_annotation = _Annotation(function, kernel.argtypes, options)
        return kernel


class DeviceFunction(NamedTuple):
    """One signature of a device function, as the LLVM IR that its callers take in."""

    name: str
    modules: list[str]
    options: dict[str, Any]
    links: _Links
    descriptor: Any
    signature: Any

    @classmethod
    def of(cls, result: Any, known: Known) -> "DeviceFunction":
        library, bare = result.library, copy.copy(result.fndesc)
        bare.typemap = bare.calltypes = bare.global_dict = None
        bare.call_conv = type(bare.call_conv)
        modules = list(dict.fromkeys(map(str, library.modules)))
        links = _Links.of(library, known)
        return cls(library.name, modules, library._nvvm_options, links, bare, result.signature)

    def load(self, function: FunctionType) -> Any:
        context = cuda_target.target_context
        library = _LoadedLibrary(context.codegen(), self.name, nvvm_options=self.options)
        library.texts, library._finalized = [_Module(each) for each in self.modules], True
        self.links.add_to(library)
        self.descriptor.call_conv = self.descriptor.call_conv(context)
        self.descriptor.global_dict = function.__globals__
        return compiler.cuda_compile_result(
            typing_context=context.typing_context,
            target_context=context,
            library=library,
            fndesc=self.descriptor,
            signature=self.signature,
            type_annotation="# Loaded from numbaconf's cache.",
            metadata={},
        )


class _Module:
    """LLVM IR as text. It also stands for its functions, since a caller gives them one linkage."""

    is_declaration = False

    def __init__(self, text: str) -> None:
        self._text, self.linkage = text, ""

    @property
    def functions(self) -> list["_Module"]:
        return [self]

    def __str__(self) -> str:
        return (
            _DEFINITION.sub(f"define {self.linkage} ", self._text) if self.linkage else self._text
        )


class _LoadedLibrary(codegen.CUDACodeLibrary):  # type: ignore[misc]
    texts: list[_Module]

    @property
    def modules(self) -> list[_Module]:
        return self.texts


class _Annotation:
    """A loaded kernel's types, as `inspect_types()` shows them. Its first use compiles."""

    def __init__(self, function: FunctionType, arguments: Any, options: dict[str, Any]) -> None:
        self._function, self._arguments, self._options = function, arguments, options

    def __str__(self) -> str:
        return str(self._real)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # As when it is copied.
            raise AttributeError(name)
        return getattr(self._real, name)

    @cached_property
    def _real(self) -> Any:
        with dispatcher.global_compiler_lock:
            arguments = self._function, self._arguments
            kernel = run_in(Frame(None), dispatcher._Kernel, *arguments, **self._options)
        return kernel.type_annotation


def in_order(files: Iterable[Any]) -> tuple[Any, ...]:
    """A set of linked files, in an order that is the same in each process."""
    return tuple(sorted(files, key=lambda f: (f, "") if type(f) is str else (f.name, repr(f.data))))


@machine_code.objects_linked_by.register(compiler.CUDACompileResult)
@machine_code.objects_linked_by.register(dispatcher._Kernel)
def _objects_linked_by(result: Any) -> tuple[Any, ...]:
    return tuple(each for each in in_order(result.library._linking_files) if type(each) is not str)


@machine_code.linked_into.register(codegen.CUDACodeLibrary)
def _linked_into(library: Any) -> list[Any]:
    """An external library has no code, only files, and those have become the library's own."""
    linked = library._linking_libraries
    return [each for each in linked if not isinstance(each, codegen.ExternalCodeLibrary)]


@machine_code.contents_of.register(codegen.ExternalCodeLibrary)
def _contents_of(library: Any) -> Any:
    return library.use_cooperative, in_order(library._linking_files)


def _portable(file: Any, known: Known) -> Any:
    if file is NRT_LIBRARY:
        return _Own(_NRT)
    if type(file) is str:
        return _Own(file.removeprefix(_OWN_FOLDER)) if file.startswith(_OWN_FOLDER) else file
    if file not in known:
        raise Uncacheable("it links code that was made while compiling, as for float16")
    return file


def _text_of(library: Any) -> str:
    return "".join(library._llvm_strs or map(str, library.modules))


def _sees_the_launch() -> bool:
    """Whether an extension has changed the launch that caused this compile, or said it read it."""
    launch = launchconfig.current_launch_config()
    return bool(launch and (launch._kernel_launch_config_sensitive or launch.pre_launch_callbacks))
