"""The worklist: everyone on a ventilator or lately off one, grouped by what the team must do."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import dropwhile
from typing import Any, Literal

import pandas as pd

from ..errors import UserError
from ..times import format_hours, format_recent, to_local, to_utc
from .after_extubation import COMFORT_CARE, ExtubatedPatient, recently_extubated
from .bedside import Assessment, Bedside
from .breathing_trials import BreathingTrial, trials_at
from .changes import PatientChange, changes_after_extubation, changes_on_ventilator
from .decisions import Decision, Decisions
from .readiness import Concern, Row, Screen, stale_chart
from .reasons import format_settings
from .ward import WardPatient, ward

WorklistGroup = Literal["passed", "no_result", "ready", "failed", "not_ready", "extubated", "comfort_care"]
GROUPS: dict[WorklistGroup, tuple[str, str]] = {
    "passed": ("Passed a trial", "Decide on extubation"),
    "no_result": ("Trial without a result", "Judge it, and chart the result"),
    "ready": ("Ready, no trial today", "Do a breathing trial"),
    "failed": ("Failed today", "Find the cause"),
    "not_ready": ("Not ready", "Review what stands in the way"),
    "extubated": ("Extubated in the last 48 h", "Watch for failure"),
    "comfort_care": ("Comfort care", "Follow the goals of care"),
}
"""Each group's title and task, in the order of the list."""

_NIGHT_ENDS = timedelta(hours=5)
_REST_AFTER_REINTUBATION_HOURS = 24


@dataclass(frozen=True)
class WorklistPatient:
    """One row of the worklist.

    Attributes:
        group: What the team must do.
        row: Who and where the patient is.
        support: The ventilator's settings, or the support since extubation. It is empty if none is charted.
        changes: What has changed since yesterday.
        warnings: The flags of a ventilated patient, or the signs of failure after extubation.
        barriers: What stands in the way of a trial or of extubation, other than a failed trial.
        trials: The breathing trials of this ventilation, earliest first.
        ventilated: The assessments of a patient who is ventilated.
        extubated: The state of one who is not.
    """

    group: WorklistGroup
    row: Row = field(repr=False)
    support: str
    changes: list[PatientChange]
    warnings: list[Concern]
    barriers: list[Concern] = field(default_factory=list)
    trials: list[BreathingTrial] = field(default_factory=list)
    ventilated: WardPatient | None = None
    extubated: ExtubatedPatient | None = None

    @property
    def assessment(self) -> Assessment | None:
        return self.ventilated.now if self.ventilated else None

    @property
    def units(self) -> set[str]:
        """The patient's unit and, once they have left it, the ICU that extubated them and still follows them."""
        return {unit for unit in (self.row["unit"], self.row.get("earlier_unit")) if isinstance(unit, str)}

    @property
    def labels(self) -> list[str]:
        """What changes the meaning of everything else on the row, such as a tracheostomy or a limit of care."""
        row = self.row
        labels = {
            row["code_status"]: row["limited_care"],
            "Tracheostomy": row["tracheostomy_so_far"],
            "Reintubated" if self.ventilated else "Had been reintubated": row["episode"] > 1
            and not row["tracheostomy_so_far"],
            "Unplanned extubation": row.get("is_unplanned"),
        }
        cautions = self.extubated.cautions if self.extubated else []
        return [label for label, applies in labels.items() if applies] + [caution.text for caution in cautions]

    @property
    def why_no_number(self) -> str:
        """Why a ventilated patient with no `barriers` has neither a risk nor a score."""
        grounds = self.assessment.grounds if self.assessment and not self.barriers else {}
        reasons = [
            "the last trial failed" if heading == "Not ready" else ", ".join(map(str, found)) or heading.lower()
            for heading, found in grounds.items()
        ]
        return ", ".join(reasons)


