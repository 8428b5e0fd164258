"""Clock times in a note, and the order in which its entries happened."""

import re
from itertools import pairwise

DAY = 24 * 60
_LONGEST_SHIFT = 15 * 60
_TIME = r"""
    (?: (?P<hour>[01]?\d|2[0-4]) (?:[:.h](?P<minute>[0-5]\d))? (?:\s(?=[ap]\.?m))?(?P<half>[ap])(?:\.?m\b\.?|\b(?!/))
      | (?P<hour24>[01]\d|2[0-4]|\d(?=:)) [:h.]? (?P<minute24>[0-5]\d) (?::\d\d)?
        (?:\s?(?:hrs?|hours|h)\b)? (?![\d/%]|\.\d|\s?(?:ml|cc|mg|mcg|l|units?)\b)
    )"""
_DATE = r"(?:(?:\d{4}-)?(?P<month>\d\d?)[/-](?P<day>\d\d?)(?:[/-]\d{2,4})?[ ,T@]{1,3})?"
_PREAMBLE = r"""(?:
    (?:at|by|around|time|late\ entry|addendum|update|today|[a-z]{3,6}day(?<!yesterday)) [ :.,(-]{1,12} (?:for\ |at\ )?
    | @\ ?)?"""
_LEADING = re.compile(
    rf"\s{{0,3}}[\[(]? {_PREAMBLE} {_DATE} {_TIME} (?:\s?[-–]\s?\d\d:?\d\d\b)? [\])]?\s?[-–—:,]?",
    re.VERBOSE | re.IGNORECASE,
)
_DIGIT_SOON = re.compile(r"\D{0,30}+\d")
_ANYWHERE = re.compile(_TIME, re.VERBOSE | re.IGNORECASE)


def leading_time(text: str, start: int, end: int) -> tuple[int | None, int]:
    """The minute at which `text[start:end]` says that it was written, if it does, and where the rest begins."""
    match = _DIGIT_SOON.match(text, start, end) and _LEADING.match(text, start, end)
    if match is None:
        return None, start
    days = int(match["month"]) * 31 + int(match["day"]) if match["day"] else 0
    return days * DAY + _minute(match), match.end()


def time_at(text: str, start: int) -> int | None:
    match = _ANYWHERE.match(text, start)
    return _minute(match) if match else None


def _minute(match: re.Match[str]) -> int:
    if match["half"]:
        return (int(match["hour"]) % 12 + 12 * (match["half"] in "pP")) * 60 + int(match["minute"] or 0)
    return int(match["hour24"]) % 24 * 60 + int(match["minute24"])


def elapsed(minutes: list[int]) -> list[int]:
    """For times in the order written, numbers that sort them in the order in which they happened.

    Entries that run forwards within one long shift are taken as written, across midnight too. Otherwise the shift is
    taken to begin after the longest gap on the clock.
    """
    if all(minute >= DAY for minute in minutes):
        return minutes
    clock = [minute % DAY for minute in minutes]
    first = clock[0]
    if sum((later - earlier) % DAY for earlier, later in pairwise(clock)) > _LONGEST_SHIFT:
        dial = sorted(set(clock))
        first = max(pairwise([dial[-1], *dial]), key=lambda pair: (pair[1] - pair[0]) % DAY)[1]
    return [(minute - first) % DAY for minute in clock]
