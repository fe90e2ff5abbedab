"""Says why a function has no entry under its present key, by comparing that with earlier keys."""

from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from numbaconf.cache.introspection import name_of, without_addresses
from numbaconf.cache.keys.key import CODE, LINKED_TO, SETTING, SIGNATURE, Key

_OF_THE_FUNCTION = (
    "the code",
    "the default",
    "the global",
    "the variable",
    "the parameters",
    "the decorator",
)
_MOST_LABELS = 3


def header_for(key: Key, signature: str) -> dict[str, Any]:
    """What an entry says of itself, in a form that can be read without loading it."""
    return {"components": key.components, "signature": without_addresses(signature)}


class Explanation(NamedTuple):
    text: str
    is_a_change: bool = False  # Whether it also explains why the function's callers miss.


def why_missed(
    function: FunctionType,
    key: Key,
    signature: str,
    headers: Iterable[dict[str, Any]],
    setting_names: Mapping[str, str],
) -> Explanation:
    """Compare with the likest of the `headers`, those of entries for functions of this name."""
    signature = without_addresses(signature)
    earlier = [each for each in headers if "components" in each]
    if function.__name__ == "<lambda>":  # Only its code tells one from another.
        earlier = [each for each in earlier if each["components"][CODE] == key.components[CODE]]
    if not earlier:
        return Explanation("it is compiled for the first time")
    alike = [each["components"] for each in earlier if each["signature"] == signature]
    if not alike:
        return Explanation(f"the signature {signature} is new")
    labels = min((_differences(key.components, each) for each in alike), key=len)
    if not labels:
        return Explanation("another ufunc in this process has the same code")
    named = [_in_full(label, function, setting_names) for label in labels[:_MOST_LABELS]]
    more = f" and {len(labels) - _MOST_LABELS} more" if len(labels) > _MOST_LABELS else ""
    listed = ", ".join(named).replace(SIGNATURE, "a type in the signature")
    return Explanation(f"{listed}{more} changed", is_a_change=True)


def _in_full(label: str, function: FunctionType, setting_names: Mapping[str, str]) -> str:
    """A component's label as the user knows it."""
    if (attribute := label.removeprefix(SETTING)) != label:
        return SETTING + setting_names.get(attribute, attribute)
    return f"{label} of {name_of(function)}" if label.startswith(_OF_THE_FUNCTION) else label


def _differences(now: dict[str, str], then: dict[str, str]) -> list[str]:
    """The labels whose content differs; failing that, those that lead to other objects."""
    labels = [label for label in now | then if now.get(label) != then.get(label)]
    if CODE in labels:  # Other code names other globals, which is no news.
        labels = [label for label in labels if label in now and label in then]

    def content(components: dict[str, str], label: str) -> str:
        return components.get(label, "").partition(LINKED_TO)[0]

    return [label for label in labels if content(now, label) != content(then, label)] or labels
