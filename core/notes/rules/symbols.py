"""Signs and numbers, whose meaning depends on where they stand."""

from .clock import time_at
from .terms import BREAKS, OTHER, Term, ahead

_DASHES = frozenset({"-", "−", "‐", "‑", "–", "—", "--"})
_SYMBOLS = _DASHES | {"+", "0", "?", "=", "n", "N", "no"}
_SYMBOL_ROLES = frozenset({"number", "absent", "present", "no", "pause", "label"})


def read_symbols(terms: list[Term], text: str) -> None:
    for index, term in enumerate(terms):
        if term.role not in _SYMBOL_ROLES:
            continue
        if term.role == "number":
            _read_number(terms, index, text)
        elif term.end - term.start <= 2 and (symbol := text[term.start : term.end]) in _SYMBOLS:
            _read_sign(terms, index, symbol)


def _read_number(terms: list[Term], index: int, text: str) -> None:
    term, after = terms[index], terms[index + 1]
    if _may_be_time(text[term.start : term.end], terms[index - 1]):
        term.minute = time_at(text, term.start)
    if "joins.unit" in after.tags and not terms[index + 2].clinical:
        after.become("filler")


def _read_sign(terms: list[Term], index: int, symbol: str) -> None:
    before, term, after = terms[index - 1 : index + 2]
    if symbol in _DASHES:
        _read_dash(term, before, after, is_minus=symbol in "-−")
    elif symbol == "+":
        _read_plus(term, before, after)
    elif symbol == "0":
        if after.role == "or" and before.role in BREAKS and terms[index + 2].subject:
            after.become("filler")
        elif not (before.role == "label" or before.clinical or after.clinical):
            term.become("number")
    elif symbol == "?":
        if after.subject and not before.subject:
            is_answered = any(other.role in ("absent", "present", "no") for other in ahead(terms, index, 4))
            term.become("filler" if is_answered else "query")
    elif symbol == "no":
        _read_no(terms, index)
    elif symbol == "=" and not before.describes and "or" not in (before.role, after.role):
        return
    elif before.role not in ("label", "edge") and (after.role in ("edge", "pause", "or")) == (symbol == "="):
        # "Tube n mouth" has no answer in it, and "clear/=" no field.
        term.become("and")


def _read_no(terms: list[Term], index: int) -> None:
    """ "No" is a correction in "thin, no, thick", and only an answer in "no she has not got a cough"."""
    before, term, after = terms[index - 1 : index + 2]
    if before.role == after.role == "pause" and terms[index - 2].describes.keys() & terms[index + 2].describes.keys():
        term.become("correction")
        after.become("filler")
    elif "joins.clause" in after.tags and terms[index + 2].role == "no":
        term.become("filler")


def _may_be_time(number: str, before: Term) -> bool:
    """A time follows "at", or looks like nothing else. "VC 1200" is no time."""
    if before.role in ("preposition", "with", "pause", "contrast", "now") or before.subject not in ("", OTHER):
        return True
    return len(number) >= 4 and (number[0] == "0" or ":" in number)


def _read_plus(term: Term, before: Term, after: Term) -> None:
    if after.role == "number" and after.start == term.end:
        term.become("filler")
    elif (before.route and after.route) or before.describes.keys() & after.describes.keys():
        term.become("and")


def _read_dash(term: Term, before: Term, after: Term, is_minus: bool) -> None:
    """A dash is a minus in "leak -" and "-leak", a colon in "cough - weak", and a blank in "cough: -"."""
    touches_next = after.start == term.end
    if after.role in ("edge", "pause"):
        if not (is_minus and before.subject):
            term.become("unassessed" if before.role == "label" else "pause")
    elif touches_next and (after.role == "number" or before.end == term.start):
        term.become("filler")
    elif not (is_minus and touches_next and after.subject):
        is_label = (before.subject or "sputum.attribute" in before.tags) and not before.describes
        term.become("label" if is_label else "pause")
