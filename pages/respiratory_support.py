import streamlit as st

from components.html import notice
from components.respiratory_support import draw_list, patients
from components.respiratory_support_choices import choose_setting
from components.respiratory_support_links import chosen_patient, draw_way_back
from components.respiratory_support_model import draw_provenance, model_or_progress
from components.respiratory_support_patient import draw_patient, view_of
from components.shell import DISCLAIMER, open_page
from core.support.choices import EXTENSION, Choices
from core.support.store import FINAL

page = open_page("Respiratory support", "NIV or high-flow nasal cannula (HFNC)?")
chosen = chosen_patient(page)
if chosen is None:
    if "patient" in st.query_params:
        notice("This link is to a patient who is not in this export.", "warning")
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        setting = choose_setting()
choices = Choices(setting=chosen.setting if chosen else setting)
if choices.is_extension:
    st.caption(EXTENSION)
with st.container():
    model = model_or_progress(page, choices, say_too_few=chosen is None)

if chosen is None:
    views, waiting = ["May need support now", "Past patients"], not patients(page, choices, model, past=False).empty
    shown = controls.segmented_control(
        "Show", views, default=views[not waiting], required=True, key=f"support-view-{waiting}", persist_state="session"
    )
    search = controls.text_input(
        "Search", placeholder="Name, MRN, bed or id", icon=":material/search:", live=True, key="support-search"
    )
    if model:
        notice(model.card.finding, "info" if model.evidence.verdict.benefit else "warning")
    draw_list(page, choices, model, search, past=shown == views[1])
    draw_provenance(page, choices, model)
elif view := view_of(page, chosen, model):
    draw_patient(page, view, model)
else:
    notice("This patient has not started NIV or HFNC, and is not among those who may need it now.")
    draw_way_back(page, choices.setting)
st.caption(DISCLAIMER)

if model:
    # The page is drawn by now, so the wait for torch passes while the user reads it.
    model.fitted(FINAL)
