"""The reader that takes each note through the rules."""

from collections.abc import Sequence
from pathlib import Path

from ..schema import OnProgress, Reading
from .attachment import attach
from .categories import breath_sounds, cough, cuff_leak, sputum
from .facts import Fact
from .forms import FORM_ROLES, read_form
from .layout import Statement, statements
from .lexicon import Lexicon
from .moods import MOOD_ROLES, mark_moods
from .negation import NEGATION_ROLES, mark_negation
from .subjects import settle_subjects
from .suction import nothing_returned, routes, suction
from .symbols import read_symbols
from .terms import BREAKS, COUGH, EDGE, LEAK, SOUNDS, SPUTUM, SUCTION, Mood, Term
from .timeline import Timeline
from .vocabulary import load_vocabulary

RULES_VERSION = 2
"""Raised whenever a change to the code may change an answer. A change to the words shows in their digest."""
_NOTES_PER_REPORT = 500
_MOST_CARRIED = 4
_CATEGORIES = {SPUTUM: sputum, COUGH: cough, SUCTION: suction, LEAK: cuff_leak, SOUNDS: breath_sounds}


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
        for statement in statements(text, self._lexicon):
            if statement.minute is not None:
                timeline.open_entry(statement.minute)
            if not statement.follows:
                carried = []
            if statement.terms:
                edge = Term(EDGE, -1, -1)
                terms = [edge, *statement.terms, edge]
                if _is_retraction(terms):
                    timeline.retract()
                elif facts := _interpret(terms, text, statement.mood, carried):
                    _record(facts, terms, statement, timeline)
                carried = [term for term in terms if term.subject][-_MOST_CARRIED:] or carried
        return timeline.reading()


def _is_retraction(terms: list[Term]) -> bool:
    """Whether a statement takes back the one before it, as "Disregard, wrong patient" does."""
    return len(terms) < 12 and any("joins.retraction" in t.tags for t in terms) and not any(t.subject for t in terms)


def _interpret(terms: list[Term], text: str, mood: Mood, carried: list[Term]) -> list[Fact]:
    """The facts of one statement, in a section of the given `mood`."""
    read_symbols(terms, text)
    roles = {term.role for term in terms}
    if not roles.isdisjoint(FORM_ROLES):
        read_form(terms, roles)
        roles = {term.role for term in terms}
    settle_subjects(terms, carried)
    if mood != Mood.CURRENT:
        for term in terms:
            term.mood = min(term.mood, mood)
    if not roles.isdisjoint(MOOD_ROLES):
        mark_moods(terms)
    if not roles.isdisjoint(NEGATION_ROLES):
        mark_negation(terms)
    facts = [fact for mention in attach(terms, carried) for fact in _CATEGORIES[mention.topic](mention, terms)]
    facts += routes(terms, carried)
    if "no" in roles:
        facts += nothing_returned(terms, carried)
    return [fact for fact in facts if fact.word.mood != Mood.VOID]


def _record(facts: list[Fact], terms: list[Term], statement: Statement, timeline: Timeline) -> None:
    """Adds facts to the timeline. A time within a sentence opens an entry at the start of its phrase."""
    openings: list[tuple[int, int]] = []
    phrase_start = 0
    for term in terms:
        if term.role in BREAKS or term.role == "and":
            phrase_start = term.start
        elif term.minute is not None and term.mood != Mood.VOID:
            openings.append((phrase_start if openings or statement.minute is not None else 0, term.minute))
    openings.reverse()
    for fact in sorted(facts, key=lambda fact: fact.word.start):
        while openings and openings[-1][0] <= fact.word.start:
            timeline.open_entry(openings.pop()[1])
        timeline.add(fact, statement.period, statement.terms[0].start)
