"""Windows batch files, where names ignore case and `set` keeps quotes in the value."""

import re
from collections.abc import Iterator

from numbaconf.loaders.assignment import NAME, Assignment, Form, Garbled, literal
from numbaconf.loaders.format import Format
from numbaconf.loaders.shapes import load_shapes
from numbaconf.loaders.text import TextFile

# `set NAME=value`, which runs up to the next operator, or `set "NAME=value"`.
_SET = re.compile(
    rf"""(?<![^\s@&|(])set[ \t]+(?:"(?P<inner>{NAME})=(?P<enclosed>[^"\r\n]*)"|"""
    rf"""(?P<name>{NAME})=(?P<value>(?:"[^"\r\n]*"|[^&|\r\n])*+))""",
    re.IGNORECASE,
)
_NOT_RUN = re.compile(r"(?i)^[ \t@]*(::|rem\b)|&[ \t]*(::|rem\b)|\becho\b[^&|)]*$")
_COMPUTED = re.compile(r"[%!^>]")
_MENTION = re.compile(rb"(?i)numba|cuda_|-profile")


def load_batch(file: TextFile) -> Iterator[Assignment]:
    found = {each.name_at: each for each in load_shapes(file)}  # Such as setx.
    expanded = {name.upper() for name in re.findall(rf"(?i)[%!]({NAME})", file.text)}
    for command in _SET.finditer(file.text):
        before = file.text[max(0, command.start() - 300) : command.start()].rpartition("\n")[2]
        if not _NOT_RUN.search(before):
            each = _variable(command, "(" in before, file)
            found[each.name_at] = each._replace(is_read_back=each.name in expanded)
    return (found[offset] for offset in sorted(found))


def _variable(command: re.Match[str], is_in_brackets: bool, file: TextFile) -> Assignment:
    name, value = ("inner", "enclosed") if command["inner"] else ("name", "value")
    typed, start = command[value], command.start(value)
    if is_in_brackets and name == "name":
        typed = typed.partition(")")[0]
    meant, garbled = typed.rstrip(), None
    if re.fullmatch(r"""(["']).*\1""", meant):
        meant = meant[1:-1]
        garbled = Garbled(typed, "cmd keeps quotes in the value", "remove the quotes")
    elif meant != typed:
        garbled = Garbled(typed, "cmd keeps the space after the value", "remove the space")
    written = None if _COMPUTED.search(typed) or not typed else literal(meant)
    place = (file, command.start(name), start, (start, start + len(typed)))
    return Assignment(
        command[name].upper(), written, Form.VARIABLE, *place, _quote, garbled=garbled
    )


def _quote(text: str) -> str | None:
    """Return the text if it means the same inside and outside quotes, or else `None`."""
    return text if re.fullmatch(r"[\w+=:,./\\-]+", text) else None


BATCH = Format(
    load_batch,
    r".*\.(bat|cmd)",
    may_hold_settings=lambda data: _MENTION.search(data) is not None,
    parses_it_whole=False,
    ignores_case=True,
)
