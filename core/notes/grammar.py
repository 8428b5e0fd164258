"""The token sequences that a local model may write: valid replies, with quotes that are in the note."""

import json
import re
from collections.abc import Callable, Generator
from functools import cache
from typing import Any, TypeAlias

from .evidence import Claims, has_words
from .schema import FINDINGS

MAX_QUOTE_TOKENS = 24

Encode = Callable[[str], list[int]]
Step = tuple[list[int], list[int]]
"""The tokens written since the last choice, and those that the model may choose between next."""
Writer = Generator[Step, int, Claims]
"""Is sent the model's choice at each step."""
_Trie: TypeAlias = "dict[int, _Trie | str]"

_PIECE = re.compile(r" ?(?:[^\W_]+|\S)")
_OPEN_CLAIM = ' {"quote": "'
_AFTER_QUOTE = '", "value": "'


class ReplyGrammar:
    """Writes replies about one note, laid out as in the prompts' examples, and stops only where there is a choice."""

    def __init__(self, text: str, encode: Encode) -> None:
        self._encode = cache(encode)
        self._quotes = self._quote_trie(_PIECE.findall(" ".join(text.split())))

    def write(self, findings: tuple[str, ...]) -> Writer:
        claims: dict[str, dict[str, str]] = {}
        written: list[int] = []
        for position, name in enumerate(findings):
            written += self._encode(f'{" " if position else "{"}"{name}":')
            openings = [" null,", _OPEN_CLAIM] if self._quotes else [" null,"]
            if (yield from _choose(self._options(openings), written)) != _OPEN_CLAIM:
                continue
            quote = yield from _choose(self._quotes, written)
            written += self._encode(_AFTER_QUOTE)[1:]
            value = yield from _choose(self._options(FINDINGS[name].values), written)
            written += self._encode('"},')
            claims[name] = {"quote": quote, "value": value}
            if name.endswith("_presence") and value == "no":
                break
        return claims

    def _options(self, options: list[str] | tuple[str, ...]) -> _Trie:
        root: _Trie = {}
        for option in options:
            *path, last = self._encode(option)
            _descend(root, path)[last] = option
        return root

    def _quote_trie(self, pieces: list[str]) -> _Trie:
        """Every short run of whole words and punctuation marks, each ending in the token that closes a quote."""
        closing = self._encode(_AFTER_QUOTE)[0]
        escaped = [json.dumps(piece, ensure_ascii=False)[1:-1] for piece in pieces]
        root: _Trie = {}
        for start in range(len(pieces)):
            node, path, quote, length = root, [], "", 0
            for end in range(start, len(pieces)):
                tokens = self._encode(escaped[end] if quote else escaped[end].lstrip())
                length += len(tokens)
                if length > MAX_QUOTE_TOKENS:
                    break
                path += tokens
                quote += pieces[end]
                if has_words(quote):
                    node, path = _descend(node, path), []
                    node[closing] = quote.lstrip()
        return root


def _descend(node: Any, path: list[int]) -> _Trie:
    for token in path:
        node = node.setdefault(token, {})
    return node


def _choose(node: "_Trie | str", written: list[int]) -> Generator[Step, int, str]:
    """Walk to a leaf. `written` holds the tokens that the model has not been shown yet."""
    while not isinstance(node, str):
        allowed = list(node)
        if len(allowed) == 1:
            token = allowed[0]
        else:
            token = yield written.copy(), allowed
            written.clear()
        written.append(token)
        node = node[token]
    return node
