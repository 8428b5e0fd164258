"""Examples for messages, which end up in logs. A cell in the wrong column may be anything, so few are shown as is."""

import calendar
import re

_LONGEST = 32
_MOST_DIGITS = 5
_WORDS = """am pm t z utc gmt est edt cst cdt mst mdt pst pdt bst cet cest e yes no true false unknown pending
    c f kg g lb lbs oz cm m in ft mg mcg ml l dl mmol umol meq mmhg kpa cmh o min h hr bpm value div ref num"""
_PLAIN_WORDS = {word.lower() for word in (*_WORDS.split(), *calendar.month_name, *calendar.month_abbr)}
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,3}[-/. ]\d{2,4}(?!\d)")


def example(text: str, is_date: bool = False) -> str:
    """A short number, unit or (where one is expected) date in quotes. Of anything else, only its shape."""
    if len(text) > _LONGEST:
        return f"a text of {len(text):,} characters"
    has_few_digits = sum(map(str.isdigit, text)) <= _MOST_DIGITS or (is_date and _DATE.fullmatch(text))
    if has_few_digits and text.isprintable() and set(re.findall(r"[^\W\d_]+", text.lower())) <= _PLAIN_WORDS:
        return f'"{text}"'
    return shape(text)


def shape(text: str) -> str:
    masked = ("9" if c.isdigit() else "x" if c.isalpha() else c if c.isprintable() else " " for c in text[:_LONGEST])
    return f'a value shaped like "{"".join(masked)}"'
