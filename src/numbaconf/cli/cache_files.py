"""Finds and deletes cache files, ours and Numba's, by their names alone."""

import glob
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from numbaconf.cache.storage.cleanup import (
    FILE_NAME,
    HOUR,
    beyond,
    is_unfinished,
    measured,
    remove_empty_folders,
)
from numbaconf.cache.storage.disk import File
from numbaconf.cache.storage.store import Closed, Store, Unsafe, users_cache
from numbaconf.config.config import Config
from numbaconf.config.isolation import is_isolated
from numbaconf.machine.numba_choices import LAYER, OURS, CachePlace, can_write
from numbaconf.runtime.code_cache import options_for
from numbaconf.schema.own_fields import CACHE_MODE

# As in model.step-12.py311.nbi and model.step-12.py311.1.nbc, which the CUDA packages write too.
# numba-cuda marks a kernel that depends on its launch with a .lcs file, and numba-cuda-mlir keeps
# its memory allocator as memsys_sm80_0123456789abcdef.cubin.
_NUMBAS_FILE = re.compile(
    r".+-\w+\.py\d+\w*(\.nbi|\.\d+\.nbc|\.lcs)(\.tmp\.\w+)?|memsys_sm\d+_[0-9a-f]{16}\.cubin"
)
_DESCRIBE_DATA = (".nbi", ".lcs")  # Without these, the .nbc files beside them would be misread.
_MLIR, _MLIR_CACHE_DIR = "numba_cuda_mlir", "NUMBA_CUDA_MLIR_CACHE_DIR"
_NUMBAS_FOLDER = "*_" + "[0-9a-f]" * 40


class Contents(NamedTuple):
    """The cache files in some place."""

    ours: list[File]
    numbas: list[File]


def folders_of(config: Config) -> tuple[Store, Path]:
    """Our store, and the folder that holds Numba's own files and all the isolated folders."""
    options = options_for(config)
    return options.store, options.cache_dir or users_cache("numba")


def places_in_use(config: Config, numbas: Iterable[CachePlace]) -> tuple[CachePlace, ...]:
    """Add our folder and its layers to Numba's places, and mark those that would be used."""
    store, mode = folders_of(config)[0], config.values[CACHE_MODE]
    is_used = mode in ("requested", "all")
    is_writable = store.folder.is_absolute() and can_write(store.folder)
    ours = CachePlace(OURS, str(store.folder), is_writable, is_used, danger_in(store))
    layers = (
        CachePlace(LAYER, str(each.folder), False, os.path.isdir(each.folder), danger_in(each))
        for each in (options_for(config).layers if is_used else ())
    )
    theirs = numbas if mode == "numba" else (replace(place, used=False) for place in numbas)
    return (*theirs, ours, *layers)


def danger_in(store: Store) -> str | None:
    """Why nothing would be loaded from a store, if it is closed or others could write to it."""
    try:
        store.check()
        store.check(*store.folder.glob("*"))
    except OSError as error:
        return str(error) if isinstance(error, Unsafe | Closed) else None
    return None


def contents_for(config: Config) -> Contents:
    """Find the cache files of a configuration.

    `cache_dir` may be a folder such as /tmp, so only the folders that a cache makes are searched.
    """
    store, base = folders_of(config)
    isolated = filter(is_isolated, _folders(base, "isolated-*"))
    kernels, allocators = _folders_of_mlir(config)
    tops = {base, kernels, *isolated}
    folders = (each for top in tops for each in _folders(top, _NUMBAS_FOLDER))
    paths = [*(path for each in folders for path in each.glob("*")), *allocators.glob("*.cubin")]
    return Contents(store.files(), measured(p for p in paths if _NUMBAS_FILE.fullmatch(p.name)))


def _folders_of_mlir(config: Config) -> tuple[Path, Path]:
    """Return numba-cuda-mlir's folder for kernels, and its folder for its memory allocator."""
    chosen = config.values.get(_MLIR_CACHE_DIR) or os.environ.get(_MLIR_CACHE_DIR)
    allocators = chosen or os.path.expanduser(f"~/.cache/{_MLIR}")  # On every system.
    kernels = options_for(config).cache_dir or users_cache(_MLIR)
    return kernels, Path(config.sources.directory, allocators)


