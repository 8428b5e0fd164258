"""Tick boxes, option lists and the punctuation whose meaning depends on where it stands."""

from .clock import time_at
from .terms import OTHER, SPUTUM, SUCTION, Term

_BOXES = ("ticked", "unticked")
_OPPOSITES = [
    {"thick", "thin"},
    {"low", "medium", "high"},
    {"weak", "strong"},
]


def tidy(terms: list[Term], text: str) -> list[Term]:
    """`terms` without the options that were not chosen, and with each symbol and number given its role."""
    has_boxes = has_slash = False
    for index, term in enumerate(terms):
        role = term.role
        if role in _BOXES:
            has_boxes = True
        elif role == "or":
            has_slash = True
        elif role == "number":
            _read_number(terms, index, text)
        elif role in ("absent", "present", "pause") and term.end - term.start <= 2:
            _read_symbol(terms, index, text)
        elif role == "label" and text[term.start : term.end] == "?" and index + 1 < len(terms):
            term.become("condition" if text[term.end].isalpha() else "label")
    if has_slash:
        _void_option_lists(terms)
    return _chosen(terms) if has_boxes else terms


def _read_number(terms: list[Term], index: int, text: str) -> None:
    term = terms[index]
    before = terms[index - 1] if index else None
    if before and (before.role in ("preposition", "with", "pause", "now") or before.subject not in ("", OTHER)):
        term.minute = time_at(text, term.start)
    elif term.end - term.start >= 4 and (text[term.start] == "0" or ":" in text[term.start : term.end]):
        term.minute = time_at(text, term.start)


def _read_symbol(terms: list[Term], index: int, text: str) -> None:
    term = terms[index]
    symbol = text[term.start : term.end]
    before = terms[index - 1] if index else None
    after = terms[index + 1] if index + 1 < len(terms) else None
    touches_next = after is not None and after.start == term.end
    if symbol in "-−‐‑–—" or symbol == "--":
        _read_dash(term, before, after, symbol)
    elif symbol == "+":
        if touches_next and text[term.end].isdigit():
            term.become("filler")
        elif before and after and before.describes.keys() & after.describes.keys():
            term.become("and")
    elif symbol == "0" and not ((after and after.subject and touches_next) or (before and before.role == "label")):
        term.become("number")


def _read_dash(term: Term, before: Term | None, after: Term | None, symbol: str) -> None:
    is_minus = symbol in "-−"
    if after is None or after.role == "pause":
        if not (is_minus and before and before.subject):
            term.become("unassessed" if before and before.role == "label" else "pause")
    elif after.start == term.end and (after.role == "number" or (before and before.end == term.start)):
        term.become("filler")
    elif not (is_minus and after.start == term.end and after.subject):
        is_label = before and (before.subject or "sputum.attribute" in before.tags) and not before.describes
        term.become("label" if is_label else "pause")


def _void_option_lists(terms: list[Term]) -> None:
    """A template's "scant / moderate / large" offers choices; "scant/moderate" is a range."""
    run: list[Term] = []
    for term in [*terms, Term.label(0)]:
        if term.role == "or" or ((term.describes or term.role in ("absent", "present")) and _continues(run)):
            run.append(term)
            continue
        meanings = {meaning for option in run for meanings in option.describes.values() for meaning in meanings}
        if len(run) >= 3 and any(choices <= meanings for choices in _OPPOSITES):
            for option in run:
                option.become("unassessed")
        run = [term] if term.describes.keys() - {SUCTION} or SPUTUM in term.describes else []


def _continues(run: list[Term]) -> bool:
    return not run or run[-1].role == "or"


def _chosen(terms: list[Term]) -> list[Term]:
    boxes = [index for index, term in enumerate(terms) if term.role in _BOXES]
    labels = [index for index, term in enumerate(terms) if term.role == "label"]
    box_follows = boxes[-1] == len(terms) - 1
    step = -1 if box_follows else 1
    dropped = set()
    for box in boxes:
        option = []
        index = box + step
        while 0 <= index < len(terms) and terms[index].role not in _BOXES and not (box_follows and index in labels):
            # A subject after the first word of an option is the label of the next field, or of this one.
            if option and terms[index].subject and (index + 1 in labels or (index == 0 and len(boxes) > 1)):
                break
            option.append(index)
            index += step
        if terms[box].role == "unticked":
            dropped.update(option)
            terms[box].become("label" if box == boxes[0] and box_follows else "filler")
        else:
            is_bare = all(terms[index].subject for index in option)
            terms[box].become("present" if is_bare else "filler")
    kept = [term for index, term in enumerate(terms) if index not in dropped]
    if boxes[0] > 0 and not labels and not box_follows:
        kept.insert(boxes[0], Term.label(terms[boxes[0]].start))
    return kept
