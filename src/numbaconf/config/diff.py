"""The difference between two configurations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from numbaconf.findings import Origin, printable
from numbaconf.schema.modules import option_setting
from numbaconf.schema.registry import SETTINGS, key_of


@dataclass(frozen=True, slots=True)
class Change:
    """One setting's old and new value. `reason` says why it is not applied, or not everywhere."""

    variable: str
    old: Any
    new: Any
    origin: Origin
    applied: bool = True
    reason: str | None = None

    def __str__(self) -> str:
        return _line(self.variable, self)


class Diff(tuple[Change, ...]):
    """An immutable sequence of changes, empty when nothing changed."""

    __slots__ = ()

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "no changes"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        rows = [
            (c.variable, display(c.variable, c.old), display(c.variable, c.new), c.origin, _note(c))
            for c in self
        ]
        return html_table(
            "" if rows else "No changes", ("Variable", "Old", "New", "From", ""), rows
        )


NO_CHANGES = Diff()


def by_key(changes: Iterable[Change]) -> str:
    """A line for each change, as commands print it: under the setting's key, not its variable."""
    return "\n".join(_line(key_of(each.variable), each) for each in changes)


def display(variable: str, value: Any) -> str:
    """A setting's value, for people."""
    if value is None:
        return "unset"
    if isinstance(value, bool):
        return str(value).lower()
    setting = None if isinstance(value, str) else SETTINGS.get(variable) or option_setting(variable)
    return (setting.kind.format(value) if setting else str(value)) or "none"


def html_table(
    title: str, head: Sequence[str], rows: Sequence[Sequence[object]], notes: Iterable[object] = ()
) -> str:
    """For notebooks. The classes keep MathJax from reading a `$` as mathematics."""

    def tags(tag: str, texts: Iterable[object]) -> str:
        left = f'<{tag} style="text-align: left">'
        return "".join(f"{left}{escape(printable(str(text)))}</{tag}>" for text in texts)

    lines = [tags("th", head), *(tags("td", row) for row in rows)]
    table = "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>" if rows else ""
    body = tags("p", filter(None, [title])) + table + tags("p", notes)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _line(name: str, change: Change) -> str:
    old, new = (display(change.variable, value) for value in (change.old, change.new))
    note = _note(change) and f" [{_note(change)}]"
    return printable(f"{name}: {old} -> {new} ({change.origin}){note}")


def _note(change: Change) -> str:
    return (change.reason or "") if change.applied else f"pending: {change.reason}"
