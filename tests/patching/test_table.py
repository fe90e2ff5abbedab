"""The table has every private name that we use, and a program outlives the loss of any of them."""

import ast
import json
import os
import re
import sys
from pathlib import Path

import numba  # noqa: F401
import pytest
from support import IS_THOROUGH, PYTHONS, ROOT, config, on_each_release, run, thorough, write

from numbaconf.patching import table
from numbaconf.patching.feature import Feature, Patch
from numbaconf.schema.target import NEWEST, NEWEST_CUDA

HERE = str(Path(__file__).parent)
SOURCE = ROOT / "src/numbaconf"
PYTHONS_OWN = {"_asdict", "_data", "_fields", "_getframe", "_is_owned", "_replace", "_thread"}
PYTHONS_OWN |= {"_abc_impl", "_exit", "_make", "_lru_cache_wrapper", "_lru_list_elem"}
# Where one of these is renamed, a fingerprint merely gains or loses a note that Numba keeps.
NOTES = {"_code", "_depth", "_literal_type_cache", "_overloads", "_value_key", "_HAVE_YAML"}
# Later releases have neither the first, nor earlier ones the second, which is only written.
OF_SOME_RELEASES = {"_GeneratedFunctionCompiler", "_reload_init"}


def last_names(features):
    return {name.rpartition(".")[2] for _, name in names_in(features)}


def private_names_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                pass
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.Constant(value=str(name)):
                yield from re.findall(r"^_(?!ZN|numbaconf)[A-Za-z]\w*$", name)


def names_defined_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                yield name


def names_in(features):
    return {name for each in features for name in each.names()}


def every_feature():
    groups = [each if type(each) is dict else {0: each} for each in vars(table).values()]
    return [each for group in groups for each in group.values() if type(each) is Feature]


def test_doctor_checks_every_name_of_numbas():
    unchecked = names_in(every_feature()) - names_in(table.OF_NUMBA + table.OF_NUMBA_CUDA)
    assert [name for module, name in unchecked if module.startswith("numba.")] == []


def test_every_private_name_that_we_use_is_in_the_table():
    declared = {part for _, name in names_in(every_feature()) for part in name.split(".")}
    allowed = (
        declared
        | PYTHONS_OWN
        | NOTES
        | OF_SOME_RELEASES
        | {"_THREADS", "_Py", "_UFUNC_API", "_numba_type_"}
    )
    undeclared = {}
    for package in ("cache", "patching", "runtime", "threads", "tracing", "warming"):
        for path in (SOURCE / package).rglob("*.py"):
            tree = ast.parse(path.read_text())
            if names := {*private_names_in(tree)} - allowed - {*names_defined_in(tree)}:
                undeclared[path.name] = names
    assert undeclared == {}


def test_the_table_and_the_schema_know_the_same_releases():
    assert (tuple(NEWEST), f"{NEWEST_CUDA}.") == (table.NEWEST_NUMBA, table.CACHED_NUMBA_CUDA)


@on_each_release
def test_each_release_has_every_name():
    assert table.missing_here() == {}


