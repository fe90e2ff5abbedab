"""Quicker ways to the same answers, for the Python that a compile runs most often."""

from collections.abc import Callable
from functools import cache
from typing import Any


def variables_in(variables: Any, instructions: Any) -> Callable[..., list[Any]]:
    """A hook in the place of `Inst._rec_list_vars`, for an IR that has these classes.

    The original makes a call and four checks for each field.
    """
    roles = variables, instructions, list, tuple, dict

    @cache
    def role_of(kind: Any) -> Any:
        return next((each for each in roles if issubclass(kind, each)), None)

    def collect(values: Any, found: list[Any]) -> list[Any]:
        for value in values:
            if (role := role_of(value.__class__)) is None:
                continue
            if role is variables:
                found.append(value)
            elif role is instructions:
                found += value.list_vars()
            else:
                collect(value.values() if role is dict else value, found)
        return found

    return lambda _original, _instruction, value: collect((value,), [])


def values_of_flags(_original: Any, flags: Any) -> dict[str, Any]:
    """Stands in for `TargetConfig.values`. Each look-up of an overload hashes and compares them."""
    return {**_defaults_of(flags.__class__), **flags._values}


@cache
def _defaults_of(kind: Any) -> dict[str, Any]:
    return {name: option.default for name, option in kind.options.items()}
