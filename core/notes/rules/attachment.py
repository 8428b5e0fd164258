"""Finding the subject that each descriptive word is about."""

from typing import NamedTuple

from .terms import ANSWERS, BREAKS, COUGH, LEAK, OTHER, SOUNDS, SPUTUM, SUCTION, Term

_REACH = 25
_JOINTS = frozenset({"pause", "and", "or"})
_STOPS = BREAKS | {"and", "with", "preposition", "label"}
_SLOTS = {"thick": 0, "thin": 0, "low": 1, "medium": 1, "high": 1, "non_pathological": 2, "pathological": 2}


class Link(NamedTuple):
    """`word` says something of `topic`. `subject` is the term that it hangs on, or itself if it stands alone."""

    word: Term
    topic: str
    subject: Term


def attach(terms: list[Term], carried: list[Term]) -> list[Link]:
    """Links each description and answer to a subject in `terms`, or to one `carried` from the statement before."""
    links: list[Link] = []
    described: set[tuple[Term, str]] = set()
    for index, word in enumerate(terms):
        if word.subject:
            if word.subject != OTHER:
                links += [Link(word, topic, word) for topic in word.describes]
        elif word.describes or word.role in ANSWERS:
            link = _link(terms, index, carried, described)
            if link:
                links.append(link)
                if word.role != "done" and link.topic != SUCTION:
                    described.add((link.subject, link.topic))
    return links


def _link(terms: list[Term], index: int, carried: list[Term], described: set[tuple[Term, str]]) -> Link | None:
    word = terms[index]
    ahead, is_claimed = _subject_ahead(terms, index)
    behind, is_direct = _subject_behind(terms, index, carried)
    if ahead and behind and ahead.topic != behind.topic:
        # "Lungs clear thick secretions": a subject that still lacks a description takes the word.
        is_waiting = (behind.subject, behind.topic) not in described and behind.subject.subject == behind.topic
        is_set_off = terms[index + 1].role in _JOINTS
        if is_waiting and behind.subject not in carried and (is_direct or is_set_off) and not behind.subject.describes:
            return ahead if behind.topic == COUGH and "sputum.medium" in word.tags and not is_set_off else behind
    if ahead:
        return ahead
    if behind and (is_direct or not is_claimed):
        if behind.topic == SPUTUM and SOUNDS in word.describes and _has_site(terms, index) and not is_direct:
            return Link(word, SOUNDS, word)
        return behind
    return None if is_claimed else _alone(terms, index, carried)


def _topic(word: Term, subject: Term) -> str:
    """What `word` would describe if it hung on `subject`: in "suctioned for thick white" that is the sputum."""
    topic = subject.subject
    if topic in word.describes:
        return topic
    if topic == OTHER:
        return ""
    if word.role in ANSWERS:
        return topic
    if SPUTUM in word.describes and (topic == SUCTION or (topic == COUGH and SOUNDS not in word.describes)):
        return SPUTUM
    return ""


def _subject_ahead(terms: list[Term], index: int) -> tuple[Link | None, bool]:
    """The subject that the word stands in front of, and whether it stands in front of something else instead."""
    word = terms[index]
    is_route = SUCTION in word.describes
    crossed = is_loose = False
    for ahead in range(index + 1, min(len(terms), index + _REACH)):
        term = terms[ahead]
        role = term.role
        if term.subject:
            if is_route and term.subject == SPUTUM:
                continue
            is_label = ahead + 1 < len(terms) and terms[ahead + 1].role == "label" and not is_route
            if is_label or (
                crossed and not (is_route or terms[ahead - 1].describes or terms[ahead - 1].role == "filler")
            ):
                return None, False
            topic = _topic(word, term)
            if topic == term.subject or (topic == SPUTUM and "suction.verb" in term.tags and not crossed):
                return Link(word, topic, term), False
            return None, term.subject == OTHER and not crossed and not is_loose
        if role == "word":
            if ahead + 1 < len(terms) and terms[ahead + 1].subject in word.describes and not (crossed or is_loose):
                continue
            return None, not crossed and not is_loose
        if role in _JOINTS:
            if word.role in ANSWERS or (
                is_route and role == "pause" and SUCTION not in terms[ahead + 1 - len(terms)].describes
            ):
                break
            crossed = True
        elif term.describes:
            if crossed and not word.describes.keys() & term.describes.keys():
                break
        elif "grammar.link" in term.tags and word.role != "present":
            is_loose = is_loose or terms[ahead - 1].role != "filler"
        elif role not in ("filler", "number") and not (is_route and role == "was"):
            break
    return None, False


