"""Sets up other systems' Pythons on x86 Linux, for `scripts/test.py --system`.

Each lives in `.systems/`, with the newest Numba and this checkout installed. The interpreters come
from conda-forge and the packages from PyPI.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = "3.11"  # The pip of 3.12 crashes under Wine 8.
_LINKER = "x86_64-w64-mingw32-ld"


class System:
    """A foreign Python, and how to start it."""

    name: str
    programs: tuple[str, ...]  # What must be on the PATH.
    packages: str  # The Debian packages that have them.
    conda_platform: str
    wheel_platform: str
    conda_packages: tuple[str, ...] = ()
    tests: tuple[str, ...] = ("tests",)  # What runs unless the caller names other tests.

    def __init__(self):
        self.folder = ROOT / ".systems" / self.name
        self.base = self.folder / "python"

    def set_up(self, host_python):
        """Install whatever is not there yet."""
        if not all(map(shutil.which, self.programs)):
            sys.exit(f"This needs Debian's {self.packages}, or their like.")
        if not (self.folder / "complete").exists():
            if not shutil.which("micromamba"):
                sys.exit("This needs micromamba, to fetch that system's Python.")
            shutil.rmtree(self.folder, ignore_errors=True)
            create = ["micromamba", "create", "-qy", "-p", self.base, "-c", "conda-forge"]
            create += ["--platform", self.conda_platform, f"python={PYTHON}", "pip"]
            environ = {**os.environ, "CONDA_OVERRIDE_GLIBC": "2.28"}
            subprocess.run([*create, *self.conda_packages], env=environ, check=True)
            self.prepare()
            (self.folder / "complete").touch()

        # Unlike pip, uv weighs a requirement's markers for the system that it installs for.
        subprocess.run([host_python, "-m", "pip", "install", "-q", "uv"], check=True)
        install = [host_python, "-m", "uv", "pip", "install", "-q", "--compile-bytecode"]
        install += ["--python-version", PYTHON, "--python-platform", self.wheel_platform]
        install += [
            "--target",
            self.site_packages,
            "-r",
            ROOT / "pyproject.toml",
            "--extra",
            "test",
        ]
        subprocess.run(install, check=True)
        itself = ["--no-index", "--no-deps", "--no-build-isolation", "-e", "."]
        if self.python("-m", "pip", "install", "-q", *itself):
            sys.exit("numbaconf could not be installed there.")


class Windows(System):
    """Windows' own Python under Wine, in a virtual environment, as most users have it."""

    name = "windows"
    programs = ("wine", _LINKER)
    packages = "wine, wine64 and binutils-mingw-w64-x86-64"
    conda_platform, wheel_platform = "win-64", "windows"

    @property
    def site_packages(self):
        return self.folder / "venv/Lib/site-packages"

    def set_up(self, host_python):
        super().set_up(host_python)
        self.give_dask_a_plain_clock()

    def give_dask_a_plain_clock(self):
        """Have Dask use the clock that it uses from Python 3.13 on.

        Before that, it waits to read one time five times running. Windows' clock is that coarse,
        but Wine's is not, so no cluster would ever start.
        """
        file = self.site_packages / "distributed/metrics.py"
        text = file.read_text().replace("if WINDOWS and sys.version_info < (3, 13):", "if False:")
        file.unlink()  # It may be a hard link into uv's cache.
        file.write_text(text)

    def prepare(self):
        for name in ("lib", "bin"):  # Wine would take them for Lib and Scripts.
            shutil.rmtree(self.base / name, ignore_errors=True)
        for command in (
            ["wineboot", "-i"],
            ["winecfg", "-v", "win10"],
            [self.base / "python.exe", "-m", "venv", _on_drive_z(self.folder / "venv")],
        ):
            if self.wine(*command):
                sys.exit(f"wine {command[0]} failed.")
        self.add_random_numbers()

    def add_random_numbers(self):
        """Give Wine 8 the one function that it lacks for Rust's libraries, such as pydantic's."""
        library = self.folder / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
        if not library.exists():
            exports = self.folder / "random.def"
            exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
            subprocess.run([_LINKER, "--shared", "-e", "0", "-o", library, exports], check=True)

    def python(self, *arguments):
        """Run that Python in the checkout, and return its exit status."""
        return self.wine(self.folder / "venv/Scripts/python.exe", *arguments)

    def wine(self, *command, cwd=ROOT):
        path = [self.folder / "venv/Scripts", self.base, self.base / "Library/bin"]
        environ = {
            **os.environ,
            "PYTHONDONTWRITEBYTECODE": "",  # Each start would compile the standard library.
            "WINEPREFIX": str(self.folder / "prefix"),
            "WINEPATH": ";".join(map(_on_drive_z, path)),
            "WINEDEBUG": "-all",
            # No .NET, browser or crash dialog, and Microsoft's C and OpenMP before Wine's.
            # No mount manager either: each `stat` would ask it, which makes a start far slower.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,mountmgr.sys=;ucrtbase,vcomp140=n,b",
        }
        # Python starts under Wine only if all three of its streams are pipes.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["wine", *command], cwd=cwd, env=environ, **pipes) as process:
            process.stdin.close()
            while output := process.stdout.read1():
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
        return process.returncode


