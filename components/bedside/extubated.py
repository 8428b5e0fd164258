"""What the Patient page says first of someone who came off the ventilator lately."""

from datetime import datetime

import streamlit as st

from offvent.components.shell.html import draw, notice
from offvent.components.shell.page import Page
from offvent.core.risk.after_extubation import ExtubatedPatient, recently_extubated


def extubated_patient(page: Page, stay: int, time: datetime) -> ExtubatedPatient | None:
    """Give the patient's state at `time` (UTC), if the worklist has them among those extubated in the last 48 h."""
    return _extubated(page.assessment_key, time, page).get(stay)


def draw_since_extubation(page: Page, patient: ExtubatedPatient | None) -> None:
    """Draw how a `patient` is now, or else only say why the page shows an earlier moment."""
    if patient is None:
        notice("This patient was not ventilated at the chosen time, so the page shows the moment before extubation.")
        return
    draw("patient_extubated", patient=patient, timezone=page.timezone)
    st.subheader(f"Before {'first ' * (patient.row['episode'] > 1)}coming off the ventilator")
    st.caption("The rest of this page shows the last moment on the ventilator. It says nothing of the patient now.")


@st.cache_resource(max_entries=4, show_spinner=False)
def _extubated(key: str, time: datetime, _page: Page) -> dict[int, ExtubatedPatient]:
    return {patient.row["stay"]: patient for patient in recently_extubated(_page.bedside, time)}
