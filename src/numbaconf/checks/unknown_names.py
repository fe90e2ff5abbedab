"""What to say about a name that stands for no setting."""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from numbaconf.checks.names import REMOVED_SETTING
from numbaconf.checks.values import settings_in, suits_attribute
from numbaconf.findings import Edit, Finding, Impact, Rule, quoted
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.schema.kinds import Invalid, nearest
from numbaconf.schema.mistaken_names import is_foreign, mistake_in
from numbaconf.schema.modules import is_option, why_no_option
from numbaconf.schema.registry import SECTIONS, SETTINGS, find_setting
from numbaconf.schema.setting import Setting

UNKNOWN_KEY = Rule(
    "unknown-key",
    Impact.FATAL,
    "The key names no setting. Numba drops it without a word.",
    "num_thread: 4",
    "num_threads: 4",
)
NESTED_SETTINGS = Rule(
    "nested-settings",
    Impact.FATAL,
    "Settings are grouped under a heading. Numba reads the top level only.",
    "compiler:\n  boundscheck: 1",
    "boundscheck: 1",
)
UNKNOWN_VARIABLE = Rule(
    "unknown-variable",
    Impact.DOUBT,
    "Neither Numba nor CUDA reads this environment variable.",
    "NUMBA_DISABLE_CACHE=1",
    "Follow the finding's help. List a name that your own code reads under `own-variables`.",
)
UNKNOWN_ATTRIBUTE = Rule(
    "unknown-attribute",
    Impact.MISREAD,
    "Python code assigns an attribute that `numba.config` does not have.",
    "numba.config.NUMBA_DISABLE_JIT = 1",
    "numba.config.DISABLE_JIT = 1",
)

_OUR_OWN = [
    *(f"NUMBACONF_{stem}" for stem in ("FILE", "PROFILE", "ENV_FILE", "EXPORTS", "PEERS", "TRACE")),
    *("NUMBACONF_ANY_RELEASE", "NUMBACONF_WHEN", "NUMBACONF_RECORD"),
    *(name for name, setting in SETTINGS.items() if setting.reader == "numbaconf"),
]
_PLACES = {
    "extends": "write extends: at the top level of the file",
    "when": "write when: in the file, directly under a profile's name",
}
_OTHER_ATTRIBUTES = (
    *("NUMBA_DEFAULT_NUM_THREADS", "RUNNING_UNDER_PROFILER", "USING_SVML", "CUDA_DEBUG_POLY"),
    "CUDA_DEBUG_POLY_USE_TYPED_CONST",
    *("MACHINE_BITS", "IS_32BITS", "IS_WIN32", "IS_OSX", "PYVERSION", "reload_config"),
)


def variable_for(assignment: Assignment) -> str:
    """The variable that a name would stand for, if there were one."""
    if assignment.form is Form.VARIABLE:
        return assignment.name
    upper = assignment.name.upper().replace("-", "_")
    if family := SECTIONS.get(assignment.section):
        return family.prefix + upper.removeprefix(family.prefix)
    return upper if upper.startswith(("NUMBA_", "NUMBAPRO_")) else f"NUMBA_{upper}"


def unknown_name(assignment: Assignment) -> Finding | None:
    name, form, variable = assignment.name, assignment.form, variable_for(assignment)
    if form is Form.ATTRIBUTE:
        if name in _OTHER_ATTRIBUTES:
            return None
        rule, problem = UNKNOWN_ATTRIBUTE, "is not an attribute of numba.config"
    elif form is Form.VARIABLE:
        if is_foreign(name) or name in _OUR_OWN:
            return None
        rule, problem = UNKNOWN_VARIABLE, "is read by neither Numba nor CUDA"
    elif is_option(name):
        message = f"{quoted(name)} is not a setting"
        return UNKNOWN_KEY.found(message, why_no_option(name), name, assignment.name_place)
    elif key := nearest(name.lower(), _PLACES, 0.85):
        message = f"{quoted(name)} is not a setting"
        return UNKNOWN_KEY.found(message, _PLACES[key], variable, assignment.name_place)
    elif nested := _nested_settings(assignment):
        return nested
    else:
        rule, problem = UNKNOWN_KEY, "is not a setting"

    message, help = f"{quoted(name)} {problem}", "config show --all lists the settings"
    if name.lower() in SECTIONS and form is not Form.ATTRIBUTE:
        message, help = f"{name} is a heading", _how_to_fill(name.lower(), assignment.written)
    # Known intent comes first: DISABLE_CACHE is close to DISABLE_JIT only in its letters.
    elif mistake := mistake_in(variable):
        rule = REMOVED_SETTING if mistake.removed else rule
        message, help = f"{name} {mistake.verdict}", mistake.help
    elif meant := _likely_spelling(assignment):
        help = f"did you mean {meant}?"
    elif assignment.section in SECTIONS and len(keys := _keys_of(assignment.section)) < 10:
        help = f"the settings under {assignment.section}: are {', '.join(keys)}"
    elif not assignment.is_sure or (form is Form.VARIABLE and name.upper().startswith("CUDA_")):
        return None  # Other software uses CUDA's prefix freely, so only a near miss counts.
    return rule.found(message, help, variable, assignment.name_place, _repair(assignment))


