"""Reading a misspelt word as the one that was meant."""

from collections import defaultdict

from rapidfuzz import process
from rapidfuzz.distance import OSA

_SHORTEST, _SHORTEST_WITH_ANY_SLIP, _SHORTEST_WITH_TWO_SLIPS, _LONGEST = 3, 5, 9, 30


class Speller:
    """Leaves `known` words alone, and turns a near miss for one of `targets` into that word."""

    def __init__(self, known: set[str], targets: set[str]) -> None:
        self._known = known
        self._by_initial = defaultdict(list)
        for word in sorted(targets, key=lambda word: (-len(word), word)):
            if len(word) >= _SHORTEST:
                self._by_initial[word[0]].append(word)

    def correct(self, word: str) -> str:
        if word in self._known or not (word.isalpha() and _SHORTEST < len(word) <= _LONGEST):
            return word
        # The first letter is rarely the wrong one, and holding to it keeps "rough" from being a cough.
        candidates = self._by_initial.get(word[0], [])
        if len(word) < _SHORTEST_WITH_ANY_SLIP:
            # One changed letter makes another short word, so only a swapped or a dropped one counts.
            candidates = [other for other in candidates if len(other) > len(word) or sorted(other) == sorted(word)]
        slips = 2 if len(word) >= _SHORTEST_WITH_TWO_SLIPS else 1
        match = process.extractOne(word, candidates, scorer=OSA.distance, score_cutoff=slips)
        return match[0] if match else word
