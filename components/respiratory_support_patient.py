"""One patient on the Respiratory support page."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from core.guidelines.catalogue import MODES
from core.guidelines.verdicts import ModelAdvice
from core.risk.bedside import Assessment
from core.support import wording
from core.support.advisor import advised, model_choice
from core.support.choices import EXTENSION, Choices
from core.support.reasons import Explanation, explain
from core.support.sensitivity import GAMMAS, effect_bounds
from core.support.store import FINAL, SupportModel
from core.templates import render

from . import guidelines, ward
from .guideline_entry import offer_high_extubation_risk
from .html import draw, scripted
from .navigation import open_patient, token_of
from .patient import draw_printable
from .respiratory_support import patients, present, with_names
from .respiratory_support_links import Chosen, draw_way_back
from .respiratory_support_model import cohort_of
from .shell import DISCLAIMER, Page

_TOP_REASONS = 3


@dataclass(frozen=True)
class SupportView:
    choices: Choices
    row: dict[str, Any]
    explanation: Explanation | None
    too_few: str | None

    @property
    def advice(self) -> ModelAdvice:
        """Its reasons are the strongest findings in favour of the mode that it advises, if it advises one."""
        choice, reasons = model_choice(self.row), self.explanation.reasons if self.explanation else []
        favouring = [f"{reason.text} favours {choice}" for reason in reasons if wording.favoured(reason) == choice]
        summary = wording.say_why(self.row, self.choices, self.too_few)
        return ModelAdvice(choice, summary, tuple(favouring[:_TOP_REASONS]), wording.say_advice(self.row))


def view_of(page: Page, chosen: Chosen, model: SupportModel | None) -> SupportView | None:
    return _view(f"{page.assessment_key}{model and model.folder}", chosen, page, model)


def draw_patient(page: Page, view: SupportView, model: SupportModel | None) -> None:
    row = view.row
    audit = guidelines.audit_of(page, row["stay"], row["time"].to_pydatetime(), view.advice)
    extubation = _extubation_risk(page, view)
    values = {
        "view": view,
        "row": row,
        "model": model,
        "extubation": extubation,
        "barred": [mode for mode in MODES if audit.patient.shown(mode).withheld],
        "bounds": view.explanation and {g: effect_bounds(row["y1"], row["y0"], row["propensity"], g) for g in GAMMAS},
        "out_of_fold": row.get("fold", FINAL) > FINAL,
        "timezone": page.timezone,
        "wording": wording,
    }
    footer = [EXTENSION] * view.choices.is_extension + [DISCLAIMER]
    scripted("top", st.query_params["patient"], key="to-top")
    identity, actions = st.columns([3, 2], vertical_alignment="bottom")
    with identity:
        draw("support_patient", part="identity", **values)
    with actions, st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        if view.choices.is_extension and st.button("Extubation risk"):
            open_patient(page, token_of(page, row["hospitalization_id"]), past="start" in row)
        draw_way_back(page, view.choices.setting)
        printed = {"verdicts": guidelines.verdicts_html(page, audit), "simulated": page.bedside.dataset.simulated}
        draw_printable(
            render("support_patient", part="print", footer=footer, **printed, **values), row["hospitalization_id"]
        )
    if extubation and extubation.band == "Higher than usual":
        offer_high_extubation_risk(page, audit.patient)
    guidelines.draw_verdicts(page, audit)
    if view.explanation:
        draw("support_patient", part="estimate", **values)
    guidelines.draw_details(page, audit)


def _extubation_risk(page: Page, view: SupportView) -> Assessment | None:
    """What the ward says of a patient whose support afterwards is still to be chosen."""
    if not view.choices.is_extension or "start" in view.row:
        return None
    ventilated = ward.ventilated(page, view.row["time"].to_pydatetime())
    return next((patient.now for patient in ventilated if patient.now.row["stay"] == view.row["stay"]), None)


@st.cache_resource(max_entries=32, show_spinner=False)
def _view(key: str, chosen: Chosen, _page: Page, _model: SupportModel | None) -> SupportView | None:
    choices = Choices(setting=chosen.setting)
    found = _found(_page, chosen, choices, _model)
    if found.empty:
        return None
    row = found.to_dict("records")[0]
    explanation = explain(_model, found) if _model and wording.has_estimate(row) else None
    return SupportView(choices, row, explanation, None if _model else cohort_of(_page, choices).too_few)


def _found(page: Page, chosen: Chosen, choices: Choices, model: SupportModel | None) -> pd.DataFrame:
    """The patient's row, or none. One who has started support since the link was made is shown as at that start."""

    def listed(past: bool) -> pd.DataFrame:
        rows = patients(page, choices, model, past=past)
        return rows[rows["stay"] == chosen.stay]

    def ventilated(time: pd.Timestamp) -> pd.DataFrame:
        rows = present(page).ventilated(time, [chosen.stay])
        return with_names(page, advised(rows, model) if model else rows)

    if not chosen.past:
        earlier = choices.is_extension and chosen.time < page.bedside.dataset.end
        rows = ventilated(pd.Timestamp(chosen.time)) if earlier else listed(past=False)
        if len(rows):
            return rows
    rows, before_extubation = listed(past=True), page.bedside.stays["feature_time"].get(chosen.stay)
    return (
        ventilated(before_extubation) if rows.empty and choices.is_extension and pd.notna(before_extubation) else rows
    )
