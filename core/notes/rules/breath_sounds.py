"""Whether breath sounds are normal."""

from .attachment import Mention
from .facts import Fact, fact
from .terms import REACH, SOUNDS, SUCTION, Term, any_in, behind, phrase_around


def breath_sounds(mention: Mention, terms: list[Term]) -> list[Fact]:
    subject = mention.subject
    facts = []
    for word in mention.words:
        meanings = word.describes.get(SOUNDS, ())
        is_normal = "normal" in meanings or "all_clear" in meanings
        if word.role == "absent" and word is not subject and (subject.describes or "answers.thing" in word.tags):
            return [fact("breath_sounds", "normal", word, subject)] if "breath_sounds.any_added" in subject.tags else []
        if word.role == "present" and word.negator and "breath_sounds.name" in subject.tags and _has_site(terms, word):
            facts.append(fact("breath_sounds", "abnormal", word, subject))
        if not meanings:
            continue
        if not word.negator:
            # "Coarse, clear after suction" is abnormal, so a chest that was cleared is not firmly clear.
            is_firm = not (is_normal and any(term.subject == SUCTION for term in terms[: 2 * REACH]))
            facts.append(fact("breath_sounds", "normal" if is_normal else "abnormal", word, subject, is_firm))
        elif is_normal:
            facts.append(fact("breath_sounds", "abnormal", word, subject))
        elif (
            "any_added" in meanings
            or "breath_sounds.amiss" in word.tags
            or (mention.index and _ends_denied_list(terms, mention.index))
        ):
            facts.append(fact("breath_sounds", "normal", word, firm=False))
    if subject.negator and "breath_sounds.name" in subject.tags and not mention.words:
        facts.append(fact("breath_sounds", "abnormal", subject))
    return facts


def _has_site(terms: list[Term], word: Term) -> bool:
    """Sounds that are "not heard at the left base" are absent. Those "not heard over the noise" were not assessed."""
    return any_in(phrase_around(terms, terms.index(word)), "breath_sounds.site")


def _ends_denied_list(terms: list[Term], index: int) -> bool:
    """ "No wheeze" leaves the chest undescribed; "no wheeze or crackles" clears it."""
    return any(term.negator and "breath_sounds.added" in term.tags for term in behind(terms, index, 4))
