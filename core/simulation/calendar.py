"""Puts stays on the calendar and gives them their identifiers."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .course import Course
from .episode import LAST_HOUR_OF_DAY
from .rows import Array, only

_FIRST_DAY = datetime(2023, 1, 1, tzinfo=UTC)
_LAST_DAY = (datetime(2025, 12, 31, tzinfo=UTC) - _FIRST_DAY).days
_END_HOUR = 24 * _LAST_DAY + LAST_HOUR_OF_DAY


class Calendar:
    """`first_number` counts the stays of earlier batches.

    A few stays move to a sister hospital: they leave at `transfer`, and are admitted under a new id at `arrival`.
    """

    def __init__(self, course: Course, first_number: int) -> None:
        episode, patients = course.episode, course.episode.patients
        stay = np.arange(patients.size)
        # Only the ward may be on a ventilator when the data ends, however large the hospital.
        busy_until = np.where(episode.ventilated, course.recovery, episode.start) + 1
        earlier = patients.person
        readmitted = (earlier != stay) & np.isnan(course.death[earlier])
        self.person = np.where(readmitted, earlier, stay)
        gap_days = np.where(readmitted, np.ceil(course.discharge[earlier] / 24 + 15 + patients.around(50, 0.6)), 0)
        free_days = _LAST_DAY - gap_days - np.ceil((busy_until - LAST_HOUR_OF_DAY) / 24)
        day = np.floor(patients.between(0, 1) * (free_days + 1))
        day[earlier[readmitted]] = day[readmitted]
        self.midnight = np.where(patients.on_ward, _END_HOUR - episode.now, 24 * (day + gap_days))
        self.now = _END_HOUR - self.midnight

        moved = episode.extubated & (episode.end - episode.start > 45) & patients.chance(0.04)
        self.transfer = only(moved, episode.start + patients.between(6, 12))
        self.arrival = self.transfer + patients.between(0.3, 3)
        self.number = first_number + patients.random.permutation(patients.size)
        self.patient_ids = _identifiers("P", 1_000_001 + self.number[self.person])
        self._hospitalization_ids = _identifiers(
            "H", np.concatenate([self.number + 1_000_001, self.number + 2_000_001])
        )

    def end_at(self, moved: Array, hour: Array) -> None:
        """Move these stays so that the data ends at this hour of theirs."""
        self.now = np.where(moved, np.round(hour * 60) / 60, self.now)
        self.midnight = np.where(moved, _END_HOUR - self.now, self.midnight)

    def stay_ids(self, stay: Array) -> pa.Array:
        """The id that each stay starts with, and by which it is known."""
        return self._hospitalization_ids.take(stay)

    def timestamps(self, stay: Array, hour: Array) -> pa.Array:
        """To the minute. What is still to come is missing."""
        known = hour <= self.now[stay]
        minutes = np.round((self.midnight[stay] + np.where(known, hour, 0)) * 60).astype(np.int64)
        microseconds = (int(_FIRST_DAY.timestamp()) + 60 * minutes) * 1_000_000
        return pa.array(microseconds, pa.timestamp("us", "UTC"), mask=~known)

    def export(
        self, table: pa.Table, time_column: str | None, ids: tuple[str, ...] = ("hospitalization_id",)
    ) -> pa.Table:
        """The rows so far, in order, with `ids` for their stay and timestamps for their hour and `_dttm` columns."""
        stay, hour = table["stay"].to_numpy(), table["hour"].to_numpy()
        order = np.argsort(self.number[stay] * 1e5 + hour, kind="stable")
        order = order[(hour <= self.now[stay])[order]]
        table, stay, hour = table.drop_columns(["stay", "hour"]).take(order), stay[order], hour[order]
        admission = stay + len(self.number) * (hour > self.transfer[stay])
        sources = {"patient_id": (self.patient_ids, stay), "hospitalization_id": (self._hospitalization_ids, admission)}
        columns = {name: sources[name][0].take(sources[name][1]) for name in ids}
        if time_column:
            columns[time_column] = self.timestamps(stay, hour)
        for name in table.column_names:
            columns[name] = self.timestamps(stay, table[name].to_numpy()) if name.endswith("_dttm") else table[name]
        if "med_order_id" in columns:
            columns["med_order_id"] = pc.binary_join_element_wise(columns[ids[0]], columns["med_order_id"], "-")
        return pa.table(columns)


def _identifiers(prefix: str, numbers: Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
