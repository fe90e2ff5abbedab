"""Judges the assignments of one source, on their own."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from numbaconf.checks import names, values
from numbaconf.checks.bindings import Binding, Given, each_value
from numbaconf.checks.retired import retired_setting
from numbaconf.checks.surprises import SURPRISING_VALUE
from numbaconf.checks.unknown_names import unknown_name, variable_for
from numbaconf.findings import Finding, Origin, any_fatal
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.loaders.config_file import DUPLICATE_KEY, has_references
from numbaconf.schema.cuda_kinds import Unparsed
from numbaconf.schema.kinds import Invalid, Items, as_written, items_of
from numbaconf.schema.modules import MODULES, flattened
from numbaconf.schema.own_fields import TRUST
from numbaconf.schema.registry import SETTINGS
from numbaconf.schema.setting import Setting
from numbaconf.schema.target import Target

# The sources whose paths may have ${NAME}. An argument is one that `config set` is to write.
_IN_A_FILE = ("user file", "project file", "extended file", "profile", "argument")


@dataclass(eq=False, repr=False)
class Overlay:
    """What one source sets, and what is wrong with it."""

    source: str
    target: Target
    bindings: dict[str, Binding] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    blanks: set[str] = field(default_factory=set)  # Variables that are given an empty value.

    @classmethod
    def check(cls, assignments: Iterable[Assignment], source: str, target: Target) -> "Overlay":
        overlay = cls(source, target)
        keys: dict[Setting, Assignment] = {}
        twice: set[str | None] = set()
        for assignment in _with_modules_unpacked(assignments):
            setting = names.identify(assignment)
            if setting is None:
                overlay._add_unknown(assignment)
            elif assignment.form in (Form.VARIABLE, Form.ATTRIBUTE):
                overlay._add(assignment, setting)  # A script may well set a variable twice.
            elif (first := keys.setdefault(setting, assignment)) is assignment:
                overlay._add(assignment, setting)
            else:
                overlay._add_duplicate(assignment, first, setting)
                twice.add(setting.variable)
        # Repairing the first would not settle which of the two is meant.
        overlay.findings = [
            replace(each, edit=None) if each.variable in twice else each
            for each in overlay.findings
        ]
        return overlay

    def tolerate_cuda(self, environ: Mapping[str, str]) -> None:
        """An inherited value for CUDA or OpenMP is often the platform's, and they take any text."""
        theirs = {name for name in environ.keys() & SETTINGS.keys() if SETTINGS[name].is_a_librarys}
        for name in theirs - self.blanks:
            text = environ[name]
            value = self.bindings[name].value if name in self.bindings else Unparsed(text)
            self.bindings[name] = Binding(value, text, Origin(self.source, text), native=True)
        for index, each in enumerate(self.findings):
            if each.variable in theirs and each.severity == "error":
                message = f"{each.message}; {SETTINGS[each.variable].reader} gets it unchanged"
                self.findings[index] = SURPRISING_VALUE.found(message, each.help, each.variable)

    @property
    def _is_users_word(self) -> bool:
        """Whether it is known before the search for a project's file, and may decide that."""
        later = ("project file", "extended file", "profile", "env file", "override")
        return not self.source.startswith(later)

    def _add(self, assignment: Assignment, setting: Setting) -> None:
        target = self.target
        self._report(names.unread_setting(assignment, setting, target))
        if not setting.is_read_by(target):
            return
        if setting.variable == TRUST and assignment.written and not self._is_users_word:
            message = "trust counts only at the top of your own file, and in the environment"
            place = assignment.name_place
            self._report(SURPRISING_VALUE.found(message, "move it there", TRUST, place))
            return
        self._report(names.late_assignment(assignment, setting))
        misread = self._report(names.misread_key(assignment, setting))
        try:
            if has_references(assignment, setting) and self.source.startswith(_IN_A_FILE):
                self._add_template(assignment, setting)
                return
            value = values.intended(assignment, setting, target)
        except Invalid as error:
            self._report(values.invalid_value(assignment, setting, target, error))
            return
        if assignment.written is None:
            return

        text = setting.kind.join(assignment.written)
        doubts = each_value.run(Given(setting, value, text, target, assignment.value_place))
        self.findings += doubts
        if any_fatal(doubts):
            return

        is_stock = assignment.form is Form.VARIABLE or (
            assignment.form is Form.KEY and setting.attribute is not None
        )
        if value is None:
            self.blanks.add(setting.variable)
            self._report(values.misread_blank(assignment, setting, target) if is_stock else None)
            return
        if is_stock and setting.reader != "numbaconf":
            misread |= self._report(values.misread_value(assignment, setting, value, target))
        elif assignment.form is Form.ATTRIBUTE:
            self._report(values.misread_attribute(assignment, setting, value, target))

        origin = Origin(self.source, text, *assignment.value_place)
        # A spelling that works is kept, so that numba.config holds what it would without us.
        would_vanish = not text and sys.platform == "win32"
        if would_vanish or not values.reads_as_meant(text, value, setting, target):
            text = setting.kind.format(value)
        native = is_stock and not misread and setting.reader != "numbaconf"
        self.bindings[setting.variable] = Binding(value, text, origin, native)

    def _add_template(self, assignment: Assignment, setting: Setting) -> None:
        """Judge a path that has ${NAME} by its defaults, and bind it unfilled. Raises `Invalid`."""
        from numbaconf.loaders.references import filled  # Few files have one.

        written, place = assignment.written or "", assignment.value_place
        items = tuple(
            filled(item, {}, stand_in="1" if "://" in item else "/x") for item in items_of(written)
        )
        example = items[0] if isinstance(written, str) else items
        value = values.intended(assignment._replace(written=example), setting, self.target)
        text = (setting.kind.separator or "").join(items_of(written))
        if value is not None and "$${" not in text:
            given = Given(setting, value, setting.kind.join(example), self.target, place)
            self.findings += each_value.run(given)
        if assignment.form is Form.KEY and setting.attribute:
            message = f"{self.target} does not fill in ${{NAME}}, and the file has activate: false"
            help = "write out the path, or delete that line"
            self._report(values.MISREAD_VALUE.found(message, help, setting.variable, place))
        origin = Origin(self.source, text, *place)
        self.bindings[setting.variable] = Binding(Unparsed(text), text, origin, template=written)

    def _add_unknown(self, assignment: Assignment) -> None:
        if self._report(retired_setting(assignment)):
            return
        variable = variable_for(assignment)
        if not self.target.reads_unlisted(variable):
            self._report(unknown_name(assignment))
        elif assignment.written is not None:
            written, loaded = assignment.written, assignment.loaded
            text = str(int(loaded)) if isinstance(loaded, bool) else Items().join(written)
            origin = Origin(self.source, text, *assignment.value_place)
            self.bindings[variable] = Binding(
                text, text, origin, assignment.form is not Form.OWN_KEY
            )

    def _add_duplicate(self, assignment: Assignment, first: Assignment, setting: Setting) -> None:
        line = first.name_place.line
        message = f"{setting.key} is given twice" + (f", first on line {line}" if line else "")
        place = assignment.name_place
        self._report(DUPLICATE_KEY.found(message, "keep one", setting.variable, place))

    def _report(self, finding: Finding | None) -> bool:
        if finding:
            self.findings.append(finding)
        return finding is not None


def _with_modules_unpacked(assignments: Iterable[Assignment]) -> Iterator[Assignment]:
    """Put each option that NUMBACONF_MODULES or `modules=` has in the place of the whole."""
    for each in assignments:
        if each.name not in (MODULES, "modules"):
            yield each
            continue
        try:
            is_json = each.written and not isinstance(each.loaded, Mapping)
            options = list(flattened(json.loads(str(each.written)) if is_json else each.loaded))
        except (ValueError, RecursionError):
            yield each  # It is blank, or gets its finding.
            continue
        for key, value in options:
            written = None if value is None else as_written(value)
            yield Assignment(key, written, Form.OWN_KEY, each.file, each.name_at, loaded=value)


def merge(overlays: Iterable[Overlay]) -> dict[str, Binding]:
    """Stack overlays, weakest first; each binding remembers those beneath it."""
    merged: dict[str, Binding] = {}
    for level, overlay in enumerate(overlays):
        for variable, binding in overlay.bindings.items():
            origin = binding.origin
            if beneath := merged.get(variable):
                origin = replace(origin, overrode=beneath.origin)
            merged[variable] = binding._replace(origin=origin, level=level)
    return merged
