"""A project's file is found from wherever its programs are started."""

import os
import sys

import pytest
from support import FILE, run, thorough, write

from numbaconf.config.sources import Sources
from numbaconf.loaders.locations import script_folder

# Importing a CUDA library applies the file as importing Numba does, and this one takes no time.
SHOW = "import os, cupy; print(os.environ.get('NUMBA_OPT'))"


@pytest.fixture(autouse=True)
def folders(monkeypatch):
    library = write("", "libraries/cupy.py").resolve().parent
    monkeypatch.setenv("PYTHONPATH", str(library), prepend=os.pathsep)
    write("activate: true\nopt: '1'", f"app/{FILE}")
    write("", "app/pyproject.toml")
    write(SHOW, "app/jobs/run.py")
    os.mkdir("scratch")


def output(*arguments, cwd="scratch", **environ):
    done = run(sys.executable, *arguments, cwd=cwd, env=os.environ | environ)
    assert done.stderr == ""
    return done.stdout.split()


def test_the_scripts_folder_is_searched_if_the_working_directory_has_no_file():
    assert output("../app/jobs/run.py") == ["1"]
    assert output("-m", "cProfile", "-o", "profile", "../app/jobs/run.py") == ["1"]
    assert output("-c", SHOW) == ["None"]
    write("activate: true\nopt: '2'", f"scratch/{FILE}")
    assert output("../app/jobs/run.py") == ["2"]


def test_a_module_whose_package_does_the_importing():
    write(SHOW, "app/jobs/__init__.py")
    path = os.path.abspath("app") + os.pathsep + os.environ["PYTHONPATH"]
    assert output("-m", "jobs.run", PYTHONPATH=path) == ["1", "1"]


def test_outside_a_repository_the_search_ends_at_the_nearest_pyproject():
    assert output("-c", SHOW, cwd="app/jobs") == ["1"]
    write("", "app/jobs/pyproject.toml")
    assert output("-c", SHOW, cwd="app/jobs") == ["None"]
    os.mkdir("app/.git")
    assert output("-c", SHOW, cwd="app/jobs") == ["1"]


@pytest.mark.parametrize("folder", ["app/.venv/bin", "app/.venv/lib/site-packages/tool"])
def test_an_installed_program_does_not_belong_to_the_project_around_it(monkeypatch, folder):
    monkeypatch.setitem(
        vars(sys.modules["__main__"]), "__file__", str(write("", f"{folder}/tool.py"))
    )
    monkeypatch.setattr(sys, "argv", [""])
    monkeypatch.setattr(sys, "executable", os.path.abspath("app/.venv/bin/python"))
    assert (script_folder(), Sources.gather({}).project_file) == ("", None)


def test_children_get_the_file_that_the_scripts_folder_gave():
    script = f"""
        import multiprocessing, subprocess, sys

        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=exec, args=[{SHOW!r}])
            worker.start()  # Before this process has applied anything.
            worker.join()
            import cupy
            subprocess.run([sys.executable, "-c", {SHOW!r}])
    """
    write(script, "app/parent.py")
    assert output("../app/parent.py") == ["1", "1"]


def trace(*arguments, cwd):
    command = ["-m", "numbaconf", "trace", sys.executable, *arguments]
    return run(sys.executable, *command, cwd=cwd).stderr


@thorough
def test_trace_judges_by_the_scripts_file():
    write("import os, numba\nos.environ['NUMBA_OPT'] = '2'", "app/run.py")
    assert "over 1 from project file" in trace("../app/run.py", cwd="scratch")


@thorough
def test_trace_advises_no_line_that_the_file_has():
    write("activate: true\ncache: {mode: all}", f"app/{FILE}")
    code = "import os; os.chdir('../scratch'); import numba, numpy\n"
    code += "numba.njit(lambda values: numpy.sort(values))(numpy.ones(2))"
    report = trace("-c", code, cwd="app")
    assert "set NUMBACONF_FILE" in report
    assert "activate: true" not in report
    assert "mode: all" not in report
