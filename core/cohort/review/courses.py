"""Stays' computed courses, and the review that stands for each in the present export."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from ...records.store import Records
from ...times import format_hours, format_time
from ..criteria import Criteria
from ..failures import FAILURE_KINDS
from ..selection import outcomes
from .store import SUCCESS, CourseReview, ReviewLog, StayCourse


@dataclass(frozen=True)
class StandingReview:
    """A stay's latest review that is not withdrawn.

    Args:
        review: The review.
        has_changed: Whether the computed course now differs from the one that was reviewed.
        conflict: Why its correction cannot hold in this export, if it cannot.
    """

    review: CourseReview
    has_changed: bool
    conflict: str | None

    @property
    def counts(self) -> bool:
        """Whether it is applied. A correction outlasts a change in the computed course, and a confirmation does not."""
        return not (self.conflict or (self.has_changed and self.review.decision == "confirmed"))


def computed_courses(stays: pd.DataFrame, criteria: Criteria) -> list[StayCourse]:
    """Give the course of each of the ventilated `stays`. Its outcome is None if it is unknown and nothing failed."""
    found = outcomes(stays, criteria)
    courses = []
    for extubated, kind, hours, failed in zip(
        stays["extubation_time"], found["failure_kind"], found["follow_up_hours"], found["failed"], strict=True
    ):
        time = optional_time(extubated)
        if time and pd.notna(kind):
            courses.append(StayCourse(extubation_time=time, outcome=kind, event_time=time + timedelta(hours=hours)))
        else:
            courses.append(StayCourse(extubation_time=time, outcome=SUCCESS if pd.notna(failed) else None))
    return courses


def optional_time(time: Any) -> datetime | None:
    """Give a table's time as a datetime, or None if it is missing."""
    return None if pd.isna(time) else pd.Timestamp(time).to_pydatetime()


def stays_by_id(records: Records, stays: pd.DataFrame) -> dict[str, tuple[int, str]]:
    """Give the number and patient of the ventilated `stays`, by each of the hospitalization ids that they go by."""
    ids = records.read("identifiers").merge(stays[["stay"]])
    return dict(zip(ids["hospitalization_id"], zip(ids["stay"].tolist(), ids["patient_id"], strict=True), strict=True))


def reviews_by_stay(records: Records, stays: pd.DataFrame, log: ReviewLog) -> dict[int | None, list[CourseReview]]:
    """Give every review, oldest first, by its stay's number. Those of stays that are not in `stays` are under None."""
    known, found = stays_by_id(records, stays) if log.reviews else {}, defaultdict(list)
    for review in log.reviews:
        stay, patient = known.get(review.hospitalization_id, (None, ""))
        found[stay if patient == review.patient_id else None].append(review)
    return dict(found)


def standing_reviews(records: Records, stays: pd.DataFrame, log: ReviewLog) -> dict[int, StandingReview]:
    """Give the review that stands for each of the computed `stays` that has one, by the stay's number."""
    by_criteria: dict[Criteria, dict[int, CourseReview]] = defaultdict(dict)
    for stay, reviews in reviews_by_stay(records, stays, log).items():
        if stay is not None and (kept := [each for each in reviews if each.id not in log.withdrawals]):
            by_criteria[kept[-1].criteria][stay] = kept[-1]
    found = {}
    for criteria, latest in by_criteria.items():
        rows = stays[stays["stay"].isin(latest)]
        spans = ventilation_spans(records, rows)
        for stay, course in zip(rows["stay"].tolist(), computed_courses(rows, criteria), strict=True):
            review = latest[stay]
            has_changed = _what_was_seen(course) != _what_was_seen(review.computed)
            found[stay] = StandingReview(review, has_changed, why_impossible(review.corrected, course, *spans[stay]))
    return found


def ventilation_spans(records: Records, stays: pd.DataFrame) -> dict[int, tuple[datetime, datetime | None]]:
    """Give when each of the ventilated `stays` was first ventilated and when it ended (UTC), by its number."""
    ends = records.read("stays", stays["stay"].tolist()).merge(stays[["stay", "imv_start"]])
    left = ends[["discharge", "death"]].min(axis="columns")
    return {
        stay: (start.to_pydatetime(), optional_time(end))
        for stay, start, end in zip(ends["stay"].tolist(), ends["imv_start"], left, strict=True)
    }


def why_impossible(
    corrected: StayCourse, computed: StayCourse, imv_start: datetime, left: datetime | None
) -> str | None:
    """Say why a correction contradicts a stay that was ventilated from `imv_start` and ended at `left`, if it does."""
    extubated = corrected.extubation_time or computed.extubation_time
    if corrected.extubation_time and corrected.extubation_time <= imv_start:
        return "the extubation is not after the start of ventilation"
    if corrected.extubation_time and left and corrected.extubation_time >= left:
        return "the extubation is not before death or discharge"
    if corrected.outcome and extubated is None:
        return "the stay has no extubation, so give its time too"
    if corrected.event_time and extubated and corrected.event_time <= extubated:
        return "the event is not after the extubation"
    return None


def format_outcome(course: StayCourse, timezone: str) -> str:
    """Give a course's outcome in words, such as "Reintubated after 5 h, on 3 Mar 2023, 07:00"."""
    if course.event_time is None or course.outcome is None:
        return "Success" if course.outcome else "Unknown" if course.extubation_time else "Not extubated"
    extubated = course.extubation_time
    after = f" after {_format_gap(course.event_time - extubated)}," if extubated else ""
    return f"{FAILURE_KINDS[course.outcome].happened}{after} on {format_time(course.event_time, timezone)}"


def _format_gap(gap: timedelta) -> str:
    """A reviewer sees both times, so a short gap keeps its minutes."""
    hours, minutes = divmod(gap // timedelta(minutes=1), 60)
    return format_hours(gap / timedelta(hours=1)) + f" {minutes} min" * (1 <= hours < 6 and minutes > 0)


def is_past_window(review: CourseReview) -> bool:
    """Say whether a review corrects the outcome to an event that is too late to be a failure under its criteria."""
    extubated = review.corrected.extubation_time or review.computed.extubation_time
    happened = review.corrected.event_time
    return bool(extubated and happened and happened - extubated > timedelta(hours=review.criteria.window_hours))


def format_review(review: CourseReview, timezone: str) -> str:
    """Say what a review decided, without its reason."""
    corrected, parts = review.corrected, []
    if corrected.extubation_time:
        parts.append(f"Extubated {format_time(corrected.extubation_time, timezone)}")
    if corrected.outcome:
        extubated = corrected.extubation_time or review.computed.extubation_time
        parts.append(format_outcome(corrected.model_copy(update={"extubation_time": extubated}), timezone))
    if is_past_window(review):
        parts.append(f"that is no failure within {review.criteria.window_hours:g} h")
    return f"Corrected: {'; '.join(parts)}" if parts else review.decision.capitalize()


def _what_was_seen(course: StayCourse) -> tuple[object, ...]:
    """An open window that closes without an event changes nothing that a reviewer confirmed."""
    return course.extubation_time, course.outcome or SUCCESS, course.event_time
