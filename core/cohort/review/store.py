"""Clinicians' reviews of stays' courses. Nothing is altered or deleted: a review is superseded or withdrawn."""

import secrets
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from ...errors import DamagedError
from ...storage.sqlite import append_only, transaction
from ...storage.workspace import digest
from ..criteria import Criteria

FILE_NAME = "chart-reviews.sqlite"
SUCCESS = "success"
Decision = Literal["confirmed", "corrected", "excluded"]

_SCHEMA = f"""
CREATE TABLE entries (entered TEXT NOT NULL, export TEXT NOT NULL, kind TEXT NOT NULL, content TEXT NOT NULL);
{append_only("entries")}"""


class StayCourse(BaseModel, frozen=True):
    """A stay's extubation and its `outcome`: `SUCCESS`, or the first event that is a failure. Times are in UTC."""

    extubation_time: datetime | None = Field(default=None, repr=False)
    outcome: str | None = None
    event_time: datetime | None = Field(default=None, repr=False)


class CourseReview(BaseModel, frozen=True):
    """One review of one stay.

    Args:
        hospitalization_id: The stay.
        patient_id: Its patient, so that another patient's stay of that id is never taken for it.
        decision: What the reviewer did.
        corrected: The parts of the course that the reviewer changed.
        reason: Why, in the reviewer's words.
        by: The reviewer.
        computed: The course that had been computed.
        criteria: The criteria that said what a failure is.
        data_end: The end of the data that were reviewed, in UTC.
        sheet_row: A checksum of the row that it was imported from, if it was.
        id: Names the review.
        entered: When it was saved, in UTC.
    """

    hospitalization_id: str = Field(repr=False)
    patient_id: str = Field(repr=False)
    decision: Decision
    corrected: StayCourse = StayCourse()
    reason: str = Field(repr=False)
    by: str
    computed: StayCourse
    criteria: Criteria
    data_end: datetime
    sheet_row: str = ""
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    entered: datetime = datetime.min


class Withdrawal(BaseModel, frozen=True):
    """Takes back the `review` of that id."""

    review: str
    by: str
    entered: datetime = datetime.min


class ReviewSample(BaseModel, frozen=True):
    """The hospitalization ids of a random sample of the cohort."""

    stays: tuple[str, ...] = Field(repr=False)
    entered: datetime = datetime.min


_Entry = CourseReview | Withdrawal | ReviewSample
_KINDS: dict[str, type[_Entry]] = {"review": CourseReview, "withdrawal": Withdrawal, "sample": ReviewSample}


@dataclass(frozen=True)
class ReviewLog:
    """All that has been entered, oldest first."""

    entries: tuple[_Entry, ...] = field(default=(), repr=False)

    @cached_property
    def reviews(self) -> list[CourseReview]:
        """Every review, including those that no longer stand."""
        return [entry for entry in self.entries if isinstance(entry, CourseReview)]

    @cached_property
    def withdrawals(self) -> dict[str, Withdrawal]:
        """The withdrawals, by the id of their review."""
        return {entry.review: entry for entry in self.entries if isinstance(entry, Withdrawal)}

    @property
    def sample(self) -> ReviewSample | None:
        """The sample that was drawn last."""
        return next((entry for entry in reversed(self.entries) if isinstance(entry, ReviewSample)), None)

    @property
    def revision(self) -> str:
        """A text that changes whenever something is entered, for cache keys."""
        return digest([entry.entered for entry in self.entries]) if self.entries else ""


@lru_cache(maxsize=8)
def _parsed(rows: tuple[tuple[str, str, str], ...]) -> ReviewLog:
    """Every view of a page reads the reviews, which seldom change."""
    return ReviewLog(tuple(_KINDS[kind].model_validate_json(content) for _, kind, content in rows))


@dataclass(frozen=True)
class ReviewStore:
    """The reviews of the site in `folder`, whose export is in `export`.

    Reviews describe an export's stays. So those of the `others`, which are the workspace's other sites with the folders
    of their exports, count too if they read the same folder, or were reviewing it. They also count if
    `holds` is true of any one of them, as when a later export was put in a new folder and so became a new site.
    """

    folder: Path
    export: Path
    others: dict[Path, Path]
    holds: Callable[[CourseReview], bool] = lambda review: False

    def read(self) -> ReviewLog:
        """Read all that has been entered. No file is made."""
        ours, theirs = list[_Entry](), list[_Entry]()
        for folder, export in (self.others | {self.folder: self.export}).items():
            if not (folder / FILE_NAME).exists():
                continue
            # Another hospital's damaged file must not stop this site.
            with suppress(*[DamagedError] * (export != self.export)), transaction(folder / FILE_NAME, _SCHEMA) as file:
                rows = file.execute("SELECT export, kind, content FROM entries").fetchall()
                log = _parsed(tuple(rows))
                is_ours = self.export in (export, *map(Path, {row[0] for row in rows})) or any(
                    map(self.holds, log.reviews)
                )
                (ours if is_ours else theirs).extend(log.entries)
        ids = {entry.id for entry in ours if isinstance(entry, CourseReview)}
        ours += [entry for entry in theirs if isinstance(entry, Withdrawal) and entry.review in ids]
        return ReviewLog(tuple(sorted(ours, key=lambda entry: entry.entered)))

    @contextmanager
    def appending(self) -> Iterator[tuple[ReviewLog, list[_Entry]]]:
        """Give the log, and a list to put new entries in. All of them are stored or none, and other writers wait."""
        with transaction(self.folder / FILE_NAME, _SCHEMA) as connection:
            connection.execute("BEGIN IMMEDIATE")
            log, new = self.read(), list[_Entry]()
            yield log, new
            self._insert(connection, log, new)

    def _insert(self, connection: sqlite3.Connection, log: ReviewLog, entries: Sequence[_Entry]) -> None:
        # The times give the order, so they rise even if the clock is put back.
        entered = max([datetime.now(UTC).replace(tzinfo=None), *(entry.entered for entry in log.entries[-1:])])
        for entry in entries:
            entered += timedelta(microseconds=1)
            kind = next(name for name, kind in _KINDS.items() if isinstance(entry, kind))
            content = entry.model_copy(update={"entered": entered}).model_dump_json()
            row = (entered.isoformat(timespec="microseconds"), str(self.export), kind, content)
            connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", row)
