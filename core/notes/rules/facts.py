"""From a statement's subjects and links to the findings that it documents."""

from collections.abc import Iterator
from typing import NamedTuple

from ..schema import Span
from .attachment import Link
from .terms import ANSWERS, BREAKS, COUGH, LEAK, OTHER, SOUNDS, SPUTUM, SUCTION, Mood, Term

_WIDEST_SPAN = 70
_REACH = 14
_PRESENCE = {SPUTUM: "sputum_presence", COUGH: "cough_presence", SUCTION: "suction_presence", LEAK: "cuff_leak"}
_FINDINGS = {
    (SPUTUM, "thick"): ("sputum_thick", "yes"),
    (SPUTUM, "thin"): ("sputum_thin", "yes"),
    (SPUTUM, "low"): ("sputum_quantity", "low"),
    (SPUTUM, "medium"): ("sputum_quantity", "medium"),
    (SPUTUM, "high"): ("sputum_quantity", "high"),
    (SPUTUM, "non_pathological"): ("sputum_color", "non_pathological"),
    (SPUTUM, "pathological"): ("sputum_color", "pathological"),
    (SPUTUM, "present"): ("sputum_presence", "yes"),
    (SPUTUM, "none"): ("sputum_presence", "no"),
    (COUGH, "weak"): ("cough_weak", "yes"),
    (COUGH, "strong"): ("cough_strong", "yes"),
    (COUGH, "fair"): ("cough_presence", "yes"),
    (COUGH, "induced"): ("cough_induced", "yes"),
    (COUGH, "spontaneous"): ("cough_spontaneous", "yes"),
    (SUCTION, "oral"): ("suction_oral", "yes"),
    (SUCTION, "endotracheal"): ("suction_endotracheal", "yes"),
    (SUCTION, "other_route"): ("suction_presence", "yes"),
    (SUCTION, "withheld"): ("suction_presence", "no"),
    (LEAK, "yes"): ("cuff_leak", "yes"),
    (LEAK, "no"): ("cuff_leak", "no"),
    (SOUNDS, "added"): ("breath_sounds", "abnormal"),
    (SOUNDS, "any_added"): ("breath_sounds", "abnormal"),
    (SOUNDS, "altered"): ("breath_sounds", "abnormal"),
    (SOUNDS, "abnormal"): ("breath_sounds", "abnormal"),
    (SOUNDS, "all_clear"): ("breath_sounds", "normal"),
    (SOUNDS, "normal"): ("breath_sounds", "normal"),
}


class Fact(NamedTuple):
    """One mention of a finding. `word` is the term whose mood and place in time it has.

    A fact that is not `firm` rests on a bare mention, and gives way to any that is.
    """

    finding: str
    value: str
    span: Span
    word: Term
    firm: bool = True


def facts_of(terms: list[Term], links: list[Link]) -> list[Fact]:
    by_subject: dict[Term, list[Link]] = {}
    for link in links:
        by_subject.setdefault(link.subject, []).append(link)
    facts: list[Fact] = []
    for index, term in enumerate(terms):
        if term.subject and term.subject != OTHER:
            facts += _about(terms, index, by_subject.pop(term, []))
    for others in by_subject.values():
        facts += (fact for link in others for fact in _said(link, others))
    return [fact for fact in facts if fact.word.mood != Mood.VOID]


def _fact(finding: str, value: str, word: Term, other: Term | None = None, firm: bool = True) -> Fact:
    start, end = word.start, word.end
    for term in (word.negator, other):
        if term and max(end, term.end) - min(start, term.start) <= _WIDEST_SPAN:
            start, end = min(start, term.start), max(end, term.end)
    return Fact(finding, value, (start, end), word, firm)


def _about(terms: list[Term], index: int, links: list[Link]) -> list[Fact]:
    """The facts that hang on one subject of the statement."""
    subject = terms[index]
    topic = subject.subject
    if subject.negator and topic != SOUNDS:
        return _denied(subject, links)
    facts = [fact for link in links for fact in _said(link, links)]
    if topic == SOUNDS:
        return facts + _sounds_denied(terms, index)
    presence = _PRESENCE[topic]
    if topic == SUCTION:
        facts += _nothing_returned(terms, index)
    denials = [fact for fact in facts if fact.finding == presence and fact.value == "no"]
    if denials:
        last = denials[-1].word
        # "Oral suction: not needed" names a route, but documents none.
        return [f for f in facts if f in denials or f.word.start > last.start or not f.finding.startswith(topic)]
    if _is_asserted(terms, index, links):
        facts.append(_fact(presence, "yes", subject, firm=False))
    elif topic == SUCTION and not any(link.word.start > subject.start for link in links):
        return []
    if topic == COUGH and facts and (cause := _cause_of_cough(terms, index)):
        facts.append(_fact("cough_induced", "yes", cause, subject))
    return facts


