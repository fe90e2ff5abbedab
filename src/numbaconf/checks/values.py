"""What a value means, and whether stock Numba reads it that way."""

import os
import re
import shlex
from typing import Any

from numbaconf.findings import Finding, Impact, Rule, quoted
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.config_file import quote
from numbaconf.schema.kinds import Choice, Flag, Integer, Invalid, Number
from numbaconf.schema.setting import REJECTED, Setting
from numbaconf.schema.target import Target

INVALID_VALUE = Rule(
    "invalid-value",
    Impact.FATAL,
    "The value has no single meaning for this setting.",
    "threading_layer: openmp",
    "threading_layer: omp",
)
MISREAD_VALUE = Rule(
    "misread-value",
    Impact.MISREAD,
    "The value has one clear meaning, but stock Numba drops it or reads something else.",
    "opt: 2",
    'opt: "2"',
)


def intended(assignment: Assignment, setting: Setting, target: Target) -> Any:
    """The value that the author means, or `None` for unset. Raises `Invalid`."""
    kind, loaded = setting.kind, assignment.loaded
    nested = isinstance(loaded, list) and any(isinstance(x, list | dict) for x in loaded)
    if nested or isinstance(loaded, dict | set):
        raise kind.invalid()
    if assignment.written is None:
        return None
    text = kind.join(assignment.written)
    if not text.strip() and not kind.takes_empty:
        return None
    if not _fits_environment(text):
        raise Invalid("remove the character that an environment variable cannot hold")
    if isinstance(loaded, bool) and not isinstance(kind, Flag | Choice):
        raise Invalid(f"this is not a switch; write {kind.expected}, or delete it")

    value = kind.parse(text)
    is_numeric = isinstance(kind, Integer | Number) and isinstance(loaded, int | float)
    if is_numeric and loaded != value:
        raise Invalid("drop the leading zero, which makes the number octal")
    if setting.understood(kind.spell(value), target.release) is REJECTED:
        raise Invalid(f"{target} does not have this value; upgrade, or choose another")
    return value


def invalid_value(
    assignment: Assignment, setting: Setting, target: Target, error: Invalid
) -> Finding:
    written = assignment.loaded if assignment.written is None else assignment.written
    message = f"{quoted(list(written) if isinstance(written, tuple) else written)} "
    message += f"is not a value for {assignment.name}"
    if assignment.form is Form.KEY and isinstance(setting.kind, Integer):
        number = setting.understood(assignment.raw, target.release)
        if number is not REJECTED and str(number) != written:
            message += f"; Numba would read {_shown(number)}"
    return INVALID_VALUE.found(message, str(error), setting.variable, assignment.value_place)


def reads_as_meant(raw: object, value: Any, setting: Setting, target: Target) -> bool:
    meant = setting.understood(setting.kind.spell(value), target.release)
    return bool(setting.understood(raw, target.release) == meant)


def misread_value(
    assignment: Assignment, setting: Setting, value: Any, target: Target
) -> Finding | None:
    if assignment.written is None or reads_as_meant(assignment.raw, value, setting, target):
        return None
    text = setting.kind.join(assignment.written)
    understood = setting.understood(assignment.raw, target.release)
    if setting.reader == "CUDA":
        message = f"CUDA is not documented to accept {quoted(text)} for {assignment.name}"
    elif understood is not REJECTED:
        message = f"{target} takes {assignment.name} to be {_shown(understood)}"
    elif setting.attribute is None:
        message = f"{target} fails on import with {quoted(text)} in {assignment.name}"
    else:
        what = quoted(text)
        if not isinstance(assignment.raw, str):
            what = "a list" if isinstance(assignment.raw, list) else f"the unquoted {text[:80]}"
        computed = setting.derived or setting.follows or setting.default is None
        default = "its default" if computed else setting.kind.spell(setting.default)
        message = f"{target} ignores {what} for {assignment.name}, warns, and uses {default}"

    edit = None
    if not setting.kind.is_portable(text):
        help = "write out the value, or set it in a profile, where numbaconf works it out"
    elif assignment.form is Form.KEY:
        stored = setting.kind.stored(value)
        help, edit = f"write {setting.key}: {quote(stored)}", assignment.rewritten(stored)
    else:
        text = setting.kind.spell(value)
        help = f"set {setting.variable} to {shlex.quote(text)}"
        edit = None if _is_read_back(assignment) else assignment.rewritten(text)
    return MISREAD_VALUE.found(message, help, setting.variable, assignment.value_place, edit)


def misread_blank(assignment: Assignment, setting: Setting, target: Target) -> Finding | None:
    """Empty text means unset, and for most settings Numba ends up agreeing."""
    understood = setting.understood(assignment.raw, target.release)
    falls_back = understood is REJECTED and setting.attribute is not None
    agrees = understood == setting.default or (understood == () and not setting.derived)
    if falls_back or agrees or setting.reader in ("CUDA", "numbaconf"):
        return None
    message = f"{target} does not take an empty {assignment.name} to mean unset"
    help = "delete it, or give it a value"
    return MISREAD_VALUE.found(message, help, setting.variable, assignment.value_place)


def _is_read_back(assignment: Assignment) -> bool:
    """The file's own logic may compare the value with its present spelling."""
    text = assignment.file.text if assignment.file else ""
    return re.search(rf"(\$\{{?|env\.){assignment.name}\b", text) is not None


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, os.PathLike):
        return f"literally {quoted(os.fspath(value))}"
    return "unset" if value is None else quoted(value)


def _fits_environment(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False
