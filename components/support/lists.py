"""The lists of the Respiratory support page, and the rows behind them."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pandas as pd
import streamlit as st

from offvent.components.bedside.waiting_notes import offer_reading
from offvent.components.shell.access import record
from offvent.components.shell.html import notice
from offvent.components.shell.page import Page
from offvent.components.shell.patient_list import draw_patient_list
from offvent.components.support.cases import cases_at
from offvent.components.support.links import open_support, support_link
from offvent.core.access.log import LISTED
from offvent.core.guidelines.catalogue import MODES
from offvent.core.guidelines.patient import Patient
from offvent.core.guidelines.verdicts import GuidelineAlert, alerts
from offvent.core.results.support import wording
from offvent.core.risk.ward import matches
from offvent.core.site.audits import audit_store, shown_for
from offvent.core.support.advisor import model_choice, started_before, undecided
from offvent.core.support.criteria import SupportCriteria
from offvent.core.support.patients import EXCLUSIONS
from offvent.core.support.store import SupportModel

_MOST_PAST = 40


@dataclass(frozen=True)
class _SupportRow:
    row: dict[str, Any]
    link: str
    patient: Patient
    withheld: bool
    alerts: list[GuidelineAlert]


def patients(
    page: Page,
    choices: SupportCriteria,
    model: SupportModel | None,
    time: datetime,
    *,
    past: bool,
    stay: int | None = None,
) -> pd.DataFrame:
    """List the patients as known at `time` (UTC), with their names and any estimates. Shared, so never change it.

    They are those who had started support if `past`, or else those who may need it. `stay` picks out one.
    """
    changes_with = page.assessment_key if choices.is_extension and not past else page.build
    return _patients(f"{changes_with}{model.folder if model else choices.key}", time, past, stay, page, choices, model)


def draw_list(
    page: Page, choices: SupportCriteria, model: SupportModel | None, time: datetime, search: str, *, past: bool
) -> None:
    """Draw those of `patients` who match `search`, each a link to the patient's own view."""
    rows = patients(page, choices, model, time, past=past)
    if rows.empty:
        notice(_describe_empty_list(choices, past=past, earlier=time < page.bedside.dataset.end))
        return
    if choices.is_extension and not past:
        offer_reading(page, rows["stay"].tolist(), time)
    rows = rows[matches(rows, search)]
    if past:
        rows = rows[~rows["exclusion_reason"].isin(EXCLUSIONS) | bool(search)]
        more = f" These are the latest {_MOST_PAST} of {len(rows):,}; search for another." * (len(rows) > _MOST_PAST)
        st.caption(f"Each patient as they stood when the choice was made.{more}")
        rows = rows[::-1][:_MOST_PAST]
    if rows.empty:
        notice("No patient matches.")
        return
    lines = _lines(page, choices, rows, past)
    if not past:
        lines.sort(key=lambda line: (pd.notna(line.row["withheld"]), -_risk(line.row, choices)))
    record(LISTED, *rows["hospitalization_id"], detail="Respiratory support")
    stays = {line.link: line.row["hospitalization_id"] for line in lines}

    def open_one(link: str) -> None:
        if link in stays:
            open_support(page, stays[link], choices.setting, past)

    values = {"past": past, "choices": choices, "timezone": page.timezone, "wording": wording}
    draw_patient_list("support_list", "support-list", open_one, lines=lines, **values)


def _describe_empty_list(choices: SupportCriteria, *, past: bool, earlier: bool) -> str:
    if past and choices.comparison == "oxygen":
        return "Nobody had been extubated by this time."
    if past:
        return "Nobody had started NIV or HFNC in this setting by this time."
    if choices.is_extension:
        return "Nobody was ventilated at this time."
    if earlier:
        return "Those who may need first support are listed only at the end of the data. Press Latest to see them."
    return "No inpatient on plain oxygen is in distress at the end of the data."


def _risk(row: dict[str, Any], choices: SupportCriteria) -> float:
    """How badly the patient would do with the better treatment."""
    return min(choices.scale.harm * row[arm] for arm in ("y0", "y1")) if wording.has_estimate(row) else -math.inf


def _lines(page: Page, choices: SupportCriteria, rows: pd.DataFrame, past: bool) -> list[_SupportRow]:
    answers, lines = audit_store(page.site).answers.all(), []
    cases = cases_at(page, zip(rows["stay"], rows["time"], strict=True))
    for row, case in zip(rows.to_dict("records"), cases, strict=True):
        patient, choice = Patient.of(case, answers.get(case.hospitalization_id, ())), model_choice(row)
        found = alerts(choice if choice in MODES else None, patient.ruling, None, patient.suspected)
        link = support_link(page, row["hospitalization_id"], choices.setting, past)
        lines.append(_SupportRow(row, link, patient, shown_for(patient, choice).withheld, found))
    return lines


@st.cache_resource(max_entries=16, show_spinner="Finding the patients")
def _patients(
    key: str,
    time: datetime,
    past: bool,
    stay: int | None,
    _page: Page,
    _choices: SupportCriteria,
    _model: SupportModel | None,
) -> pd.DataFrame:
    stays = None if stay is None else [stay]
    if past:
        rows = started_before(_page.bedside.dataset, _choices, _model, time, stays)
    else:
        rows = undecided(_page.bedside, _choices, _model, time, stays)
    return rows.join(_roster(_page.build, _page), on="stay")


@st.cache_resource(max_entries=4, show_spinner=False)
def _roster(build: str, _page: Page) -> pd.DataFrame:
    return _page.bedside.dataset.records.read("roster").set_index("stay")
