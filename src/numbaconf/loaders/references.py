"""Fills in `${NAME}` and `${NAME:-default}` in a path that a configuration file names."""

import os
import re
from collections.abc import Mapping

from numbaconf.schema.kinds import Invalid

# An escape, a whole reference, or the start of a faulty one.
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?", re.ASCII)


class Unset(Invalid):
    """A reference has neither a value nor a default."""

    def __init__(self, name: str) -> None:
        super().__init__(f"set it, or give a default, as in ${{{name}:-some/folder}}")
        self.name = name


def names_in(text: str) -> set[str]:
    return {match[1] for match in _REFERENCE.finditer(text) if match[1]}


def filled(
    text: str, variables: Mapping[str, str], separator: str | None = None, stand_in: str = ""
) -> str:
    """The text with each reference replaced, once. An empty variable counts as unset.

    Raises `Unset` unless there is a `stand_in`, and `Invalid` for a faulty reference or for a
    variable that holds `separator` and is no URL. No message has a variable's value in it.
    """

    def value(match: re.Match[str]) -> str:
        name, default = match[1], match[2]
        if match[0] == "$${":
            return "${"
        if not name:
            raise Invalid("write ${NAME} or ${NAME:-default}, or $${ for the characters ${")
        if given := variables.get(name):
            if separator and separator in given and "://" not in given:
                raise Invalid(f"set {name} to one path, with no {separator!r} in it")
            return given
        if default is None and not stand_in:
            raise Unset(name)
        return stand_in if default is None else default

    return _REFERENCE.sub(value, text)


def hidden(message: str, template: str, variables: Mapping[str, str]) -> str:
    """The message with `${NAME}` in the place of each value that the template takes in."""
    names = {
        spelling: name
        for name in names_in(template)
        if (text := variables.get(name))
        for spelling in (text, os.path.normpath(text), repr(text)[1:-1])
        if len(spelling) > 3  # A shorter one is no secret, and would match the message's own words.
    }
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(pattern, lambda match: f"${{{names[match[0]]}}}", message) if names else message
