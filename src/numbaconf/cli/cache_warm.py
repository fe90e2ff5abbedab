"""`config cache warm`."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import click

from numbaconf.cli import cache_files
from numbaconf.cli.cache_list import note_conflict, note_some, packages_list, projects_list
from numbaconf.cli.options import configuration, environment_for, source_options
from numbaconf.cli.terminal import counted, note, status_line
from numbaconf.config.activation import ACTIVATE, activation
from numbaconf.config.config import Config
from numbaconf.findings import short_path
from numbaconf.machine.launchers import find_job
from numbaconf.machine.numba_choices import can_write
from numbaconf.schema.own_fields import CACHE_MODE
from numbaconf.tracing.supervised import run_folder
from numbaconf.warming.list_file import SignatureList, change_list, read_list
from numbaconf.warming.messages import Orders
from numbaconf.warming.pool import compile_all
from numbaconf.warming.syntax import Line
from numbaconf.warming.tally import Tally

_USE_ALL = "`config set cache.mode all`, or NUMBACONF_CACHE_MODE=all"


@click.command()
@click.argument("package", required=False)
@source_options
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1),
    help="How many processes to compile in. By default, as many as the thread budget has cores.",
)
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if anything would compile.")
@click.option("--prune", is_flag=True, help="Drop the lines that no longer fit from the list.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 10**9),
    default=900,
    show_default=True,
    metavar="SECONDS",
    help="How long one line may take.",
)
@click.option("--verbose", "-v", is_flag=True, help="Show every warning and failure.")
def warm(
    package: str | None,
    jobs: int | None,
    check: bool,
    prune: bool,
    timeout: int,
    verbose: bool,
    **selection: Any,
) -> None:
    """Compile the project's list, or the one that PACKAGE ships, and run none of it.

    It names each function that cannot be cached. A line that fails, crashes or hangs does not stop
    the rest, and makes the exit status 1. Functions that lack cache=True are compiled too, but a
    program loads them only under cache.mode all.

    --check compiles what is missing into a temporary folder, to find the reason. --prune keeps a
    line that failed for another reason than a change to its function, such as a missing dependency.
    """
    if check and prune:
        raise click.UsageError("--check changes nothing; drop it, or --prune")
    config, start = configuration(None, selection), time.monotonic()
    if objection := _objection(config, check):
        note(f"error: {objection}")
        raise SystemExit(1)
    path = packages_list(package) if package else projects_list(config.sources)
    if (signatures := read_list(path)) is None:
        raise click.UsageError(
            f"there is no {short_path(path)}; `config cache record -- COMMAND` writes it"
        )
    note_conflict(path, signatures)
    jobs = jobs or (config.share.threads if config.share else find_job(os.environ).cores)
    tally = _compile(signatures, path, config, bool(package), check, jobs, timeout)

    if prune:
        change_list(path, lambda latest: latest.prune(tally.stale))
    failures = [*_failures(signatures, tally, prune)]
    texts = [f"{short_path(path)}:{number}: {text}" for number, text in sorted(failures)]
    note_some([*texts, *tally.warnings, *_about_functions(tally, check)], verbose)
    unfit = len(tally.stale) + len(signatures.unreadable)
    failed = len(failures) - (unfit if prune else 0)
    click.echo(_summary(tally, failed, check) + f" ({time.monotonic() - start:.1f} s).")
    if unfit and not prune and not package:
        note(f"`config cache warm --prune` drops the {counted(unfit, 'line')} that no longer fit.")
    if advice := _why_not_loaded(config, tally, any(selection.values())):
        note(f"warning: {advice}")
    would_compile = check and (advice or tally.compiled or tally.uncached)
    raise SystemExit(1 if failed or would_compile or tally.warnings else 0)


def _objection(config: Config, is_a_check: bool) -> str | None:
    """Say why the cache could not keep anything that was compiled now, or return `None`."""
    store = cache_files.folders_of(config)[0]
    if (mode := config.values[CACHE_MODE]) in ("off", "numba"):
        return f"cache.mode is {mode}, so numbaconf's cache is not used; use {_USE_ALL}"
    if config.values["NUMBA_DISABLE_JIT"]:
        return "disable_jit is on, so nothing is compiled"
    if is_a_check:
        return None
    if danger := cache_files.danger_in(store):
        return f"the cache cannot be used, since {danger}"
    if not (store.folder.is_absolute() and can_write(store.folder)):
        return f"{store.folder} is not writable; point cache_dir at a folder that is"
    return None


def _compile(
    signatures: SignatureList,
    path: Path,
    config: Config,
    is_shipped: bool,
    is_a_check: bool,
    jobs: int,
    seconds: float,
) -> Tally:
    tally = Tally()
    for line in signatures.lines if is_shipped else ():
        if any(module.is_a_script for step in line.steps for module in step.modules()):
            tally.errors[line] = "a package's list cannot name a script"
    lines = [each for each in signatures.lines if each not in tally.errors]
    folders = [] if is_shipped else [each.path for each in signatures.folders]
    # What `all` stores serves `requested` too, so that one run is enough for either mode.
    changes = {"NUMBACONF_CACHE_ON_MISS": "compile"} | ({} if is_a_check else {CACHE_MODE: "all"})
    environ = environment_for(config, changes)
    with run_folder() if is_a_check else nullcontext() as scratch, status_line() as show:
        orders = Orders(str(path.parent.resolve()), folders, str(scratch) if scratch else None)
        verb = "checking" if is_a_check else "compiling"
        show(f"{verb}: 0 of {counted(len(lines), 'line')}")
        with closing(compile_all(lines, orders, environ, jobs, seconds)) as results:
            for line, result in results:
                tally.add(line, result)
                show(f"{verb}: {tally.finished:,} of {counted(len(lines), 'line')}")
    return tally


def _failures(signatures: SignatureList, tally: Tally, prune: bool) -> Iterator[tuple[int, str]]:
    unfit = "dropped" if prune else "error"
    for number, reason in signatures.unreadable.values():
        yield number, f"{unfit}: the line cannot be read: {reason}"
    for line, error in tally.errors.items():
        verdict = f"{unfit}: {_short(line)} no longer fits" if line in tally.stale else None
        yield signatures.lines[line], f"{verdict or f'error: {_short(line)} failed'}: {error}"


def _short(line: Line) -> str:
    return line.step.function or str(line.step)


def _about_functions(tally: Tally, is_a_check: bool) -> Iterator[str]:
    verb = "would be compiled" if is_a_check else "is compiled on each start"
    for each in [*tally.uncached, *(tally.compiled if is_a_check else ())]:
        place = "" if each.path.startswith("<") else f"{short_path(Path(each.path))}:{each.line}: "
        yield f"{place}{each.call} {verb}: {each.reason}"


def _summary(tally: Tally, failed: int, is_a_check: bool) -> str:
    compiled, uncached = len(tally.compiled), len(tally.uncached)
    if is_a_check:
        parts = [f"{counted(compiled + uncached, 'function')} would be compiled"]
    else:
        parts = [f"Compiled {counted(compiled, 'function')}"]
    parts.append(f"{len(tally.loaded):,} already there")
    if uncached and not is_a_check:
        parts.append(f"{uncached:,} cannot be cached")
    return "; ".join([*parts, f"{counted(failed, 'line')} failed"])


def _why_not_loaded(config: Config, tally: Tally, is_chosen: bool) -> str | None:
    """What keeps a later run from using the entries, with the line that cures it."""
    decision = activation(config.sources, os.environ)
    if not decision.is_on and not is_chosen:
        cure = "`config set activate true`" if "activate: false" in decision.reason else _USE_ALL
        cure = f"{ACTIVATE}=1" if ACTIVATE in decision.reason else cure
        return f"a program here does not use this cache, since {decision.reason}; use {cure}"
    if tally.unasked and config.values[CACHE_MODE] != "all":
        first, *others = sorted(tally.unasked)
        subject = f"{first} and {len(others):,} more have" if others else f"{first} has"
        return f"{subject} no cache=True, and will be loaded only after {_USE_ALL}"
    return None
