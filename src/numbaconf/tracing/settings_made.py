"""Notices each setting that a traced program makes, and whether it comes too late or is lost."""

import os
import sys
from collections.abc import Callable

from numbaconf.patching.events import follow_assignments
from numbaconf.runtime.process import Numba
from numbaconf.schema.own_fields import POOLS
from numbaconf.schema.registry import BY_ATTRIBUTE, SETTINGS
from numbaconf.schema.setting import Setting, Stage
from numbaconf.tracing.log import Event, programs_line
from numbaconf.tracing.probes import follow_variables


class SettingsMade:
    """Follows the variables that a program sets, and the attributes it assigns on `numba.config`.

    Each gets a `set` event. A `late` event follows if the setting had already been read, and a
    `wiped` event if Numba overwrites the attribute by parsing its variables again.
    """

    def __init__(self, numba: Numba, write: Callable[..., None]) -> None:
        self._numba, self._write = numba, write
        self._unread: dict[str, Event] = {}  # Variables that Numba has yet to parse.
        self._assigned: dict[str, tuple[object, Event]] = {}  # Attributes that a parse may wipe.
        follow_variables(self._before_variable_is_set)
        follow_assignments(self._before_attribute_is_set)

    def check(self) -> None:
        """Report the earlier settings that have turned out to be late or wiped.

        Call this around each compile, which is the only time that Numba parses its variables again.
        """
        for name, made in list(self._unread.items()):
            is_settled = self._is_in_force(made) or os.environ.get(name) != made["text"]
            if is_settled or self._report_if_late(SETTINGS[name], made, is_unread=True):
                self._unread.pop(name, None)
        for name, (value, made) in list(self._assigned.items()):
            if (now := self._numba.attributes.get(name)) != value:
                self._write("wiped", now=now, **made)
                self._assigned.pop(name, None)

    def _before_variable_is_set(self, name: str, text: str) -> None:
        is_a_change = (name in SETTINGS or name in POOLS) and os.environ.get(name) != text
        if not is_a_change or not (made := self._record(name, text)):
            return
        if name in POOLS:
            if "numpy" in sys.modules:
                self._write("late", moment="when NumPy is imported", **made)
            return
        is_settled = self._is_in_force(made) or self._report_if_late(SETTINGS[name], made)
        if not is_settled and SETTINGS[name].attribute and self._numba.is_imported:
            self._unread[name] = made

    def _before_attribute_is_set(self, name: str, value: object) -> None:
        self._assigned.pop(name, None)
        setting = BY_ATTRIBUTE.get(name)
        if setting and (made := self._record(setting.variable, str(value))):
            # Each decorator looks at DISABLE_JIT afresh.
            may_be_late = name != "DISABLE_JIT" and self._numba.attributes.get(name) != value
            if not (may_be_late and self._report_if_late(setting, made)):
                self._assigned[name] = value, made

    def _record(self, variable: str, text: str) -> Event | None:
        """Write a `set` event and return it, unless Numba or numbaconf made the setting."""
        if not (line := programs_line(direct_only=True)):
            return None
        made = {"variable": variable, "text": text, "line": line}
        self._numba.look()
        self._write("set", **made)
        return made

    def _is_in_force(self, made: Event) -> bool:
        """Whether Numba has this value already, from its last parse or as an attribute."""
        attribute = SETTINGS[made["variable"]].attribute or ""
        parsed = (self._numba.last_read() or {}) if self._numba.is_imported else {}
        in_force = (parsed.get(made["variable"]), self._numba.attributes.get(attribute))
        return made["text"] in map(str, in_force)

    def _report_if_late(self, setting: Setting, made: Event, is_unread: bool = False) -> bool:
        """Write a `late` event if the setting has been read already, and return whether it has.

        `is_unread` says that Numba has still not parsed the variable. One that decorators read is
        then late as soon as a function has been decorated.
        """
        stage = setting.stage
        if setting.live_from and self._numba.is_imported:
            stage = setting.stage_in(sys.modules["numba"].version_info.short)
        is_missed = is_unread and stage is Stage.DECORATION
        if is_late := self._numba.has_passed(Stage.FIRST_DECORATION if is_missed else stage):
            self._write("late", moment=stage.value, **made)
        return is_late
