"""Facts about secretions: whether there are any, and their amount, colour and consistency."""

from .attachment import Mention
from .facts import Fact, fact, plain_answers, presence, undenied
from .terms import SPUTUM, Term

_SPUTUM = {
    "thick": ("sputum_thick", "yes"),
    "thin": ("sputum_thin", "yes"),
    "low": ("sputum_quantity", "low"),
    "medium": ("sputum_quantity", "medium"),
    "high": ("sputum_quantity", "high"),
    "non_pathological": ("sputum_color", "non_pathological"),
    "pathological": ("sputum_color", "pathological"),
    "present": ("sputum_presence", "yes"),
    "none": ("sputum_presence", "no"),
}


def sputum(mention: Mention, terms: list[Term]) -> list[Fact]:
    subject = mention.subject
    is_named = subject.subject == SPUTUM and not (subject.negator and "sputum.particular" in subject.tags)
    facts = presence(mention, "sputum_presence", plain_answers(mention)) if is_named else []
    for word in undenied(mention, facts):
        for meaning in word.describes.get(SPUTUM, ()):
            finding, value = _SPUTUM[meaning]
            facts.append(fact(finding, value, word, subject))
    return facts
