"""Says why an entry does not serve a function or an environment, by comparing their keys."""

import ast
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

import numba

from numbaconf.cache.introspection import name_of, without_addresses
from numbaconf.cache.keys.compilers import Compiler
from numbaconf.cache.keys.key import CODE, LINKED_TO, SETTING, SIGNATURE, Key, environment
from numbaconf.patching.exceptions import tolerating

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


def environment_here(release: str) -> dict[str, str]:
    """The components that every key of this process has, as an entry's header gives them."""
    compiler = Compiler(numba.njit(lambda: None))
    compiler.prepare()
    return {label: ascii(value) for label, value in environment(compiler, release).items()}


def what_keeps_out(
    then: Mapping[str, str], here: Mapping[str, str], setting_names: Mapping[str, str]
) -> list[str]:
    """How an entry's environment differs from this one, as in "NumPy 2.4.5, here 2.4.6"."""
    differences = []
    for label in here:
        if then.get(label, here[label]) != here[label]:
            name = label.removeprefix(SETTING).removeprefix("the release of ")
            name = setting_names.get(name, name) if label.startswith(SETTING) else name
            differences.append(_contrast(name, _value_in(then[label]), _value_in(here[label])))
    return differences


def _value_in(component: str) -> Any:
    with tolerating(ValueError, SyntaxError, TypeError):
        value = ast.literal_eval(component)
        return "unset" if value in (None, "None") else value
    return component


def _contrast(name: str, then: Any, here: Any) -> str:
    """Show the part of two values by which a user would tell them apart."""
    match name, then, here:
        case "Python", (_, (*then,)), (_, (*here,)):
            then, here = (".".join(map(str, each[:3])) for each in (then, here))
        case "numbaconf" | "llvmlite", (then, _), (here, _):
            pass
        case "the CPU", (_, cpu, str(features)), (_, ours, str(our_features)) if cpu == ours:
            then, here = _only_in(features, our_features), _only_in(our_features, features)
            if not (then and here):
                return (
                    f"the CPU features {then}" if then else f"fewer CPU features, here also {here}"
                )
            name = "the CPU features"
        case "the CPU", (_, then, _), (_, here, _):
            pass
        case "whether SciPy is installed", _, _:
            return "SciPy, here none" if then else "no SciPy, here installed"
        case "opt", str(), str():  # Numba wraps the level in a class's name.
            then, here = (each.rpartition("(")[2].rstrip(")") for each in (then, here))
    return f"{name} {then}, here {'another build' if here == then else here}"


def _only_in(features: str, others: str) -> str:
    own = sorted({*features.split(",")} - {*others.split(","), ""})
    return ",".join(own[:_MOST_LABELS]) + ",..." * (len(own) > _MOST_LABELS)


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
