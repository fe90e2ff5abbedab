"""A value is judged as it arrives, after the tool that carries it has had its say."""

import pytest
from support import FILE, findings, rules_in, write


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        (".github/workflows/a.yml", "env:\n  NUMBA_FORCE_CUDA_CC: 8.0", "arrives as '8'"),
        ("compose.yaml", "environment: {NUMBA_CUDA_DEFAULT_PTX_CC: 10.0}", "arrives as '10'"),
        ("a.sh", "sbatch --export=ALL,CUDA_VISIBLE_DEVICES=0,1 job", "at commas"),
        ("a.sh", "srun -n 2 --export NUMBA_CPU_FEATURES=+avx,+sse2,A=1 job", "at commas"),
        ("a.sh", "#SBATCH -N 1 --export=ALL,CUDA_VISIBLE_DEVICES=0,1", "at commas"),
        ("a.sh", "#SBATCH --export=NUMBA_NUM_THREADS=$SLURM_CPUS_PER_TASK", "nothing expands"),
        ("a.sh", "#SBATCH --export=ALL,NUMBA_CACHE_DIR=$SCRATCH/c", "nothing expands"),
        ("pytest.ini", "[pytest]\nenv =\n  NUMBA_DISABLE_JIT=1 # why", "keeps a comment"),
        ("pyproject.toml", "[tool.pytest.ini_options]\nenv = ['NUMBA_DEBUG=1 # why']", "1 # why"),
        ("tox.ini", "[testenv]\nsetenv = NUMBA_DISABLE_JIT = '1'", "keeps quotes"),
        ("app.env", "NUMBA_OPT: 9", "is not a value"),
        ("Dockerfile", "# escape=`\nENV A=C:\\ `\n  NUMBA_OPT=9", "is not a value"),
        ("a.sh", "CUDA_VISIBLE_DEVICES=0 \\\nRANKS=2\npython a.py", "reaches no command"),
        ("a.sh", "CUDA_VISIBLE_DEVICES=0 \\ \npython a.py", "reaches no command"),
        ("a.sh", "CUDA_VISIBLE_DEVICES=0 \\\n# RANKS=2 \\\npython a.py", "reaches no command"),
        ("a.sh", "RANKS=2 \\\nNUMBA_OPT=1\npython a.py", "reaches no command"),
        ("a.sh", "export CUDA_MODULE_LOADING=AUTO", "keeps its default"),
    ],
)
def test_what_a_tool_garbles_is_reported(name, text, told):
    write(text, name)
    [finding] = findings(".", "--numba", "0.68")
    assert told in finding["message"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", "env: {NUMBA_FORCE_CUDA_CC: '8.0', NUMBA_CUDA_DEFAULT_PTX_CC: 8.6}"),
        ("a.yml", "env: [NUMBA_FORCE_CUDA_CC=8.0]"),
        ("a.sh", '#SBATCH --export="ALL,NUMBA_THREADING_LAYER_PRIORITY=omp tbb workqueue"'),
        ("a.sh", "#SBATCH --export=ALL,NUMBA_OPT=1,HOME  # why"),
        ("a.sh", "sbatch --export=ALL,NUMBA_NUM_THREADS=$CPUS job"),
        ("a.sh", "sbatch --export=ALL,\"CUDA_VISIBLE_DEVICES='0,1'\" job"),
        ("a.sh", "CUDA_VISIBLE_DEVICES=0 \\\r\nRANKS=2 \\\r\npython a.py"),
        ("a.sh", "CUDA_VISIBLE_DEVICES=0\npython a.py --gpu $CUDA_VISIBLE_DEVICES \\\n --fast"),
        ("app.env", "NUMBA_DISABLE_JIT: 1"),
        (".env", 'export NUMBA_CACHE_DIR="$HOME"/c'),
        ("Dockerfile", "# escape=`\nENV NUMBA_CACHE_DIR=C:\\cache\\ `\n  NUMBA_OPT=1\n"),
        ("tox.ini", "[testenv]\nsetenv =\n  NUMBA_DISABLE_JIT = 1# c"),
        ("a.sh", "export NUMBA_CPU_FEATURES=-avx512pf,-avx512er"),
        ("a.sh", "export NUMBA_CUDA_USE_NVIDIA_BINDING=1"),
        ("a.py", "def test_it():\n    setenv('NUMBA_OPT', '9')\n    with raises(Error): job()"),
        ("a.py", "import os\nos.environ['NUMBA_OPT'] = '1'\nif a: pass\n" + "elif a: pass\n" * 400),
    ],
    ids=lambda value: value[:60],
)
def test_what_works_is_not_reported(name, text):
    write(text.encode(), name)
    assert findings(".", "--strict") == findings(name) == []


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("debug: 1\n", ["byte-order-mark"]),
        ("# why\ndebug: 1\n", ["byte-order-mark"]),
        ("activate: true\ndebug: 1\n", []),
    ],
)
def test_a_byte_order_mark_matters_where_stock_numba_opens_the_file(text, rules):
    write(text.encode("utf-8-sig"))
    assert rules_in() == rules_in(FILE) == rules
