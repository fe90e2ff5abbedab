"""The reader of a store's archives gives sound entries or a refusal, whatever it is fed."""

import gzip
import io
import itertools
import random
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numbaconf.cache.errors import Damaged, StoreError
from numbaconf.cache.storage import archive, store
from numbaconf.cache.storage.store import Address, Store

MAGIC = b"numbaconf archive 1\n"
ADDRESS = Address("p", "a" * 16, "b" * 40)


def entry(address, payload=b""):
    return store._MAGIC + store._checksum(address, b"{}\n" + payload) + b"{}\n" + payload


def packed(entries):
    archive.write(file := io.BytesIO(), entries)
    return file.getvalue()


def unpacked(data, *options):
    return dict(archive.read(io.BytesIO(data).read, *options))


def until_refused(data):
    found = {}
    with suppress(Damaged, StoreError):
        found.update(archive.read(io.BytesIO(data).read))
    return found


def digits(count):
    return st.binary(min_size=count // 2, max_size=count // 2).map(bytes.hex)


addresses = st.builds(Address, st.text("aZ_0", min_size=1, max_size=60), digits(16), digits(40))
contents = st.dictionaries(addresses, st.binary(max_size=200), min_size=1, max_size=4).map(
    lambda payloads: {address: entry(address, payload) for address, payload in payloads.items()}
)


@given(contents, st.randoms())
def test_what_is_wanted_comes_back(entries, dice):
    wanted = {address: data for address, data in entries.items() if dice.random() < 0.7}
    assert unpacked(packed(entries), wanted.__contains__) == wanted


@given(contents, st.booleans(), st.integers(0), st.integers(0, 30), st.binary(max_size=8))
def test_damage_never_gives_other_code(entries, is_inside, at, lost, added):
    data = gzip.decompress(packed(entries)) if is_inside else packed(entries)
    at %= len(data)
    data = data[:at] + added + data[at + lost :]
    found = until_refused(gzip.compress(data) if is_inside else data)
    # The package only says where an entry is looked for, and no checksum covers it.
    sound = {(address.file_name, data) for address, data in entries.items()}
    assert {(address.file_name, data) for address, data in found.items()} <= sound


@given(contents, st.integers(0))
def test_an_archive_that_is_cut_short_is_whole_or_refused(entries, at):
    data = packed(entries)
    with suppress(Damaged):
        assert unpacked(data[: at % len(data)]) == entries


@given(st.binary(), st.sampled_from([bytes, gzip.compress, lambda b: gzip.compress(MAGIC + b)]))
def test_noise_gives_nothing(noise, wrap):
    assert until_refused(wrap(noise)) == {}


@given(st.integers(0, 2), st.lists(st.sampled_from(["..", "/", "\\", "C:", "\0", "a"]), min_size=1))
def test_no_address_leads_outside_the_cache(field, parts):
    fields = list(ADDRESS)
    fields[field] = ("".join(parts) + fields[field])[: max(len(fields[field]), 16)]
    address, cache = Address(*fields), Store(Path("cache"))
    for each in until_refused(packed({address: entry(address)})):
        assert "".join(each).isalnum()
        assert cache.path(each).resolve().parents[3] == cache.folder.resolve()


def test_with_nothing_new_it_reads_only_the_start():
    file = io.BytesIO(packed({ADDRESS: entry(ADDRESS, random.Random(0).randbytes(2**20))}))
    assert not dict(archive.read(file.read, lambda _: False))
    assert file.tell() < 2**18


def test_a_size_over_the_limit_is_refused_from_the_index():
    line = f"{' '.join(ADDRESS)} {archive.LARGEST // 2 + 1}\n".encode()
    with pytest.raises(StoreError, match="over 1,073,741,824 bytes"):
        unpacked(gzip.compress(MAGIC + 2 * line + b"\n"))


def test_so_are_too_many_entries(monkeypatch):
    entries = {(each := ADDRESS._replace(package=name)): entry(each) for name in "abc"}
    data = packed(entries)
    monkeypatch.setattr(archive, "MOST_ENTRIES", 2)
    for refused in (lambda: unpacked(data), lambda: packed(entries)):
        with pytest.raises(StoreError, match="over 2 entries"):
            refused()


def test_so_are_packed_bytes_that_unpack_to_nothing():
    chunks = itertools.chain([b"\x1f\x8b", b"\x08", bytes(7)], [b"\0\0\0\xff\xff" * 99] * 99)
    with pytest.raises(StoreError, match="over 9,000 bytes"):
        dict(archive.read(io.BytesIO(b"".join(chunks)).read, limit=9000))


def test_a_name_follows_the_platform_and_nothing_else():
    key = {
        "the release of Python": "('cpython-311', (3, 11, 7))",
        "the release of Numba": "'0.68.1'",
        "the release of NumPy": "'2.4.6'",
        "the CPU": "('x86_64-unknown-linux-gnu', 'x86-64-v3', '+avx2')",
    }
    name = archive.name_for(key)
    assert name.startswith("cpython-311-numba0.68.1-numpy2.4.6-x86-64-v3-")
    assert archive.name_for(key | {"the code": "1", "the setting OPT": "2"}) == name
    assert archive.name_for(key | {"the CPU": key["the CPU"].replace("+", "-")}) != name
