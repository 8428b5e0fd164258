"""What a next step may ask about a patient. Nothing here comes from the risk model, so silent mode changes no step."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from ..cohort.alerts import AIRWAY_ALERTS, ALERT_HOURS
from ..cohort.features import ALL_OBSERVATIONS, ENTRY_COLUMNS, at_moments
from ..io.database import literals
from ..notes.schema import COPIOUS_SECRETIONS, PHRASES
from ..records.store import IS_KNOWN
from ..resources import asset_table
from ..risk.bedside import Bedside
from ..risk.breathing_trials import trials_at
from ..risk.readiness import TRIAL_HOURS, Row, last_trial, stale_chart
from ..risk.worklist import day_start
from ..times import format_hours, to_local
from .answers import Answers
from .catalogue import QUANTITIES, TAGS, format_value
from .patient import Patient, patients_at

STEROID_HOURS = 24
NUMBERS = {
    "age": "Age",
    "hours_ventilated": "Hours ventilated",
    "fio2": "FiO2",
    "peep": "PEEP",
    "rass": "RASS",
    "gcs": "GCS",
    "rsbi": "RSBI",
    "bmi": "BMI",
    "ph": "pH",
    "paco2": "PaCO2",
    "cuff_leak_hours": "Hours since a cuff-leak test",
    "steroid_hours": "Hours since steroids began",
}
"""The facts that are numbers, with what to call each while it is unknown."""
STATEMENTS = {
    "ready": "Ready for extubation",
    "ready_for_trial": "Ready for a breathing trial",
    "do_not_extubate": "A note says not to extubate",
    "tracheostomy": "Tracheostomy",
    "comfort_care": "Comfort care",
    "paralytic": "Paralytic in the last 4 h",
    "female": "Female sex",
    "any_trial": "Has had a breathing trial",
    "trial_today": "Breathing trial today",
    "trial_passed": "Passed a breathing trial",
    "reintubated_after_unplanned": "Reintubated after an unplanned extubation",
    "weak_cough": "Weak or absent cough",
    "no_cuff_leak": "No cuff leak",
    "steroids_given": "Steroids already given",
    **{kind: AIRWAY_ALERTS[kind] for kind in ("airway_swelling", "stridor")},
    **{tag: condition.label_for(ventilated=True) for tag, condition in TAGS.items()},
}
"""The facts that are true or false, likewise."""

_CHARTED = {"fio2": "fio2_set_latest", "peep": "peep_set_latest", "rass": "rass_latest", "gcs": "gcs_total_latest"}
_CHARTED |= {"rsbi": "rsbi_latest", "bmi": "bmi", "age": "age"}
_CUFF_FACTS = ("no_cuff_leak", "cuff_leak_hours", "steroids_given", "steroid_hours")
# A test is often written up after the dose that it led to.
_WRITTEN_UP = timedelta(hours=2)
_SYSTEMIC = [name for route in ("iv", "oral", "im") for name in (route, *asset_table("categories")["route"][route])]
_LEAK_TESTS = f"""SELECT time, level FROM moments JOIN ({ALL_OBSERVATIONS}) USING (stay)
    WHERE name = 'cuff_leak' AND time >= greatest(imv_start, t - INTERVAL {ALERT_HOURS} HOUR)
        AND known_from < t AND coalesce(t <= known_until, true) ORDER BY precedence"""
_STEROIDS = f"""SELECT time, drug FROM moments JOIN drugs USING (stay)
    WHERE {IS_KNOWN} AND time >= t - INTERVAL {STEROID_HOURS} HOUR AND NOT stopped
        AND drug IN ({literals(asset_table("drug_classes")["steroid"]["drugs"])})
        AND coalesce(route IN ({literals([name.replace("_", "") for name in _SYSTEMIC])}), true) ORDER BY ALL"""


class StepFact(NamedTuple):
    """A `value`, None if the chart cannot tell, and how it is `said`. An unknown one is `hinted` at by that text."""

    value: float | bool | None
    said: str = ""
    hinted: bool = False


@dataclass(frozen=True)
class StepFacts:
    """One assessed patient's facts. Those that need a query are looked up only when a step asks for one.

    `row` is the assessment's, and `supposed` holds the answers that a clinician is only trying.
    """

    bedside: Bedside
    row: Row
    answers: Answers | None
    supposed: Mapping[str, StepFact]

    def of(self, name: str) -> StepFact:
        """Give the fact of this name. A question that only the file of steps knows is unknown."""
        if found := self.supposed.get(name) or self._assessed.get(name):
            return found
        if name in _CUFF_FACTS:
            return self._cuff[name]
        if name == "trial_today":
            return self._trial_today
        if name in TAGS:
            return self._condition(name)
        return self._gas(name) if name in QUANTITIES else StepFact(None)

    def __getitem__(self, name: str) -> float | bool | None:
        return self.of(name).value

    @cached_property
    def _assessed(self) -> dict[str, StepFact]:
        row, stale = self.row, stale_chart(self.row)
        failures = self.bedside.screen.failures({**row, "do_not_extubate_alert": 0})
        facts = {
            name: StepFact(None)
            if pd.isna(row[column])
            else StepFact(row[column], f"{NUMBERS[name]} {row[column]:.3g}")
            for name, column in _CHARTED.items()
        }
        hours = row["qualifying_hours"]
        facts["hours_ventilated"] = StepFact(hours, f"Ventilated {format_hours(hours)}")
        barriers = self.bedside.screen.failures(row, with_trial=False)
        passing = StepFact(None, stale) if stale else StepFact(True, "Ready")
        for name, found in (("ready", failures), ("ready_for_trial", barriers)):
            facts[name] = StepFact(False, "Not ready") if found else passing
        levels = (row["cough_presence_level"], row["cough_strength_level"])
        is_unplanned = row["episode"] > 1 and self.bedside.stays.at[row["stay"], "unplanned_extubation"]
        stated = {
            "do_not_extubate": len(self.bedside.screen.failures(row)) > len(failures),
            "tracheostomy": bool(row["tracheostomy_so_far"]),
            "comfort_care": row["code_status"] == "Comfort care",
            "paralytic": _truth(row["paralytic"]),
            "female": {"Female": True, "Male": False}.get(row["sex"]),
            "reintubated_after_unplanned": False if row["episode"] == 1 else True if is_unplanned else None,
            "weak_cough": True if {"no", "weak"} & set(levels) else False if "strong" in levels else None,
            **{kind: _truth(row[f"{kind}_alert"]) for kind in ("airway_swelling", "stridor")},
        }
        facts |= {name: stated_fact(STATEMENTS[name], value) for name, value in stated.items()}
        if row[f"{COPIOUS_SECRETIONS[0]}_level"] == COPIOUS_SECRETIONS[1]:
            facts["copious_secretions"] = StepFact(True, PHRASES[COPIOUS_SECRETIONS])
        return facts | self._trials()

    def _trials(self) -> dict[str, StepFact]:
        """A trial with no result, or one that is only inferred from the ventilator's settings, was not yet passed."""
        row, result = self.row, last_trial(self.row)
        ages = [age for age in (row["last_trial_age_hours"], result.hours if result else math.nan) if pd.notna(age)]
        hours = min((age for age in ages if age <= row["hours_ventilated"]), default=None)
        said = "No breathing trial is charted" if hours is None else f"Last breathing trial {format_hours(hours)} ago"
        passed = StepFact(None)
        if result and result.hours <= min(TRIAL_HOURS, row["hours_ventilated"]):
            verb = "Passed" if result.passed else "Failed"
            passed = StepFact(result.passed, f"{verb} a breathing trial {format_hours(result.hours)} ago")
        return {"any_trial": StepFact(hours is not None, said), "trial_passed": passed}

    @cached_property
    def _trial_today(self) -> StepFact:
        """Today is the worklist's, so that a patient whom it lists for a trial gets that step."""
        dataset = self.bedside.dataset
        [trials] = trials_at(dataset.records, self._moment)
        since = day_start(self.row["time"].to_pydatetime(), dataset.manifest.timezone)
        had_one = any(trial.counts_since(since) for trial in trials)
        return StepFact(had_one, "Has had a trial today" if had_one else "No trial today")

    @cached_property
    def _moment(self) -> pd.DataFrame:
        return pd.DataFrame([{name: self.row[name] for name in ("stay", "time", "imv_start")}])

    @cached_property
    def _patient(self) -> Patient:
        return next(patients_at(self.bedside.dataset, self._moment, self.answers, self.bedside.entries))

    def _condition(self, tag: str) -> StepFact:
        found, label = self._patient.findings[tag], STATEMENTS[tag]
        if found.holds is None and tag not in self._patient.suspected:
            return StepFact(None)
        if found.holds is False:
            return stated_fact(label, False)
        source = re.sub(r"^[A-Z](?![A-Z])", lambda first: first[0].lower(), found.source)
        return StepFact(found.holds, f"{label} ({source})", hinted=found.holds is None)

    def _gas(self, name: str) -> StepFact:
        if not (found := self._patient.values.get(name)):
            return StepFact(None)
        venous = " by a venous gas" * ("venous" in found.marks)
        return StepFact(found.value, f"{format_value(name, found.value)}{venous} {self._when(found.time)}")

    @cached_property
    def _cuff(self) -> dict[str, StepFact]:
        """A failed test is remembered for longer than other findings are, since it is not repeated after steroids."""
        row, now = self.row, self.row["time"]
        entered = self.bedside.entries.findings({row["hospitalization_id"]: row["stay"]})
        with at_moments(self.bedside.dataset.records, self._moment, "observations", "drugs") as connection:
            connection.register("entries", entered.astype(ENTRY_COLUMNS))
            tests, doses = (connection.execute(query).fetchall() for query in (_LEAK_TESTS, _STEROIDS))
        if (hours := row["no_cuff_leak_alert_hours"]) <= row["hours_ventilated"]:
            noted = (now - timedelta(hours=hours), "no" if row["no_cuff_leak_alert"] else "yes")
            tests = sorted([*tests, noted] if noted[1] == "no" else [noted, *tests], key=lambda test: test[0])
        failing_since = None
        for time, level in tests:
            failing_since = (failing_since or time) if level == "no" else None
        facts = dict.fromkeys(_CUFF_FACTS[:2], StepFact(None))
        if tests and tests[-1][1]:
            time, level = tests[-1]
            said = f"{PHRASES['cuff_leak', level]} {self._when(time)}"
            facts = {
                "no_cuff_leak": StepFact(level == "no", said),
                "cuff_leak_hours": StepFact(self._hours(time), said),
            }
        return facts | self._steroids(doses, failing_since)

    def _steroids(self, doses: list[tuple[datetime, str]], failed: datetime | None) -> dict[str, StepFact]:
        """Doses from before a failed test were given for something else, and have not brought a leak."""
        if since := [dose for dose in doses if failed is None or dose[0] >= failed - _WRITTEN_UP]:
            time, drug = since[0]
            said = f"{drug.capitalize()} given {self._when(time)}" + ", and again since" * (len(since) > 1)
            return {"steroids_given": StepFact(True, said), "steroid_hours": StepFact(self._hours(time), said)}
        first_bolus = self.bedside.dataset.manifest.inventory.first_bolus
        given = StepFact(False, f"No steroid is charted in the last {STEROID_HOURS} h")
        if doses:
            given = StepFact(
                False, f"{doses[-1][1].capitalize()} was last given before the test, {self._when(doses[-1][0])}"
            )
        elif first_bolus is None or first_bolus >= self.row["time"]:
            given = StepFact(None)
        return {"steroids_given": given, "steroid_hours": StepFact(None)}

    def _hours(self, time: datetime) -> float:
        return (self.row["time"] - time).total_seconds() / 3600

    def _when(self, time: datetime) -> str:
        hours, local = self._hours(time), to_local(time, self.bedside.dataset.manifest.timezone)
        return f"at {local:%H:%M}, {format_hours(hours)} ago" if hours else "just now"


def stated_fact(label: str, value: bool | None) -> StepFact:
    """Make the fact that the statement `label` is true, false or unknown."""
    return StepFact(None) if value is None else StepFact(value, label if value else f"{label}: no")


def _truth(value: float) -> bool | None:
    return None if pd.isna(value) else bool(value)
