"""From the mentions of secretions, cough, cuff leak and breath sounds to facts. `suction` has the fifth category."""

import math
from itertools import pairwise

from .attachment import Mention
from .facts import Fact, fact, plain_answers, presence, says_yes
from .terms import ANSWERS, BREAKS, COUGH, JOINTS, LEAK, OTHER, SOUNDS, SPUTUM, SUCTION, UNKNOWN, Term, ahead, behind

_ADJOINING = 25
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
_COUGH = {
    "weak": "cough_weak",
    "strong": "cough_strong",
    "fair": "cough_presence",
    "induced": "cough_induced",
    "spontaneous": "cough_spontaneous",
}


def sputum(mention: Mention, terms: list[Term]) -> list[Fact]:
    subject = mention.subject
    is_named = subject.subject == SPUTUM and not (subject.negator and "sputum.particular" in subject.tags)
    facts = presence(mention, "sputum_presence", plain_answers(mention)) if is_named else []
    return facts + [
        fact(*_SPUTUM[meaning], word, subject)
        for word in _undenied(mention, facts)
        for meaning in word.describes.get(SPUTUM, ())
    ]


def _undenied(mention: Mention, facts: list[Fact]) -> list[Term]:
    """The words that still hold, as "thick" does not in "thick secretions: none" or "thick, no, not thick"."""
    words: list[Term] = []
    for word in mention.words:
        if not word.negator:
            words.append(word)
        elif "grammar.correction" in word.negator.tags:
            words = [other for other in words if other.describes != word.describes]
    for denial in (item.word for item in facts if item.value == "no"):
        # What follows a denial is news, except for a cough that is denied outright: "no cough with suction".
        first_news = denial.end if denial is not mention.subject or mention.topic == SPUTUM else math.inf
        time = (denial.revision, denial.mood)
        words = [word for word in words if (word.revision, word.mood) != time or word.start >= first_news]
    return words


def cough(mention: Mention, terms: list[Term]) -> list[Fact]:
    subject = mention.subject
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
    for word in _undenied(mention, coughs):
        facts += [fact(_COUGH[meaning], "yes", word, subject) for meaning in word.describes.get(COUGH, ())]
        facts += [fact(*_SPUTUM[name], word, subject) for name in ("present", "none") if f"sputum.{name}" in word.tags]
    is_present = bool(facts) and all(item.value == "yes" for item in coughs)
    if mention.index is not None and (exception := _exception(terms, mention.index)):
        facts.append(fact("cough_induced", "yes", exception, subject))
    elif is_present and mention.index is not None and (cause := _cause_of_cough(terms, mention.index)):
        facts.append(fact("cough_induced", "yes", cause, subject))
    return facts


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
        is_sputum = SPUTUM in term.describes and COUGH not in term.describes and term.role != "present"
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
            return term if is_result or is_occasion else None
        if term.role == "contrast" or term.subject not in ("", SPUTUM):
            break
    return None


def cuff_leak(mention: Mention, terms: list[Term]) -> list[Fact]:
    subject = mention.subject
    is_test = "cuff_leak.test" in subject.tags
    facts = []
    for word in mention.words:
        meanings = word.describes.get(LEAK, ())
        if word.role == "done" or (subject.negator and word.revision == subject.revision and not is_test):
            continue
        if is_test and ("test_yes" in meanings or "test_no" in meanings):
            is_leak = ("test_yes" in meanings) != bool(word.negator)
        else:
            is_leak = says_yes(word) if word.role in ANSWERS else ("no" in meanings) == bool(word.negator)
        facts.append(fact("cuff_leak", "yes" if is_leak else "no", word, subject, "size" not in meanings))
    if mention.index is None or (is_test and subject.negator):
        return facts
    if subject.negator:
        return [fact("cuff_leak", "no", subject), *facts]
    if facts or any(word.role == "done" and word.negator for word in mention.words):
        return facts
    if "cuff_leak.bare" not in subject.tags and (volume := _volume(terms, mention.index)):
        return [fact("cuff_leak", "yes", volume, subject, firm=False)]
    is_asserted = subject.asserted and not is_test and not mention.words
    return [fact("cuff_leak", "yes", subject, firm=False)] if is_asserted else []


def _volume(terms: list[Term], index: int) -> Term | None:
    following = ahead(terms, index, 4)
    units = (unit for number, unit in zip(following, following[1:], strict=False) if number.role == "number")
    return next((unit for unit in units if "cuff_leak.unit" in unit.tags), None)


def breath_sounds(mention: Mention, terms: list[Term]) -> list[Fact]:
    subject = mention.subject
    facts = []
    for word in mention.words:
        meanings = word.describes.get(SOUNDS, ())
        is_normal = "normal" in meanings or "all_clear" in meanings
        if word.role == "absent" and word is not subject and (subject.describes or "answers.thing" in word.tags):
            return [fact("breath_sounds", "normal", word, subject)] if "breath_sounds.any_added" in subject.tags else []
        if not meanings:
            continue
        if not word.negator:
            # "Coarse, clear after suction" is abnormal, so a chest that was cleared is not firmly clear.
            is_firm = not (is_normal and any(term.subject == SUCTION for term in terms[: 2 * 20]))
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


def _ends_denied_list(terms: list[Term], index: int) -> bool:
    """ "No wheeze" leaves the chest undescribed; "no wheeze or crackles" clears it."""
    return any(term.negator and "breath_sounds.added" in term.tags for term in behind(terms, index, 4))
