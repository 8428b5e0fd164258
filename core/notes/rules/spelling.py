"""Reading a misspelt word as the one that was meant."""

from collections import defaultdict

from rapidfuzz import process
from rapidfuzz.distance import OSA

_SHORTEST, _SHORTEST_WITH_ANY_SLIP, _SHORTEST_WITH_TWO_SLIPS, _LONGEST = 3, 5, 9, 30


class Speller:
    """Leaves `known` words alone, and turns a near miss for one of `targets` into that word."""

    def __init__(self, known: set[str], targets: set[str]) -> None:
        self._known = known
        self._targets = {word for word in targets if len(word) > _SHORTEST}
        self._by_initial_and_length = defaultdict(list)
        for word in sorted(targets, key=lambda word: (-len(word), word)):
            if len(word) >= _SHORTEST:
                for length in range(len(word) - 2, len(word) + 3):
                    if abs(length - len(word)) <= _slips(length):
                        self._by_initial_and_length[word[0], length].append(word)

    def correct(self, word: str) -> str:
        if word in self._known or not (word.isalpha() and _SHORTEST < len(word) <= _LONGEST):
            return word
        for at in range(1, len(word)):
            if word[at] == word[at - 1] and (single := word[:at] + word[at + 1 :]) in self._targets:
                return single
        # The first letter is rarely the wrong one, and holding to it keeps "rough" from being a cough.
        candidates = self._by_initial_and_length.get((word[0], len(word)), [])
        if len(word) < _SHORTEST_WITH_ANY_SLIP:
            # One changed letter makes another short word, so only a swapped or a dropped one counts.
            candidates = [other for other in candidates if len(other) > len(word) or sorted(other) == sorted(word)]
        match = process.extractOne(word, candidates, scorer=OSA.distance, score_cutoff=_slips(len(word)))
        return match[0] if match else word


def _slips(length: int) -> int:
    return 2 if length >= _SHORTEST_WITH_TWO_SLIPS else 1


def run_together(word: str, parts: set[str]) -> list[str]:
    """The fewest `parts` that spell `word`, as "no", "cuff" and "leak" spell "nocuffleak", if any do."""
    if len(word) > _LONGEST:
        return []
    splits: dict[int, list[str]] = {0: []}
    for start in range(len(word)):
        if (before := splits.get(start)) is not None:
            for end in range(start + 1, len(word) + 1):
                if word[start:end] in parts and (end not in splits or len(splits[end]) > len(before) + 1):
                    splits[end] = [*before, word[start:end]]
    return splits.get(len(word), [])