def _said(link: Link, siblings: list[Link]) -> Iterator[Fact]:
    word, topic, subject = link
    if subject.mood == Mood.VOID and topic == SUCTION and word.role not in ANSWERS:
        return
    meanings = word.describes.get(topic, ())
    if topic == LEAK:
        yield from _leak_result(link, meanings, siblings)
    elif not meanings:
        yield from _answer(link, siblings)
    elif word.negator:
        yield from _negated_description(link, meanings)
    elif not _is_answered_no(word, siblings):
        yield from (_fact(*_FINDINGS[topic, meaning], word, subject) for meaning in meanings)
        if topic == SPUTUM and subject.subject in (SUCTION, COUGH) and subject.mood != Mood.VOID:
            yield _fact(_PRESENCE[subject.subject], "yes", subject, firm=False)


def _is_answered_no(word: Term, siblings: list[Link]) -> bool:
    """ "Thick secretions? No"."""
    return any(
        link.word.role == "absent"
        and 0 < link.word.start - word.end < 30
        and link.subject.start >= word.start
        and link.topic in word.describes
        and link.word.revision == word.revision
        and link.topic != SUCTION
        for link in siblings
    )


def _answer(link: Link, siblings: list[Link]) -> Iterator[Fact]:
    word, topic, subject = link
    if word.role not in ANSWERS or topic == SOUNDS:
        return
    is_yes = (word.role == "absent") == bool(word.negator)
    if word.role == "done" and (topic != SUCTION or any(other.word.role == "absent" for other in siblings)):
        return
    if topic == SUCTION and not is_yes and word.role != "done" and _is_a_yield(link, siblings):
        yield _fact("sputum_presence", "no", word, subject)
    elif not (is_yes and subject.mood == Mood.VOID and subject.revision == word.revision):
        yield _fact(_PRESENCE[topic], "yes" if is_yes else "no", word, subject, firm=not is_yes or word.role != "done")


def _is_a_yield(link: Link, siblings: list[Link]) -> bool:
    """Whether "nothing" after suction is what came back, and not how much suction there was."""
    word, _, subject = link
    if "sputum.nothing" in word.tags and "suction.name" not in subject.tags:
        return True
    return "sputum.nothing" in word.tags and (
        "grammar.no" not in word.tags and "suction.none" not in word.tags or len(siblings) > 1
    )


def _leak_result(link: Link, meanings: tuple[str, ...], siblings: list[Link]) -> Iterator[Fact]:
    word, _, subject = link
    is_test = "cuff_leak.test" in subject.tags
    if word.role == "done" or (subject.mood == Mood.VOID and subject.revision == word.revision):
        return
    if is_test and "test_yes" in meanings or is_test and "test_no" in meanings:
        is_yes = "test_yes" in meanings
    elif word.role in ANSWERS:
        is_yes = word.role == "present"
        # In "leak test done: yes" the answer is to "done".
        if is_test and any(other.word.role == "done" and 0 <= word.start - other.word.end <= 3 for other in siblings):
            if "grammar.no" in word.tags or "grammar.yes" in word.tags:
                return
    else:
        is_yes = "yes" in meanings
    yield _fact("cuff_leak", "yes" if is_yes != bool(word.negator) else "no", word, subject)


def _negated_description(link: Link, meanings: tuple[str, ...]) -> Iterator[Fact]:
    word, topic, subject = link
    if topic == SOUNDS and "normal" in meanings:
        yield _fact("breath_sounds", "abnormal", word, subject)
    elif "any_added" in meanings:
        yield _fact("breath_sounds", "normal", word)
    elif topic == COUGH and "cough.effective" in word.tags:
        yield _fact("cough_weak", "yes", word, subject)
    elif topic == COUGH and "induced" in meanings:
        yield _fact("cough_presence", "no", word, subject)
    elif topic == SPUTUM and "present" in meanings and subject.subject == COUGH:
        yield _fact("sputum_presence", "no", word, subject)


