"""Exported markup and scoring keys, rewritten as plain fields. Every character keeps its place, so spans still hold."""

import re

_HIDDEN = "\u200b"
"""A zero-width space, which is part of no token."""
_INLINE_TAG = re.compile(r"</?(?:b|i|u|em|strong|span|font)(?: [^<>\n]{0,200})?>", re.IGNORECASE)
_BLOCK_TAG = re.compile(r"</?(?:br|p|div|li|ul|ol|tr|h\d)(?: [^<>\n]{0,200})?/?>", re.IGNORECASE)
_ELEMENT = re.compile(r"<(\w{1,40})>([^<>]{0,500})</\1>")
_SCORE = re.compile(r"\((\d ?[=:-]? ?[^\W\d][^()\n]{0,150})\) ?[:=] ?(\d)(?![\d/]|\.\d)")


def as_fields(text: str) -> str:
    if "<" in text:
        text = _INLINE_TAG.sub(lambda tag: _HIDDEN * len(tag[0]), text)
        text = _BLOCK_TAG.sub(lambda tag: "\n".rjust(len(tag[0])), text)
        text = _ELEMENT.sub(lambda element: f"\n{element[1]}:{element[2]}".ljust(len(element[0]) - 1) + "\n", text)
    return _SCORE.sub(_chosen_option, text)


def _chosen_option(score: re.Match[str]) -> str:
    """Turns "(0 absent, 1 weak, 2 strong): 1" into ": weak"."""
    option = re.search(rf"\b{score[2]} ?[=:-]? ?([^\W\d][^\d,;/]*)", score[1])
    if option is None:
        return score[0]
    return (":".ljust(option.start(1) + 1, _HIDDEN) + option[1]).ljust(len(score[0]), _HIDDEN)
