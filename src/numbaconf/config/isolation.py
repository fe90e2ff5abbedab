"""`isolate_cache`: keeps apart the code that is compiled under different settings.

In a process of ours, the cache mode `requested` does that. For a child that has only our variables,
as under `config run`, Numba's own cache gets a folder for each combination of those settings.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from platformdirs import user_cache_path

from numbaconf.checks.bindings import Binding, Bindings
from numbaconf.findings import Origin
from numbaconf.schema.own_fields import CacheMode
from numbaconf.schema.registry import SETTINGS

ISOLATE, CACHE_DIR = "NUMBACONF_ISOLATE_CACHE", "NUMBA_CACHE_DIR"
CACHE_MODE = "NUMBACONF_CACHE_MODE"
ISOLATED_NAME = re.compile(r"isolated-[0-9a-f]{12}")

CODE_CHANGING = {name: setting for name, setting in SETTINGS.items() if setting.changes_code}


def mode_in(values: Mapping[str, Any]) -> CacheMode | None:
    """The cache mode that some settings come to, or `None` if Numba's own cache is in charge."""
    return values.get(CACHE_MODE) or ("requested" if values.get(ISOLATE) else None)


def _folder_name(values: Mapping[str, Any]) -> str:
    """Name a combination of settings. Defaults are left out, so a new setting moves no folder."""
    unusual = [
        f"{name}={setting.kind.format(values[name])}"
        for name, setting in sorted(CODE_CHANGING.items())
        if values.get(name, setting.default) != setting.default
    ]
    return "isolated-" + hashlib.sha256(ascii(unusual).encode()).hexdigest()[:12]


def isolated_folder(bindings: Bindings, values: Mapping[str, Any]) -> Binding | None:
    """The cache directory, moved to the folder of its combination.

    A user with no home may have none, and then the cache's keys alone keep the code apart.
    """
    chosen = bindings.get(CACHE_DIR)
    try:
        base = chosen.value if chosen else user_cache_path("numba", appauthor=False)
    except RuntimeError:
        return None
    if ISOLATED_NAME.fullmatch(base.name):  # Inherited, so it has moved already.
        base = base.parent
    folder = base / _folder_name(values)
    origin = Origin("isolate_cache", str(folder), overrode=chosen.origin if chosen else None)
    return Binding(folder, str(folder), origin)
