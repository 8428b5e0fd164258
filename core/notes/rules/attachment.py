"""Finding the subject that each descriptive word is about."""

from dataclasses import dataclass, field
from itertools import pairwise

from .terms import (
    ANSWERS,
    BREAKS,
    CIRCUMSTANCES,
    COUGH,
    JOINTS,
    LEAK,
    OTHER,
    SOUNDS,
    SPUTUM,
    SUCTION,
    UNKNOWN,
    Mood,
    Term,
    ahead,
    behind,
    phrase_around,
    until_break,
)

_ASPECTS = {"thick": 0, "thin": 0, "low": 1, "medium": 1, "high": 1, "non_pathological": 2, "pathological": 2}
_AMOUNTS = ("low", "medium", "high")
_FOREIGN_FLUIDS = ("other.drains", "other.fluids")
_OPENERS = ("joins.clause", "joins.article")
_Owner = tuple[Term, str]
"""A subject, and the topic that a word describes by hanging on it."""


@dataclass(slots=True)
class Mention:
    """A subject and the `words` that are said of it.

    `topic` may differ from the subject's own: "suctioned for thick white" is a mention of suction and one of sputum.
    `index` is the subject's place in the statement, or None if it is only implied or was named in the statement before.
    """

    topic: str
    subject: Term
    index: int | None = None
    words: list[Term] = field(default_factory=list)


def attach(terms: list[Term], carried: list[Term]) -> list[Mention]:
    """Gives each description and answer to a subject in `terms`, or to one `carried` from the statement before."""
    mentions = {
        (term, term.subject): Mention(term.subject, term, index)
        for index, term in enumerate(terms)
        if term.subject and term.subject != OTHER
    }
    for index, word in enumerate(terms):
        if word.subject:
            owners = [(word, topic) for topic in word.describes if _describes_itself(word, topic)]
        elif word.describes or word.role in ANSWERS:
            owners = [owner] if (owner := _owner(terms, index, carried, mentions)) else []
        else:
            continue
        for subject, topic in owners:
            if (subject, topic) not in mentions:
                mentions[subject, topic] = Mention(topic, subject)
            mentions[subject, topic].words.append(word)
    return list(mentions.values())


def _describes_itself(word: Term, topic: str) -> bool:
    """As "crackles" and "dry pass" do. "Diminished", once taken for breath sounds, says nothing of a cough."""
    return word.subject == topic or (topic == SPUTUM and word.subject != OTHER)


def _owner(terms: list[Term], index: int, carried: list[Term], mentions: dict[_Owner, Mention]) -> _Owner | None:
    word = terms[index]
    if word.describes.keys() == {COUGH} and not word.tags.isdisjoint(CIRCUMSTANCES):
        return _cough_near(terms, index, carried)
    following, noun = _subject_ahead(terms, index)
    preceding, is_direct = _subject_behind(terms, index)
    if following:
        is_set_off = terms[index + 1].role in JOINTS
        if preceding and (is_direct or is_set_off) and _is_waiting(preceding, word, mentions, is_set_off):
            return preceding
        return following
    if is_direct:
        return preceding
    is_in_a_run = SPUTUM in word.describes and (terms[index - 1].describes or terms[index + 1].describes)
    if noun and (noun.subject or not (preceding and is_in_a_run)):
        return None
    if SOUNDS in word.describes and _is_placed(terms, index) and not (preceding and preceding[1] == SOUNDS):
        return word, SOUNDS
    return preceding or _subject_carried(terms, index, carried) or _subject_implied(terms, index, carried)


def _cough_near(terms: list[Term], index: int, carried: list[Term]) -> _Owner | None:
    """The cough that "when asked" or "with stimulation" is said of, which may stand anywhere in the sentence."""
    before, after = until_break(behind(terms, index)), until_break(ahead(terms, index))
    if after and after[0].subject == OTHER:
        return None
    has_own_verb = any(term.role in UNKNOWN or "sputum.vague" in term.tags for term in before[:3])
    sides = [after[:3], before[:8], after[:8]]
    if not has_own_verb or not before:
        sides += [
            behind(terms, index),
            [] if any(term.subject or term.role in UNKNOWN for term in after) else ahead(terms, index),
        ]
        sides += [carried[-1:]] if len(terms) <= 8 and not any(term.role in UNKNOWN for term in terms) else []
    for number, side in enumerate(sides):
        for term in side:
            if term.subject == COUGH:
                return term, COUGH
            if (has_own_verb and number != 1 and term.role == "and") or term.subject in (LEAK, SOUNDS):
                break
    return None


def _is_waiting(owner: _Owner, word: Term, mentions: dict[_Owner, Mention], is_set_off: bool) -> bool:
    """In "lungs clear thick secretions", the subject that still lacks a description takes the word."""
    subject, topic = owner
    if topic != subject.subject or topic == SUCTION or owner not in mentions or mentions[owner].words:
        return False
    return is_set_off or not (topic == COUGH and SPUTUM in word.describes)


