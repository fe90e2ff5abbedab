"""`reload_config()` beside Numba's own, dynaconf and plain pydantic-settings."""

import itertools
import os
import statistics
import time
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import psutil
import yaml
from dynaconf import Dynaconf
from pydantic import create_model
from pydantic_settings import BaseSettings, YamlConfigSettingsSource
from timing import TEN_KEYS, project

import numbaconf

FILE = Path(".numba_config.yaml")
fresh = itertools.count(101)  # No value comes twice, so no cache can flatter a result.


class FromYaml(BaseSettings, env_prefix="NUMBA_", yaml_file=FILE):
    @classmethod
    def settings_customise_sources(cls, settings_cls, env_settings, **others):
        return env_settings, YamlConfigSettingsSource(settings_cls)


def change_variable():
    os.environ["NUMBA_CUDA_LOG_SIZE"] = str(next(fresh))


def change_file():
    FILE.write_text(TEN_KEYS.replace("100", str(next(fresh))))


def seconds(reload, change):
    times = []
    for _ in range(40):
        change()
        start = time.perf_counter()
        reload()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def stock_seconds(change):
    """Numba as it is without us: reading its file, and with none of our exports or patches."""
    ours = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("NUMBA")}
    try:
        spec = spec_from_file_location("stock_config", numba.config.__file__)
        spec.loader.exec_module(config := module_from_spec(spec))
        return seconds(config.reload_config, change)
    finally:
        os.environ.update(ours)


with project():
    import numba

    fields = {key: (type(value), ...) for key, value in yaml.safe_load(TEN_KEYS).items()}
    contenders = {
        "numbaconf": numbaconf.reload_config,
        "dynaconf": Dynaconf(settings_files=[FILE], envvar_prefix="NUMBA").reload,
        "pydantic-settings": create_model("Plain", __base__=FromYaml, **fields),
    }
    for case, change in (
        ("nothing changed (target: 75)", lambda: None),
        ("one variable changed (target: 1)", change_variable),
        ("one key of the file changed", change_file),
    ):
        rounds = [
            [stock_seconds(change), *(seconds(reload, change) for reload in contenders.values())]
            for _ in range(15)
        ]
        stock, *others = map(statistics.median, zip(*rounds, strict=True))
        print(f"{case}: Numba takes {stock * 1e6:.0f} µs")
        for name, each in zip(contenders, others, strict=True):
            print(f"  {name:18} {each * 1e6:7.1f} µs, {stock / each:.2f} times as fast")

    # The C library keeps every distinct value that a variable has had, so these values recur.
    fresh = itertools.cycle(range(101, 1102))
    for count in range(100_001):
        change_variable() if count % 100 else change_file()
        numbaconf.reload_config()
        if count % 25_000 == 0:
            print(
                f"after {count:,} changing reloads: {psutil.Process().memory_info().rss >> 20} MiB"
            )
