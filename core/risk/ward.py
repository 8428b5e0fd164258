"""Lists of patients: who is ventilated at a time, and past extubations."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from ..cohort.episodes import ventilated_at
from ..cohort.failures import FAILURE_KINDS
from ..cohort.review.outcomes import corrections_in
from ..cohort.selection import outcomes
from ..times import format_hours, format_window, to_utc
from .bedside import NOTES_WAITING, Assessment, Bedside

TREND_HOURS = 24
_STEADY_RISK, _STEADY_SCORE = 0.03, 0.05
_STATUS_ORDER = ("Ready", NOTES_WAITING, "Not ready", "Model does not apply", "Too little charted")


@dataclass(frozen=True)
class WardPatient:
    """One row of the ward list. `earlier` is the same patient `TREND_HOURS` before, if ventilated then."""

    now: Assessment
    earlier: Assessment | None

    @property
    def trend(self) -> str:
        """How the patient's number has moved since `earlier`, in a few words. It is empty if either is lacking."""
        if self.now.number is None or self.earlier is None or self.earlier.number is None:
            return ""
        is_risk = self.now.risk is not None
        change = self.now.number - self.earlier.number
        if abs(change) < (_STEADY_RISK if is_risk else _STEADY_SCORE):
            return "→ Steady"
        before = f"{self.earlier.number:.0%}" if is_risk else f"{self.earlier.number:+.2f}"
        return f"{'↗ Up' if change > 0 else '↘ Down'} from {before}"


@dataclass(frozen=True)
class Extubation:
    """One past extubation. `failed` is None while the outcome is unknown."""

    before: Assessment
    time: datetime
    failed: bool | None
    outcome: str


def ward(bedside: Bedside, time: datetime) -> list[WardPatient]:
    """Assess everyone who was ventilated at a time, both then and `TREND_HOURS` earlier.

    Args:
        bedside: What `Site.bedside` gives.
        time: The time, in UTC with no zone attached.

    Returns:
        The patients who are ready come first, and among them the highest risk or score.
    """
    records = bedside.dataset.records
    now = ventilated_at(records, [time])
    bedside.dataset.read_notes_for(now, TREND_HOURS)
    before = ventilated_at(records, [time - timedelta(hours=TREND_HOURS)], now["stay"].tolist())
    assessed = bedside.assess(pd.concat([now, before]))
    earlier = {assessment.row["stay"]: assessment for assessment in assessed[len(now) :]}
    return [
        WardPatient(patient, earlier.get(patient.row["stay"])) for patient in sorted(assessed[: len(now)], key=rank)
    ]


def rank(assessment: Assessment) -> tuple[int, float, str]:
    """Give the key that sorts a ward list: by status, then from the highest number down, then by id."""
    return _STATUS_ORDER.index(assessment.status), -(assessment.number or 0), assessment.row["hospitalization_id"]


def score_table(bedside: Bedside, time: datetime) -> pd.DataFrame:
    """Make the table that `offvent score` writes, of everyone who was ventilated at a time.

    Args:
        bedside: What `Site.bedside` gives.
        time: The time. Without a zone it is in UTC.

    Returns:
        A row for each patient, in the order of the ward list. `risk`, `risk_low` and `risk_high` run from 0 to 1. A
        site with no model of its own has the published `score` instead. Where there is neither, `withheld` says why.
    """
    time = to_utc(time, "UTC")
    rows = [
        (
            patient.row["hospitalization_id"],
            bedside.model_name,
            patient.risk,
            patient.score,
            "; ".join(f"{r.text} ({'raises' if r.effect > 0 else 'lowers'})" for r in patient.reasons[:5]) or None,
            patient.withheld,
            patient.low,
            patient.high,
            "; ".join(map(str, patient.warnings)) or None,
            "; ".join(patient.unchecked) or None,
            time,
            bedside.dataset.simulated,
            bedside.version,
        )
        for patient in sorted(bedside.assess(ventilated_at(bedside.dataset.records, [time])), key=rank)
    ]
    types = {"hospitalization_id": "str", "model": "str", "risk": float, "score": float, "reasons": "str"}
    types |= {"withheld": "str", "risk_low": float, "risk_high": float, "flags": "str", "readiness_unknown": "str"}
    types |= {"time": "datetime64[us]", "simulated": bool, "model_version": "Int64"}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def extubated_stays(
    bedside: Bedside, before: datetime, *, short_too: bool = False, only: int | None = None
) -> pd.DataFrame:
    """List the stays that were extubated by a time, latest first, as they were known then.

    Args:
        bedside: What `Site.bedside` gives.
        before: The time, in UTC with no zone attached.
        short_too: Whether to add the stays that were ventilated for less time than the criteria ask.
        only: The number of the one stay to keep, if any.
    """
    stays = bedside.stays_at(before)
    wanted = (stays["extubation_time"] <= before) & (short_too | (stays["imv_hours"] >= bedside.criteria.min_imv_hours))
    if only is not None:
        wanted &= stays.index == only
    return stays.loc[stays["extubation_time"][wanted].sort_values(ascending=False).index]


