"""A note's statements: its sentences, fields and table cells, each with its section and time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .clock import leading_time
from .lexicon import Lexicon
from .sections import Sections
from .tables import Tables
from .terms import ANCHOR, ANSWERS, CURRENT, FOLLOW_UP, LABEL, Term

_BOUNDARY = re.compile(
    r"[.!?|•\t│ ](?:(?<=[.!?])(?<!\.\.)(?:[ \t]+|$|(?<=[a-z]{2}\.)(?=[A-Z]))|(?<=[|•\t│])(?<!\(•)\s*|(?<= )  +)"
)
_LINE = re.compile(r"([\s\ufeff]*)([-–—*•·>#]+(?!ve\b)|\d{1,2}[.)](?!\d))?[ \t]*([^\r\n\u2028\x0b\x0c]*)")
_WRAPPED_LINE = 50
_LONGEST_STATEMENT = 2_000
_LONGEST_FOLLOW_UP = 80
_LONGEST_BARE_LABEL = 4
_FIELD_NAMES = ("sputum.attribute", "suction.field")


@dataclass(slots=True)
class Statement:
    """`minute` is set where a timed entry opens, and `period` counts the untimed entries that have opened.

    `follows` says that nothing was skipped since the last statement.
    """

    terms: list[Term]
    mood: int
    period: int
    minute: int | None
    follows: bool


@dataclass(slots=True)
class _Line:
    start: int
    end: int
    after_gap: bool
    bullet: str


def statements(text: str, lexicon: Lexicon) -> Iterator[Statement]:
    """The statements that may hold a finding or open a timed entry, with each question joined to its answer."""
    held: Statement | None = None
    for statement in _pieces(text, lexicon):
        if held and held.terms:
            last = held.terms[-1]
            is_answered = _is_open(held.terms) and _answers(statement, is_asked=last.role == "label")
            if last.role != "label" and (is_answered or _is_heading(held.terms)):
                held.terms.append(Term(LABEL, last.end, last.end))
            if is_answered:
                held.terms += statement.terms
                continue
        if held:
            yield held
        held = statement


def _is_open(terms: list[Term]) -> bool:
    """Whether a statement asks for a value without giving one."""
    if terms[-1].role == "label":
        return True
    return len(terms) <= _LONGEST_BARE_LABEL and all(
        not term.describes and (term.subject or term.route or not term.tags.isdisjoint(_FIELD_NAMES)) for term in terms
    )


def _is_heading(terms: list[Term]) -> bool:
    """Whether a statement is a noun alone, such as "Secretions", which says nothing of the patient."""
    term = terms[0]
    return (
        len(terms) == 1 and not (term.describes or term.route) and term.tags.isdisjoint(("suction.verb", "cough.verb"))
    )


def _answers(statement: Statement, is_asked: bool) -> bool:
    terms = statement.terms
    if not (terms and statement.follows and statement.minute is None) or terms[0].subject:
        return False
    if terms[0].role in ANSWERS or terms[0].role == "no":
        return terms[-1].role != "label"
    return all(term.role != "label" and (is_asked or term.role != "word") for term in terms)


def _pieces(text: str, lexicon: Lexicon) -> Iterator[Statement]:
    sections, tables = Sections(text, lexicon), Tables(text, lexicon)
    follows = False
    for line in _lines(text):
        sections.next_line(line.start, line.end, line.after_gap, line.bullet)
        if (fields := tables.row(line.start, line.end)) is not None:
            yield from (Statement(terms, sections.mood, sections.entries, minute, True) for terms, minute in fields)
            continue
        for start, end in _sentences(text, line.start, line.end, lexicon):
            minute, start = leading_time(text, start, end)
            mood, start = sections.enter(start, end, minute is not None)
            weight = lexicon.weight(text[start:end])
            if weight == ANCHOR or (follows and weight == FOLLOW_UP and end - start <= _LONGEST_FOLLOW_UP):
                for terms in _at_spoken_stops(lexicon.terms(text, start, end)):
                    yield Statement(terms, mood, sections.entries, minute, follows)
                    minute, follows = None, True
            else:
                if minute is not None:
                    yield Statement([], mood, sections.entries, minute, follows)
                follows = follows and end - start <= 1
    yield Statement([], CURRENT, 0, None, False)


def _at_spoken_stops(terms: list[Term]) -> list[list[Term]]:
    """Dictation software may leave "full stop" or "new line" as words."""
    stops = [index for index, term in enumerate(terms) if term.role == "stop"]
    if not stops:
        return [terms]
    return [terms[start + 1 : stop] for start, stop in pairwise([-1, *stops, len(terms)])]


def _lines(text: str) -> Iterator[_Line]:
    """Lines without their bullets. Those that a narrow window wrapped are put together again."""
    line: _Line | None = None
    length = 0
    for match in _LINE.finditer(text):
        space, bullet, content = match.groups("")
        if not content:
            continue
        after_gap = space.count("\n") > 1
        is_wrapped = length >= _WRAPPED_LINE and content[0].islower() and ":" not in content[:20]
        if line and is_wrapped and not (after_gap or bullet):
            line.end = match.end()
        else:
            if line:
                yield line
            line = _Line(match.start(3), match.end(), after_gap, bullet or space[-1:].strip("\r\n"))
        length = len(content)
    if line:
        yield line


def _sentences(text: str, start: int, end: int, lexicon: Lexicon) -> Iterator[tuple[int, int]]:
    for boundary in (*_BOUNDARY.finditer(text, start, end), None):
        stop, resume = boundary.span() if boundary else (end, end)
        mark = text[stop : stop + 1]
        if mark == "." and text[resume : resume + 1].islower():
            word = text[max(start, stop - 10) : stop].rpartition(" ")[2]
            if word.lower() in lexicon.abbreviations:
                continue
        while stop - start > _LONGEST_STATEMENT:
            cut = _cut(text, start)
            yield start, cut
            start = cut
        if stop > start:
            yield start, stop + (mark == "?")
        start = resume


def _cut(text: str, start: int) -> int:
    """Where to end a statement that has run on for too long: at a comma or a space, if it has one."""
    first, last = start + _LONGEST_STATEMENT // 2, start + _LONGEST_STATEMENT
    return text.rfind(",", first, last) + 1 or text.rfind(" ", first, last) + 1 or last
