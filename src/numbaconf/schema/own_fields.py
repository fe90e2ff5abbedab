"""numbaconf's own sections. The field `mode` of `cache:` is NUMBACONF_CACHE_MODE."""

import re
from pathlib import Path
from typing import Any, Literal, get_args

from numbaconf.schema.kinds import Choice, Integer, Invalid, Items, Kind, text_like
from numbaconf.schema.numba_kinds import DOTTED, ThreadCount
from numbaconf.schema.places import Places, Url
from numbaconf.schema.setting import Fields, Stage, setting

CacheMode = Literal["off", "requested", "all", "numba"]
OnMiss = Literal["compile", "warn", "error"]
WaitPolicy = Literal["passive", "active"]

CACHE_MODE = "NUMBACONF_CACHE_MODE"
DEFAULT_CACHE_MODE: CacheMode = "requested"
READ_FROM = "NUMBACONF_CACHE_READ_FROM"
TRUST = "NUMBACONF_TRUST"
TOTAL, WORKERS = "NUMBACONF_THREADS_TOTAL", "NUMBACONF_THREADS_WORKERS"
BLAS, OPENMP = "NUMBACONF_THREADS_BLAS", "NUMBACONF_THREADS_OPENMP"
WAIT_POLICY = "OMP_WAIT_POLICY"
# The libraries' own variables, with the name that threadpoolctl has for each library.
POOL_VARIABLES = {
    BLAS: {
        "OPENBLAS_NUM_THREADS": "openblas",
        "MKL_NUM_THREADS": "mkl",
        "BLIS_NUM_THREADS": "blis",
        "VECLIB_MAXIMUM_THREADS": "accelerate",
    },
    OPENMP: {"OMP_NUM_THREADS": "openmp"},
}
POOLS = POOL_VARIABLES[BLAS] | POOL_VARIABLES[OPENMP]

_UNITS = {"TiB": 2**40, "GiB": 2**30, "MiB": 2**20, "KiB": 2**10}
_UNITS |= {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3, "B": 1}


class Size(Kind):
    expected = "a size such as 2 GiB or 500 MB"

    def parse(self, text: str) -> int:
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([a-z]*)", text.strip().lower())
        # A bare K, M or G is binary, as it is for du and Slurm; Kubernetes writes Gi.
        spellings = [match[2] + ending for ending in ("", "b", "ib")] if match else []
        if match and len(match[2]) == 1:
            spellings.reverse()
        factors = {unit.lower(): factor for unit, factor in _UNITS.items()}
        factor = next((factors[each] for each in spellings if each in factors), None)
        if not match or factor is None or (factor == 1 and "." in match[1]):
            raise self.invalid()
        if (size := round(float(match[1]) * factor)) < 1:
            raise Invalid("write a size above zero; mode: off stores nothing")
        return size

    def format(self, value: int) -> str:
        return next(f"{value // size} {unit}" for unit, size in _UNITS.items() if not value % size)

    def meaning(self, attribute: str) -> int:
        return self.parse(attribute)

    def json_schema(self, stock: bool) -> dict[str, Any]:
        size = r"\d+(\.\d+)? *[KMGTkmgt][Ii]?[Bb]?|\d+ *[Bb]?"
        return text_like(rf"(?![0.]+(?![\d.]))({size})", "integer") | {"minimum": 1}


class Module(Kind):
    expected = "the dotted name of a module or package"
    pattern = rf"{DOTTED}(\.\*)?"

    def parse(self, text: str) -> str:
        name = text.strip().removesuffix(".*")  # A package's modules are included anyway.
        if not all(part.isidentifier() for part in name.split(".")):
            raise self.invalid()
        return name


class CacheFields(Fields):
    mode: CacheMode = setting(
        Choice(*get_args(CacheMode), mistakes={"false": "off", "none": "off", "true": "all"}),
        DEFAULT_CACHE_MODE,
        "Which functions to cache: none, those with cache=True, or all; numba leaves it to Numba.",
    )
    skip: tuple[str, ...] = setting(Items(Module()), (), "Modules that are never cached.")
    max_size: int = setting(
        Size(), 2 * 2**30, "The size above which the least recently used entries are dropped."
    )
    read_from: tuple[Path | Url, ...] = setting(
        Places(), (), "Other cache_dir folders, and remote stores, which are never written."
    )
    on_miss: OnMiss = setting(
        Choice(*get_args(OnMiss), mistakes={"warning": "warn", "raise": "error", "fail": "error"}),
        "compile",
        "What to do when a function is about to be compiled instead of loaded.",
    )


class ThreadFields(Fields):
    total: int | None = setting(
        ThreadCount(), None, "The cores for the whole job; auto is all that it may use."
    )
    workers: int | None = setting(Integer(1), None, "How many child processes share those cores.")
    blas: int | None = setting(
        ThreadCount(), None, "The threads of OpenBLAS, MKL and BLIS; auto is the process's share."
    )
    openmp: int | None = setting(
        ThreadCount(), None, "The threads of OpenMP libraries; auto is the process's share."
    )
    wait_policy: WaitPolicy | None = setting(
        Choice(*get_args(WaitPolicy), any_case=True),
        None,
        "Whether OpenMP's idle threads sleep or spin; unset, they spin for some milliseconds.",
        variable=WAIT_POLICY,
        reader="OpenMP",
        stage=Stage.THREAD_LAUNCH,
    )
