"""What `warm` and its workers tell each other. Each of these travels as a JSON list."""

from collections.abc import Sequence
from typing import NamedTuple


class Orders(NamedTuple):
    """What holds for every line of a list."""

    root: str  # The list's folder.
    folders: list[str]  # Those in it to put on `sys.path`.
    scratch: str | None = None  # Where to write instead of the cache, when only checking.


class Function(NamedTuple):
    """One signature of a function that was compiled or loaded, for a line or for its callers."""

    call: str
    path: str
    line: int
    cache: str  # "hit", "miss" or "off".
    reason: str | None


class Result(NamedTuple):
    """What became of one line."""

    functions: Sequence[Function] = ()
    warnings: Sequence[str] = ()  # Of the cache's own faults, such as a full disk.
    unasked: Sequence[str] = ()  # The functions that Python calls, and that have no `cache=True`.
    error: str | None = None
    is_stale: bool = False  # Whether the error is the line's, and not this machine's.
    needs_fresh_process: bool = False
