"""The top of the Model performance page, and the job that fills it in."""

import streamlit as st

from offvent.components.research.results import offer_flow
from offvent.components.shell.access import fragment
from offvent.components.shell.html import draw, draw_flow, notice
from offvent.components.shell.page import Page, draw_progress, draw_stopped, remember, remembered, starting
from offvent.core.cohort.selection import flow
from offvent.core.results.disclosure.evaluation import why_no_figures
from offvent.core.results.evaluation.analysis_tables import notes_finding
from offvent.core.results.evaluation.model_tables import (
    calibration_table,
    default_model_finding,
    flagged,
    headline,
    patients_table,
)
from offvent.core.results.exploration.comparisons import format_criteria
from offvent.core.risk.evaluation.results import Results
from offvent.core.risk.evaluation.store import FITTING_MODELS, STEPS, Evaluation
from offvent.core.site.evaluation import evaluation_job, start_evaluating

CRITERIA = "criteria"
_PRESET_NAMES = {"paper": "paper (Chaiken et al.)", "bedside": "bedside (as on the Ward)"}
_BOX = "performance-criteria"


def choose_evaluation(page: Page) -> tuple[str, Evaluation] | None:
    """Draw the choice of criteria, and return their name and evaluation.

    Criteria that nobody chose are not tried on the test patients where the user may have meant others. In that case
    it draws a button that chooses them, and returns None.
    """
    store, asked = page.site.saved_criteria, remembered(CRITERIA)
    saved, (name, is_meant) = store.all(), store.to_open(asked)
    if is_meant:
        remember(CRITERIA, name)
    if st.session_state.get(_BOX) != name:
        st.session_state[_BOX] = name
    st.selectbox(
        "Cohort criteria",
        list(saved),
        format_func=lambda each: _PRESET_NAMES.get(each, each),
        key=_BOX,
        on_change=_choose_criteria,
        width=260,
        help="Save your own in the Cohort explorer. Choosing one counts as a use of the test patients.",
    )
    if not is_meant:
        st.button("Try them on the test patients", type="primary", on_click=_choose_criteria)
    if asked and asked not in saved:
        notice("This site has no criteria of the name in this link.", "warning")
    if not is_meant:
        notice(f"These criteria have not been tried on the test patients: {format_criteria(saved[name])}")
        return None
    evaluation = Evaluation(page.bedside.dataset, saved[name])
    return name, _shared(page.build + evaluation.key, evaluation)


def current_results(page: Page, evaluation: Evaluation) -> Results:
    """What is ready. A job works out the rest, and the page reruns as it does."""
    job = evaluation_job(page.site, evaluation)
    status, lacking = job.status(), len(evaluation.lacking())
    results = _results(str(evaluation.folder), lacking, evaluation)
    if not lacking or why_no_figures(results):
        return results
    if status is None or status.active:
        if status is None:
            start_evaluating(page.site, evaluation)
        _follow(page, evaluation, lacking)
    else:
        draw_stopped(status, "The evaluation", "The evaluation did not finish.")
        st.button("Start it again", on_click=starting(job, start_evaluating), args=(page.site, evaluation))
    return results


def show_summary(page: Page, name: str, evaluation: Evaluation, results: Results) -> None:
    """Draw the verdict, or why there is none, beside the criteria that are saved under `name`."""
    sizes, criteria = results.sizes, f"“{name}”: {format_criteria(evaluation.criteria)}"
    if why_no_figures(results):
        notice(f"{why_no_figures(results)} The criteria are {criteria}", "warning")
        if sum(sizes.train) + sum(sizes.test):
            draw("performance_sizes", sizes=sizes)
        draw_flow(steps := flow(evaluation.dataset.stays, evaluation.criteria))
        offer_flow(page, "Cohort flow", steps)
    elif results.lead:
        lead = results.judged[results.lead]
        per_100 = patients_table(results, results.lead).finding
        findings = {
            "Criteria": criteria,
            "In patients": per_100 and f"{per_100} These figures are for flagging {flagged(results.lead, lead)}.",
            "Calibration": calibration_table(results).finding,
            "Notes": notes_finding(results),
            "Default model": default_model_finding(results),
        }
        draw(
            "performance_summary",
            auroc=lead.test.auroc,
            headline=headline(results),
            findings={label: text for label, text in findings.items() if text},
            sizes=sizes,
            tried=page.site.saved_criteria.tested(),
        )


def _choose_criteria() -> None:
    remember(CRITERIA, st.session_state[_BOX])


@fragment()
def _follow(page: Page, evaluation: Evaluation, lacking: int) -> None:
    job = evaluation_job(page.site, evaluation)
    status = job.status()
    if len(evaluation.lacking()) != lacking or not (status and status.active):
        st.rerun()
    counted = status.counting(FITTING_MODELS, len(STEPS) - lacking, len(STEPS))
    draw_progress(job, counted, "research", seconds=1)


@st.cache_resource(max_entries=4, show_spinner=False)
def _shared(key: str, _evaluation: Evaluation) -> Evaluation:
    """One for all reruns, so that its cohort is selected once."""
    return _evaluation


@st.cache_resource(max_entries=4, show_spinner=False)
def _results(folder: str, lacking: int, _evaluation: Evaluation) -> Results:
    return _evaluation.results()
