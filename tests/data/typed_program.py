"""A user's program for type checkers. They must report just the lines that end in `# wrong`."""

from pathlib import Path
from typing import Any, assert_type

from pydantic import Field
from pydantic_settings import BaseSettings

from numbaconf import Settings, current, override, reload_config


class Mine(Settings):
    batch: int = 1
    debug: bool = True


class Application(BaseSettings):
    numba: Settings = Field(default_factory=Settings)


def right(anything: dict[str, Any], level: int) -> None:
    override(boundscheck=True, debug=1, opt=level, num_threads="auto", cache_dir=Path("jit"))
    override(threading_layer="omp", cpu_features=["+avx2"], force_cuda_cc="8.6", opt=None)
    override(cuda={"visible_devices": [0, 1]}, cache={"mode": "all", "max_size": "2 GiB"})
    override(modules={"mysim": {"fastmath": True}, "a.b": {"fastmath": ["nnan"]}, "c": None})
    override(**anything)
    settings = Settings(_env_file=".env", _profile=["ci"], cuda={"launch_blocking": True})
    Settings(cuda=settings.cuda, modules={"mysim": {"error_model": "numpy"}})
    assert_type(settings.model_copy(update={"opt": 1}).cuda.launch_blocking, bool)
    assert_type(Mine(batch=2, boundscheck=True, _env_file=".env", _profile="ci").batch, int)
    reload_config("ci", settings=Application().numba)


def wrong(settings: Settings) -> None:
    override(boundschek=True)  # wrong
    override(boundscheck="always")  # wrong
    override(num_threads="many")  # wrong
    override(threading_layer="openmp")  # wrong
    override(cache={"mod": "all"})  # wrong
    override(modules={"mysim": {"fastmaths": True}})  # wrong
    override(modules={"mysim": {"error_model": "c"}})  # wrong
    override(_profile="ci")  # wrong
    Settings(boundschek=True)  # wrong
    Settings(cuda={"hom": "/"})  # wrong
    Mine(bach=1)  # wrong
    settings.opt = 1  # wrong
    settings.cuda.launch_blocking = True  # wrong
    current().settings.debug = True  # wrong
    reload_config(settings={"opt": 1})  # wrong
