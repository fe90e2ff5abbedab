"""Patterns in .gitignore's syntax.

Each is matched against one entry of a walk that never enters an ignored folder, as in git.
pathspec matches whole subtrees instead, and so misjudges files that list what to keep.
"""

import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase, translate
from typing import NamedTuple

from numbaconf.config.sources import contents


class _Pattern(NamedTuple):
    parts: tuple[str, ...]
    is_anchored: bool
    only_folders: bool
    ignores: bool

    @classmethod
    def parse(cls, line: str) -> "_Pattern":
        glob = re.sub(
            r"\\(.)",
            lambda escape: f"[{escape[1]}]" if escape[1] in "*?[" else escape[1],
            line.removeprefix("!"),
        )
        glob = re.sub(r"(\*\*/)+", "**/", glob.replace("[^", "[!"))
        parts = tuple(glob.strip("/").split("/"))
        return cls(parts, "/" in glob.rstrip("/"), glob.endswith("/"), not line.startswith("!"))

    def matches(self, names: Sequence[str], is_folder: bool) -> bool:
        if self.only_folders and not is_folder:
            return False
        if self.is_anchored:
            return _match(self.parts, names)
        return fnmatchcase(names[-1], self.parts[0])


def _match(parts: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}  # How many names the parts so far can have used up.
    for index, part in enumerate(parts, start=1):
        if part == "**":  # Any number of names, but at the very end at least one.
            reached = set(range(min(reached) + (index == len(parts)), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], part)}
        if not reached:
            return False
    return len(names) in reached


class _Set(NamedTuple):
    folder: str
    patterns: list[_Pattern]
    last_parts: re.Pattern[str]  # Rules out most names with one match.


class Ignores(NamedTuple):
    """Sets of patterns, each with the folder it is relative to, and the strongest first."""

    sets: tuple[_Set, ...] = ()

    def adding(self, folder: str, lines: Iterable[str]) -> "Ignores":
        kept = [line.rstrip() for line in lines if line.strip() and not line.startswith("#")]
        patterns = list(map(_Pattern.parse, reversed(kept)))
        if not patterns:
            return self
        last_parts = re.compile("|".join(translate(each.parts[-1]) for each in patterns))
        return Ignores((_Set(os.path.join(folder, ""), patterns, last_parts), *self.sets))

    def adding_file(self, folder: str, name: str = ".gitignore") -> "Ignores":
        data = contents(os.path.join(folder, name))
        lines = data.decode("utf-8-sig", "replace").splitlines() if isinstance(data, bytes) else ()
        return self.adding(folder, lines)

    def cover(self, path: str, is_folder: bool = False) -> bool:
        for folder, patterns, last_parts in self.sets:
            if not path.startswith(folder):
                continue
            names = path.removeprefix(folder).split(os.sep)
            for pattern in patterns if last_parts.match(names[-1]) else ():
                if pattern.matches(names, is_folder):
                    return pattern.ignores
        return False