@dataclass(frozen=True)
class Worklist:
    """The worklist at a `time`. Trials and decisions since `day_start` count as today's. Both times are in UTC."""

    time: datetime
    day_start: datetime
    patients: list[WorklistPatient]

    def units(self, bedside: Bedside) -> list[str]:
        """List these patients' units, and any other that has ever extubated someone."""
        known = {*bedside.people["unit"].unique(), *(unit for patient in self.patients for unit in patient.units)}
        return sorted(unit for unit in known if isinstance(unit, str))

    def decisions(self, stored: Decisions) -> dict[str, Decision]:
        """Give today's latest decision on each patient's present ventilation, by hospitalization id."""
        began = {patient.row["hospitalization_id"]: patient.row["imv_start"] for patient in self.patients}
        latest = stored.latest(began, self.time)
        return {name: made for name, made in latest.items() if made.time >= max(self.day_start, began[name])}


def worklist(bedside: Bedside, time: datetime) -> Worklist:
    """Group everyone who was ventilated at a time, or extubated in the 48 h before, by what was known then.

    Args:
        bedside: What `Site.bedside` gives.
        time: The time, in UTC with no zone attached.

    Returns:
        The patients in the order of `GROUPS`. Within a group the highest risk or score comes first, and so does an
        extubated patient with warning signs. The rest are in order of unit and bed.
    """
    since, ventilated = day_start(time, bedside.dataset.manifest.timezone), ward(bedside, time)
    moments = pd.DataFrame([each.now.row for each in ventilated], columns=["stay", "time", "imv_start"])
    trials = trials_at(bedside.dataset.records, moments) if ventilated else []
    patients = [_on_ventilator(*each, bedside.screen, since) for each in zip(ventilated, trials, strict=True)]
    patients += map(_off_ventilator, recently_extubated(bedside, time))
    return Worklist(time, since, sorted(patients, key=_order))


def day_start(time: datetime, timezone: str) -> datetime:
    """Give the local midnight at which "today" began, in UTC. Until 05:00 it is that of the day before."""
    day = (to_local(time, timezone) - _NIGHT_ENDS).date()
    return to_utc(datetime(day.year, day.month, day.day), timezone)


def _on_ventilator(
    patient: WardPatient, trials: list[BreathingTrial], screen: Screen, since: datetime
) -> WorklistPatient:
    row = patient.now.row
    today = [trial for trial in trials if trial.counts_since(since)]
    result = next((trial.result for trial in reversed(today) if trial.has_result), None)
    if result == "passed":
        # Low pressure support after a pass is a wait for extubation, and not another trial.
        trials = list(dropwhile(lambda trial: not trial.has_result, reversed(trials)))[::-1]
    barriers = screen.failures(row, with_trial=False)
    if silence := stale_chart(row):
        barriers.insert(0, Concern(silence.lower()))
    if not today:
        barriers += _reasons_not_to_start(row)
    group: WorklistGroup
    if row["code_status"] == COMFORT_CARE:
        group, barriers = "comfort_care", []
    elif result == "failed":
        group = "failed"
    elif barriers:
        group = "not_ready"
    else:
        group = "passed" if result else "no_result" if today else "ready"
    changes = changes_on_ventilator(patient, has_had_trial=bool(today))
    changes = [change for change in changes if Concern(change.text.lower()) not in barriers]
    warnings = patient.now.warnings
    if group == "comfort_care":
        # The warnings are about a failed extubation, which is not what this patient's care aims to prevent.
        warnings, changes = [], [PatientChange(change.text) for change in changes]
    return WorklistPatient(group, row, format_settings(row), changes, warnings, barriers, trials, patient)


def _reasons_not_to_start(row: Row) -> list[Concern]:
    """The screen lets these pass. They keep a patient from being called ready, unless the team has begun a trial."""
    hours = row["hours_ventilated"]
    is_resting = row["episode"] > 1 and hours < _REST_AFTER_REINTUBATION_HOURS and not row["tracheostomy_so_far"]
    checks = {
        f"reintubated {format_hours(hours)} ago": is_resting,
        "no FiO2 or PEEP is charted to judge by": pd.isna(row["fio2_set_latest"]) and pd.isna(row["peep_set_latest"]),
    }
    return [Concern(text) for text, applies in checks.items() if applies]