def _topic(word: Term, subject: Term) -> str:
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


def _subject_ahead(terms: list[Term], index: int) -> tuple[_Owner | None, Term | None]:
    """The subject that the word stands in front of, or else the other noun that it does: "minimal settings"."""
    word = terms[index]
    is_listed = False
    noun = None
    for position, term in enumerate(ahead(terms, index), start=index + 1):
        role = term.role
        if term.subject:
            return _facing(terms, index, position, is_listed, noun)
        if role == "contrast" and terms[position + 1].describes and not noun:
            is_listed = True
        elif position == index + 1 and "joins.patient" in term.tags:
            return None, term
        elif role in UNKNOWN:
            if noun or (word.role in ANSWERS and terms[position - 1] is not word):
                break
            noun = term
        elif role in JOINTS:
            if noun or word.role in ANSWERS or (role == "pause" and not terms[position + 1].tags.isdisjoint(_OPENERS)):
                break
            is_listed = True
        elif term.describes:
            if word.describes.keys().isdisjoint(term.describes):
                if is_listed:
                    break
            else:
                noun = None
        elif (role not in ("filler", "number") and "joins.of" not in term.tags) or ("joins.of" not in term.tags and (noun or "joins.clause" in term.tags)):
            break
    return None, noun if noun and noun.role == "word" and not is_listed and word.role not in ANSWERS else None


def _facing(
    terms: list[Term], index: int, position: int, is_listed: bool, noun: Term | None
) -> tuple[_Owner | None, Term | None]:
    word, subject = terms[index], terms[position]
    if terms[position + 1].role == "label" and index > 1 and terms[index - 1].role == "label":
        return None, None
    if terms[position - 1].role in JOINTS or (
        word.negator and word.negator is not subject.negator and word.role in ANSWERS
    ):
        return None, None
    topic = _topic(word, subject)
    is_noun = subject.tags.isdisjoint(("cough.verb", "breath_sounds.place")) or not noun
    if is_noun and topic == subject.subject:
        return (subject, topic), None
    if topic == SPUTUM and "suction.verb" in subject.tags:
        return (subject, topic), None
    is_other = subject.subject == OTHER and word.role not in ANSWERS
    return None, noun or (subject if (is_other and not is_listed) or _is_foreign_fluid(subject, word) else None)


def _is_foreign_fluid(subject: Term, word: Term) -> bool:
    return SPUTUM in word.describes and not subject.tags.isdisjoint(_FOREIGN_FLUIDS)


def _subject_behind(terms: list[Term], index: int) -> tuple[_Owner | None, bool]:
    """The subject that the word comes after, and whether nothing of weight stands between them."""
    word = terms[index]
    is_direct = True
    has_turned = in_label = False
    unknown = 0
    for distance, term in enumerate(behind(terms, index), start=1):
        role = term.role
        if term.subject:
            topic = _topic(word, term)
            if topic and (has_turned or not _is_spent(term, word)):
                is_linked = in_label or _carries(terms, index, term, topic, unknown)
                return (term, topic) if is_linked else None, is_direct and is_linked and topic == term.subject
            if (topic and word.role in ANSWERS) or (
                term.subject == OTHER and not _is_aside(terms, index - distance, word)
            ):
                break
        elif in_label and (role in BREAKS or role == "label" or term.describes):
            break
        elif role in UNKNOWN:
            in_label = in_label or (terms[index - distance + 1].role == "label" and _aspects(terms, index) < 2)
            unknown += 1
        elif role not in BREAKS and role not in ("and", "with", "preposition"):
            continue
        has_turned = has_turned or role in ("contrast", "correction")
        is_direct = False
    return None, False


def _is_spent(subject: Term, word: Term) -> bool:
    """A subject that is denied or only planned takes no more words, until the writer turns to the present."""
    if word.revision > subject.revision or word.negator or subject.subject == SOUNDS:
        return False
    return bool(subject.negator) or (subject.mood == Mood.VOID and word.mood != Mood.VOID)


def _carries(terms: list[Term], index: int, subject: Term, topic: str, unknown: int) -> bool:
    """Whether a word belongs to a subject with `unknown` words in between."""
    word = terms[index]
    if topic == SPUTUM and subject.subject == COUGH and word.describes[SPUTUM][0] in _AMOUNTS:
        return _aspects(terms, index) >= 2
    if word.negator and "sputum.attribute" in _before_negator(terms, index).tags:
        return False
    is_lone_predicate = terms[index - 1].role == "word" and terms[index - 2].role in BREAKS
    if not unknown or (topic == SPUTUM and not is_lone_predicate and _aspects(terms, index) >= 2):
        return True
    if not word.tags.isdisjoint(("cough.specific", "sputum.specific")):
        return unknown <= 5
    if _is_said_of_a_noun(terms, index):
        return False
    if word.role in ANSWERS:
        return unknown <= 3 and (topic == LEAK or word.role == "absent" or bool(word.negator))
    return unknown <= 4 and topic == subject.subject


