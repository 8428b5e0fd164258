"""The reader that takes each note through the rules."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from ..schema import OnProgress, Reading
from .facts import Fact
from .layout import Statement, statements
from .lexicon import Lexicon
from .statement import interpret
from .terms import ANCHOR, BREAKS, EDGE, FOLLOW_UP, VOID, Term
from .timeline import Timeline
from .vocabulary import Vocabulary, load_vocabulary

RULES_VERSION = 3
"""Raised whenever a change to the code may change an answer. A change to the words shows in their digest."""
_NOTES_PER_REPORT = 500
_CHARACTERS_PER_TASK = 1_000_000
_FEWEST_TASKS_FOR_WORKERS = 6
_MOST_WORKERS = 8
_MOST_CARRIED = 4
_worker_lexicon = lru_cache(maxsize=1)(Lexicon)


class RuleReader:
    """Reads notes by rules, with the built-in vocabulary and a site's changes to it in the TOML file `vocabulary`."""

    def __init__(self, vocabulary: Path | None = None) -> None:
        self._vocabulary = load_vocabulary(vocabulary)
        self._identity = f"rules:{RULES_VERSION}.{self._vocabulary.version}:{self._vocabulary.digest}"
        self._lexicon = Lexicon(self._vocabulary)

    @property
    def identity(self) -> str:
        return self._identity

    def read(self, texts: Sequence[str], on_progress: OnProgress | None = None) -> list[Reading]:
        readings = []
        for done, reading in enumerate(self._readings(texts), start=1):
            readings.append(reading)
            if on_progress and (done % _NOTES_PER_REPORT == 0 or done == len(texts)):
                on_progress(done, len(texts))
        return readings

    def _readings(self, texts: Sequence[str]) -> Iterator[Reading]:
        """Reads in this process, or on every core if there is enough text to repay starting workers."""
        task_count = min(len(texts), sum(map(len, texts)) // _CHARACTERS_PER_TASK)
        if task_count < _FEWEST_TASKS_FOR_WORKERS:
            return (_read_note(text, self._lexicon) for text in texts)
        from joblib import Parallel, cpu_count, delayed  # type: ignore[import-untyped, unused-ignore]

        size = len(texts) // task_count
        tasks = (delayed(_read_task)(texts[at : at + size], self._vocabulary) for at in range(0, len(texts), size))
        workers = Parallel(min(cpu_count(), _MOST_WORKERS), return_as="generator", max_nbytes=None)
        return (reading for readings in workers(tasks) for reading in readings)


def _read_task(texts: Sequence[str], vocabulary: Vocabulary) -> list[Reading]:
    lexicon = _worker_lexicon(vocabulary)
    return [_read_note(text, lexicon) for text in texts]


def _read_note(text: str, lexicon: Lexicon) -> Reading:
    timeline = Timeline()
    edge = Term(EDGE, -1, -1)
    carried: list[Term] = []
    for statement in statements(text, lexicon):
        if statement.minute is not None:
            timeline.open_entry(statement.minute)
        if not statement.follows:
            carried = []
        weight = max([term.weight for term in statement.terms], default=0)
        if weight == ANCHOR or (weight == FOLLOW_UP and carried):
            terms = [edge, *statement.terms, edge]
            if facts := interpret(terms, text, statement.mood, carried):
                _record(facts, terms, statement, timeline)
            elif _is_retraction(statement.terms):
                timeline.retract()
        if subjects := [term for term in statement.terms if term.subject]:
            carried = subjects[-_MOST_CARRIED:]
    return timeline.reading()


def _is_retraction(terms: list[Term]) -> bool:
    """Whether a statement takes back the one before it, as "Disregard, wrong patient" does."""
    return "joins.retraction" in {tag for term in terms[:4] for tag in term.tags} and not any(t.subject for t in terms)


def _record(facts: list[Fact], terms: list[Term], statement: Statement, timeline: Timeline) -> None:
    """Adds facts to the timeline. A time within a sentence opens an entry at the start of its phrase."""
    openings: list[tuple[int, int]] = []
    phrase_start = 0
    for term in terms:
        if term.role in BREAKS or term.role == "and":
            phrase_start = term.start
        elif term.minute is not None and term.mood != VOID:
            openings.append((phrase_start if openings or statement.minute is not None else 0, term.minute))
    openings.reverse()
    for fact in sorted(facts, key=lambda fact: fact.word.start):
        while openings and openings[-1][0] <= fact.word.start:
            timeline.open_entry(openings.pop()[1])
        timeline.add(fact, statement.period, statement.terms[0].start)
