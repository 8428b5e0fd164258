import streamlit as st

from offvent.components.bedside import patient
from offvent.components.bedside.decision import draw_decision
from offvent.components.bedside.entry import draw_checklist, draw_findings
from offvent.components.bedside.extubated import draw_since_extubation, extubated_patient
from offvent.components.bedside.steps import draw_steps, draw_what_if, steps_of
from offvent.components.bedside.waiting_notes import offer_reading
from offvent.components.shell import navigation
from offvent.components.shell.html import draw, notice
from offvent.components.shell.page import DISCLAIMER, open_page, remembered
from offvent.components.support.links import draw_link_from_ward
from offvent.core.risk.patient import HISTORY_HOURS
from offvent.core.risk.reasons import facts

page = open_page("Patient")
stay, time = navigation.chosen_stay(page), navigation.chosen_time(page)
at_extubation = remembered("view") == "extubation"
view = None if stay is None else patient.view_of(page, stay, time, at_extubation=at_extubation)
if view is None:
    notice("Choose a patient on the ward." if stay is None else "This patient was not ventilated at this time.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if stay is not None:
            navigation.time_input(page, time)
        st.page_link("pages/ward.py", label="Go to the ward", icon=":material/bed:")
    st.stop()

extubated = extubated_patient(page, view.now.row["stay"], time) if view.extubation and not at_extubation else None
identity, actions = st.columns([11, 9], vertical_alignment="bottom")
with identity:
    patient.draw_part(page, view, "identity")
with actions, st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="bottom"):
    navigation.time_input(page, view.now.time if at_extubation else time)
    printing = st.container(width=135)
# Whatever comes and goes is kept in here, so that the forms below hold their places when new data arrive.
with st.container():
    if view.extubation and not at_extubation:
        draw_since_extubation(page, extubated)
    if page.bedside.ranker and not page.bedside.silent:
        notice(page.bedside.about_model_at(time))
    elif page.bedside.model and page.bedside.model_note and not page.bedside.silent:
        notice(page.bedside.model_note, "warning")
    offer_reading(page, [view.now.row["stay"]], view.now.time, HISTORY_HOURS)

answer, next_steps = st.columns(2)
with answer:
    patient.draw_part(page, view, "answer")
    draw_decision(page, view, time)
draw("tiles", tiles=facts(view.now.row))
with next_steps:
    steps = steps_of(page, view.now)
    draw_steps(page, steps, is_past=view.extubation is not None)
    if view.now.status != "Not ready":
        draw_link_from_ward(page, view.now.row["hospitalization_id"], past=view.extubation is not None)
with printing:
    patient.draw_print_button(page, view, steps, time, extubated)
draw_what_if(page, view.now)

notes, entry = st.columns([3, 2], gap="medium")
with notes:
    if view.now.number is not None:
        patient.draw_part(page, view, "why")
    patient.draw_documented(page, view)
with entry:
    st.subheader("Findings at the bedside")
    draw_findings(page, view)

patient.draw_course(page, view)

checklist, gaps = st.columns([3, 2], gap="medium")
with checklist:
    st.subheader("Checklist")
    patient.draw_part(page, view, "verdict")
    draw_checklist(page, view)
with gaps:
    st.subheader("Missing and older inputs")
    patient.draw_part(page, view, "gaps")

out_of_fold = " This patient is in the training data, so a model that never saw them gives the risk."
if not page.bedside.silent:
    st.caption(page.bedside.about_model_at(time) + out_of_fold * view.now.out_of_fold)
st.caption(DISCLAIMER)
