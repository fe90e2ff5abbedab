"""Whether the cache can be written, and other paths lead where they must."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from numbaconf.checks.bindings import cache_mode, found_at, is_on
from numbaconf.checks.host.devices import uses_gpus
from numbaconf.checks.host.trial import Trial, on_machine
from numbaconf.checks.running import UNWRITABLE_CACHE
from numbaconf.checks.surprises import SURPRISING_VALUE
from numbaconf.findings import Finding, Impact, Rule
from numbaconf.machine.numba_choices import LAYER, OURS
from numbaconf.machine.toolkit import has_nvvm

BAD_PATH = Rule(
    "bad-path",
    Impact.HOST,
    "A path does not lead to the kind of thing that the setting needs.",
    "NUMBA_CUDA_DRIVER=/usr/lib64",
    "NUMBA_CUDA_DRIVER=/usr/lib64/libcuda.so.1",
)

_CACHE, _NO_JIT = "NUMBA_CACHE_DIR", "NUMBA_DISABLE_JIT"
_READ_FROM = "NUMBACONF_CACHE_READ_FROM"
_WAYS = {"conda": "from conda", "wheel": "from a wheel", "system": "on the loader's path"}


@on_machine
def unwritable_cache(trial: Trial) -> Iterator[Finding]:
    """The folders that Numba's own cache tries, where that is in charge."""
    bindings, machine = trial.bindings, trial.machine
    if is_on(bindings, _NO_JIT) or cache_mode(bindings) != "numba":
        return
    places = [place for place in machine.cache or () if place.role not in (OURS, LAYER)]
    binding = bindings.get(_CACHE)
    chosen = [place for place in places if binding and Path(place.path) == Path(binding.text)]
    if binding and all(place.writable for place in chosen):
        return  # It is writable, or is not the directory that the description tried.
    refused = [place.path for place in places if not place.writable and place.role != "cache_dir"]
    last_resort = any(place.role == "user cache" and place.writable for place in places)
    beside = [place.writable for place in places if place.role.startswith("beside")]
    help = f"point {_CACHE} at a writable directory"
    if refused and not last_resort and not (beside and all(beside)):
        tried = ", ".join([place.path for place in chosen] + refused)
        message = f'cache=True can fail with "no locator available": cannot write to {tried}'
        help += "; numbaconf's cache would not fail there, but could store nothing either"
    elif binding:
        message = f"{binding.text} cannot be written, so Numba caches elsewhere without a word"
    else:
        return
    yield found_at(bindings, _CACHE, UNWRITABLE_CACHE, message, help)


@on_machine
def unusable_store(trial: Trial) -> Iterator[Finding]:
    """The one folder that our cache uses. An older description has only Numba's beside it."""
    bindings, machine, directory, _ = trial
    if is_on(bindings, _NO_JIT) or cache_mode(bindings) in ("off", "numba"):
        return
    by_role = {place.role: place for place in machine.cache or ()}
    tried, binding = by_role.get("cache_dir"), bindings.get(_CACHE)
    place = by_role.get(OURS, tried or by_role.get("user cache"))
    if directory is None and (tried and Path(tried.path)) != (binding and Path(binding.text)):
        place = None if binding else by_role.get("user cache")  # It was made for another cache_dir.
    if place and (place.danger or not place.writable):
        message = f"{place.path} cannot be written, so what is not in it already is always compiled"
        help = f"point {_CACHE} at a directory that you can write to, and not everyone"
        danger = place.danger and f"nothing is cached, since {place.danger}"
        yield found_at(bindings, _CACHE, UNWRITABLE_CACHE, danger or message, help)


@on_machine
def unsafe_layers(trial: Trial) -> Iterator[Finding]:
    for place in trial.machine.cache or ():
        if place.role == LAYER and place.danger and _READ_FROM in trial.bindings:
            message = f"nothing is loaded from {place.path}, since {place.danger}"
            help = "let only its owner and group write to it, or take it out of cache.read_from"
            yield found_at(trial.bindings, _READ_FROM, UNWRITABLE_CACHE, message, help)


@on_machine
def bad_paths(trial: Trial) -> Iterator[Finding]:
    bindings, machine, directory, _ = trial
    if directory is None:
        return
    has_own_toolkit = machine.toolkit and machine.toolkit.source in ("conda", "wheel")
    needs_toolkit = uses_gpus(bindings) and not has_own_toolkit
    for variable, binding in bindings.items():
        path = Path(directory, binding.text)
        match variable:
            case "NUMBA_CUDA_DRIVER" if binding.text != "0" and not os.path.isfile(path):
                what = "the driver's library file, such as libcuda.so.1, not its directory"
            case "CUDA_HOME" | "CUDA_PATH" if needs_toolkit and not has_nvvm(path):
                what = "a toolkit's directory, which has nvvm in it"
            case "NUMBA_CUDA_INCLUDE_PATH" if not os.path.isdir(path):
                what = "a directory of headers"
            case "NUMBA_CHROME_TRACE" if not os.path.isdir(path.parent):
                what = "a file in a directory that exists"
            case "NUMBA_GDB_BINARY" if not (shutil.which(binding.text) or shutil.which(path)):
                what = "a program"
            case _:
                continue
        message = f"{variable} is {binding.text}, which Numba cannot use on this machine"
        yield BAD_PATH.found(message, f"name {what}", variable, binding.place)


@on_machine
def passed_over_toolkit(trial: Trial) -> Iterator[Finding]:
    """A CUDA_HOME in the environment is often there for compilers, beside wheels or conda."""
    bindings, machine, directory, _ = trial
    binding, toolkit = bindings.get("CUDA_HOME") or bindings.get("CUDA_PATH"), machine.toolkit
    if not (directory and binding and toolkit and uses_gpus(bindings)):
        return
    way = _WAYS.get(toolkit.source)
    is_meant = binding.origin.path or toolkit.source == "system"
    if way and is_meant and has_nvvm(Path(directory, binding.text)):
        variable = "CUDA_HOME" if "CUDA_HOME" in bindings else "CUDA_PATH"
        message = f"{variable} is {binding.text}, but Numba first finds {toolkit.path} {way}"
        help = f"take that toolkit away, or point {variable} at it"
        yield SURPRISING_VALUE.found(message, help, variable, binding.place)
