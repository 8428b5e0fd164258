"""A note cut into pieces, so that the phrases behind its findings can be marked even where they overlap."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .schema import FINDINGS, Span


@dataclass(frozen=True)
class Piece:
    """`findings` are those whose spans cover this text."""

    text: str
    findings: tuple[str, ...]


def pieces(text: str, spans: Mapping[str, Sequence[Span]]) -> list[Piece]:
    """Joined, the pieces give the text back."""
    changes: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for name, found in spans.items():
        for start, end in found:
            changes[start][name] += 1
            changes[end][name] -= 1
    open_spans: Counter[str] = Counter()
    cut = []
    for start, end in pairwise(sorted({0, len(text), *changes})):
        open_spans.update(changes[start])
        cut.append(Piece(text[start:end], tuple(name for name in FINDINGS if open_spans[name] > 0)))
    return cut
