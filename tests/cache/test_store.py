"""A fault is only a miss, and nothing is loaded from where anyone could have put it."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from support import IS_WINDOWS, config, needs_git, needs_modes, not_on_windows, run, write

from numbaconf.cache.errors import Damaged
from numbaconf.cache.storage import cleanup
from numbaconf.cache.storage.locks import CompileLock
from numbaconf.cache.storage.store import Address, Closed, Store, Unsafe
from numbaconf.cli.cache_files import danger_in

TWO = "f, g = njit(lambda: 1, cache=True), njit(lambda: 2, cache=True)\nprint(f(), g())"
MARKS = {".gitignore", "CACHEDIR.TAG"}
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


@pytest.mark.parametrize("losses", [2, 100])
def test_a_vanished_folder_is_made_again_but_not_for_ever(tmp_path, monkeypatch, losses):
    store, turns, make_folders = Store(tmp_path), iter(range(losses)), Store._make_folders

    def make_and_lose(store, *folders):
        make_folders(store, *folders)
        if next(turns, None) is not None:
            folders[-1].rmdir()

    monkeypatch.setattr(Store, "_make_folders", make_and_lose)
    with nullcontext() if losses == 2 else pytest.raises(FileNotFoundError):
        store.write(address(1), {}, b"one", None)
    assert store.has(address(1)) == (losses == 2)


@not_on_windows("limit on the size of a file")
def test_a_full_disk_leaves_nothing_behind(start, store):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
    run = start(limit + TWO)
    assert (run.out, run.err.count("unwritable-cache")) == ("1 2", 1)
    assert {path.name for path in store.rglob("*") if path.is_file()} == MARKS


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
        run("install", "-d", "-m", "755", "cache/numbaconf")
        start(TWO)
        monkeypatch.chdir(shutil.move(Path.cwd(), tmp_path / "moved"))
        # Confined to the folder, since the user could not reach it through the test's own.
        switch = "njit(lambda: 0)(); os.chroot('.'); os.setuid(4321)\n"
        (Path.cwd() / str(Path.cwd()).lstrip("/")).mkdir(parents=True)
        shutil.move("cache", str(Path.cwd()).lstrip("/"))
        assert [outcome for _, outcome, _ in start(switch + TWO).lookups[1:]] == ["hit", "hit"]


@contextmanager
def as_user(user, group=4321):
    os.setegid(group)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


@needs_modes
class TestPrivacy:
    @pytest.fixture
    def top(self):
        """A folder that every user can reach, under a umask that hides nothing."""
        before = os.umask(0)
        with tempfile.TemporaryDirectory() as name:
            os.chmod(name, 0o755)
            yield Path(name)
        os.umask(before)

    def fill(self, store):
        """Store an entry and hold a lock. Returns the modes of the folders and of the files."""
        store.write(address(1), {}, b"secret", None)
        with CompileLock(store.lock_path(address(1))):
            modes = [path.stat().st_mode for path in (store.folder, *store.folder.rglob("*"))]
        kinds = stat.S_ISDIR, stat.S_ISREG
        return [{mode & 0o777 for mode in modes if is_kind(mode)} for is_kind in kinds]

    def test_a_cache_that_we_make_is_private_but_not_the_way_to_it(self, top):
        assert self.fill(Store(None)) == self.fill(Store(top / "a/b")) == [{0o700}, {0o600}]
        assert [(top / name).stat().st_mode & 0o777 for name in ("a", "a/b")] == [0o775, 0o700]
        assert {*os.listdir(top / "a/b")} == {"numbaconf", *MARKS}
        assert os.listdir(top / "a") == ["b"]

    @pytest.mark.parametrize("mode", [0o755, 0o775, 0o2755, 0o1777, 0o2777], ids=oct)
    def test_a_folder_that_merely_exists_shares_nothing_and_is_left_alone(self, top, mode):
        top.chmod(mode)
        assert self.fill(Store(top)) == [{0o700}, {0o600}]
        assert (os.listdir(top), stat.S_IMODE(top.stat().st_mode)) == (["numbaconf"], mode)

    @pytest.mark.parametrize("mode", [0o2775, 0o2770], ids=oct)
    def test_a_groups_folder_passes_on_its_mode_but_not_through_a_new_one(self, top, mode):
        top.chmod(mode)
        assert self.fill(Store(top)) == [{mode & 0o777}, {mode & 0o666}]
        assert self.fill(Store(top / "new")) == self.fill(Store(top / "new")) == [{0o700}, {0o600}]

    @pytest.mark.parametrize("mode", [0o700, 0o750, 0o755, 0o775], ids=oct)
    def test_a_prepared_store_keeps_its_say(self, top, mode):
        top.chmod(0o2775)
        (top / "numbaconf").mkdir(mode)
        assert self.fill(Store(top)) == [{mode}, {mode & 0o666}]
        assert MARKS.isdisjoint(os.listdir(top / "numbaconf"))

    @as_root
    def test_the_members_of_a_lab_add_to_one_cache(self, top):
        run("install", "-d", "-m", "2775", "-g", "4321", top / "lab")
        store = Store(top / "lab")
        for user in (1, 2):
            with as_user(user):
                store.write(address(user), {}, b"", 10**6)
                assert store.read(address(1))
        assert len(store.files()) == 2

    @as_root
    @pytest.mark.parametrize("name", ["", "new", "a/b"])
    def test_another_user_is_told_how_a_private_cache_can_be_shared(self, top, name):
        store = Store(top / name)
        self.fill(store)
        with as_user(4321):
            with pytest.raises(Closed, match="private to another user"):
                store.write(address(2), {}, b"", None)
            with pytest.raises(Closed) as raised:
                store.read(*store.with_key(address(1)))
            assert danger_in(store) == str(raised.value)
        run("sh", "-c", str(raised.value).partition("share it: ")[2])
        with as_user(4321):
            assert store.read(address(1)) == ({}, b"secret")

    @as_root
    def test_a_private_layer_is_reported_and_the_next_one_serves(self, start, top):
        run("install", "-d", "-m", "755", top / "open/numbaconf")
        run("install", "-d", "-o", "4321", top / "own")
        switch = "njit(lambda: 0)()\nos.seteuid(int(os.environ['AS']))\n"
        for name in ("closed", "open"):
            start(switch + TWO, NUMBA_CACHE_DIR=str(top / name), AS="0")
        layers = f"{top / 'closed'}:{top / 'open'}"
        done = start(NUMBA_CACHE_DIR=str(top / "own"), NUMBACONF_CACHE_READ_FROM=layers, AS="4321")
        assert (done.outcomes, done.err.count("closed/numbaconf is private")) == ({"hit"}, 1)


@needs_git
@pytest.mark.parametrize("cache_dir", [".numba-cache", "."])
def test_git_and_backups_pass_over_the_cache_even_once_it_is_cleared(start, cache_dir):
    run("git", "init", "-q")
    write(f"cache_dir: {cache_dir}")
    for _ in range(2):
        start(TWO)
        assert json.loads(config("cache", "info", "--format", "json").stdout)["entries"] == 2
        run("git", "add", "-A")
        assert run("git", "ls-files").stdout.split() == [".numba_config.yaml", "main.py"]
        assert "Deleted 2 files" in config("cache", "clear", "--yes").stdout
    tag = Path(cache_dir, "numbaconf/CACHEDIR.TAG").read_text()
    assert tag.startswith(f"Signature: {hashlib.md5(b'.IsCacheDirectory').hexdigest()}")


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
