"""Quicker ways to the same answers, for the Python that a compile runs most often."""

from functools import cache
from typing import Any

from numba.core import ir

_CONTAINERS = (list, tuple, dict)


def variables_in(_original: Any, _instruction: Any, value: Any) -> list[Any]:
    """Stands in for `Inst._rec_list_vars`, which makes a call and four checks for each field."""
    found: list[Any] = []
    _collect((value,), found)
    return found


def _collect(values: Any, found: list[Any]) -> None:
    for value in values:
        if (role := _role_of(value.__class__)) is None:
            continue
        if role is ir.Var:
            found.append(value)
        elif role is ir.Inst:
            found += value.list_vars()
        else:
            _collect(value.values() if role is dict else value, found)


@cache
def _role_of(kind: Any) -> type | None:
    return next((each for each in (ir.Var, ir.Inst, *_CONTAINERS) if issubclass(kind, each)), None)


def values_of_flags(_original: Any, flags: Any) -> dict[str, Any]:
    """Stands in for `TargetConfig.values`. Each look-up of an overload hashes and compares them."""
    return {**_defaults_of(flags.__class__), **flags._values}


@cache
def _defaults_of(kind: Any) -> dict[str, Any]:
    return {name: option.default for name, option in kind.options.items()}
