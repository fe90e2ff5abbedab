"""The record of what we wrote into the environment.

Our own exports must never mask a later edit to the file, here or in a child process. So the record
travels with them, in one more variable, and reading the environment starts by undoing them.
"""

import json
import os
import sys
from collections.abc import Mapping, MutableMapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

RECORD = "NUMBACONF_EXPORTS"

Texts = Mapping[str, str | None]  # By variable; `None` is unset.
Value = TypeVar("Value")


class Applied(NamedTuple):
    """What `reload_config(settings=...)` keeps of a model."""

    given: Texts  # Above the environment, and beneath the overrides.
    defaults: Texts  # A subclass's, which are beneath every file.
    own_variables: list[str]  # Patterns for the names that a subclass's own fields read.


NOTHING_APPLIED = Applied({}, {}, [])


class Replacement(NamedTuple):
    """What a variable held, and what we wrote there. `None` is unset."""

    theirs: str | None
    ours: str | None


class Exports(NamedTuple):
    """What we put in an environment, and what a child needs in order to choose as we did."""

    directory: str  # Where the search for the project's file starts. Empty is the working one.
    replaced: Mapping[str, Replacement]
    overrides: Texts
    profile: str | None = None  # Chosen in code.
    is_child: bool = False
    from_launchers: Mapping[str, int] | None = None  # Counts that no variable holds.
    fallback: str = ""  # Where the search starts again, if it finds nothing.
    displaced: Mapping[str, str] = {}  # Earlier exports of ours that the user has overwritten.
    process: int | None = None  # The ID of the process that wrote this; `None` for a shell.
    gpu_limit: str | None = None  # The CUDA_VISIBLE_DEVICES that this process inherited.
    applied: Applied = NOTHING_APPLIED

    @classmethod
    def recorded_in(cls, environ: Mapping[str, str]) -> "Exports | None":
        return cls._parse(environ.get(RECORD, ""))

    @classmethod
    @lru_cache(maxsize=1)  # Each change reads the same record several times.
    def _parse(cls, text: str) -> "Exports | None":
        try:
            record = cls(*json.loads(text))
            return record._replace(
                directory=os.fspath(record.directory),
                replaced={name: Replacement(*pair) for name, pair in record.replaced.items()},
                overrides={**record.overrides},
                applied=Applied(*record.applied),
            )
        except (json.JSONDecodeError, TypeError, AttributeError):
            return None

    def over(self, users: Mapping[str, str]) -> dict[str, str]:
        """The user's variables with ours on top, except where the user has changed one since."""
        environ = {**self.displaced, **users, RECORD: json.dumps(self, separators=(",", ":"))}
        for name, (theirs, ours) in self.replaced.items():
            if users.get(name) == theirs:
                write({name: ours}, environ)
        return environ

    def undo(self, environ: MutableMapping[str, str]) -> None:
        # A displaced export is ours again once the user puts it back, as monkeypatch does.
        texts: dict[str, str | None] = {
            name: None for name, ours in self.displaced.items() if environ.get(name) == ours
        }
        for name, (theirs, ours) in self.replaced.items():
            if environ.get(name) == ours:  # Otherwise the user has changed it since.
                texts[name] = theirs
        write(texts, environ)

    def displaced_by(self, users: Mapping[str, str]) -> dict[str, str]:
        """The values from our files that these variables of the user's have overwritten."""
        in_code = {*self.overrides, *self.applied.given}
        written = {
            name: ours
            for name, (theirs, ours) in self.replaced.items()
            if theirs is None and ours is not None and name not in in_code
        }
        return {name: ours for name, ours in {**self.displaced, **written}.items() if name in users}


def differences(old: Mapping[str, Value], new: Mapping[str, Value]) -> dict[str, Value | None]:
    """The new value of each name that has changed, or `None` if it has gone."""
    after = new if old.keys() == new.keys() else {**dict.fromkeys(old), **new}
    return {name: value for name, value in after.items() if old.get(name) != value}


def write(texts: Texts, environ: MutableMapping[str, str] = os.environ) -> None:
    """Set these variables, and remove those that are `None`."""
    for name, text in texts.items():
        if text is None:
            environ.pop(name, None)
        else:
            environ[name] = text
        if sys.platform == "win32" and not text and environ is os.environ:
            import ctypes

            # Windows' C library removes a variable that is made empty, so children would lack it.
            ctypes.windll.kernel32.SetEnvironmentVariableW(name, text)
