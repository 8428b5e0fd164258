"""The Ward's list of past extubations, and what the Patient page reuses of either list."""

from datetime import datetime
from functools import partial

import pandas as pd
import streamlit as st

from offvent.components.shell.access import record
from offvent.components.shell.html import notice
from offvent.components.shell.navigation import open_patient, patient_link, token_of
from offvent.components.shell.page import Page
from offvent.components.shell.patient_list import draw_patient_list
from offvent.core.access.log import LISTED
from offvent.core.risk import ward
from offvent.core.risk.bedside import Assessment

MOST_EXTUBATIONS = 100


def as_listed(key: str, stay: int, time: datetime, *, past: bool) -> Assessment | None:
    """Give a patient's assessment from this user's last list of `past` or of ventilated patients.

    It is None unless that list was of this `time` (UTC) and of this `Page.assessment_key`.
    """
    made_for, patients = st.session_state.get(f"ward-listed-{past}", (None, {}))
    return patients.get(stay) if made_for == (key, time) else None


def keep_listed(key: str, time: datetime, patients: list[Assessment], *, past: bool) -> None:
    """Keep the assessments of the list that this user is being shown, for `as_listed`."""
    st.session_state[f"ward-listed-{past}"] = (key, time), {patient.row["stay"]: patient for patient in patients}


def draw_extubations(page: Page, time: datetime, unit: str | None, search: str) -> None:
    minimum = page.bedside.criteria.min_imv_hours
    orders = ["Highest first", "Latest first"]
    with st.container(horizontal=True, vertical_alignment="center"):
        order = not page.bedside.silent and st.segmented_control(
            "Order",
            orders,
            default=orders[0],
            required=True,
            label_visibility="collapsed",
            key="ward-order",
            persist_state="session",
        )
        short_too = st.toggle(f"Also those ventilated under {minimum:g} h", key="ward-short", persist_state="session")
    key = page.assessment_key
    stays = _extubated_stays(key, time, short_too or bool(search), page)
    stays = stays[ward.matches(stays, search) & (unit is None or stays["unit"] == unit)]
    listed = stays[:MOST_EXTUBATIONS]
    past = _extubations(key, time, tuple(listed.index), listed, page)
    keep_listed(key, time, [extubation.before for extubation in past], past=True)
    if order == orders[0]:
        past = sorted(past, key=lambda extubation: ward.rank(extubation.before))
    latest = f"The latest {len(past)} of {len(stays):,}" if len(past) < len(stays) else f"{len(past)}"
    st.caption(f"{latest} extubations, in the cohort or not, each as it stood just before the tube came out.")
    if not past:
        notice("No patient matches.")
        return
    ids = [extubation.before.row["hospitalization_id"] for extubation in past]
    record(LISTED, *ids, detail="Ward")
    tokens = [token_of(page, name) for name in ids]
    lines = [(each, token, patient_link(page, token, past=True)) for each, token in zip(past, tokens, strict=True)]
    values = {"lines": lines, "bedside": page.bedside, "timezone": page.timezone}
    draw_patient_list("ward", "ward-list", partial(open_patient, page, past=True), **values)


@st.cache_resource(max_entries=16, show_spinner=False)
def _extubations(
    key: str, time: datetime, stays: tuple[int, ...], _rows: pd.DataFrame, _page: Page
) -> list[ward.Extubation]:
    return ward.extubations(_page.bedside, _rows)


@st.cache_resource(max_entries=4, show_spinner=False)
def _extubated_stays(key: str, time: datetime, short_too: bool, _page: Page) -> pd.DataFrame:
    return ward.extubated_stays(_page.bedside, time, short_too=short_too)
