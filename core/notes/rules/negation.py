"""The reach of "no", "not assessed", "as needed" and "resolved"."""

from .terms import ANSWERS, BREAKS, COUGH, LEAK, OTHER, SOUNDS, SPUTUM, SUCTION, Mood, Term

NEGATION_ROLES = frozenset({"no", "unassessed", "intended", "resolved"})
_REACH = 12
_PASSED_OVER = frozenset({"filler", "number", "was", "now", "earlier", "plan"})


def mark_negation(terms: list[Term]) -> None:
    for index, term in enumerate(terms):
        if term.role == "no":
            _negate(terms, index)
        elif term.role == "unassessed":
            _void(terms, index, index)
        elif term.role == "intended":
            _void_intention(terms, index)
        elif term.role == "resolved" and not term.negator:
            for subject in _listed_before(terms, index):
                subject.negator = term


def _negate(terms: list[Term], index: int) -> None:
    """Negates what follows, or else turns the negator into the answer for the subject before it: "cough: no"."""
    negator = terms[index]
    covered: list[Term] = []
    unknown = 0
    for ahead in range(index + 1, min(len(terms), index + _REACH)):
        term = terms[ahead]
        if term.role == "assessed":
            return _void(terms, index, ahead)
        if term.subject:
            if _can_be_negated(terms, index, ahead, unknown):
                _cover([*covered, term], negator)
                return _negate_list(terms, ahead, negator)
            break
        if term.role == "word":
            unknown += 1
        elif term.describes or term.role in ANSWERS or term.role == "resolved" or "sputum.vague" in term.tags:
            if unknown:
                break
            covered.append(term)
        elif not _lets_through(term, terms[ahead - 1], covered, unknown):
            break
    _cover(covered, negator)
    if not covered and not unknown:
        negator.role = "absent"
    elif unknown:
        _negate_list(terms, index + unknown, negator)
    return None


def _lets_through(term: Term, previous: Term, covered: list[Term], unknown: int) -> bool:
    if term.role in _PASSED_OVER or term.role == "or":
        return True
    # "Unable to hear a leak", "no need for suction" and "no sign of secretions" go on; "no distress with suction" ends.
    return "grammar.link" in term.tags and not unknown and (previous.role in ("no", "done", "filler") or not covered)


def _can_be_negated(terms: list[Term], index: int, ahead: int, unknown: int) -> bool:
    subject = terms[ahead]
    following = terms[ahead + 1] if ahead + 1 < len(terms) else None
    if index and terms[index - 1].role == "label" and following and following.role == "label":
        return False
    if not unknown:
        # In "suction not needed cough strong", the negator has already found its use.
        previous = terms[ahead - 1]
        has_own_value = following is not None and subject.subject in following.describes
        return not (previous.role in ANSWERS and index and terms[index - 1].subject and has_own_value)
    is_noun = subject.tags.isdisjoint(("suction.verb", "cough.verb", "breath_sounds.name", "breath_sounds.all_clear"))
    if terms[ahead - 1].role == "or":
        return True
    return unknown == 1 and is_noun and not (following and subject.subject in following.describes)


def _cover(terms: list[Term], negator: Term) -> None:
    for term in terms:
        term.negator = negator


def _negate_list(terms: list[Term], index: int, negator: Term) -> None:
    """Goes on through "no wheeze, crackles or rhonchi", but not "no wheeze, crackles at the bases"."""
    pending: list[Term] = []
    joint = ""
    for term in terms[index + 1 : index + 2 * _REACH]:
        if term.role in ("or", "pause", "and"):
            joint = term.role
        elif not joint or term.role in ("contrast", "no", "label", "with", "preposition") or term.role in ANSWERS:
            break
        elif term.role != "filler":
            pending.append(term)
            if joint == "or":
                _cover(pending, negator)
                pending = []
            if term.subject or term.role == "word":
                joint = ""
            elif joint != "or":
                break
    is_whole_list = bool(pending) and pending[-1] is terms[-1]
    if is_whole_list and all("breath_sounds.added" in term.tags for term in (terms[index], *pending)):
        _cover(pending if len(pending) > 1 else [], negator)


def _void(terms: list[Term], first: int, last: int) -> None:
    """Voids the subjects that a phrase such as "unable to assess" stands before or, failing that, after."""
    is_answer = first > 0 and (terms[first - 1].role == "label" or terms[first - 1].subject not in ("", OTHER))
    subjects = [] if is_answer else _listed_after(terms, last)
    for term in (*(subjects or _listed_before(terms, first)), *terms[first : last + 1]):
        term.mood = Mood.VOID


def _void_intention(terms: list[Term], index: int) -> None:
    """ "Suction as needed" is an order; "suctioned as needed" and "suction as needed for thick yellow" are reports."""
    has_result = any(set(term.describes.get(SPUTUM, ())) & {"low", "medium", "high"} for term in terms[index:][:_REACH])
    following = terms[index + 1 : index + 2]
    for subject in _listed_before(terms, index) or [term for term in following if term.subject == SUCTION]:
        if subject.subject in (SUCTION, LEAK, COUGH) and "suction.verb" not in subject.tags and not has_result:
            subject.mood = Mood.VOID
            for term in terms[index + 1 : index + _REACH] if subject.subject == SUCTION else ():
                if term.role in BREAKS:
                    break
                term.mood = Mood.VOID


def _listed_after(terms: list[Term], index: int) -> list[Term]:
    subjects: list[Term] = []
    for ahead in range(index + 1, min(len(terms), index + 2 * _REACH)):
        term = terms[ahead]
        if term.subject:
            following = terms[ahead + 1] if ahead + 1 < len(terms) else None
            if subjects and following and (following.describes or following.role in (*ANSWERS, "label", "no", "was")):
                break
            subjects.append(term)
        elif not (term.role in ("filler", "preposition") or (subjects and term.role in ("pause", "and", "or"))):
            if term.describes.keys() != {SUCTION} and "cough.spontaneous" not in term.tags:
                break
    return subjects


def _listed_before(terms: list[Term], index: int) -> list[Term]:
    """The nearest subject before `index` if it has no value yet, with those that are listed with it."""
    subjects: list[Term] = []
    is_joined = True
    for behind in range(index - 1, max(-1, index - _REACH), -1):
        term = terms[behind]
        if term.subject:
            previous = terms[behind - 1] if behind else None
            is_described = previous is not None and term.subject in previous.describes.keys() - {SUCTION, SOUNDS}
            if not is_joined or (subjects and is_described):
                break
            subjects.append(term)
            is_joined = False
        elif term.role in ("and", "or") or (term.role == "pause" and (behind == index - 1 or len(subjects) > 1)):
            is_joined = True
        elif term.role in BREAKS or term.role in ("present", "absent") or term.describes.keys() - {SUCTION}:
            break
        elif term.role == "word" and subjects:
            break
    return subjects
