"""What a scan learns from one file and uses in another."""

import os
import sys

import pytest
from support import FILE, config, findings, rules_in, run, write

from numbaconf.loaders.python import own_modules

LATE = "import os\n%s\nos.environ['NUMBA_NUM_THREADS'] = '2'\n"


@pytest.mark.parametrize(
    ("statement", "is_late"),
    [
        ("import package.fast", True),
        ("from package import indirect", True),
        ("from package.indirect import f as g", True),
        ("import package", False),
        ("from package import lazy, circle", False),
        ("if x: import package.fast", False),
        ("import somebody_elses", False),
    ],
)
def test_imports_are_followed_to_numba(statement, is_late):
    for name, text in {
        "__init__": '"""\nimport numba\n"""',
        "fast": "from numba import njit",
        "indirect": "from .fast import (\n    f,\n)",
        "lazy": "def f():\n    import numba",
        "circle": "from . import circle, lazy",
    }.items():
        write(text, f"src/package/{name}.py")
    write(LATE % statement, "scripts/job.py")
    assert rules_in(".") == ["late-assignment"] * is_late


@pytest.mark.parametrize(
    ("code", "name", "is_late"),
    [
        ("from numba_cuda_mlir import cuda", "NUMBA_DISABLE_CUDA", True),
        ("import numba_cuda_mlir", "NUMBA_CUDA_DEBUGINFO", True),
        ("import kernels", "NUMBA_DISABLE_CUDA", True),
        ("import kernels", "NUMBA_NUM_THREADS", False),  # Only Numba reads it.
        ("import kernels, numba", "NUMBA_NUM_THREADS", True),
        ("import kernels", "NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS", False),  # A compile reads it anew.
        ("import kernels", "NUMBA_CUDA_ENABLE_NRT", False),
    ],
)
def test_numba_cuda_mlir_reads_variables_as_it_is_imported(code, name, is_late):
    write("from numba_cuda_mlir import cuda", "kernels.py")
    write(f"import os\n{code}\nos.environ['{name}'] = '1'", "a.py")
    assert rules_in(".") == ["late-assignment"] * is_late


@pytest.mark.parametrize(
    ("code", "rules"),
    [
        ("from numba_cuda_mlir import cuda\ncuda.is_available()", ["late-assignment"]),
        ("import torch\ntorch.cuda.is_available()", ["late-assignment"]),
        ("from numba import cuda\nif cuda.is_available(): pass", ["late-assignment"]),
        ("import torch, numba", []),
        ("import torch\ndef has_gpu(): return torch.cuda.is_available()", []),
    ],
)
def test_devices_are_chosen_before_the_first_query(code, rules):
    write(f"import os\n{code}\nos.environ['CUDA_VISIBLE_DEVICES'] = '0'", "a.py")
    assert rules_in(".") == rules


def test_the_toolkit_may_be_chosen_below_the_import():
    write("import os\nfrom numba import cuda\nos.environ['CUDA_HOME'] = '/opt/cuda'", "a.py")
    assert rules_in(".") == []


@pytest.mark.parametrize(
    ("call", "is_unsafe"),
    [
        ("numba.set_num_threads(os.cpu_count())", True),
        ("from numba import set_num_threads as f; f(max(1, os.cpu_count() - 1))", True),
        ("import multiprocessing as mp; n = mp.cpu_count(); numba.set_num_threads(n)", True),
        ("numba.set_num_threads(min(os.cpu_count(), numba.config.NUMBA_NUM_THREADS))", False),
        ("import torch; torch.set_num_threads(os.cpu_count())", False),
    ],
)
def test_a_thread_count_that_numba_may_refuse(call, is_unsafe):
    write(f"import os, numba\n{call}", "a.py")
    assert rules_in(".") == ["unsafe-thread-count"] * is_unsafe


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".github/workflows/a.yml", "env: {NUMBACONF_PROFILE: %s}"),
        (".gitlab-ci.yml", "test:\n  script: [config run --profile %s -- pytest]"),
        ("a.sh", "NUMBACONF_PROFILE=debug,%s pytest"),
        ("tox.ini", "[testenv]\ncommands = pytest --numba-profile=%s"),
        ("Makefile", "test:\n\tpython -m numbaconf run --profile %s pytest"),
        ("Dockerfile", "ENV NUMBACONF_PROFILE=%s"),
        ("a.py", "import numbaconf\nnumbaconf.load(profile='%s')"),
        ("a.py", "import numbaconf\nnumbaconf.reload_config(profile='%s')"),
    ],
)
def test_a_profile_must_be_in_the_projects_file(name, text):
    write("profiles: {ci: {debug: 1}, debug: {opt: 0}}")
    write(text % "ci", name)
    assert findings(".") == []
    write(text % "cj", name)
    assert [(each["rule"], each["path"]) for each in findings(".")] == [("unknown-profile", name)]


