"""What a compile turned out to depend on, gathered from the steps that it was seen to take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numbaconf.cache import introspection
from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.frames import Made, Pickled, Refusal, Typed, Used
from numbaconf.cache.guards.builds import BUILDS, build_of
from numbaconf.cache.guards.extensions import EVERYTHING, EXTENSIONS
from numbaconf.cache.guards.generators import TypeBehaviour
from numbaconf.cache.guards.kinds import Guard, Observed, Registrations
from numbaconf.cache.guards.resolution import Resolution
from numbaconf.cache.guards.warnings import Warned
from numbaconf.cache.keys.fingerprint import Fingerprint
from numbaconf.cache.keys.key import fingerprint_as, settings
from numbaconf.cache.serialize.machine_code import linked_into, objects_linked_by
from numbaconf.cache.serialize.relocations import owners_in
from numbaconf.patching.provenance import is_released


@dataclass(eq=False, repr=False)
class Record:
    """All that one piece of machine code depends on, besides its key."""

    expected: dict[Guard, Fingerprint] = field(default_factory=dict)  # In the compile's order.
    # By how many other guards came first.
    resolutions: dict[int, set[Resolution]] = field(default_factory=dict)
    topics: set[str] = field(default_factory=lambda: {EVERYTHING})
    pickles: dict[bytes, Any] = field(default_factory=dict)
    warnings: dict[Any, Warned] = field(default_factory=dict)  # By category, text and place.
    callees: set[Any] = field(default_factory=set)  # The libraries that the guards stand for.
    inherited: set[Any] = field(default_factory=set)  # Those whose records are a part of this one.
    settings: Mapping[str, str] = field(default_factory=settings)

    def note(self, guard: Guard, value: Any) -> Fingerprint:
        """Keep a value's fingerprint. Raises `Uncacheable` if it contradicts an earlier one."""
        numbas: list[Any] = []
        found = fingerprint_as(guard.label, self._with_identities(value, numbas))
        self._keep(guard, found)
        for library in numbas:  # As when an overload returns one of Numba's implementations.
            if found.opaque:
                raise Uncacheable(f"{guard.label} gives Numba a value that is not a constant")
            self.inherit(library)
        return found

    def note_resolutions(self, resolutions: Iterable[Resolution]) -> None:
        self.resolutions.setdefault(len(self.expected), set()).update(resolutions)

    def in_order(self) -> Iterator[Guard | set[Resolution]]:
        """The guards, and between them the resolution guards, as the compile came to them."""
        for position, guard in enumerate([*self.expected, None]):
            yield from filter(None, (self.resolutions.get(position), guard))

    def inherit(self, library: Any) -> None:
        """Depend on all that one of Numba's own functions does, which has gone into this code."""
        if library in self.inherited:
            return
        self.inherited.add(library)
        if (other := build_of(library).record) is None:
            raise BUILDS[library].refusal_of_callers(library.name)
        if other.settings != self.settings:
            raise Uncacheable(f"it uses {library.name}, which was compiled under other settings")
        for guard in other.unguarded_extensions(()):
            raise Uncacheable(f"{guard.label} came after {library.name} was compiled")
        for step in other.in_order():
            if isinstance(step, Guard):
                self._keep(step, other.expected[step])
            else:
                self.note_resolutions(step)
        self.topics |= other.topics
        self.pickles |= other.pickles
        self.warnings = other.warnings | self.warnings
        self.callees |= other.callees

    def unguarded_extensions(self, links: Iterable[Any]) -> list[Guard]:
        """The guards that this code still needs on what is registered, and on third-party types.

        They are for its topics, for these links, and for the links of its guards' values.
        """
        EXTENSIONS.refresh()
        observed = (link for each in self.expected.values() for link in each.links)
        subjects = {id(each): each for each in (*sorted(self.topics), *links, *observed)}.values()
        guards: list[Guard] = [Registrations(s) for s in subjects if EXTENSIONS.low_level_for(s)]
        guards += map(TypeBehaviour, filter(_is_a_third_party_type, subjects))
        return [each for each in guards if each not in self.expected]

    def _keep(self, guard: Guard, found: Fingerprint) -> None:
        if self.expected.setdefault(guard, found).digest != found.digest:
            raise Uncacheable(f"{guard.label} changed while this process was compiling")

    def _with_identities(self, value: Any, numbas: list[Any]) -> Any:
        """A guard's value, with each compiled function in it replaced by its identity.

        One of Numba's own has none. Its flags stand for it, and its library is added to `numbas`.
        """
        if type(value) is tuple:
            return tuple(self._with_identities(each, numbas) for each in value)
        if (objects := objects_linked_by(value)) is None:
            return value
        build = build_of(value.library)
        if build.record is not None:
            numbas.append(value.library)
            return build.flags
        if build.identity is None:
            raise build.refusal_of_callers(value.library.name)
        self.callees.add(value.library)
        return build.identity, introspection.ByReference(owners_in(value.library)), *objects


def record_of(
    steps: list[Any], library: Any, links: Sequence[Any], opaque: Mapping[str, tuple[Any, ...]]
) -> Record:
    """The record of a compile that has just made a library. Raises `Uncacheable`.

    `links` and `opaque` are those of the function's key.
    """
    record, typed, made = Record(), [], [library]
    for step in steps:
        match step:
            case str():
                record.topics.add(step)
            case Resolution():
                record.note_resolutions([step])
                record.topics.add(step.topic)
            case Used():
                record.inherit(step.library)
                if step.flags not in (None, BUILDS[step.library].flags):
                    raise Uncacheable(f"{step.library.name} kept the options of an earlier caller")
            case Made():
                made.append(step.library)
            case Observed():
                record.note(*step)
            case Typed():
                typed.append(step.value)
            case Pickled():
                record.pickles[step.data] = step.value
            case Warned():
                record.warnings[step[:3]] = step
            case Refusal():
                raise Uncacheable(step.reason)
    # Whatever library has been linked in, even behind the hooks, the record must stand for it.
    for each in (linked for part in made for linked in linked_into(part)):
        if not (each in made or each in record.callees or _is_a_sister_loop(each, record)):
            record.inherit(each)
    while unguarded := record.unguarded_extensions(links):  # One extension may lead to another.
        for guard in unguarded:
            record.note(guard, guard.evaluate())
    observed = [(guard.label, each.opaque) for guard, each in record.expected.items()]
    _refuse_constants(typed, [*observed, *opaque.items()])
    return record


def _is_a_sister_loop(library: Any, record: Record) -> bool:
    """Whether a library is another loop of a ufunc that is called. Numba links in all of them."""
    ufuncs = (getattr(guard, "ufunc", None) for guard in record.expected)
    return any(library in introspection.loops_of(each) for each in ufuncs if each is not None)


def _is_a_third_party_type(subject: Any) -> bool:
    return introspection.is_type(subject) and not is_released(type(subject))


def _refuse_constants(typed: list[Any], opaque: list[tuple[str, tuple[Any, ...]]]) -> None:
    """Raise `Uncacheable` if the compile gave a type to a value that no fingerprint covers.

    `opaque` has those that it could have met, by label. They are matched by class, since a module
    may make up a new object each time that it is asked.
    """
    labels = {type(each): label for label, values in opaque for each in values}
    for value in typed:
        if type(value) in labels and fingerprint_as(labels[type(value)], value).opaque:
            what = f"a {type(value).__name__}, which is not a constant"
            raise Uncacheable(f"{labels[type(value)]} holds {what}")
