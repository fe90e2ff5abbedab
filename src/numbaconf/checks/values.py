"""What a value means, and whether stock Numba reads it that way."""

import os
import re
import shlex
import sys
from typing import Any

from numbaconf.checks.surprises import SURPRISING_VALUE
from numbaconf.findings import Finding, Impact, Rule, quoted
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.config_file import quote
from numbaconf.schema.cuda_kinds import SwitchOrPath
from numbaconf.schema.kinds import URL, Choice, Flag, Integer, Invalid, Number, items_of
from numbaconf.schema.numba_kinds import CpuFeatures, OptLevel
from numbaconf.schema.registry import find_setting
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
UNSET_VARIABLE = Rule(
    "unset-variable",
    Impact.FATAL,
    "A path that is in force has `${NAME}`, and that variable is unset or empty. "
    "`config validate PATH` never reports it, since the file may be meant for another machine.",
    "`cache_dir: ${SCRATCH}/numba` on a laptop.",
    "Set the variable, give a default with `${NAME:-default}`, or move the path into a profile "
    "that has `when: {env: NAME}`.",
)


def intended(assignment: Assignment, setting: Setting, target: Target) -> Any:
    """The value that the author means, or `None` for unset. Raises `Invalid`."""
    kind, loaded = setting.kind, assignment.loaded
    nested = isinstance(loaded, list) and any(isinstance(x, list | dict) for x in loaded)
    if nested or isinstance(loaded, dict | set):
        raise kind.invalid()
    if assignment.written is None:
        return None
    if kind.holds_paths and not kind.takes_urls and any(map(_is_url, items_of(assignment.written))):
        raise Invalid("write a path on this machine, not a URL; mount or copy what is remote")
    text = kind.join(assignment.written)
    if not text.strip() and not kind.takes_empty:
        return None
    if not _fits_environment(text):
        help = "remove the character that an environment variable cannot hold"
        is_utf8 = sys.getfilesystemencoding() == "utf-8"
        raise Invalid(help if is_utf8 else f"{help}, or run in a UTF-8 locale")
    if isinstance(loaded, bool) and not isinstance(kind, Flag | Choice | SwitchOrPath):
        raise Invalid(f"this is not a switch; write {kind.expected}, or delete it")

    value = kind.parse(text)
    is_numeric = isinstance(kind, Integer | Number) and isinstance(loaded, int | float)
    if is_numeric and loaded != value:
        raise Invalid("drop the leading zero, which makes the number octal")
    if setting.understood(kind.format(value), target.release) is REJECTED:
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
    if assignment.form is Form.VARIABLE and _asks_cuda_for_its_default(written, setting):
        message += ", so CUDA keeps its default"
        place = assignment.value_place
        return SURPRISING_VALUE.found(
            message, "write DEFAULT, or delete it", setting.variable, place
        )
    help = str(error)
    if isinstance(assignment.loaded, dict | list) and (inside := settings_in(assignment.loaded)):
        help = f"this is no heading; move {', '.join(inside)} up to its level"
    if "${" in str(written) and not setting.kind.holds_paths:
        help += "; numbaconf fills in ${NAME} only in paths"
    if assignment.garbled and assignment.garbled.arrives == written:
        message, help = f"{message}: {assignment.garbled.because}", assignment.garbled.help
    return INVALID_VALUE.found(message, help, setting.variable, assignment.value_place)


def settings_in(loaded: object, section: str = "") -> list[str]:
    """The keys, at any depth of a mapping or list, that name a setting."""
    if isinstance(loaded, list):
        return [key for item in loaded for key in settings_in(item, section)]
    found = []
    for key, value in loaded.items() if isinstance(loaded, dict) else ():
        if inner := settings_in(value, section):
            found += inner
        elif find_setting(str(key)) or find_setting(f"{section}.{key}"):
            found.append(str(key))
    return found


def _asks_cuda_for_its_default(written: object, setting: Setting) -> bool:
    """Whether it is `auto`, which the driver ignores, and so gives the default that is meant."""
    return setting.default == "DEFAULT" and str(written).lower() == "auto"


def reads_as_meant(raw: object, value: Any, setting: Setting, target: Target) -> bool:
    meant = setting.understood(setting.kind.format(value), target.release)
    return bool(setting.understood(raw, target.release) == meant)