@pytest.mark.parametrize(
    ("code", "rules"),
    [
        ("with numbaconf.override(boundscheck=True, opt=level): pass", []),
        ("with numbaconf.override(boundschek=True): pass", ["unknown-key"]),
        ("from numbaconf import override as o\no(opt=9)", ["invalid-value"]),
        ("numbaconf.override(cache={'mode': 'all', 'mod': 1})", ["unknown-key"]),
        ("@pytest.mark.numba_config(disable_jt=True)\ndef test(): pass", ["unknown-key"]),
        ("def test(numba_config): numba_config(threading_layer='openmp')", ["invalid-value"]),
        ("from other import override\noverride(anything=1)", []),
    ],
)
def test_keywords_and_markers_are_held_against_the_schema(code, rules):
    write(f"import numbaconf, pytest\n{code}", "a.py")
    assert rules_in(".") == rules


@pytest.mark.parametrize(
    ("name", "text", "is_old"),
    [
        ("pyproject.toml", "[project]\ndependencies = ['numba>=0.58,<0.61']", True),
        ("pyproject.toml", "[project]\ndependencies = ['numba>=0.58']", False),
        ("pyproject.toml", "[project]\ndependencies = ['numba<0.61.1']", False),
        ("pyproject.toml", "[project]\ndependencies = ['numba', 'numba-scipy<0.4']", False),
        ("pyproject.toml", "[tool.poetry.dependencies]\nnumba = '^0.60.0'", True),
        ("pixi.toml", '[dependencies]\nnumba = "*"\n[feature.old]\nnumba = "0.58.*"', False),
        ("requirements.txt", "numba==0.59.1  # why", True),
        ("requirements.txt", "# numba==0.59.1\nnumba~=0.59", False),
        ("requirements/base.txt", "numba==0.59.1", True),
        ("setup.py", "setup(install_requires=['numba ~= 0.60.0'])", True),
        ("environment.yml", "dependencies:\n  - conda-forge::numba=0.60", True),
    ],
)
def test_the_target_is_the_newest_release_that_the_project_allows(name, text, is_old):
    write("export NUMBA_CAPTURED_ERRORS=new_style", "a.sh")
    write(text, name)
    assert rules_in(".") == ["removed-setting"] * (not is_old)
    assert rules_in(".", "--numba", "0.68") == ["removed-setting"]


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("NUMBA_THREADS_NUM", "NUMBA_NUM_THREADS"),
        ("NUMBA_JIT_DISABLED", "NUMBA_DISABLE_JIT"),
        ("CUDA_DEVICES_VISIBLE", "CUDA_VISIBLE_DEVICES"),
        ("CUDA_PAH", "CUDA_PATH"),
    ],
)
def test_hints(wrong, meant):
    write(f"export {wrong}=1", "a.sh")
    assert [each["help"] for each in findings(".")] == [f"did you mean {meant}?"]


