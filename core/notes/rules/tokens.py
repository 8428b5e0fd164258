"""Text to tokens, and tokens to the plain spelling under which the vocabulary lists them."""

import re
import unicodedata

# Every repeat is bounded or cannot overlap what follows it, so that matching is linear in the text's length.
TOKEN = re.compile(
    r"""(
      [^\W\d_]+(?:['’`\u0300-\u036f\u00ad][^\W\d_]*)*    # a word, with apostrophes and accents
    | \d+(?:[.:]\d+)?                                    # a number or a clock time
    | \[[ _xX✓✔√*]{0,3}\] | \([ xX✓✔•*]\)                # a tick box
    | \([^()\n/,]{0,30}[/,][^()\n]{0,60}\)(?=\ ?[:?])     # the options that a label offers
    | \{[^{}\n"]{0,120}\} | <[^\W\d][^<>\n]{0,80}> | \[[^][\n/|]{0,40}[/|][^][\n]{0,80}\]
    | @[A-Z_]{3,30}@ | \*{3,} | _{2,}                    # this line and the last: template placeholders
    | \([-+−–]\) | \++ | \.{2,} | [-=]> | --+
    | (?<![^\W\d_])[-‐‑−] | [-‐‑−](?![^\W\d_])           # a hyphen, unless it joins two words
    | [^\s\w\-‐‑−"“”'‘’*\u200b-\u200d\ufe0f\ufeff]
    )""",
    re.VERBOSE,
)
_SAME = str.maketrans({"−": "-", "‐": "-", "‑": "-", "'": None, "’": None, "`": None, "\u00ad": None})


def plain(token: str) -> str:
    """`token` without case, accents or apostrophes."""
    if token.startswith(".."):
        return "..."
    if token == "(–)":
        return "(-)"
    letters = unicodedata.normalize("NFKD", token.casefold().translate(_SAME))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def words_of(phrase: str) -> tuple[str, ...]:
    return tuple(plain(token) for token in TOKEN.findall(phrase))