def _off_ventilator(patient: ExtubatedPatient) -> WorklistPatient:
    support, changes = str(patient.support[-1]) if patient.support else "", changes_after_extubation(patient)
    group: WorklistGroup = "comfort_care" if patient.is_palliative else "extubated"
    return WorklistPatient(group, patient.row, support, changes, patient.signs, extubated=patient)


def _order(patient: WorklistPatient) -> tuple[Any, ...]:
    number = patient.assessment.number if patient.assessment else None
    urgency = (number is None, -(number or 0), not (patient.extubated and patient.warnings))
    place = [_naturally(patient.row[name]) for name in ("unit", "bed", "hospitalization_id")]
    return list(GROUPS).index(patient.group), urgency, place


def _naturally(name: object) -> tuple[bool, list[tuple[int, str]]]:
    """Bed 2 comes before bed 10, and a patient with no bed last."""
    parts = re.findall(r"(\d+)|(\D+)", name.casefold()) if isinstance(name, str) else []
    return not parts, [(int(digits or 0), letters) for digits, letters in parts]


def format_trial(trial: BreathingTrial, now: datetime, timezone: str) -> str:
    """Describe a trial as it is said at `now` (UTC), such as "passed 08:30" or "failed yesterday 09:10 (note)"."""
    when = format_recent(trial.time, now, timezone)
    if trial.result == "under way":
        return f"on trial settings since {when}"
    if trial.until:
        return f"trial settings {when} for {format_hours((trial.until - trial.time) / timedelta(hours=1))}, no result"
    if not trial.has_result:
        return f"done {when}, no result"
    return f"{trial.result} {when}" + " (note)" * (trial.source == "note")


def worklist_table(bedside: Bedside, time: datetime, stored: Decisions, unit: str | None = None) -> pd.DataFrame:
    """Make the table that `offvent worklist` writes, with a row for each patient. Its times are in UTC.

    Args:
        bedside: What `Site.bedside` gives.
        time: The time, in UTC with no zone attached.
        stored: The site's decisions.
        unit: The name of the one unit to list, in any case.
    """
    listed = worklist(bedside, time)
    patients, decisions = listed.patients, listed.decisions(stored)
    if unit is not None:
        units = listed.units(bedside)
        if not (named := {name for name in units if name.casefold() == unit.strip().casefold()}):
            raise UserError(f"There is no unit of that name. The site's are: {', '.join(units) or 'none'}.")
        patients = [patient for patient in patients if patient.units & named]
    texts = "hospitalization_id group unit bed labels support trial_result trial_source trials barriers warnings"
    types = dict.fromkeys([*texts.split(), "changes", "decision", "decision_reason"], "str")
    types |= dict.fromkeys(("risk", "risk_low", "risk_high", "score", "hours_ventilated"), "float")
    types |= dict.fromkeys(("trial_time", "extubation_time", "time"), "datetime64[us]") | {"simulated": "bool"}
    rows = [_as_row(patient, bedside, time, decisions) for patient in patients]
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _as_row(
    patient: WorklistPatient, bedside: Bedside, time: datetime, decisions: Mapping[str, Decision]
) -> dict[str, object]:
    lists: dict[str, Sequence[object]] = {
        "labels": patient.labels,
        "trials": [format_trial(trial, time, bedside.dataset.manifest.timezone) for trial in reversed(patient.trials)],
        "barriers": patient.barriers,
        "warnings": patient.warnings,
        "changes": [change.text for change in patient.changes],
    }
    names = ("hospitalization_id", "unit", "bed", "hours_ventilated", "extubation_time")
    row: dict[str, object] = {name: patient.row.get(name) for name in names}
    row |= {name: "; ".join(map(str, values)) or None for name, values in lists.items()}
    row |= {"group": patient.group, "support": patient.support or None}
    if patient.trials:
        last = patient.trials[-1]
        row |= {"trial_result": last.result, "trial_time": last.time, "trial_source": last.source}
    if made := decisions.get(patient.row["hospitalization_id"]):
        row |= {"decision": made.choice, "decision_reason": made.reason}
    if now := patient.assessment:
        row |= {"risk": now.risk, "risk_low": now.low, "risk_high": now.high, "score": now.score}
    return row | {"time": time, "simulated": bedside.dataset.simulated}
