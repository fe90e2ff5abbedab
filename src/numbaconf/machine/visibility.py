"""Which GPUs a list of visible devices leaves, read as leniently as the driver reads it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from numbaconf.machine.gpus import Gpu


class Selection(NamedTuple):
    gpus: tuple[Gpu, ...]
    stopped_at: str | None = None  # The entry that matched no single GPU, and so ended the list.
    is_guess: bool = False  # Whether indices were used, and CUDA's order cannot be known.


def select(gpus: Sequence[Gpu], environ: Mapping[str, str]) -> Selection:
    text = environ.get("CUDA_VISIBLE_DEVICES")
    if gpus and gpus[0].vendor == "amd":
        return _select_amd(gpus, environ.get("HIP_VISIBLE_DEVICES", text))
    # CUDA's "fastest first" is an undocumented heuristic, which usually puts the newest first.
    unlike = len({gpu.name for gpu in gpus if gpu.vendor == "nvidia" and not gpu.error}) > 1
    reordered = unlike and environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if reordered:
        gpus = sorted(gpus, key=lambda gpu: gpu.capability or (0, 0), reverse=True)
    if text is None:
        return Selection(tuple(gpus))

    chosen: list[Gpu] = []
    entries = [entry.strip() for entry in text.split(",")]
    by_uuid = entries[0].startswith(("GPU-", "MIG-"))
    is_guess = reordered and entries[0][:1].isdecimal()
    for entry in entries:
        if re.fullmatch(r"|-\d+|none|nodevfiles", entry, re.IGNORECASE):
            break
        if by_uuid:
            matches = [each for gpu in gpus for each in _named_by(entry, gpu)]
        else:
            digits = re.match(r"\d{1,9}", entry)
            matches = list(gpus[int(digits[0]) :][:1]) if digits else []
        if len(matches) != 1:
            return Selection(tuple(chosen), entry, is_guess)
        if matches[0] in chosen:
            return Selection((), entry, is_guess)
        chosen += matches
    return Selection(tuple(chosen), None, is_guess)


def _named_by(entry: str, gpu: Gpu) -> list[Gpu]:
    """The card, or those of its MIG instances whose UUIDs begin with the entry."""
    if not entry.startswith("MIG-"):
        return [gpu] if _begins(gpu.uuid, entry) else []
    # Older drivers name an instance MIG-GPU-<its card's uuid>/<gpu instance>/<compute instance>.
    if legacy := re.match(r"MIG-(GPU-[^/]*)/", entry):
        return [replace(gpu, uuid=entry, memory_bytes=None)] if _begins(gpu.uuid, legacy[1]) else []
    sizes = dict(zip(gpu.mig_uuids, gpu.mig_memory_bytes or (), strict=False))
    uuids = (uuid for uuid in gpu.mig_uuids if _begins(uuid, entry))
    return [replace(gpu, uuid=uuid, memory_bytes=sizes.get(uuid) or None) for uuid in uuids]


def _begins(uuid: str, prefix: str) -> bool:
    return bool(uuid) and uuid.lower().startswith(prefix.lower())


def _select_amd(gpus: Sequence[Gpu], text: str | None) -> Selection:
    """Unlike CUDA, HIP skips a repeat, lets indices and UUIDs mix, and allows no stray space."""
    chosen: dict[int, Gpu] = {}
    for entry in [] if text is None else text.split(","):
        by_uuid = (gpu for gpu in gpus if entry.startswith("GPU-") and _begins(gpu.uuid, entry))
        by_index = (gpu for index, gpu in enumerate(gpus) if str(index) == entry)
        if not (gpu := next(by_uuid, None) or next(by_index, None)):
            return Selection(tuple(chosen.values()), None if entry in ("", "-1") else entry)
        chosen.setdefault(gpu.index, gpu)
    return Selection(tuple(gpus if text is None else chosen.values()))
