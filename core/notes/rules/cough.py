"""Facts about cough: whether there is one, how strong it is, and what brings it on."""

from itertools import pairwise

from .attachment import Mention
from .facts import Fact, fact, plain_answers, presence, undenied
from .terms import BREAKS, COUGH, JOINTS, OTHER, SPUTUM, SUCTION, UNKNOWN, Term, ahead, any_in, behind, phrase_around

_ADJOINING = 25
"""Within this many characters of "cough", "not elicited" denies it."""
_COUGH = {
    "weak": "cough_weak",
    "strong": "cough_strong",
    "fair": "cough_presence",
    "induced": "cough_induced",
    "spontaneous": "cough_spontaneous",
}
_YIELDS = {"sputum.present": "yes", "sputum.none": "no"}


def cough(mention: Mention, terms: list[Term]) -> list[Fact]:
    subject = mention.subject
    if subject.negator and _is_only_not_spontaneous(mention):
        subject.negator = None
    answers = [word for word in plain_answers(mention) if not _is_about_sputum(word, subject)]
    facts = presence(mention, "cough_presence", answers)
    for word in mention.words:
        if _is_about_sputum(word, subject):
            facts.append(fact("sputum_presence", "no", word, subject))
        elif word.negator and "cough.effective" in word.tags:
            facts.append(fact("cough_weak", "yes", word, subject))
        elif word.negator and "cough.induced" in word.tags and word.start - subject.end < _ADJOINING:
            facts.append(fact("cough_presence", "no", word, subject))
        elif word.negator and "sputum.present" in word.tags:
            facts.append(fact("sputum_presence", "no", word, subject))
    coughs = [item for item in facts if item.finding != "sputum_presence"]
    for word in undenied(mention, coughs):
        facts += [fact(_COUGH[meaning], "yes", word, subject) for meaning in word.describes.get(COUGH, ())]
        facts += [fact("sputum_presence", value, word, subject) for tag, value in _YIELDS.items() if tag in word.tags]
    is_present = all(item.value == "yes" for item in coughs)
    if mention.index is not None and (exception := _exception(terms, mention.index)):
        facts.append(fact("cough_induced", "yes", exception, subject))
    elif is_present and mention.index is not None and (cause := _cause_of_cough(terms, mention.index)):
        facts.append(fact("cough_induced", "yes", cause, subject))
    return facts


def _is_only_not_spontaneous(mention: Mention) -> bool:
    """ "No spontaneous cough; weak with suction" goes on to describe one."""
    denied = [word for word in mention.words if word.negator]
    described = [word for word in mention.words if not word.negator]
    return any_in(denied, "cough.spontaneous") and any_in(described, "cough.weak", "cough.strong")


def _is_about_sputum(word: Term, subject: Term) -> bool:
    """In "coughs, but brings nothing up" it is not the cough that is absent."""
    return "answers.thing" in word.tags and word.role == "absent" and word.start - subject.end > 3


def _exception(terms: list[Term], index: int) -> Term | None:
    """What does bring on a cough that is otherwise denied: "no cough except with suction"."""
    for term, cause in pairwise(ahead(terms, index, 8)):
        if "cough.exception" in term.tags and (
            cause.subject == SUCTION or cause.route or "cough.induced" in cause.tags
        ):
            return cause
    return None


def _cause_of_cough(terms: list[Term], index: int) -> Term | None:
    """The suction that a cough answers: "coughs with suction", "on suctioning, a weak cough"."""
    is_linked = "cough.prompting" in terms[index].tags
    unknown = 0
    for term in ahead(terms, index):
        if term.subject == SUCTION or "cough.stimulus" in term.tags:
            if is_linked and not term.negator:
                return term
            break
        unknown += term.role in UNKNOWN
        is_sputum = term.describes.keys() == {SPUTUM}
        if term.role == "with" or "cough.prompting" in term.tags:
            is_linked = True
        elif unknown > 3 or term.role == "no" or term.subject not in ("", OTHER, COUGH) or is_sputum:
            break
        elif term.role in BREAKS or term.role in ("preposition", "verb"):
            is_linked = is_linked and "joins.of" in term.tags
    return _cause_before_cough(terms, index)


def _cause_before_cough(terms: list[Term], index: int) -> Term | None:
    """As in "suctioned with a strong cough", "suction gave scant sputum and a cough" and "on suction, coughs"."""
    before = behind(terms, index)
    lead = [
        term
        for term, earlier in pairwise([*before, terms[0]])
        if COUGH not in term.describes and not (term.role in JOINTS and COUGH in earlier.describes)
    ][:2] or terms[:1]
    is_result = lead[0].role in ("with", "becomes") or (
        "joins.indefinite" in lead[0].tags and lead[-1].role in ("with", "becomes", "and")
    )
    for distance, term in enumerate(before, start=1):
        if term.subject == SUCTION and not term.negator:
            opening = [other.role for other in behind(terms, index - distance, 4) if other.role != "filler"][:2]
            is_occasion = len(opening) == 2 and opening[0] == "with" and opening[1] in BREAKS
            return term if is_result or is_occasion or _is_outcome(terms, index) else None
        if term.role == "contrast" or term.subject not in ("", SPUTUM):
            break
    return None


def _is_outcome(terms: list[Term], index: int) -> bool:
    """As in "passed the inline and he coughed" and "suctioned and got a weak cough"."""
    lead = behind(terms, index, 8)
    joint = next((term for term in lead if term.role == "and" or term.subject), None)
    if joint is None or joint.role != "and" or any_in(phrase_around(terms, index), "cough.spontaneous"):
        return False
    return any_in([terms[index], *lead[: lead.index(joint)]], "cough.outcome")
