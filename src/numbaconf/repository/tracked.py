"""Which files git tracks, so that no ignore pattern can hide one from the scan."""

import os
import subprocess
from collections.abc import Callable

# A repository's own configuration may name a program as its file monitor, which git would run.
_LIST = ("-c", "core.fsmonitor=false", "ls-files", "-z")
# git sets these for its hooks, and they would lead it from a nested repository to the outer one.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Tracked:
    """The tracked files, and the folders that hold them, as absolute paths."""

    def __init__(self, on_error: Callable[[str, str], None]) -> None:
        self.files: set[str] = set()
        self.folders: set[str] = set()
        self._on_error = on_error

    def add(self, folder: str, root: str) -> None:
        """Ask git for the tracked files below a folder of the repository at `root`."""
        marker = os.path.join(root, ".git")
        if not (os.path.isfile(marker) or os.path.isfile(os.path.join(marker, "index"))):
            return
        try:
            names = _listed_by_git(folder)
        except OSError as error:
            self._on_error(folder, f"any tracked file that .gitignore matches, since {error}")
            return
        prefix = os.path.join(folder, "")
        paths = [prefix + name for name in names.replace("/", os.sep).split("\0") if name]
        self.files.update(paths)
        for above in {path.rpartition(os.sep)[0] for path in paths}:
            while above.startswith(prefix) and above not in self.folders:
                self.folders.add(above)
                above = above.rpartition(os.sep)[0]


def _listed_by_git(folder: str) -> str:
    # Not shutil.which: Windows looks in the working directory first, and would run a file of it.
    name = "git.exe" if os.name == "nt" else "git"
    places = (os.path.join(each, name) for each in os.get_exec_path() if os.path.isabs(each))
    if (git := next(filter(os.path.isfile, places), None)) is None:
        raise OSError("git is not installed")
    environ = {name: text for name, text in os.environ.items() if name not in _OF_A_HOOK}
    done = subprocess.run([git, *_LIST], cwd=folder, env=environ, capture_output=True)
    if done.returncode:
        raise OSError("git says: " + os.fsdecode(done.stderr).strip().partition("\n")[0])
    return os.fsdecode(done.stdout)
