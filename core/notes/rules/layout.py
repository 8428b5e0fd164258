"""A note's statements: its sentences, fields and table cells, each with its section and time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .clock import leading_time
from .lexicon import ANCHOR, FOLLOW_UP, Lexicon
from .terms import Mood, Term

_BOUNDARY = re.compile(r"([.!?](?<!\.\.)(?:[ \t]+|$|(?<=[a-z]{2}\.)(?=[A-Z]))|[|•\t│]\s*|   +)")
_CELL = re.compile(r"[|\t│]")
_SPACED_CELL = re.compile(r"  +")
_LINE = re.compile(r"[^\r\n\u2028\x0b\x0c]+")
_BULLET = re.compile(r"\s*(?:[-–—*•·>#]+|\d{1,2}[.)](?!\d))?\s*")
_HEADING_END = re.compile(r":| [-–—] |$")
_LONGEST_HEADING = 32
_WRAPPED_LINE = 50
_LONGEST_STATEMENT = 2_000

Range = tuple[int, int]


@dataclass(slots=True)
class Statement:
    """`minute` is set where a timed entry opens. `follows` says that nothing was skipped since the last statement."""

    terms: list[Term]
    mood: Mood
    minute: int | None
    follows: bool


def statements(text: str, lexicon: Lexicon) -> Iterator[Statement]:
    """The statements that may hold a finding or open a timed entry, in order."""
    section = _Section()
    table = _Table(text, lexicon)
    follows = False
    for start, end, after_gap in _lines(text):
        section.next_line(text, start, after_gap)
        start = _BULLET.match(text, start, end).end()  # type: ignore[union-attr]
        if (cells := table.row(start, end)) is not None:
            yield from (Statement(terms, section.mood, minute, False) for terms, minute in cells)
            continue
        for first, last in _sentences(text, start, end, lexicon):
            minute, first = leading_time(text, first, last)
            sentence = text[first:last]
            mood = section.enter(sentence, minute is not None, lexicon)
            weight = lexicon.weight(sentence)
            if weight == ANCHOR or (follows and weight == FOLLOW_UP):
                terms = lexicon.terms(text, first, last)
                yield Statement(terms, mood, minute, follows)
                follows = True
            elif minute is not None or sentence.strip():
                if minute is not None:
                    yield Statement([], mood, minute, follows)
                follows = follows and not sentence.strip()


def _lines(text: str) -> Iterator[tuple[int, int, bool]]:
    """Lines, with those that a narrow window wrapped put together, and whether a blank line came before."""
    start = end = length = 0
    after_gap = False
    for line in _LINE.finditer(text):
        content = line[0]
        if content.isspace():
            continue
        gap = text.count("\n", end, line.start()) > 1
        wrapped = length >= _WRAPPED_LINE and not gap and content[0].islower() and ":" not in content[:20]
        if not wrapped:
            if end:
                yield start, end, after_gap
            start, after_gap = line.start(), gap
        end, length = line.end(), len(content)
    if end:
        yield start, end, after_gap


def _sentences(text: str, start: int, end: int, lexicon: Lexicon) -> Iterator[Range]:
    for boundary in _BOUNDARY.finditer(text, start, end):
        stop, resume = boundary.span()
        mark = text[stop]
        if mark == "." and text[resume : resume + 1].islower():
            word = text[max(start, stop - 10) : stop].rpartition(" ")[2]
            if word.lower() in lexicon.abbreviations:
                continue
        yield from _bounded(text, start, stop + (mark == "?"))
        start = resume
    yield from _bounded(text, start, end)


def _bounded(text: str, start: int, end: int) -> Iterator[Range]:
    """Cuts a run of text without punctuation between words, so that no rule ever has far to look."""
    while end - start > _LONGEST_STATEMENT:
        limit = start + _LONGEST_STATEMENT
        cut = max(text.rfind(", ", start, limit), start) + 1
        cut = cut if cut > start + 1 else text.rfind(" ", start + 1, limit)
        cut = cut if cut > 0 else limit
        yield start, cut
        start = cut
    if end > start:
        yield start, end


class _Section:
    """Follows headings, to know whether the text is a plan or history."""

    def __init__(self) -> None:
        self.mood = Mood.CURRENT
        self._is_block = False
        self._is_empty = False

    def next_line(self, text: str, start: int, after_gap: bool) -> None:
        if self.mood == Mood.VOID and not self._is_empty:
            is_item = bool(_BULLET.match(text, start)[0].strip())  # type: ignore[index]
            if after_gap or not (self._is_block or is_item or text[start] in " \t"):
                self.mood = Mood.CURRENT

    def enter(self, sentence: str, is_timed: bool, lexicon: Lexicon) -> Mood:
        label, *rest = _HEADING_END.split(sentence[:_LONGEST_HEADING], maxsplit=1)
        kind = lexicon.heading(label) if len(label) < _LONGEST_HEADING else None
        self._is_empty = False
        if kind is None:
            if is_timed and not self._is_block:
                self.mood = Mood.CURRENT
            return self.mood
        if kind == "present":
            self.mood = Mood.CURRENT
            return self.mood
        self._is_block = self._is_empty = not rest[0].strip()
        # One line of history often runs straight on to today's findings.
        self.mood = Mood.VOID if self._is_block or kind == "plan" else Mood.CURRENT
        return Mood.VOID


class _Table:
    """Reads rows under a header of subjects or of times, as if each cell were a field of its own."""

    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self._text = text
        self._lexicon = lexicon
        self._header: list[Range] = []
        self._times: list[int | None] = []

    def row(self, start: int, end: int) -> list[tuple[list[Term], int | None]] | None:
        """The fields of a line of a table, with their times, or None if it is no such line."""
        cells = self._cells(start, end)
        if len(cells) < 2:
            self._header = []
            return None
        if not self._text[start:end].strip("-=:|+ \t│"):
            return []
        if self._header and len(self._header) - 1 <= len(cells) <= len(self._header):
            return self._fields(cells)
        self._times = [leading_time(self._text, *cell)[0] for cell in cells]
        is_header = sum(time is not None for time in self._times[1:]) >= 2 or self._names_subjects(cells)
        self._header = cells if is_header else []
        return [] if is_header else None

    def _cells(self, start: int, end: int) -> list[Range]:
        text = self._text
        divider = _CELL if _CELL.search(text, start, end) else _SPACED_CELL
        if end - start > _LONGEST_STATEMENT or not divider.search(text, start, end):
            return []
        start += text[start : start + 1] == "|"
        edges = [start, *(edge for match in divider.finditer(text, start, end) for edge in match.span()), end]
        return list(zip(edges[::2], edges[1::2], strict=True))

    def _names_subjects(self, cells: list[Range]) -> bool:
        if any(mark in self._text[cells[0][0] : cells[-1][1]] for mark in ":.?"):
            return False
        terms = [term for cell in cells for term in self._lexicon.terms(self._text, *cell)]
        has_value = any(
            term.role in ("present", "absent", "no", "number", "unassessed") or term.describes.keys() - {"suction"}
            for term in terms
        )
        return not has_value and sum(term.clinical or "sputum.attribute" in term.tags for term in terms) >= 2

    def _fields(self, cells: list[Range]) -> list[tuple[list[Term], int | None]]:
        if any(time is not None for time in self._times):
            return [(self._field(cells[0], cell), time) for cell, time in zip(cells[1:], self._times[1:], strict=False)]
        time = leading_time(self._text, *cells[0])[0]
        return [([], time), *((self._field(*pair), None) for pair in zip(self._header, cells, strict=False))]

    def _field(self, label: Range, value: Range) -> list[Term]:
        if not self._text[value[0] : value[1]].strip(" -–—"):
            return []
        terms = self._lexicon.terms
        return [*terms(self._text, *label), Term.label(label[1]), *terms(self._text, *value)]
