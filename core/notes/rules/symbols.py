"""Signs and numbers, whose meaning depends on where they stand."""

from .clock import time_at
from .terms import OTHER, Term, ahead

_SYMBOL_ROLES = frozenset({"number", "absent", "present", "pause", "label"})


def read_symbols(terms: list[Term], text: str) -> None:
    for index, term in enumerate(terms):
        if term.role not in _SYMBOL_ROLES:
            continue
        symbol = text[term.start : term.end]
        if symbol in (",", ":"):
            continue
        before, after = terms[index - 1], terms[index + 1]
        if term.role == "number":
            if _may_be_time(symbol, before):
                term.minute = time_at(text, term.start)
            if "joins.unit" in after.tags and not terms[index + 2].clinical:
                after.become("filler")
        elif symbol in ("-", "−", "‐", "‑", "–", "—", "--"):
            _read_dash(term, before, after, is_minus=symbol in "-−")
        elif symbol == "+":
            _read_plus(term, before, after)
        elif symbol == "0" and not (before.role == "label" or before.clinical or after.clinical):
            term.become("number")
        elif symbol in ("n", "N", "=") and before.role not in ("label", "edge"):
            is_last = after.role in ("edge", "pause", "or")
            if is_last == (symbol == "="):
                term.become("and")
        elif symbol == "?" and after.subject and not before.subject:
            is_answered = any(other.role in ("absent", "present", "no") for other in ahead(terms, index, 4))
            term.become("filler" if is_answered else "query")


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
