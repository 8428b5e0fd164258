import streamlit as st

from offvent.components.research.performance import choose_evaluation, current_results, show_summary
from offvent.components.research.performance_tabs import TABS
from offvent.components.research.prospective import show_prospective
from offvent.components.research.report import report_button
from offvent.components.shell.page import open_page
from offvent.core.results.disclosure.evaluation import why_no_figures

views = ["Held-out patients", "Prospective"]
is_prospective = st.session_state.get("study", st.query_params.get("study")) == views[1]
page = open_page(
    "Model performance",
    "How the predictions that were stored before each extubation compare with what happened."
    if is_prospective
    else "How well each model predicts failure in patients that it never learnt from.",
    live=is_prospective,
)
controls = st.container(horizontal=True, vertical_alignment="bottom")
view = controls.segmented_control("Show", views, default=views[0], required=True, key="study", bind="query-params")
if view == views[1]:
    show_prospective(page, controls)
    st.stop()
with controls:
    if (chosen := choose_evaluation(page)) is None:
        st.stop()
    name, evaluation = chosen
    report_button(page, evaluation.criteria)
with st.container():
    results = current_results(page, evaluation)
with st.container():
    show_summary(page, name, evaluation, results)
if not why_no_figures(results):
    for show, tab in zip(TABS.values(), st.tabs(list(TABS), key="section", bind="query-params"), strict=True):
        if tab.open:
            with tab:
                show(page, evaluation, results)
