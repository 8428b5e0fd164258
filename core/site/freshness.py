"""How old a site's data are, by the clock."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from ..cohort.dataset import Dataset
from ..records.export_completeness import CONTINUOUS
from ..times import format_hours, format_time

if TYPE_CHECKING:
    from .feed import FeedStatus

_CLOCK_ERROR_HOURS = 0.25
_WIDEST_OFFSET_HOURS = 26


@dataclass(frozen=True)
class Freshness:
    """`text` is short enough for a header. `warning` is set when the data may be mistaken for the present."""

    text: str
    warning: str | None = None


def freshness(dataset: Dataset, stale_hours: float, now: datetime | None = None) -> Freshness:
    """`now` is in UTC, with no zone."""
    end = format_time(dataset.end, dataset.manifest.timezone)
    hours = ((now or datetime.now(UTC).replace(tzinfo=None)) - dataset.end).total_seconds() / 3600
    if dataset.simulated:
        return Freshness(f"Simulated up to {end}")
    if hours < -_WIDEST_OFFSET_HOURS:
        return Freshness(
            f"Data to {end}: dates in the future",
            "The data end in the future, so their dates are shifted or wrong, and their age cannot be told.",
        )
    if hours < -_CLOCK_ERROR_HOURS:
        return Freshness(
            f"Data to {end}: {format_hours(-hours)} ahead of the clock",
            f"The data end {format_hours(-hours)} from now: check the site's time zone, and this machine's clock.",
        )
    age = _format_age(max(hours, 0))
    stale = f"The data are {age} old: nothing charted since {end} is known. Check that new exports are arriving."
    return Freshness(f"Data to {end}: {age} old", stale if hours > stale_hours else None)


def _format_age(hours: float) -> str:
    days = int(hours / 24)
    if days < 10:
        return format_hours(hours)
    return f"{days} days" if days < 365 else f"{days / 365.25:.1f} years"


def feed_freshness(
    dataset: Dataset, status: "FeedStatus", minutes: float, *, is_whole: bool = False, now: datetime | None = None
) -> Freshness:
    """Judge data that a feed keeps current, and that may be `minutes` old. `now` is in UTC, with no zone.

    Their age goes by their last row, so a feed that keeps sending the same rows is stalled too. Where their dates are
    not the clock's, it goes by when a later row last came.
    """
    now, limit = now or datetime.now(UTC).replace(tzinfo=None), timedelta(minutes=minutes)
    end, age = format_time(dataset.end, dataset.manifest.timezone), now - dataset.end
    by_date = freshness(dataset, math.inf, now)
    if dataset.simulated or age < -timedelta(hours=_WIDEST_OFFSET_HOURS):
        if status.advanced is None:
            return Freshness(
                by_date.text, _fault_of(status, now, limit, is_whole) or "The live feed has brought no later rows yet."
            )
        age = now - status.advanced
    elif by_date.warning:
        return by_date
    old = _format_age(max(age / timedelta(hours=1), 0))
    warnings = [_fault_of(status, now, limit, is_whole and age <= limit)]
    if age > limit:
        warnings.insert(
            0, f"The live feed has stalled: the data are {old} old, and nothing charted since {end} is known."
        )
    warning = " ".join(filter(None, warnings)) or None
    what = "Simulated up to" if dataset.simulated else "Data to"
    return Freshness(f"{'Live · ' * (not warning)}{what} {end}: {old} old", warning)


def _fault_of(status: "FeedStatus", now: datetime, limit: timedelta, is_whole: bool) -> str | None:
    """Why data that look recent may lack rows. Anyone may read this, so it quotes no file."""
    if status.error:
        return "The live feed could not be read. An admin can see why on the Data page."
    if status.refused:
        return "A file of the live feed is half-written or was refused, so rows are missing. An admin can see why."
    if status.late:
        return f"Part of the live feed is behind: {'; '.join(status.late)}."
    for table in CONTINUOUS if is_whole else ():
        if table in status.arrived and now - status.arrived[table] > limit:
            return f"Part of the live feed is behind: its {table} table has stopped arriving."
    if status.waiting_since and now - status.waiting_since > limit:
        return "The live feed has rows of stays that its hospitalization table lacks, so patients may be missing."
    return None
