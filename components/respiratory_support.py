"""The lists of the Respiratory support page, and the rows behind them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from core.access.log import LISTED
from core.commands.audit_patient import audit_store
from core.guidelines.patient import Patient
from core.guidelines.recorded import Recorded, recorded_cases
from core.guidelines.verdicts import Alert, alerts
from core.risk.ward import matches
from core.support import wording
from core.support.advisor import Present, model_choice, past_estimates, past_patients
from core.support.choices import Choices
from core.support.store import SupportModel

from .access import record
from .html import notice
from .patient_list import draw_patient_list
from .respiratory_support_links import open_support, support_link
from .shell import Page

_MOST_PAST = 40


@dataclass(frozen=True)
class _Line:
    row: dict[str, Any]
    link: str
    patient: Patient
    withheld: bool
    alerts: list[Alert]


def present(page: Page) -> Present:
    return Present(page.bedside.dataset, page.bedside.screen, page.bedside.entries)


def patients(page: Page, choices: Choices, model: SupportModel | None, *, past: bool) -> pd.DataFrame:
    """With their estimates, if there is a model. Shared, so never change it."""
    changes_with = page.assessment_key if choices.is_extension and not past else page.build
    return _patients(f"{changes_with}{model.folder if model else choices.key}", past, page, choices, model)


def with_names(page: Page, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.join(_roster(page.build, page), on="stay")


def draw_list(page: Page, choices: Choices, model: SupportModel | None, search: str, *, past: bool) -> None:
    rows = patients(page, choices, model, past=past)
    if rows.empty:
        waiting = "Nobody is ventilated" if choices.is_extension else "No inpatient on plain oxygen is in distress"
        notice("Nobody has started NIV or HFNC in this setting." if past else f"{waiting} at the end of the data.")
        return
    rows = rows[matches(rows, search)]
    if past:
        rows = rows[rows["exclusion_reason"].isna() | bool(search)]
        more = f" These are the latest {_MOST_PAST} of {len(rows):,}; search for another." * (len(rows) > _MOST_PAST)
        st.caption(f"Each patient as they stood when the choice was made.{more}")
        rows = rows[::-1][:_MOST_PAST]
    if rows.empty:
        notice("No patient matches.")
        return
    lines = _lines(page, choices, rows, past)
    if not past:
        lines.sort(key=lambda line: (pd.notna(line.row["withheld"]), -_risk(line.row)))
    record(LISTED, *rows["hospitalization_id"], detail="Respiratory support")
    stays = {line.link: line.row["hospitalization_id"] for line in lines}

    def open_one(link: str) -> None:
        if link in stays:
            open_support(page, stays[link], choices.setting, past)

    values = {"past": past, "choices": choices, "timezone": page.timezone, "wording": wording}
    draw_patient_list("support_list", "support-list", open_one, lines=lines, **values)


def _risk(row: dict[str, Any]) -> float:
    return min(row["y0"], row["y1"]) if wording.has_estimate(row) else 0


def _lines(page: Page, choices: Choices, rows: pd.DataFrame, past: bool) -> list[_Line]:
    answers, lines = audit_store(page.site).answers.all(), []
    cases = _cases(page.build, tuple(zip(rows["stay"], rows["time"], strict=True)), page)
    for row, case in zip(rows.to_dict("records"), cases, strict=True):
        patient, choice = Patient.of(case, answers.get(case.hospitalization_id, ())), model_choice(row)
        found = alerts(choice, patient.ruling, None, patient.suspected)
        link = support_link(page, row["hospitalization_id"], choices.setting, past)
        lines.append(_Line(row, link, patient, patient.shown(choice).withheld, found))
    return lines


@st.cache_resource(max_entries=8, show_spinner="Finding the patients")
def _patients(key: str, past: bool, _page: Page, _choices: Choices, _model: SupportModel | None) -> pd.DataFrame:
    dataset, now = _page.bedside.dataset, present(_page)
    if _model is None:
        return with_names(_page, past_patients(dataset, _choices) if past else now.patients(_choices.setting))
    return with_names(_page, past_estimates(dataset, _model) if past else now.estimates(_model))


@st.cache_resource(max_entries=16, show_spinner=False)
def _cases(build: str, moments: tuple[tuple[int, pd.Timestamp], ...], _page: Page) -> list[Recorded]:
    return list(recorded_cases(_page.bedside.dataset, pd.DataFrame(moments, columns=["stay", "time"])))


@st.cache_resource(max_entries=4, show_spinner=False)
def _roster(build: str, _page: Page) -> pd.DataFrame:
    return _page.bedside.dataset.records.read("roster").set_index("stay")
