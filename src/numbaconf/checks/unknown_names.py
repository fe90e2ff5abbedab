"""What to say about a name that stands for no setting."""

from numbaconf.checks.names import REMOVED_SETTING
from numbaconf.findings import Finding, Impact, Rule, quoted
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.schema.folklore import is_foreign, myth_about
from numbaconf.schema.kinds import nearest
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
    *(name for name, setting in SETTINGS.items() if setting.reader == "numbaconf"),
]
_OTHER_ATTRIBUTES = (
    *("NUMBA_DEFAULT_NUM_THREADS", "RUNNING_UNDER_PROFILER", "USING_SVML", "CUDA_DEBUG_POLY"),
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
    elif nested := _nested_settings(assignment):
        return nested
    else:
        rule, problem = UNKNOWN_KEY, "is not a setting"

    message, help = f"{quoted(name)} {problem}", "config show --all lists the settings"
    # Known intent comes first: DISABLE_CACHE is close to DISABLE_JIT only in its letters.
    if myth := myth_about(variable):
        rule = REMOVED_SETTING if myth.removed else rule
        message, help = f"{name} {myth.verdict}", myth.help
    elif name.lower() in SECTIONS:
        keys = (each.key for each in SETTINGS.values() if each.section == name.lower())
        message, help = f"{name} is a heading", f"write one of {', '.join(keys)} below it, indented"
    elif meant := _likely_spelling(assignment):
        help = f"did you mean {meant}?"
    elif form is Form.VARIABLE and name.upper().startswith("CUDA_"):
        return None  # Other software uses the prefix freely, so only a near miss counts.
    return rule.found(message, help, variable, assignment.name_place)


def likely_setting(variable: str) -> Setting | None:
    """The setting that a wrong name is closest to, prefixes aside."""
    prefix, _, stem = variable.upper().partition("_")
    if exact := find_setting(variable) or find_setting(f"NUMBA_{variable}"):
        return exact
    if prefix != "CUDA" and (exact := find_setting(stem) or find_setting(f"CUDA_{stem}")):
        return exact
    section = max(
        (name for name, family in SECTIONS.items() if variable.upper().startswith(family.prefix)),
        default="",
    )
    keys = {each.key: each for each in SETTINGS.values() if each.section == section}
    key = variable.upper().removeprefix(SECTIONS[section].prefix) if section else stem
    return keys.get(nearest(key.lower(), keys, 0.88 if prefix == "CUDA" else 0.75) or "")


def _likely_spelling(assignment: Assignment) -> str | None:
    name, form = assignment.name, assignment.form
    if name.startswith("NUMBACONF_"):
        return nearest(name, _OUR_OWN)
    if form is Form.KEY and nearest(name.lower(), ["profiles"]):
        return "profiles"
    misplaced = find_setting(name) if assignment.section else None
    if not (setting := misplaced or likely_setting(variable_for(assignment))):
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
    name, loaded = assignment.name, assignment.loaded
    inside = _settings_in(loaded) if isinstance(loaded, dict) else []
    if not inside or _likely_spelling(assignment) == "profiles":
        return None
    message = f"Numba reads nothing that is nested under {quoted(name)}"
    help = f"move {', '.join(inside)} to the top level, or under profiles:"
    return NESTED_SETTINGS.found(message, help, None, assignment.name_place)


def _settings_in(mapping: dict[object, object]) -> list[str]:
    found = []
    for key, value in mapping.items():
        if isinstance(value, dict):
            found += _settings_in(value)
        elif find_setting(str(key)):
            found.append(str(key))
    return found
