"""Which terms speak of the present, and which of a plan, a condition or the past."""

from .terms import BREAKS, Mood, Term

_MARKERS = {"plan": Mood.VOID, "condition": Mood.VOID, "history": Mood.VOID, "earlier": Mood.EARLIER}
MOOD_ROLES = frozenset({*_MARKERS, "now", "becomes", "comparison", "correction"})


def mark_moods(terms: list[Term]) -> None:
    """Sets each term's mood, and counts in its `revision` the corrections and changes of state up to it."""
    phrases = _phrases(terms)
    lasting = Mood.CURRENT
    revision = 0
    for number, phrase in enumerate(phrases):
        roles = {term.role for term in phrase}
        if not roles.isdisjoint(("now", "becomes", "correction")):
            revision += 1
            if "correction" not in roles:
                _mark_past_tense(phrases[max(0, number - 4) : number])
        if phrase[0].role in ("contrast", "correction") or ("now" in roles and not _is_planned(phrases, number)):
            lasting = Mood.CURRENT
        for term in phrase:
            term.mood, term.revision = lasting, revision
        if not roles.isdisjoint(MOOD_ROLES):
            lasting = _mark_phrase(phrases, number, lasting)
        elif phrase[0].role == "pause" and lasting != Mood.CURRENT and _reports_an_act(phrase):
            lasting = Mood.CURRENT if _is_planned(phrases, number) else lasting
            for term in phrase:
                term.mood = lasting


def _phrases(terms: list[Term]) -> list[list[Term]]:
    phrases: list[list[Term]] = [[]]
    is_dated = False
    for index, term in enumerate(terms):
        role = term.role
        leads = role in ("now", "becomes") and (
            is_dated or any(later.clinical for later in terms[index + 1 : index + 3])
        )
        if phrases[-1] and (role in BREAKS or role == "and" or (leads and any(t.clinical for t in phrases[-1][-6:]))):
            phrases.append([])
            is_dated = False
        is_dated = is_dated or role in ("history", "earlier")
        phrases[-1].append(term)
    return phrases


def _is_planned(phrases: list[list[Term]], number: int) -> bool:
    return number > 0 and any(term.role in ("plan", "condition") for term in phrases[number - 1])


def _reports_an_act(phrase: list[Term]) -> bool:
    return any("suction.verb" in term.tags or term.role == "was" for term in phrase)


def _mark_past_tense(phrases: list[list[Term]]) -> None:
    is_past = False
    for phrase in phrases:
        is_past = is_past or any(term.role == "was" for term in phrase)
        if is_past:
            _lower(phrase, Mood.EARLIER)


def _mark_phrase(phrases: list[list[Term]], number: int, lasting: Mood) -> Mood:
    """Applies the markers in one phrase, and returns the mood that lasts beyond it."""
    phrase = phrases[number]
    for index, marker in enumerate(phrase):
        if marker.role == "comparison":
            _lower(phrase[index:], Mood.VOID)
            break
        mood = _MARKERS.get(marker.role)
        if mood is None:
            continue
        before, after = phrase[:index], phrase[index + 1 :]
        _lower(after, mood)
        if marker.role in ("history", "earlier") and _closes(before, after):
            _lower(before, mood)
            _reach_back(phrases, number, mood)
        elif (
            marker.role == "condition"
            or any(term.clinical for term in after)
            or all(term.role != "word" and not term.subject for term in phrase)
        ):
            lasting = min(lasting, mood)
    return lasting


def _closes(before: list[Term], after: list[Term]) -> bool:
    """Whether a time stands after what it dates, as in "no leak yesterday"."""
    return any(term.clinical for term in before) and not (before[-1].role in ("with", "preposition") and after)


def _reach_back(phrases: list[list[Term]], number: int, mood: Mood) -> None:
    """Dates the start of a list too: "thick, yellow secretions and crackles yesterday"."""
    for earlier in range(number - 1, max(-1, number - 5), -1):
        joint, phrase = phrases[earlier + 1], phrases[earlier]
        is_listed = joint[0].role == "and" or (
            joint[0].role == "pause" and not (any(t.subject for t in phrase) and any(t.subject for t in joint))
        )
        if not is_listed or any(term.role == "now" for term in phrase) or any(term.role == "was" for term in joint):
            return
        _lower(phrase, mood)


def _lower(terms: list[Term], mood: Mood) -> None:
    for term in terms:
        term.mood = min(term.mood, mood)
