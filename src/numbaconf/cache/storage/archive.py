"""The archive in which a remote store keeps the entries of one platform.

It is one gzip stream: a line that names the format, an index with a line for each entry, an empty
line, and then the entries' files. So its start tells a reader whether the rest is too large, or
has nothing new. It holds addresses and no paths, so it cannot choose where a file is written.
"""

import gzip
import hashlib
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import IO

from numbaconf.cache.errors import Damaged, StoreError
from numbaconf.cache.storage.store import Address, is_sound, platform_in

LARGEST, MOST_ENTRIES = 2**30, 100_000  # The size holds both packed and unpacked.

_MAGIC = b"numbaconf archive 1\n"
_LINE = re.compile(rb"(\w{1,60}) ([0-9a-f]{16}) ([0-9a-f]{40}) ([0-9]{1,18})\n")
_LONGEST_LINE = 140


def name_for(components: Mapping[str, str]) -> str:
    """The file name of the archive for a key. Its start is for people, and its digest decides."""

    def word(label: str, position: int = 0) -> str:
        words = re.findall(r"[\w.-]+", components.get(label, ""), re.ASCII)
        return "".join(words[position : position + 1])[:30]

    platform = sorted(platform_in(components).items())
    digest = hashlib.sha256(ascii(platform).encode()).hexdigest()[:12]
    releases = f"numba{word('the release of Numba')}-numpy{word('the release of NumPy')}"
    processor = "cuda" if "the GPU" in components else word("the CPU", 1)
    return f"{word('the release of Python')}-{releases}-{processor}-{digest}.gz"


def write(file: IO[bytes], entries: Mapping[Address, bytes]) -> None:
    """Pack entries' files. Raises `StoreError` if no reader would take so many."""
    _check_size(len(entries), sum(map(len, entries.values())), LARGEST)
    with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
        packed.write(_MAGIC)
        for address, data in entries.items():
            packed.write(f"{' '.join(address)} {len(data)}\n".encode())
        packed.write(b"\n")
        for data in entries.values():
            packed.write(data)


def read(
    take: Callable[[int], bytes],
    is_wanted: Callable[[Address], bool] = lambda _: True,
    limit: int = LARGEST,
) -> Iterator[tuple[Address, bytes]]:
    """Yield the wanted entries' files, each checked, from a function that gives the next bytes.

    It reads no further than the last of them. Raises `Damaged`, or `StoreError` if the archive is
    over `limit` bytes.
    """
    try:
        with gzip.GzipFile("", "rb", fileobj=_Limited(take, limit)) as file:  # type: ignore[call-overload]
            index = _index(file, limit)
            wanted = {address for address, _ in index if is_wanted(address)}
            for address, size in index:
                if not wanted:
                    break
                if not is_sound(address, data := file.read(size)):
                    raise Damaged("an entry in it is damaged")
                if address in wanted:
                    wanted.remove(address)
                    yield address, data
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise Damaged("its archive is damaged or cut short") from None


def _index(file: gzip.GzipFile, limit: int) -> list[tuple[Address, int]]:
    if file.read(len(_MAGIC)) != _MAGIC:
        raise Damaged("its archive is not one of numbaconf's")
    index, total = [], 0
    while (line := file.readline(_LONGEST_LINE)) != b"\n":
        if not (match := _LINE.fullmatch(line)):
            raise Damaged("its archive's index is damaged")
        package, function, key, size = map(bytes.decode, match.groups())
        index.append((Address(package, function, key), int(size)))
        _check_size(len(index), total := total + int(size), limit)
    return index


def _check_size(entries: int, size: int, limit: int) -> None:
    if entries > MOST_ENTRIES:
        raise StoreError(f"its archive has over {MOST_ENTRIES:,} entries")
    if size > limit:
        why = "" if limit == LARGEST else ", which is all that cache.max_size has room for"
        raise StoreError(f"its archive is over {limit:,} bytes{why}")


class _Limited:
    """Counts the packed bytes, of which any number may unpack to nothing."""

    def __init__(self, take: Callable[[int], bytes], limit: int) -> None:
        self._take, self._limit, self._count = take, limit, 0

    def read(self, size: int) -> bytes:
        data = self._take(size)
        self._count += len(data)
        _check_size(0, self._count, self._limit)
        return data
