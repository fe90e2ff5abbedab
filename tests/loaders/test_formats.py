"""Each format yields the settings in it, with their lines, and nothing else."""

import json

import pytest
from support import config, findings, write


def found_in(name, text):
    write(text, name)
    return [(each["line"], each["rule"]) for each in findings(".")]


def marked(text):
    """The lines that end in `# <rule>` are the ones with a finding."""
    lines = enumerate(text.splitlines(), start=1)
    return [(number, line.rpartition("# <")[2][:-1]) for number, line in lines if "# <" in line]


SHELL = """\
#!/bin/bash
#SBATCH --export=ALL,NUMBA_OPT=9,X=1 # <invalid-value>
# export NUMBA_OPT=9
NUMBA_VERSION=0.61 NUMBA_MINE=é
echo "export NUMBA_OPT=9" env NUMBA_OPT=9
cat <<EOF
export NUMBA_OPT=9
EOF
export A=1 NUMBA_DISABLE_JIT="true" # <misread-value>
export NUMBA_NUM_THREADS=$SLURM_CPUS_PER_TASK NUMBA_CACHE_DIR=~/cache
export NUMBA_NUM_THREAD=$(nproc) # <unknown-variable>
X=1 NUMBA_DISABLE_CACHE=1 python job.py # <unknown-variable>
if true; then
  srun env -i A=1 \\
    NUMBA_THREADING_LAYER=openmp python job.py # <invalid-value>
fi
docker run -e NUMBA_OPT=9 image # <invalid-value>
grep -e NUMBA_OPT=9 log
docker build --build-arg NUMBA_OPT=9 .
declare -x CUDA_VISIBLE_DEVICES=all # <invalid-value>
NUMBA_DEBUG=maybe # <invalid-value>
export NUMBA_DEBUG
set -a
NUMBA_FASTMATH=1 # <unknown-variable>
set +a
NUMBA_PARALLEL=1 OTHER=2
ls; set -e -a; . ./.env; set +a
NUMBA_PLAIN=1; NUMBA_NOGIL=1; export NUMBA_NOGIL # <unknown-variable>
singularity exec --env NUMBA_NUM_THREADS=4,NUMBA_OPT=9 a.sif job # <invalid-value>
sbatch --export CUDA_VISIBLE_DEVICES=0,NUMBA_OPT=9 job # <invalid-value>
sudo -u app NUMBA_OPT=9 job # <invalid-value>
mpirun -x NUMBA_OPT=9 job # <invalid-value>
xargs -I{} env CUDA_VISIBLE_DEVICES={} NUMBA_OPT=@OPT@ job
echo "NUMBA_DISABLE_JIT=true" >> "$GITHUB_ENV" # <misread-value>
export NUMBA_BACKEND=fast; run "$NUMBA_BACKEND"
export NUMBA_LOG_LEVEL=1 # numbaconf: ignore[no-effect, unknown-variable]
"""
WORKFLOW = """\
env:
  NUMBA_OPT: 2
  NUMBA_DISABLE_JIT: true # <misread-value>
  NUMBA_NUM_THREADS: ${{ matrix.threads }}
jobs:
  test:
    strategy: {matrix: {env: [NUMBA_PICK=1]}}
    steps:
      - name: NUMBA_OPT=9 is wrong
        run: |  # NUMBA_OPT matters
          # NUMBA_OPT=9 here too
          pip install numba==${{ matrix.numba }}
          NUMBA_OPT=9 pytest # <invalid-value>
        env: {NUMBA_CACHE: "${{ runner.temp }}"} # <unknown-variable>
"""
GITLAB = """\
.base: &base
  variables:
    NUMBA_OPT: {value: "9", description: x} # <invalid-value>
test:
  <<: *base
  script:
    - !reference [.setup, script]
    - export NUMBA_DEBUG=yes # <misread-value>
"""
COMPOSE = """\
services:
  a:
    environment:
      - NUMBA_CACHE_DIR
      - NUMBA_OPT=${LEVEL:-2}
      - "NUMBA_NUM_THREADS=0" # <invalid-value>
  b:
    build: {args: {NUMBA_TAG: x}}
    environment:
      NUMBA_CACHE_DIR: ~/c # <misread-value>
"""
KUBERNETES = """\
apiVersion: v1
spec:
  containers:
    - env:
        - name: NUMBA_NUM_THREADS
          valueFrom: {resourceFieldRef: {resource: limits.cpu}}
        - name: CUDA_VISIBLE_DEVICES
          value: all # <invalid-value>
---
apiVersion: v1
kind: ConfigMap
data:
  NUMBA_DISABLE_CACHING: "1" # <unknown-variable>
"""
CONDA = """\
dependencies: [numba]
variables:
  NUMBA_THREADING_LAYER: openmp # <invalid-value>
"""
TOX = """\
[testenv]
passenv = NUMBA_WHATEVER NUMBA_DISABLE_JIT HOME
setenv =
    # NUMBA_OPT = 9
    NUMBA_CACHE_DIR = {envtmpdir}
    NUMBA_NUM_THREADS = 2; sys_platform == "linux"
    py311,cov: NUMBA_DISABLE_JIT = True # <misread-value>
[pytest]
env =
    D:NUMBA_OPT=9 # <invalid-value>
"""
PYPROJECT = """\
[tool.tox.env_run_base]
set_env = {NUMBA_OPT = "2"}
[tool.tox.env.lint.set_env]
NUMBA_OPT = "9" # <invalid-value>
[tool.pytest_env]
NUMBA_NUM_THREADS = {value = 2}
NUMBA_DISABLE_JIT = true # <misread-value>
[tool.pytest.ini_options]
env = ["NUMBA_FASTMATH=1"] # <unknown-variable>
[tool.other]
NUMBA_THING = 1
"""
DOTENV = """\
# NUMBA_OPT=9
OTHER='two
NUMBA_OPT=9'

export NUMBA_BOUNDSCHECK = "on" # <misread-value>
NUMBA_NUM_THREADS=${CPUS}
NUMBA_DEBUG 1 # <invalid-syntax>
NUMBA_OPT=<a level>
"""
PYTHON = """\
import os as system
from os import environ
open("ran", "w")
NUMBA_AVAILABLE = True
'''environ["NUMBA_OPT"] = "9"'''
system.environ["NUMBA_NUM_THREADS"] = str(2)
environ.setdefault("NUMBA_DISABLE_JIT", "True") # <misread-value>
environ.update({"NUMBA_CACHE": "é"}, NUMBA_OPT="2") # <unknown-variable>
if False:
    import numba
environ["NUMBA_NUM_THREADS"] = "2"
import numba as nb
from numba import config
environ["NUMBA_NUM_THREADS"] = "2" # <late-assignment>
environ["NUMBA_BOUNDSCHECK"] = "1"
config.DISABLE_JIT = 1
config.NUMBA_NUM_THREADS = 2
config.NUMBA_DISABLE_JIT = 1 # <unknown-attribute>
nb.core.config.FASTMATH = True # <unknown-attribute>
def elsewhere(config):
    config.ANYTHING = 1
    environ["NUMBA_NUM_THREADS"] = "2"
alias = environ
alias[
    "NUMBA_FASTMATH" # <unknown-variable>
] = "1"
for config in []:
    config.rate = 1
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    {
        "job.sbatch": SHELL,
        "bin/job": SHELL,
        "bin/job.unusual": SHELL,
        ".github/workflows/ci.yml": WORKFLOW,
        ".gitlab-ci.yml": GITLAB,
        "compose.yaml": COMPOSE,
        "deploy/pod.yaml": KUBERNETES,
        "environment.yml": CONDA,
        "tox.ini": TOX,
        "pyproject.toml": PYPROJECT,
        ".env.example": DOTENV,
        "module.py": PYTHON,
    }.items(),
    ids=lambda value: value if len(value) < 30 else "",
)
def test_format(name, text, newline, project):
    assert found_in(
        name,
        text.replace("\n", newline).encode(
            "utf-8-sig" if "\r" in newline and "bin" not in name else "utf-8"
        ),
    ) == marked(text)
    assert not (project / "ran").exists()


def test_dockerfile():
    text = """\
        FROM python
        ARG NUMBA_THING=1
        ENV NUMBA_THREADING_LAYER_PRIORITY omp tbb workqueue
        ENV NUMBA_DISABLE_CACHE 1
        env A="b c" \\
            # NUMBA_OPT=9
            NUMBA_OPT=9 CUDA_HOME=$CUDA_HOME:/x \\
            NUMBA_CACHE_DIR=~/c
        RUN true && \\
            NUMBA_DEBUG=on python -c 1
        # numbaconf: ignore[unknown-variable]
        ENV NUMBA_FASTMATH=1
        RUN cat <<EOF >Dockerfile.inner
        ENV NUMBA_OPT=9
        EOF
        RUN <<'END'
        export NUMBA_OPT=9
        END
    """
    expected = [
        (4, "unknown-variable"),
        (7, "invalid-value"),
        (8, "misread-value"),
        (10, "misread-value"),
        (17, "invalid-value"),
    ]
    assert found_in("Dockerfile.gpu", text) == expected


def test_notebook():
    cells = [
        ("markdown", "%env NUMBA_OPT=9"),
        ("code", "!echo NUMBA_DISABLE_JIT\nlen?\n%env NUMBA_DISABLE_JIT true\nimport numba"),
        ("code", "this is not Python NUMBA_OPT=9"),
        ("code", "%%time\n%env NUMBA_NUM_THREADS=2"),
        ("code", "%%writefile a.py\nos.environ['NUMBA_NUM_THREADS'] = '2'"),
        ("code", "%%bash\nexport NUMBA_OPT=7"),
    ]
    notebook = {
        "cells": [{"cell_type": kind, "source": code.splitlines(True)} for kind, code in cells]
    }
    lines = json.dumps(notebook, indent=1).splitlines()
    found = [
        (lines[line - 1].strip(' ",'), rule) for line, rule in found_in("a.ipynb", "\n".join(lines))
    ]
    assert found == [
        ("%env NUMBA_DISABLE_JIT true\\n", "misread-value"),
        ("%env NUMBA_NUM_THREADS=2", "late-assignment"),
        ("export NUMBA_OPT=7", "invalid-value"),
    ]


@pytest.mark.parametrize(
    "rest",
    [
        'os.environ["NUMBA_NUM_THREADS"] = "1"; subprocess.run(["job"])',
        'os.environ["NUMBA_DISABLE_JIT"] = "1"; numba.config.reload_config()',
    ],
)
def test_a_late_assignment_that_may_be_deliberate_is_left_alone(rest):
    assert found_in("a.py", f"import os, numba\n{rest}") == []


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (".env", b"#\xe9\r\nNUMBA_DEBUG='on' # x\r\n", b"#\xe9\r\nNUMBA_DEBUG=1 # x\r\n"),
        ("a.sh", b"#\xc3\xa9\nNUMBA_DEBUG=yes run", b"#\xc3\xa9\nNUMBA_DEBUG=1 run"),
        (
            "b.yml",
            b"services:\n environment: ['NUMBA_DEBUG=on']",
            b"services:\n environment: ['NUMBA_DEBUG=1']",
        ),
        ("a.yml", b"jobs:\n env: {NUMBA_DEBUG: true}", b'jobs:\n env: {NUMBA_DEBUG: "1"}'),
    ],
)
def test_a_fix_keeps_every_other_byte(name, before, after):
    file = write(before, name)
    assert config("validate", "--fix", ".").exit_code == 0
    assert file.read_bytes() == after
