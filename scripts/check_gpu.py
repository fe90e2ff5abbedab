"""Checks numbaconf on a real NVIDIA GPU, offline, in under five minutes.

python3 scripts/check_gpu.py --pack 3.12   where there is a network: fetch wheels for that Python
python3 scripts/check_gpu.py               on the GPU's machine: run the checks

It installs nothing for good. The checks use this checkout, the packages of the Python that runs it,
and a temporary copy of those wheels in .gpu-wheels that this Python lacks or has another of. The
exit status is 0 if every check passed, 1 if one failed, and 2 if they could not be run.

--pack fetches numbaconf's dependencies, numba-cuda 0.30 and NumPy 2.4, about 22 MiB. Take
.gpu-wheels along with the clone. The machine's Python must have pip, Numba, cuda-core and a CUDA
toolkit. If it has only pip, add --toolkit when you pack.

- The probe: each GPU's name, UUID, capability and memory, and the driver, against nvidia-smi.
- Visible devices: a dozen forms of CUDA_VISIBLE_DEVICES, against the driver's list.
- Hidden GPUs: what Numba, cuda-bindings, PyTorch, CuPy and JAX see under visible_devices: [].
- Kernels: a launch after a compile, a load, an edit, a changed link, mode: off and cache clear.
- numbaconf.testing: its skips with the real capability, and a launch on a ForeignArray.
- doctor finds the GPUs and no error, and trace tells of a fork after CUDA has started.

A check of PyTorch, CuPy, JAX or numba-cuda-mlir is skipped if that is not installed.
"""

import argparse
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNELS = "numba-cuda==0.30.*"  # The release whose kernels are cached.
NUMPY = (2, 5)  # That release cannot compile with this NumPy, which has no row_stack.
GLIBC = (34, 28, 27, 26, 24, 17)  # pip matches a wheel's tag exactly.


def pack(wheels, python, toolkit, processor):
    """Fetch what numbaconf needs. Without `toolkit`, the machine brings Numba and CUDA itself."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = [each.partition(";")[0] for each in project["dependencies"]]
    needs = [each for each in needs if not each.startswith(("llvmlite", "tree-sitter"))]
    needs.append("numpy<{}.{}".format(*NUMPY))
    tags = [*(f"manylinux_2_{minor}" for minor in GLIBC), "manylinux2014", "manylinux2010"]
    download = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:", "-d", wheels]
    download += ["--python-version", python, *(f"--platform={tag}_{processor}" for tag in tags)]
    for old in wheels.glob("*.whl"):  # Two releases of one package could not be installed.
        old.unlink()
    if toolkit:
        subprocess.run([*download, *needs, KERNELS.replace("==", f"[{toolkit}]==")], check=True)
    else:
        subprocess.run([*download, *needs], check=True)
        subprocess.run([*download, "--no-deps", KERNELS], check=True)
    size = sum(each.stat().st_size for each in wheels.glob("*.whl"))
    print(f"Take the checkout to the GPU's machine, with {wheels} ({size / 2**20:.0f} MiB).")


def is_needed(wheel):
    """Whether to use a wheel: the package is missing, or its release matters."""
    name = wheel.name.partition("-")[0]
    if re.match(r"numba_cuda$|pydantic|typing_|click$|python_dotenv$", name):
        return True
    try:
        release = metadata.version(name)
    except metadata.PackageNotFoundError:
        return True
    return name == "numpy" and tuple(map(int, release.split(".")[:2])) >= NUMPY


def add_packages(prefix, wheels):
    """Install the wheels under a prefix, and return a PYTHONPATH with them and this checkout."""
    packages = Path(site.getsitepackages([prefix])[0])
    packages.mkdir(parents=True)
    if needed := [each for each in wheels.glob("*.whl") if is_needed(each)]:
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps"]
        subprocess.run([*install, "--no-cache-dir", "--target", packages, *needed], check=True)
    shutil.copy(ROOT / "src/numbaconf.pth", packages)
    # Python runs no .pth file on the PYTHONPATH, and NVIDIA's wheels are sought only in prefixes.
    start = f"import site\nsite.addsitedir({str(packages)!r})\nsite.PREFIXES.append({prefix!r})\n"
    (packages / "sitecustomize.py").write_text(start)
    paths = packages, ROOT / "src", *filter(None, [os.environ.get("PYTHONPATH")])
    return os.pathsep.join(map(str, paths))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--pack", metavar="PYTHON", help="fetch wheels for this release of Python")
    parser.add_argument("--toolkit", choices=["cu12", "cu13"], help="also pack Numba and CUDA")
    parser.add_argument("--processor", choices=["x86_64", "aarch64"], default="x86_64")
    parser.add_argument("--wheels", type=Path, default=ROOT / ".gpu-wheels", metavar="FOLDER")
    parser.add_argument("only", nargs="*", help="run only the checks with one of these words")
    options = parser.parse_args()
    if options.pack:
        return pack(options.wheels, options.pack, options.toolkit, options.processor)
    if sys.platform != "linux" or not shutil.which("nvidia-smi"):
        parser.exit(2, "This needs Linux and an NVIDIA GPU, but nvidia-smi is not on the PATH.\n")
    with tempfile.TemporaryDirectory() as folder:
        # Neither the user's configuration nor their cache may be read or changed.
        environ = {name: text for name, text in os.environ.items() if not name.startswith("NUMBA")}
        environ |= dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CACHE_HOME"), folder)
        environ["PYTHONPATH"] = add_packages(folder, options.wheels)
        command = [sys.executable, Path(__file__).with_name("gpu_checks.py"), *options.only]
        return subprocess.run(command, cwd=folder, env=environ).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError:
        print("pip failed; see its message above.", file=sys.stderr)
        sys.exit(2)
