"""The reader that takes each note through the rules."""

from collections.abc import Sequence
from pathlib import Path

from ..schema import OnProgress, Reading
from .attachment import attach
from .facts import Fact, facts_of
from .forms import tidy
from .layout import Statement, statements
from .lexicon import Lexicon
from .moods import MOOD_ROLES, mark_moods
from .negation import NEGATION_ROLES, mark_negation
from .subjects import settle_subjects
from .terms import BREAKS, Mood, Term
from .timeline import Timeline
from .vocabulary import load_vocabulary

RULES_VERSION = 1
"""Raised whenever a change to the code may change an answer. A change to the words shows in their digest."""
_NOTES_PER_REPORT = 500
_MOST_CARRIED = 4


class RuleReader:
    """Reads notes by rules, with the built-in vocabulary and a site's changes to it in the TOML file `vocabulary`."""

    def __init__(self, vocabulary: Path | None = None) -> None:
        words = load_vocabulary(vocabulary)
        self._identity = f"rules:{RULES_VERSION}.{words.version}:{words.digest}"
        self._lexicon = Lexicon(words)

    @property
    def identity(self) -> str:
        return self._identity

    def read(self, texts: Sequence[str], on_progress: OnProgress | None = None) -> list[Reading]:
        readings = []
        for done, text in enumerate(texts, start=1):
            readings.append(self._read_note(text))
            if on_progress and (done % _NOTES_PER_REPORT == 0 or done == len(texts)):
                on_progress(done, len(texts))
        return readings

    def _read_note(self, text: str) -> Reading:
        timeline = Timeline()
        carried: list[Term] = []
        revision = 0
        for statement in statements(text, self._lexicon):
            if statement.minute is not None:
                timeline.open_entry(statement.minute)
            if not statement.follows:
                carried = []
            terms = tidy(statement.terms, text)
            if not terms:
                continue
            facts = _interpret(terms, statement, carried)
            _record(facts, terms, timeline, revision)
            revision += terms[-1].revision
            carried = [term for term in terms if term.subject][-_MOST_CARRIED:] or carried
        return timeline.reading()


def _interpret(terms: list[Term], statement: Statement, carried: list[Term]) -> list[Fact]:
    roles = {term.role for term in terms}
    settle_subjects(terms, set().union(*[term.tags for term in terms]), carried)
    if not roles.isdisjoint(MOOD_ROLES):
        mark_moods(terms)
    if statement.mood == Mood.VOID:
        for term in terms:
            if term.role == "now" and terms[0].tags.isdisjoint(("grammar.plan",)):
                break
            term.mood = Mood.VOID
    if not roles.isdisjoint(NEGATION_ROLES):
        mark_negation(terms)
    return facts_of(terms, attach(terms, carried))


def _record(facts: list[Fact], terms: list[Term], timeline: Timeline, revision: int) -> None:
    """Adds facts to the timeline. A time within a sentence opens an entry at the start of its phrase."""
    openings = []
    phrase_start = 0
    for term in terms if facts else ():
        if term.role in BREAKS or term.role == "and":
            phrase_start = term.start
        elif term.minute is not None and term.mood != Mood.VOID:
            openings.append((phrase_start if openings else 0, term.minute))
    openings.reverse()
    for fact in sorted(facts, key=lambda fact: fact.word.start) if openings else facts:
        while openings and openings[-1][0] <= fact.word.start:
            timeline.open_entry(openings.pop()[1])
        timeline.add(fact, revision + fact.word.revision)
