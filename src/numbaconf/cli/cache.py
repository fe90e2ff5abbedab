"""`config cache`."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from numbaconf.cache.storage import remote
from numbaconf.cache.storage.cleanup import package_of
from numbaconf.cache.storage.disk import File
from numbaconf.cache.storage.store import Store
from numbaconf.cli import cache_files, cache_push
from numbaconf.cli.cache_fit import fit_as_json, fit_here, fit_rows
from numbaconf.cli.cache_record import record
from numbaconf.cli.cache_warm import warm
from numbaconf.cli.options import Command, configuration, format_option, source_options
from numbaconf.cli.show import plain_python
from numbaconf.cli.terminal import counted, note, print_table
from numbaconf.config.config import Config
from numbaconf.findings import printable
from numbaconf.runtime.code_cache import options_for
from numbaconf.schema.own_fields import CACHE_MODE

_MAX_SIZE = "NUMBACONF_CACHE_MAX_SIZE"
_NUMBAS_LIBRARY = "numba"  # The package under which its sort, strings and so on are filed.
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400}


@click.group()
def cache() -> None:
    """Fill and look after the cache of compiled code.

    prune and clear are safe beside running programs, and delete only cache files: our entries,
    Numba's .nbi and .nbc files, numba-cuda's .lcs marks, and numba-cuda-mlir's kernels and
    memsys_*.cubin. They look under cache_dir or the user's cache directory, and
    NUMBA_CUDA_MLIR_CACHE_DIR.

    With PATHS, they search those folders instead, __pycache__ included. If an uninstalled package
    left only such files behind, its folders go too, since Python would still import them.
    """


cache.add_command(record)
cache.add_command(warm)
cache.add_command(cache_push.push)


def _paths(command: Command) -> Command:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    add: Callable[[Command], Command] = click.argument("paths", nargs=-1, type=folder)
    return add(source_options(command))


_yes = click.option("--yes", "-y", is_flag=True, help="Delete without asking.")


@cache.command()
@_paths
@format_option("text", "json")
def info(paths: tuple[Path, ...], format: str, **selection: Any) -> None:
    """Show the cache's place and size, and its entries by package, or those under PATHS."""
    config = configuration(None, selection)
    contents, (store, numbas) = _contents(config, paths), cache_files.folders_of(config)
    by_package = defaultdict(list)
    for file in contents.ours:
        by_package[package_of(file)].append(file)
    library = by_package.pop(_NUMBAS_LIBRARY, [])
    layers = [] if paths else [(each, each.files()) for each in options_for(config).layers]
    packages = sorted(by_package.items(), key=lambda each: (-_size(each[1]), each[0]))
    places = [str(path) for path in paths]
    mode, max_size = config.values[CACHE_MODE], config.values[_MAX_SIZE]
    theirs = places or [str(each) for each in cache_files.folders_holding(contents.numbas, numbas)]
    in_layers = (file for _, files in layers for file in files)
    fit = fit_here(config, [*contents.ours, *in_layers])
    if format == "json":
        report = {
            "mode": mode,
            "max_size": max_size,
            "paths": places or [str(store.folder)],
            "entries": len(contents.ours),
            "size": _size(contents.ours),
            "packages": [{"name": n, "entries": len(f), "size": _size(f)} for n, f in packages],
            "library": {"entries": len(library), "size": _size(library)},
            "layers": [_layer_as_json(*each) for each in layers],
            "stores": [] if paths else cache_push.stores_as_json(config),
            "fit": fit_as_json(fit),
            "numba": {
                "paths": theirs,
                "files": len(contents.numbas),
                "size": _size(contents.numbas),
            },
        }
        click.echo(json.dumps(report, indent=2))
        return
    limit = f", of at most {_readable(max_size)}" if max_size else ""
    print_table(
        [
            ("Mode", _mode_as_text(config)),
            ("Place", ", ".join(places) or str(store.folder)),
            ("Entries", _amount(contents.ours) + limit),
            *((f"  {name}", _amount(files)) for name, files in packages),
            *([("  (Numba's library)", _amount(library))] if library else []),
            *(("Layer", _layer_as_text(*each)) for each in layers),
            *(("Store", each) for each in ([] if paths else cache_push.stores_as_text(config))),
            *fit_rows(fit),
            ("Numba's own", f"{_amount(contents.numbas)}, in {', '.join(theirs)}"),
        ]
    )


