"""The examples, the docs and the wheel."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import import_module
from pathlib import Path

import pytest
from generate_docs import PAGES
from support import FILE, ROOT, config, eventually, findings, needs_links, needs_sh, run, write

EXAMPLES = ROOT / "examples"


def test_the_sound_and_faulty_examples(monkeypatch):
    assert findings(EXAMPLES / "sound") == []
    assert [each["line"] for each in findings(EXAMPLES / "faulty")] == [2, 3, 4, 5, 6, 7]
    monkeypatch.chdir(ROOT)
    shown = re.search(r"```\n(error\[.*?)```", Path("README.md").read_text(), re.DOTALL)[1]
    report = config("validate", "--numba", "0.68", "examples/faulty").stdout
    assert shown in report.replace(os.sep, "/")


def test_the_application_starts_checking_bounds():
    done = run(sys.executable, EXAMPLES / "application.py")
    first, change, last = done.stdout.splitlines()
    assert (first, done.stderr) == ("read past the end: 2", "")
    assert change.startswith("NUMBA_BOUNDSCHECK: false -> true")
    assert last.startswith("IndexError")


def test_the_service_reconfigures_itself():
    command = [sys.executable, EXAMPLES / "service.py"]
    with (
        open("log", "w") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        ) as service,
    ):

        def ask():
            print(2, file=service.stdin, flush=True)
            return service.stdout.readline()

        assert ask() == "2\n"
        config("set", "boundscheck", "1")
        eventually(lambda: "reconfigured" in Path("log").read_text())
        assert ask().startswith("refused")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_generated_pages_are_up_to_date(path):
    assert path.read_text(encoding="utf-8") == PAGES[path]()


def test_every_configuration_in_the_docs_is_sound():
    pages = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    blocks = re.findall(rf"```yaml\n(# {FILE}\n.*?)```", pages, re.DOTALL)
    assert blocks
    for block in blocks:
        assert findings(write(block)) == []


@needs_sh
def test_the_commands_of_getting_started_run():
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/getting-started.md").read_text(), re.S)
    for language, text in blocks:
        if language in ("python", "yaml"):
            write(text, text.split()[1])
    script = "".join(text for language, text in blocks if language == "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = run("sh", "-ec", script, env=os.environ | {"PATH": path}).stdout
    [shown] = (text for language, text in blocks if language == "text")
    for expected in ("99\n", shown, "profile ci", "1 passed", "No findings"):
        assert expected in output


def test_the_notebook_of_the_guide_catches_the_read():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/reloading.md").read_text(), re.S)[1]
    stderr = run(sys.executable, write(code, "cells.py"), check=False).stderr
    assert f'cells.py", line {len(code.splitlines())}' in stderr
    assert stderr.endswith("IndexError: index is out of bounds\n")


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\(([\w/.-]*\.md)?(?:#([\w-]+))?\)", page.read_text()):
            text = (page.parent / (name or page.name)).read_text().lower()
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page.name, name, anchor)


@pytest.mark.parametrize("module", ["", ".machine", ".testing", ".dask", ".kernels"])
def test_every_public_name_is_documented(module):
    pages = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    package = import_module(f"numbaconf{module}")
    for name in package.__all__:
        assert getattr(package, name)
        assert re.search(rf"[`.]{name}\b", pages), name


@pytest.mark.parametrize("name", ["Change", "Compilation", "Finding", "Origin"])
def test_every_field_of_a_record_is_documented(name):
    row = re.search(rf"^\| `{name}` .*", (ROOT / "docs/api.md").read_text(), re.MULTILINE)[0]
    fields = getattr(import_module("numbaconf"), name).__annotations__.keys() - {"edit"}
    assert {each for each in fields if f"`{each}`" not in row} == set()


def test_the_readme_lists_every_page():
    listed = (ROOT / "README.md").read_text().partition("## Documentation")[2]
    assert [each.name for each in ROOT.glob("docs/*.md") if f"/{each.name})" not in listed] == []


@needs_links
@pytest.mark.parametrize("how", ["wheel", "git URL", "editable"])
def test_an_installation_brings_the_hook_and_takes_it_away(project, how):
    shutil.copytree(ROOT / "src", "source/src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    venv.create("empty", symlinks=True)
    # Lend it our dependencies, but neither Numba nor the checkout.
    [packages] = project.glob("empty/lib/*/site-packages")
    ours = Path(sysconfig.get_path("purelib"))
    for each in ours.iterdir():
        if "numba" not in each.name and each.suffix != ".pth":
            (packages / each.name).symlink_to(each)

    if how == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source")
        what = list(project.glob("*.whl"))
    elif how == "git URL":
        git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run(*git, *command)
        what = [f"git+{(project / 'source').as_uri()}"]
    else:
        what = ["-e", "source"]
    pip = ["empty/bin/python", "-m", "pip"]
    run(*pip, "install", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", *what)

    assert not list(packages.glob("numbaconf*.start"))  # It would slow every start of Python 3.15.
    write("opt: 2\nactivate: true")
    if how == "wheel":
        assert (packages / "numbaconf/py.typed").exists()
        assert "Numba 0.68 ignores" in run("empty/bin/config", "validate", check=False).stdout
        assert (
            "not installed beside Numba" in run("empty/bin/numbaconf", "doctor", check=False).stdout
        )
        code = "import numbaconf.machine as m; assert m.get_device_limits('Tesla T4')"
        run("empty/bin/python", "-c", code)

    for each in (ours / "numba", *ours.glob("numba-*.dist-info")):
        (packages / each.name).symlink_to(each)
    level = ["empty/bin/python", "-c", "import numba; print(+numba.config.OPT)"]
    assert run(*level).stdout == "2\n"
    run(*pip, "uninstall", "-y", "numbaconf")
    assert (run(*level).stdout, list(packages.glob("*.pth"))) == ("3\n", [])
