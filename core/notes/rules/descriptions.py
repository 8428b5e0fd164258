"""What can be told of a descriptive word from itself and the words beside it."""

from .terms import ANSWERS, COUGH, LEAK, OTHER, SOUNDS, SPUTUM, SUCTION, Term, behind

_ASPECTS = {"thick": 0, "thin": 0, "low": 1, "medium": 1, "high": 1, "non_pathological": 2, "pathological": 2}
_AMOUNTS = ("low", "medium", "high")
FOREIGN_FLUIDS = ("other.drains", "other.fluids")
Owner = tuple[Term, str]
"""A subject, and the topic that a word describes by hanging on it."""


def topic_for(word: Term, subject: Term) -> str:
    """What `word` would describe if it hung on `subject`, or "" if it cannot."""
    topic = subject.subject
    if topic == LEAK and "cuff_leak.size" in word.tags and "cuff_leak.deflation" in subject.tags:
        return ""
    if topic in word.describes:
        return topic
    if word.role in ANSWERS:
        return "" if topic == OTHER else topic
    if SPUTUM in word.describes and (topic == SUCTION or (topic == COUGH and SOUNDS not in word.describes)):
        return SPUTUM
    return ""


def is_amount(word: Term) -> bool:
    return SPUTUM in word.describes and word.describes[SPUTUM][0] in _AMOUNTS


def is_said_of_a_noun(terms: list[Term], index: int) -> bool:
    """Whether the word completes something else: "tolerance good", "pulses are weak"."""
    word = terms[index]
    for term in behind(terms, index, 6):
        if (
            term.role == "word"
            or term.subject == OTHER
            or (term.role == "verb" and word.role not in ANSWERS and term is terms[index - 1])
        ):
            return True
        if not term.tags.isdisjoint(("joins.article", "joins.pronoun")) or not (
            term.role in ("filler", "was", "label", "now") or term is word.negator
        ):
            break
    return False


def aspects(terms: list[Term], index: int) -> int:
    """How many of amount, colour and consistency the words around `index` give."""
    near = terms[max(0, index - 4) : index + 5]
    aspects = {_ASPECTS.get(meaning) for term in near if not term.negator for meaning in term.describes.get(SPUTUM, ())}
    return len(aspects) + any("sputum.attribute" in term.tags and "sputum.ambiguous" not in term.tags for term in near)