def misread_value(
    assignment: Assignment, setting: Setting, value: Any, target: Target
) -> Finding | None:
    if assignment.form is Form.VARIABLE and assignment.loaded is not None:
        return _not_text(assignment, setting, value)
    if assignment.written is None or reads_as_meant(assignment.raw, value, setting, target):
        return None
    text = setting.kind.join(assignment.written)
    understood = setting.understood(assignment.raw, target.release)
    is_mlirs = setting.reader == "numba-cuda-mlir"
    reader = setting.reader if is_mlirs else target
    if garbled := assignment.garbled:
        if setting.reader == "CUDA" and value == ():
            return None  # Any text that is no device hides them all, as intended.
        message = f"{assignment.name} arrives as {quoted(garbled.arrives)}: {garbled.because}"
    elif setting.is_a_librarys:
        message = (
            f"{setting.reader} is not documented to accept {quoted(text)} for {assignment.name}"
        )
    elif isinstance(setting.kind, CpuFeatures) and isinstance(assignment.raw, str):
        message = f"LLVM ignores what has a space or a capital letter in {assignment.name}"
    elif understood is not REJECTED:
        message = f"{reader} takes {assignment.name} to be {_shown(understood)}"
    elif setting.attribute is None and not is_mlirs:
        message = f"{target} fails on import with {quoted(text)} in {assignment.name}"
    else:
        what = quoted(text)
        if not isinstance(assignment.raw, str):
            what = "a list" if isinstance(assignment.raw, list) else f"the unquoted {text[:80]}"
        computed = setting.derived or setting.follows or setting.default is None
        default = "its default" if computed else setting.kind.format(setting.default)
        message = f"{reader} ignores {what} for {assignment.name}, warns, and uses {default}"

    edit = None
    if not setting.kind.is_portable(text):
        help = "write out the value, or set it in a profile, where numbaconf works it out"
    elif assignment.form is Form.KEY:
        stored = setting.kind.stored(value)
        help, edit = f"write {setting.key}: {quote(stored)}", assignment.rewritten(stored)
    else:
        text = setting.kind.format(value)
        help = garbled.help if garbled else f"set {setting.variable} to {shlex.quote(text)}"
        if assignment.is_read_back:
            help += ", and see to the places where this file reads it back"
        edit = assignment.rewritten(text)
    return MISREAD_VALUE.found(message, help, setting.variable, assignment.value_place, edit)


def _not_text(assignment: Assignment, setting: Setting, value: Any) -> Finding:
    message = f"os.environ takes only text, so {quoted(assignment.loaded)} raises TypeError"
    text = "-1" if assignment.loaded == -1 else setting.kind.format(value)
    edit = assignment.rewritten(text)
    help = f"write {quote(text)}"
    return MISREAD_VALUE.found(message, help, setting.variable, assignment.value_place, edit)


def suits_attribute(given: object, setting: Setting) -> bool:
    """Whether Numba surely takes this number or text, as it is, for the value that it spells."""
    kind = setting.kind
    try:
        value = kind.parse(str(given))
    except Invalid:
        return False
    if isinstance(kind, Flag):
        return bool(given) is value
    if isinstance(kind, Integer | Number):
        return isinstance(given, int)
    return isinstance(given, str) and setting.attribute != "OPT" and kind.format(value) == given


def misread_attribute(
    assignment: Assignment, setting: Setting, value: Any, target: Target
) -> Finding | None:
    """Report a value of the wrong type on `numba.config`, where Numba converts nothing."""
    given, kind, edit = assignment.loaded, setting.kind, None
    if isinstance(kind, OptLevel) and target.release >= (0, 58):
        message = f"{target} needs an object of its own in OPT, and then fails to compile"
        help = "set NUMBA_OPT before Numba is imported"
    elif isinstance(kind, Flag | Integer | Choice) and not suits_attribute(given, setting):
        if isinstance(kind, Choice) and kind.meaning(str(given)) == value:
            return None
        outcome = ", and any text is true" if isinstance(kind, Flag) else ""
        message = f"Numba does not convert {quoted(given)} in {assignment.name}{outcome}"
        help, edit = f"write {kind.stored(value)!r}", assignment.rewritten(kind.stored(value))
    else:
        return None
    return MISREAD_VALUE.found(message, help, setting.variable, assignment.value_place, edit)


def misread_blank(assignment: Assignment, setting: Setting, target: Target) -> Finding | None:
    """Report an empty value, unless Numba too ends up taking it for unset."""
    agrees = setting.is_left_unset_by(assignment.raw, target.release)
    if agrees or setting.is_a_librarys or setting.reader == "numbaconf":
        return None
    message = f"{target} does not take an empty {assignment.name} to mean unset"
    help = "delete it, or give it a value"
    return MISREAD_VALUE.found(message, help, setting.variable, assignment.value_place)


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, os.PathLike):
        return f"literally {quoted(os.fspath(value))}"
    return "unset" if value is None else quoted(value)


def _is_url(text: str) -> bool:
    return "://" in text and re.search(URL, text) is not None


def _fits_environment(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False