PROGRAM = """
import sys
sys.path.append({here!r})
import renaming
renaming.rename({name!r})
import numba, numbaconf, numpy as np
from numba.extending import intrinsic, overload
K = int(sys.argv[1])
def scale(x): ...
overload(scale, inline="always")(lambda x: (lambda k: lambda x: x * k)(K))
@intrinsic
def offset(_):
    return numba.intp(), lambda context, *_: context.get_constant(numba.intp, K)
add = numba.vectorize(lambda x: x + 1)
print(numba.njit(lambda a: scale(a[0]) + offset() + add(a[1]))(np.arange(1, 3)))
with numbaconf.override(boundscheck=True):
    try: numba.njit(lambda a: a[2])(np.arange(3)[:2])
    except IndexError: print("checked")
with numbaconf.override(modules={{"__main__": {{"disable_jit": True}}}}):
    print(add(1), numba.njit(lambda: 1)())
    print(numba.vectorize("i8(i8)")(lambda x: x + 1)(np.arange(3)).sum())
"""
QUICK = {"_impl_keys", "_inline", "_definition_func", "_env_reloader"}
NAMES = sorted(last_names(table.OF_NUMBA) | {"_env_reloader"})


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else [thorough]) for name in NAMES]
)
def test_a_program_runs_rightly_once_a_name_is_renamed(name):
    write("cache: {mode: all}")
    write(PROGRAM.format(here=HERE, name=name), "main.py")
    # The table also has names for settings that this program does not use.
    is_used = name in last_names([table.CACHE, table.NUMBAS_PARSING]) | QUICK
    for _ in ("cold", "warm") if IS_THOROUGH else ("cold",):
        done = run(sys.executable, "main.py", 2)
        assert done.stdout.split() == ["7", "checked", "2", "1", "6"]
        assert not is_used or re.search(rf"\.{name}\b.* is missing in this release", done.stderr)
        assert "cache-fault" not in done.stderr


@pytest.mark.skipif("cuda" not in PYTHONS, reason="needs numba-cuda")
def test_a_kernel_compiles_once_a_name_of_numba_cudas_is_renamed():
    write("cache: {mode: all}")
    code = f"""
import sys
sys.path += {[HERE, str(ROOT / "tests/cache")]!r}
import renaming
renaming.rename("_unique_smem_id")
import no_gpu, numba.cuda, numbaconf
numba.cuda.jit("void()")(lambda: None)
print(numbaconf.compilations()[0].cache)
"""
    done = run(PYTHONS["cuda"], "-c", code)
    assert done.stdout.strip() == "off"
    assert "so kernels are compiled on each start" in done.stderr


def test_no_patch_is_installed_unless_all_can_be(monkeypatch):
    module = type(sys)("library")
    module.first = first = lambda: 1
    monkeypatch.setitem(sys.modules, "library", module)
    feature = Feature("f", "we do without", Patch("h", "library", "first", needs="_second"))
    with pytest.warns(Warning, match="library._second is missing.*we do without") as warned:
        assert not any(feature.install({"h": lambda original: 2}) for _ in range(2))
    assert (module.first, len(warned)) == (first, 1)


def test_a_patch_through_another_module_reaches_only_its_own(monkeypatch):
    module = type(sys)("library")
    module.json = json
    monkeypatch.setitem(sys.modules, "library", module)
    Feature("f", "", Patch("h", "library", "json.dumps")).install({"h": lambda original, x: "ours"})
    assert (module.json.dumps(1), json.dumps(1)) == ("ours", "1")


def test_doctor_reports_a_missing_name(monkeypatch):
    write(f"import sys\nsys.path.append({HERE!r})\nimport renaming", "site/sitecustomize.py")
    with open("site/sitecustomize.py", "a") as file:
        file.write("\nrenaming.rename('_impl_keys')")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    report = config("doctor").stdout
    assert re.search(r"Patches +the cache is off: .*BaseFunction._impl_keys", report)
    assert "warning[missing-name]" in report


@pytest.mark.parametrize("is_forced", [False, True])
def test_on_a_release_that_we_do_not_know_the_cache_stands_aside(is_forced, monkeypatch):
    monkeypatch.setenv("NUMBACONF_ANY_RELEASE", str(int(is_forced)))
    code = """
        import numba, numbaconf
        numba.__version__ = "0.99.0"
        with numbaconf.override(cache={"mode": "all"}, cache_dir="kept"):
            print(numba.njit(lambda: 1, cache=True)() + numba.njit(lambda: 2)())
    """
    done = run(sys.executable, write(code, "main.py"))
    assert (done.stdout, done.stderr.count("does not know Numba 0.99.0")) == ("3\n", not is_forced)
    kinds = {path.suffix for path in Path("kept").rglob("*.*")}
    assert (".entry" in kinds, ".nbi" in kinds) == (is_forced, not is_forced)
