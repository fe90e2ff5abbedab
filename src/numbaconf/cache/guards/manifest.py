"""A record as an entry stores it, and the test of whether it still holds."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from numbaconf.cache.errors import Uncacheable, Unusable
from numbaconf.cache.guards.builds import BUILDS
from numbaconf.cache.guards.extensions import EXTENSIONS
from numbaconf.cache.guards.kinds import BorrowedGlobals, Guard, Marks, Registrations, Source
from numbaconf.cache.guards.record import Record
from numbaconf.cache.guards.resolution import Resolution
from numbaconf.cache.guards.warnings import Warnings
from numbaconf.cache.keys.fingerprint import digest_of
from numbaconf.cache.keys.key import digest_with_links, fingerprint_as
from numbaconf.cache.serialize import constants
from numbaconf.cache.serialize.pickling import Known
from numbaconf.cache.serialize.relocations import Relocations
from numbaconf.patching.inheritance import Inheritance


class Changed(Unusable):
    """A guard has another value than the entry expects. The message says which."""


class _Expectation(NamedTuple):
    guard: bytes
    digest: str

    def check(self, record: Record, known: Known) -> None:
        """Evaluate the guard, and add it to a record. Raises `Changed` if it has another value."""
        guard, earlier = known.loads(self.guard), set(record.callees)
        with suppress(Uncacheable):
            if digest_with_links(record.note(guard, guard.evaluate()), known) == self.digest:
                return
        causes = (BUILDS[each].change for each in record.callees - earlier)
        raise Changed(next(filter(None, causes), f"{guard.label} changed"))


class _Resolutions(NamedTuple):
    """The resolution guards that came between two guards."""

    topics: set[str]
    resolutions: bytes

    def check(self, contested: Mapping[str, object], known: Known, flags: Any) -> None:
        """Raise `Changed` if a third-party template would now win one of these resolutions."""
        if self.topics.isdisjoint(contested):
            return
        with Inheritance.now()._replace(flags=flags).in_force():
            for resolution in known.loads(self.resolutions):
                if resolution.topic in contested and resolution.is_taken_over():
                    raise Changed(f"an overload has taken over {resolution.topic}")


class Manifest(NamedTuple):
    """Each part is pickled with the objects that are known by the time that it is needed."""

    steps: list[_Expectation | _Resolutions]
    topics: list[str]
    pickles: dict[bytes, bytes]
    static_variables: list[str]  # Such as a shared array, which its callers must have in common.
    warnings: Warnings
    relocations: Relocations

    @classmethod
    def of(
        cls,
        record: Record,
        library: Any,
        known: Known,
        static_variables: list[str],
        names: frozenset[str],
    ) -> "Manifest":
        """Store a record. `known` starts as the links of the key, and grows with each value.

        `names` are the attributes that the unrunnable code in the key may read.
        """
        steps: list[_Expectation | _Resolutions] = []
        stored_already: set[Resolution] = set()

        def store(guard: Guard) -> None:
            data = known.dumps(guard)
            steps.append(_Expectation(data, digest_with_links(record.expected[guard], known)))

        def store_resolutions(resolutions: set[Resolution]) -> set[Resolution]:
            data, stored = _pickle_resolutions(resolutions - stored_already, known)
            stored_already.update(stored)
            steps.extend([_Resolutions({each.topic for each in stored}, data)] if stored else [])
            return resolutions - stored_already

        # What cannot be stored yet waits, since a low-level extension may lead to its subject.
        later_guards: list[Guard] = []
        later_resolutions: set[Resolution] = set()
        for step in record.in_order():
            if not isinstance(step, Guard):
                later_resolutions |= store_resolutions(step - later_resolutions)
            elif not (isinstance(step, Source) and step.function is known.objects[1]):
                try:  # The function's own source is left out, as its key covers that.
                    store(step)
                except Uncacheable:
                    later_guards.append(step)
        for guard in later_guards:
            for each in _storable_forms(guard, record, known):
                store(each)
        for topic in sorted(
            {resolution.topic for resolution in store_resolutions(later_resolutions)}
        ):
            guard = Registrations(topic, with_typers=True)
            record.note(guard, guard.evaluate())
            store(guard)
        if names := names.union(*(each.names for each in record.expected.values())):
            read = [each.function for each in record.expected if isinstance(each, Source)]
            for marks in [Marks(each, names) for each in read if each in known]:
                record.note(marks, marks.evaluate())
                store(marks)

        functions = known.functions()
        portable = {d: constants.portable(d, v, functions) for d, v in record.pickles.items()}
        pickles = {data: known.dumps(value) for data, value in portable.items() if value}
        code = known.objects[1].__code__
        warnings = Warnings([*record.warnings.values()], code.co_filename, code.co_firstlineno)
        relocations = Relocations.of(library, known)
        return cls(steps, sorted(record.topics), pickles, static_variables, warnings, relocations)

    @property
    def is_unrepeatable(self) -> bool:
        """Whether another compile would differ, in a static variable or a copy of a class."""
        return bool(self.static_variables) or any(map(constants.is_a_copy, self.pickles))

    def identity(self, key: str) -> str:
        """A digest that is equal only for code that does the same, and holds the same pickles."""
        expected = [each.digest for each in self.steps if isinstance(each, _Expectation)]
        held = sorted(self.pickles), self.static_variables, [*self.relocations.symbols]
        return digest_of(ascii((key, expected, held)))

    def replay(self, known: Known, flags: Any, with_resolutions: bool) -> Record:
        """Take each step again, in order. Raises `Changed` at the first that ends otherwise.

        Up to that point a compile would have done the same, so this does nothing to the process
        that the compile would not have done. The record has resolution guards only
        `with_resolutions`, since they are slow to unpickle.
        """
        record, contested = Record(topics=set(self.topics)), self._third_party_typers()
        for step in self.steps:
            if isinstance(step, _Expectation):
                step.check(record, known)
            else:
                step.check(contested, known, flags)
                record.note_resolutions(known.loads(step.resolutions) if with_resolutions else ())
        for guard in record.unguarded_extensions(known.objects):
            raise Changed(f"{guard.label} was registered")
        if (now := self._third_party_typers()) != contested:  # One overload has registered another.
            for step in self.steps:
                if isinstance(step, _Resolutions):
                    step.check(now, known, flags)
        record.warnings = {each[:3]: each for each in self.warnings.given}
        return record

    def _third_party_typers(self) -> dict[str, list[type]]:
        return {topic: typers for topic in self.topics if (typers := EXTENSIONS.typers_for(topic))}

    def translate_pickles(self, record: Record, known: Known) -> None:
        """Make the objects that are pickled into the code those of this process."""
        for data, stored in self.pickles.items():
            record.pickles[data] = value = known.loads(stored)
            if not constants.translate(data, value):
                raise Unusable("its code is already in use, with other classes or objects")


def _storable_forms(guard: Guard, record: Record, known: Known) -> list[Guard]:
    """The guards to store in place of one whose subject was not known when the compile met it.

    Most are simply tried again. But Numba also reads the source of functions that no other process
    could find. If it copied one from a known function, that function's source is guarded instead,
    and so are any other globals that the copy was given. If Numba or a low-level extension
    generated it, nothing is stored for it, since the guards about its generator cover it.
    """
    if not isinstance(guard, Source) or guard.function in known:
        return [guard]
    if fingerprint_as(guard.label, guard.evaluate()).digest != record.expected[guard].digest:
        raise Uncacheable(f"{guard.label} changed after this process had compiled it")
    copy, functions = guard.function, known.functions()
    host = next((each for each in functions if each.__globals__ is copy.__globals__), None)
    sources: list[Guard] = []
    for original in (each for each in functions if each.__code__ is copy.__code__):
        sources.append(Source(original, guard.with_place))
        if host and original.__globals__ is not host.__globals__:
            sources.append(BorrowedGlobals(original, host))
    for each in sources:
        record.note(each, each.evaluate())
    return sources


def _pickle_resolutions(
    resolutions: set[Resolution], known: Known
) -> tuple[bytes, set[Resolution]]:
    """Pickle the resolution guards whose argument types can be stored, and say which those are."""
    with suppress(Uncacheable):
        return known.dumps(list(resolutions)), resolutions
    is_storable: dict[int, bool] = {}

    def can_store(argument: Any) -> bool:
        if id(argument) not in is_storable:
            try:
                is_storable[id(argument)] = bool(known.dumps(argument))
            except Uncacheable:
                is_storable[id(argument)] = False
        return is_storable[id(argument)]

    stored = {each for each in resolutions if all(map(can_store, each.arguments + each.keywords))}
    return known.dumps(list(stored)), stored
