"""Times are held in UTC with no zone, and are given and shown in the site's."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

from .errors import UserError


@cache
def zone_names() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def zone_name(written: str) -> str:
    if written == "UTC":
        return written
    if name := {name.lower(): name for name in zone_names()}.get(written.strip().lower()):
        return name
    raise UserError(f"{written} is not a time zone: give a name such as America/Chicago or UTC.")


def to_utc(time: datetime, timezone: str) -> datetime:
    """Convert a `time` to UTC with no zone. One that has no zone is taken to be in `timezone`.

    A repeated local hour is read as its second occurrence, as it is in the tables.
    """
    zoned = time if time.tzinfo else time.replace(tzinfo=ZoneInfo(timezone), fold=1)
    return zoned.astimezone(UTC).replace(tzinfo=None)


def parse_time(text: str, timezone: str) -> datetime:
    try:
        return to_utc(datetime.fromisoformat(text.strip().removesuffix(" UTC") + "Z" * text.endswith(" UTC")), timezone)
    except (ValueError, OverflowError):
        raise UserError(f"{text} is not a time: write it like 2024-03-01T07:00 or 2024-03-01T07:00-05:00.") from None


def to_local(time: datetime, timezone: str) -> datetime:
    return time.replace(tzinfo=UTC).astimezone(ZoneInfo(timezone)).replace(tzinfo=None)


def local_times(times: pd.Series, timezone: str) -> pd.Series:
    return times.dt.tz_localize("UTC").dt.tz_convert(timezone).dt.tz_localize(None)


def format_time(time: datetime, timezone: str) -> str:
    local = to_local(time, timezone)
    return f"{local.day} {local:%b %Y, %H:%M}"


def format_recent(time: datetime, now: datetime, timezone: str) -> str:
    """Format a `time` as it is said at `now`, both in UTC: "08:30", "yesterday 08:30" or "28 Feb"."""
    local = to_local(time, timezone)
    days = (to_local(now, timezone).date() - local.date()).days
    return f"{'yesterday ' * days}{local:%H:%M}" if days in (0, 1) else f"{local.day} {local:%b}"


def format_hours(hours: float) -> str:
    """Format a duration in `hours` as minutes, hours or days, such as "45 min".

    Rounded down, so that 23.9 h is never said to be the 24 h that it falls short of.
    """
    if hours < 1:
        return f"{int(hours * 60)} min"
    return f"{int(hours)} h" if hours < 72 else f"{hours / 24:.1f} days"


def format_window(hours: float) -> str:
    """Format an outcome's window of so many `hours`, such as "48 h" or "7 days"."""
    return format_hours(hours).replace(".0", "")
