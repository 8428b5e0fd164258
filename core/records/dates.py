"""Times that are not written the ISO way: 3/1/2023 7:00 PM, 01.03.2023, 01MAR2023:19:00:00."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from dateutil import parser

DateOrder = Literal["day-first", "month-first"]

DATE_THEN_CLOCK = r"^(.*?)(?:[\sT:,]+(\d{1,2}:\d{2}.*))?$"
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/. -])\s?(\d{1,2})\2\s?(\d{4}|\d{2})")
_CLOCK = re.compile(
    r"(?P<hour>\d{1,2}):(?P<minute>\d{2})(?::(?P<second>\d{2}(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<utc>z|utc|gmt)?\s*(?P<offset>[+-]\d{2}(?::?\d{2})?)?",
    re.IGNORECASE,
)


def orders_shown(dates: Iterable[str]) -> set[DateOrder]:
    """The orders that these dates prove. Dates with dots are written day first everywhere."""
    shown: set[DateOrder] = set()
    for match in filter(None, map(_NUMERIC_DATE.fullmatch, dates)):
        first, second = int(match[1]), int(match[3])
        if first <= 12 < second <= 31:
            shown.add("month-first")
        elif second <= 12 < first <= 31 or match[2] == ".":
            shown.add("day-first")
    return shown


def needs_order(date: str) -> bool:
    match = _NUMERIC_DATE.fullmatch(date)
    return match is not None and int(match[1]) != int(match[3]) and max(int(match[1]), int(match[3])) <= 12


def iso_date(date: str, order: DateOrder | None) -> str | None:
    """None unless the text gives a year, a month and a day."""
    if date.isdigit() and len(date) != 8:
        return None
    day_first = order == "day-first" and _NUMERIC_DATE.fullmatch(date) is not None
    try:
        readings = {
            parser.parse(date, dayfirst=day_first, default=default, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        }
    except (ValueError, OverflowError):
        return None
    reading = readings.pop()
    return None if readings or reading.hour or reading.minute else reading.date().isoformat()


def iso_clock(clock: str) -> str | None:
    """None for a zone's abbreviation too: CST and BST each name several."""
    match = _CLOCK.fullmatch(clock.strip() or "0:00")
    if match is None:
        return None
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    offset = match["offset"] or ("+00" if match["utc"] else "")
    return f"{hour:02}:{match['minute']}:{(match['second'] or '00').replace(',', '.')}{offset}"
