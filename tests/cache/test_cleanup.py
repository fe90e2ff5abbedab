"""`config cache`, and what `config doctor` says of the cache."""

import json
import os
import time
from pathlib import Path

import pytest
from support import (
    IS_WINDOWS,
    ROOT,
    config,
    needs_access_times,
    needs_modes,
    not_on_windows,
    python,
    rules_in,
    write,
)

from numbaconf.cache.storage.store import Address, Store

NUMBAS = "src_" + "0" * 40
DAY = 24 * 3600


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """numba-cuda-mlir keeps a file under the home folder, whatever XDG_CACHE_HOME says."""
    monkeypatch.setenv("HOME", str(tmp_path))


def put(store, package, number, size=1000, age=0):
    address = Address(package, f"{number:016x}", f"{number:040x}")
    store.write(address, {}, bytes(size), None)
    return aged(store.path(address), age)


def aged(path, days):
    if not Path(path).exists():
        write("x", path)
    os.utime(path, (time.time() - days * DAY,) * 2)
    return Path(path)


def left():
    paths = (path for path in Path().rglob("[!.]*") if path.name != "CACHEDIR.TAG")
    return {path.absolute() for path in paths if path.is_file()}


def doctor(**environ):
    return json.loads(config("doctor", "--format", "json", **environ).stdout)


def in_use(report):
    return {place["role"]: place["path"] for place in report["machine"]["cache"] if place["used"]}


def test_info_counts_by_package_without_opening_anything():
    write("cache_dir: c\ncache: {mode: all}")
    store = Store(Path("c"))
    for number, package in enumerate(["umap", "umap", "stumpy"]):
        put(store, package, number).write_bytes(bytes(1024))
    aged(f"c/{NUMBAS}/m.f-1.py311.nbi", 0)
    report = json.loads(config("cache", "info", "--format", "json").stdout)
    assert (report["paths"], report["entries"], report["size"]) == ([str(store.folder)], 3, 3072)
    assert report["packages"][0] == {"name": "umap", "entries": 2, "size": 2048}
    assert report["numba"]["files"] == 1
    assert "umap       2 files, 2 KiB" in config("cache", "info").stdout


@needs_access_times
def test_clear_asks_and_deletes_only_cache_files_where_the_configuration_caches():
    write("cache_dir: c")
    put(Store(Path("c")), "umap", 1)
    for folder in (f"c/{NUMBAS}", f"c/isolated-0123456789ab/{NUMBAS}"):
        aged(f"{folder}/m.f-1.py311.nbi", 1), aged(f"{folder}/m.f-1.py311.1.nbc", 1)
    names = [
        "c/numbaconf/umap/notes.entry",
        f"c/{NUMBAS}/robot.nbc",
        f"c/{NUMBAS}/m.f-1.py311.nbi.tmp.0123456789abcdef",  # It is being written.
        "c/other/__pycache__/m.f-1.py311.nbi",
        "elsewhere/m.f-1.py311.nbi",
    ]
    kept = {aged(name, 0).absolute() for name in names}
    if not IS_WINDOWS:
        Path("c/link_" + "1" * 40).symlink_to("../elsewhere")
    before = left()
    assert (config("cache", "clear").exit_code, left()) == (1, before)
    assert "Deleted 5 files" in config("cache", "clear", "--yes").stdout
    assert left() == kept
    assert not Path("c/isolated-0123456789ab").exists()
    config("cache", "clear", "--yes", "c")
    assert kept - left() == {Path(names[3]).absolute()}


@pytest.mark.parametrize("named", ["site", "site/gone"])
def test_clear_removes_the_folders_of_an_uninstalled_package(named):
    for package in ("gone", "gone/sub", "live", "data"):
        aged(f"site/{package}/__pycache__/m.f-1.py311.nbi", 0)
    write("", "site/live/m.py")
    Path("site/data/empty").mkdir()
    config("cache", "clear", "--yes", named)
    assert sorted(os.listdir("site")) == ["data", "live"]
    assert Path("site/live/__pycache__").is_dir()
    assert Path("site/data/empty").is_dir()


def test_clear_removes_neither_the_working_folder_nor_one_above_those_named(monkeypatch):
    for top in ("a", "b"):
        aged(f"{top}/gone/__pycache__/m.f-1.py311.nbi", 0)
    config("cache", "clear", "--yes", "a/gone")
    monkeypatch.chdir("b")
    config("cache", "clear", "--yes", ".")
    assert os.listdir("../a") == os.listdir("../b") == []


def test_clear_finds_what_numba_really_writes():
    write("import numba\n@numba.njit(cache=True)\ndef f(): return 1\nf()", "lib.py")
    python("import lib")
    python("import lib", env={**os.environ, "NUMBA_CACHE_DIR": "c"})
    assert "Deleted 2 files" in config("cache", "clear", "-y", NUMBA_CACHE_DIR="c").stdout
    assert "Deleted 2 files" in config("cache", "clear", "-y", ".").stdout
    assert not list(Path().rglob("*.nb?"))