def folders_holding(files: Iterable[File], usual: Path) -> list[Path]:
    """Numba's usual folder, and then any other that holds some of these files."""
    others = (file.path for file in files if usual not in file.path.parents)
    return [usual, *sorted({path.parents[path.suffix != ".cubin"] for path in others})]


def contents_under(tops: Iterable[Path]) -> Contents:
    """Search whole trees, without following links."""
    walks = (step for top in tops for step in os.walk(top.resolve()))
    paths = {Path(folder, name) for folder, _, names in walks for name in names if _is_cache(name)}
    ours = {path for path in paths if FILE_NAME.fullmatch(path.name)}
    return Contents(measured(sorted(ours)), measured(sorted(paths - ours)))


def without_layers(contents: Contents, config: Config) -> Contents:
    """Leave out what lies in a folder that `cache.read_from` names, which is never changed."""
    layers = {each.folder.parent.resolve() for each in options_for(config).layers}
    own = folders_of(config)[0].folder.resolve()

    def is_ours(file: File) -> bool:
        folders = file.path.resolve().parents
        return own in folders or layers.isdisjoint(folders)

    return Contents(*([*filter(is_ours, files)] for files in contents)) if layers else contents


def prunable(contents: Contents, seconds: float, max_size: int | None) -> list[File]:
    """What is unfinished, unused for `seconds`, or over the size."""
    limit = time.time() - seconds
    files = {*contents.ours, *contents.numbas}
    old = {file for file in files if file.used < limit or is_unfinished(file)}
    over = beyond({*contents.ours} - old, max_size) if max_size is not None else []
    return sorted({*old, *over})


def delete(files: list[File]) -> list[OSError]:
    """Delete the files, and the folders that this empties. Returns what went wrong."""
    errors = []
    # Numba numbers its data files anew once an index is gone, so none of them may outlast it.
    for file in sorted(files, key=lambda file: file.path.suffix in _DESCRIBE_DATA):
        try:
            if file.path.suffix not in _DESCRIBE_DATA or not _has_data(file.path):
                file.path.unlink(missing_ok=True)
        except OSError as error:
            errors.append(error)
    for file in files:
        if FILE_NAME.fullmatch(file.path.name):
            remove_empty_folders(file.path)
    # Numba fails if a folder goes while it is writing, so one that was just used stays.
    in_use = {_isolated_folder(file) for file in files if file.used > time.time() - HOUR}
    for top in {_isolated_folder(file) for file in files} - in_use:
        for folder in (*_folders(top, _NUMBAS_FOLDER), top) if top else ():
            with suppress(OSError):
                folder.rmdir()
    return errors


def remove_emptied_packages(deleted: Iterable[File], tops: Iterable[Path]) -> None:
    """Remove each `__pycache__` that was emptied, and the folders above it that this empties.

    Python imports an empty folder as a package. Nothing above `tops` is removed.
    """
    limits, here = {top.resolve() for top in tops}, Path.cwd().resolve()
    for cache in {file.path.parent for file in deleted}:
        # Beside a module, Numba may be about to write there.
        if cache.name != "__pycache__" or any(cache.parent.glob("*.py")):
            continue
        with suppress(OSError):  # At the first folder that holds something.
            for folder in (cache, *cache.parents):
                if folder == here or limits.isdisjoint((folder, *folder.parents)):
                    break
                folder.rmdir()


def _is_cache(name: str) -> bool:
    return bool(FILE_NAME.fullmatch(name) or _NUMBAS_FILE.fullmatch(name))


def _has_data(index: Path) -> bool:
    return any(index.parent.glob(f"{glob.escape(index.stem)}.*.nbc"))


def _isolated_folder(file: File) -> Path | None:
    top = file.path.parent.parent
    return top if is_isolated(top) else None


def _folders(top: Path, pattern: str) -> Iterator[Path]:
    return (each for each in top.glob(pattern) if each.is_dir() and not each.is_symlink())
