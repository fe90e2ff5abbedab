"""A record as an entry stores it, and the test of whether it still holds."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from numbaconf.adapter import constants
from numbaconf.adapter.anatomy import Uncacheable
from numbaconf.adapter.extensions import EXTENSIONS
from numbaconf.adapter.inheritance import Inheritance
from numbaconf.adapter.machine_code import Unusable
from numbaconf.adapter.offers import Offer
from numbaconf.adapter.pickling import Known
from numbaconf.adapter.questions import BorrowedGlobals, LowLevelCode, Question, Source
from numbaconf.cache.description import digest_of
from numbaconf.cache.name import describe_as, digest_with_links
from numbaconf.cache.record import BUILDS, Record


class Changed(Unusable):
    """A question has another answer than the entry's. The message says which."""


class _Answer(NamedTuple):
    question: bytes
    digest: str

    def check(self, record: Record, known: Known) -> None:
        """Ask the question, and add it to a record. Raises `Changed` if it has another answer."""
        question, earlier = known.loads(self.question), set(record.callees)
        with suppress(Uncacheable):
            if digest_with_links(record.note(question, question.ask()), known) == self.digest:
                return
        causes = (BUILDS[each].change for each in record.callees - earlier)
        raise Changed(next(filter(None, causes), f"{question.label} changed"))


class _Offers(NamedTuple):
    """The offers that came between two questions."""

    topics: set[str]
    offers: bytes

    def check(self, contested: Mapping[str, object], known: Known, flags: Any) -> None:
        """Raise `Changed` if a foreign template of a contested topic would take an offer over."""
        if self.topics.isdisjoint(contested):
            return
        with Inheritance.now()._replace(flags=flags).in_force():
            for offer in known.loads(self.offers):
                if offer.topic in contested and offer.is_taken_over():
                    raise Changed(f"an overload has taken over {offer.topic}")


class Manifest(NamedTuple):
    """Each part is pickled with the objects that are known by the time that it is needed."""

    steps: list[_Answer | _Offers]
    topics: list[str]
    pickles: dict[bytes, bytes]
    static_variables: list[str]  # Such as a shared array, which its callers must have in common.

    @classmethod
    def of(cls, record: Record, known: Known, static_variables: list[str]) -> "Manifest":
        """Store a record. `known` starts as the links of the name, and grows with each answer."""
        steps: list[_Answer | _Offers] = []
        offered: set[Offer] = set()

        def store(question: Question) -> None:
            data = known.dumps(question)
            steps.append(_Answer(data, digest_with_links(record.answers[question], known)))

        def store_offers(offers: set[Offer]) -> set[Offer]:
            data, stored = _pickle_offers(offers - offered, known)
            offered.update(stored)
            steps.extend([_Offers({each.topic for each in stored}, data)] if stored else [])
            return offers - offered

        # What cannot be stored yet waits, since a low-level extension may lead to its subject.
        later_questions: list[Question] = []
        later_offers: set[Offer] = set()
        for step in record.in_order():
            if not isinstance(step, Question):
                later_offers |= store_offers(step - later_offers)
            elif not (isinstance(step, Source) and step.function is known.objects[1]):
                try:  # The function's own source is left out, as its name covers that.
                    store(step)
                except Uncacheable:
                    later_questions.append(step)
        for question in later_questions:
            for each in _storable_forms(question, record, known):
                store(each)
        for topic in sorted({offer.topic for offer in store_offers(later_offers)}):
            question = LowLevelCode(topic, with_typers=True)
            record.note(question, question.ask())
            store(question)

        functions = known.functions()
        portable = {d: constants.portable(d, v, functions) for d, v in record.pickles.items()}
        pickles = {data: known.dumps(value) for data, value in portable.items() if value}
        return cls(steps, sorted(record.topics), pickles, static_variables)

    @property
    def is_unrepeatable(self) -> bool:
        """Whether another compile would differ, in a static variable or a copy of a class."""
        return bool(self.static_variables) or any(map(constants.is_a_copy, self.pickles))

    def identity(self, name: str) -> str:
        """A digest that is equal only for code that does the same, and holds the same pickles."""
        answers = [each.digest for each in self.steps if isinstance(each, _Answer)]
        return digest_of(ascii((name, answers, sorted(self.pickles), self.static_variables)))

    def replay(self, known: Known, flags: Any, with_offers: bool) -> Record:
        """Take each step again, in order. Raises `Changed` at the first that ends otherwise.

        Up to that point a compile would have done the same, so this does nothing to the process
        that the compile would not have done. The record has offers only `with_offers`, since they
        are slow to unpickle.
        """
        record, contested = Record(topics=set(self.topics)), self._foreign_typers()
        for step in self.steps:
            if isinstance(step, _Answer):
                step.check(record, known)
            else:
                step.check(contested, known, flags)
                record.note_offers(known.loads(step.offers) if with_offers else ())
        for question in record.unread_extensions(known.objects):
            raise Changed(f"{question.label} was registered")
        if (now := self._foreign_typers()) != contested:  # One overload has registered another.
            for step in self.steps:
                if isinstance(step, _Offers):
                    step.check(now, known, flags)
        return record

    def _foreign_typers(self) -> dict[str, list[type]]:
        return {topic: typers for topic in self.topics if (typers := EXTENSIONS.typers_for(topic))}

    def translate_pickles(self, record: Record, known: Known) -> None:
        """Make the objects that are pickled into the code those of this process."""
        for data, stored in self.pickles.items():
            record.pickles[data] = value = known.loads(stored)
            if not constants.translate(data, value):
                raise Unusable("its code is already in use, with other classes or objects")


def _storable_forms(question: Question, record: Record, known: Known) -> list[Question]:
    """The questions to store in place of one whose subject was not known when it was asked.

    Most are simply tried again. But Numba also reads the source of functions that no other process
    could find. If it copied one from a known function, that function's source is asked for instead,
    and so are any other globals that the copy was given. If Numba or a low-level extension
    generated it, nothing is stored for it, since the questions about its generator cover it.
    """
    if not isinstance(question, Source) or question.function in known:
        return [question]
    if describe_as(question.label, question.ask()).digest != record.answers[question].digest:
        raise Uncacheable(f"{question.label} changed after this process had compiled it")
    copy, functions = question.function, known.functions()
    host = next((each for each in functions if each.__globals__ is copy.__globals__), None)
    sources: list[Question] = []
    for original in (each for each in functions if each.__code__ is copy.__code__):
        sources.append(Source(original, question.with_place))
        if host and original.__globals__ is not host.__globals__:
            sources.append(BorrowedGlobals(original, host))
    for each in sources:
        record.note(each, each.ask())
    return sources


def _pickle_offers(offers: set[Offer], known: Known) -> tuple[bytes, set[Offer]]:
    """Pickle the offers whose argument types can be stored, and say which those are."""
    with suppress(Uncacheable):
        return known.dumps(list(offers)), offers
    is_storable: dict[int, bool] = {}

    def can_store(argument: Any) -> bool:
        if id(argument) not in is_storable:
            try:
                is_storable[id(argument)] = bool(known.dumps(argument))
            except Uncacheable:
                is_storable[id(argument)] = False
        return is_storable[id(argument)]

    stored = {each for each in offers if all(map(can_store, each.arguments + each.keywords))}
    return known.dumps(list(stored)), stored