def _mode_as_text(config: Config) -> str:
    mode, (is_active, reason) = config.values[CACHE_MODE], plain_python(config)
    if mode == "numba":
        return "numba, so Numba's own cache is in charge"
    return mode if is_active else f"{mode}, but a plain Python uses Numba's own cache: {reason}"


def _layer_as_json(layer: Store, files: list[File]) -> dict[str, object]:
    return {
        "path": str(layer.folder),
        "exists": os.path.isdir(layer.folder),
        "danger": cache_files.danger_in(layer),
        "entries": len(files),
        "size": _size(files),
    }


def _layer_as_text(layer: Store, files: list[File]) -> str:
    danger = cache_files.danger_in(layer)
    if not (danger or os.path.isdir(layer.folder)):
        return f"{layer.folder} is missing, and is skipped"
    return f"{_amount(files)}, in {layer.folder}" + (
        f"; not used, since {danger}" if danger else ""
    )


def _age_in_seconds(text: object) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9}) *([smhd]?)", str(text).strip())):
        raise click.BadParameter("write a whole number of days, or a time such as 90m, 12h or 7d")
    return int(match[1]) * _SECONDS[match[2]]


@cache.command()
@_paths
@click.option(
    "--older-than",
    "seconds",
    type=_age_in_seconds,
    default="30",
    show_default=True,
    metavar="AGE",
    help="How long a file may go unused: a number of days, or a time such as 90m or 12h.",
)
@_yes
def prune(paths: tuple[Path, ...], seconds: int, yes: bool, **selection: Any) -> None:
    """Delete what is old, unfinished or beyond cache.max_size, in the cache or under PATHS."""
    config = configuration(None, selection)
    max_size = config.values[_MAX_SIZE]
    contents = cache_files.without_layers(_contents(config, paths), config)
    _delete(cache_files.prunable(contents, seconds, max_size), paths, yes)


@cache.command()
@_paths
@_yes
def clear(paths: tuple[Path, ...], yes: bool, **selection: Any) -> None:
    """Delete every cache file of ours, Numba's and its CUDA packages', or those under PATHS."""
    config = configuration(None, selection)
    contents = cache_files.without_layers(_contents(config, paths), config)
    _delete([*contents.ours, *contents.numbas], paths, yes)
    remote.forget(options_for(config).store)


def _contents(config: Config, paths: tuple[Path, ...]) -> cache_files.Contents:
    return cache_files.contents_under(paths) if paths else cache_files.contents_for(config)


def _delete(files: list[File], paths: tuple[Path, ...], yes: bool) -> None:
    if not files:
        click.echo("There is nothing to delete.")
        return
    if not yes:
        place = os.path.commonpath([file.path.parent for file in files])
        click.confirm(printable(f"Delete {_amount(files)}, under {place}?"), abort=True)
    errors = cache_files.delete(files)
    cache_files.remove_emptied_packages(files, paths)
    click.echo(f"Deleted {_amount([file for file in files if not file.path.exists()])}.")
    if errors:
        note(f"error: {counted(len(errors), 'file')} could not be deleted: {errors[0]}")
        raise SystemExit(1)


def _size(files: list[File]) -> int:
    return sum(file.size for file in files)


def _amount(files: list[File]) -> str:
    return f"{counted(len(files), 'file')}, {_readable(_size(files))}"


def _readable(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if size < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} GiB"
