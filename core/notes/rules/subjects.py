"""Deciding whose suction or leak a statement is about."""

from .terms import ANSWERS, BREAKS, LEAK, OTHER, SOUNDS, SPUTUM, SUCTION, Term

_REACH = 8


def settle_subjects(terms: list[Term], tags: set[str], carried: list[Term]) -> None:
    """Takes away the subjects that belong to a drain or a circuit, and adds those that are only implied.

    `tags` are those of all `terms`; `carried` are the subjects of the statement before.
    """
    if "other.drains" in tags:
        for index, term in enumerate(terms):
            if term.subject in (SUCTION, SPUTUM) and _belongs_to_drain(terms, index):
                term.subject = OTHER
    if "suction.tool" in tags:
        _promote_tools(terms, tags)
    if "cuff_leak.deflation" in tags or "cuff_leak.air" in tags:
        _promote_air(terms, tags, carried)
    if "cuff_leak.deflation" not in tags and ("cuff_leak.bare" in tags or "cuff_leak.fault" in tags):
        _demote_leaks(terms, tags, carried)
    if "other.leaks" in tags:
        for index, term in enumerate(terms):
            if "cuff_leak.test" in term.tags and term.end - term.start < 11 and _near(terms, index, "other.leaks"):
                term.subject = OTHER


def _phrase(terms: list[Term], index: int) -> list[Term]:
    """The terms around `index`, up to a break on either side."""
    first = last = index
    while first > max(0, index - _REACH) and terms[first - 1].role not in BREAKS:
        first -= 1
    while last + 1 < min(len(terms), index + _REACH) and terms[last + 1].role not in BREAKS:
        last += 1
    return terms[first : last + 1]


def _near(terms: list[Term], index: int, tag: str) -> bool:
    return any(tag in term.tags for term in _phrase(terms, index))


def _belongs_to_drain(terms: list[Term], index: int) -> bool:
    """Whether a drain is closer to the subject than any route into the airway."""
    subject = terms[index]
    owners = [term for term in _phrase(terms, index) if "other.drains" in term.tags or SUCTION in term.describes]
    nearest = min(owners, key=lambda term: max(term.start - subject.end, subject.start - term.end), default=None)
    return nearest is not None and "other.drains" in nearest.tags


def _promote_tools(terms: list[Term], tags: set[str]) -> None:
    """ "Inline x2 for thick white" is suction; "inline catheter changed" is not."""
    if any(term.subject == SUCTION for term in terms) or "other.drains" in tags or "other.fluids" in tags:
        return
    has_result = any(
        term.subject == SPUTUM or SPUTUM in term.describes or term.role in ("absent", "number") for term in terms
    )
    if has_result or not tags.isdisjoint(("sputum.vague", "suction.used", "cough.name", "cough.verb")):
        tool = next(term for term in terms if "suction.tool" in term.tags)
        if SUCTION in tool.describes or not tags.isdisjoint(("sputum.name", "sputum.vague", "suction.endotracheal")):
            tool.subject = SUCTION


def _promote_air(terms: list[Term], tags: set[str], carried: list[Term]) -> None:
    """With the cuff down, air that is heard is a leak."""
    if any(term.subject == LEAK for term in terms):
        return
    if "cuff_leak.deflation" in tags or any(term.subject == LEAK for term in carried):
        air = [term for term in terms if "cuff_leak.air" in term.tags]
        for term in air[:1] or [term for term in terms if "cuff_leak.deflation" in term.tags][:1]:
            term.subject = LEAK
            term.tags |= {"cuff_leak.bare" if air else "cuff_leak.test"}


def _demote_leaks(terms: list[Term], tags: set[str], carried: list[Term]) -> None:
    if "cuff_leak.test" in tags:
        return
    owner = next((term for term in reversed(carried) if term.subject not in (SOUNDS, *ANSWERS)), None)
    is_foreign = owner is not None and not owner.tags.isdisjoint(("other.drains", "other.leaks"))
    for index, term in enumerate(terms):
        if term.subject == LEAK:
            is_bare = "cuff_leak.bare" in term.tags
            if "cuff_leak.fault" in tags or (
                is_bare and (is_foreign or _near(terms, index, "other.leaks") or _near(terms, index, "other.drains"))
            ):
                term.subject = OTHER
        elif not term.tags.isdisjoint(("other.drains", "other.leaks")):
            is_foreign = True
        elif term.subject not in ("", OTHER):
            is_foreign = False
