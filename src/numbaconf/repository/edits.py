"""Changes a file's text in place: every other byte, its mode and any link to it stay."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from numbaconf.findings import Edit, Finding
from numbaconf.loaders.text import TextFile


def spliced(file: TextFile, edits: Iterable[Edit]) -> TextFile:
    pieces, position = [], 0
    for start, end, text in sorted(set(edits)):
        if start >= position:
            pieces += [file.text[position:start], text]
            position = end
    return replace(file, text="".join(pieces) + file.text[position:])


def fixes(findings: Iterable[Finding]) -> Iterator[tuple[TextFile, TextFile]]:
    """Each file that has fixable findings, before and after."""
    edits = defaultdict(list)
    for finding in findings:
        if finding.path and finding.edit:
            edits[finding.path.resolve()].append(finding.edit)
    for path in edits:
        file = TextFile.decode(path, path.read_bytes(), "surrogateescape")
        yield file, spliced(file, edits[path])


def save(file: TextFile) -> None:
    """Replace the file in one step, so that no reader sees half of it."""
    target = Path(os.path.realpath(file.path))
    if target.exists() and target.read_bytes() == file.encode():
        return
    with open(target, "ab"):  # Fails if it is read-only, and gives a new file the usual mode.
        status = target.stat()
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=".numbaconf-")
    try:
        with open(descriptor, "wb") as output:
            output.write(file.encode())
            output.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(temporary, status.st_uid, status.st_gid)
        shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except BaseException:
        os.unlink(temporary)
        raise