def _subject_behind(terms: list[Term], index: int, carried: list[Term]) -> tuple[Link | None, bool]:
    """The subject that the word comes after, and whether nothing of weight stands between them."""
    word = terms[index]
    is_answer = not word.describes or word.role in ANSWERS
    is_direct = in_phrase = True
    unknown = 0
    for behind in range(index - 1, max(-1, index - _REACH), -1):
        term = terms[behind]
        role = term.role
        if term.subject:
            if topic := _topic(word, term):
                if unknown > (0 if is_answer else 2) and in_phrase and not _is_introduced(terms, index):
                    return None, False
                return Link(word, topic, term), is_direct and topic == term.subject
            if term.subject == OTHER and not _is_aside(terms, behind, index, in_phrase):
                return None, False
            is_direct = False
        elif role == "word":
            if terms[behind + 1].role == "label":
                return None, False
            unknown += 1
            is_direct = False
        elif role in BREAKS or role == "and":
            if in_phrase and unknown and not _is_introduced(terms, index):
                return None, False
            in_phrase = is_direct = False
        elif role in ("with", "preposition"):
            is_direct = False
    if index < _REACH and not unknown:
        for subject in reversed(carried):
            if subject.subject == OTHER:
                break
            if topic := _topic(word, subject):
                return Link(word, topic, subject), False
    return None, False


def _is_introduced(terms: list[Term], index: int) -> bool:
    """Whether the word is safe to link across unknown words: "suctioned after the turn for thick white"."""
    word = terms[index]
    if word.role in ANSWERS:
        return False
    return (
        word.describes.keys() == {COUGH}
        and word.tags.isdisjoint(("cough.weak", "cough.strong", "cough.fair"))
        or (SPUTUM in word.describes and _sputum_evidence(terms, index) >= 2)
    )


def _is_aside(terms: list[Term], other: int, index: int, in_phrase: bool) -> bool:
    """Whether something else is only mentioned in passing: "cough and gag present", "suctioned before SBT for thick"."""
    if "other.things" not in terms[other].tags or other == 0:
        return False
    joint = terms[other - 1].role
    if joint in ("and", "or") and other > 1 and terms[other - 2].subject:
        return True
    return (
        joint in ("with", "preposition")
        or (not in_phrase and terms[index].role not in ANSWERS)
        or (COUGH in terms[index].describes and _is_introduced(terms, index))
    )


def _neighbours(terms: list[Term], index: int) -> list[Term]:
    return terms[max(0, index - 4) : index + 5]


def _has_site(terms: list[Term], index: int) -> bool:
    for step in (1, -1):
        for near in range(index + step, index + 5 * step, step):
            if not 0 <= near < len(terms) or terms[near].role in BREAKS or terms[near].subject:
                break
            if "breath_sounds.site" in terms[near].tags:
                return True
    return False


def _sputum_evidence(terms: list[Term], index: int) -> int:
    """How many different things the words around `index` say that could be said of sputum."""
    near = _neighbours(terms, index)
    slots = {_SLOTS.get(meaning, 3) for term in near for meaning in term.describes.get(SPUTUM, ())}
    return len(slots) + any("sputum.attribute" in term.tags for term in near)


def _alone(terms: list[Term], index: int, carried: list[Term]) -> Link | None:
    """A link for a word with no subject, if the words around it leave no doubt: "mod white", "clear at the bases"."""
    word = terms[index]
    before = next((term for term in reversed(terms[max(0, index - _REACH) : index]) if term.subject), None)
    before = before or (carried[-1] if carried and not any(term.subject for term in terms[:_REACH]) else None)
    if SOUNDS in word.describes and not _follows_a_noun(terms, index):
        stands_alone = not word.tags.isdisjoint(("breath_sounds.altered", "breath_sounds.any_added"))
        if stands_alone or (
            _has_site(terms, index) and not (before and "other.things" in before.tags and before in terms)
        ):
            return Link(word, SOUNDS, word)
    is_foreign = before is not None and not before.tags.isdisjoint(("other.drains", "other.fluids"))
    if SPUTUM in word.describes and not is_foreign and _sputum_evidence(terms, index) >= 2:
        return (
            None if _follows_a_noun(terms, index) or LEAK == (before and before.subject) else Link(word, SPUTUM, word)
        )
    return None


def _follows_a_noun(terms: list[Term], index: int) -> bool:
    """Whether the word is said of something else: "pulses are diminished"."""
    for behind in range(index - 1, max(-1, index - _REACH), -1):
        term = terms[behind]
        if term.subject == OTHER or term.role == "word":
            return True
        if term.role in _STOPS - {"label"} or term.subject:
            break
    return False
