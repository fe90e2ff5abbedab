"""Where the configuration files are looked for.

Every program that imports Numba runs this module, so it imports nothing else of ours.
"""

import os
import sys
from functools import cache

from platformdirs import user_config_dir

FILE_NAME = ".numba_config.yaml"
_ROOT_MARKERS = (".git", "pyproject.toml")  # The first that is found at any height counts.
TABLE_KEYS = ("ignore", "exclude", "own-variables", "numba")  # Those of [tool.numbaconf].


def may_misplace_a_setting(pyproject: bytes) -> bool:
    """Whether `[tool.numbaconf]` may hold a setting. It is far quicker than a parse."""
    table = pyproject.partition(b"[tool.numbaconf]")[2].partition(b"\n[")[0].decode("latin-1")
    keys = (line.partition("=")[0].strip() for line in table.split("\n") if "=" in line)
    has_stray = any(key not in TABLE_KEYS and not key.startswith("#") for key in keys)
    return has_stray or b"[tool.numbaconf." in pyproject


def working_directory() -> str:
    """The working directory, or empty text if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def user_file_path() -> str:
    """The user's own file, or empty text for a user who has no home."""
    try:
        folder = user_config_dir("numbaconf", appauthor=False)
    except (RuntimeError, KeyError, OSError):  # Which one depends on the system and the release.
        return ""
    return os.path.join(os.path.normpath(folder), "config.yaml") if os.path.isabs(folder) else ""


def script_folder() -> str:
    """The folder of the script that Python is running, or empty text if there is none.

    An installed program, such as pytest, does not count: its folder says nothing of the project.
    """
    argv = getattr(sys, "argv", None) or [""]
    main = "__main__"
    if argv[0] == "-m":  # Python is still importing the packages that hold the module.
        main = "".join(sys.orig_argv[-len(argv) :][:1]).removeprefix("-m").partition(".")[0]
    # A spawned worker, or a script under a profiler, has its name only in `argv`.
    for script in (getattr(sys.modules.get(main), "__file__", None), argv[0]):
        if isinstance(script, str) and os.path.isfile(script):
            folder = os.path.dirname(os.path.realpath(script))
            if not _holds_installed_code(folder):
                return folder
    return ""


def _holds_installed_code(folder: str) -> bool:
    if {"site-packages", "dist-packages"}.intersection(folder.split(os.sep)):
        return True
    pythons = filter(None, (sys.executable, getattr(os, "__file__", None)))
    return any((folder + os.sep).startswith(_home_of(each) + os.sep) for each in pythons)


@cache
def _home_of(python: str) -> str:
    return os.path.realpath(os.path.dirname(python))


def search_path(directory: str) -> list[str]:
    """The folders from a directory up to its project's root; outside a project, it alone.

    The root is the repository's or, outside one, the nearest folder with a pyproject.toml.
    """
    folders = [directory] if directory else []
    while folders and (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    for marker in _ROOT_MARKERS:
        for count, folder in enumerate(folders, 1):
            if os.path.exists(reachable(os.path.join(folder, marker))):
                return folders[:count]
    return folders[:1]


def root_marker(folder: str) -> str:
    """The path of what makes a folder the root of a project, or else of the folder itself."""
    markers = (os.path.join(folder, name) for name in _ROOT_MARKERS)
    return next((each for each in markers if os.path.exists(reachable(each))), folder)


def reachable(path: str) -> str:
    """The path, or the way to it from the working directory if a folder above that is closed.

    After `sudo -u` or `setpriv`, a process can be inside a folder that it could not get to by name.
    """
    try:
        os.lstat(path)
    except PermissionError:
        if directory := working_directory():
            return os.path.relpath(path, directory) if os.name == "posix" else path
    except (OSError, ValueError):
        pass
    return path
