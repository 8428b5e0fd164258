"""Text to tokens, and tokens to the plain spelling under which the vocabulary lists them."""

import re
import unicodedata

# Every repeat is bounded or cannot overlap what follows it, so that matching is linear in the text's length.
TOKEN = re.compile(
    r"""(
      [^\W\d_]+(?:(?:['’`\u0300-\u036f\u00ad]|-\r?\n(?=[a-z]))[^\W\d_]*)*      # a word, perhaps accented or broken
    | \d+(?:[.:]\d+)?                                                          # a number or a clock time
    | \[[ _xX✓✔√*]{0,3}\] | \([ xX✓✔•*]\) | _{1,9}[xX✓✔√]_{1,9}(?!\w)          # a tick box
    | \([^()\n/,=]{0,30}[/,=][^()\n]{0,60}\)(?=\ ?[:?])                        # the options that a label offers
    | \{[^{}\n":]{1,60}:\d{3}[^{}\n]{0,200}\}                                  # a pick list that was never opened
    | \{[^{}\n"]{0,120}\} | <[^\W\d][^<>\n]{0,80}> | \[[^][\n/|]{0,40}[/|][^][\n]{0,80}\]
    | [@%$][A-Z_]{3,30}[@%$] | \*{3,} | _{2,}                                  # template placeholders (two lines)
    | \([-+−–]\) | \++ | \.{2,} | [-=]> | --+
    | (?<![^\W\d_])[-‐‑−] | [-‐‑−](?![^\W\d_])                                 # a hyphen, unless it joins two words
    | [^\s\w\-‐‑−"“”'‘’*\u200b-\u200d\ufe0f\ufeff]
    )""",
    re.VERBOSE,
)
SPACED_TOKEN = re.compile(r"[\[{<]|\( \)|\) ?[:?]")
"""Where this is not found, no token holds a space."""
_WORD_BREAK = re.compile(r"-\r?\n")
_SIGNS = {"(–)": "(-)", "s\u0304": "without", "S\u0304": "without"}
_SAME = str.maketrans({"−": "-", "‐": "-", "‑": "-", "'": None, "’": None, "`": None, "\u00ad": None})


def plain(token: str) -> str:
    """`token` without case, accents or apostrophes."""
    if token.startswith(".."):
        return "..."
    if token in _SIGNS:
        return _SIGNS[token]
    if token.isascii() and token.isalnum():
        return token.lower()
    letters = unicodedata.normalize("NFKD", _WORD_BREAK.sub("", token).casefold().translate(_SAME))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def words_of(phrase: str) -> tuple[str, ...]:
    return tuple(map(plain, TOKEN.findall(phrase)))