def _before_negator(terms: list[Term], index: int) -> Term:
    """What a negator follows: in "consistency not noted" it is not the secretions that are denied."""
    before = behind(terms, index)
    return next((term for later, term in pairwise(before) if later is terms[index].negator), terms[0])


def _is_said_of_a_noun(terms: list[Term], index: int) -> bool:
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


def _is_aside(terms: list[Term], index: int, word: Term) -> bool:
    """Whether something else is only named in passing: "cough and gag present", "suctioned before SBT for thick"."""
    if "other.things" not in terms[index].tags:
        return False
    joint = terms[index - 1].role
    if joint in ("and", "or") and terms[index - 2].subject:
        return True
    is_over = terms[index + 1].role in BREAKS
    if word.role in ANSWERS:
        return False
    return joint in ("with", "preposition") or (is_over and SPUTUM in word.describes)


def _subject_carried(terms: list[Term], index: int, carried: list[Term]) -> _Owner | None:
    """A fragment such as "Strong effort." or "Nothing audible." goes on about the subject before it."""
    if not carried or len(terms) > 20 or any(term.subject for term in terms[:index]):
        return None
    word = terms[index]
    unknown = sum(term.role in UNKNOWN for term in terms)
    is_about_another = any(term.subject for term in phrase_around(terms, index, 4))
    for subject in reversed(carried):
        if subject.subject == OTHER or (subject.subject == SPUTUM and subject.negator and not word.revision):
            break
        topic = _topic(word, subject)
        if not topic or (not word.revision and (subject.negator or subject.mood == Mood.VOID) and topic != SOUNDS):
            continue
        if topic == SPUTUM and _aspects(terms, index) >= 2:
            return subject, topic
        if is_about_another or _is_said_of_a_noun(terms, index):
            break
        is_result = topic == LEAK and word.role not in ANSWERS and "cuff_leak.size" not in word.tags
        is_answer = word.role == "absent" or word.negator or word.revision or topic == LEAK
        if (not unknown and (word.role not in ANSWERS or is_answer)) or (is_result and unknown <= 3):
            return subject, topic
    return None


def _subject_implied(terms: list[Term], index: int, carried: list[Term]) -> _Owner | None:
    """A word is its own subject if those around it leave no doubt: "mod white", or "clear" in a cell of its own."""
    word = terms[index]
    if len(terms) == 3 and word.describes.keys() >= {SOUNDS, SPUTUM} and carried and carried[-1].clinical:
        return word, SOUNDS
    if SPUTUM not in word.describes:
        return None
    phrase = phrase_around(terms, index, 8)
    is_plain = word.describes[SPUTUM][0] not in _AMOUNTS and not any(term.role in UNKNOWN for term in phrase)
    if is_plain and any(term.subject == SUCTION for term in phrase):
        return word, SPUTUM
    if any("sputum.foreign" in term.tags for term in phrase):
        return None
    near = [*behind(terms, index), *ahead(terms, index)]
    subjects = [term for term in near if term.subject] or carried[-1:]
    if _aspects(terms, index) < 2 or any(not subject.tags.isdisjoint(_FOREIGN_FLUIDS) for subject in subjects):
        return None
    is_in_airway = any(term.route or term.subject in (SPUTUM, SUCTION, COUGH) for term in near)
    is_fragment = sum(term.role in UNKNOWN for term in phrase) <= 1 and not _opens_with_noun(terms, index)
    return (word, SPUTUM) if is_in_airway or is_fragment else None


def _opens_with_noun(terms: list[Term], index: int) -> bool:
    """Whether a run of descriptions completes something else: "nails thick, yellow"."""
    while index > 1 and (terms[index - 1].describes or terms[index - 1].role in JOINTS):
        index -= 1
    return _is_said_of_a_noun(terms, index)


def _is_placed(terms: list[Term], index: int) -> bool:
    """Whether a word such as "clear" or "reduced" is placed in the lungs: "clear bilaterally", "bases reduced"."""
    near = phrase_around(terms, index, 5)
    if any(term.subject for term in near) or _is_said_of_a_noun(terms, index):
        return False
    return any("breath_sounds.site" in term.tags for term in near)


def _aspects(terms: list[Term], index: int) -> int:
    """How many of amount, colour and consistency the words around `index` give."""
    near = terms[max(0, index - 4) : index + 5]
    aspects = {_ASPECTS.get(meaning) for term in near if not term.negator for meaning in term.describes.get(SPUTUM, ())}
    return len(aspects) + any("sputum.attribute" in term.tags and "sputum.ambiguous" not in term.tags for term in near)
