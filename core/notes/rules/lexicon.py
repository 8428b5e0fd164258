"""Looking text up in the vocabulary, with tolerance for slips of the keyboard."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

from .spelling import Speller
from .terms import ANCHOR, IGNORABLE, OTHER, Sense, Term
from .tokens import TOKEN, plain, words_of
from .vocabulary import Phrase, Vocabulary

_CACHED_WORDS = 100_000
_LONG_WORD = 8
_SPELT = frozenset(
    {
        *("sputum.attribute", "sputum.vague", "suction.tool", "cuff_leak.deflation", "breath_sounds.site"),
        *("grammar.present", "grammar.absent", "grammar.done", "grammar.unassessed", "grammar.history", "grammar.no"),
    }
)
_WORD, _VERB, _NUMBER, _FILLER = Sense("word"), Sense("verb"), Sense("number"), Sense("filler")
_TICKED, _UNTICKED, _PLACEHOLDER = Sense("ticked"), Sense("unticked"), Sense("unassessed")


@dataclass(slots=True)
class _Node:
    """A word in the tree of phrases: the sense of the phrase that ends here, and the words that may come next."""

    word: str
    sense: Sense | None = None
    following: dict[str, "_Node"] = field(default_factory=dict)


class Lexicon:
    def __init__(self, vocabulary: Vocabulary) -> None:
        tags: dict[Phrase, list[str]] = defaultdict(list)
        self._headings: dict[Phrase, str] = {}
        for name, phrases in vocabulary.lists.items():
            section, _, kind = name.partition(".")
            if section == "headings":
                self._headings.update(dict.fromkeys(phrases if not kind.endswith("_words") else (), kind))
            elif section != "spelling":
                for phrase in phrases:
                    tags[phrase].append(name)
        senses = {phrase: Sense.of(names) for phrase, names in tags.items()}
        self._root = _tree(senses)
        self._weights = _weights(senses)
        known = {word for phrases in vocabulary.lists.values() for phrase in phrases for word in phrase}
        self._speller = Speller(known, _spelling_targets(senses))
        self._announcers = {phrase[0] for phrase in vocabulary.lists["headings.plan_words"]}
        self._recallers = {phrase[0] for phrase in vocabulary.lists["headings.history_words"]}
        self.abbreviations = frozenset(phrase[0] for phrase in vocabulary.lists["spelling.abbreviations"])
        self._node = lru_cache(_CACHED_WORDS)(self._look_up)
        self._chunk_weight = lru_cache(_CACHED_WORDS)(self._weigh)
        self.heading = lru_cache(_CACHED_WORDS)(self._heading)

    def weight(self, text: str) -> int:
        """A quick look that spares most of a note from being parsed."""
        return max(map(self._chunk_weight, text.split()), default=IGNORABLE)

    def terms(self, text: str, start: int, end: int) -> list[Term]:
        """The longest phrases in `text[start:end]`, from left to right."""
        parts = TOKEN.split(text[start:end])
        offsets = list(accumulate(map(len, parts), initial=start))
        nodes = list(map(self._node, parts[1::2]))
        terms = []
        first, count = 0, len(nodes)
        while first < count:
            node = nodes[first]
            sense, last, ahead = node.sense, first, first + 1
            while ahead < count and (longer := node.following.get(nodes[ahead].word)):
                node = longer
                if node.sense:
                    sense, last = node.sense, ahead
                ahead += 1
            terms.append(Term(sense or _WORD, offsets[2 * first + 1], offsets[2 * last + 2]))
            first = last + 1
        return terms

    def announces_plan(self, text: str) -> bool:
        return not self._announcers.isdisjoint(words_of(text))

    def _heading(self, label: str, has_colon: bool) -> str | None:
        """The kind of section that `label` opens, if it opens one."""
        words = tuple(word for word in words_of(label) if not word[:1].isdigit())
        if kind := self._headings.get(words):
            return kind if has_colon or kind != "entry" else None
        if has_colon and words and self.weight(label) != ANCHOR:
            return "plan" if words[0] in self._announcers else "history" if words[0] in self._recallers else None
        return None

    def _weigh(self, chunk: str) -> int:
        return max((self._weights.get(self._node(token).word, IGNORABLE) for token in TOKEN.findall(chunk)), default=0)

    def _look_up(self, token: str) -> _Node:
        word = self._speller.correct(plain(token))
        node = self._root.following.get(word) or _Node(word)
        return node if node.sense else _Node(word, _sense_by_shape(word), node.following)


def _sense_by_shape(word: str) -> Sense:
    """The sense of a token that is in no list."""
    if word[:1].isdigit():
        return _NUMBER
    if word[:1].isalpha():
        if len(word) > 5 and word.endswith("ly"):
            return _FILLER
        return _VERB if len(word) > 4 and word.endswith("ed") else _WORD
    if len(word) > 1 and word[0] in "[(" and len(mark := word[1:-1].strip(" _")) <= 1:
        return _TICKED if mark else _UNTICKED
    return _PLACEHOLDER if len(word) > 1 and word[0] in "{<[@*_" else _FILLER


def _tree(senses: dict[Phrase, Sense]) -> _Node:
    root = _Node("")
    for phrase, sense in senses.items():
        node = root
        for word in phrase:
            node = node.following.setdefault(word, _Node(word))
        node.sense = sense
    return root


def _weights(senses: dict[Phrase, Sense]) -> dict[str, int]:
    """Weights for enough words that every phrase that matters holds one, taking the least common word of each."""
    weights: dict[str, int] = {}
    for phrase in sorted(senses, key=lambda phrase: (len(phrase), phrase)):
        sense = senses[phrase]
        # A drain or another fluid matters to the statement after it, which may describe it.
        weight = sense.weight if sense.tags.isdisjoint(("other.drains", "other.fluids")) else ANCHOR
        if all(weights.get(word, IGNORABLE) < weight for word in phrase):
            weights[max(phrase, key=lambda word: (_is_content(senses.get((word,))), len(word)))] = weight
    return weights


def _is_content(sense: Sense | None) -> bool:
    return sense is None or not any(tag.startswith("grammar.") for tag in sense.tags)


def _spelling_targets(senses: dict[Phrase, Sense]) -> set[str]:
    """The words that a slip may stand for: those that bear on a finding, and long ones that could be taken for them."""
    targets: set[str] = set()
    for phrase, sense in senses.items():
        if sense.subject == OTHER:
            targets.update(phrase if len(phrase) == 1 and len(phrase[0]) >= _LONG_WORD else ())
        elif sense.subject or (len(phrase) == 1 and (sense.describes or sense.route or sense.tags & _SPELT)):
            targets.update(phrase)
    return targets
