"""Sets up an environment and runs the tests against real releases of Numba.

python3 scripts/test.py                  the newest Numba, the oldest, and numba-cuda
python3 scripts/test.py --quick          only the tests that start no process; installs nothing
python3 scripts/test.py --coverage       also report branch coverage
python3 scripts/test.py --releases all   every release
python3 scripts/test.py --releases none  only the newest
python3 scripts/test.py --lowest         with the oldest dependencies that pyproject.toml allows
python3 scripts/test.py --launchers      also under real servers, MPI and Slurm
python3 scripts/test.py --spark          also on a local Spark cluster; fetches Java if need be
python3 scripts/test.py --kernels        also with the real CUDA toolkit, and numba-cuda-mlir
python3 scripts/test.py --libraries      also with real PyTorch, JAX and CuPy
python3 scripts/test.py --s3             also with a real S3 server, from conda-forge
python3 scripts/test.py --system windows the newest Numba on Windows' Python, under Wine
python3 scripts/test.py --system arm     a part of the tests on Arm Linux, under qemu
Other arguments go to pytest.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from s3_server import s3_server
from systems import SYSTEMS

ROOT = Path(__file__).resolve().parents[1]
RELEASES = {
    "none": [],
    "main": ["0.57", "cuda"],
    "all": [*(f"0.{minor}" for minor in range(57, 69)), "cuda"],
}
# The first release of Numba with wheels for each Python.
OLDEST = {(3, 11): "0.57", (3, 12): "0.59", (3, 13): "0.61"}.get(sys.version_info[:2], "0.63")


def python_in(environment):
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def site_packages(environment):
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    return Path(subprocess.check_output([python_in(environment), "-c", code], text=True).strip())


def install(main, environment, *packages):
    """Install with the main environment's pip, and compile all but the packages' own tests."""
    pip = [python_in(main), "-m", "pip", "--python", python_in(environment)]
    subprocess.run([*pip, "install", "-q", "--no-compile", *packages], check=True)
    unused = r"[/\\](tests|debugpy|jedi)[/\\]"
    compile_all = ["-m", "compileall", "-qq", "-j0", "-x", unused, site_packages(environment)]
    subprocess.run([python_in(environment), *compile_all])  # Some ship files for other Pythons.


def install_release(name, main, packages=None):
    """An environment with only that Numba, which borrows everything else from the main one."""
    environment = ROOT / ".releases" / f"{name}-py{sys.version_info.minor}"
    if not (environment / "complete").exists():
        venv.create(environment, clear=True, symlinks=os.name != "nt")
        wanted = ["numba", "numba-cuda"] if name == "cuda" else [f"numba=={name}.*"]
        install(main, environment, *(packages or wanted))
        (environment / "complete").touch()
    hook = (ROOT / "src/numbaconf.pth").read_text()
    borrowed = f"{ROOT / 'src'}\n{site_packages(main)}\n{hook}"
    (site_packages(environment) / "borrowed.pth").write_text(borrowed)
    return f"{name}={python_in(environment)}"


def install_alone(name, main, packages):
    """An environment with these packages and numbaconf. It borrows nothing, so it has no Numba."""
    environment = ROOT / ".releases" / f"{name}-py{sys.version_info.minor}"
    venv.create(environment, symlinks=os.name != "nt")
    install(main, environment, *packages, "pytest", "-e", ROOT)
    return str(python_in(environment))


def java_for_spark():
    """Return the variable that leads Spark to a Java, which is fetched if the system has none."""
    if os.environ.get("JAVA_HOME") or shutil.which("java"):
        return {}
    if not (prefix := ROOT / ".systems/java").exists():
        if not shutil.which("micromamba"):
            sys.exit("This needs Java 17 or later, or micromamba to fetch it.")
        create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "openjdk=17"]
        subprocess.run(create, check=True)
    return {"JAVA_HOME": str(prefix / "lib/jvm")}


def lowest_pins(environment):
    """Return pip's options that hold each dependency at its lower bound in pyproject.toml."""
    bounds = dict(re.findall(r'"([\w-]+)>=([\d.]+)', (ROOT / "pyproject.toml").read_text()))
    del bounds["llvmlite"]  # Numba chooses it. The oldest Numba brings our lower bound.
    pins = environment / "pins.txt"
    pins.write_text("".join(f"{name}=={version}\n" for name, version in bounds.items()))
    return ["--constraint", pins]