@pytest.mark.parametrize(
    ("name", "text", "rules"),
    [
        ("Makefile", "debug:\n\tmake all\nopt: debug\n", []),
        ("README.md", "# Title\nSome words: more words\n", []),
        ("values.yaml", "image: a\nreplicas: 2\nports: [1]\ndebug: true\n", []),
        ("settings.yaml", "opt: 2\ndebug: 1\n", ["misread-value"]),
        ("numba.conf", "disable_jit=1\n", ["invalid-syntax"]),
        ("big.sh", "export NUMBA_OPT=9\n" + f"# {'x' * 1200}\n" * 1000, ["invalid-value"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_named_file_is_taken_for_what_it_looks_like(name, text, rules):
    assert rules_in(write(text, name)) == rules


def test_a_deeply_nested_pyproject_is_a_finding():
    write(f"[tool.numbaconf]\nignore = {'[' * 5000}{']' * 5000}", "pyproject.toml")
    assert rules_in(".") == rules_in() == ["refused-file"]


def test_a_file_past_the_limit_for_parsing_is_still_searched():
    write(f"import os\nos.environ['NUMBA_OPT'] = '9'\nx = [{'1,' * 300_000}]", "data.py")
    result = config("validate", ".")
    assert "only searched data.py: the file is too large to parse" in result.stderr
    assert "invalid-value" in result.stdout


def test_no_module_of_the_checked_folder_is_run():
    for module in ("click", "yaml", "json"):
        write("open('ran', 'w')", f"{module}.py")
    write("debug: 1", FILE)
    assert "No findings" in run(sys.executable, "-m", "numbaconf", "validate", ".").stdout
    assert not os.path.exists("ran")


def test_options_by_module_are_checked_each_on_its_own_line():
    code = """\
        import numbaconf
        numbaconf.override(
            modules={
                "mysim": {"fastmath": ["nnan", "arcp"], "nogil": chosen, **more},
                "mysim.a": {
                    "fastmaths": True,
                    "error_model": "c",
                },
                __name__: {"parallel": False, "paralel": False},
                "mysim.b": None,
                "mysim.c": options,
                "mysim.d": True,
                "my sim": {"debug": True},
                **others,
            }
        )
        numbaconf.override(modules=None)
        numbaconf.override(modules={})
        numbaconf.override(modules=everything)
        """
    write(code, "a.py")
    assert [(each["line"], each["rule"]) for each in findings(".")] == [
        (6, "unknown-key"),
        (7, "invalid-value"),
        (9, "unknown-key"),
        (12, "invalid-value"),
        (13, "unknown-key"),
    ]


def test_the_profile_of_a_model_or_of_get_must_exist():
    write("profiles: {ci: {debug: 1}}")
    code = "import numbaconf\nnumbaconf.reload_config(settings=numbaconf.Settings(_profile=%r))"
    for name, rules in (("ci", []), ("cj", ["unknown-profile"] * 2)):
        write(code % name, "a.py")
        write(f"all:\n\tconfig get opt --profile {name}\n", "Makefile")
        assert rules_in(".") == rules


def test_a_module_is_read_once_for_all_that_import_it_and_again_by_the_next_scan(monkeypatch):
    read, real = [], own_modules.read_bytes
    monkeypatch.setattr(own_modules, "read_bytes", lambda path: read.append(path) or real(path))
    write("", "shared.py")
    for name in ("a.py", "b.py", "tools/c.py"):
        write(LATE % "import shared", name)
    assert (rules_in("."), len(read)) == ([], 1)
    write("import numba", "shared.py")
    assert rules_in(".") == ["late-assignment"] * 3


@pytest.mark.parametrize(
    ("above", "function", "rule"),
    [
        ("from numba import config as c", "def f(): c.DISABLE_JTI = 1", "unknown-attribute"),
        ("from numbaconf import override as o", "@o(opt=9)\ndef f(): pass", "invalid-value"),
        (
            "KEYS = ['NUMBA_OPTT']",
            "def f():\n for k in KEYS: os.environ[k] = v",
            "unknown-variable",
        ),
        ("NUMBA_A = 1", "def f(): os.environ['OMP_WAIT_POLICY'] = 'slow'", "invalid-value"),
    ],
)
def test_a_function_that_never_names_numba_can_still_set_something(above, function, rule):
    write(f"import os\n{above}\n{function}\n", "job.py")
    assert rules_in("job.py") == [rule]
