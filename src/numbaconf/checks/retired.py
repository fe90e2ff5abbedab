"""Names that an earlier numbaconf had. They do nothing now, and whatever has them still works."""

import re
from collections.abc import Iterator

from numbaconf.findings import Edit, Finding, Impact, Rule
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.text import TextFile

RETIRED_NAME = Rule(
    "retired-name",
    Impact.DOUBT,
    "An earlier numbaconf had this setting or rule. It is no longer needed, and is ignored.",
    "isolate_cache: true",
    "Remove it, or run `config validate --fix`.",
)

# Each with the reason that it is no longer needed.
_ALWAYS_APART = "the cached code of different settings is always kept apart"
RETIRED_SETTINGS = {"isolate_cache": _ALWAYS_APART}
RETIRED_RULES = {"stale-cache": _ALWAYS_APART}


def retired_setting(assignment: Assignment) -> Finding | None:
    key = assignment.name.lower().replace("-", "_").removeprefix("numbaconf_")
    if key not in RETIRED_SETTINGS or assignment.section or assignment.form is Form.ATTRIBUTE:
        return None
    message = f"{assignment.name} is no longer needed, since {RETIRED_SETTINGS[key]}"
    place, variable = assignment.name_place, f"NUMBACONF_{key.upper()}"
    return RETIRED_NAME.found(message, "remove it", variable, place, assignment.removed())


def retired_in_comments(file: TextFile) -> Iterator[Finding]:
    """Find each `# numbaconf: ignore[...]` that lists a retired rule."""
    for rule in filter(file.text.__contains__, RETIRED_RULES):
        for comment in re.finditer(r"#[ \t]*numbaconf:[ \t]*ignore\[([^][\r\n]*)\]", file.text):
            if rule not in (rules := comment[1].replace(",", " ").split()):
                continue
            others = ", ".join(each for each in rules if each != rule)
            line = file.line(file.place(comment.start()).line or 0)
            if others or not line.rstrip().endswith(comment[0]):  # The comment has more to say.
                span = comment.span(1)
            else:
                span = file.span_to_remove(*comment.span())
            yield _retired_rule(rule, file, comment.start(), span, others)


def retired_in_list(rule: str, file: TextFile) -> Finding:
    """Report a retired rule in the `ignore` list of a pyproject.toml."""
    found = list(re.finditer(rf"""(=[ \t]*)?(["']){rule}\2""", file.text))
    if len(found) != 1:
        return _retired_rule(rule, file, 0, None)
    start, end = found[0].start(2), found[0].end()
    if found[0][1]:  # It stands alone, in the place of a list.
        return _retired_rule(rule, file, start, (start, end), "[]")
    return _retired_rule(rule, file, start, file.span_to_remove(start, end))


def _retired_rule(
    rule: str, file: TextFile, at: int, span: tuple[int, int] | None, text: str = ""
) -> Finding:
    message = f"{rule} is no longer a rule, since {RETIRED_RULES[rule]}"
    edit = Edit(*span, text, checked=hash(file.text), removes=rule) if span else None
    return RETIRED_NAME.found(message, "remove it", None, file.place(at), edit)