def _denied(subject: Term, links: list[Link]) -> list[Fact]:
    """ "No secretions" denies them all; "no thick secretions" and "no leak test" deny nothing that is a finding."""
    topic = subject.subject
    if "cuff_leak.test" in subject.tags:
        return [fact for link in links if link.word.negator and link.word.role != "done" for fact in _said(link, links)]
    qualifiers = [link.word for link in links if link.word.negator and link.topic == topic and link.word is not subject]
    if topic == COUGH and any("cough.effective" in word.tags or "cough.strong" in word.tags for word in qualifiers):
        return [_fact("cough_weak", "yes", subject)]
    if topic == SPUTUM and (
        "sputum.particular" in subject.tags or any(SPUTUM in word.describes for word in qualifiers)
    ):
        return []
    later = [
        fact
        for link in links
        if link.word.revision > subject.revision or (link.word.role not in ANSWERS and _is_set_apart(link))
        for fact in _said(link, links)
    ]
    return [_fact(_PRESENCE[topic], "no", subject), *later]


def _is_set_apart(link: Link) -> bool:
    """Whether a description survives its subject's denial: "no oral suction, ETT only for thick white"."""
    return (
        link.word.start > link.subject.end
        and link.topic == SPUTUM
        and link.subject.subject == SPUTUM
        and not link.word.negator
    )


def _sounds_denied(terms: list[Term], index: int) -> list[Fact]:
    """A list of denied sounds is a clear chest, and a chest with no sounds is not."""
    subject = terms[index]
    if subject.negator is None:
        return []
    if "breath_sounds.name" in subject.tags:
        return [_fact("breath_sounds", "abnormal", subject)] if terms[index - 1] is subject.negator else []
    is_listed = any(term.negator and "breath_sounds.added" in term.tags for term in terms[max(0, index - 4) : index])
    return [_fact("breath_sounds", "normal", subject, firm=False)] if is_listed else []


def _nothing_returned(terms: list[Term], index: int) -> list[Fact]:
    """ "Suctioned without return"."""
    for term in terms[index + 1 : index + _REACH]:
        if term.subject:
            break
        if term.negator and "sputum.vague" in term.tags:
            return [_fact("sputum_presence", "no", term, terms[index])]
    return []


def _is_asserted(terms: list[Term], index: int, links: list[Link]) -> bool:
    """Whether to mention the subject is to say that it is there, as it is not in a heading or an empty field."""
    subject = terms[index]
    if "cuff_leak.test" in subject.tags:
        return False
    for ahead in range(index + 1, min(len(terms), index + 4)):
        term = terms[ahead]
        if term.role == "label":
            value = terms[ahead + 1 : ahead + 3]
            is_filled = bool(value) and value[-1].role != "label" and not value[0].subject
            if subject.subject == SUCTION and value:
                return (
                    (
                        is_filled
                        and value[0].role in ("filler", "number")
                        and value[0].end > value[0].start + 0
                        and any(v.role == "number" for v in value)
                    )
                    or value[0].subject in (SPUTUM, COUGH)
                    and value[-1].role != "label"
                    or value[0].role == "no"
                    and bool(value[-1].negator)
                    and value[-1].subject == SPUTUM
                )
            return is_filled and subject.subject == SPUTUM and any(link.word.negator for link in links)
        if term.role == "assessed":
            return False
        if term.role not in ("filler", "done", "present") and term.describes.keys() != {SUCTION}:
            break
    if subject.subject == LEAK and any(link.word.role == "done" for link in links):
        return False
    if index and terms[index - 1].role == "assessed":
        return False
    return len(terms) > 1 or not subject.tags.isdisjoint(("suction.verb", "cough.verb"))


def _cause_of_cough(terms: list[Term], index: int) -> Term | None:
    """The suction that a cough answers: "coughs with suction", "on suctioning, a weak cough"."""
    is_linked = False
    for term in terms[index + 1 : index + _REACH]:
        if is_linked and (term.subject == SUCTION or "cough.stimulus" in term.tags):
            return None if term.negator or "suction.verb" in term.tags and not is_linked else term
        if term.role == "with" or "cough.induced" in term.tags:
            is_linked = True
        elif term.role in ("word", "no") or term.subject not in ("", OTHER, COUGH) or "sputum.vague" in term.tags:
            break
        elif term.role in BREAKS or term.role == "preposition":
            is_linked = False
    for behind in range(index - 1, max(0, index - _REACH // 2), -1):
        term = terms[behind]
        if term.subject == SUCTION:
            lead = [before for before in terms[max(0, behind - 3) : behind] if SUCTION not in before.describes]
            return term if lead and lead[-1].role == "with" and len(lead) == 1 and not term.negator else None
        if term.subject or term.role == "contrast":
            break
    return None
