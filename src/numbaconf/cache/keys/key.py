"""The cache key: all that is known about a compile before any of it has run."""

from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from numbaconf.cache import backends
from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.introspection import source_of
from numbaconf.cache.keys import compilers
from numbaconf.cache.keys.compilers import Compiler
from numbaconf.cache.keys.fingerprint import Fingerprint, digest_of, fingerprint
from numbaconf.cache.serialize.pickling import Known
from numbaconf.cache.storage import disk
from numbaconf.patching.inheritance import Inheritance

SIGNATURE, CODE, SETTING = "the signature", "the code", "the setting "
LINKED_TO = "@"  # In a component, it stands between the content and the objects.

# The attributes of numba.config that cannot change what is compiled for the CPU. Every other one
# is in the key, also one that a later release adds.
_HARMLESS = {
    *("CACHE_DIR", "CACHE_LOCATOR_CLASSES", "DEBUG_CACHE", "FUNCTION_CACHE_SIZE", "CHROME_TRACE"),
    *("NUMBA_NUM_THREADS", "NUMBA_DEFAULT_NUM_THREADS", "THREADING_LAYER"),
    *("THREADING_LAYER_PRIORITY", "COLOR_SCHEME", "SHOW_HELP", "HIGHLIGHT_DUMPS", "_HAVE_YAML"),
    *("DISABLE_PERFORMANCE_WARNINGS", "ENABLE_SYS_MONITORING", "NRT_STATS"),
}
_FOR_THE_GPU = "CUDA"  # Settings with this in their names are harmless too, but not to a kernel.
_HARMLESS_TO_KERNELS = _HARMLESS | {
    *("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "CUDA_DEFAULT_PTX_CC", "CUDA_MEMORY_MANAGER"),
    *("CUDA_LOW_OCCUPANCY_WARNINGS", "CUDA_WARN_ON_IMPLICIT_COPY", "CUDA_ARRAY_INTERFACE_SYNC"),
    *("CUDA_LOG_LEVEL", "CUDA_LOG_API_ARGS", "CUDA_DEALLOCS_COUNT", "CUDA_DEALLOCS_RATIO"),
}


class Key(NamedTuple):
    digest: str
    components: dict[str, str]  # A digest of each, under the label that explains a miss.
    links: list[Any]  # The objects that they lead to, from which the entry's guards start.
    opaque: dict[str, tuple[Any, ...]]  # What the ingredients hold that is not a constant.


def key_for(compiler: Compiler, signature: Any, flags: Any, release: str) -> Key:
    """The key of the entries for one signature of a function. Raises `Uncacheable`."""
    fixed = {
        **environment(compiler, release),
        "an option, perhaps inherited from the caller,": compilers.format_flags(flags),
        "whether it is called in a parallel loop": Inheritance.now().is_in_a_parallel_loop,
    }
    values = {
        "the decorator": compiler.decorator(),
        SIGNATURE: compilers.split_signature(signature),
        **source_of(compiler.function, with_place=flags.debuginfo),
    }
    known = Known([compiler.owner, compiler.function])
    components, opaque = {label: ascii(value) for label, value in fixed.items()}, {}
    for label, value in values.items():
        found = fingerprint_as(label, value)
        components[label] = digest_with_links(found, known)
        opaque[label] = found.opaque
    return Key(digest_of(ascii(components)), components, known.objects, opaque)


def environment(compiler: Compiler, release: str) -> dict[str, object]:
    """The components that are the same for every function of a process."""
    ours = {"the release of numbaconf": (release, _own_source())}
    return {**ours, **compiler.platform(), **settings()}


def check_source(key: Key, function: FunctionType, flags: Any) -> None:
    """Raise `Uncacheable` if a function no longer reads what it did when its key was made."""
    known = Known(key.links)
    for label, value in source_of(function, with_place=flags.debuginfo).items():
        if digest_with_links(fingerprint_as(label, value), known) != key.components.get(label):
            raise Uncacheable(f"{label} changed while it was being compiled")


def settings() -> dict[str, str]:
    """The settings that may change code, as Numba has them now, whoever set them."""
    is_a_kernel = backends.current() is not backends.CPU
    harmless = _HARMLESS_TO_KERNELS if is_a_kernel else _HARMLESS
    return {
        f"{SETTING}{name}": repr(+value if isinstance(value, bool) else value)
        for name, value in sorted(compilers.settings().items())
        if name.isupper() and name not in harmless and (is_a_kernel or _FOR_THE_GPU not in name)
    }


def fingerprint_as(label: str, value: object) -> Fingerprint:
    """Fingerprint a value, or raise `Uncacheable` with a message that starts with its label."""
    try:
        return fingerprint(value)
    except Uncacheable as error:
        raise Uncacheable(f"{label} {error}") from None


def digest_with_links(found: Fingerprint, known: Known) -> str:
    """Add a description's links to the known objects, and give its digest with their positions.

    The positions tell two names for one function from two functions that look alike.
    """
    return f"{found.digest[:24]}{LINKED_TO}{known.add(found.links)}"


@cache
def _own_source() -> str:
    """A digest of the source that gives an entry its meaning, for a checkout between releases."""
    files = sorted(path for path in disk.walk(Path(__file__).parents[1]) if path.suffix == ".py")
    return digest_of(b"".join(map(disk.read_file, files)))
