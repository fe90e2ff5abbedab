"""Kinds of value that belong to CUDA's own variables."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numbaconf.machine.capabilities import Version
from numbaconf.schema.kinds import (
    FilePath,
    Flag,
    Integer,
    Invalid,
    Items,
    Kind,
    any_case,
    text_like,
)

NO_DEVICES = "-1"  # Empty text means that too, but not every system can hold an empty variable.

_UUID = r"(GPU|MIG|MIG-GPU)-[0-9a-fA-F-]+(/\d+/\d+)?"


class Unparsed(str):
    """An inherited value that we cannot read, and hand on to the driver as it is."""


class Documented(Integer):
    """NVIDIA documents a range, but the driver takes any number, and some guides advise one."""

    def __init__(self, least: int, most: int) -> None:
        super().__init__()
        self.range = range(least, most + 1)
        self.expected = f"a whole number, documented from {least} to {most}"


class Devices(Kind):
    expected = "indices such as 0,1, or GPU or MIG UUIDs, or -1 for no GPU"
    separator = ","
    takes_empty = True

    def parse(self, text: str) -> tuple[int | str, ...]:
        word = text.strip().lower()
        if word in ("", "none", "nodevfiles"):  # Slurm writes the last for a job without GPUs.
            return ()
        if word == "all":
            raise Invalid("leave it unset for all GPUs; to CUDA, all means none")

        devices: list[int | str] = []
        for item in map(str.strip, text.strip().removesuffix(",").split(",")):
            if re.fullmatch(r"-\d+", item):  # The documented way to end the list.
                break
            devices.append(self._device(item))
        if len(set(devices)) < len(devices):
            raise Invalid("name each GPU once; a repeated one hides them all")
        if len(set(map(type, devices))) > 1:
            raise Invalid("use only indices or only UUIDs; CUDA stops where the form changes")
        return tuple(devices)

    def _device(self, item: str) -> int | str:
        if re.fullmatch(r"\d{1,9}", item, re.ASCII):
            return int(item)
        if re.fullmatch(_UUID, item):
            return item
        if span := re.fullmatch(r"(\d\d?) *- *(\d\d?)", item):
            indices = ",".join(map(str, range(int(span[1]), int(span[2]) + 1)))
            raise Invalid(f"write {indices or span[1]}; CUDA has no ranges and reads {span[1]}")
        raise self.invalid()

    def format(self, value: tuple[int | str, ...]) -> str:
        return super().format(value) or NO_DEVICES

    def meaning(self, attribute: str) -> tuple[int | str, ...]:
        return self.parse(attribute)

    def json_schema(self, stock: bool) -> dict[str, Any]:
        device = rf"\s*(\d+|{_UUID})\s*"
        devices = rf"({device},)*({device}|\s*-\d+(,.*)?)?"
        one = text_like(f"{devices}|{any_case('none', 'nodevfiles')}", "integer")
        return {"anyOf": [one, {"type": "array", "items": one}]}


class OneDirectory(FilePath):
    expected = "one directory"

    def json_schema(self, stock: bool) -> dict[str, Any]:
        return text_like(r"([A-Za-z]:(?=[\\/]))?([^:;]|\$\{\w+:-)*", "number")

    def parse(self, text: str) -> Path:
        without_drive = re.sub(r"^[A-Za-z]:(?=[\\/])", "", text)
        if re.search("[:;]", without_drive):
            raise Invalid("write one directory; unlike PATH, this is not a list")
        return super().parse(text)


class OnlyOneFlag(Flag):
    """A switch that only the text `1` turns on."""

    def attribute(self, raw: Any, release: Version) -> bool:
        return str(raw).strip() == "1"


class SwitchOrPath(FilePath):
    """Where a dump goes: nowhere, to the standard error stream, or to a file or folder."""

    expected = "off, stderr, or a path"

    def __init__(self) -> None:
        self._words = dict.fromkeys(("0", "false", "no", "off"), "off")
        self._words |= dict.fromkeys(("1", "true", "yes", "stderr"), "stderr")
        super().__init__(*self._words)

    def parse(self, text: str) -> Path:
        word = text.strip().lower()
        return super().parse("stderr" if word == "on" else self._words.get(word, text))

    def meaning(self, attribute: str) -> Path | None:
        return super().meaning(self._words.get(attribute.lower(), attribute))

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        return text if text.lower() in self.words else change(text)

    def json_schema(self, stock: bool) -> dict[str, Any]:
        return {"type": ["boolean", "number", "string"]}


class MemoryLimits(Items):
    def __init__(self) -> None:
        super().__init__()
        self.expected = "device=size pairs such as 0=1G,1=512MB"
        self.each.pattern = r"[\w-]+=\d+(\.\d+)?[KMGTkmgt]?[Bb]?"

    def parse(self, text: str) -> tuple[str, ...]:
        limits = super().parse(text)
        if not all(re.fullmatch(self.each.pattern, each) for each in limits):
            raise self.invalid()
        return limits
