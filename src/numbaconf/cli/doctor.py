"""`config doctor`."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click
import psutil

from numbaconf.checks.bindings import LEFT_TO_NUMBA
from numbaconf.checks.host.devices import visible
from numbaconf.checks.host.trial import Trial
from numbaconf.cli import report
from numbaconf.cli.cache_files import places_in_use
from numbaconf.cli.cache_fit import fit_as_json, fit_here, fit_rows
from numbaconf.cli.cache_push import stores_as_text
from numbaconf.cli.options import (
    EXISTING_FILE,
    described_machine,
    format_option,
    gather,
    source_options,
)
from numbaconf.cli.show import plain_python, print_settings
from numbaconf.cli.terminal import note, print_table
from numbaconf.config.activation import activation
from numbaconf.config.config import Config
from numbaconf.config.exports import RECORD, write
from numbaconf.config.paths import masked
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources
from numbaconf.loaders.text import TextFile
from numbaconf.machine.description import Cores, Machine
from numbaconf.machine.gpus import Gpu
from numbaconf.machine.kernel_trials import is_link_error
from numbaconf.machine.layers import NEED_TBB, chosen_layer, hazard_of
from numbaconf.machine.limits import get_device_limits
from numbaconf.machine.numba_choices import LAYER, OURS
from numbaconf.repository.edits import save
from numbaconf.runtime.code_cache import options_for
from numbaconf.schema.own_fields import BLAS, OPENMP, WORKERS
from numbaconf.warming.fit import Fit

Rows = Iterator[tuple[str, str]]


@click.command()
@source_options
@click.option(
    "--pid", type=click.IntRange(1, 2**31 - 1), help="Examine what this process started with."
)
@click.option(
    "--save",
    "save_to",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Describe the machine in a file, for validate --machine.",
)
@click.option(
    "--machine",
    "described",
    type=EXISTING_FILE,
    help="Try the toolkit here against the GPUs and driver in a config doctor --save file.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@format_option("text", "json")
def doctor(
    pid: int | None,
    save_to: Path | None,
    described: Path | None,
    strict: bool,
    format: str,
    **selection: Any,
) -> None:
    """Say whether the configuration will work on this machine, and what to change."""
    if pid and any(selection.values()):
        raise click.UsageError(
            "--pid takes the configuration from the process; drop the other options"
        )
    if described and save_to:
        raise click.UsageError("--save describes only this machine; drop --machine")
    gpus_of = described_machine(described) if described else None
    environ, sources = _of_process(pid) if pid else (dict(os.environ), gather(**selection))
    was_configured = environ.pop(RECORD, None) is not None
    config = resolve(sources)
    write({name: ours for name, (_, ours) in config.exports.replaced.items()}, environ)
    environ |= config.texts
    machine = Machine.probe(environ, sources.directory, pid, gpus_of)
    is_active, reason = plain_python(config)
    is_applied = activation(sources, environ).is_on or any(selection.values()) or was_configured
    in_effect = config if is_applied else config.with_written(LEFT_TO_NUMBA)
    machine = replace(machine, cache=places_in_use(in_effect, machine.cache or ()))
    trial = Trial(in_effect.bindings, machine, sources.directory, is_applied)
    findings = report.ordered(
        [*config.findings, *masked(trial.findings(), config.written, sources)]
    )
    fit = _fit(in_effect) if is_applied else None

    if save_to:
        save(TextFile(save_to, json.dumps(machine.to_json(), indent=2) + "\n"))
        note(f"Saved this machine to {save_to}.")
    if format == "json":
        more = {"activation": {"active": is_active, "reason": reason}} if not pid else {}
        more["cache_fit"] = fit_as_json(fit)
        report.print_json(findings, machine=machine.to_json(), settings=config.texts, **more)
    else:
        verdict = f"{'gets' if is_active else 'does not get all of'} this configuration: {reason}"
        start_up = [] if pid else [("Start-up", f"a plain `python` here {verdict}")]
        threads = [*_pool_rows(machine, config), *_layer_rows(machine, config, is_applied)]
        caches = [*_cache_rows(machine), *(("Store", each) for each in stores_as_text(config))]
        storage = [*caches, *fit_rows(fit), *_gpu_rows(machine, config), *_kernel_rows(machine)]
        print_table(
            [*_processor_rows(machine), *threads, *_svml_rows(machine, config), *storage, *start_up]
        )
        if pid:
            click.echo(f"\nProcess {pid} started with this (its files are read as they are now):")
            print_settings(config)
        click.echo()
        report.print_text(findings)
        click.echo(f"{report.summary(findings)}.")
    raise SystemExit(report.exit_status(findings, strict))


def _of_process(pid: int) -> tuple[dict[str, str], Sources]:
    try:
        process = psutil.Process(pid)
        environ, directory = process.environ(), process.cwd()
    except psutil.NoSuchProcess:
        raise click.BadParameter(f"no process {pid} is running", param_hint="--pid") from None
    except psutil.AccessDenied:
        message = f"process {pid} belongs to another user; run this as that user"
        raise click.BadParameter(message, param_hint="--pid") from None
    if not environ and sys.platform == "darwin":
        message = f"macOS hides the environment of process {pid}, as it does for Apple's programs"
        raise click.BadParameter(message, param_hint="--pid")
    # What config run exported is what the process started with.
    as_started = {name: text for name, text in environ.items() if name != RECORD}
    return environ, Sources.gather(as_started, directory)


def _fit(config: Config) -> Fit | None:
    options = options_for(config)
    stores = options.stores if options.mode in ("requested", "all") else []
    return fit_here(config, [file for store in stores for file in store.files()])


def _absent(machine: Machine, part: str, otherwise: str) -> str:
    return f"probe failed: {machine.failures[part]}" if part in machine.failures else otherwise


def _processor_rows(machine: Machine) -> Rows:
    packages = {"numba-cuda": machine.numba_cuda, "numba-cuda-mlir": machine.numba_cuda_mlir}
    cuda = "".join(f", {name} {version}" for name, version in packages.items() if version)
    yield "Numba", (machine.numba or "not installed") + cuda
    yield from _patch_rows(machine)
    if cpu := machine.cpu:
        notable = [
            f for f in ("avx", "avx2", "fma", "avx512f", "neon", "sve") if cpu.features.get(f)
        ]
        hidden = "" if cpu.os_supports_avx else "; the OS does not enable AVX"
        yield "CPU", f"{cpu.name} ({', '.join([cpu.triple.partition('-')[0], *notable])}){hidden}"
    else:
        yield "CPU", _absent(machine, "cpu", "unknown")
    yield (
        "Threads",
        _cores(machine.cores) if machine.cores else _absent(machine, "cores", "unknown"),
    )


def _patch_rows(machine: Machine) -> Rows:
    if machine.missing_names == {}:
        yield "Patches", "Numba has every name that numbaconf needs"
    for number, (feature, names) in enumerate((machine.missing_names or {}).items()):
        yield "" if number else "Patches", f"{feature} is off: there is no {', '.join(names)}"


def _pool_rows(machine: Machine, config: Config) -> Rows:
    counts = {"numba": config.values["NUMBA_NUM_THREADS"], **(machine.pools or {})}
    listed = ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
    yield "Pools", "; ".join(filter(None, [listed, _absent(machine, "pools", "")]))
    if config.values[WORKERS]:
        worker = resolve(replace(config.sources, is_child=True)).values
        shares = {"numba": "NUMBA_NUM_THREADS", "BLAS": BLAS, "OpenMP": OPENMP}
        yield "", "in each worker: " + ", ".join(f"{n} {worker[v]}" for n, v in shares.items())


def _layer_rows(machine: Machine, config: Config, is_applied: bool) -> Rows:
    if (loadable := machine.threading_layers) is None:
        yield "Layers", _absent(machine, "threading_layers", "unknown without Numba")
        return
    wanted, order = (config.values[f"NUMBA_THREADING_LAYER{end}"] for end in ("", "_PRIORITY"))
    if machine.unlisted_tbb and wanted in NEED_TBB and is_applied:
        loadable = ("tbb", *loadable)
    chosen = chosen_layer(wanted, order, loadable)
    yield "Layers", f"{', '.join(loadable)}; Numba will choose {chosen or 'none of them'}"
    if hazard := chosen and hazard_of(chosen):
        danger, cure = hazard
        yield "", f"under {chosen}, {danger} (threading_layer: {cure} avoids that)"
        if not machine.unlisted_tbb and not chosen_layer(cure, order, loadable):
            yield "", f"{cure} needs OpenMP or TBB; for OpenMP, {machine.how_to_get('omp')}"
    if machine.unlisted_tbb and "tbb" not in loadable:
        yield "", "TBB is installed, but not on the loader's path (threading_layer: tbb loads it)"


def _svml_rows(machine: Machine, config: Config) -> Rows:
    if machine.svml == "in use" and config.values["NUMBA_DISABLE_INTEL_SVML"]:
        yield "SVML", "installed, but not used: disable_intel_svml is on"
    elif machine.svml:
        yield "SVML", machine.svml


def _cache_rows(machine: Machine) -> Rows:
    places = [place for place in machine.cache or () if place.used or place.role == LAYER]
    for number, place in enumerate(places or [p for p in machine.cache or () if p.role != OURS]):
        state = place.danger or ("writable" if place.writable else "NOT writable")
        if place.role == LAYER and not place.danger:
            state = "only read" if place.used else "missing, so it is skipped"
        yield "" if number else "Cache", f"{place.role}: {place.path} ({state})"


def _cores(cores: Cores) -> str:
    limits = {"physical": cores.physical, "logical": cores.logical, "affinity": cores.affinity}
    more = {"cgroup quota": cores.quota, **cores.grants}
    known = ", ".join(f"{name} {count:g}" for name, count in {**limits, **more}.items() if count)
    return f"{cores.usable} usable ({known})"


def _gpu_rows(machine: Machine, config: Config) -> Rows:
    seen = visible(config.bindings, machine).gpus
    gpus = [gpu for driver in (machine.nvidia, machine.amd) if driver for gpu in driver.gpus]
    failed = [part for part in ("nvidia", "amd") if part in machine.failures]
    for part in failed:
        yield "GPUs", f"{part} {_absent(machine, part, '')}"
    if not gpus and not failed:
        yield "GPUs", "none"
    for gpu in gpus:
        # A card's MIG instances are seen in its place, with UUIDs of their own.
        ordinals = [
            n for n, each in enumerate(seen) if (each.vendor, each.index) == (gpu.vendor, gpu.index)
        ]
        yield from _gpu(gpu, ", ".join(f"device {n}" for n in ordinals) or "hidden")
    if machine.nvidia:
        yield "Driver", f"{machine.nvidia.version}, for CUDA up to {machine.nvidia.runtime}"
    if machine.amd:
        yield "ROCm", str(machine.amd.runtime or "unknown version")
    if toolkit := machine.toolkit:
        yield (
            "Toolkit",
            f"{toolkit.version or 'unknown version'} in {toolkit.path} ({toolkit.source})",
        )
    else:
        yield "Toolkit", _absent(machine, "toolkit", "none")


def _kernel_rows(machine: Machine) -> Rows:
    if "kernels" in machine.failures:
        yield "Kernels", _absent(machine, "kernels", "")
    for number, trial in enumerate(machine.kernels or ()):
        works = "compiles and links" if trial.linker else "compiles"
        outcomes = [
            f"{'FAILS to link' if is_link_error(error) else 'FAILS' if error else works} for {each}"
            for each, error in trial.errors.items()
        ]
        library = f"loads {trial.nvvm}" if trial.nvvm else "finds no libnvvm"
        if trial.load_error:
            library = "CANNOT load libnvvm"
        yield "" if number else "Kernels", ", ".join([f"{trial.compiler} {library}", *outcomes])


def _gpu(gpu: Gpu, ordinal: str) -> Rows:
    if gpu.error:
        yield f"GPU {gpu.index}", f"probe failed: {gpu.error}"
        return
    memory = f"{gpu.memory_bytes / 2**30:.0f} GiB" if gpu.memory_bytes else None
    facts = (
        gpu.name,
        gpu.gfx_arch or f"capability {gpu.capability}",
        memory,
        gpu.uuid[:12],
        ordinal,
    )
    yield f"GPU {gpu.index}", ", ".join(filter(None, facts))
    for uuid, size in zip_longest(gpu.mig_uuids, gpu.mig_memory_bytes or ()):
        yield "", f"{uuid}, {size / 2**30:.0f} GiB" if size else uuid
    if limits := get_device_limits(gpu):
        rates = ", ".join(
            f"{dtype} {rate:g}" for dtype, rate in limits.dense_tflops.items() if rate
        )
        bandwidth = f"{limits.bandwidth_gb_s:g} GB/s; " if limits.bandwidth_gb_s else ""
        yield "", f"{bandwidth}dense TFLOPS: {rates}"
        yield "", f"({'second-hand, ' if limits.second_hand else ''}from {limits.source})"
