"""The reader that takes each note through the rules."""

import gc
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

from ...storage.jobs import OnStep, quietly
from ...storage.processes import in_workers
from ..defined import MOST_FINDINGS, FindingDefinition
from ..schema import FINDINGS, READING_NOTES, Findings, Reading, Span, definitions_of
from .defined import vocabulary_for
from .facts import Fact
from .layout import Statement, statements
from .lexicon import Lexicon
from .markup import as_fields
from .statement import interpret
from .terms import ANCHOR, BREAKS, DEFINED_NAME, EDGE, FOLLOW_UP, VOID, Term, any_in
from .timeline import Timeline
from .vocabulary import Vocabulary, load_vocabulary

RULES_VERSION = 6
"""Raised whenever a change to the code may change an answer. A change to the words shows in their digest."""
_NOTES_PER_REPORT = 500
_NOTES_PER_BATCH = 10
_CHARACTERS_PER_TASK = 500_000
_FEWEST_TASKS_FOR_WORKERS = 6
_MOST_WORKERS = 8
_MOST_CARRIED = 4
_PLACE = attrgetter("word.start")
_lexicon = lru_cache(maxsize=1)(Lexicon)


class RuleReader:
    """Reads notes by rules, with the built-in vocabulary and a site's changes to it in the TOML file `vocabulary`.

    It reads the 15 built-in findings, and any other of `findings` by the terms of its definition.
    """

    def __init__(self, vocabulary: Path | None = None, findings: Findings = FINDINGS) -> None:
        self._vocabulary = load_vocabulary(vocabulary)
        self._defined = definitions_of(findings)

    @property
    def identity(self) -> str:
        """A name that changes whenever the rules' version or the vocabulary does."""
        return f"rules:{RULES_VERSION}.{self._vocabulary.version}:{self._vocabulary.digest}"

    def read(self, texts: Sequence[str], on_step: OnStep = quietly) -> list[Reading]:
        """Read the findings from each note.

        Args:
            texts: The notes' texts.
            on_step: Told of the progress.

        Returns:
            A reading for each text, in order, with its `labels` and their `spans` as character offsets.
        """
        readings = []
        with collector_paused():
            for done, reading in enumerate(self._readings(texts) if texts else (), start=1):
                readings.append(reading)
                if done % _NOTES_PER_REPORT == 0 or done == len(texts):
                    on_step(READING_NOTES, done, len(texts))
        return readings

    def _readings(self, texts: Sequence[str]) -> Iterator[Reading]:
        """Reads in this process, or on every core if there is enough text to repay starting workers."""
        task_count = min(len(texts), sum(map(len, texts)) // _CHARACTERS_PER_TASK)
        if task_count < _FEWEST_TASKS_FOR_WORKERS:
            return _read_in_batches(texts, self._vocabulary, self._defined)
        from joblib import cpu_count, delayed  # type: ignore[import-untyped, unused-ignore]

        if cpu_count() == 1:
            return _read_in_batches(texts, self._vocabulary, self._defined)
        size = len(texts) // task_count
        shares = (texts[at : at + size] for at in range(0, len(texts), size))
        tasks = (delayed(_read_task)(share, self._vocabulary, self._defined) for share in shares)
        return (reading for readings in in_workers(tasks, min(cpu_count(), _MOST_WORKERS)) for reading in readings)


def too_small_leak(text: str) -> Span | None:
    """Where `text` measures a cuff leak that is too small to count, if that is its last word on the leak."""
    text = as_fields(text)
    facts = _timeline(text, list(statements(text, _lexicon(load_vocabulary())))).facts().get("cuff_leak")
    return facts[0].span if facts and facts[0].measured and facts[0].value == "no" else None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading leaves no cycles, so the garbage collector would only walk the growing list of readings."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_task(texts: Sequence[str], vocabulary: Vocabulary, defined: dict[str, FindingDefinition]) -> list[Reading]:
    with collector_paused():
        return list(_read_in_batches(texts, vocabulary, defined))


def _read_in_batches(
    texts: Sequence[str], vocabulary: Vocabulary, defined: dict[str, FindingDefinition]
) -> Iterator[Reading]:
    lexicon = _lexicon(vocabulary)
    passes = {name: _defined_pass(definition.model_dump_json(), vocabulary) for name, definition in defined.items()}
    for at in range(0, len(texts), _NOTES_PER_BATCH):
        batch = texts[at : at + _NOTES_PER_BATCH]
        readings = _read_batch(batch, lexicon)
        for name, defined_pass in passes.items():
            for text, reading in zip(batch, readings, strict=True):
                if found := defined_pass.read(text):
                    reading.labels[name], reading.spans[name] = found
        yield from readings


class _DefinedPass:
    """Reads the finding whose `definition` is given as JSON, which lets a cache tell one from another."""

    def __init__(self, definition: str, base: Vocabulary) -> None:
        defined = FindingDefinition.model_validate_json(definition)
        vocabulary = vocabulary_for(defined, base)
        self._lexicon = Lexicon(vocabulary)
        self._values = {code: value for value, code in defined.codes.items()}
        self._hints = {max(phrase, key=len) for phrase in vocabulary.lists[DEFINED_NAME]}

    def read(self, text: str) -> tuple[str, list[Span]] | None:
        text = as_fields(text)
        if self._hints.isdisjoint(self._lexicon.words(text)):
            return None
        found = _timeline(text, list(statements(text, self._lexicon)), defined=True).defined()
        # A denial still ends what went before it, even if the finding has no value for one.
        return (self._values[found[0]], found[1]) if found and found[0] in self._values else None


_defined_pass = lru_cache(maxsize=MOST_FINDINGS)(_DefinedPass)


def _read_batch(texts: Sequence[str], lexicon: Lexicon) -> list[Reading]:
    """One stage at a time, which keeps its code and tables in the processor's cache."""
    texts = [as_fields(text) for text in texts]
    parsed = [list(statements(text, lexicon)) for text in texts]
    timelines = list(map(_timeline, texts, parsed))
    return [timeline.reading() for timeline in timelines]


def _timeline(text: str, parsed: list[Statement], defined: bool = False) -> Timeline:
    timeline = Timeline()
    edge = Term(EDGE, -1, -1)
    carried: list[Term] = []
    for statement in parsed:
        if statement.minute is not None:
            timeline.open_entry(statement.minute)
        if not statement.follows:
            carried = []
        if not statement.terms:
            continue
        if _matters(statement.terms, FOLLOW_UP if carried else ANCHOR):
            terms = [edge, *statement.terms, edge]
            if facts := interpret(terms, text, statement.assertion, carried, defined):
                _record(facts, terms, statement, timeline)
            elif _is_retraction(statement.terms):
                timeline.retract()
        if subjects := [term for term in statement.terms if term.subject]:
            carried = subjects[-_MOST_CARRIED:]
    return timeline


def _matters(terms: list[Term], least_weight: int) -> bool:
    for term in terms:  # noqa: SIM110 (a generator costs several times as much, for every statement)
        if term.weight >= least_weight:
            return True
    return False


def _is_retraction(terms: list[Term]) -> bool:
    """Whether a statement takes back the one before it, as "Disregard, wrong patient" does."""
    return any_in(terms[:4], "joins.retraction") and not any(term.subject for term in terms)


def _record(facts: list[Fact], terms: list[Term], statement: Statement, timeline: Timeline) -> None:
    """Adds facts to the timeline. A time within a sentence opens an entry at the start of its phrase."""
    facts.sort(key=_PLACE)
    start = statement.terms[0].start
    for offset, minute in _openings(terms, statement):
        if facts[-1].word.start < offset:
            break
        earlier = bisect_left(facts, offset, key=_PLACE)
        timeline.add(facts[:earlier], statement.period, start)
        timeline.open_entry(minute)
        facts = facts[earlier:]
    timeline.add(facts, statement.period, start)


def _openings(terms: list[Term], statement: Statement) -> list[tuple[int, int]]:
    """The offset and time of each entry that opens within a sentence."""
    openings: list[tuple[int, int]] = []
    for term in terms:
        if term.minute is not None and term.assertion != VOID:
            earlier = reversed(terms[: terms.index(term)])
            phrase_start = next(other.start for other in earlier if other.role in BREAKS or other.role == "and")
            openings.append((phrase_start if openings or statement.minute is not None else 0, term.minute))
    return openings
