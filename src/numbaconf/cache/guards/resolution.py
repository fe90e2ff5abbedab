"""Overload-resolution guards: would an extension now take over a call that Numba resolved?"""

from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

from numba.core import errors, target_extension, types, utils

from numbaconf.cache.backends import typing_context
from numbaconf.cache.frames import FRAMES
from numbaconf.cache.guards.extensions import EXTENSIONS
from numbaconf.cache.guards.kinds import Keywords, Route, ValueArgument
from numbaconf.cache.introspection import name_of
from numbaconf.patching.exceptions import raise_if_the_programs
from numbaconf.patching.provenance import cells_of, has_third_party_code


class Resolution(NamedTuple):
    """A step: a call or an attribute that Numba's own code resolved, or that nothing did.

    It would be slow to resolve again, and Numba's release fixes the result. But an extension may
    take it over, so each extension that stands ahead of Numba's template is tried on it.
    """

    topic: str
    route: Route
    arguments: tuple[Any, ...]  # For an attribute, only its owner's type.
    keywords: Keywords
    winner: str | None  # The name of Numba's template.

    def is_taken_over(self) -> bool:
        """Whether a third-party template would now accept it before Numba's own."""
        third_party = EXTENSIONS.typers_for(self.topic)
        if self.route == "attribute" and self.winner:
            overloads = overloads_of(typing_context(), self.arguments[0], self.topic[1:])
            if any(has_third_party_code(type(each)) for each in overloads):
                return True
        with FRAMES.stack[-1].evaluating():
            return any(
                self._is_accepted_by(template)
                for templates in self._rankings(third_party)
                for template in self._ahead_of_winner(templates)
                if has_third_party_code(class_of(template))
            )

    def _rankings(self, third_party: list[Any]) -> Iterator[list[Any]]:
        """Each list of templates that Numba would go through, in its order."""
        if self.route == "attribute":
            yield _ranked(list(typing_context()._get_attribute_templates(self.arguments[0])))
            return
        for key in {id(template.key): template.key for template in third_party}.values():
            if self.route == "builtin":
                yield typing_context()._functions.get(key, [])
            else:
                yield _ranked(getattr(typing_context()._lookup_global(key), "templates", []))

    def _ahead_of_winner(self, templates: list[Any]) -> list[Any]:
        names = [template_name(each) for each in templates]
        # Names are not quite unique, so take the last that may be the winner.
        return templates[: max((i for i, n in enumerate(names) if n == self.winner), default=None)]

    def _is_accepted_by(self, template: Any) -> bool:
        arguments, keywords = tuple(map(ValueArgument.open, self.arguments)), dict(self.keywords)
        try:
            if self.route == "attribute":
                return template.resolve(arguments[0], self.topic[1:]) is not None
            if self.route == "builtin":
                resolve, key = type(typing_context())._resolve_builtin_function_type, template.key
                return resolve(with_only(template, key), key, arguments, keywords) is not None
            return (
                types.Function(template).get_call_type(typing_context(), arguments, keywords)
                is not None
            )
        except Exception as error:  # Only a refusal of a call makes Numba go on to the next.
            raise_if_the_programs(error)
            is_a_refusal = isinstance(error, errors.TypingError | errors.UnsupportedError)
            return not (is_a_refusal and self.route == "function")


def with_only(template: Any, key: Any) -> Any:
    """A stand-in for the typing context, in which the builtin route has just one template."""
    return SimpleNamespace(_functions={key: [template]})


def overloads_of(context: Any, kind: Any, name: str) -> list[Any]:
    """The template of each `overload_method` or `overload_attribute` for this name of a type.

    Numba takes the attribute's type from the first template, but may take its code from any.
    """
    templates = context._get_attribute_templates(kind)
    return [each for each in templates if getattr(each, "_attr", None) == name]


def class_of(template: Any) -> type:
    return template if isinstance(template, type) else type(template)


def template_name(template: Any) -> str:
    """A name for a template that is the same in each process."""
    kind: Any = class_of(template)
    function = getattr(kind, "_overload_func", None) or getattr(kind, "_definition_func", None)
    if isinstance(function, FunctionType):
        wrapped = cells_of(function).get("fn", function)  # As register_jitable holds it.
        return f"{kind.__name__} {name_of(wrapped).rpartition('.')[2]}"
    return f"{kind.__name__} {kind.__base__.__name__}"


def _ranked(templates: Any) -> list[Any]:
    with suppress(errors.UnsupportedError):  # None is for the CPU.
        target = target_extension.get_local_target(typing_context())
        return list(utils.order_by_target_specificity(target, templates))
    return []