def matches(people: pd.DataFrame, search: str) -> pd.Series:
    """Say which patients a search finds.

    Args:
        people: A row for each patient, with `name`, `mrn`, `bed` and `hospitalization_id`.
        search: Words that must all occur in those columns, in any case. "Bed 12" finds that bed alone.
    """
    fields = people[["name", "mrn", "bed", "hospitalization_id"]].astype("str").fillna("")
    if bed := re.fullmatch(r"bed\s+0*(\S+)", search.strip().casefold()):
        return fields["bed"].str.casefold().str.removeprefix("bed").str.lstrip(" 0") == bed[1]
    text = fields["name"].str.cat(fields.drop(columns="name"), sep=" ").str.casefold()
    found = pd.Series(True, people.index)
    for word in search.casefold().replace(",", " ").split():
        found &= text.str.contains(word, regex=False)
    return found


def extubations(bedside: Bedside, stays: pd.DataFrame) -> list[Extubation]:
    """Assess each of these `extubated_stays` as it stood just before extubation, and say what happened next."""
    return with_outcomes(bedside, stays, bedside.assess(extubation_moments(stays)))


def extubation_moments(stays: pd.DataFrame) -> pd.DataFrame:
    """Give the moment just before each of these `extubated_stays` was extubated, as `Bedside.assess` takes it."""
    return pd.DataFrame(
        {
            "stay": stays.index,
            "time": stays["feature_time"].to_numpy(),
            "imv_start": stays["imv_start"].to_numpy(),
            "episode": np.ones(len(stays), int),
            "qualifying_hours": stays["imv_hours"].to_numpy(),
        }
    )


def with_outcomes(bedside: Bedside, stays: pd.DataFrame, assessed: list[Assessment]) -> list[Extubation]:
    """Say what happened next to each of these `extubated_stays`, whose `extubation_moments` were `assessed`."""
    labels = outcomes(stays, bedside.criteria)
    gravest = outcomes(stays, bedside.criteria.changed(reintubation_is_failure=True, death_is_failure=True))
    window = format_window(bedside.criteria.window_hours)
    found, corrections = [], corrections_in(stays)
    for before, (stay, outcome) in zip(assessed, labels.iterrows(), strict=True):
        failed: bool | None = None
        if pd.notna(outcome["failure_kind"]):
            failed, text = (
                True,
                f"{FAILURE_KINDS[outcome['failure_kind']].happened} after {format_hours(outcome['follow_up_hours'])}",
            )
        elif pd.notna(kind := gravest.at[stay, "failure_kind"]):
            failed, after = None if pd.isna(outcome["failed"]) else False, gravest["follow_up_hours"][stay]
            text = f"{FAILURE_KINDS[str(kind)].happened} after {format_hours(after)}, which is not counted as failure"
        elif pd.notna(outcome["failed"]):
            failed, text = False, f"Stayed off for {window}"
        elif stays.at[stay, "hours_to_transfer"] <= bedside.criteria.window_hours:
            text = "Unknown: went to another hospital"
        elif stays.at[stay, "hours_to_unknown_discharge"] <= bedside.criteria.window_hours:
            text = "Unknown: the discharge does not say how they left"
        else:
            text = f"Off for {format_hours(stays.at[stay, 'hours_to_data_end'])} so far"
        text += " (unplanned extubation)" * bool(stays.at[stay, "unplanned_extubation"])
        if pd.notna(corrections[stay]):
            text += f" ({corrections[stay]} at chart review)"
        elif pd.notna(stays.at[stay, "doubt"]):
            text += " (the charting is doubtful)"
        found.append(Extubation(before, stays.at[stay, "extubation_time"].to_pydatetime(), failed, text))
    return found
