"""What a word or phrase can mean, and one use of it in a note."""

from dataclasses import dataclass
from enum import IntEnum

SPUTUM, COUGH, SUCTION, LEAK, SOUNDS, OTHER = "sputum", "cough", "suction", "cuff_leak", "breath_sounds", "other"

_SUBJECTS = {
    "sputum.name": SPUTUM,
    "cough.name": COUGH,
    "cough.verb": COUGH,
    "suction.name": SUCTION,
    "suction.verb": SUCTION,
    "cuff_leak.name": LEAK,
    "cuff_leak.test": LEAK,
    "cuff_leak.bare": LEAK,
    "breath_sounds.name": SOUNDS,
    "breath_sounds.added": SOUNDS,
    "breath_sounds.all_clear": SOUNDS,
    "other.drains": OTHER,
    "other.fluids": OTHER,
    "other.leaks": OTHER,
    "other.things": OTHER,
}
_DESCRIPTIONS = {
    SPUTUM: ("thick", "thin", "low", "medium", "high", "non_pathological", "pathological", "present", "none"),
    COUGH: ("weak", "strong", "fair", "induced", "spontaneous"),
    SUCTION: ("oral", "endotracheal", "other_route", "withheld"),
    LEAK: ("yes", "no", "test_yes", "test_no"),
    SOUNDS: ("added", "any_added", "altered", "all_clear", "normal", "abnormal"),
}
ANSWERS = frozenset({"present", "absent", "done"})
"""Roles of the words that can answer for any subject."""
BREAKS = frozenset({"pause", "contrast", "correction"})


@dataclass(frozen=True, slots=True)
class Sense:
    """All that a phrase can mean.

    `tags` are the vocabulary lists that hold it, `subject` the topic that it names, `describes` what it says of each
    topic that it can describe, and `role` its part in the grammar ("word" for one that is in no list).
    """

    tags: frozenset[str]
    subject: str
    describes: dict[str, tuple[str, ...]]
    role: str

    @classmethod
    def of(cls, tags: list[str]) -> "Sense":
        subject = next((_SUBJECTS[tag] for tag in tags if tag in _SUBJECTS), "")
        describes = {
            topic: meanings
            for topic, names in _DESCRIPTIONS.items()
            if (meanings := tuple(name for name in names if f"{topic}.{name}" in tags))
        }
        role = next((tag.removeprefix("grammar.") for tag in tags if tag.startswith("grammar.")), "")
        return cls(frozenset(tags), subject, describes, role or ("" if subject or describes else "filler"))

    @classmethod
    def plain(cls, role: str) -> "Sense":
        return cls(frozenset(), "", {}, role)


class Mood(IntEnum):
    """How far a term speaks of the patient as they are now."""

    VOID = 0
    EARLIER = 1
    CURRENT = 2


class Term:
    """A phrase at one place in a note. It starts with all of its sense, and the rules narrow that down."""

    __slots__ = ("describes", "end", "minute", "mood", "negator", "revision", "role", "start", "subject", "tags")

    def __init__(self, sense: Sense, start: int, end: int) -> None:
        self.tags = sense.tags
        self.subject = sense.subject
        self.describes = sense.describes
        self.role = sense.role
        self.start = start
        self.end = end
        self.mood = Mood.CURRENT
        self.negator: Term | None = None
        self.revision = 0
        self.minute: int | None = None

    @property
    def clinical(self) -> bool:
        return bool(self.describes) or self.subject not in ("", OTHER)

    def become(self, role: str) -> None:
        """Keep a part in the grammar, and no other meaning."""
        self.role, self.subject, self.describes = role, "", {}

    @classmethod
    def label(cls, offset: int) -> "Term":
        """The colon that a table or a form leaves unwritten."""
        return cls(Sense.plain("label"), offset, offset)
