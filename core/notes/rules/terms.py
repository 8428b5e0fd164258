"""What a word or phrase can mean, and one use of it in a note.

A statement is a list of terms with an "edge" at each end, so that every real term has two neighbours.
"""

from dataclasses import dataclass, field
from enum import IntEnum

SPUTUM, COUGH, SUCTION, LEAK, SOUNDS, OTHER = "sputum", "cough", "suction", "cuff_leak", "breath_sounds", "other"

REACH = 20
"""No rule looks further than this many terms, which keeps time linear in a note's length."""
ANSWERS = frozenset({"present", "absent", "done"})
"""Roles of the words that can answer for any subject."""
BREAKS = frozenset({"pause", "contrast", "correction", "edge"})
JOINTS = frozenset({"pause", "and", "or"})
UNKNOWN = frozenset({"word", "verb"})
CIRCUMSTANCES = ("cough.induced", "cough.spontaneous")

_SUBJECTS = {
    SPUTUM: ("name",),
    COUGH: ("name", "verb"),
    SUCTION: ("name", "verb"),
    LEAK: ("name", "test", "bare"),
    SOUNDS: ("name", "place", "added", "any_added", "all_clear"),
    OTHER: ("drains", "fluids", "leaks", "abdomen", "imaging", "things"),
}
_DESCRIPTIONS = {
    SPUTUM: ("thick", "thin", "low", "medium", "high", "non_pathological", "pathological", "present", "none"),
    COUGH: ("weak", "strong", "fair", "induced", "spontaneous"),
    SUCTION: ("withheld",),
    LEAK: ("yes", "no", "size", "test_yes", "test_no"),
    SOUNDS: ("added", "any_added", "altered", "abnormal", "all_clear", "normal"),
}
_ROUTES = ("oral", "endotracheal", "other_route")


@dataclass(frozen=True, slots=True)
class Sense:
    """All that a phrase can mean.

    `role` is its part in the grammar ("word" for one that is in no list), `tags` are the vocabulary lists that hold it,
    `subject` is the topic that it names, and `describes` is what it says of each topic that it can describe.
    """

    role: str
    tags: frozenset[str] = frozenset()
    subject: str = ""
    describes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    route: str = ""

    @classmethod
    def of(cls, tags: list[str]) -> "Sense":
        def held(topic: str, names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(name for name in names if f"{topic}.{name}" in tags)

        subject = next((topic for topic, names in _SUBJECTS.items() if held(topic, names)), "")
        describes = {topic: meanings for topic, names in _DESCRIPTIONS.items() if (meanings := held(topic, names))}
        roles = (tag.removeprefix("grammar.") for tag in tags if tag.startswith("grammar."))
        role = next(roles, "" if subject or describes else "filler")
        return cls(role, frozenset(tags), subject, describes, next(iter(held(SUCTION, _ROUTES)), ""))


class Mood(IntEnum):
    """How far a term speaks of the patient as they are now."""

    VOID = 0
    EARLIER = 1
    CURRENT = 2


class Term:
    """A phrase at one place in a note. It starts with all of its sense, and the rules narrow that down."""

    mood = Mood.CURRENT
    negator: "Term | None" = None
    asserted = True
    """Whether to name this subject is to say that it is there, as it is not in "no thick secretions"."""
    revision = 0
    """How many corrections and changes of state come before it in its statement."""
    minute: int | None = None

    def __init__(self, sense: Sense, start: int, end: int) -> None:
        self.role = sense.role
        self.tags = sense.tags
        self.subject = sense.subject
        self.describes = sense.describes
        self.route = sense.route
        self.start = start
        self.end = end

    @property
    def clinical(self) -> bool:
        return bool(self.describes) or self.subject not in ("", OTHER)

    def become(self, role: str) -> None:
        """Keep a part in the grammar, and no other meaning."""
        self.role, self.subject, self.describes, self.route = role, "", {}, ""


EDGE, LABEL = Sense("edge"), Sense("label")


def ahead(terms: list[Term], index: int, reach: int = REACH) -> list[Term]:
    return terms[index + 1 : index + 1 + reach]


def behind(terms: list[Term], index: int, reach: int = REACH) -> list[Term]:
    """The terms before `index`, nearest first."""
    return terms[index - 1 : index - 1 - reach : -1] if index > reach else terms[:index][::-1]


def until_break(terms: list[Term]) -> list[Term]:
    for count, term in enumerate(terms):
        if term.role in BREAKS:
            return terms[:count]
    return terms


def phrase_around(terms: list[Term], index: int, reach: int = REACH) -> list[Term]:
    """The other terms of the phrase that holds `index`."""
    return until_break(behind(terms, index, reach)) + until_break(ahead(terms, index, reach))


def first_of_weight(terms: list[Term]) -> Term:
    """The first term that is more than a filler, or else the last."""
    for term in terms:
        if term.role != "filler" or term.route:
            return term
    return terms[-1]
