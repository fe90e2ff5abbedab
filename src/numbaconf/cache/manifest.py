"""A record as an entry stores it, and the test of whether it still holds."""

from types import FunctionType
from typing import Any, NamedTuple

from numbaconf.adapter import constants
from numbaconf.adapter.anatomy import Uncacheable
from numbaconf.adapter.extensions import EXTENSIONS
from numbaconf.adapter.inheritance import Inheritance
from numbaconf.adapter.machine_code import Unusable
from numbaconf.adapter.offers import Offer
from numbaconf.adapter.pickling import Known
from numbaconf.adapter.questions import LowLevelCode, Question, Source
from numbaconf.cache.description import digest_of
from numbaconf.cache.name import describe_as, digest_with_links
from numbaconf.cache.record import BUILDS, Record


class Changed(Unusable):
    """A question has another answer than the entry's. The message says which."""


class Manifest(NamedTuple):
    """Each part is pickled with the objects that are known by the time that it is needed."""

    answers: list[tuple[bytes, str]]  # A question, and a digest of its answer.
    topics: list[str]
    offers: bytes
    pickles: dict[bytes, bytes]

    @classmethod
    def of(cls, record: Record, known: Known) -> "Manifest":
        """Store a record. `known` starts as the links of the name, and grows with each answer."""
        answers: list[tuple[bytes, str]] = []

        def store(question: Question) -> None:
            data = known.dumps(question)
            answers.append((data, digest_with_links(record.answers[question], known)))

        postponed = []
        for question in record.answers:
            if isinstance(question, Source) and question.function is known.objects[1]:
                continue  # The function's own, which its name covers.
            try:
                store(question)
            except Uncacheable:
                postponed.append(question)  # A low-level extension may yet lead to its subject.
        for question in postponed:
            for each in _storable_forms(question, record, known):
                store(each)

        offers, unstorable = _pickle_offers(record.offers, known)
        for topic in sorted({offer.topic for offer in unstorable}):
            question = LowLevelCode(topic, with_typers=True)
            record.note(question, question.ask())
            store(question)

        functions = [each for each in known.objects if isinstance(each, FunctionType)]
        portable = {d: constants.portable(d, v, functions) for d, v in record.pickles.items()}
        pickles = {data: known.dumps(value) for data, value in portable.items() if value}
        return cls(answers, sorted(record.topics), offers, pickles)

    @property
    def has_copies(self) -> bool:
        """Whether the code holds a copy of a class or function, which differs in each compile."""
        return any(map(constants.is_a_copy, self.pickles))

    def identity(self, name: str) -> str:
        """A digest that is equal only for code that does the same, and holds the same pickles."""
        return digest_of(ascii((name, [each for _, each in self.answers], sorted(self.pickles))))

    def replay(self, known: Known, flags: Any) -> Record:
        """Ask each question again, in order. Raises `Changed` at the first other answer.

        Up to that point a compile would have asked the same, so asking does nothing to the process
        that the compile would not have done.
        """
        record = Record(topics=set(self.topics))
        for data, expected in self.answers:
            question = known.loads(data)
            earlier = set(record.callees)
            try:
                answer = record.note(question, question.ask())
                is_the_same = digest_with_links(answer, known) == expected
            except Uncacheable:
                is_the_same = False
            if not is_the_same:
                causes = (BUILDS[each].change for each in record.callees - earlier)
                raise Changed(next(filter(None, causes), f"{question.label} changed"))
        for question in record.unread_extensions(known.objects):
            raise Changed(f"{question.label} was registered")
        if any(map(EXTENSIONS.typers_for, self.topics)):
            with Inheritance.now()._replace(flags=flags).in_force():
                for offer in known.loads(self.offers):
                    if EXTENSIONS.typers_for(offer.topic) and offer.is_taken_over():
                        raise Changed(f"an overload has taken over {offer.topic}")
        return record

    def translate_pickles(self, record: Record, known: Known) -> None:
        """Make the objects that are pickled into the code those of this process."""
        for data, stored in self.pickles.items():
            record.pickles[data] = value = known.loads(stored)
            if not constants.translate(data, value):
                raise Unusable("its code is already in use, with other classes or objects")


def _storable_forms(question: Question, record: Record, known: Known) -> list[Question]:
    """The questions to store in place of one whose subject was not known when it was asked.

    Most are simply tried again. But Numba also reads the source of functions that no other process
    could find. If it copied one from a known function, that function's source is asked for instead.
    If Numba or a low-level extension generated it, nothing is stored for it, since the questions
    about its generator cover it.
    """
    if not isinstance(question, Source) or question.function in known:
        return [question]
    if describe_as(question.label, question.ask()).digest != record.answers[question].digest:
        raise Uncacheable(f"{question.label} changed after this process had compiled it")
    code = question.function.__code__
    originals = [each for each in known.objects if getattr(each, "__code__", None) is code]
    sources: list[Question] = [
        Source(each, question.with_place) for each in originals if isinstance(each, FunctionType)
    ]
    for each in sources:
        record.note(each, each.ask())
    return sources


def _pickle_offers(offers: set[Offer], known: Known) -> tuple[bytes, list[Offer]]:
    """The offers whose argument types can be stored, pickled, and the rest."""
    try:
        return known.dumps(list(offers)), []
    except Uncacheable:
        pass
    is_storable: dict[int, bool] = {}

    def can_store(argument: Any) -> bool:
        if id(argument) not in is_storable:
            try:
                is_storable[id(argument)] = bool(known.dumps(argument))
            except Uncacheable:
                is_storable[id(argument)] = False
        return is_storable[id(argument)]

    rest = [each for each in offers if not all(map(can_store, each.arguments + each.keywords))]
    return known.dumps(list(offers.difference(rest))), rest
