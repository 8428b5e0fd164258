"""All that is shown about one patient, as it was known at one time."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import pandas as pd

from ..cohort.episodes import ventilated_at
from ..cohort.observations import CATEGORY_OF, NOTE_HOURS, observation_of
from ..notes.schema import FINDINGS, Reading
from .bedside import Assessment, Bedside
from .checklist import Checklist, checklist_answers, checklist_for
from .ward import Extubation, extubations

HISTORY_HOURS = 72
STEP_HOURS = 2


@dataclass(frozen=True)
class PatientNote:
    """`in_use` names the findings that the model takes from this note, and not from a later one or an entry."""

    time: datetime
    text: str
    reading: Reading
    is_recent: bool
    in_use: frozenset[str]


@dataclass(frozen=True)
class PatientView:
    """`extubation` is set when the view is of the moment before one. `trend` and `charted` end at `now`."""

    now: Assessment
    extubation: Extubation | None
    charted: pd.DataFrame
    notes: list[PatientNote]
    checklist: Checklist
    earlier: Callable[[], list[Assessment]] = field(repr=False, compare=False)

    @cached_property
    def trend(self) -> list[Assessment]:
        """Worked out when first asked for, so that a page can show the present risk before it."""
        return [*self.earlier(), self.now]

    @property
    def entered(self) -> set[str]:
        """The categories in which a clinician's entry stands."""
        return {category for name, category in CATEGORY_OF.items() if self.now.row[f"{name}_note"] < 0}


def patient_view(bedside: Bedside, stay: int, time: datetime | None) -> PatientView | None:
    """The patient at `time` (UTC) if ventilated then, else just before an earlier extubation; None if neither.

    With no `time`, it is the extubation.
    """
    records, history = bedside.dataset.records, bedside.stays.loc[[stay]]
    extubation = None
    if time is None or (moment := ventilated_at(records, [time], [stay])).empty:
        if not history["extubation_time"].iloc[0] <= (time or bedside.dataset.end):
            return None
        (extubation,) = extubations(bedside, history)
    now = extubation.before if extubation else bedside.assess(moment)[0]
    time = now.time
    with records.open("measurements", "notes", "readings", stays=[stay]) as connection:
        span = {"since": time - timedelta(hours=HISTORY_HOURS), "time": time}
        charted = connection.execute(
            "SELECT time, name, value FROM measurements WHERE time >= $since AND time < $time ORDER BY time, value",
            span,
        ).df()
        notes = connection.execute(
            """SELECT note, notes.time, text, status, problem, labels, spans FROM notes JOIN readings USING (note)
            WHERE notes.time >= $since AND notes.known_from < $time AND coalesce($time <= notes.known_until, true)
            ORDER BY note DESC""",
            span,
        ).fetchall()
    recorded = checklist_answers(pd.DataFrame([now.row])).iloc[0]
    return PatientView(
        now=now,
        extubation=extubation,
        charted=charted,
        notes=[_note(now, row) for row in notes],
        checklist=checklist_for(recorded, bedside.entries.ticks(now.row["hospitalization_id"], time)),
        earlier=lambda: bedside.assess(ventilated_at(records, _times_before(now.time), [stay])),
    )


def _times_before(end: datetime) -> list[datetime]:
    return [end - timedelta(hours=hours) for hours in range(HISTORY_HOURS, 0, -STEP_HOURS)]


def _note(now: Assessment, row: tuple[Any, ...]) -> PatientNote:
    note, time, text, status, problem, labels, spans = row
    reading = Reading(
        labels=json.loads(labels),
        spans={name: [(start, end) for start, end in found] for name, found in json.loads(spans).items()},
        status=status,
        problem=problem,
    )
    observed = {name: observation_of(name, reading.labels[name]) for name in FINDINGS if name in reading.labels}
    in_use = frozenset(
        finding
        for finding, (name, level) in observed.items()
        if now.row[f"{name}_note"] == note and now.row[f"{name}_level"] == level
    )
    return PatientNote(time, text, reading, time >= now.time - timedelta(hours=NOTE_HOURS), in_use)
