"""Choosing, among all that a note says, the most recent state."""

from collections import defaultdict
from typing import NamedTuple

from ..schema import FINDINGS, Reading, Span
from .clock import elapsed
from .facts import Fact

_MOST_SPANS = 20
_PRECEDENCE = {"no": 0, "low": 1, "non_pathological": 1, "normal": 1, "medium": 2}
"""Within one entry, any value that is not listed here outranks these."""
_ALTERNATIVES = {"sputum_thin": "sputum_thick", "cough_strong": "cough_weak"}
"""Findings that are two answers to one question, so that a correction to one removes the other."""


class _Entry(NamedTuple):
    time: int
    mood: int
    revision: int
    fact: Fact


class Timeline:
    """The last entry that documents a category decides it. Within an entry, a correction replaces what it corrects."""

    def __init__(self) -> None:
        self._minutes: list[int] = []
        self._entries: dict[str, list[_Entry]] = defaultdict(list)

    def open_entry(self, minute: int) -> None:
        self._minutes.append(minute)

    def add(self, fact: Fact, revision: int) -> None:
        entry = _Entry(len(self._minutes), fact.word.mood, revision, fact)
        self._entries[FINDINGS[fact.finding].category].append(entry)

    def reading(self) -> Reading:
        order = [-1, *elapsed(self._minutes)]
        chosen: dict[str, list[Fact]] = {}
        for category, entries in self._entries.items():
            latest = max((order[entry.time], entry.mood) for entry in entries)
            chosen |= _decide(category, [entry for entry in entries if (order[entry.time], entry.mood) == latest])
        findings = [finding for finding in FINDINGS if finding in chosen]
        return Reading(
            labels={finding: chosen[finding][0].value for finding in findings},
            spans={finding: _spans(chosen[finding]) for finding in findings},
        )


def _decide(category: str, entries: list[_Entry]) -> dict[str, list[Fact]]:
    presence = f"{category}_presence"
    questions: dict[str, list[_Entry]] = defaultdict(list)
    for entry in entries:
        fact = entry.fact
        questions[_ALTERNATIVES.get(fact.finding, fact.finding)].append(entry)
        if fact.finding != presence and presence in FINDINGS:
            questions[presence].append(entry._replace(fact=Fact(presence, "yes", fact.span, fact.word)))
    chosen: dict[str, list[Fact]] = {}
    for answers in questions.values():
        for fact in _best(answers):
            chosen.setdefault(fact.finding, []).append(fact)
    if presence in chosen and chosen[presence][0].value == "no":
        return {presence: chosen[presence]}
    return chosen


def _best(answers: list[_Entry]) -> list[Fact]:
    if len(answers) == 1:
        return [answers[0].fact]
    ranks = [_rank(entry) for entry in answers]
    best = max(ranks)
    return [entry.fact for entry, rank in zip(answers, ranks, strict=True) if rank == best]


def _rank(entry: _Entry) -> tuple[int, int, int]:
    fact = entry.fact
    # A cuff-leak test has one result, so the last one written stands. Other findings can differ by site.
    if fact.finding == "cuff_leak":
        return entry.revision, fact.firm, fact.word.start
    is_firm = fact.firm or fact.finding == "suction_presence" or "cough.verb" in fact.word.tags
    return is_firm, entry.revision, _PRECEDENCE.get(fact.value, 3)


def _spans(facts: list[Fact]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(fact.span for fact in facts):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged[-_MOST_SPANS:]
