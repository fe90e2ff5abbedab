"""A fault is only a miss, and nothing is loaded from where anyone could have put it."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import IS_WINDOWS, not_on_windows, write

from numbaconf.cache.errors import Damaged
from numbaconf.cache.storage import cleanup
from numbaconf.cache.storage.store import Address, Store, Unsafe

TWO = "f, g = njit(lambda: 1, cache=True), njit(lambda: 2, cache=True)\nprint(f(), g())"
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs to change user")


def address(number):
    return Address("package", f"{number:016x}", f"{number:040x}")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"\0" * 9],
)
def test_a_damaged_entry_is_replaced(start, store, damage):
    start(TWO)
    for path in store.rglob("*.entry"):
        path.write_bytes(damage(path.read_bytes()))
    run = start()
    assert (run.out, run.err, run.reason("<lambda>")) == ("1 2", "", "its entry was damaged")
    assert start().outcomes == {"hit"}


def test_an_entry_cannot_pass_for_another(tmp_path):
    store = Store(tmp_path)
    store.write(address(1), {}, b"one", None)
    store.write(address(2), {}, b"two", None)
    shutil.copy(store.path(address(1)), store.path(address(2)))
    with pytest.raises(Damaged):
        store.read(address(2))


def test_no_writable_place_gives_one_warning_even_as_an_error(start):
    write("", "file")
    run = start(TWO, NUMBA_CACHE_DIR="file/cache")
    assert (run.out, run.err.count("unwritable-cache")) == ("1 2", 1)
    strict = "import warnings; warnings.simplefilter('error')\n"
    assert start(strict + TWO, NUMBA_CACHE_DIR="file/cache").out == "1 2"


@not_on_windows("limit on the size of a file")
def test_a_full_disk_leaves_nothing_behind(start, store):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
    run = start(limit + TWO)
    assert (run.out, run.err.count("unwritable-cache")) == ("1 2", 1)
    assert not [path for path in store.rglob("*") if path.is_file()]


def test_a_writer_killed_midway_harms_no_one(start, store):
    start(
        "__import__(os.name).replace = lambda *_: os.kill(os.getpid(), 9)\n" + TWO,
        status=9 if IS_WINDOWS else -9,
    )
    assert list(store.rglob("*.tmp"))
    assert start(TWO)[:2] == ("1 2", "")


def test_readers_beside_many_writers_see_whole_entries(tmp_path):
    def work(number):
        store = Store(tmp_path)
        for turn in range(40):
            store.write(address(turn % 5), {"by": number}, bytes([number]) * 50_000, 150_000)
            if entry := store.read(address(turn % 5)):
                assert entry[1] == bytes([entry[0]["by"]]) * 50_000

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_max_size_drops_the_least_recently_used(tmp_path):
    store = Store(tmp_path)
    for number in range(4):
        store.write(address(number), {}, bytes(1000), None)
        os.utime(store.path(address(number)), (number, number))
    store.read(address(0))
    store.write(address(4), {}, bytes(1000), 4000)
    assert [number for number in range(5) if store.read(address(number))] == [0, 3, 4]


def test_max_size_is_a_setting(start, store):
    write("cache: {max_size: 40 kB}")
    start("for k in range(6): njit((lambda k: lambda: k)(k))()")
    sizes = [path.stat().st_size for path in store.rglob("*.entry")]
    assert 0 < len(sizes) < 6
    assert sum(sizes) <= 40_000


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
class TestTrust:
    def test_a_place_of_our_choosing_is_private_and_none_is_open_to_all(self, tmp_path):
        before = os.umask(0)
        try:
            stores = [Store(None), Store(tmp_path / "shared")]
            for store in stores:
                store.write(address(1), {}, b"", None)
        finally:
            os.umask(before)
        assert [stat.S_IMODE(store.folder.stat().st_mode) for store in stores] == [0o700, 0o775]
        assert all(store.read(address(1)) for store in stores)

    @pytest.mark.parametrize("level", range(5))
    def test_nothing_is_loaded_if_anyone_may_write(self, tmp_path, level):
        store = Store(tmp_path)
        store.write(address(1), {}, b"", None)
        path = store.path(address(1))
        [path, *path.parents][level].chmod(0o777)
        with pytest.raises(Unsafe):
            store.read(address(1))

    def test_a_program_then_compiles_with_one_warning(self, start, store):
        start(TWO)
        store.chmod(0o777)
        run = start()
        assert (run.out, run.outcomes) == ("1 2", {"miss"})
        assert run.err.count("anyone may write") == 1

    @as_root
    def test_another_users_folder_in_an_open_directory_is_refused(self, tmp_path):
        store = Store(tmp_path)
        store.write(address(1), {}, b"", None)
        os.chown(store.folder, 4321, 4321)
        assert store.read(address(1))
        tmp_path.chmod(0o1777)
        with pytest.raises(Unsafe):
            store.read(address(1))

    @as_root
    def test_a_warm_cache_serves_another_user_in_another_place(self, start, monkeypatch, tmp_path):
        write("cache_dir: cache")
        start(TWO)
        monkeypatch.chdir(shutil.move(Path.cwd(), tmp_path / "moved"))
        # Confined to the folder, since the user could not reach it through the test's own.
        switch = "njit(lambda: 0)(); os.chroot('.'); os.setuid(4321)\n"
        (Path.cwd() / str(Path.cwd()).lstrip("/")).mkdir(parents=True)
        shutil.move("cache", str(Path.cwd()).lstrip("/"))
        run = start(switch + TWO)
        assert [outcome for _, outcome, _ in run.lookups[1:]] == ["hit", "hit"]


@pytest.mark.skipif(os.name != "posix", reason="needs pipes")
def test_a_pipe_in_any_files_place_hangs_nothing(start, store):
    start(TWO)
    for path in list(store.rglob("*.entry")):
        path.unlink()
        for pipe in (path, path.parent.with_name(f"{path.name[:45]}.lock")):
            os.mkfifo(pipe)
    (store / ".size").unlink()
    os.mkfifo(store / ".size")
    assert start().out == "1 2"
    assert start().outcomes == {"hit"}


def test_a_write_below_the_limit_does_not_measure_the_folder(tmp_path, monkeypatch):
    Store(tmp_path).write(address(0), {}, b"", 10**6)
    monkeypatch.setattr(cleanup, "files_in", None)
    Store(tmp_path).write(address(1), {}, b"", 10**6)
    assert Store(tmp_path).read(address(1))


def test_one_name_keeps_a_bounded_number_of_entries(tmp_path):
    store = Store(tmp_path)
    for number in range(70):
        store.write(address(0)._replace(key=f"{number:040x}"), {}, b"", None)
    assert len(store.files()) == 64