class Arm(System):
    """Arm Linux under qemu, where a compile takes half a minute, so only a part is run."""

    name = "arm"
    programs, packages = ("qemu-aarch64-static",), "qemu-user-static"
    conda_platform, wheel_platform = "linux-aarch64", "aarch64-manylinux_2_28"
    conda_packages = ("sysroot_linux-aarch64>=2.28", "libstdcxx", "libgomp")
    # The settings and their defaults, LLVM's names for CPUs, the probes, a crash, a lock, and a
    # program that is compiled, stored and loaded again.
    tests = (
        "tests/checks/test_values.py",
        "tests/config/test_settings.py",
        "tests/config/test_sources.py",
        "tests/schema/test_against_numba.py::test_the_defaults_are_numbas",
        "tests/machine/test_launchers.py",
        "tests/tracing/test_crashes.py::test_each_signal_has_its_next_step",
        "tests/tracing/test_crashes.py::test_a_crash_in_a_file_whose_name_is_not_ascii",
        "tests/cli/test_doctor.py::test_a_described_machine",
        "tests/cli/test_doctor.py::test_paths_are_tried_on_the_machine_itself",
        "tests/cli/test_doctor_libraries.py",
        "tests/cache/test_store.py::test_max_size_drops_the_least_recently_used",
        "tests/cache/test_locks.py::test_a_waiter_goes_on_when_the_holder_is_done",
        "tests/cache/test_production.py::test_compilations_and_the_log",
    )

    @property
    def site_packages(self):
        return self.base / f"lib/python{PYTHON}/site-packages"

    def prepare(self):
        """Make `python` a script that starts qemu, so that `sys.executable` starts children too."""
        qemu = ["qemu-aarch64-static", "-cpu", "neoverse-n1"]
        qemu += ["-L", str(self.base / "aarch64-conda-linux-gnu/sysroot")]
        real = shlex.quote(str(self.base / f"bin/python{PYTHON}"))
        libraries = shlex.quote(str(self.base / "lib"))
        script = self.base / "bin/python"
        script.unlink()
        script.write_text(
            "#!/bin/sh\n"
            f'exec {shlex.join(qemu)} -E LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"'
            f'{libraries} -0 "$0" {real} "$@"\n'
        )
        script.chmod(0o755)

    def python(self, *arguments):
        """Run that Python in the checkout, and return its exit status."""
        return subprocess.run([self.base / "bin/python", *arguments], cwd=ROOT).returncode


def _on_drive_z(path):
    return "Z:" + str(path).replace("/", "\\")


SYSTEMS = {each.name: each for each in (Windows, Arm)}
