"""A quick look for anything that may need numbaconf, before the rest of it is loaded.

Most programs that import Numba or a CUDA library ask for nothing, and this is all that they pay
for. It may wrongly say yes, but never no. After a yes, `config.activation` decides.
"""

import os
import re

from numbaconf.loaders.locations import (
    FILE_NAME,
    may_misplace_a_setting,
    reachable,
    script_folder,
    search_path,
    user_file_path,
    working_directory,
)

# Matches `activate`, `extends`, `when` or one of the schema's ACTIVATING_KEYS, as a key. A test
# compares the lists.
_KEY = rb"""(?i)\b(activate|cache|compiler_log_level|cuda|extends|modules|threads|when)["']?\s*:"""
_COMMENT_LINE = rb"(?m)^[ \t]*#[ -~]*"
_MOST_BYTES = 1 << 20


def may_be_asked() -> bool:
    """Whether a variable, or a file that applies here, may ask for numbaconf."""
    if any(name.startswith("NUMBACONF_") for name in os.environ):
        return True
    starts = {working_directory(), script_folder()}
    folders = {folder for start in starts for folder in search_path(start)}
    if any(map(may_ask, [user_file_path(), *(os.path.join(f, FILE_NAME) for f in folders)])):
        return True
    return any(may_misplace_a_setting(_head(os.path.join(f, "pyproject.toml"))) for f in folders)


def may_ask(path: str) -> bool:
    """Whether a file has one of our keys in it. It may be a stranger's, so it is not parsed."""
    if not (data := _head(path)):
        return False
    data = re.sub(_COMMENT_LINE, b"", data)
    is_off = data.lower().count(b"activate") == 1 and re.search(rb"(?m)^activate: false\s", data)
    return not is_off and (b"${" in data or re.search(_KEY, data) is not None)


def _head(path: str) -> bytes:
    """The start of a regular file, or nothing if there is none that can be read."""
    if not os.path.isfile(path := reachable(path)):
        return b""
    try:
        with open(path, "rb", opener=_without_waiting) as file:
            return file.read(_MOST_BYTES) or b""
    except OSError:
        return b""


def may_harm_numba() -> bool:
    """Whether the file that stock Numba is about to read may be a stranger's, or would stop it.

    Numba reads it only where there is PyYAML, which we bring, so we answer for both.
    """
    if not os.path.isfile(FILE_NAME):
        return False
    from numbaconf.checks.ownership import doubt_about_file

    try:
        doubt = doubt_about_file(os.path.abspath(FILE_NAME), is_found=True)
    except FileNotFoundError:
        return False
    return bool(doubt or numbas_failure())


def numbas_failure() -> Exception | None:
    """Read the working directory's file just as Numba does, and return what that raises."""
    if not os.path.isfile(FILE_NAME):
        return None
    import yaml  # Numba is about to import it anyway.

    try:
        with open(FILE_NAME) as file:
            settings = yaml.safe_load(file)
        for key, _ in () if settings is None else settings.items():
            key.upper()
    except Exception as error:
        return error
    return None


def _without_waiting(path: str, flags: int) -> int:
    """Open a file without blocking, which would happen if it had just become a FIFO."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
