"""Keeps apart the code that a Python without numbaconf caches under different settings.

Such a process has only our variables, so Numba's own cache gets a folder for each combination of
the settings that change code. A process of ours needs no such folder, and moves back out of it.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from numbaconf.checks.bindings import Binding, Bindings, value_of
from numbaconf.schema.registry import SETTINGS

CACHE_DIR = "NUMBA_CACHE_DIR"
CODE_CHANGING = {name: setting for name, setting in SETTINGS.items() if setting.changes_code}


def is_isolated(folder: Path) -> bool:
    return re.fullmatch(r"isolated-[0-9a-f]{12}", folder.name) is not None


def isolating(bindings: Bindings, values: Mapping[str, Any]) -> dict[str, str]:
    """The variable that moves Numba's cache to the folder for these values, if they need one.

    Defaults are left out of the folder's name, so a new setting moves no folder.
    """
    import hashlib

    unusual = [
        f"{name}={setting.kind.format(values[name])}"
        for name, setting in sorted(CODE_CHANGING.items())
        if values.get(name, setting.default) != setting.default
    ]
    if not unusual or not (base := value_of(bindings, CACHE_DIR) or _numbas_folder()):
        return {}
    digest = hashlib.sha256(ascii(unusual).encode()).hexdigest()
    return {CACHE_DIR: str(base / f"isolated-{digest[:12]}")}


def without_isolation(bindings: Bindings) -> dict[str, Binding]:
    """The bindings with `cache_dir` as it was before `isolating` moved it, which may be unset."""
    restored = dict(bindings)
    moved = bindings.get(CACHE_DIR)
    if moved and isinstance(moved.value, Path) and is_isolated(moved.value):
        base = moved.value.parent
        restored[CACHE_DIR] = moved._replace(value=base, text=str(base))
        if base == _numbas_folder():
            del restored[CACHE_DIR]
    return restored


def _numbas_folder() -> Path | None:
    """Numba's folder in the user's cache directory. A user with no home may have none."""
    try:
        return user_cache_path("numba", appauthor=False)
    except RuntimeError:
        return None