def is_about_own_variable(finding: Finding, patterns: Iterable[str]) -> bool:
    """Whether a finding calls a variable unknown that the project has declared as its own."""
    return finding.rule == UNKNOWN_VARIABLE.name and any(
        fnmatchcase(finding.variable or "", pattern) for pattern in patterns
    )


def _keys_of(section: str) -> dict[str, Setting]:
    return {each.key: each for each in SETTINGS.values() if each.section == section}


def _how_to_fill(section: str, written: object) -> str:
    """Help for a value straight after a heading, most likely meant for its first setting."""
    key, first = next(iter(_keys_of(section).items()))
    with suppress(Invalid):
        return f"write {section}: {{{key}: {first.kind.format(first.kind.parse(str(written)))}}}"
    return f"write {key}, which is {first.kind.expected}, below it and indented"


def likely_setting(variable: str, is_sure: bool = True) -> Setting | None:
    """The setting that a wrong name is closest to, prefixes aside."""
    prefix, _, stem = variable.upper().partition("_")
    # Without the prefix, a name may well be an attribute of numba.config.
    if is_sure and (exact := find_setting(variable) or find_setting(f"NUMBA_{variable}")):
        return exact
    if prefix != "CUDA" and (exact := find_setting(stem) or find_setting(f"CUDA_{stem}")):
        return exact
    section = max(
        (name for name, family in SECTIONS.items() if variable.upper().startswith(family.prefix)),
        default="",
    )
    keys = _keys_of(section)
    key = (variable.upper().removeprefix(SECTIONS[section].prefix) if section else stem).lower()
    words = sorted(key.split("_"))
    for known, setting in keys.items():
        if _is_one_slip(key, known) or sorted(known.split("_")) == words:
            return setting
    is_strict = prefix == "CUDA" or not is_sure
    meant = nearest(key, keys, 0.88 if is_strict else 0.75)
    if is_strict and meant and key.startswith(f"{meant}_"):
        return None  # As in CUDA_VISIBLE_DEVICES_STR, one more word makes a name of its own.
    if not (meant or is_strict):
        by_words = {"_".join(sorted(known.split("_"))): known for known in keys}
        meant = by_words.get(nearest("_".join(words), by_words, 0.85) or "")
    return keys.get(meant or "")


def _is_one_slip(typed: str, known: str) -> bool:
    """One character added, dropped or changed, or two swapped."""
    while typed and typed[0] == known[:1]:
        typed, known = typed[1:], known[1:]
    swapped = typed[1::-1] + typed[2:]
    return known in (typed[1:], swapped) or known[1:] in (typed, typed[1:])


def _repair(assignment: Assignment) -> Edit | None:
    """The edit for an attribute that is spelt as its variable, which has one clear meaning."""
    if assignment.form is not Form.ATTRIBUTE or not (setting := find_setting(assignment.name)):
        return None
    is_safe = setting.attribute and suits_attribute(assignment.loaded, setting)
    return assignment.renamed(setting.attribute or "") if is_safe else None


def _likely_spelling(assignment: Assignment) -> str | None:
    name, form = assignment.name, assignment.form
    if name.startswith("NUMBACONF_") and form is Form.VARIABLE:
        return nearest(name, _OUR_OWN)
    if form is Form.KEY and nearest(name.lower(), ["profiles"]):
        return "profiles"
    misplaced = find_setting(name) if assignment.section else None
    if not (setting := misplaced or likely_setting(variable_for(assignment), assignment.is_sure)):
        return None
    if form is Form.ATTRIBUTE and setting.attribute:
        return setting.attribute
    if form in (Form.VARIABLE, Form.ATTRIBUTE):
        return setting.variable
    if setting.section == assignment.section:
        return setting.key
    where = f"under {setting.section}" if setting.section else f"outside {assignment.section}"
    return f"{setting.key}, {where}:"


def _nested_settings(assignment: Assignment) -> Finding | None:
    name, inside = assignment.name, settings_in(assignment.loaded, assignment.section)
    if not inside or _likely_spelling(assignment) == "profiles":
        return None
    message = f"Numba reads nothing that is nested under {quoted(name)}"
    where = "up a level" if assignment.section else "to the top level, or under profiles:"
    help = f"move {', '.join(inside)} {where}"
    return NESTED_SETTINGS.found(message, help, None, assignment.name_place)