def run_tests(python, arguments, environ, reports_coverage):
    status = subprocess.run([python, *arguments], cwd=ROOT, env=environ).returncode
    for step in (["combine", "-q"], ["report"]) if reports_coverage else ():
        subprocess.run([python, "-m", "coverage", *step], cwd=ROOT, check=True)
    return status


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--releases", choices=RELEASES, default="main")
    parser.add_argument("--quick", action="store_true", help="only tests that start no process")
    parser.add_argument("--coverage", action="store_true", help="also report branch coverage")
    parser.add_argument("--triton", action="store_true", help="also install Triton, which is large")
    parser.add_argument("--launchers", action="store_true", help="also run real launchers")
    parser.add_argument("--spark", action="store_true", help="also install PySpark, which is large")
    parser.add_argument("--thorough", action="store_true", help="also run the slower tests")
    parser.add_argument("--kernels", action="store_true", help="also install CUDA, which is large")
    parser.add_argument("--pre", action="store_true", help="upgrade to Numba's pre-release, if any")
    parser.add_argument("--lowest", action="store_true", help="use the oldest dependencies")
    parser.add_argument("--libraries", action="store_true", help="also PyTorch, JAX and CuPy")
    parser.add_argument("--s3", action="store_true", help="also start an S3 server on loopback")
    parser.add_argument("--system", choices=SYSTEMS, help="emulate this system, on x86 Linux")
    options, pytest_arguments = parser.parse_known_args()
    if options.launchers:
        os.environ["TEST_LAUNCHERS"] = "1"
    if options.quick:
        os.environ["TEST_QUICK"], options.releases = "1", "none"
    if options.thorough:
        os.environ["TEST_THOROUGH"] = "1"
    pytest = ["-m", "pytest", "-q", "-n", "auto", "--dist", "worksteal", *pytest_arguments]

    environment = ROOT / (".releases/lowest" if options.lowest else ".venv")
    if not python_in(environment).exists():
        venv.create(environment, with_pip=True, symlinks=os.name != "nt")
    python = python_in(environment)
    if options.coverage:
        pytest = ["-m", "coverage", "run", *pytest]
    if options.quick and (site_packages(environment) / "pytest").exists():
        sys.exit(run_tests(python, pytest, os.environ, options.coverage))
    if options.system:
        system = SYSTEMS[options.system]()
        system.set_up(python)
        names_tests = any(each.startswith("tests") for each in pytest_arguments)
        sys.exit(system.python(*pytest, *(() if names_tests else system.tests)))

    extras = "test" + ",test-triton" * options.triton + ",test-launchers" * options.launchers
    extras += ",test-types" * options.thorough
    extras += ",s3" * options.s3 + ",test-spark" * options.spark
    names = [name for name in RELEASES[options.releases] if name >= OLDEST]
    if left_out := sorted({*RELEASES[options.releases]} - {*names}):
        print(f"Numba {', '.join(left_out)} cannot run on this Python, and will not be tested.")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pythons = pool.map(lambda name: install_release(name, environment), names)
        pins = lowest_pins(environment) if options.lowest else []
        install(environment, environment, *pins, "-e", f"{ROOT}[{extras}]")
    if options.pre:
        os.environ["TEST_ANY_RELEASE"] = "1"
        upgrade = ["--pre", "--upgrade", "--only-binary", ":all:", "numba", "llvmlite"]
        install(environment, environment, *upgrade)
    subprocess.run([python, "-m", "compileall", "-q", ROOT / "src"], check=True)

    environ = {**os.environ, "TEST_NUMBA_PYTHONS": os.pathsep.join(pythons)}
    if options.spark:
        environ |= {"TEST_SPARK": "1", **java_for_spark()}
    if options.kernels:
        toolkit = install_release("toolkit", environment, ["numba-cuda[cu12]"])
        environ["TEST_KERNEL_PYTHON"] = toolkit.partition("=")[2]
        environ["TEST_MLIR_PYTHON"] = install_alone("mlir", environment, ["numba-cuda-mlir[cu12]"])
    if options.libraries:
        libraries = install_alone("libraries", environment, ["torch", "jax", "cupy-cuda12x"])
        environ["TEST_CUDA_LIBRARIES_PYTHON"] = libraries
    with s3_server() if options.s3 else nullcontext({}) as variables:
        sys.exit(run_tests(python, pytest, environ | variables, options.coverage))


if __name__ == "__main__":
    main()
