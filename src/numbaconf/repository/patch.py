"""A unified diff of a file's repairs."""

import os
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from numbaconf.findings import short_path
from numbaconf.loaders.format import ANY_SCRIPT, format_by_name
from numbaconf.loaders.formats.dotenv_file import DOTENV
from numbaconf.loaders.secrets import may_hold_a_secret
from numbaconf.loaders.text import TextFile


class Withheld(Exception):
    """The patch cannot be printed, because a changed line may hold a secret."""


class _Lines(SequenceMatcher[bytes]):
    """Compares two files line by line if they are equally long, to avoid difflib's slow search."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self.old, self.new = old, new

    def get_opcodes(self) -> list[Any]:
        if len(self.old) != len(self.new):
            return super().get_opcodes()
        opcodes, start = [], 0
        for is_equal, run in groupby(map(bytes.__eq__, self.old, self.new)):
            end = start + sum(1 for _ in run)
            opcodes.append(("equal" if is_equal else "replace", start, end, start, end))
            start = end
        return opcodes


def patch(before: bytes, after: TextFile) -> Iterator[bytes]:
    """The diff's lines. Raises `Withheld` if a changed line may hold a secret.

    A file that may hold a secret anywhere gets no lines of context.
    """
    has_no_dotenv_lines = format_by_name(after.path.name) not in (None, ANY_SCRIPT, DOTENV)
    context = 3 if has_no_dotenv_lines and not may_hold_a_secret(after.text) else 0
    old, new = before.splitlines(keepends=True), after.encode().splitlines(keepends=True)
    hunks = list(_Lines(old, new).get_grouped_opcodes(context))
    for _, _, _, start, end in (opcode for hunk in hunks for opcode in hunk):
        if may_hold_a_secret(b"".join(new[start:end]).decode(errors="replace")):
            where = f"{short_path(after.path)}:{start + 1}"
            raise Withheld(f"no patch for {where}, which may hold a secret; use --fix")
    name = os.fsencode(short_path(after.path).replace(os.sep, "/"))
    yield from (b"--- %b\n" % name, b"+++ %b\n" % name)
    for hunk in hunks:
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        ranges = (old_start + 1, old_end - old_start, new_start + 1, new_end - new_start)
        yield b"@@ -%d,%d +%d,%d @@\n" % ranges
        for tag, old_start, old_end, new_start, new_end in hunk:
            yield from (
                (b" " if tag == "equal" else b"-") + each for each in old[old_start:old_end]
            )
            yield from (b"+" + each for each in new[new_start:new_end] if tag != "equal")
