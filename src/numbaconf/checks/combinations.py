"""Settings that work against each other."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from numbaconf.checks.bindings import (
    Bindings,
    asks_for_us,
    before_running,
    cache_mode,
    found_at,
    is_on,
    texts_of,
    value_of,
    when_merged,
)
from numbaconf.checks.surprises import SURPRISING_VALUE
from numbaconf.checks.values import INVALID_VALUE
from numbaconf.findings import Finding, Impact, Rule
from numbaconf.loaders.yaml_nodes import MAX_SCALAR
from numbaconf.schema.modules import MODULES, is_option
from numbaconf.schema.registry import BY_KEY

NO_EFFECT = Rule(
    "no-effect",
    Impact.DOUBT,
    "Another setting makes this one pointless.",
    "llvm_refprune_pass: 0\nllvm_refprune_flags: diamond",
    "llvm_refprune_flags: diamond",
)
CONFLICTING_SETTINGS = Rule(
    "conflicting-settings",
    Impact.DOUBT,
    "Two settings work against each other.",
    "cuda:\n  home: /opt/cuda-12\n  path: /opt/cuda-13",
    "cuda:\n  home: /opt/cuda-13",
)

_LOCATORS = "NUMBA_CACHE_LOCATOR_CLASSES"
_CPU_CODE = ("boundscheck", "opt", "loop_vectorize", "slp_vectorize", "debuginfo")

# While the first is given a value that passes the test, the others do nothing.
_SILENCERS: tuple[tuple[str, Callable[[Any], bool], tuple[str, ...]], ...] = (
    ("disable_jit", bool, _CPU_CODE),
    ("llvm_refprune_pass", lambda on: not on, ("llvm_refprune_flags",)),
    ("threading_layer", lambda layer: layer != "default", ("threading_layer_priority",)),
    ("cpu_features", lambda features: True, ("enable_avx",)),
    ("enable_cudasim", bool, ("force_cuda_cc",)),
    ("cuda.cache_disable", bool, ("cuda.cache_path", "cuda.cache_maxsize")),
    ("cuda.force_ptx_jit", lambda on: True, ("cuda.force_jit",)),
    ("cuda.disable_ptx_jit", lambda on: True, ("cuda.disable_jit",)),
)


@when_merged
def pointless(bindings: Bindings) -> Iterator[Finding]:
    """Within one source only: a profile or variable that switches others off does so on purpose."""
    for key, silences, silenced in _SILENCERS:
        cause = bindings.get(BY_KEY[key].variable)
        if cause is None or not silences(cause.value):
            continue
        for setting in map(BY_KEY.__getitem__, silenced):
            binding = bindings.get(setting.variable)
            if not binding or binding.level != cause.level:
                continue
            # A template that lists every key with its default, or off, asks for nothing.
            if binding.value != setting.default and (binding.value or setting.default is not None):
                message = f"{setting.dotted_key} has no effect while {key} is {cause.text!r}"
                yield found_at(
                    bindings, setting.variable, NO_EFFECT, message, "keep one of the two"
                )


@when_merged
def stack_limit_alone(bindings: Bindings) -> Iterator[Finding]:
    limit = "NUMBA_DEBUG_NRT_STACK_LIMIT"
    if is_on(bindings, limit) and not is_on(bindings, "NUMBA_DEBUG_NRT"):
        message = "debug_nrt_stack_limit has no effect without debug_nrt"
        yield NO_EFFECT.found(message, "turn debug_nrt on", limit, bindings[limit].place)


@when_merged
def binding_with_stream(bindings: Bindings) -> Iterator[Finding]:
    stream = "NUMBA_CUDA_PER_THREAD_DEFAULT_STREAM"
    if is_on(bindings, stream) and is_on(bindings, "NUMBA_CUDA_USE_NVIDIA_BINDING"):
        message = "with NVIDIA's binding, Numba's per-thread stream setting is not used"
        help = "delete it; the binding reads CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM instead"
        yield _conflict(bindings, stream, message, help)


@when_merged
def two_toolkits(bindings: Bindings) -> Iterator[Finding]:
    home, path = value_of(bindings, "CUDA_HOME"), value_of(bindings, "CUDA_PATH")
    if home and path and os.path.realpath(home) != os.path.realpath(path):
        yield _conflict(
            bindings,
            "CUDA_PATH",
            f"Numba's own CUDA takes CUDA_HOME ({home}), but numba-cuda takes CUDA_PATH ({path})",
            "make them equal, or set only one",
        )


@when_merged
def ptx(bindings: Bindings) -> Iterator[Finding]:
    if is_on(bindings, "CUDA_FORCE_PTX_JIT") and is_on(bindings, "CUDA_DISABLE_PTX_JIT"):
        message = "compiling PTX is both forced and forbidden"
        yield _conflict(bindings, "CUDA_DISABLE_PTX_JIT", message, "keep one of the two")


@when_merged
def locators(bindings: Bindings) -> Iterator[Finding]:
    variable, provided = _LOCATORS, "UserProvidedCacheLocator"
    classes = value_of(bindings, variable)
    has_directory = is_on(bindings, "NUMBA_CACHE_DIR")
    if asks_for_us(bindings) and cache_mode(bindings) != "numba":
        yield from _unused_locators(bindings)
    elif classes == (provided,) and not has_directory:
        message = f"{provided} alone needs cache_dir, or every cache=True function fails"
        yield _conflict(bindings, variable, message, "set cache_dir, or list another locator too")
    elif classes and has_directory and provided not in classes and "." not in "".join(classes):
        message = "none of these locators uses the cache directory that is set"
        yield _conflict(bindings, variable, message, f"put {provided} first")


@before_running
def locators_once_applied(bindings: Bindings) -> Iterator[Finding]:
    """A file that asks for nothing may be meant for stock Numba, until a program applies it."""
    if not asks_for_us(bindings):
        yield from _unused_locators(bindings)


def _unused_locators(bindings: Bindings) -> Iterator[Finding]:
    if is_on(bindings, _LOCATORS) and cache_mode(bindings) != "numba":
        message = f"cache_locator_classes has no effect while cache.mode is {cache_mode(bindings)}"
        help = "set cache.mode to numba, or delete the setting; cache_dir chooses the folder"
        yield found_at(bindings, _LOCATORS, NO_EFFECT, message, help)


@when_merged
def name_without_features(bindings: Bindings) -> Iterator[Finding]:
    name = value_of(bindings, "NUMBA_CPU_NAME", "generic")
    if name != "generic" and "NUMBA_CPU_FEATURES" not in bindings:
        message = f"the code is tuned for {name}, but still uses every feature of the host's CPU"
        help = 'set cpu_features: "" to use only the features of that CPU'
        yield found_at(bindings, "NUMBA_CPU_NAME", SURPRISING_VALUE, message, help)


def _conflict(bindings: Bindings, variable: str, message: str, help: str) -> Finding:
    return found_at(bindings, variable, CONFLICTING_SETTINGS, message, help)


@when_merged
def too_many_module_options(bindings: Bindings) -> Iterator[Finding]:
    """They reach children in one variable, and a longer one would keep those from starting."""
    options = [name for name in bindings if is_option(name)]
    if options and len(texts_of(bindings)[MODULES]) > MAX_SCALAR:
        message = f"the options under modules: take over {MAX_SCALAR:,} characters as JSON"
        help = "give options to whole modules, instead of to each function"
        yield found_at(bindings, options[-1], INVALID_VALUE, message, help)