@needs_access_times
@pytest.mark.parametrize(("max_size", "fitting"), [(2500, 2), (9000, 3)])
def test_prune(max_size, fitting):
    write(f"cache_dir: c\ncache: {{max_size: {max_size}}}")
    store = Store(Path("c"))
    entries = [put(store, "umap", age, age=age) for age in (0, 1, 2, 40)]
    aged(f"{entries[0]}.0123456789abcdef.tmp", 1)
    aged(f"c/{NUMBAS}/old.f-1.py311.nbi", 40)
    recent = aged(f"c/{NUMBAS}/new.f-1.py311.nbi", 1)
    isolated = aged(f"c/isolated-0123456789ab/{NUMBAS}/m.f-1.py311.nbi", 1)
    config("cache", "prune", "--yes")
    kept = [*entries[:fitting], recent, isolated]
    assert left() == {path.absolute() for path in kept}


def test_doctor_names_the_folders_that_numba_then_uses():
    write("", "__pycache__")  # So that Numba must go elsewhere.
    before = left()
    used = in_use(doctor())
    assert (list(used), left()) == (["beside installed packages", "user cache"], before)
    write("import numba\n@numba.njit(cache=True)\ndef f(): ...\nprint(f.stats.cache_path)", "m.py")
    assert str(Path(python("import m").stdout.strip()).parent) == used["user cache"]
    report = doctor(NUMBA_CACHE_LOCATOR_CLASSES="InTreeCacheLocator")
    assert [each["rule"] for each in report["findings"]] == ["unwritable-cache"]


@needs_modes
def test_doctor_tries_our_folder_where_the_file_applies():
    write("cache_dir: c\nactivate: true")
    folder = put(Store(Path("c")), "umap", 1).parents[3]
    report = doctor()
    assert (in_use(report), report["findings"]) == ({"numbaconf": str(folder)}, [])
    folder.chmod(0o777)
    [found] = doctor()["findings"]
    assert "anyone may write" in found["message"]


@pytest.mark.parametrize(
    ("mode", "writable", "rules"),
    [("all", True, []), ("off", False, []), ("all", False, ["unwritable-cache"])],
)
def test_an_older_description_is_judged_by_the_users_cache_directory(mode, writable, rules):
    node = json.loads((ROOT / "tests/data/released/machine-v1.json").read_text())
    node["cache"][-1]["writable"] = writable
    write(f"cache: {{mode: '{mode}'}}\nnum_threads: 1")
    assert rules_in("--machine", write(json.dumps(node), "node.json")) == rules


@pytest.mark.parametrize(("age", "kept"), [("90m", 1), ("12h", 2), ("1", 3), ("2d", 4)])
def test_prune_takes_minutes_and_hours(age, kept):
    write("cache_dir: c")
    for number, hours in enumerate([1, 2, 13, 25]):
        put(Store(Path("c")), "umap", number, age=hours / 24)
    config("cache", "prune", "--older-than", age, "--yes")
    assert len(left()) == len(list(Path("c/numbaconf/umap").iterdir())) == kept


def test_entries_of_the_first_format_are_counted_and_cleared():
    write("cache_dir: c")
    aged(f"c/numbaconf/umap/{'1' * 16}-{'2' * 40}.entry", 1)
    report = json.loads(config("cache", "info", "--format", "json").stdout)
    assert report["packages"] == [{"name": "umap", "entries": 1, "size": 1}]
    config("cache", "clear", "--yes")
    assert not left()


@not_on_windows("XDG folders")
def test_the_files_of_both_cuda_packages_are_counted_and_cleared(tmp_path):
    cache, allocator = tmp_path / "XDG_CACHE_HOME", "memsys_sm80_0123456789abcdef.cubin"
    files = [
        *(aged(cache / "numba" / NUMBAS / f"m.f-1.py311.{end}", 0) for end in ("lcs", "1.nbc")),
        aged(cache / "numba_cuda_mlir" / NUMBAS / "m.g-1.py311.nbi", 0),
        aged(tmp_path / ".cache/numba_cuda_mlir" / allocator, 0),
    ]
    mine = aged(tmp_path / ".cache/numba_cuda_mlir/mine.cubin", 0)
    report = json.loads(config("cache", "info", "--format", "json").stdout)["numba"]
    assert report["files"] == 4
    assert {*report["paths"]} == {*map(str, (*cache.iterdir(), mine.parent))}
    config("cache", "clear", "--yes")
    assert [each for each in (*files, mine) if each.exists()] == [mine]

    moved = aged(f"elsewhere/{allocator}", 40)
    config("cache", "prune", "--yes", NUMBA_CUDA_MLIR_CACHE_DIR="elsewhere")
    assert not moved.exists()


@needs_access_times
def test_the_mark_of_a_kernel_that_depends_on_its_launch_stays_while_its_code_does():
    mark, code = aged("m.f-1.py311.lcs", 40), aged("m.f-1.py311.1.nbc", 0)
    config("cache", "prune", ".", "--yes")
    assert mark.exists()
    aged(code, 40)
    config("cache", "prune", ".", "--yes")
    assert not left()
